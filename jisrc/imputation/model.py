"""Complete rows: the coded fit of their neighbours, plus the Gaussian mean of what that leaves."""

import dataclasses
import functools

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.outliers import hide_far_values, within_reach
from jisrc.features.preprocessing import Preprocessed, Preprocessor
from jisrc.features.scaling import unit_ranges
from jisrc.features.warping import Warp
from jisrc.imputation.gaussian import Gaussian
from jisrc.kernels.coder import Atoms, Limits
from jisrc.kernels.kernel import KernelCoder
from jisrc.kernels.strata import Strata


@dataclasses.dataclass(frozen=True)
class ImputerConfig:
    """The hyperparameters with which holes are filled.

    Attributes
    ----------
    taper : float
        The fraction of the covariance that keeps only the ties between closely correlated features.
    noise : float
        The fraction of a feature's variance that the other features say nothing about.
    tau : float
        The weight of the misfit in the ridge codes on the neighbours. With 0 the Gaussian works
        alone.
    gamma : float
        The scale of those codes' RBF kernel.
    supervised : bool
        Whether the labels shape the metric in which the neighbours are sought.
    reach : float
        How far a fill may lie from the middle of its training range, in halves of that range.
    """

    taper: float = 0.2
    noise: float = 0.03
    tau: float = 3.0
    gamma: float = 3.0
    supervised: bool = False
    reach: float = 1.5

    @property
    def coder(self) -> KernelCoder:
        """The coder of the first stage. What the search does not vary is a rule of thumb."""
        relevance, tau, gamma = 0.5 * self.supervised, self.tau, self.gamma
        return KernelCoder(
            tau=tau, gamma=gamma, offset=3.0, shrinkage=10.0, relevance=relevance, spread=0.5
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Imputer(Preprocessed):
    """Training rows in unit ranges, and what they say about hidden entries. See `Atoms` too.

    `mask` tells which of their entries were observed, where that is known.
    """

    config: ImputerConfig
    strata: Strata | None = None
    room: int = 0
    mask: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        warped: np.ndarray,
        config: ImputerConfig,
        strata: Strata | None = None,
        warp: Warp | None = None,
        room: int = 0,
    ) -> "Imputer":
        """From complete rows to which any `warp` has been applied."""
        scaling = unit_ranges(warped)
        preprocessor = Preprocessor(warp or Warp(), scaling)
        return cls(preprocessor, scaling.apply_to_rows(warped), config, strata, room)

    @functools.cached_property
    def gaussian(self) -> Gaussian:
        return Gaussian(self.scaled)

    @functools.cached_property
    def _atoms(self) -> tuple[Atoms, Atoms]:
        """Without the strata, and with them."""
        return Atoms(self.scaled, None, self.room), Atoms(self.scaled, self.strata, self.room)

    def estimate(self, samples: Observed, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """All entries as the model sees them, in the user's units, and each sample's gap."""
        scaled, config = self.preprocessor.apply(samples), self.config
        near = hide_far_values(scaled)
        fit, gap = self.correct(near, self.coded_fit(near, config, limits), config, limits)
        return self.preprocessor.undo(within_reach(fit, near, config.reach), scaled), gap

    def coded_fit(self, samples: Observed, config: ImputerConfig, limits: Limits) -> np.ndarray:
        """The first stage, in unit ranges. What the codes leave of 1 goes to the mean row."""
        centre = self.gaussian.centre
        if not config.tau:
            return np.broadcast_to(centre, samples.mask.shape)
        coded = config.coder.encode(self._atoms[config.supervised], samples, limits)
        codes = coded.codes * np.any(samples.mask, axis=1, keepdims=True)
        return codes @ self.scaled + (1 - codes.sum(axis=1, keepdims=True)) * centre

    def correct(
        self, samples: Observed, fit: np.ndarray, config: ImputerConfig, limits: Limits
    ) -> tuple[np.ndarray, np.ndarray]:
        """The second stage: `fit` plus the conditional mean of its residual, and the gaps."""
        residuals = Observed(samples.restrict(samples.values - fit), samples.mask)
        correction, gap = self.gaussian.expect(residuals, config.taper, config.noise, limits)
        return fit + correction, gap
