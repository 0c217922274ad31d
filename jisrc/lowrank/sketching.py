"""Approximate a matrix from a few directions, rows or columns.

These are a few large products each, so concrete data stays in NumPy and compiles nothing. A matrix
with holes is completed first, which needs concrete data. The two SVDs of a complete matrix can be
traced and differentiated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, is_traced
from jisrc.core.derivatives import require_concrete
from jisrc.core.linalg import product, safe_ratio
from jisrc.core.observed import observe_matrix
from jisrc.core.settings import default_settings
from jisrc.lowrank.choosing import complete
from jisrc.lowrank.spectral import LowRank

SELECTIONS = ("pivoted", "leverage", "uniform")


class Filled(NamedTuple):
    """A matrix with its holes filled. A fill misses by about `error` of its column's deviations."""

    matrix: Array
    error: float = 0.0


def fill_holes(matrix: Any, mask: Any = None, seed: Any = 0) -> Filled:
    """Fill the holes of `matrix` by `complete`, on standard scores.

    That needs concrete data. Holes that are not known until a traced call runs stay NaN.
    """
    plain = isinstance(matrix, np.ndarray) and matrix.dtype in (np.float32, np.float64)
    plain &= not np.ma.isMaskedArray(matrix)
    if plain and mask is None and matrix.ndim == 2 and matrix.size and np.isfinite(matrix.sum()):
        return Filled(np.asarray(matrix))
    data = observe_matrix(matrix, mask, "matrix")
    if any(not is_traced(seen) and not np.all(seen) for seen in (data.mask, mask is None or mask)):
        require_concrete("A sketch of a matrix with holes", data)
    if is_traced(data) or data.mask.all():
        return Filled(data.fill(np.nan))
    means, sizes = data.column_means(), data.centred().column_sizes()
    sizes = np.where(sizes > 1e-14 * abs(means), sizes, 0)
    scores = (data.values - means) / np.where(sizes > 0, sizes, np.inf)
    found = complete(scores, data.mask, seed=seed)
    return Filled(data.fill(found.low.matrix * sizes + means), float(np.fmin(found.error, 1)))


def filled(matrix: Any, mask: Any = None, seed: Any = 0) -> Array:
    """The matrix alone from `fill_holes`."""
    return fill_holes(matrix, mask, seed).matrix


def _without_rounding(values: Array) -> Array:
    """Singular values, with zero for those that are only rounding beside the first."""
    return jnp.where(values > 16 * jnp.finfo(values.dtype).eps * values[0], values, 0)


@jax.custom_jvp
def _traced_svd(matrix: Array) -> tuple[Array, Array, Array]:
    left, values, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left, values, right


@_traced_svd.defjvp
@default_settings()
def _traced_svd_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    """JAX's own rule divides by zero values and by the differences of equal ones.

    Here the vectors of a zero value stay still. Those of equal values have no derivative of their
    own, and move so that their product has the right one.
    """
    left, values, right = found = _traced_svd(*primals)
    size = jnp.where(values[0] > 0, values[0], 1)
    shares, change = _without_rounding(values) / size, tangents[0] / size
    live, inverse = shares > 0, safe_ratio(1, shares)
    onto_left, onto_right = product(change, right.T), product(change.T, left)
    inner, gaps = product(left.T, onto_left), shares - shares[:, None]
    tied = abs(gaps) <= jnp.finfo(gaps.dtype).eps ** (2 / 3) * (shares + shares[:, None])
    over = jnp.where(tied, 0, live / jnp.where(tied, 1, gaps * (shares + shares[:, None])))
    left_turn = over * (inner * shares + inner.T * shares[:, None])
    left_turn += (tied & ~jnp.eye(len(values), dtype=bool)) * inverse * inner
    right_turn = over * (inner * shares[:, None] + inner.T * shares)
    return found, (
        product(left, left_turn - inner * inverse) + onto_left * inverse,
        size * live * jnp.diagonal(inner),
        (product(right.T, right_turn - inner.T * inverse) + onto_right * inverse).T,
    )


