"""NMF and robust PCA at their defaults on real rows, beside the trivial answers."""

import numpy as np
import pytest

from experiments.benchmarks.defaults import factors, robust
from experiments.benchmarks.defaults.cases import make_case, read_set
from jisrc.estimators import NMF
from tests.lowrank.planted import LARGE, plant, relative

pytestmark = pytest.mark.slow
JOBS = factors.JOBS | robust.JOBS
# The first two repeat other jobs, the third is slow, and the last takes no zeros.
SKIPPED = ("NMF, hals", "NMF, symmetric", "NMF, a component for each feature", "NMF, itakura-saito")


@pytest.mark.parametrize("name", [name for name in JOBS if name not in SKIPPED])
def test_digits_beat_the_trivial_answer(name):
    score = JOBS[name](make_case(*read_set("digits"), 40, 0.9))
    assert score.error < score.trivial


@pytest.mark.parametrize(
    "name",
    [
        *(f"NMF, {kind}" for kind in ("default", "mu", "robust", "orthogonal", "training rows")),
        *(f"RobustPCA, {method}, new rows" for method in ("pcp", "godec")),
    ],
)
def test_too_few_entries_fall_back_to_the_column_means(name):
    score = JOBS[name](make_case(*read_set("digits"), 40, 0.1))
    assert score.error < 1.05 * score.trivial


@pytest.mark.parametrize(("name", "variant"), [("iris", "robust"), ("breast_cancer", "semi")])
def test_empty_rows_and_columns_with_one_entry_do_not_mislead(name, variant):
    score = JOBS[f"NMF, {variant}"](make_case(*read_set(name), 40, 0.1))
    assert score.error < 1.05 * score.trivial


def test_a_model_of_whole_rows_completes_sparse_ones_and_gives_an_empty_one_the_means():
    case = make_case(*read_set("digits"), 40, 0.1)
    score = JOBS["NMF, whole training rows"](case)
    assert score.error < score.trivial
    filled = NMF(10).fit(case.train.truth).complete(np.full((1, 64), np.nan))
    assert relative(filled[0], case.train.truth.mean(axis=0)) < 0.05


@pytest.mark.parametrize("first", ["zeros", "holes", "one pattern"])
def test_partial_fit_recovers_from_a_poor_first_batch(first):
    matrix = plant(LARGE, 4, positive=True)[0]
    batch = np.full((15, LARGE[1]), np.nan if first == "holes" else 0.0)
    batch[:, 0] += first == "one pattern"
    model = NMF(4).partial_fit(batch)
    for rows in 5 * np.split(matrix, 6):
        model.partial_fit(rows)
    assert relative(model.inverse_transform(model.transform(matrix)), matrix) < 0.05


def test_a_column_in_small_units_is_filled_no_worse_than_by_its_mean():
    case = make_case(*read_set("wine"), 118, 0.8)
    filled = NMF(2).fit(case.train.holed).complete(case.test.holed)
    means = np.where(np.isnan(case.test.holed), np.nanmean(case.train.holed, axis=0), filled)
    errors = [np.linalg.norm(guess - case.test.truth, axis=0) for guess in (filled, means)]
    # Each column has about twelve holes, so a tie is within a quarter.
    assert (errors[0] < 1.25 * errors[1]).all()
