"""The truncated SVD, exact or randomised.

That of a complete matrix can be traced. It then uses an SVD and a QR basis whose derivatives stay
finite on matrices of low rank.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, is_traced
from jisrc.core.linalg import product, safe_ratio
from jisrc.core.settings import default_settings
from jisrc.lowrank.parameters import Data, Mask, Seed, public
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.sketching.filling import fill_holes, traced_matrix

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


def _svd(matrix: Array, traced: bool) -> tuple[Array, ...]:
    return thin_svd(matrix) if traced else np.linalg.svd(matrix, full_matrices=False)


def _power_step(wide: Array, basis: Array, traced: bool) -> Array:
    """An orthonormal basis of the span of wide @ wide.T @ basis."""
    projected = product(basis.T, wide)
    if traced:
        # Squaring the singular values would hide the small ones from the derivative.
        return orthonormal_basis(product(wide, orthonormal_basis(projected.T)))
    projected = projected / np.maximum(np.abs(projected).max(), np.finfo(wide.dtype).tiny)
    return np.linalg.qr(wide @ projected.T)[0]


def _result(left: Array, values: Array, right: Array, traced: bool) -> LowRank:
    """Traced data may hold NaN, which the result then reports as a failure."""
    if not traced:
        return LowRank(left, values, right)
    finite = jnp.isfinite(values).all()
    return LowRank(left, values, right, jnp.where(finite, 0, jnp.inf), converged=finite)


@public
def truncated_svd(matrix: Data, mask: Mask = None, *, rank: int) -> LowRank:
    """Find the nearest matrix of a given rank, by a full SVD.

    Holes are first filled by `complete`, which needs concrete data. On a complete matrix it runs
    under `jit` and `vmap`, and has a derivative wherever the last singular value that is kept
    exceeds the next. A matrix of a lower rank than `rank` has one only along changes that keep its
    rank.

    Parameters
    ----------
    $matrix
    $mask
    $rank

    Returns
    -------
    LowRank
        The leading singular values and vectors. Its `criterion` is "none".

    References
    ----------
    Eckart and Young (1936).

    Examples
    --------
    >>> from jisrc.lowrank import truncated_svd
    >>> truncated_svd(np.diag([1.0, 3.0, 2.0]), rank=2).matrix.diagonal()
    array([0., 3., 2.])
    """
    check_count("rank", rank)
    traced = is_traced(matrix, mask)
    array = traced_matrix(matrix, mask) if traced else fill_holes(matrix, mask).rows
    left, values, right = _svd(array, traced)
    return _result(left[:, :rank], values[:rank], right[:rank], traced)


@public
def randomized_svd(
    matrix: Data, mask: Mask = None, *, rank: int, extra: int = 10, steps: int = 4, seed: Seed = 0
) -> LowRank:
    """Approximate `truncated_svd` by subspace iteration, which is faster at a low rank.

    It treats holes as `truncated_svd` does, and has a derivative where that has one.

    Parameters
    ----------
    $matrix
    $mask
    $rank
    extra : int, default=10
        The oversampling: the number of random vectors beyond `rank`.
    steps : int, default=4
        The number of steps of subspace iteration. Singular values that decay slowly need more.
    $seed

    Returns
    -------
    LowRank
        The leading singular values and vectors. Its `criterion` is "none".

    References
    ----------
    Halko, Martinsson and Tropp (2011).

    Examples
    --------
    $full
    >>> from jisrc.lowrank import randomized_svd
    >>> np.allclose(randomized_svd(matrix, rank=3).matrix, matrix)
    True
    """
    check_count("rank", rank)
    check_count("steps", steps)
    traced = is_traced(matrix, mask)
    array = traced_matrix(matrix, mask) if traced else fill_holes(matrix, mask).rows
    tall = len(array) > array.shape[1]
    wide = array.T if tall else array
    size = len(wide), min(rank + max(extra, 0), len(wide))
    basis: Array = np.random.default_rng(seed).normal(size=size).astype(wide.dtype)
    for _ in range(steps):
        basis = _power_step(wide, basis, traced)
    other, values, rotation = _svd(product(basis.T, wide).T, traced)
    short, long = product(basis, rotation[:rank].T), other[:, :rank]
    left, right = (long, short) if tall else (short, long)
    return _result(left, values[:rank], right.T, traced)
