"""Each convex method at its default tolerance, beside CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

from jisrc import lowrank
from tests.lowrank.planted import SMALL, errors, plant

MATRIX, MASK = plant()
MATRIX = MATRIX + errors(SMALL) + 0.1 * np.random.default_rng(2).normal(size=SMALL)


def misfit(low):
    return cp.multiply(MASK, MATRIX - low)


def assert_optimal(objective, bounds, found, rel=2e-5):
    lowest = cp.Problem(cp.Minimize(objective), bounds).solve(cp.CLARABEL)
    for variable, value in found.items():
        variable.value = value
    assert objective.value == pytest.approx(lowest, rel=rel)
    assert all(np.max(bound.violation()) < 1e-4 for bound in bounds)


COMPLETIONS = {
    "exact": (lowrank.nuclear_norm, {}, lambda low: (0, [misfit(low) == 0])),
    "noisy": (
        lowrank.nuclear_norm,
        {"noise": 3},
        lambda low: (0, [cp.norm(misfit(low), "fro") <= 3]),
    ),
    "svt": (
        lowrank.svt,
        {"threshold": 20, "tol": 1e-6},
        lambda low: (cp.sum_squares(low) / 40, [misfit(low) == 0]),
    ),
    "soft": (lowrank.soft_impute, {"alpha": 2}, lambda low: (cp.sum_squares(misfit(low)) / 4, [])),
    "als": (
        lowrank.als,
        {"alpha": 2, "rank": 10},
        lambda low: (cp.sum_squares(misfit(low)) / 4, []),
    ),
    "one bit": (
        lowrank.one_bit,
        {"alpha": 0.5},
        lambda low: (2 * cp.sum(cp.logistic(-cp.multiply(np.sign(MATRIX), low))[MASK]), []),
    ),
}


@pytest.mark.parametrize("name", COMPLETIONS)
def test_completion(name):
    (method, settings, model), low = COMPLETIONS[name], cp.Variable(SMALL)
    found, (cost, bounds) = method(MATRIX, MASK, **settings), model(low)
    assert found.converged
    assert_optimal(cp.normNuc(low) + cost, bounds, {low: found.matrix})
    np.testing.assert_allclose(found.left.T @ found.left, np.eye(found.rank), atol=1e-4)
    np.testing.assert_allclose(found.right @ found.right.T, np.eye(found.rank), atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"noise": 1.0}, {"softness": 0.5}], ids=str)
def test_principal_component_pursuit(settings):
    low, sparse = cp.Variable(SMALL), cp.Variable(SMALL)
    found, left = lowrank.pcp(MATRIX, MASK, alpha=0.3, **settings), misfit(low + sparse)
    objective, bounds = cp.normNuc(low) + 0.3 * cp.sum(cp.abs(sparse)), [left == 0]
    if "noise" in settings:
        bounds = [cp.norm(left, "fro") <= 1]
    if "softness" in settings:
        objective, bounds = objective + cp.sum_squares(left), []
    assert found.low.converged
    assert not found.sparse[~MASK].any()
    assert_optimal(objective, bounds, {low: found.low.matrix, sparse: found.sparse})


def test_low_rank_representation():
    codes, atoms = cp.Variable((SMALL[0],) * 2), np.where(MASK, MATRIX, 0)
    found = lowrank.low_rank_representation(MATRIX, MASK, atoms=atoms, alpha=0.15)
    objective = cp.normNuc(codes) + 0.15 * cp.sum(cp.norm(misfit(codes @ atoms), axis=1))
    assert_optimal(objective, [], {codes: found.matrix})


def test_an_operator_may_index_with_int64_and_must_fit_the_measurements():
    places = np.flatnonzero(MASK).astype(np.int64)

    def entries(low):
        return low.ravel()[places]

    found = lowrank.recover_matrix(entries, entries(MATRIX), SMALL, alpha=2)
    same = lowrank.soft_impute(MATRIX, MASK, alpha=2)
    np.testing.assert_allclose(found.matrix, same.matrix, atol=1e-3)
    with pytest.raises(ValueError, match="but the operator gives"):
        lowrank.recover_matrix(entries, MATRIX, SMALL, alpha=2)


def test_a_linear_operator_with_gross_errors():
    low, mix = cp.Variable(SMALL), np.random.default_rng(3).normal(size=(12, SMALL[0]))
    measured = mix @ MATRIX
    measured[0, 0], measured[1, 1] = 500, np.nan
    found = lowrank.recover_matrix(lambda low: mix @ low, measured, SMALL, alpha=2, corner=1)
    losses = cp.huber((np.nan_to_num(measured) - mix @ low)[measured == measured], 1)
    assert_optimal(2 * cp.normNuc(low) + cp.sum(losses) / 2, [], {low: found.matrix})
