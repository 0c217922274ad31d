"""Sparse coders and learned dictionaries, scored on the hidden entries of the test rows.

A coder's atoms are the complete training rows. Every objective here is in the data's own units, so
the errors are too.
"""

import functools
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import jisrc
from experiments.benchmarks.defaults.cases import Score, fill_score
from jisrc.dictionary.atoms import unit_rows
from jisrc.estimators import DictionaryLearning, SparseCoder
from jisrc.recovery import METHODS


def beside_the_zero_code(case, filled):
    return fill_score(case, case.test, filled, trivial=0, standardise=False)


def code(method, case):
    """With too few atoms no code fits exactly. A method that proves that has not failed."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*allow more noise\.$", ConvergenceWarning)
        filled = SparseCoder(case.train.truth, method).complete(case.test.holed)
    return beside_the_zero_code(case, filled)


def code_signs(case):
    """`biht` sees only which entries are above their column's mean, and predicts that for the rest.

    The error is the fraction of wrong signs. A zero counts as half wrong, as a coin's toss would.
    """
    means = case.train.truth.mean(axis=0)
    coder = SparseCoder(case.train.truth - means, "biht")
    fit = coder.inverse_transform(coder.transform(np.sign(case.test.holed - means)))
    signs = np.sign(case.test.truth - means)
    scored = np.isnan(case.test.holed) & (signs != 0)
    return Score(float(np.mean(abs(np.sign(fit) - signs)[scored]) / 2), 0.5)


def solve(loss, case):
    """The default τ is for rows of unit norm. A sample's norm is judged by its observed entries."""
    atoms, samples = unit_rows(case.train.truth), case.test.holed
    usual = np.sqrt(np.isfinite(samples) @ np.mean(atoms**2, axis=0))
    seen = np.linalg.norm(np.nan_to_num(samples), axis=1)
    norms = np.divide(seen, usual, out=np.ones_like(seen), where=seen * usual > 0)[:, None]
    found = jisrc.solve(atoms, samples / norms, loss=loss)
    if not found.converged.all():
        warnings.warn("Some samples did not converge.", ConvergenceWarning, stacklevel=2)
    return beside_the_zero_code(case, found.completed * norms)


def learn(method, case):
    """An estimator that has seen the training rows must beat their means, not only zero."""
    if method == "nonnegative" and case.train.truth.min() < 0:
        return None
    model = DictionaryLearning(method=method).fit(case.train.holed)
    return fill_score(case, case.test, model.complete(case.test.holed), standardise=False)


JOBS = {f"SparseCoder {name}": functools.partial(code, name) for name in METHODS}
JOBS["SparseCoder biht"] = functools.partial(code_signs)
JOBS |= {
    f"solve {loss}": functools.partial(solve, loss) for loss in ("squared", "absolute", "huber")
}
JOBS |= {
    f"DictionaryLearning {name}": functools.partial(learn, name)
    for name in ("online", "nonnegative", "ksvd", "sparse_pca")
}
