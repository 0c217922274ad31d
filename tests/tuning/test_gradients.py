"""Implicit and unrolled derivatives against central differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jisrc
from jisrc.core.observed import observe
from jisrc.lasso.derivative import as_optimum
from jisrc.tuning import Schedule, unroll
from tests.reference import TALL, WIDE, make_problem


def assert_matches_differences(function, *point):
    """Reverse mode, in a random direction for each argument."""
    generator = np.random.default_rng(0)
    both = jax.jit(jax.value_and_grad(function, range(len(point))))
    for index, derivative in enumerate(both(*point)[1]):
        change = 1e-6 * generator.normal(size=np.shape(derivative)) * np.abs(point[index]).mean()
        ahead, behind = (
            both(*point[:index], point[index] + c, *point[index + 1 :])[0]
            for c in (change, -change)
        )
        assert ahead != behind
        np.testing.assert_allclose(np.sum(derivative * change), (ahead - behind) / 2, rtol=1e-4)


def summary(solution):
    return (
        jnp.sum(jnp.sin(3 * solution.codes)) + jnp.sum(solution.completed**2) + solution.noise.sum()
    )


@pytest.mark.parametrize("shape", [(60, 20), TALL])
@pytest.mark.slow
def test_implicit_gradients(shape, x64):
    atoms, samples, mask = make_problem(shape)

    def function(atoms, samples, tau):
        return summary(jisrc.solve(atoms, samples, mask, tau, tol=1e-13))

    assert_matches_differences(function, atoms, samples, 50.0)


@pytest.mark.slow
def test_forward_mode_under_vmap_in_float32():
    atoms, samples, mask = make_problem()

    def derivative(sample, seen):
        return jax.jvp(lambda tau: jisrc.solve(atoms, sample, seen, tau).codes, (50.0,), (1.0,))[1]

    ahead, behind = (
        jisrc.solve(atoms, samples, mask, tau, tol=1e-13).codes for tau in (50.001, 49.999)
    )
    np.testing.assert_allclose(
        jax.vmap(derivative)(samples, mask), (ahead - behind) / 0.002, atol=2e-6
    )


def test_the_implicit_gradient_is_finite_where_float32_cannot_resolve_the_gram_matrix():
    atoms, samples, mask = make_problem((100, 80), coherence=3000)
    codes = np.ones((8, 100), np.float32) * (np.arange(100) < 60)

    def total(penalty):
        return jnp.sin(as_optimum(codes, atoms, observe(samples, mask), penalty, None)).sum()

    assert np.isfinite(jax.grad(total)(jnp.ones(8))).all()


UNROLLED = {
    "ADMM, wide": (None, WIDE, [0.3, 0.1, 0.2]),
    "ADMM, tall": (jisrc.ADMM(), TALL, [0.3, 0.1]),
    "paper": (jisrc.PaperADMM(), WIDE, np.geomspace(3, 30, 12)),
}


@pytest.mark.parametrize("name", UNROLLED)
def test_unrolled_gradients(name, x64):
    solver, shape, rho = UNROLLED[name]
    atoms, samples, mask = make_problem(shape)

    def function(atoms, samples, tau, rho):
        return summary(unroll(atoms, samples, mask, tau, schedule=Schedule(rho), solver=solver))

    assert_matches_differences(function, atoms, samples, 50.0, np.array(rho))


@pytest.mark.parametrize("name", ["implicit, wide", "implicit, tall", *UNROLLED])
def test_gradients_are_finite_on_hard_cases_and_blind_to_hidden_values(name):
    solver, shape, rho = UNROLLED.get(name, (None, WIDE if "wide" in name else TALL, None))
    atoms, samples, mask = make_problem(shape)
    atoms[1], atoms[2] = atoms[0], 0
    samples[0], samples[1], samples[2], samples[3], mask[4] = atoms[0], atoms[5], 0, 1e-5, False

    def function(atoms, samples, tau):
        if rho is None:
            return summary(jisrc.solve(atoms, samples, mask, tau))
        return summary(unroll(atoms, samples, mask, tau, schedule=Schedule(rho), solver=solver))

    gradient = jax.jit(jax.grad(function, (0, 1, 2)))
    gradients = gradient(atoms, samples, 50.0)
    assert all(np.isfinite(derivative).all() and derivative.any() for derivative in gradients)
    assert not gradients[1][~mask].any()
    for hidden in 0, 1e9, np.nan:
        changed = gradient(atoms, np.where(mask, samples, hidden), 50.0)
        jax.tree.map(np.testing.assert_array_equal, changed, gradients)
