import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from jisrc.core import batching, compilation
from jisrc.core.compilation import pytree, small_lapack
from jisrc.core.hardware import CPU
from jisrc.core.linalg import positive_inverse, row_norms, safe_ratio
from jisrc.core.loops import iterate_batch
from jisrc.core.proximal import soft_threshold


@given(st.floats(-10, 10, allow_subnormal=False, width=32), st.floats(0, 5, width=32))
def test_soft_threshold_minimises_its_objective(value, threshold):
    def cost(x):
        return (x - value) ** 2 / 2 + threshold * np.abs(x)

    assert (
        cost(float(soft_threshold(value, threshold)))
        <= cost(np.linspace(-10, 10, 2001)).min() + 1e-9
    )


@pytest.mark.parametrize("size", [1, 33, 70])
def test_the_inverse_matches_lapack(size, x64):
    factor = np.random.default_rng(size).random((size, size // 2 + 1))
    matrix = factor @ factor.T + 0.01 * np.eye(size)
    np.testing.assert_allclose(jax.jit(positive_inverse)(matrix), np.linalg.inv(matrix), atol=1e-8)


def test_guards_have_finite_gradients_at_zero():
    assert not jax.grad(row_norms)(jnp.zeros(3)).any()
    assert jax.grad(safe_ratio, (0, 1))(1.0, 0.0) == (0, 0)


@pytest.mark.parametrize("lanes", [1, 16, 64])
def test_each_row_takes_its_own_steps_and_frees_its_lane(lanes):
    needed, passes = jnp.array([3] * 62 + [0, 100]), []

    def step(row, state):
        jax.debug.callback(lambda: passes.append(1))
        return state + row

    totals, counts = iterate_batch(
        step, needed, jnp.zeros(64, int), lambda row, _, count: row - count, lanes
    )
    jax.effects_barrier()
    np.testing.assert_array_equal(counts, needed)
    np.testing.assert_array_equal(totals, needed**2)
    assert len(passes) == max(100, int(needed.sum()) // lanes)


@given(st.integers(0, 300))
def test_chunks_keep_rows_in_order_and_use_few_shapes(count):
    shapes, rows = set(), np.arange(3.0 * count).reshape(count, 3)

    def double(chunk):
        shapes.add(len(chunk))
        return 2 * chunk

    np.testing.assert_array_equal(batching.map_chunks(double, rows, 3, np.float64), 2 * rows)
    assert shapes <= ({4, 32, 128} if jax.default_backend() == "cpu" else {4, 32, 128, 512})


@pytest.mark.parametrize("count", [0, 7, 11])
def test_traced_chunks_bound_memory(cpu, count):
    rows = jnp.arange(float(count))

    def double(chunk):
        assert len(chunk) <= 4
        return 2 * chunk

    mapped = jax.jit(lambda rows: batching.map_chunks(double, rows, CPU.chunk_numbers // 4, float))
    np.testing.assert_array_equal(mapped(rows), 2 * rows)


def test_two_classes_with_like_fields_never_share_a_compiled_program():
    @pytree
    class Parent:
        value: float

    @pytree
    class Child(Parent):
        pass

    assert jax.tree.structure(Parent(1.0)) != jax.tree.structure(Child(1.0))


def test_overlapping_scopes_leave_the_blas_threads_as_they_were():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    entered, may_leave = threading.Event(), threading.Event()

    def later():
        with small_lapack():
            entered.set()
            may_leave.wait(60)

    compilation._thread_pools.cache_clear()  # An earlier test's peer may have brought its own BLAS.
    with small_lapack():
        pass  # This loads the libraries.
    with threadpool_limits(2, "blas"):
        if 2 not in (before := threads()):
            pytest.skip("this BLAS has no threads to limit")
        with small_lapack():
            (other := threading.Thread(target=later)).start()
            assert entered.wait(60)
            meanwhile = threads()
        may_leave.set()
        other.join()
        assert (set(meanwhile), threads()) == ({1}, before)
