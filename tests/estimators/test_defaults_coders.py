"""A small form of the benchmark of defaults: no coder or sketch loses to the trivial answer."""

import functools

import numpy as np
import pytest

from experiments.benchmarks.defaults import coders, sketches
from experiments.benchmarks.defaults.__main__ import CONDITIONS, TIE
from experiments.benchmarks.defaults.cases import make_case, read_set
from jisrc.estimators import DictionaryLearning
from tests.recovery.planted import plant

pytestmark = pytest.mark.slow
JOBS = coders.JOBS | sketches.JOBS
SCARCE, MIXED = "few rows, 10%", "few rows, 50%, mixed"


@functools.cache
def case(name, condition):
    return make_case(*read_set(name), *CONDITIONS[condition])


@pytest.mark.parametrize(
    ("job", "name", "conditions"),
    [
        ("SparseCoder omp", "digits", [SCARCE]),
        ("DictionaryLearning ksvd", "digits", [SCARCE, MIXED]),
        ("DictionaryLearning sparse_pca", "digits", ["few rows, 90%"]),
        ("DictionaryLearning nonnegative", "wine", [MIXED]),
        ("TruncatedSVD randomized", "digits", [SCARCE, MIXED]),
        ("CUR pivoted", "digits", [SCARCE, MIXED]),
        ("Nystroem uniform", "digits", [MIXED]),
        ("LowRankClustering lrr", "digits", [MIXED]),
    ],
    ids=str,
)
def test_the_defaults_converge_and_do_not_lose(job, name, conditions):
    """A `ConvergenceWarning` fails the test, as every warning does."""
    for condition in conditions:
        score = JOBS[job](case(name, condition))
        assert score.error <= TIE * score.trivial


def test_fills_stay_near_exact_where_the_atoms_are_right():
    _, rows, mask, _ = plant(640, sparsity=2, shape=(24, 32))
    model = DictionaryLearning(24, "ksvd", n_nonzero_coefs=2).fit(rows[:540])
    misses = model.complete(np.where(mask, rows, np.nan)[540:]) - rows[540:]
    assert np.median(np.linalg.norm(misses, axis=1)) < 0.01


def test_partial_fit_forgets_a_first_batch_with_nothing_observed():
    _, rows, *_ = plant(128, sparsity=2, shape=(24, 32))
    plain, late = (DictionaryLearning(24, batch_size=128) for _ in range(2))
    late.partial_fit(np.nan * rows)
    for model in plain, late:
        model.partial_fit(1000 * rows)
    np.testing.assert_allclose(late.components_, plain.components_, atol=1e-5)
    np.testing.assert_allclose(late.moments_.means, plain.moments_.means)
