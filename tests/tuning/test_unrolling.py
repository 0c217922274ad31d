import jax
import numpy as np
import pytest

import jisrc
from jisrc.tuning import Schedule, unroll
from tests.reference import (
    TALL,
    WIDE,
    assert_certified,
    assert_gap_is_a_bound,
    excess,
    make_problem,
)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_unrolling_takes_the_very_steps_of_solve(shape):
    problem = *make_problem(shape), 50.0
    unrolled = unroll(*problem, schedule=Schedule.constant(rho=3.0, steps=2))
    solved = jisrc.solve(*problem, solver=jisrc.ADMM(rho=3.0), max_steps=2)
    np.testing.assert_allclose(unrolled.codes, solved.codes, atol=1e-5)
    assert unrolled.steps.tolist() == [2] * 8
    assert_gap_is_a_bound(unrolled, excess(*problem, unrolled.codes))


def test_the_published_schedule_unrolls_to_algorithm_1(x64):
    problem, solver = make_problem(), jisrc.PaperADMM()
    unrolled = unroll(*problem, schedule=Schedule(1e-8 * 1.1 ** np.arange(260)), solver=solver)
    solved = jisrc.solve(*problem, solver=solver, max_steps=260)
    assert solved.codes.any()
    np.testing.assert_allclose(unrolled.codes, solved.codes, atol=1e-10)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_solve_opens_with_a_schedule_and_carries_on_even_from_a_bad_one(shape):
    problem, schedule = (*make_problem(shape), 50.0), Schedule([30.0, 1e-3], shrinkage=[3.0, 0.5])
    opening = jisrc.solve(*problem, schedule=schedule, max_steps=2)
    np.testing.assert_allclose(opening.codes, unroll(*problem, schedule=schedule).codes, atol=1e-4)
    assert not opening.converged.any()
    assert_certified(jisrc.solve(*problem, schedule=schedule), *problem)


def test_admm_with_a_schedule_still_finishes_in_float64():
    atoms, samples, mask = make_problem(TALL, coherence=0)
    problem = atoms * np.logspace(-2, 2, len(atoms))[:, None], samples, mask, 3e3
    solution = jisrc.solve(*problem, solver=jisrc.ADMM(), schedule=Schedule.constant(0.1, 2))
    assert_certified(solution, *problem)


def test_a_schedule_opens_a_traced_solve():
    problem = *make_problem(), 50.0
    assert_certified(jax.jit(jisrc.solve)(*problem, schedule=Schedule.constant(0.1, 2)), *problem)


def test_memory_for_the_gradient_grows_by_one_state_a_step():
    atoms, samples, mask = make_problem(TALL)

    def stored(steps):
        def total(rho):
            return unroll(atoms, samples, mask, schedule=Schedule(rho)).codes.sum()

        saved = jax.eval_shape(lambda rho: jax.vjp(total, rho)[1], np.ones(steps))
        return sum(leaf.size for leaf in jax.tree.leaves(saved))

    # A state has under 10 vectors of codes, and a step makes several for each of its 24 iterations.
    assert 0 < stored(3) - stored(2) < 2 * 10 * samples.shape[0] * len(atoms)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (Schedule([1.0, -1.0]), "rho must be finite and positive"),
        (Schedule(1.0), "rho has shape"),
        (Schedule([1.0], relaxation=np.ones((1, 5))), "relaxation has shape"),
        (Schedule([]), "steps must be"),
        (Schedule([1.0, 1.0], curvature=[1.0]), "curvature has shape"),
    ],
)
def test_bad_schedules_are_named(schedule, message):
    with pytest.raises(ValueError, match=message):
        unroll(*make_problem(), schedule=schedule)
