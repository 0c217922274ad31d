"""From the user's units to ones in which the defaults hold, and back."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, namespace
from jisrc.core.observed import Observed

# Scaled values stay under this, so that their squares fit in float32.
FARTHEST = 1e12
# Rows with fewer features than an 8×8 image are taken for a table.
FEWEST_PIXELS = 64


class Scaling(NamedTuple):
    """scaled = (value − origin) / span. A feature that is not `usable` counts as hidden."""

    origin: np.ndarray
    spans: np.ndarray
    usable: np.ndarray

    def apply(self, samples: Observed, farthest: Array = FARTHEST) -> Observed:
        mask = samples.mask & self.usable
        with np.errstate(over="ignore"):
            values = samples.values - self.origin
            values /= self.spans
        np.clip(values, -farthest, farthest, out=values)
        values *= mask
        return Observed(values, mask)

    def apply_to_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.apply(Observed(rows, np.ones(rows.shape, bool))).values

    def undo(self, scaled: Array) -> np.ndarray:
        return scaled * self.usable * self.spans + self.origin


def unit_ranges(rows: np.ndarray) -> Scaling:
    """Map each feature's range to [0, 1]. A constant feature tells nothing, and is not used."""
    lowest, spans = rows.min(axis=0), np.ptp(rows, axis=0)
    usable = spans > 1e-14 * np.abs(lowest)
    return Scaling(lowest, np.where(usable, spans, 1), usable)


def in_one_unit(rows: Observed) -> bool:
    """Whether the features look like one quantity measured many times, as in images and spectra.

    They do if there are many, and their largest values are alike in three ways: several features
    come near the largest of all, few are fainter than one grey level in 8 bits, and most are within
    a factor of two of the next one.
    """
    sizes = np.abs(rows.values).max(axis=0)
    if len(sizes) < FEWEST_PIXELS or not sizes.any():
        return False
    octaves = np.log2(sizes[sizes > 0]) - np.log2(sizes.max())
    return bool(
        np.sum(octaves >= -1) >= 8
        and np.quantile(octaves, 0.05) >= -8
        and np.median(np.abs(np.diff(octaves))) <= 1
    )


def hide_far_values(samples: Observed, reach: float = 10) -> Observed:
    """Hide the entries, in unit ranges, that lie more than `reach` ranges outside their own.

    One such entry would outweigh all the others. A row in which most are that far keeps them.
    """
    far = samples.mask & (np.abs(samples.values - 0.5) > reach + 0.5)
    far &= 2 * far.sum(axis=1, keepdims=True) < samples.mask.sum(axis=1, keepdims=True)
    return Observed(samples.values * ~far, samples.mask & ~far)


def standard_scores(rows: Observed, centred: bool = True) -> Scaling:
    """Give each feature's observed entries a mean square of 1. One that is all 0 is not used."""
    means, sizes = (
        rows.column_means() * centred,
        (rows.centred() if centred else rows).column_sizes(),
    )
    usable = sizes > 1e-14 * np.abs(means)
    return Scaling(means, np.where(usable, sizes, 1), usable)


def tame_outliers(rows: Observed, gap: float = 10) -> Observed:
    """Draw in the few values that would squeeze all the rest of a feature into a point.

    They are the outermost twentieth at most, beyond a gap of `gap` times the span of the others.
    """
    counts, ordered = rows.mask.sum(axis=0), np.sort(rows.fill(np.nan), axis=0)
    few = np.where(counts >= 10, np.maximum(counts // 20, 1), 0)

    def ranked(ranks: np.ndarray) -> np.ndarray:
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
        wild = has_bulk & (sign * ranked(outer) - edge > gap * span)
        fences.append(sign * np.where(wild, edge + span / 2, np.inf).min(axis=0))
    return Observed(rows.restrict(np.clip(rows.values, *fences)), rows.mask)


def common_scale(rows: np.ndarray, known: np.ndarray) -> Scaling:
    """One factor for all `known` features, which gives the rows a mean squared norm of 1."""
    largest = np.abs(rows).max() or 1.0
    span = largest * np.linalg.norm(rows / largest) / len(rows) ** 0.5 or 1.0
    return Scaling(np.zeros(len(known)), np.full(len(known), span), known)


def estimated_norms(rows: Observed) -> Array:
    """Each row's norm as its observed entries suggest it, as a column; 1 for a blank row."""
    xp = namespace(rows)
    share = rows.mask.sum(axis=-1, keepdims=True, dtype=np.int32) / rows.mask.shape[-1]
    norms = xp.sqrt(xp.vecdot(rows.values, rows.values))[..., None]
    return xp.where(norms > 0, norms / xp.sqrt(xp.where(norms > 0, share, 1)), 1)


def within_reach(estimates: np.ndarray, samples: Observed, reach: float) -> np.ndarray:
    """Clip `estimates`, in unit ranges, to `reach` times as far from the middle as the ranges end.

    A sample whose observed entries lie outside their ranges may be that much further out.
    """
    furthest = np.abs(samples.restrict(samples.values - 0.5)).max(axis=1, keepdims=True)
    limit = reach * np.maximum(furthest, 0.5)
    return np.clip(estimates, 0.5 - limit, 0.5 + limit)
