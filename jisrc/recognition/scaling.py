"""From the user's units to ones in which the defaults hold, and back."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed

# Scaled values stay under this, so that their squares fit in float32.
FARTHEST = 1e12


class Scaling(NamedTuple):
    """scaled = (value − origin) / span. A feature that is not `usable` counts as hidden."""

    origin: np.ndarray
    spans: np.ndarray
    usable: np.ndarray

    def apply(self, samples: Observed) -> Observed:
        mask = samples.mask & self.usable
        with np.errstate(over="ignore"):
            values = samples.values - self.origin
            values /= self.spans
        np.clip(values, -FARTHEST, FARTHEST, out=values)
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


def common_scale(rows: np.ndarray, known: np.ndarray) -> Scaling:
    """One factor for all `known` features, which gives the rows a mean squared norm of 1."""
    largest = np.abs(rows).max() or 1.0
    span = largest * np.linalg.norm(rows / largest) / len(rows) ** 0.5 or 1.0
    return Scaling(np.zeros(len(known)), np.full(len(known), span), known)


def within_reach(estimates: np.ndarray, samples: Observed, reach: float) -> np.ndarray:
    """Clip `estimates`, in unit ranges, to `reach` times as far from the middle as the ranges end.

    A sample whose observed entries lie outside their ranges may be that much further out.
    """
    furthest = np.abs(samples.restrict(samples.values - 0.5)).max(axis=1, keepdims=True)
    limit = reach * np.maximum(furthest, 0.5)
    return np.clip(estimates, 0.5 - limit, 0.5 + limit)
