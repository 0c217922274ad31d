"""Each convex method beside scikit-learn or CVXPY, which are given the observed entries alone."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import lars_path

from jisrc import recovery
from tests.recovery.planted import SHAPE, plant
from tests.reference import excess, make_problem

WEIGHTS = np.linspace(0.5, 2, SHAPE[0])


def penalised(penalty):
    return lambda residual, codes: (cp.sum_squares(residual) / 2 + penalty(codes), [])


def bounded(noise, weights=1):
    def model(residual, codes):
        bound = cp.norm2(residual) <= noise if noise else residual == 0
        return cp.norm1(cp.multiply(weights, codes)), [bound]

    return model


def square_root(alpha):
    return lambda residual, codes: (cp.norm2(residual) + alpha * cp.norm1(codes), [])


LASSO = penalised(lambda codes: 0.05 * cp.norm1(codes))
WEIGHTED = penalised(lambda codes: 0.05 * cp.norm1(cp.multiply(WEIGHTS, codes)))
GROUPS = penalised(lambda codes: 0.05 * cp.sum(cp.norm(cp.reshape(codes, (-1, 3), "C"), axis=1)))
NET = penalised(lambda codes: 0.05 * cp.norm1(cp.multiply(WEIGHTS, codes)) + cp.sum_squares(codes))
CASES = [
    *((name, {"alpha": 0.05}, LASSO) for name in ("lasso", "lars")),
    # With `max_steps`, these get no help from `lars`.
    *((name, {"alpha": 0.05, "max_steps": 10**5}, LASSO) for name in ("fista", "ista", "amp")),
    *((name, {"alpha": 0.05, "weights": WEIGHTS}, WEIGHTED) for name in ("lasso", "fista")),
    *((name, {"alpha": 0.05, "positive": True}, LASSO) for name in ("lasso", "fista")),
    ("elastic_net", {"alpha": 0.05, "ridge": 2, "weights": WEIGHTS}, NET),
    ("group_lasso", {"alpha": 0.05, "groups": 3}, GROUPS),
    ("sqrt_lasso", {"alpha": 0.2}, square_root(0.2)),
    ("sqrt_lasso", {"alpha": 0.01}, square_root(0.01)),
    ("basis_pursuit", {}, bounded(0)),
    ("basis_pursuit", {"noise": 0.2}, bounded(0.2)),
    ("basis_pursuit", {"noise": 0.2, "weights": WEIGHTS}, bounded(0.2, WEIGHTS)),
]


@pytest.mark.parametrize(("name", "settings", "model"), CASES)
def test_the_objective_is_cvxpys(name, settings, model):
    atoms, samples, mask, _ = plant(noise=0.05)
    found = recovery.METHODS[name](atoms, samples, mask, **settings)
    assert found.converged.all()
    assert (found.codes == 0).any(axis=1).all()
    for row in range(3):
        codes = cp.Variable(len(atoms), nonneg=settings.get("positive", False))
        objective, bounds = model((samples[row] - codes @ atoms)[mask[row]], codes)
        lowest = cp.Problem(cp.Minimize(objective), bounds).solve(cp.CLARABEL)
        codes.value = found.codes[row]
        assert objective.value == pytest.approx(lowest, rel=1e-6)
        assert all(np.max(bound.violation()) < 1e-9 for bound in bounds)


@given(st.integers(0, 10**6), st.floats(0.05, 1), st.floats(-4, 0), st.sampled_from([0, 1, 10]))
def test_lars_reaches_the_proven_minimum_on_coherent_atoms(seed, fraction, power, coherence):
    problem = make_problem(SHAPE, fraction=fraction, seed=seed, coherence=coherence)
    found = recovery.lars(*problem, alpha=10**power)
    assert found.converged.all()
    assert excess(*problem, 0.5 / 10**power, found.codes).max() < 1e-6


@pytest.mark.parametrize("name", ["lars", "fista"])
@pytest.mark.parametrize("max_steps", [2, 8, 20])
def test_the_gap_is_a_bound(name, max_steps):
    problem = make_problem(SHAPE)
    found = recovery.METHODS[name](*problem, alpha=0.01, max_steps=max_steps)
    assert (excess(*problem, 50.0, found.codes) <= found.gap + 1e-7).all()


def test_correlations_that_tie_exactly():
    atoms, sample = np.eye(*SHAPE), np.eye(64)[:2].sum(axis=0) * np.ones((8, 1))
    found = recovery.lars(atoms, sample, alpha=0.1)
    np.testing.assert_allclose(found.codes[0], 0.9 * np.eye(96)[:2].sum(axis=0))


def test_basis_pursuit_says_when_no_code_fits():
    atoms, samples, mask, _ = plant()
    atoms[:, 0], samples[:, 0], mask[:, 0] = 0, 1, np.arange(8) < 4
    for noise, feasible in [(0, ~mask[:, 0]), (0.99, ~mask[:, 0]), (1.01, True)]:
        found = recovery.basis_pursuit(atoms, samples, mask, noise=noise)
        np.testing.assert_array_equal(found.feasible, feasible)
        np.testing.assert_array_equal(found.converged, feasible)
    np.testing.assert_array_equal(recovery.irls(atoms, samples, mask).feasible, ~mask[:, 0])


def test_float32_data_gets_the_planted_support():
    atoms, samples, mask, codes = plant()
    found = recovery.basis_pursuit(atoms.astype("f"), samples.astype("f"), mask)
    assert found.converged.all()
    np.testing.assert_array_equal(found.codes != 0, codes != 0)


def test_the_path_has_scikit_learns_knots():
    atoms, samples, mask, _ = plant(noise=0.05)
    path = recovery.lasso_path(atoms, samples, mask, alpha=0.01)
    assert path.converged.all()
    for sample, seen, alphas, codes in zip(samples, mask, *path[:2], strict=True):
        count = seen.sum()
        known = lars_path(atoms[:, seen].T, sample[seen], method="lasso", alpha_min=0.01 / count)
        knots = len(known[0])
        np.testing.assert_allclose(alphas[:knots], known[0] * count, 1e-7)
        np.testing.assert_allclose(codes[:knots], known[2].T, atol=1e-7)
        assert (alphas[knots:] == alphas[knots - 1]).all()
