"""Derivatives at the default `tol` on real digits, against differences of CVXPY's optimum."""

import functools

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine

import jisrc

DIGITS = load_digits().data / np.linalg.norm(load_digits().data, axis=1, keepdims=True)
ATOMS, SAMPLES = DIGITS[:30], DIGITS[100:104]
MASK = np.random.default_rng(0).random(SAMPLES.shape) < 0.6
SETTINGS = {
    "absolute": {"tau": 1.0},
    "huber": {"tau": 1e3, "delta": 0.1 / 8},
    "squared": {"tau": 1e3},
}
STEP = 1e-6


def point_of(loss):
    return {"dictionary": ATOMS, "samples": SAMPLES} | SETTINGS[loss]


def still(point):
    return jax.tree.map(lambda leaf: 0 * leaf, point)


def peer_codes(loss, point):
    codes = cp.Variable((len(SAMPLES), len(ATOMS)))
    residuals = (point["samples"] - codes @ point["dictionary"])[MASK]
    costs = {
        "absolute": cp.abs,
        "squared": cp.square,
        "huber": lambda r: cp.huber(r, point["delta"]),
    }
    objective = cp.sum(cp.abs(codes)) + point["tau"] * cp.sum(costs[loss](residuals))
    limits = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-13)
    cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL", **limits)
    return codes.value


def peer_neighbours(loss, direction):
    return (
        peer_codes(loss, jax.tree.map(lambda a, b, h=h: a + h * b, point_of(loss), direction))
        for h in (STEP, -STEP)
    )


@functools.cache
def both_modes(loss):
    """One program gives the codes, their tangent, and the gradient of each weighted sum of them."""

    def run(point, direction, weights, max_steps):
        def codes(point):
            return jisrc.solve(**point, mask=MASK, loss=loss, max_steps=max_steps).codes

        found, linear = jax.linearize(codes, point)
        return found, linear(direction), jax.linear_transpose(linear, point)(weights)[0]

    jitted = jax.jit(run)
    return lambda *given, max_steps=1000: jitted(*jax.tree.map(np.asarray, given), max_steps)


inexact_peer = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@inexact_peer
@pytest.mark.parametrize(("loss", "name"), [(a, b) for a in SETTINGS for b in point_of(a)])
def test_both_modes_match_differences_of_the_peers_optimum(loss, name, x64):
    point, generator = point_of(loss), np.random.default_rng(1)
    # Blank pixels stay blank, since the absolute loss has kinks there.
    direction = still(point) | {name: point[name] * generator.normal(size=np.shape(point[name]))}
    ahead, behind = peer_neighbours(loss, direction)
    expected, weights = (ahead - behind) / (2 * STEP), generator.normal(size=ahead.shape)
    _, tangent, gradient = both_modes(loss)(point, direction, weights)
    # The absolute loss's codes do not move with τ, so the error is measured against their size.
    size = np.linalg.norm(ahead if (loss, name) == ("absolute", "tau") else expected)
    assert np.linalg.norm(tangent - expected) <= 1e-3 * size
    assert abs(np.vdot(gradient[name], direction[name]) - np.vdot(weights, expected)) <= 1e-3 * size


def test_the_absolute_losses_codes_grow_in_step_with_the_sample(x64):
    point = point_of("absolute")
    direction, weights = still(point) | {"samples": SAMPLES}, np.ones((4, 30))
    codes, tangent, gradient = both_modes("absolute")(point, direction, weights)
    assert codes.any(axis=1).all()
    np.testing.assert_allclose(tangent, codes, atol=1e-8)
    np.testing.assert_allclose((gradient["samples"] * SAMPLES).sum(1), codes.sum(1), atol=1e-8)


@inexact_peer
def test_forward_mode_gives_nan_just_where_the_two_sides_differ(x64):
    point = point_of("absolute")
    move = np.random.default_rng(1).normal(size=SAMPLES.shape)
    move[2:] *= SAMPLES[2:]
    direction = still(point) | {"samples": move}
    ahead, behind = peer_neighbours("absolute", direction)
    kinks = np.abs(ahead + behind - 2 * peer_codes("absolute", point)).max(axis=1) > 1e-2 * STEP
    tangent = both_modes("absolute")(point, direction, 0 * ahead)[1]
    assert 0 < kinks.sum() < len(kinks)
    np.testing.assert_array_equal(np.isnan(tangent).any(axis=1), kinks)
    np.testing.assert_allclose(tangent[~kinks], (ahead - behind)[~kinks] / (2 * STEP), atol=1e-3)


@pytest.mark.parametrize("loss", SETTINGS)
def test_a_sample_that_is_not_solved_gives_nan_unless_the_loss_leaves_it_out(loss, x64):
    point, weights, run = point_of(loss), np.ones((4, 30)), both_modes(loss)
    _, tangent, gradient = run(point, point, weights, max_steps=1)
    assert np.isnan(tangent).all()
    assert np.isnan(gradient["tau"])

    spoiled = point | {"samples": np.where(np.arange(4)[:, None] == 0, np.inf, SAMPLES)}
    _, tangent, gradient = run(spoiled, point, weights)
    assert np.isnan(tangent).any(axis=1).tolist() == [True, False, False, False]
    assert np.isnan(gradient["tau"])
    weights[0] = 0
    gradients = (run(each, point, weights)[2] for each in (spoiled, point))
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=1e-9, equal_nan=False), *gradients
    )


@pytest.mark.parametrize("loss", SETTINGS)
def test_a_repeated_atom_leaves_the_derivative_of_the_fit_as_it_is(loss, x64):
    point, weights = point_of(loss), np.zeros((4, 30))
    direction = still(point) | {"samples": SAMPLES * np.random.default_rng(1).normal(size=64)}
    used = np.abs(both_modes(loss)(point, direction, weights)[0][0, :-1]).argmax()
    once, twice = (np.vstack([ATOMS[:-1], last]) for last in (0 * ATOMS[0], ATOMS[used]))
    fits = (
        both_modes(loss)(point | {"dictionary": atoms}, direction, weights)[1] @ atoms
        for atoms in (once, twice)
    )
    np.testing.assert_allclose(*fits, atol=1e-6, equal_nan=False)


def test_neither_the_gap_nor_the_papers_early_stop_has_a_derivative(x64):
    def solution(tau, rho):
        found = jisrc.solve(ATOMS, SAMPLES, MASK, tau, solver=jisrc.PaperADMM(rho))
        return jnp.stack([found.codes.sum(), found.gap.sum()]), found.converged

    jacobian, converged = jax.jit(jax.jacrev(solution, (0, 1), has_aux=True))(1e3, 1e-8)
    assert not converged.any()
    assert np.isnan(jacobian).all()


@pytest.mark.slow
def test_a_float32_gradient_of_a_function_of_the_codes_is_that_of_float64():
    rows = load_wine().data
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    rows = np.float32(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    atoms, samples = rows[:160:4], rows[1:64:4] + np.float32(np.arange(13) == 3)

    def gradient(dtype):
        def energy(samples):
            return (jisrc.solve(atoms.astype(dtype), samples, loss="huber").codes ** 2).sum()

        return np.asarray(jax.grad(energy)(samples.astype(dtype)))

    with jax.enable_x64(True):
        exact = gradient(float)
    with jax.enable_x64(False):
        errors = np.linalg.norm(gradient(np.float32) - exact, axis=1) / np.linalg.norm(
            exact, axis=1
        )
    assert np.isfinite(errors).mean() > 0.5
    assert np.nanmax(errors) < 1e-3
