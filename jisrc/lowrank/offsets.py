"""Offsets for the rows and columns of a matrix, which a fit falls back on where entries are few."""

from typing import Any, NamedTuple

import numpy as np

from jisrc.lowrank.entries import is_sparse, zero_filled

ROUNDS = 12
# A ridge penalty so large that it holds its offsets at zero.
FIXED = 1e12


class Offsets(NamedTuple):
    """Entry (i, j) is near `centre[j] + rows[i] + columns[j]`.

    Attributes:
        penalties: The ridge penalties that draw `rows` and `columns` towards zero.
        noise: The standard deviation of what the offsets leave unexplained.
    """

    centre: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    penalties: tuple[float, float] = (FIXED, FIXED)
    noise: float = 0.0

    @classmethod
    def zero(cls, shape: tuple[int, int]) -> "Offsets":
        return cls(np.zeros(shape[1]), np.zeros(shape[0]), np.zeros(shape[1]))

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.rows[rows] + (self.centre + self.columns)[columns]

    def removed_from(self, matrix: Any) -> Any:
        """What is left of a dense matrix, or of the stored entries of a CSR one."""
        if not is_sparse(matrix):
            return matrix - (self.centre + self.columns) - self.rows[:, None]
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        left = matrix.data - self.at(rows, matrix.indices)
        return type(matrix)((left, matrix.indices, matrix.indptr), matrix.shape)


def fit_offsets(matrix: Any, *, for_rows: bool, pooled: bool) -> Offsets:
    """Fit offsets by ridge regression, with the penalties that MacKay's (1992) updates find.

    Args:
        matrix: Dense with NaN for missing, or CSR.
        for_rows: Whether the rows get offsets, as well as the columns.
        pooled: Whether the columns share a unit, so that each is drawn towards the mean of all.
            Otherwise each column gets its own mean, with no penalty.
    """
    values, seen = zero_filled(matrix)
    counts, sums = (seen.sum(axis=1), seen.sum(axis=0)), values.sum(axis=0)
    total = max(counts[1].sum(), 1)
    centre = np.full(len(sums), sums.sum() / total) if pooled else sums / counts[1].clip(min=1)
    start = Offsets.zero(matrix.shape)._replace(centre=centre)
    values = zero_filled(start.removed_from(matrix))[0]
    sums, squares = (values.sum(axis=1), values.sum(axis=0)), (values * values).sum()
    offsets, learned = [start.rows, start.columns], (for_rows, pooled)
    penalties = [1.0 if for_rows else FIXED, 1.0 if pooled else 0.0]
    for _ in range(ROUNDS if any(learned) else 1):
        for side, pattern in (1, seen.T), (0, seen):
            explained = pattern @ offsets[1 - side]
            curvature = np.maximum(counts[side] + penalties[side], 1e-9)
            offsets[side] = (sums[side] - explained) / curvature
        misfit = squares + 2 * offsets[0] @ explained
        misfit += sum(
            n @ own**2 - 2 * s @ own for n, s, own in zip(counts, sums, offsets, strict=True)
        )
        freedom = [
            np.sum(n / np.maximum(n + penalty, 1e-9))
            for n, penalty in zip(counts, penalties, strict=True)
        ]
        variance = max(misfit, 0) / max(total - sum(freedom), 1)
        for side in np.flatnonzero(learned).tolist():
            spread, noise = offsets[side] @ offsets[side], variance * freedom[side]
            penalties[side] = noise / spread if FIXED * spread > noise else FIXED
    return Offsets(
        centre, offsets[0] * for_rows, offsets[1], (penalties[0], penalties[1]), variance**0.5
    )
