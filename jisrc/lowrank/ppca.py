"""Probabilistic PCA for a narrow table, by expectation-maximisation on the observed entries.

The nuclear norm shrinks a table with few columns far towards its means. This method estimates the
columns' covariance instead, and fills each hole with its conditional mean.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import check_count, check_number
from jisrc.core.observed import Observed, observe_matrix

# The covariance is estimated from at most this many rows, divided by the square of the width.
MOST_NUMBERS = 2**21
MOST_COLUMNS = 256


class Gaussian(NamedTuple):
    """Each row is `mean + codes @ loadings` plus noise, with standard normal codes.

    Attributes:
        codes: The posterior means for the rows that were fitted.
        gap: The last step's change of the filled values, in standard deviations of the noise.
    """

    codes: np.ndarray
    loadings: np.ndarray
    mean: np.ndarray
    gap: float
    steps: int
    converged: bool


def block_inverses(
    matrix: np.ndarray, chosen: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Invert the block of `matrix` that each row of `chosen` marks, and pad it with zeros.

    Returns each inverse times its row of `vectors`, and the sum of the inverses.
    """
    counts, width = chosen.sum(axis=1), len(matrix)
    products, total = np.zeros(vectors.shape), np.zeros(width**2)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // MOST_NUMBERS):
            columns = np.nonzero(chosen[rows])[1].reshape(-1, count)
            pairs, places = width * columns[:, :, None] + columns[:, None], (rows[:, None], columns)
            inverses = np.linalg.inv(matrix.take(pairs))
            products[places] = np.einsum("rij,rj->ri", inverses, vectors[places])
            total += np.bincount(pairs.ravel(), inverses.ravel(), width**2)
    return products, total.reshape(width, width)


def expect(
    data: Observed, mean: np.ndarray, variances: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with conditional means in their holes, and the sum of their covariances.

    Each row inverts the smaller block: the covariance of its entries or the precision of its holes.
    """
    covariance, precision = axes * variances @ axes.T, axes / variances @ axes.T
    deviations, thin = data.restrict(data.values - mean), data.mask.mean(1, keepdims=True) < 0.5
    weights, known = block_inverses(covariance, data.mask & thin, deviations)
    holes, spread = block_inverses(precision, ~data.mask & ~thin, -deviations @ precision)
    spread += thin.sum() * covariance - covariance @ known @ covariance
    return data.fill(mean + holes + weights @ covariance), spread


def ppca_path(
    matrix: np.ndarray, *, alphas: Iterable, tol: float = 1e-3, max_steps: int = 5000
) -> Iterator[Gaussian]:
    """`ppca` for each of the falling `alphas` in turn, each started from the last."""
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    whole = observe_matrix(matrix, None, "matrix")
    if (width := whole.mask.shape[1]) > MOST_COLUMNS:
        raise ValueError(f"ppca takes up to {MOST_COLUMNS} columns, got {width}; use soft_impute")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(whole.mask.any(axis=1)))
    # Rows that have the rarest columns come first, so that a subset leaves no column out.
    rarity = np.max(whole.mask / whole.mask.sum(axis=0).clip(min=1), axis=1)[rows]
    rows = rows[np.argsort(np.arange(1, len(rows) + 1) / rarity)]
    data = whole.take(rows[: max(MOST_NUMBERS // width**2, 16 * width)])
    mean, count = data.column_means(), max(len(data.mask), 1)
    level = data.centred().typical_size() ** 2 if len(rows) else 1.0
    variances, axes, filled = np.full(width, level), np.eye(width), data.fill(mean)
    for alpha in alphas:
        check_number("alpha", alpha)
        gap, steps = np.inf, 0
        while gap > tol and steps < max_steps:
            before, arrived, level = filled, level <= alpha, max(0.7 * level, alpha)
            filled, spread = expect(data, mean, variances, axes)
            mean = filled.sum(axis=0) / count
            variances, axes = np.linalg.eigh(((filled - mean).T @ (filled - mean) + spread) / count)
            variances, steps = variances.clip(min=level), steps + 1
            change = np.linalg.norm(filled - before) / (alpha * max((~data.mask).sum(), 1)) ** 0.5
            gap = change if arrived else np.inf
        kept = np.flatnonzero(variances > level * (1 + 1e-9))[::-1]
        loadings = (axes[:, kept] * np.sqrt(variances[kept] - level)).T
        deviations = expect(whole, mean, variances, axes)[0] - mean
        codes = deviations @ loadings.T / variances[kept]
        yield Gaussian(codes, loadings, mean, gap, steps, gap <= tol)


def ppca(matrix: np.ndarray, *, alpha: float, tol: float = 1e-3, max_steps: int = 5000) -> Gaussian:
    """The likeliest Gaussian with noise of variance `alpha` (Tipping and Bishop, 1999).

    The rank is the number of principal variances that exceed `alpha`. NaN is missing.
    """
    return next(ppca_path(matrix, alphas=[alpha], tol=tol, max_steps=max_steps))