@jax.custom_jvp
def _traced_basis(columns: Array) -> Array:
    return jnp.linalg.qr(columns)[0]


@_traced_basis.defjvp
@default_settings()
def _traced_basis_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Only the span matters, and that has a derivative even if the columns are dependent."""
    basis = _traced_basis(*primals)
    outside = tangents[0] - product(basis, product(basis.T, tangents[0]))
    cutoff = 16 * jnp.finfo(basis.dtype).eps
    return basis, product(outside, jnp.linalg.pinv(product(basis.T, *primals), rtol=cutoff))


def _svd(matrix: Array) -> Any:
    return _traced_svd(matrix) if is_traced(matrix) else np.linalg.svd(matrix, full_matrices=False)


def _power_step(wide: Array, basis: Array) -> Array:
    """An orthonormal basis of the span of wide @ wide.T @ basis."""
    inside = product(basis.T, wide)
    if is_traced(wide):
        # Squaring the singular values would hide the small ones from the derivative.
        return _traced_basis(product(wide, _traced_basis(inside.T)))
    inside = inside / np.maximum(abs(inside).max(), np.finfo(wide.dtype).tiny)
    return np.linalg.qr(wide @ inside.T)[0]


def _as_low_rank(left: Array, values: Array, right: Array) -> LowRank:
    if not is_traced(values):
        return LowRank(left, values, right)
    sound = jnp.isfinite(values).all()
    return LowRank(left, values, right, jnp.where(sound, 0, jnp.inf), converged=sound)


@default_settings()
def truncated_svd(matrix: Any, mask: Any = None, *, rank: int) -> LowRank:
    """The nearest matrix of that `rank`: the survey's (48).

    It has a derivative wherever the last singular value that is kept exceeds the next. A matrix of
    a lower rank than `rank` has one only along changes that keep its rank.
    """
    check_count("rank", rank)
    left, values, right = _svd(filled(matrix, mask))
    return _as_low_rank(left[:, :rank], values[:rank], right[:rank])


@default_settings()
def randomized_svd(
    matrix: Any, mask: Any = None, *, rank: int, extra: int = 10, steps: int = 4, seed: Any = 0
) -> LowRank:
    """Nearly `truncated_svd`, from `steps` of subspace iteration on `rank + extra` random vectors.

    After Halko, Martinsson and Tropp (2011). It has a derivative where `truncated_svd` has.
    """
    check_count("rank", rank)
    check_count("steps", steps)
    matrix = filled(matrix, mask)
    tall = len(matrix) > matrix.shape[1]
    wide = matrix.T if tall else matrix
    size = len(wide), min(rank + max(extra, 0), len(wide))
    basis = np.random.default_rng(seed).normal(size=size).astype(wide.dtype)
    for _ in range(steps):
        basis = _power_step(wide, basis)
    other, values, turn = _svd(product(basis.T, wide).T)
    short, long = product(basis, turn[:rank].T), other[:, :rank]
    left, right = (long, short) if tall else (short, long)
    return _as_low_rank(left, values[:rank], right.T)


def greedy_pivots(
    times: Callable[[np.ndarray], np.ndarray],
    column: Callable[[int], np.ndarray],
    diagonal: np.ndarray,
    squares: np.ndarray,
    count: int,
) -> np.ndarray:
    """The pivots of a Cholesky factor, each of which lowers the trace of the rest most.

    After Farahat, Ghodsi and Kamel (2011). The Gram matrix is given by its product with a vector,
    its columns, its diagonal and its columns' squared norms. Pivots past its rank are any others.
    """
    factor, left = np.zeros((count, len(diagonal))), diagonal.astype(float)
    floor, chosen = np.finfo(diagonal.dtype).eps ** 0.75 * diagonal, np.zeros(count, int)
    squares, free = squares.astype(float), np.ones(len(diagonal), bool)
    for step in range(count):
        useful = free & (left > floor)
        # A pivot lowers the trace by at least its own entry, whatever rounding did to `squares`.
        gains = np.maximum(squares / np.where(useful, left, 1), left)
        chosen[step] = pivot = np.argmax(np.where(useful, 1 + gains / (diagonal.sum() or 1), free))
        free[pivot] = False
        if useful[pivot]:
            done = factor[:step]
            factor[step] = new = (column(int(pivot)) - done[:, pivot] @ done) / left[pivot] ** 0.5
            squares -= new * (2 * (times(new) - done @ new @ done) - new * (new @ new))
            left -= new**2
    return chosen


def sample(weights: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """`count` distinct indices, drawn in proportion to `weights`."""
    return np.argsort(generator.exponential(size=len(weights)) / (weights + 1e-300))[:count]


def check_selection(selection: str) -> None:
    if selection not in SELECTIONS:
        raise ValueError(f"selection must be one of {', '.join(SELECTIONS)}, got {selection!r}")


def select_rows(matrix: np.ndarray, count: int, selection: str, seed: Any) -> np.ndarray:
    """The positions of `count` rows of a complete matrix, or of all if it has fewer."""
    check_selection(selection)
    count, generator = min(count, len(matrix)), np.random.default_rng(seed)
    if selection == "uniform":
        return generator.permutation(len(matrix))[:count]
    matrix = matrix / float(np.abs(matrix).max() or 1)
    if selection == "leverage":
        left, values = randomized_svd(matrix, rank=-(-count // 2), seed=generator)[:2]
        return sample(left**2 @ (values > 1e-6 * values[0]), count, generator)
    matrix = matrix.astype(float, copy=False)
    diagonal = np.einsum("ij,ij->i", matrix, matrix)
    if len(matrix) <= 2 * matrix.shape[1]:
        gram = matrix @ matrix.T
        return greedy_pivots(gram.dot, gram.__getitem__, diagonal, (gram**2).sum(axis=1), count)
    squares = np.einsum("ij,ij->i", matrix @ (matrix.T @ matrix), matrix)
    products = (lambda vector: matrix @ (vector @ matrix)), lambda row: matrix @ matrix[row]
    return greedy_pivots(*products, diagonal, squares, count)


class Skeleton(NamedTuple):
    """matrix ≈ left @ core @ right, where `left` is its `columns` and `right` is its `rows`."""

    rows: np.ndarray
    columns: np.ndarray
    left: np.ndarray
    core: np.ndarray
    right: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        return self.left @ (self.core @ self.right)


class Columns(NamedTuple):
    """matrix ≈ left @ codes, where `left` is its `columns`."""

    columns: np.ndarray
    left: np.ndarray
    codes: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        return self.left @ self.codes


def _inverse(part: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(part.astype(float), np.finfo(part.dtype).eps ** 0.7)


def cx(
    matrix: Any, mask: Any = None, *, n_columns: int, selection: str = "pivoted", seed: Any = 0
) -> Columns:
    """The survey's (53): `n_columns` of the columns, and the best fit of all others by them.

    `selection` is "pivoted", which is greedy and needs no seed; "leverage", which samples by the
    leverage scores at half as high a rank; or "uniform".
    """
    require_concrete("cx", matrix, mask)
    check_count("n_columns", n_columns)
    matrix = filled(matrix, mask, seed)
    columns = select_rows(matrix.T, n_columns, selection, seed)
    return Columns(columns, matrix[:, columns], _inverse(matrix[:, columns]) @ matrix)


def cur(
    matrix: Any,
    mask: Any = None,
    *,
    n_rows: int,
    n_columns: int,
    selection: str = "pivoted",
    seed: Any = 0,
) -> Skeleton:
    """The survey's (54): rows and columns chosen as in `cx`, and the core that fits best.

    >>> cur(np.outer([1.0, 2, 3], [1, 0, 5]), n_rows=1, n_columns=1).matrix.round(9)[2]
    array([ 3.,  0., 15.])
    """
    require_concrete("cur", matrix, mask)
    check_count("n_rows", n_rows)
    matrix = filled(matrix, mask, seed)
    columns, left, codes = cx(matrix, n_columns=n_columns, selection=selection, seed=seed)
    rows = select_rows(matrix, n_rows, selection, seed)
    return Skeleton(rows, columns, left, codes @ _inverse(matrix[rows]), matrix[rows])
