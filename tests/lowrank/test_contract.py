"""What every method that factorises a matrix promises. A new one needs one row in `METHODS`."""

import pickle
from functools import partial

import jax
import numpy as np
import pytest

from jisrc import lowrank
from tests.lowrank.planted import SMALL, plant, relative

METHODS = {
    "nuclear_norm": lowrank.nuclear_norm,
    "truncated_nuclear_norm": partial(lowrank.truncated_nuclear_norm, rank=2),
    "svt": lowrank.svt,
    "soft_impute": partial(lowrank.soft_impute, alpha=0.3),
    "one_bit": partial(lowrank.one_bit, alpha=0.3),
    "svp": partial(lowrank.svp, rank=2),
    "als": partial(lowrank.als, rank=2, alpha=0.01),
    "scaled_gd": partial(lowrank.scaled_gd, rank=2, alpha=0.01),
    "pcp": lowrank.pcp,
    "godec": partial(lowrank.godec, rank=2, share=0.0),
    "low_rank_representation": lowrank.low_rank_representation,
    "nmf": partial(lowrank.nmf, rank=2),
    "nmf by mu": partial(lowrank.nmf, rank=2, beta_loss=1),
}
CRITERIA = dict.fromkeys(["als", "scaled_gd", "godec"], "relative change")
CRITERIA |= dict.fromkeys(["nmf", "nmf by mu"], "objective decrease")
every_method = pytest.mark.parametrize("name", METHODS)


def run(name, *problem, **settings):
    """The matrix that the method finds, and its status."""
    found = METHODS[name](*problem, **settings)
    found = getattr(found, "low", found)
    return found.codes @ found.atoms if name.startswith("nmf") else found.matrix, found


@every_method
def test_hidden_values_change_nothing_and_nothing_compiles_anew(name, compilations):
    matrix, mask = plant(positive=True)
    found, status = run(name, matrix, mask)
    assert status.converged
    compilations.clear()
    for hidden in 1e9, -np.inf, np.nan:
        np.testing.assert_array_equal(run(name, np.where(mask, matrix, hidden), mask)[0], found)
    run(name, *plant(positive=True, seed=1), tol=1e-3, max_steps=50)
    assert not compilations


@every_method
def test_jitted_in_float32_equals_eager_and_a_fractional_mask_is_not_converged(name):
    matrix, mask = plant(positive=True)
    jitted = jax.jit(lambda tol, *problem: run(name, *problem, tol=tol))
    traced, status = jitted(1e-4, matrix, 1.0 * mask)
    assert traced.dtype == np.float32
    assert status.criterion == CRITERIA.get(name, "residual")
    assert relative(traced, run(name, matrix, mask, tol=1e-4)[0]) < 0.02
    assert not jitted(1e-4, matrix, 0.5 * mask)[1].converged


@every_method
def test_empty_rows_and_columns_and_the_zero_matrix(name):
    matrix, mask = plant(positive=True)
    mask[3] = mask[:, 4] = False
    found, status = run(name, matrix, mask)
    assert np.isfinite(found).all()
    assert status.converged
    for problem in (0 * matrix, mask & (name != "one_bit")), (matrix, mask & False):
        found, status = run(name, *problem)
        np.testing.assert_allclose(found, 0, atol=1e-8)
        assert status.converged


@every_method
def test_a_converged_result_is_near_a_far_longer_run_and_one_cut_short_says_it_is_not(name):
    matrix, mask = plant(positive=True)
    problem = matrix + 0.3 * np.random.default_rng(1).random(SMALL), mask
    # An objective is quadratic near its minimum, so its decrease needs twice as many digits.
    tol = 1e-12 if CRITERIA.get(name) == "objective decrease" else 1e-6
    found, status = run(name, *problem, tol=tol)
    limit = run(name, *problem, tol=0, max_steps=max(5 * int(status.steps), 200))[0]
    early, cut_short = run(name, *problem, tol=tol, max_steps=2)
    assert status.converged
    assert relative(found, limit) < 1e-3 < relative(early, limit)
    assert cut_short.steps == 2
    assert not cut_short.converged


def test_a_result_keeps_its_criterion_outside_its_tuple():
    low = lowrank.svp(*plant(), rank=2)
    left, values, right, _, _, converged = low
    assert converged
    np.testing.assert_array_equal(left * values @ right, low.matrix)
    batch = jax.vmap(lambda scale: low._replace(values=scale * values))(np.ones(3))
    assert batch.values.shape == (3, 2)
    assert batch.criterion == pickle.loads(pickle.dumps(low)).criterion == "residual"
    assert lowrank.truncated_svd(low.matrix, rank=2).criterion == "none"


@pytest.mark.parametrize("name", ["nuclear_norm", "svt", "svp", "pcp", "godec", "nmf"])
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_the_unit_changes_nothing(name, unit):
    matrix, mask = plant(positive=True)
    np.testing.assert_allclose(
        run(name, matrix * unit, mask)[0] / unit, run(name, matrix, mask)[0], 1e-3
    )


@every_method
def test_a_derivative_is_refused_clearly(name):
    matrix, mask = plant(positive=True)
    with pytest.raises(NotImplementedError, match="no derivative"):
        jax.grad(lambda factor: run(name, factor * matrix, mask)[0].sum())(1.0)


@every_method
def test_it_traces_with_strict_settings_and_inside_shard_map(name):
    matrix, mask = plant(positive=True)
    mesh, each = jax.make_mesh((1,), ("x",), devices=jax.devices()[:1]), jax.P("x")

    def fit(matrices):
        return run(name, matrices[0], mask)[1].converged[None]

    matrices = jax.device_put(np.float32(matrix[None]), jax.NamedSharding(mesh, each))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        spread = jax.shard_map(fit, mesh=mesh, in_specs=each, out_specs=each)
        assert jax.eval_shape(spread, matrices).shape == (1,)
