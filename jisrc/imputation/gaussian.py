"""A covariance for completing rows, which works even with few rows and many features.

A sample covariance has no more directions than rows, so what lies outside them is lost. Here the
fraction `taper` of it is multiplied, entry by entry, by the fourth power of the correlations. That
product is a covariance too, of far higher rank, and it keeps just the ties between features that go
closely together, such as neighbouring pixels.
"""

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import place
from jisrc.core.linalg import principal_factors
from jisrc.core.observed import Observed
from jisrc.core.padding import padded, room_for
from jisrc.kernels.coder import Limits
from jisrc.kernels.ridge import LEADING, Covariance, condition

# The product is kept only within blocks of related features. The blocks have so many entries in
# all, but are not cut down further once they have so many features. Both are rules of thumb.
MOST_ENTRIES, LEAST_BLOCK = 2**20, 256


class Gaussian:
    """The mean and covariance of complete `rows`."""

    def __init__(self, rows: np.ndarray) -> None:
        self.centre, width = rows.mean(axis=0), rows.shape[1]
        deviations = (rows - self.centre) / len(rows) ** 0.5
        spreads = np.linalg.norm(deviations, axis=0)
        units = deviations / np.where(spreads > 0, spreads, 1)
        groups = related_features(units, max(MOST_ENTRIES // width, LEAST_BLOCK))

        # Features are held block by block, and index `width` is a blank one that fills blocks up.
        size = max(32, *map(len, groups))
        self.order = np.concatenate([padded(group - width, size) + width for group in groups])
        self.back = np.argsort(self.order)[:width]
        rank = min(size, LEADING) if len(groups) == 1 else min(256, room_for(len(rows)))
        self.factors = self.arrange(padded(principal_factors(deviations, rank), rank, width))
        self.spreads = self.arrange(spreads[None])[0]

        def block_products(matrix: np.ndarray) -> np.ndarray:
            parts = matrix.reshape(len(matrix), len(groups), size).transpose(1, 0, 2)
            return np.stack([part.T @ part for part in parts])

        correlations = block_products(self.arrange(units))
        spreads = self.spreads.reshape(len(groups), size)
        whole = correlations * spreads[:, :, None] * spreads[:, None]
        self.tail = whole - block_products(self.factors)
        self.tapered = whole * np.square(np.square(correlations))
        self._last: tuple[tuple[float, float], Covariance] | None = None

    def arrange(self, matrix: Array) -> np.ndarray:
        """The columns in the order of the blocks."""
        return padded(np.asarray(matrix), len(matrix), len(self.centre) + 1)[:, self.order]

    def covariance(self, taper: float, noise: float) -> Covariance:
        """`noise` is a fraction of each feature's variance, drawn halfway towards their mean."""
        last = self._last
        if last is None or last[0] != (taper, noise):
            typical = np.linalg.norm(self.spreads) / len(self.centre) ** 0.5 or 1.0
            parts = Covariance(
                self.factors * (1 - taper) ** 0.5,
                (1 - taper) * self.tail + taper * self.tapered,
                noise * typical * np.maximum(self.spreads, 0.01 * typical),
            )
            self._last = last = (taper, noise), place(parts, float)
        return last[1]

    def expect(
        self, deviations: Observed, taper: float, noise: float, limits: Limits
    ) -> tuple[np.ndarray, np.ndarray]:
        """The conditional mean of all entries less their noise, and each solve's duality gap."""
        arranged = Observed(*map(self.arrange, deviations))
        _, fit, gap = condition(self.covariance(taper, noise), arranged, limits)
        return np.asarray(fit)[:, self.back], np.asarray(gap)


def related_features(units: np.ndarray, most: int) -> list[np.ndarray]:
    """Groups of at most `most` columns, by halving them along their principal direction."""
    groups, units = [np.arange(units.shape[1])], units[:: -(-len(units) // 256)]
    while len(groups[0]) > most:
        halves = []
        for group in groups:
            columns = units[:, group].T - units[:, group].mean(axis=1)
            along = columns @ principal_factors(columns, 1)[0]
            halves += np.array_split(group[np.argsort(along, kind="stable")], 2)
        groups = halves
    return groups
