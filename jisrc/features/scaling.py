"""Give the columns one scale: by their ranges, their moments, robust statistics or one factor."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, Scalar, namespace
from jisrc.core.observed import Observed

# Scaled values stay under this, so that their squares fit in float32.
FARTHEST = 1e12
# A robust spread clips at so many median deviations, which is 5 standard deviations of a Gaussian.
CLIP = 7.4


class Scaling(NamedTuple):
    """scaled = (value − origin) / span. A feature that is not `usable` counts as hidden."""

    origin: np.ndarray
    spans: np.ndarray
    usable: np.ndarray

    def apply(self, samples: Observed, farthest: Scalar = FARTHEST) -> Observed:
        """The scaled samples, clipped to ± `farthest`."""
        mask = samples.mask & self.usable
        with np.errstate(over="ignore"):
            values = np.asarray(samples.values) - self.origin
            values /= self.spans
        np.clip(values, -farthest, farthest, out=values)
        values *= mask
        return Observed(values, mask)

    def apply_to_rows(self, rows: Array) -> np.ndarray:
        """`apply` for complete rows."""
        return np.asarray(self.apply(Observed(rows, np.ones(rows.shape, bool))).values)

    def undo(self, scaled: Array) -> np.ndarray:
        """The values in their own units. A feature that is not usable gets its origin."""
        return np.asarray(scaled) * self.usable * self.spans + self.origin


def varies(rows: Observed) -> bool:
    """Whether any feature has two different observed values."""
    values = rows.fill(np.nan)
    return bool((np.fmax.reduce(values) > np.fmin.reduce(values)).any())


def _where_varied(origin: Array, spans: Array) -> Scaling:
    """A feature whose span is only rounding is constant. It tells nothing, and is not used."""
    usable = np.asarray(spans > 1e-14 * np.abs(origin))
    return Scaling(np.asarray(origin), np.where(usable, spans, 1), usable)


def unit_ranges(rows: np.ndarray) -> Scaling:
    """Map the range of each feature of the complete `rows` to [0, 1]."""
    return _where_varied(rows.min(axis=0), np.ptp(rows, axis=0))


def standard_scores(rows: Observed) -> Scaling:
    """Give each feature's observed entries a mean of 0 and a standard deviation of 1."""
    return _where_varied(rows.column_means(), rows.centred().column_sizes())


def robust_scores(rows: Observed) -> Scaling:
    """Centre each feature on its median, and divide it by its `robust_spreads`.

    A feature with at most one value off its median is not used, and its span is the median's size.
    """
    counts, ordered = rows.mask.sum(axis=0), np.sort(rows.fill(np.nan), axis=0)
    middles = np.take_along_axis(ordered, np.stack([counts - 1, counts]) // 2, axis=0)
    medians = np.nan_to_num(middles[0] / 2 + middles[1] / 2)
    deviations = np.asarray(rows.restrict(rows.values - medians))
    # Differences in the last bits are rounding.
    deviations *= abs(deviations) > 1e-13 * abs(medians)
    usable = np.count_nonzero(deviations, axis=0) > 1
    spans = np.where(usable, robust_spreads(deviations), abs(medians) + (medians == 0))
    return Scaling(medians, spans, usable)


def robust_spreads(deviations: np.ndarray) -> np.ndarray:
    """The winsorised root mean square of each column's entries that are not zero.

    The largest twentieth is clipped, and so is all beyond `CLIP` times the median size.
    Leaving out the zeros gives a spread also to a column in which most values are equal.
    """
    sizes, counts = np.sort(abs(deviations), axis=0), np.count_nonzero(deviations, axis=0)
    depths = np.stack([counts // 2, -(-counts // 20)]).clip(max=len(sizes) - 1)
    medians, highs = np.take_along_axis(sizes, len(sizes) - 1 - depths, axis=0)
    ratios = np.minimum(sizes, highs.clip(medians, CLIP * medians)) / (medians + (medians == 0))
    return medians * np.sqrt(np.sum(ratios**2, axis=0) / counts.clip(min=1))


def common_scale(rows: np.ndarray, known: np.ndarray) -> Scaling:
    """One factor for all `known` features, which gives the rows a mean squared norm of 1."""
    largest = np.abs(rows).max() or 1.0
    span = largest * np.linalg.norm(rows / largest) / len(rows) ** 0.5 or 1.0
    return Scaling(np.zeros(len(known)), np.full(len(known), span), known)


def estimated_norms(rows: Observed) -> Array:
    """Each row's norm as its observed entries suggest it, as a column; 1 for a blank row."""
    xp = namespace(rows)
    fraction = rows.mask.sum(axis=-1, keepdims=True, dtype=np.int32) / rows.mask.shape[-1]
    norms = xp.sqrt(xp.vecdot(rows.values, rows.values))[..., None]
    return xp.where(norms > 0, norms / xp.sqrt(xp.where(norms > 0, fraction, 1)), 1)
