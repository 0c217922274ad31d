"""Rows in the order of time, and the gaps that holes leave among them, real or simulated."""

from typing import NamedTuple

import numpy as np

# Times are rounded to this fraction of the usual step, so that few distinct lags occur.
TICKS_PER_STEP = 128
# Longer pauses are shortened to so many ticks, which keeps their sum within 64 bits.
LONGEST_PAUSE = 2**36
# Simulated gaps hold about the first number of cells, or up to the second if they would be few.
HIDDEN_CELLS, MOST_HIDDEN_CELLS, ENOUGH_GAPS = 2000, 4000, 200


class Timeline(NamedTuple):
    """When each row was recorded, and to which series it belongs.

    `times` are floats in any unit and order, and may be tied. A row whose time is NaN has no
    neighbours. `groups` are integers, and rows of different groups are not neighbours.
    """

    times: np.ndarray
    groups: np.ndarray


class Layout(NamedTuple):
    """One column's rows, sorted by series and then by time. A position is an index into these."""

    order: np.ndarray  # The table's row at each position.
    ticks: np.ndarray  # Whole times, which never fall, even from one series to the next.
    series: np.ndarray  # These count up from 0, and a row with no time has one to itself.
    points: np.ndarray  # The positions whose cells are observed.
    holes: np.ndarray  # The other positions.

    def extent(self, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of these series starts and stops among the points."""
        owners = self.series[self.points]
        return np.searchsorted(owners, series), np.searchsorted(owners, series, side="right")


class Gaps(NamedTuple):
    """Runs of cells, each to be forecast from `points[low:left]` and `points[right:high]`."""

    cells: np.ndarray  # The positions in all runs, one run after another.
    lengths: np.ndarray
    low: np.ndarray
    left: np.ndarray
    right: np.ndarray
    high: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        """Where each run starts in `cells`."""
        return np.cumsum(self.lengths) - self.lengths

    def take(self, index: np.ndarray) -> "Gaps":
        """The runs at these indices."""
        cells = self.cells[ranges(self.starts[index], self.lengths[index])]
        return Gaps(cells, *(part[index] for part in self[1:]))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + length)` over all pairs."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def sort_rows(timeline: Timeline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the rows, their times in that order, and whether each starts a series."""
    times, groups = np.asarray(timeline.times, float), np.asarray(timeline.groups)
    timed = np.isfinite(times)
    order = np.lexsort((times, groups, timed))
    timed, groups = timed[order], groups[order]
    first = np.ones(len(order), bool)
    first[1:] = (groups[1:] != groups[:-1]) | ~timed[:-1]
    return order, np.where(timed, times[order], 0), first


def usual_step(timeline: Timeline, observed: np.ndarray) -> float:
    """The median time from one observed cell to the next, or 1 if there is no such pair."""
    _, times, first = sort_rows(Timeline(*(np.asarray(part)[observed] for part in timeline)))
    steps = np.diff(times)[~first[1:]]
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else 1.0


def lay_out(timeline: Timeline, observed: np.ndarray, step: float) -> Layout:
    """Sort the rows, and count their times in ticks."""
    order, times, first = sort_rows(timeline)
    series = np.cumsum(first) - 1
    elapsed = np.minimum(times - times[first][series], 2.0**60 * step) / step
    pauses = np.diff(np.rint(elapsed * TICKS_PER_STEP), prepend=0).clip(0, LONGEST_PAUSE)
    seen = observed[order]
    ticks = np.cumsum(pauses.astype(np.int64))
    return Layout(order, ticks, series, np.flatnonzero(seen), np.flatnonzero(~seen))


def real_gaps(layout: Layout) -> Gaps:
    """The runs of holes."""
    holes = layout.holes
    apart = (np.diff(holes, prepend=-2) > 1) | (np.diff(layout.series[holes], prepend=-1) > 0)
    starts = np.flatnonzero(apart)
    low, high = layout.extent(layout.series[holes[starts]])
    left = holes[starts] - starts
    return Gaps(holes, np.diff(starts, append=len(holes)), low, left, left, high)


def simulate_gaps(
    layout: Layout, blank: np.ndarray, generator: np.random.Generator
) -> tuple[Gaps, np.ndarray]:
    """Copy real gaps to random observed cells, and say which copies stand for `blank` positions.

    A copy has no neighbours on a side where the real gap has none. Each is hidden by itself, so
    copies may overlap and never lengthen each other. A column with no holes gets gaps of one to
    three cells. The copies are in order of their first positions.
    """
    real, n_points = real_gaps(layout), len(layout.points)
    if len(real.lengths):
        lengths, before, after = real.lengths, real.left > real.low, real.high > real.right
    else:
        lengths = np.arange(1, 4)
        before = after = np.ones(3, bool)
    longest = np.bincount(layout.series[layout.points]).max()
    lengths = np.minimum(lengths, min(max(1, longest - 2), max(1, n_points // 2), HIDDEN_CELLS))
    cells = np.clip(ENOUGH_GAPS * lengths.mean(), HIDDEN_CELLS, MOST_HIDDEN_CELLS)
    count = int(np.ceil(min(cells, 2 * n_points) / lengths.mean()))
    source = np.resize(generator.permutation(len(lengths)), count)
    lengths, before, after = lengths[source], before[source], after[source]

    # Of several random places, each copy takes the first where it fits and meets fewest holes.
    left = generator.integers(n_points, size=(6, count))
    low, high = layout.extent(layout.series[layout.points[left]])
    left = np.maximum(np.minimum(left, high - lengths - after), low + (before & (high > low + 1)))
    right = np.minimum(left + lengths, high)
    first, last = np.maximum(left - before, low), np.minimum(right + after, high) - 1
    met = layout.points[last] - layout.points[first] - (last - first)
    short = lengths + before + after - (last - first + 1)
    best = np.argmin(short * len(layout.order) + met, axis=0), np.arange(count)
    order = np.argsort(left[best], kind="stable")
    low, left, right, high = (part[best][order] for part in (low, left, right, high))
    source, before, after = source[order], before[order], after[order]

    lengths = right - left
    hidden = layout.points[ranges(left, lengths)]
    low, high = np.where(before, low, left), np.where(after, high, right)
    gaps = Gaps(hidden, lengths, low, left, right, high)
    if not len(real.lengths):
        return gaps, np.zeros(len(hidden), bool)
    return gaps, blank[real.cells[ranges(real.starts[source], lengths)]]
