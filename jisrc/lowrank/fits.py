"""A completed matrix as factors and offsets, with what is needed to complete further rows."""

from typing import Any, NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.core.streaming import BLOCK_NUMBERS
from jisrc.lowrank.entries import is_sparse, to_observed, zero_filled
from jisrc.lowrank.offsets import FIXED, Offsets
from jisrc.lowrank.projection import fold_in
from jisrc.lowrank.spectral import LowRank


def count_weights(counts: np.ndarray, typical: float) -> np.ndarray:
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
    """The matrix `codes @ atoms` plus the offsets.

    Attributes:
        penalty: The ridge penalty under which a row's entries give its codes, or one for each atom.
        typical_count: The count of entries at which that penalty has the weight 1. It is None if
            the penalty is not weighted.
        prior: The codes of a row with no entries.
    """

    codes: np.ndarray
    atoms: np.ndarray
    offsets: Offsets
    penalty: Any = 0.0
    typical_count: float | None = None
    gap: float = 0.0
    steps: int = 0
    converged: bool = True
    prior: Any = 0.0

    @classmethod
    def of(cls, low: LowRank, offsets: Offsets, penalty: float, count: Any = None) -> "Fit":
        roots = low.values**0.5
        return cls(low.left * roots, roots[:, None] * low.right, offsets, penalty, count, *low[3:])

    @property
    def sizeable_rank(self) -> int:
        """How many singular values exceed a fiftieth of the second."""
        values = np.sum(self.codes**2, axis=0)
        return int(np.sum(values > 0.02 * values[:2].min(initial=np.inf)))

    def parts_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each of some entries, its offset and then what each component adds to it."""
        products = self.codes[rows] * self.atoms.T[columns]
        return np.column_stack([self.offsets.at(rows, columns), products])

    def factors(self) -> Factors:
        """With one more atom for the rows' offsets, and a last one for the columns', if any."""
        offsets, zero = self.offsets, np.zeros(len(self.atoms))
        parts = [(self.codes, self.atoms, self.prior + zero, self.penalty + zero)]
        if offsets.penalties[0] < FIXED:
            parts.append((offsets.rows, np.ones_like(offsets.centre), 0.0, offsets.penalties[0]))
        if (centre := offsets.centre + offsets.columns).any():
            parts.append((np.ones_like(offsets.rows), centre, 1.0, np.inf))
        codes, atoms, prior, penalties = zip(*parts, strict=True)
        return Factors(
            np.column_stack(codes), np.vstack(atoms), *map(np.hstack, (prior, penalties))
        )

    def noise_variance(self, matrix: Any, error: float) -> float:
        """From the misfit, or from the held-out `error` if the fit nearly interpolates."""
        step, rank = 1 + np.prod(matrix.shape) // BLOCK_NUMBERS, len(self.atoms)
        rows, factors = to_observed(matrix[::step]), self.factors()
        misses = rows.restrict(rows.values - factors.codes[::step] @ factors.atoms)
        misfit, count = np.sum(misses**2) / max(rows.mask.sum(), 1), zero_filled(matrix)[1].sum()
        used = rank * (sum(matrix.shape) - rank) / max(count, 1)
        return misfit / (1 - used) if used < 0.8 else np.fmax(misfit, error**2)

    def with_priors(self, matrix: Any, error: float, towards_means: bool) -> "Fit":
        """Give a method that has no penalty a Gaussian prior, which tempers thinly seen rows.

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
            atoms = _refit_thin(self.atoms.T, self.codes.T, columns, noise)
            codes = _refit_thin(self.codes, atoms.T, data, noise)
            fit = fit._replace(atoms=atoms.T, prior=codes.mean(axis=0))
        changes = fold_in(
            fit.atoms, data, fit.penalty, centre=(fit.prior + 0 * fit.penalty) @ fit.atoms
        )
        return fit._replace(codes=fit.prior + changes)


def _refit_thin(codes: np.ndarray, atoms: np.ndarray, data: Observed, noise: float) -> np.ndarray:
    """Draw the rows with too few entries to fix their codes towards the mean of the others."""
    thin = data.mask.sum(axis=1) < len(atoms)
    if thin.all() or not thin.any():
        return codes
    mean, codes = codes[~thin].mean(axis=0), codes.copy()
    penalty = noise / np.mean(codes**2, axis=0)
    codes[thin] = mean + fold_in(atoms, data.take(thin), penalty, centre=mean @ atoms)
    return codes
