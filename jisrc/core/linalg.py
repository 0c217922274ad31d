"""Linear algebra that stays finite, with finite gradients, on blank input."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, Scalar, is_traced
from jisrc.core.compilation import compiled
from jisrc.core.loops import count_up


def matvec(matrix: Array, vector: Array) -> jax.Array:
    """`matrix @ vector`, for a matrix that all lanes of a `vmap` share.

    XLA's CPU kernels repack the right factor of each product. The barrier keeps the matrix on the
    left, where 16 lanes already reach the full GEMM rate.
    """
    return lax.optimization_barrier(matrix @ vector)


def product(left: Array, right: Array) -> Array:
    """`left @ right` in full precision, by NumPy for concrete arrays."""
    return jnp.matmul(left, right, precision="highest") if is_traced(left, right) else left @ right


def safe_ratio(numerator: Scalar, denominator: Scalar, otherwise: Scalar = 0.0) -> jax.Array:
    """`numerator / denominator`, or `otherwise` where the denominator is not safely positive."""
    # The gradient divides by the square, which must not underflow.
    usable = denominator > jnp.finfo(jnp.result_type(denominator)).tiny ** 0.5
    return jnp.where(usable, numerator / jnp.where(usable, denominator, 1), otherwise)


def safe_sqrt(values: Array) -> jax.Array:
    """The square root, with value and gradient zero where `values` is zero or less."""
    blank = values <= 0
    return jnp.where(blank, 0, jnp.sqrt(jnp.where(blank, 1, values)))


def norm(array: Array) -> jax.Array:
    """The Euclidean norm of all entries."""
    return safe_sqrt(jnp.sum(array * array))


def row_norms(matrix: Array) -> jax.Array:
    """The Euclidean norm of each row."""
    return safe_sqrt(jnp.sum(matrix * matrix, axis=-1))


def argmax(scores: Array) -> jax.Array:
    """Where a vector is largest, found by blocks, as XLA vectorises `max` but not `argmax`."""
    blocks = jnp.pad(scores, (0, -len(scores) % 16), constant_values=-jnp.inf).reshape(-1, 16)
    block = lax.argmax(blocks.max(axis=1), 0, jnp.int32)
    return 16 * block + lax.argmax(blocks[block], 0, jnp.int32)


@jax.custom_jvp
def positive_inverse(matrix: Array) -> jax.Array:
    """The inverse of a positive definite matrix, by Gauss-Jordan elimination in blocks.

    LAPACK is avoided because its threads spin after each call and halve XLA's speed meanwhile.
    """
    size = len(matrix)
    block = min(size, 32 if size < 512 else 64)
    padded = -(-size // block) * block
    places = jnp.arange(padded)

    def eliminate_block(index: Array, table: Array) -> jax.Array:
        rows = lax.dynamic_slice_in_dim(table, index * block, block)
        corner = lax.dynamic_slice_in_dim(rows, index * block, block, axis=1)
        outside = places // block != index
        own = (places == index * block + places[:block, None]).astype(table.dtype)
        half = _inverse_root(corner) @ jnp.where(outside, rows, -own)
        return jnp.where(outside & outside[:, None], table, 0) - half.T @ half

    table = jnp.eye(padded, dtype=matrix.dtype).at[:size, :size].set(matrix)
    return -count_up(padded // block, eliminate_block, table)[:size, :size]


@positive_inverse.defjvp
def _positive_inverse_jvp(primals: tuple, tangents: tuple) -> tuple:
    """It is traced late, outside the scope that `compiled` has opened."""
    inverse = _inverse(*primals)
    return inverse, -product(product(inverse, tangents[0]), inverse)


_inverse = compiled(positive_inverse)


def _inverse_root(matrix: Array) -> jax.Array:
    """The inverse of the Cholesky factor."""
    size = len(matrix)
    below = jnp.arange(size)[:, None]

    def eliminate(index: Array, table: jax.Array) -> jax.Array:
        factors = table[index, :size, None] / table[index, index]
        return table - jnp.where(below > index, factors, 0) * table[index]

    table = count_up(size, eliminate, jnp.hstack([matrix, jnp.eye(size, dtype=matrix.dtype)]))
    return table[:, size:] * lax.rsqrt(jnp.diagonal(table))[:, None]


def sweep_rows(
    factor: Array, gram: Array, cross: Array, prox: Callable[[Array, Array], Array]
) -> jax.Array:
    """Lower ½ ⟨factor, gram @ factor⟩ − ⟨cross, factor⟩ plus a penalty, one row at a time.

    `prox(row, curvature)` is the proximal map of the penalty over the curvature. A row that the
    objective does not depend on stays.
    """

    def update(index: Array, factor: jax.Array) -> jax.Array:
        curvature = gram[index, index]
        row = factor[index] + safe_ratio(cross[index] - gram[index] @ factor, curvature)
        return factor.at[index].set(prox(row, curvature))

    return count_up(len(factor), update, jnp.asarray(factor))


def principal_factors(rows: np.ndarray, rank: int) -> np.ndarray:
    """At most `rank` orthogonal rows, largest first, whose Gram matrix is nearest to rowsᵀ rows.

    If both sides of `rows` are over 2048 the directions come from 2048 of the rows.
    """
    some = rows[:: -(-len(rows) // 2048)] if rows.shape[1] > 2048 else rows
    if len(some) < some.shape[1]:
        vectors = np.linalg.eigh(some @ some.T)[1][:, : -rank - 1 : -1]
        return vectors.T @ some * (len(rows) / len(some)) ** 0.5
    values, vectors = np.linalg.eigh(rows.T @ rows)
    return (vectors * np.sqrt(np.maximum(values, 0))).T[: -rank - 1 : -1]


def shifted_inverse(gram: Array, shift: Scalar) -> jax.Array:
    """(gram + shift I)⁻¹ for a positive semi-definite `gram` and a positive `shift`."""
    return positive_inverse(gram + shift * jnp.eye(len(gram), dtype=gram.dtype))
