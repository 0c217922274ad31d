"""What the column kernel sees of a row, and what every embedding that makes it must do."""

from typing import NamedTuple, Protocol

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed

# Features are padded to one of these widths, or to a multiple of the last, to share programs.
WIDTHS = 64, 128, 192, 256, 384, 512


class Features(NamedTuple):
    """Rows as centred float32 features. A hole's features are their conditional means."""

    means: Array
    variances: Array  # of those conditional means' errors, and 0 where a feature is known

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(self.means[rows], self.variances[rows])


class Hierarchy(NamedTuple):
    """For each feature, the numbers of the ever smaller sets whose weights it shares."""

    kinds: np.ndarray
    columns: np.ndarray
    blocks: np.ndarray


class Embedding(Protocol):
    """A map from rows in unit ranges to features."""

    @property
    def hierarchy(self) -> Hierarchy:
        """It has an entry for each feature that is not padding."""

    def embed(self, samples: Observed) -> Features:
        """The features, padded to `width_for` their number."""

    def variance(self, masks: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """For each mask, the variance that its holes leave in features @ `slopes`."""


def width_for(count: int) -> int:
    """The padded number of features."""
    return next((width for width in WIDTHS if width >= count), -(-count // WIDTHS[-1]) * WIDTHS[-1])
