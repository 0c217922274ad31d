"""Probabilistic PCA for a narrow table, by expectation-maximisation on the observed entries.

The nuclear norm shrinks a table with few columns far towards its means. This method estimates the
columns' covariance instead, and fills each hole with its conditional mean.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from jisrc.core.arrays import Array, check_number
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.completion.fits import Fit, Offsets
from jisrc.lowrank.parameters import check_limits
from jisrc.lowrank.results import Status

# All of these are rules of thumb. A step costs the cube of the width for each row, so the width is
# limited. The covariance is estimated from MOST_NUMBERS / width² rows, or from ROWS_PER_COLUMN rows
# for each column if that is more.
MOST_COLUMNS, MOST_NUMBERS, ROWS_PER_COLUMN = 256, 2**21, 16
# The noise's variance starts as the data's, and each step multiplies it by this down to alpha.
CONTINUATION = 0.7


def block_inverses(matrix: Array, chosen: Array, vectors: Array) -> tuple[np.ndarray, np.ndarray]:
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


def e_step(data: Observed, mean: Array, variances: Array, axes: Array) -> tuple[Array, Array]:
    """The rows with conditional means in their holes, and the sum of their covariances.

    Each row inverts the smaller block: the covariance of its entries or the precision of its holes.
    """
    covariance, precision = axes * variances @ axes.T, axes / variances @ axes.T
    deviations, few = data.restrict(data.values - mean), data.mask.mean(1, keepdims=True) < 0.5
    weights, known = block_inverses(covariance, data.mask & few, deviations)
    holes, spread = block_inverses(precision, ~data.mask & ~few, -deviations @ precision)
    spread += few.sum() * covariance - covariance @ known @ covariance
    return data.fill(mean + holes + weights @ covariance), spread


def ppca(
    matrix: np.ndarray, *, alpha: Iterable, tol: float = 1e-3, max_steps: int = 5000
) -> Iterator[Fit]:
    """The likeliest Gaussian (Tipping and Bishop, 1999) for each noise variance in `alpha`.

    The variances must decrease, and each fit starts from the one before. The rank is the number of
    principal variances that exceed the noise's. The atoms are the loadings, and the codes are the
    rows' posterior means. `tol` bounds the last step's change of the filled values, in standard
    deviations of the noise. The keywords have the names of the settings that `complete` takes.
    """
    check_limits(tol, max_steps)
    table = observe_matrix(matrix, None, "matrix")
    if (width := table.mask.shape[1]) > MOST_COLUMNS:
        raise ValueError(f"ppca takes up to {MOST_COLUMNS} columns, got {width}; use soft_impute")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(table.mask.any(axis=1)))
    # Rows that have the rarest columns come first, so that a subset leaves no column out.
    rarity = np.max(table.mask / table.mask.sum(axis=0).clip(min=1), axis=1)[rows]
    rows = rows[np.argsort(np.arange(1, len(rows) + 1) / rarity)]
    data = table.take(rows[: max(MOST_NUMBERS // width**2, ROWS_PER_COLUMN * width)])
    mean, count = data.column_means(), max(len(data.mask), 1)
    noise = data.centred().typical_size() ** 2 if len(rows) else 1.0
    variances, axes, filled = np.full(width, noise), np.eye(width), data.fill(mean)
    for goal in alpha:
        check_number("alpha", goal)
        gap, steps = np.inf, 0
        while gap > tol and steps < max_steps:
            before, arrived, noise = filled, noise <= goal, max(CONTINUATION * noise, goal)
            filled, spread = e_step(data, mean, variances, axes)
            mean = filled.sum(axis=0) / count
            variances, axes = np.linalg.eigh(((filled - mean).T @ (filled - mean) + spread) / count)
            variances, steps = variances.clip(min=noise), steps + 1
            change = np.linalg.norm(filled - before) / (goal * max((~data.mask).sum(), 1)) ** 0.5
            gap = change if arrived else np.inf
        kept = np.flatnonzero(variances > noise * (1 + 1e-9))[::-1]
        atoms = (axes[:, kept] * np.sqrt(variances[kept] - noise)).T
        deviations = e_step(table, mean, variances, axes)[0] - mean
        codes = deviations @ atoms.T / variances[kept]
        offsets = Offsets.zero(matrix.shape)._replace(centre=np.asarray(mean))
        yield Fit(codes, atoms, offsets, Status(gap, steps, gap <= tol, "relative change"), goal)
