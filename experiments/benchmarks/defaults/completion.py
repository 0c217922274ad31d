"""Filling holes, beside the column means: in the training rows, and in new ones."""

import functools

import numpy as np
from scipy import sparse

from experiments.benchmarks.defaults.cases import Score, column_means, fill_score
from jisrc.estimators import ISRCImputer, MatrixCompletion
from jisrc.lowrank.choosing import METHODS, NARROW


def worse_of(case, fill, **options):
    scores = (fill_score(case, rows, fill(rows.holed), **options) for rows in case)
    return max(scores, key=lambda score: score.error / score.trivial)


def imputer(case):
    return worse_of(case, ISRCImputer().fit(case.train.holed).transform)


def dense(case, **settings):
    if settings.get("method") == "ppca" and case.train.holed.shape[1] > 2 * NARROW:
        return None
    return worse_of(case, MatrixCompletion(**settings).fit(case.train.holed).transform)


def stored(rows):
    return sparse.coo_array((rows[rows == rows], np.nonzero(rows == rows)), rows.shape)


def from_sparse(case):
    """A sparse matrix is not scaled, so it is scored in its own units."""
    model = MatrixCompletion().fit(stored(case.train.holed))
    return worse_of(case, lambda rows: model.transform(stored(rows)), standardise=False)


def one_bit(case):
    """The Brier score for whether a value is above its column's median."""
    medians = np.median(case.train.truth, axis=0)
    train, test = (np.where(np.isnan(rows.holed), np.nan, rows.truth > medians) for rows in case)
    guesses = MatrixCompletion("one_bit").fit(train).reconstruct(test), column_means(train)
    misses = [(guess - (case.test.truth > medians))[np.isnan(test)] for guess in guesses]
    return Score(*(float(np.mean(miss**2)) for miss in misses))


JOBS = {
    "ISRCImputer": imputer,
    "MatrixCompletion": dense,
    "MatrixCompletion rank=3": functools.partial(dense, rank=3),
    "MatrixCompletion sparse": from_sparse,
    **{f"MatrixCompletion {name}": functools.partial(dense, method=name) for name in METHODS},
    "MatrixCompletion one_bit": one_bit,
}
