"""The kernel form for many atoms: all of them count, through Nyström's features."""

import dataclasses

import numpy as np

from jisrc.core.linalg import principal_factors
from jisrc.core.observed import Observed, observe
from jisrc.dictionary.atoms import unit_rows
from jisrc.kernels.coder import Atoms, Coded, Limits
from jisrc.kernels.linear import LassoCoder, RidgeCoder
from jisrc.kernels.metric import RANK
from jisrc.lowrank import nystroem, rbf
from jisrc.lowrank.projection import Prior


@dataclasses.dataclass(frozen=True)
class LandmarkCoder:
    """A sample is completed first, so that one metric and one set of features serve all masks.

    The other hyperparameters are those of `KernelCoder`.
    """

    n_landmarks: int
    tau: float
    gamma: float | None = None
    shrinkage: float | None = None
    sparse: bool = False

    def encode(self, atoms: Atoms, samples: Observed, limits: Limits) -> Coded:
        space = atoms.derived(FeatureMap, self.n_landmarks, self.gamma, self.shrinkage)
        coder = LassoCoder(self.tau) if self.sparse else RidgeCoder(self.tau)
        return coder.encode(space.atoms, observe(space.features(samples)), limits)


class FeatureMap:
    """Nyström's features of whitened rows, and the training rows' as `atoms`."""

    def __init__(
        self, atoms: Atoms, n_landmarks: int, gamma: float | None, shrinkage: float | None
    ) -> None:
        rows, strata = atoms.rows, atoms.strata
        self.prior, self.centre = Prior.of(rows), rows.mean(axis=0)
        self.damping = np.zeros((0, rows.shape[1]))
        if shrinkage is not None:
            within = (rows - strata.means(rows)[strata.of_row]) / len(rows) ** 0.5
            factors, shift = principal_factors(within, RANK), shrinkage * (within**2).sum(0).mean()
            ratios = (factors**2).sum(axis=1) / (shift or 1)
            self.damping = np.sqrt(1 - (1 + ratios) ** -0.5)[:, None] * unit_rows(factors)
        self.kernel = np.inner if gamma is None else rbf(gamma / 2)
        directions = self.directions(rows)
        self.landmarks = nystroem(
            directions, self.kernel, n_landmarks=n_landmarks, selection="pivoted"
        )
        self.atoms = Atoms(self.landmarks.features(self.kernel, directions), strata)

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """The rows centred, whitened and scaled to unit norm."""
        centred = rows - self.centre
        return np.asarray(unit_rows(centred - centred @ self.damping.T @ self.damping))

    def features(self, samples: Observed) -> np.ndarray:
        return self.landmarks.features(self.kernel, self.directions(self.prior.fill(samples)))
