"""NMF, the randomised SVD and Nyström's method beside scikit-learn's, and the sketches' errors.

python -m experiments.benchmarks.factors DATA_FOLDER [--parts nmf sketches errors]
"""

import functools
import warnings

import numpy as np
from sklearn import decomposition, kernel_approximation
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from experiments import data
from experiments.benchmarks.reporting import fastest, run_parts, timed, versus
from experiments.published import relative
from jisrc import lowrank
from jisrc.estimators import NMF, Nystroem

SETS = "orl_64", "yaleb_32", "usps"


def load(folder, name):
    return data.load(folder / f"{name}.npz", unit=False)[1] / 255


def nmf(folder, rank=40):
    """Ours gets ever more steps until its error is no greater than scikit-learn's."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in SETS:
        rows = load(folder, name)
        holed = np.where(np.random.default_rng(0).random(rows.shape) < 0.7, rows, np.nan)
        known, peer = fastest(decomposition.NMF(rank, random_state=0).fit, rows)
        for steps in 20, 30, 40, 60, 80, 120, 200, 400:
            found, own = timed(NMF(rank, max_iter=steps).fit, rows)
            if found.reconstruction_err_ <= known.reconstruction_err_:
                break
        own = min(own, timed(NMF(rank, max_iter=steps).fit, rows)[1])
        quality = f"error {found.reconstruction_err_:.2f} against {known.reconstruction_err_:.2f}"
        yield versus(f"{name}, {steps} steps", own, peer, quality)
        NMF(rank, max_iter=1).fit(holed)
        (whole, plain), (masked, slower) = (timed(NMF(rank).fit, part) for part in (rows, holed))
        yield (
            f"  to tol: {plain:.2f} s in {whole.n_iter_} steps; "
            f"with 30% missing {slower / plain:.2f} times as long, in {masked.n_iter_} steps"
        )


def kernel_error(features, gram):
    return relative(features[: len(gram)] @ features[: len(gram)].T, gram)


def sketches(folder):
    for name in SETS:
        rows = np.random.default_rng(0).permutation(load(folder, name))
        found, own = fastest(lowrank.randomized_svd, rows, rank=40)
        known, peer = fastest(randomized_svd, rows, 40, n_iter=4, random_state=0)
        errors = [relative(low.matrix, rows) for low in (found, lowrank.LowRank(*known))]
        yield versus(f"{name}, SVD", own, peer, "error {:.5f} against {:.5f}".format(*errors))
        options = {"gamma": 1 / rows.var(axis=0).sum(), "n_components": 200, "random_state": 0}
        kinds = (
            Nystroem,
            functools.partial(Nystroem, selection="pivoted"),
            kernel_approximation.Nystroem,
        )
        found = [fastest(kind(**options).fit_transform, rows)[::-1] for kind in kinds]
        gram = lowrank.rbf(options["gamma"])(rows[:3000], rows[:3000])
        for title, (own, features) in zip(["uniform", "pivoted"], found, strict=False):
            errors = kernel_error(features, gram), kernel_error(found[2][1], gram)
            quality = "error {:.4f} against {:.4f}".format(*errors)
            yield versus(f"{name}, Nyström {title}", own, found[2][0], quality)


def errors(folder, count=50):
    for name in SETS:
        rows = np.random.default_rng(0).permutation(load(folder, name))[:2000]
        found = {"SVD": relative(lowrank.truncated_svd(rows, rank=count).matrix, rows)}
        kernel = lowrank.rbf(1 / rows.var(axis=0).sum())
        gram = kernel(rows, rows)
        values = np.linalg.eigvalsh(gram)
        kernels = {"SVD": np.linalg.norm(values[:-count]) / np.linalg.norm(values)}
        for selection in "pivoted", "leverage", "uniform":
            options = {"n_columns": count, "selection": selection}
            found[f"CX {selection}"] = relative(lowrank.cx(rows, **options).matrix, rows)
            found[f"CUR {selection}"] = relative(
                lowrank.cur(rows, n_rows=count, **options).matrix, rows
            )
            for optimal in False, True:
                marks = lowrank.nystroem(
                    rows, kernel, n_landmarks=count, selection=selection, optimal=optimal
                )
                kernels[selection + " optimal" * optimal] = kernel_error(
                    marks.features(kernel, rows), gram
                )
        for title, table in ("matrix", found), ("kernel", kernels):
            yield f"{name}, {title}: " + ", ".join(
                f"{key} {value:.3f}" for key, value in table.items()
            )


if __name__ == "__main__":
    run_parts(__doc__, {"nmf": nmf, "sketches": sketches, "errors": errors})
