"""Offsets for the rows and columns of a matrix, which a fit falls back on where entries are few."""

from typing import NamedTuple

import numpy as np

from jisrc.lowrank.completion.entries import Matrix, is_sparse, pattern, zero_filled

# The offsets and their penalties are updated this many times: a rule of thumb.
ROUNDS = 12
# A ridge penalty so large that it holds its offsets at zero.
FIXED = 1e12


class Offsets(NamedTuple):
    """Entry (i, j) is near `centre[j] + rows[i] + columns[j]`.

    Ridge `penalties` draw `rows` and `columns` towards zero. `noise` is the standard deviation of
    what the offsets leave unexplained.
    """

    centre: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    penalties: tuple[float, ...] = (FIXED, FIXED)
    noise: float = 0.0

    @classmethod
    def zero(cls, shape: tuple[int, ...]) -> "Offsets":
        return cls(np.zeros(shape[1]), np.zeros(shape[0]), np.zeros(shape[1]))

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.rows[rows] + (self.centre + self.columns)[columns]

    def removed_from(self, matrix: Matrix) -> Matrix:
        """What is left of a dense matrix, or of the stored entries of a CSR one."""
        if not is_sparse(matrix):
            return matrix - (self.centre + self.columns) - self.rows[:, None]
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        residuals = matrix.data - self.at(rows, matrix.indices)
        return type(matrix)((residuals, matrix.indices, matrix.indptr), matrix.shape)


def fit_offsets(matrix: Matrix, *, for_rows: bool, pooled: bool) -> Offsets:
    """Fit offsets by ridge regression, with the penalties that MacKay's (1992) updates find.

    The columns always get offsets, and with `for_rows` the rows do too. `pooled` columns share a
    unit, so each is drawn towards the mean of all. Otherwise each gets its own mean, unpenalised.
    """
    seen, sums = pattern(matrix), zero_filled(matrix).sum(axis=0)
    counts = seen.sum(axis=1), seen.sum(axis=0)
    total = max(counts[1].sum(), 1)
    centre = np.full(len(sums), sums.sum() / total) if pooled else sums / counts[1].clip(min=1)
    start = Offsets.zero(matrix.shape)._replace(centre=centre)
    values = zero_filled(start.removed_from(matrix))
    sums, squares = (values.sum(axis=1), values.sum(axis=0)), (values * values).sum()
    offsets, learned = [start.rows, start.columns], (for_rows, pooled)
    penalties = [1.0 if for_rows else FIXED, 1.0 if pooled else 0.0]
    for _ in range(ROUNDS if any(learned) else 1):
        curvatures = [np.maximum(counts[side] + penalties[side], 1e-9) for side in (0, 1)]
        for side, incidence in (1, seen.T), (0, seen):
            explained = incidence @ offsets[1 - side]
            offsets[side] = (sums[side] - explained) / curvatures[side]
        terms = (counts[i] @ offsets[i] ** 2 - 2 * sums[i] @ offsets[i] for i in (0, 1))
        misfit = squares + 2 * offsets[0] @ explained + sum(terms)
        # These are the effective degrees of freedom of each side.
        freedom = [np.sum(counts[side] / curvatures[side]) for side in (0, 1)]
        variance = max(misfit, 0) / max(total - sum(freedom), 1)
        for side in np.flatnonzero(learned).tolist():
            spread, noise = offsets[side] @ offsets[side], variance * freedom[side]
            penalties[side] = noise / spread if FIXED * spread > noise else FIXED
    return Offsets(centre, offsets[0] * for_rows, offsets[1], tuple(penalties), variance**0.5)
