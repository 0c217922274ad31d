"""Robust PCA by each method: the holes of new rows, and gross errors planted in real rows."""

from functools import partial

import numpy as np

from experiments.benchmarks.defaults.cases import Score, fill_score
from jisrc.estimators import RobustPCA

RANK = 10
# So large a fraction of the observed entries is moved, by so many standard deviations.
WRONG, SIZES = 0.02, (5, 10)


def make(method, rows):
    return RobustPCA(method, rank=min(RANK, rows.shape[1] // 2) if method == "godec" else None)


def complete_new_rows(case, method):
    model = make(method, case.train.holed).fit(case.train.holed)
    return fill_score(case, case.test, model.complete(case.test.holed))


def complete_training_rows(case, method):
    return fill_score(
        case, case.train, make(method, case.train.holed).fit(case.train.holed).low_rank_
    )


def repair_errors(case, method):
    """The error of the observed entries once those that are called errors have been replaced.

    The trivial rule replaces by its column's median each entry that is over 3.5 robust standard
    deviations from it. Each column counts in its own standard deviations.
    """
    generator, (holed, truth, _) = np.random.default_rng(0), case.train
    spreads = truth.std(axis=0)
    scored = np.isfinite(holed) & (spreads > 0)
    wrong = generator.choice(np.flatnonzero(scored), int(np.ceil(WRONG * scored.sum())), False)
    moves = np.zeros(truth.shape)
    moves.flat[wrong] = generator.choice([-1, 1], len(wrong)) * generator.uniform(
        *SIZES, len(wrong)
    )
    rows = np.ma.masked_invalid(holed + moves * spreads)
    deviations = rows - np.ma.median(rows, axis=0)
    far = abs(deviations) > 3.5 * 1.4826 * np.ma.median(abs(deviations), axis=0)
    found = make(method, holed).fit(rows).sparse_, deviations * far
    misses = (np.asarray(rows - errors - truth)[scored] for errors in found)
    units = np.broadcast_to(spreads, truth.shape)[scored]
    return Score(*(float(np.sqrt(np.mean((miss / units) ** 2))) for miss in misses))


JOBS = {
    f"RobustPCA, {method}, {name}": partial(job, method=method)
    for name, job in [
        ("new rows", complete_new_rows),
        ("training rows", complete_training_rows),
        ("gross errors", repair_errors),
    ]
    for method in ("pcp", "godec")
}
