"""Take logs of the features that need it, whose long tails squeeze most values into a point."""

import dataclasses

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed

# A warp must raise a Gaussian's log likelihood by so many nats for each value. A log-normal with
# σ = 1 gains 0.77 from its log, and an exponential 0.4.
LEAST_GAIN = 0.6
# A feature is judged from at most so many rows, and needs so many distinct values.
MOST_ROWS, FEWEST_VALUES = 2048, 20


@dataclasses.dataclass(frozen=True)
class Warp:
    """asinh((value − centre) / width) in `columns`: a line near the centre, a log far from it."""

    columns: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    widths: tuple[float, ...] = ()
    lowest: tuple[float, ...] = ()  # of the warped training values
    highest: tuple[float, ...] = ()

    def apply(self, rows: Observed) -> Observed:
        """The warped rows."""
        if not self.columns:
            return rows
        return Observed(rows.restrict(self.apply_to_rows(rows.values)), rows.mask)

    def apply_to_rows(self, rows: Array) -> np.ndarray:
        """`apply` for complete rows."""
        warped = np.array(rows)
        with np.errstate(over="ignore"):
            moved = (warped[:, self.columns] - self.centres) / self.widths
        warped[:, self.columns] = np.arcsinh(moved.clip(-1e100, 1e100))
        return warped

    def undo(self, warped: np.ndarray) -> np.ndarray:
        """The inverse of `apply_to_rows`."""
        if not self.columns:
            return warped
        rows = warped.copy()
        rows[:, self.columns] = self.centres + self.widths * np.sinh(warped[:, self.columns])
        return rows

    def with_slopes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a warp `of_one` column: its warped `values`, and the warp's derivative there."""
        if not self.columns:
            return values, np.ones(len(values))
        slopes = 1 / np.hypot(values - self.centres[0], self.widths[0])
        return self.apply_to_rows(values[:, None])[:, 0], slopes

    def within(self, warped: np.ndarray) -> np.ndarray:
        """The warped rows, no more than a factor of e beyond the training range."""
        rows, ends = warped.copy(), np.array([self.lowest, self.highest])
        rows[:, self.columns] = warped[:, self.columns].clip(ends[0] - 1, ends[1] + 1)
        return rows

    def undo_within(self, warped: np.ndarray) -> np.ndarray:
        """`undo` for estimates, in which a small error of a log would be a large one."""
        return self.undo(self.within(warped))

    def of_one(self, column: int) -> "Warp":
        """The warp for rows that have only this column."""
        if column not in self.columns:
            return Warp()
        at, (_, *fields) = self.columns.index(column), dataclasses.astuple(self)
        return Warp((0,), *(field[at : at + 1] for field in fields))

    def bound(self, estimates: np.ndarray, samples: Array) -> np.ndarray:
        """Clip warped `estimates` to the training range, as a small error in a log is a large one.

        If one of the warped `samples` lies outside it, its estimates may be that much further out.
        """
        if not self.columns:
            return estimates
        estimates, ends = estimates.copy(), np.array([self.lowest, self.highest])
        reach = np.abs(samples[:, self.columns] / np.abs(ends).max(axis=0)).max(axis=1, initial=1)
        lowest, highest = ends[:, None] * reach[:, None]
        estimates[:, self.columns] = estimates[:, self.columns].clip(lowest, highest)
        return estimates

    def spanning(self, rows: Observed) -> "Warp":
        """The same warp, with the range that it gives these `rows`."""
        known = self.apply(rows).fill(np.nan)[:, self.columns]
        ends = (tuple(end.reduce(known).tolist()) for end in (np.fmin, np.fmax))
        return Warp(self.columns, self.centres, self.widths, *ends)


def fit_warp(rows: Observed, least_gain: float = LEAST_GAIN) -> Warp:
    """Warp each feature that a Gaussian then fits far better, as Box and Cox (1964) would choose.

    The centre is the least, the middle or the largest value. Each distinct value counts once, or a
    feature that is often 0 would always gain.
    """
    ordered = np.sort(rows.fill(np.nan)[:: -(-len(rows.mask) // MOST_ROWS)], axis=0)
    ordered[1:][ordered[1:] == ordered[:-1]] = np.nan
    ordered.sort(axis=0)
    lowest, low, high, highest = _quantiles(ordered, [0, 0.25, 0.75, 1])
    spans, counts = highest - lowest, (ordered == ordered).sum(axis=0)
    columns = np.flatnonzero((counts >= FEWEST_VALUES) & (high - low < spans / 4))
    ordered, spans = ordered[:, columns], spans[columns]
    gains, centres, widths = np.full(len(columns), least_gain), 0 * spans, 0 * spans
    for centre in _quantiles(ordered, [0, 0.5, 1]):
        moved = (ordered - centre) / spans
        for width in _quantiles(np.sort(np.abs(moved), axis=0), [0.06, 0.2, 0.5]).clip(min=1e-90):
            spreads = [np.nanstd(values, axis=0) for values in (moved, np.arcsinh(moved / width))]
            gain = np.log(spreads[0] / spreads[1]) - np.nanmean(np.log(np.hypot(moved, width)), 0)
            better = gain > gains
            for best, new in (gains, gain), (centres, centre), (widths, width * spans):
                best[better] = new[better]
    warp = Warp(*(tuple(part[widths > 0].tolist()) for part in (columns, centres, widths)))
    return warp.spanning(rows)


def _quantiles(ordered: np.ndarray, fractions: list[float]) -> np.ndarray:
    """The quantiles of each column of `ordered`, which is sorted and may end in NaN."""
    ranks = np.outer(fractions, (ordered == ordered).sum(axis=0) - 1)
    return np.take_along_axis(ordered, ranks.astype(int), axis=0)
