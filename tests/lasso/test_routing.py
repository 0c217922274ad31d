"""Each route through the default solver ends at the optimum."""

import jax
import numpy as np
import pytest

import jisrc
from jisrc.core import hardware
from jisrc.lasso.runs import HostRun
from tests.reference import TALL, WIDE, assert_certified, make_problem


@pytest.fixture
def route(monkeypatch):
    """The engines that were given rows, in order."""
    engines, apply = [], HostRun.apply

    def spy(run, stage, rows, *rest):
        engines.extend([stage.engine] if len(rows) else [])
        apply(run, stage, rows, *rest)

    monkeypatch.setattr(HostRun, "apply", spy)
    return engines


def test_large_supports_go_from_few_slots_through_admm_to_more_slots(route):
    problem = *make_problem((300, 160), fraction=0.9), 3e4
    assert_certified(jisrc.solve(*problem), *problem)
    assert [type(engine).__name__ for engine in route[:3]] == [
        "ActiveSet",
        "GraphADMM",
        "ActiveSet",
    ]
    assert route[2].capacity > route[0].capacity


def test_the_same_route_is_right_in_float32_under_jit():
    problem = *make_problem((300, 160), fraction=0.9), 3e3
    assert_certified(jax.jit(jisrc.solve)(*problem), *problem)


def test_few_observed_entries_are_gathered(cpu, route):
    problem = *make_problem((400, 400), count=20, fraction=np.linspace(0, 0.08, 20)[:, None]), 1e3
    assert_certified(jisrc.solve(*problem), *problem)
    assert route[0].width < 100


def test_equal_masks_share_a_gram_matrix(route):
    atoms, samples, mask = make_problem(TALL)
    mask[:] = mask[0]
    solution = jisrc.solve(atoms, samples, mask, 50.0)
    assert_certified(solution, atoms, samples, mask, 50.0)
    np.testing.assert_allclose(solution.completed[~mask], (solution.codes @ atoms)[~mask])
    assert route[0].complete


def test_pivoting_takes_over_when_masks_leave_fewer_entries_than_atoms(route):
    problem = *make_problem((12, 800), fraction=0.008), 1e4
    assert_certified(jisrc.solve(*problem), *problem)
    assert [type(engine).__name__ for engine in route[:2]] == ["GramADMM", "ActiveSet"]


@pytest.mark.parametrize("shape", [(WIDE[0] + 2, WIDE[1]), (TALL[0] + 2, TALL[1])])
def test_the_batch_sizes_for_accelerators_give_the_same_answers(monkeypatch, shape):
    monkeypatch.setattr(hardware, "CPU", hardware.ACCELERATOR)
    problem = *make_problem(shape, count=20), 1e3
    assert_certified(jisrc.solve(*problem), *problem)
