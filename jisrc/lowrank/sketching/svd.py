"""The truncated SVD, exact or randomised. That of a complete matrix can be traced."""

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, is_traced
from jisrc.core.linalg import product
from jisrc.lowrank.parameters import Data, Mask, Seed, public
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.sketching.derivatives import orthonormal_basis, thin_svd
from jisrc.lowrank.sketching.filling import filled, traced_matrix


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
    array = traced_matrix(matrix, mask) if traced else filled(matrix, mask)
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
    array = traced_matrix(matrix, mask) if traced else filled(matrix, mask)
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
