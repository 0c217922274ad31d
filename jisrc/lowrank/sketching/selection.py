"""Choose rows of a matrix: greedily, by their leverage scores, or uniformly."""

from collections.abc import Callable

import numpy as np

from jisrc.lowrank.parameters import Seed, check_choice
from jisrc.lowrank.sketching.svd import randomized_svd

SELECTIONS = ("pivoted", "leverage", "uniform")


def greedy_pivots(
    matvec: Callable[[np.ndarray], np.ndarray],
    column: Callable[[int], np.ndarray],
    diagonal: np.ndarray,
    squares: np.ndarray,
    count: int,
) -> np.ndarray:
    """The pivots of a Cholesky factor, each of which lowers the trace of the remainder most.

    After Farahat, Ghodsi and Kamel (2011). The Gram matrix is given by its product with a vector,
    its columns, its diagonal and its columns' squared norms. Pivots past its rank are any others.
    """
    factor, remainder = np.zeros((count, len(diagonal))), diagonal.astype(float)
    floor, chosen = np.finfo(diagonal.dtype).eps ** 0.75 * diagonal, np.zeros(count, int)
    squares, free = squares.astype(float), np.ones(len(diagonal), bool)
    for step in range(count):
        useful = free & (remainder > floor)
        # A pivot lowers the trace by at least its own entry, whatever rounding did to `squares`.
        gains = np.maximum(squares / np.where(useful, remainder, 1), remainder)
        pivot = int(np.argmax(np.where(useful, 1 + gains / (diagonal.sum() or 1), free)))
        chosen[step], free[pivot] = pivot, False
        if useful[pivot]:
            done = factor[:step]
            factor[step] = new = (column(pivot) - done[:, pivot] @ done) / remainder[pivot] ** 0.5
            squares -= new * (2 * (matvec(new) - done @ new @ done) - new * (new @ new))
            remainder -= new**2
    return chosen


def sample_by_leverage(
    matrix: np.ndarray, count: int, generator: np.random.Generator, steps: int = 4
) -> np.ndarray:
    """`count` distinct rows, drawn in proportion to their leverage scores at half that rank."""
    left, values = randomized_svd(matrix, rank=-(-count // 2), steps=steps, seed=generator)[:2]
    scores = left**2 @ (values > 1e-6 * values[0])
    return np.argsort(generator.exponential(size=len(scores)) / (scores + 1e-300))[:count]


def select_rows(matrix: np.ndarray, count: int, selection: str, seed: Seed) -> np.ndarray:
    """The positions of `count` rows of a complete matrix, or of all if it has fewer."""
    check_choice("selection", selection, SELECTIONS)
    count, generator = min(count, len(matrix)), np.random.default_rng(seed)
    if selection == "uniform":
        return generator.permutation(len(matrix))[:count]
    matrix = matrix / float(np.abs(matrix).max() or 1)
    if selection == "leverage":
        return sample_by_leverage(matrix, count, generator)
    matrix = matrix.astype(float, copy=False)
    diagonal = np.einsum("ij,ij->i", matrix, matrix)
    if len(matrix) <= 2 * matrix.shape[1]:
        gram = matrix @ matrix.T
        return greedy_pivots(gram.dot, gram.__getitem__, diagonal, (gram**2).sum(axis=1), count)
    # The Gram matrix of many rows is never formed.
    squares = np.einsum("ij,ij->i", matrix @ (matrix.T @ matrix), matrix)
    products = (lambda vector: matrix @ (vector @ matrix)), lambda row: matrix @ matrix[row]
    return greedy_pivots(*products, diagonal, squares, count)
