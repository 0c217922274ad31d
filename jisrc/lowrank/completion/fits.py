"""A completed matrix as factors and offsets, with what is needed to complete further rows.

Where entries are few, a fit falls back on the offsets of the rows and columns.
"""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.observed import Observed
from jisrc.core.streaming import BLOCK_NUMBERS
from jisrc.lowrank.completion.entries import Matrix, is_sparse, pattern, to_observed, zero_filled
from jisrc.lowrank.projection import fold_in
from jisrc.lowrank.results import LowRank, Status

# The offsets and their penalties are updated this many times: a rule of thumb.
ROUNDS = 12
# A ridge penalty so large that it holds its offsets at zero.
FIXED = 1e12

# Both are rules of thumb. A singular value is sizeable if it exceeds this fraction of the second,
# as the first may hold the means. A fit with this many parameters per entry nearly interpolates.
SIZEABLE, INTERPOLATING = 0.02, 0.8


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


def count_weights(counts: Array, typical: float) -> Array:
    """The penalty's weights, as a column. They lie halfway between equal and proportional ones.

    That is the smoothing of Foygel, Salakhutdinov, Shamir and Srebro (2011).
    """
    return (1 + counts[:, None] / typical) / 2


class Fit(NamedTuple):
    """The matrix `codes @ atoms` plus the offsets."""

    codes: Array
    atoms: Array
    offsets: Offsets
    status: Status
    # The ridge penalty under which a row's entries give its codes, or one for each atom.
    penalty: Scalar = 0.0
    # The count of entries at which that penalty has the weight 1, if it is weighted.
    typical_count: float | None = None
    # The codes of a row with no entries.
    prior: Scalar = 0.0

    @classmethod
    def of(cls, low: LowRank, offsets: Offsets, penalty: float = 0.0) -> "Fit":
        roots = low.values**0.5
        return cls(low.left * roots, roots[:, None] * low.right, offsets, low.status, penalty)

    @property
    def sizeable_rank(self) -> int:
        values = np.sum(self.codes**2, axis=0)
        return int(np.sum(values > SIZEABLE * values[:2].min(initial=np.inf)))

    def terms_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each of some entries, its offset and then what each component adds to it."""
        products = self.codes[rows] * self.atoms.T[columns]
        return np.column_stack([self.offsets.at(rows, columns), products])

    def factors(self) -> tuple[np.ndarray, ...]:
        """The codes and the atoms, and each atom's prior code and ridge penalty.

        There is one more atom for the rows' offsets, and a last one for the columns'.
        """
        offsets, zero = self.offsets, np.zeros(len(self.atoms))
        parts: list[tuple] = [(self.codes, self.atoms, self.prior + zero, self.penalty + zero)]
        if offsets.penalties[0] < FIXED:
            parts.append((offsets.rows, np.ones_like(offsets.centre), 0.0, offsets.penalties[0]))
        if (centre := offsets.centre + offsets.columns).any():
            parts.append((np.ones_like(offsets.rows), centre, 1.0, np.inf))
        codes, atoms, *vectors = zip(*parts, strict=True)
        return np.column_stack(codes), np.vstack(atoms), *map(np.hstack, vectors)

    def noise_variance(self, matrix: Matrix, error: float) -> float:
        """Estimate it from the misfit, or from the held-out `error` if the fit interpolates."""
        step, rank = 1 + np.prod(matrix.shape) // BLOCK_NUMBERS, len(self.atoms)
        rows, (codes, atoms, *_) = to_observed(matrix[::step]), self.factors()
        residuals = rows.restrict(rows.values - codes[::step] @ atoms)
        misfit = np.sum(residuals**2) / max(rows.mask.sum(), 1)
        used = rank * (sum(matrix.shape) - rank) / max(pattern(matrix).sum(), 1)
        return misfit / (1 - used) if used < INTERPOLATING else np.fmax(misfit, error**2)

    def with_priors(self, matrix: Matrix, error: float, towards_means: bool) -> "Fit":
        """Give a method that has no penalty a Gaussian prior, which tempers rows with few entries.

        With `towards_means`, for a fit without offsets, such rows and columns are drawn towards the
        mean of the others, and not towards zero.
        """
        fit = self._replace(prior=self.codes.mean(axis=0)) if towards_means else self
        if self.penalty or not len(self.atoms):
            return fit
        noise = self.noise_variance(matrix, error)
        fit = fit._replace(penalty=noise / np.mean(self.codes**2, axis=0))
        if is_sparse(matrix):
            return fit
        data = to_observed(self.offsets.removed_from(matrix))
        if towards_means:
            columns = Observed(data.values.T, data.mask.T)
            atoms = _refit_underdetermined(self.atoms.T, self.codes.T, columns, noise).T
            codes = _refit_underdetermined(self.codes, atoms, data, noise)
            fit = fit._replace(atoms=atoms, prior=codes.mean(axis=0))
        centre = (fit.prior + np.zeros(len(fit.atoms))) @ fit.atoms
        return fit._replace(codes=fit.prior + fold_in(fit.atoms, data, fit.penalty, centre=centre))


def _refit_underdetermined(codes: Array, atoms: Array, data: Observed, noise: float) -> Array:
    """Draw the rows that have fewer entries than codes towards the mean of the others."""
    few = data.mask.sum(axis=1) < len(atoms)
    if few.all() or not few.any():
        return codes
    mean, codes = codes[~few].mean(axis=0), np.array(codes)
    penalty = noise / np.mean(codes**2, axis=0)
    codes[few] = mean + fold_in(atoms, data.take(few), penalty, centre=mean @ atoms)
    return codes
