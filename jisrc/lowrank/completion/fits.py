"""A completed matrix as factors and offsets, with what is needed to complete further rows."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.observed import Observed
from jisrc.core.streaming import BLOCK_NUMBERS
from jisrc.lowrank.completion.entries import Matrix, is_sparse, pattern, to_observed
from jisrc.lowrank.completion.offsets import FIXED, Offsets
from jisrc.lowrank.projection import fold_in
from jisrc.lowrank.results import LowRank, Status

# Both are rules of thumb. A singular value is sizeable if it exceeds this fraction of the second,
# as the first may hold the means. A fit with this many parameters per entry nearly interpolates.
SIZEABLE, INTERPOLATING = 0.02, 0.8


def count_weights(counts: Array, typical: float) -> Array:
    """The penalty's weights, as a column. They lie halfway between equal and proportional ones.

    That is the smoothing of Foygel, Salakhutdinov, Shamir and Srebro (2011).
    """
    return (1 + counts[:, None] / typical) / 2


class Factors(NamedTuple):
    """The matrix `codes @ atoms`. Ridge `penalties` draw each row's codes towards `prior`."""

    codes: np.ndarray
    atoms: np.ndarray
    prior: np.ndarray
    penalties: np.ndarray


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

    def factors(self) -> Factors:
        """The fit with one more atom for the rows' offsets, and a last one for the columns'."""
        offsets, zero = self.offsets, np.zeros(len(self.atoms))
        parts: list[tuple] = [(self.codes, self.atoms, self.prior + zero, self.penalty + zero)]
        if offsets.penalties[0] < FIXED:
            parts.append((offsets.rows, np.ones_like(offsets.centre), 0.0, offsets.penalties[0]))
        if (centre := offsets.centre + offsets.columns).any():
            parts.append((np.ones_like(offsets.rows), centre, 1.0, np.inf))
        codes, atoms, *vectors = zip(*parts, strict=True)
        return Factors(np.column_stack(codes), np.vstack(atoms), *map(np.hstack, vectors))

    def noise_variance(self, matrix: Matrix, error: float) -> float:
        """Estimate it from the misfit, or from the held-out `error` if the fit interpolates."""
        step, rank = 1 + np.prod(matrix.shape) // BLOCK_NUMBERS, len(self.atoms)
        rows, factors = to_observed(matrix[::step]), self.factors()
        residuals = rows.restrict(rows.values - factors.codes[::step] @ factors.atoms)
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
