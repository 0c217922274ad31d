"""The features of dense rows, such as spectra, for the column kernel: their principal components.

A faint component may matter most, as where it follows a narrow peak. So components are halfway
whitened, and each octave of them has a weight of its own.
"""

import dataclasses
import functools

import numpy as np

from jisrc.core.linalg import principal_factors
from jisrc.core.observed import Observed
from jisrc.kernels.columns.features import Features, Hierarchy, width_for

# The most components, and the least size of one over that of the first. They are rules of thumb.
MOST_COMPONENTS, FAINTEST = 256, 1e-5
# The rounds in which the holes of the training rows are filled from the components so far.
N_ROUNDS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Components:
    """An `Embedding` by probabilistic PCA (Tipping and Bishop, 1999).

    Attributes:
        centre, spreads: The rows are moved and divided by these.
        factors: Such a row is standard normal codes @ factors, plus noise.
        noise: The variance of that noise, with which the codes of a row with holes are estimated.
        scales: Each code is multiplied by its scale.
    """

    centre: np.ndarray
    spreads: np.ndarray
    factors: np.ndarray
    noise: float
    scales: np.ndarray

    @functools.cached_property
    def hierarchy(self) -> Hierarchy:
        places = np.arange(len(self.factors))
        octaves = np.log2(places / 2 + 1).astype(int)
        return Hierarchy(octaves, places, places)

    def embed(self, samples: Observed) -> Features:
        count, rank = len(samples.mask), len(self.factors)
        means, variances = np.zeros((2, count, width_for(rank)), np.float32)
        codes, doubts = self.codes(samples)
        means[:, :rank], variances[:, :rank] = codes * self.scales, doubts * self.scales**2
        return Features(means, variances)

    def variance(self, masks: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        noise, diagonal = self._diagonal(masks.astype(float))
        return noise / diagonal @ (self.scales * slopes[: len(self.scales)]) ** 2

    def _diagonal(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's noise, which is 0 if it is complete, and the diagonal of its system."""
        noise = self.noise * (1 - seen.mean(axis=1, keepdims=True))
        return noise, seen @ (self.factors**2).T + noise

    def codes(self, samples: Observed) -> tuple[np.ndarray, np.ndarray]:
        """Each row's codes, and roughly the variances that its holes add to them."""
        mask, factors = np.asarray(samples.mask), self.factors
        deviations = np.asarray(samples.restrict(samples.values - self.centre)) / self.spreads
        energies = np.sum(factors**2, axis=1)
        pull, doubts = deviations @ factors.T, np.zeros((len(mask), len(factors)))
        codes = pull / energies
        if len(rows := np.flatnonzero(~mask.all(axis=1))):
            noise, diagonal = self._diagonal(seen := mask[rows].astype(float))
            codes[rows] = _solve(factors, seen, noise, diagonal, pull[rows])
            doubts[rows] = noise / diagonal
        return codes, doubts


def _solve(
    factors: np.ndarray, seen: np.ndarray, noise: np.ndarray, diagonal: np.ndarray, pull: np.ndarray
) -> np.ndarray:
    """Each row's ridge codes on its observed entries, by preconditioned conjugate gradients."""
    found, residuals = 0 * pull, pull.copy()
    direction = residuals / diagonal
    size = np.vecdot(residuals, direction)[:, None]
    # With many features for each component, a mask leaves them nearly orthogonal.
    for _ in range(8 if factors.shape[1] > 16 * len(factors) else 24):
        image = (direction @ factors * seen) @ factors.T + noise * direction
        step = size / (np.vecdot(direction, image)[:, None] + 1e-300)
        found += step * direction
        residuals -= step * image
        size, last = np.vecdot(residuals, residuals / diagonal)[:, None], size
        direction = residuals / diagonal + size / (last + 1e-300) * direction
    return found


def fit_components(rows: Observed, spreads: np.ndarray) -> Components:
    """For training `rows`, whose features are to be divided by the `spreads`."""
    rows = rows.take(slice(None, None, len(rows.mask) // 4096 + 1))
    filled, holed = np.asarray(rows.fill(rows.column_means())), not rows.mask.all()
    most = min(MOST_COMPONENTS, -(-len(filled) // 2), filled.shape[1])
    # Few components cannot fit the last round's fills by heart.
    ranks = [max(1, most >> (2 * left + 1)) for left in range(N_ROUNDS - 1, -1, -1)] * holed
    for rank in [*ranks, most]:
        centre = filled.mean(axis=0)
        deviations = (filled - centre) / spreads / len(filled) ** 0.5
        factors = principal_factors(deviations, rank)
        sizes = np.linalg.norm(factors, axis=1)
        factors, sizes = factors[sizes > FAINTEST * sizes[0]], sizes[sizes > FAINTEST * sizes[0]]
        # What the later half of the components hold is taken for noise.
        rest = np.sum(deviations**2) - np.sum(sizes[: -(-len(sizes) // 2)] ** 2)
        noise = max(rest, 1e-9 * sizes[0] ** 2) / deviations.shape[1]
        scales = np.sqrt(sizes * len(sizes) / sizes.sum())
        found = Components(centre, spreads, factors, float(noise), scales)
        if rank < most:
            filled = np.asarray(rows.fill(centre + found.codes(rows)[0] @ factors * spreads))
    return found
