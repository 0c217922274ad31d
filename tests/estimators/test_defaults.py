"""A small form of the benchmark of defaults: on real rows, none loses to the trivial answer."""

import numpy as np
import pytest

from experiments.benchmarks.defaults import classifiers, coders, completion
from experiments.benchmarks.defaults.__main__ import TIE
from experiments.benchmarks.defaults.cases import make_case, read_set

JOBS = classifiers.JOBS | completion.JOBS
CHOSEN = [
    "ISRCClassifier",
    "ISRCClassifier complete",
    "ISRCClassifier penalty=l2",
    *(name for name in completion.JOBS if not name.endswith(("sparse", "scaled_gd", "als"))),
]


@pytest.mark.parametrize("name", CHOSEN)
def test_a_default_beats_the_trivial_answer_in_mixed_units(name):
    score = JOBS[name](make_case(*read_set("wine"), 40, 0.7, mixed_units=True))
    assert score.error < score.trivial


@pytest.mark.filterwarnings("ignore:Rows .* have no usable entry")
@pytest.mark.parametrize("name", CHOSEN)
def test_a_default_falls_back_on_the_trivial_answer_when_little_is_observed(name):
    score = JOBS[name](make_case(*read_set("wine"), 40, 0.15))
    assert score.error < TIE * score.trivial


def test_a_value_in_a_nearly_constant_column_does_not_spoil_its_rows_fills():
    rows, labels = read_set("wine")
    rows[:, 0] = 1 + 1e-3 * (np.arange(len(rows)) % 2)
    case = make_case(rows, labels, 40, 0.7)
    case.test.holed[:, 0] = case.test.truth[:, 0] = 2
    with pytest.warns(UserWarning, match="Column 0 has shifted"):
        score = JOBS["ISRCImputer"](case)
    assert score.error < score.trivial


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_robust_loss_converges_on_nearly_parallel_rows(loss):
    # A sample that does not converge warns, which fails the test.
    score = coders.solve(loss, make_case(*read_set("wine"), 400, 0.5))
    assert score.error <= score.trivial
