"""What every solver and every engine promises. A new one needs one row in `METHODS`."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest

import jisrc
from jisrc.core.compilation import pytree
from jisrc.lasso.engine import Engine, Stage
from jisrc.lasso.engines.active_set import ActiveSet
from jisrc.lasso.engines.gram_admm import GramADMM
from jisrc.lasso.solver import Solver
from tests.reference import (
    TALL,
    WIDE,
    assert_certified,
    assert_gap_is_a_bound,
    excess,
    make_problem,
    objective,
)

TAU = 50.0


@pytree
class Only(Solver):
    """One of the engines among which the default solver chooses."""

    engine: Engine

    def stages(self, atoms, features):
        return [Stage(self.engine)]

    def precision(self, atoms, problems):
        return np.float64 if self.engine.complete else np.float32


@dataclass
class Method:
    solver: Solver | None
    shape: tuple[int, int]
    fraction: float = 0.7
    optimal: bool = True
    float64: bool = False  # whether a traced call needs it

    def problem(self, **options):
        return make_problem(self.shape, fraction=self.fraction, **options)

    def __call__(self, atoms, samples, mask=None, tau=TAU, **options):
        return jisrc.solve(atoms, samples, mask, tau, solver=self.solver, **options)


METHODS = {
    "default, wide": Method(None, WIDE),
    "default, tall": Method(None, TALL),
    "ADMM, wide": Method(jisrc.ADMM(), WIDE),
    "ADMM, tall": Method(jisrc.ADMM(), TALL),
    "ADMM, Gram view": Method(Only(GramADMM(complete=True)), TALL, fraction=1, float64=True),
    "pivoting, gathered": Method(Only(ActiveSet(24, width=20)), WIDE),
    "pivoting, Gram view": Method(
        Only(ActiveSet(30, complete=True)), WIDE, fraction=1, float64=True
    ),
    "paper": Method(jisrc.PaperADMM(), WIDE, optimal=False, float64=True),
    "two-block": Method(jisrc.TwoBlockADMM(), WIDE, fraction=1, float64=True),
}


def methods_that(condition):
    names = [name for name, method in METHODS.items() if condition(method)]
    return pytest.mark.parametrize("method", [METHODS[name] for name in names], ids=names)


every_method = methods_that(lambda method: True)
masked_methods = methods_that(lambda method: method.fraction < 1)
optimal_methods = methods_that(lambda method: method.optimal)


def assert_equally_good(problem, first, second):
    np.testing.assert_allclose(
        objective(*problem, TAU, first), objective(*problem, TAU, second), 1e-5
    )


@optimal_methods
def test_reaches_the_optimum_with_exact_zeros(method):
    problem = method.problem()
    solution = method(*problem)
    assert_certified(solution, *problem, TAU)
    assert (solution.codes == 0).any(axis=1).all()


@every_method
def test_jitted_equals_eager_and_a_new_tau_does_not_retrace(method):
    problem, traces = method.problem(), []

    @jax.jit
    def jitted(*arguments):
        traces.append(1)
        return method(*arguments)

    with jax.enable_x64(method.float64):
        jitted(*problem, 3.0)
        traced, eager = jitted(*problem, TAU), method(*problem)
    assert len(traces) == 1
    assert jax.tree.structure(traced) == jax.tree.structure(eager)
    assert_equally_good(problem, traced.codes, eager.codes)
    assert_gap_is_a_bound(traced, excess(*problem, TAU, traced.codes))
    np.testing.assert_allclose(traced.completed, eager.completed, atol=3e-3)
    np.testing.assert_allclose(traced.noise, eager.noise, atol=3e-3)


@every_method
def test_new_settings_and_masks_do_not_compile(method, compilations):
    method(*method.problem())
    compilations.clear()
    method(*method.problem(seed=1), tau=20.0, tol=1e-4, max_steps=900)
    assert not compilations


@every_method
def test_a_full_mask_equals_none(method):
    atoms, samples, mask = method.problem()
    np.testing.assert_array_equal(
        method(atoms, samples, mask | True).codes, method(atoms, samples).codes
    )


@masked_methods
@pytest.mark.parametrize("hidden", [0, 1e9, np.nan, np.inf])
def test_hidden_values_change_nothing(method, hidden):
    atoms, samples, mask = method.problem()
    changed = method(atoms, np.where(mask, samples, hidden), mask)
    jax.tree.map(np.testing.assert_array_equal, changed, method(atoms, samples, mask))


@every_method
def test_blank_samples_get_a_zero_code_and_no_gap(method):
    atoms, samples, mask = method.problem()
    samples[0], mask[1] = 0, method.fraction == 1
    solution, blank = method(atoms, samples, mask), slice(0, 1 if method.fraction == 1 else 2)
    assert not solution.codes[blank].any()
    assert not solution.gap[blank].any()
    assert solution.converged[blank].all()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(solution))


@every_method
def test_no_samples_give_no_codes(method):
    atoms, samples, mask = method.problem(count=0)
    solution = method(atoms, samples, mask)
    assert solution.codes.shape == (0, len(atoms))
    assert solution.completed.shape == samples.shape


@every_method
@pytest.mark.parametrize("max_steps", [1, 2, 5])
def test_too_few_steps_says_so(method, max_steps):
    problem = method.problem()
    solution = method(*problem, tau=1e3, max_steps=max_steps)
    assert solution.steps.max() <= max_steps
    assert (solution.steps[~solution.converged] == max_steps).all()
    assert max_steps > 1 or not solution.converged.all()
    np.testing.assert_array_equal(solution.converged, solution.gap <= 1e-5)
    assert_gap_is_a_bound(solution, excess(*problem, 1e3, solution.codes))


@every_method
def test_batched_equals_one_at_a_time(method):
    atoms, samples, mask = problem = method.problem()
    alone = [method(atoms, sample, seen).codes for sample, seen in zip(samples, mask, strict=True)]
    assert_equally_good(problem, method(*problem).codes, alone)


@methods_that(lambda method: method.optimal and method.fraction < 1)
def test_masking_equals_deleting(method):
    """The reference deletes the hidden entries, so this needs no second compilation."""
    atoms, samples, mask = method.problem()
    solution = method(atoms, samples, mask[0])
    kept = atoms[:, mask[0]], samples[:, mask[0]]
    assert_certified(solution, *kept, np.ones(kept[1].shape, bool), TAU)


@optimal_methods
def test_repeated_and_blank_atoms_change_no_objective(method):
    atoms, samples, mask = method.problem()
    atoms[1], atoms[2], atoms[3] = atoms[0], -atoms[0], 0
    samples[0] = atoms[0]
    solution = method(atoms, samples, mask)
    assert_certified(solution, atoms, samples, mask, TAU)
    distinct = np.delete(atoms, [1, 2, 3], axis=0)
    merged = np.delete(solution.codes, [1, 2, 3], axis=1)
    merged[:, 0] += solution.codes[:, 1] - solution.codes[:, 2]
    assert excess(distinct, samples, mask, TAU, merged).max() <= 1e-5
    assert not solution.codes[:, 3].any()
