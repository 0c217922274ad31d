"""The one way into a model's units, and the one way out."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.core.pickling import only_fields
from jisrc.features.outliers import winsorise
from jisrc.features.scaling import Scaling
from jisrc.features.warping import Warp, fit_warp

# A long tail has wide gaps of its own, so only one of so many spans marks an outlier there.
GAP_IN_A_TAIL = 100


class Preprocessor(NamedTuple):
    """Take logs where the `warp` says so, and then scale."""

    warp: Warp
    scaling: Scaling

    def apply(self, samples: Observed) -> Observed:
        """The samples in the model's units."""
        return self.scaling.apply(self.warp.apply(samples))

    def undo(self, estimates: np.ndarray, samples: Observed) -> np.ndarray:
        """The `estimates` for some `samples`, both in the model's units, in the user's units."""
        estimates = self.scaling.undo(estimates)
        if self.warp.columns:
            estimates = self.warp.bound(estimates, self.scaling.undo(samples.values))
        return self.warp.undo(estimates)


@dataclasses.dataclass(frozen=True, eq=False)
class Preprocessed:
    """The base of a fitted model: complete training rows, `scaled` by the `preprocessor`.

    The fields are all that is pickled or saved. The rest is computed when it is first needed.
    """

    preprocessor: Preprocessor
    scaled: np.ndarray

    __getstate__ = only_fields

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The training rows in the user's units, with their holes filled."""
        return self.preprocessor.warp.undo(self.preprocessor.scaling.undo(self.scaled))


def winsorise_and_fit_warp(rows: Observed) -> tuple[Observed, Warp]:
    """The training rows without their far outliers, and the warp for their long tails."""
    warp = fit_warp(clipped := winsorise(rows))
    if warp.columns:
        has_tail = np.isin(np.arange(rows.mask.shape[1]), warp.columns)
        values = np.where(has_tail, winsorise(rows, GAP_IN_A_TAIL).values, clipped.values)
        clipped = Observed(values, rows.mask)
    return clipped, warp.spanning(clipped)
