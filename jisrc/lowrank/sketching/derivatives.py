"""An SVD and a QR basis whose derivatives stay finite on matrices of low rank."""

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.linalg import product, safe_ratio
from jisrc.core.settings import default_settings

# A singular value under so many machine epsilons of the first is taken for zero: a rule of thumb.
ROUNDING = 16


@jax.custom_jvp
def thin_svd(matrix: Array) -> tuple[Array, ...]:
    return tuple(jnp.linalg.svd(matrix, full_matrices=False))


@thin_svd.defjvp
@default_settings()
def _thin_svd_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    """JAX's own rule divides by zero values and by the differences of equal ones.

    Here the vectors of a zero value stay still. Those of equal values have no derivative of their
    own, and move so that their product has the right one.
    """
    left, values, right = found = thin_svd(*primals)
    size, eps = jnp.where(values[0] > 0, values[0], 1), jnp.finfo(values.dtype).eps
    scaled = jnp.where(values > ROUNDING * eps * values[0], values, 0) / size
    change, nonzero, inverse = tangents[0] / size, scaled > 0, safe_ratio(1, scaled)
    onto_left, onto_right = product(change, right.T), product(change.T, left)
    inner = product(left.T, onto_left)
    gaps, sums = scaled - scaled[:, None], scaled + scaled[:, None]
    tied = abs(gaps) <= eps ** (2 / 3) * sums
    coupling = jnp.where(tied, 0, nonzero / jnp.where(tied, 1, gaps * sums))
    left_rotation = coupling * (inner * scaled + inner.T * scaled[:, None])
    left_rotation += (tied & ~jnp.eye(len(values), dtype=bool)) * inverse * inner
    right_rotation = coupling * (inner * scaled[:, None] + inner.T * scaled)
    return found, (
        product(left, left_rotation - inner * inverse) + onto_left * inverse,
        size * nonzero * jnp.diagonal(inner),
        (product(right.T, right_rotation - inner.T * inverse) + onto_right * inverse).T,
    )


@jax.custom_jvp
def orthonormal_basis(columns: Array) -> Array:
    return jnp.linalg.qr(columns)[0]


@orthonormal_basis.defjvp
@default_settings()
def _orthonormal_basis_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Only the span matters, and that has a derivative even if the columns are dependent."""
    basis = orthonormal_basis(*primals)
    outside = tangents[0] - product(basis, product(basis.T, tangents[0]))
    cutoff = ROUNDING * jnp.finfo(basis.dtype).eps
    return basis, product(outside, jnp.linalg.pinv(product(basis.T, *primals), rtol=cutoff))
