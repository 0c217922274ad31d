"""The functions run under JAX's strict settings, on a mesh, and inside `shard_map`."""

from contextlib import contextmanager

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jisrc
from jisrc import recovery
from tests.reference import TALL, excess, make_problem

ATOMS, SAMPLES, MASK = make_problem()
LABELS, ROWS = np.arange(40) % 7, PartitionSpec("x")


@pytest.fixture
def mesh():
    """One device is enough: JAX checks the types that name the mesh's axes all the same."""
    return jax.make_mesh((1,), ("x",), (AxisType.Explicit,), devices=jax.devices()[:1])


@contextmanager
def strict():
    with (
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.debug_nans(True),
    ):
        yield


def gradient(samples, mask):
    def total(samples, atoms):
        return jisrc.classify(atoms, LABELS, samples, mask, loss="huber").residuals.sum()

    return jax.grad(total, (0, 1))(samples, ATOMS)[0]


def codes(samples, mask):
    return jisrc.solve(ATOMS, samples, mask, 50.0).codes


@pytest.mark.parametrize("function", [gradient, jax.vmap(codes)], ids=["grad", "vmap"])
def test_tracing_with_an_explicit_sharding_and_strict_settings(function, mesh):
    rows = jax.device_put((SAMPLES, MASK), NamedSharding(mesh, ROWS))
    with jax.set_mesh(mesh), strict():
        assert len(jax.eval_shape(function, *rows)) == 8


def test_tracing_a_gradient_inside_shard_map(mesh):
    rows = jax.device_put((SAMPLES, MASK), NamedSharding(mesh, ROWS))
    spread = jax.shard_map(gradient, mesh=mesh, in_specs=ROWS, out_specs=ROWS)
    assert jax.eval_shape(spread, *rows).shape == SAMPLES.shape


def test_shard_map_reaches_the_optimum_and_leaks_no_tracer(mesh):
    rows = jax.device_put((SAMPLES, MASK), NamedSharding(mesh, ROWS))
    with jax.set_mesh(mesh), strict(), jax.checking_leaks():
        found = jax.jit(jax.shard_map(codes, in_specs=ROWS, out_specs=ROWS))(*rows)
    assert excess(ATOMS, SAMPLES, MASK, 50.0, found).max() <= 1e-5


@pytest.mark.parametrize(
    "call",
    [
        lambda *problem: jisrc.classify(problem[0], LABELS[:12], *problem[1:]).residuals,
        lambda *problem: recovery.omp(*problem, n_nonzero_coefs=3).codes,
    ],
    ids=["classify", "omp"],
)
def test_concrete_calls_ignore_the_callers_mesh_and_settings(call, mesh):
    problem = make_problem(TALL)
    with jax.set_mesh(mesh), strict():
        found = call(*problem)
        assert jax.numpy_rank_promotion.value == "raise"
        assert jax.sharding.get_mesh() == mesh
    np.testing.assert_array_equal(found, call(*problem))


@pytest.mark.parametrize("method", [jisrc.solve, recovery.omp], ids=["solve", "omp"])
def test_a_traced_mask_with_fractions_does_not_converge(method):
    mask = MASK.astype(np.float32)
    mask[0], mask[1, 3], mask[2, 3] = 0.5, 2, -1
    found = jax.jit(lambda mask: method(np.float32(ATOMS), np.float32(SAMPLES), mask))(mask)
    assert found.converged.tolist() == [False] * 3 + [True] * 5
    assert not found.codes[:3].any()


def test_a_traced_infinity_in_the_atoms_becomes_nan_which_an_svd_returns_from():
    atoms = jax.jit(jisrc.prepare)(np.float32([[1, np.inf], [-np.inf, 0]])).atoms
    np.testing.assert_array_equal(atoms, [[1, np.nan], [np.nan, 0]])


@pytest.mark.parametrize("name", recovery.METHODS)
def test_every_coder_traces_with_strict_settings_inside_shard_map(name, mesh):
    rows = jax.device_put((SAMPLES, MASK), NamedSharding(mesh, ROWS))

    def code(samples, mask):
        return recovery.METHODS[name](ATOMS, samples, mask).codes

    with strict():
        spread = jax.shard_map(code, mesh=mesh, in_specs=ROWS, out_specs=ROWS)
        assert jax.eval_shape(spread, *rows).shape == (8, 40)
