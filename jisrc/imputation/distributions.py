"""The predictive distributions of some cells of one column.

Fills, intervals, probabilities, draws and the scores of suspect cells all come from these two
classes. Values are those of the column's kind, so a category's value is its level's position.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from jisrc.features.warping import Warp
from jisrc.validation.calibration import error_range

# A cell borrows so many errors for each square root of those that there are, and at least the
# second number. Both are rules of thumb.
DONORS_PER_ROOT, FEWEST_DONORS = 2.5, 40
# An interval rests on so many errors that this number of them lie outside it.
TAIL_DONORS = 8
# The steps in a centre's rank and in half the log of a scale, between which donors differ.
GRID = np.array([0.005, 0.02])
BLOCK_CELLS = 8192


class Errors(NamedTuple):
    """Held-out forecasts of a number, and what each missed by, in units of its scale."""

    centres: np.ndarray
    scales: np.ndarray
    errors: np.ndarray

    def donors(
        self, centres: np.ndarray, scales: np.ndarray, fewest: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows with the positions of like forecasts, and the row that suits each given one.

        Their errors carry over a skew, a spike at zero or a grid of values, as in predictive mean
        matching (Schenker and Taylor, 1996).
        """
        count, ordered = len(self.errors), np.sort(self.centres)
        wanted = int(min(count, max(DONORS_PER_ROOT * count**0.5, FEWEST_DONORS, fewest)))
        if wanted == count or not np.ptp(ordered):
            # Where all are alike, evenly spaced ones stand for them.
            evenly = ((np.arange(wanted) + 0.5) * count / wanted).astype(int)
            return np.argsort(self.errors)[None, evenly], np.zeros(len(centres), int)

        def places(centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
            return np.c_[np.searchsorted(ordered, centres) / count, np.log(scales) / 2]

        # Forecasts share the donors of the nearest point on a grid, so that many cost no more.
        points, of_cell = np.unique((places(centres, scales) / GRID).round(), False, True, axis=0)
        tree = KDTree(places(self.centres, self.scales))
        return tree.query(points * GRID, wanted)[1], of_cell.ravel()


class Numbers(NamedTuple):
    """After the `warp`, a cell is its centre plus its scale times one of the `errors` near it."""

    centres: np.ndarray
    scales: np.ndarray
    errors: Errors
    warp: Warp = Warp()

    def _unwarped(self, warped: np.ndarray) -> np.ndarray:
        return self.warp.undo_within(warped.reshape(-1, 1)).reshape(warped.shape)

    def misses(self, summary: Callable[[np.ndarray], Any], fewest: float) -> np.ndarray:
        """Some quantiles of each centre's error, which `summary` takes along a last axis."""
        donors, of_cell = self.errors.donors(self.centres, self.scales, fewest)
        return self.scales * np.array(summary(self.errors.errors[donors]))[:, of_cell]

    def point(self) -> np.ndarray:
        """The expected values. Unwarping a centre would give a median (Duan, 1983)."""
        if not self.warp.columns:
            return self.centres
        blocks = np.array_split(np.arange(len(self.centres)), len(self.centres) // BLOCK_CELLS + 1)
        parts = (Numbers(self.centres[at], self.scales[at], *self[2:]) for at in blocks)
        return np.concatenate([part.atoms().mean(axis=1) for part in parts])

    def interval(self, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        ends = functools.partial(error_range, coverage=coverage)
        low, high = self._unwarped(self.centres + self.misses(ends, TAIL_DONORS / (1 - coverage)))
        return low, high

    def atoms(self) -> np.ndarray:
        """For each cell, equally likely values in rising order.

        An error of a log is unwarped no further out in the tail than where it was made. There it
        would grow by a large factor, and one such draw can flatten a slope.
        """
        donors, of_cell = self.errors.donors(self.centres, self.scales)
        donors, own = donors[of_cell], self.centres[:, None]
        theirs = self.errors.centres[donors]
        inner = np.where(np.abs(theirs) < np.abs(own), theirs, own) if self.warp.columns else own
        moved = inner + self.scales[:, None] * self.errors.errors[donors]
        return np.sort(self._unwarped(own) + self._unwarped(moved) - self._unwarped(inner))


class Classes(NamedTuple):
    """The `levels` that a column has had. Each is a class, but the rarest may share the last."""

    levels: np.ndarray
    of_level: np.ndarray
    fractions: np.ndarray  # of each level within its class

    @classmethod
    def of(cls, values: np.ndarray, most: int) -> "Classes":
        levels, counts = np.unique(values, return_counts=True)
        of_level = np.argsort(np.argsort(-counts, kind="stable")).clip(max=most - 1)
        return cls(levels, of_level, counts / np.bincount(of_level, counts)[of_level])

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Each value's class. One that is no level gets that of a level near it."""
        return self.of_level[np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)]


class Levels(NamedTuple):
    """Each cell has a row of `probabilities`, with one for each of the `classes`."""

    probabilities: np.ndarray
    classes: Classes

    def by_level(self) -> np.ndarray:
        """The probability of each of `classes.levels`."""
        return self.probabilities[:, self.classes.of_level] * self.classes.fractions

    def of(self, values: np.ndarray) -> np.ndarray:
        """The probability of each cell's own value."""
        levels, of_level, fractions = self.classes
        at = np.searchsorted(levels, values).clip(max=len(levels) - 1)
        found = self.probabilities[np.arange(len(at)), of_level[at]] * fractions[at]
        return np.where(levels[at] == values, found, 0)

    def point(self) -> np.ndarray:
        """The likeliest levels."""
        levels, of_level, fractions = self.classes
        order = np.lexsort((-fractions, of_level))
        best = order[np.unique(of_level[order], return_index=True)[1]]
        return levels[best][np.argmax(self.probabilities * fractions[best], axis=1)]

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """The levels at these quantiles. What is left of one chooses within a shared class."""
        levels, of_level, fractions = self.classes
        ends, rows = np.cumsum(self.probabilities, axis=1), np.arange(len(uniforms))
        labels = np.sum(ends[:, :-1] <= uniforms[:, None], axis=1)
        left = (ends[rows, labels] - uniforms) / self.probabilities[rows, labels].clip(min=1e-300)
        order = np.argsort(of_level, kind="stable")
        at = np.searchsorted(np.cumsum(fractions[order]), labels + left.clip(1e-9, 1 - 1e-9))
        return levels[order][at]


Forecast = Numbers | Levels
