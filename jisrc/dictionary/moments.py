"""Each column's mean and deviation over the observed entries of all batches so far."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import norm

from jisrc.core.observed import Observed


class Moments(NamedTuple):
    """The number of rows, and each column's count, mean and standard deviation.

    No variance is formed, so nothing overflows.
    """

    rows: int
    counts: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, rows: Observed) -> "Moments":
        """The moments of one batch."""
        if not len(rows.mask):
            return cls(0, *np.zeros((3, rows.mask.shape[1])))
        rows = Observed(rows.values.astype(float, copy=False), rows.mask)
        columns = rows.mask.sum(axis=0), rows.column_means(), rows.centred().column_sizes()
        return cls(len(rows.mask), *map(np.asarray, columns))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both batches together."""
        counts, shift = self.counts + other.counts, other.means - self.means
        new = other.counts / counts.clip(min=1)
        within = np.hypot((1 - new) ** 0.5 * self.deviations, new**0.5 * other.deviations)
        deviations = np.hypot(within, (new * (1 - new)) ** 0.5 * shift)
        return Moments(self.rows + other.rows, counts, self.means + new * shift, deviations)

    @property
    def size(self) -> float:
        """The root mean square of all observed entries."""
        return self.typical(np.hypot(self.means, self.deviations))

    def typical(self, sizes: np.ndarray) -> float:
        """The root mean square of `sizes`, with each column weighted by its observed entries."""
        return float(norm(sizes * np.sqrt(self.counts / max(self.counts.sum(), 1))))
