"""Limit what one far value can do: in the training rows, in a new row, and in an estimate."""

import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.observed import Observed

# A new value is far if it lies so many ranges outside its feature's range. It is a rule of thumb.
FAR = 10


def winsorise(rows: Observed, gap: float = 10) -> Observed:
    """Clip the few values that would squeeze all the rest of a feature into a point.

    They are the outermost twentieth at most, beyond a gap of `gap` times the span of the others.
    """
    counts, ordered = rows.mask.sum(axis=0), np.sort(rows.fill(np.nan), axis=0)
    few = np.where(counts >= 10, np.maximum(counts // 20, 1), 0)

    def ranked(ranks: Array) -> np.ndarray:
        return np.take_along_axis(ordered, np.atleast_2d(ranks).clip(0, len(ordered) - 1), axis=0)

    # A feature that is mostly one value has no bulk to protect.
    has_bulk = (ranked(counts // 4) < ranked(3 * counts // 4)) & (few > 0)
    depths = np.minimum(np.arange(1, few.max(initial=0) + 2)[:, None], few)
    fences = []
    for sign, inner, outer, other in [
        (-1, depths, depths - 1, counts - 1 - few),
        (1, counts - 1 - depths, counts - depths, few),
    ]:
        edge = sign * ranked(inner)
        span = edge - sign * ranked(other)
        beyond = has_bulk & (sign * ranked(outer) - edge > gap * span)
        fences.append(sign * np.where(beyond, edge + span / 2, np.inf).min(axis=0))
    return Observed(rows.restrict(np.clip(rows.values, *fences)), rows.mask)


def hide_far_values(samples: Observed) -> Observed:
    """Hide the entries, in unit ranges, that lie more than `FAR` ranges outside their own.

    One such entry would outweigh all the others. A row in which most are that far keeps them.
    """
    far = samples.mask & (np.abs(samples.values - 0.5) > FAR + 0.5)
    far &= 2 * far.sum(axis=1, keepdims=True) < samples.mask.sum(axis=1, keepdims=True)
    return samples.keep(~far)


def within_reach(
    estimates: np.ndarray, samples: Observed, reach: float, lowest: Scalar = 0, spans: Scalar = 1
) -> np.ndarray:
    """Clip `estimates` to `reach` times as far from the middle as the training ranges end.

    A sample whose observed entries lie outside their ranges may be that much further out.
    """
    middles = lowest + spans / 2
    offsets = samples.restrict(samples.values - middles) / np.where(spans > 0, spans, np.inf)
    limits = reach * np.abs(offsets).max(axis=1, keepdims=True, initial=0.5) * spans
    return np.clip(estimates, middles - limits, middles + limits)


def natural_bounds(values: np.ndarray) -> np.ndarray:
    """The limits that each column of `values` keeps, in two rows, or infinities where it has none.

    Values that pile up at an end stop there. A column with one sign keeps it, and comes no nearer
    to zero than half of the way. What could be fractions or percentages stays under 1 or 100.
    """
    counts, bounds = np.count_nonzero(values == values, axis=0), []
    for side in -values, values:
        end = np.fmax.reduce(side, initial=-np.inf)
        piled = np.count_nonzero(side == end, axis=0) >= np.maximum(3, counts / 50)
        bounds.append(np.where(piled, end, np.where((end <= 0) & (counts >= 10), end / 2, np.inf)))
    for whole in 1, 100:
        fits = (bounds[0] <= 0) & (end > 0.8 * whole) & (end <= whole)
        bounds[1] = np.where(fits, np.minimum(bounds[1], whole), bounds[1])
    return np.array([-bounds[0], bounds[1]]) + 0.0


def rounded_inwards(low: np.ndarray, high: np.ndarray, decimals: int) -> np.ndarray:
    """The nearest bounds with so many decimals that lie within these, if there are any."""
    with np.errstate(over="ignore"):
        ends = np.round([low, high], decimals)
        ends = np.round(
            ends + 10.0**-decimals * np.array([1.0 * (ends[0] < low), -1.0 * (ends[1] > high)]),
            decimals,
        )
    return np.where(ends[0] <= ends[1], ends, [low, high])
