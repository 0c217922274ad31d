"""Approximate a matrix from a few directions, rows or columns.

These are a few large products each, so concrete data stays in NumPy and compiles nothing. A matrix
with holes is completed first, which needs concrete data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import Array, check_count, is_traced, namespace
from jisrc.core.linalg import product
from jisrc.core.observed import observe_matrix
from jisrc.lowrank.choosing import complete
from jisrc.lowrank.spectral import LowRank

SELECTIONS = ("pivoted", "leverage", "uniform")


def filled(matrix: Any, mask: Any = None, seed: Any = 0) -> Array:
    """`matrix` with its holes filled by `complete`, on standard scores. Under a trace they stay."""
    plain = isinstance(matrix, np.ndarray) and matrix.dtype in (np.float32, np.float64)
    if plain and mask is None and matrix.ndim == 2 and matrix.size and np.isfinite(matrix.sum()):
        return np.asarray(matrix)
    data = observe_matrix(matrix, mask, "matrix")
    if is_traced(data) or data.mask.all():
        return data.fill(np.nan)
    means, sizes = data.column_means(), data.centred().column_sizes()
    sizes = np.where(sizes > 1e-14 * abs(means), sizes, 0)
    scores = (data.values - means) / np.where(sizes > 0, sizes, np.inf)
    return data.fill(complete(scores, data.mask, seed=seed).low.matrix * sizes + means)


def truncated_svd(matrix: Any, mask: Any = None, *, rank: int) -> LowRank:
    """The nearest matrix of that `rank`: the survey's (48)."""
    check_count("rank", rank)
    matrix = filled(matrix, mask)
    left, values, right = namespace(matrix).linalg.svd(matrix, full_matrices=False)
    return LowRank(left[:, :rank], values[:rank], right[:rank])


def randomized_svd(
    matrix: Any, mask: Any = None, *, rank: int, extra: int = 10, steps: int = 4, seed: Any = 0
) -> LowRank:
    """Nearly `truncated_svd`, from `steps` of subspace iteration on `rank + extra` random vectors.

    After Halko, Martinsson and Tropp (2011). Only the shorter side is orthogonalised.
    """
    check_count("rank", rank)
    check_count("steps", steps)
    matrix = filled(matrix, mask)
    xp, tall = namespace(matrix), len(matrix) > matrix.shape[1]
    wide = matrix.T if tall else matrix
    size = len(wide), min(rank + max(extra, 0), len(wide))
    basis = np.random.default_rng(seed).normal(size=size).astype(wide.dtype)
    for _ in range(steps):
        inside = product(basis.T, wide)
        inside = inside / xp.maximum(abs(inside).max(), np.finfo(wide.dtype).tiny)
        basis = xp.linalg.qr(product(wide, inside.T))[0]
    other, values, turn = xp.linalg.svd(product(basis.T, wide).T, full_matrices=False)
    short, long = product(basis, turn[:rank].T), other[:, :rank]
    return LowRank(long, values[:rank], short.T) if tall else LowRank(short, values[:rank], long.T)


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
    if is_traced(matrix):
        raise ValueError("rows are chosen on concrete data, outside any JAX transformation")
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
    check_count("n_rows", n_rows)
    matrix = filled(matrix, mask, seed)
    columns, left, codes = cx(matrix, n_columns=n_columns, selection=selection, seed=seed)
    rows = select_rows(matrix, n_rows, selection, seed)
    return Skeleton(rows, columns, left, codes @ _inverse(matrix[rows]), matrix[rows])
