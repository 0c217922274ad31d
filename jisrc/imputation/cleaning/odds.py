"""The odds that a cell is wrong: the density of its value as a mistake, over that in its row.

A mistake is another row's value, a slipped decimal point, or any value at all. The constants of
this module are rules of thumb.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, stdtrit

from jisrc.imputation.distributions import Levels, Numbers

# The odds that a cell is wrong, before it is looked at.
PRIOR_ODDS = 0.02
# The fractions of mistakes that come from another row, and that are ten times too large or small.
SWAPPED, TOO_LARGE, TOO_SMALL = 0.15, 0.1, 0.05
# The degrees of freedom of a right value in its row, and of any value at all.
RIGHT_FREEDOM, ANY_FREEDOM = 10, 3
# Any value at all lies about so many standard deviations from the column's median.
ANY_SPREAD = 3
# If under this fraction of a column is negative, a negative value is as much less likely.
FEW_NEGATIVE = 0.03
# The column's density is taken from so many quantiles, as the distance to the nearest few.
N_QUANTILES, N_NEAREST = 200, 3
# A cell's width comes from so many held-out errors for each square root of their number.
DONORS_PER_ROOT = 6
# Densities are kept above this, so that their ratio is finite.
TINY = 1e-300


def student(scores: np.ndarray, freedom: float) -> np.ndarray:
    """The density of Student's distribution."""
    height = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(freedom * np.pi) / 2
    return np.exp(height - (freedom + 1) * np.log(np.hypot(1, scores / freedom**0.5)))


class Marginal(NamedTuple):
    """How a column of numbers is distributed, whatever the rest of the row.

    Attributes:
        quantiles: Evenly spaced ones, of the values that are not suspect.
        resolution: Half of the usual step between two distinct values.
        signed: Whether negative values are common.
        unruly: The fraction of its cells that their rows do not explain, beyond `PRIOR_ODDS`. So
            many are no mistakes, but the column's nature.
    """

    quantiles: np.ndarray
    resolution: float
    signed: bool
    unruly: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Marginal":
        """From the values that are not suspect, of which there must be one."""
        fractions = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
        steps, size = np.diff(np.unique(values)), np.abs(values).max() or 1.0
        return cls(
            np.quantile(values, fractions, method="inverted_cdf"),
            float(np.median(steps)) / 2 if len(steps) else 1e-3 * size,
            bool(np.mean(values < 0) >= FEW_NEGATIVE),
        )

    def density(self, values: np.ndarray) -> np.ndarray:
        quantiles, near = self.quantiles, np.arange(-N_NEAREST, N_NEAREST)
        at = np.searchsorted(quantiles, values).clip(N_NEAREST, N_QUANTILES - N_NEAREST)
        radii = np.sort(np.abs(quantiles[at[:, None] + near] - values[:, None]))[:, N_NEAREST - 1]
        radii += self.resolution
        ends = [np.searchsorted(quantiles, values + side * radii) for side in (-1, 1)]
        # Beyond the quantiles it must fall faster than one over the distance.
        outside = np.maximum(quantiles[0] - values, values - quantiles[-1]).clip(min=0)
        spacing = np.ptp(quantiles) / 4 + self.resolution
        return (ends[1] - ends[0]) / N_QUANTILES / (2 * radii) * np.exp(-outside / spacing)


def densities(
    forecast: Numbers, marginal: Marginal, values: np.ndarray, slips: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the `values` if they are right, and if they are mistakes.

    The held-out errors are too few to show a tail, so they only give a middle and a width on each
    side. With `slips`, a decimal point may have slipped.
    """
    low, middle, high = forecast.centres + forecast.misses(
        lambda errors: np.quantile(errors, [0.1, 0.5, 0.9], axis=-1),
        DONORS_PER_ROOT * len(forecast.errors.errors) ** 0.5,
    )
    sides = np.array([[0.7, 0.3], [0.3, 0.7]]) @ [middle - low, high - middle]
    sides /= stdtrit(RIGHT_FREEDOM, 0.9)

    def right(values: np.ndarray) -> np.ndarray:
        warped, slopes = forecast.warp.with_slopes(values)
        widths = np.hypot(sides, marginal.resolution * slopes)
        scores = (warped - middle) / np.where(warped < middle, *widths)
        sign = np.where((values < 0) & (not marginal.signed), FEW_NEGATIVE, 1)
        return student(scores, RIGHT_FREEDOM) * 2 / widths.sum(axis=0) * slopes * sign

    quantiles = marginal.quantiles
    size = np.abs(quantiles).max() or 1.0
    spread = ANY_SPREAD * (size * np.std(quantiles / size) + marginal.resolution)
    anything = student((values - np.median(quantiles)) / spread, ANY_FREEDOM) / spread
    wrong = SWAPPED * marginal.density(values) + (1 - SWAPPED - TOO_LARGE - TOO_SMALL) * anything
    if slips:
        slipped = TOO_LARGE * right(values / 10) / 10 + TOO_SMALL * right(values * 10) * 10
        wrong += slipped * (values != 0)
    return right(values), wrong


def with_unruly(marginal: Marginal, right: np.ndarray, wrong: np.ndarray) -> Marginal:
    """Find by EM which fraction of the training cells looks like mistakes."""
    fraction = PRIOR_ODDS
    for _ in range(20):
        fraction = np.mean(
            (fraction * wrong + TINY) / (fraction * wrong + (1 - fraction) * right + TINY)
        )
    return marginal._replace(unruly=max(float(fraction) - PRIOR_ODDS, 0.0))


def number_log_odds(
    marginal: Marginal, values: np.ndarray, right: np.ndarray, wrong: np.ndarray
) -> np.ndarray:
    right = right + marginal.unruly * marginal.density(values)
    # A value so far out that both densities vanish is certainly wrong.
    return np.log(PRIOR_ODDS * wrong + TINY**0.5) - np.log(right + TINY)


def level_log_odds(forecast: Levels, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A wrong level is another row's, or any. `known` are the column's training values."""
    levels, counts = np.unique(known, return_counts=True)
    at = np.searchsorted(levels, values).clip(max=len(levels) - 1)
    usual = np.where(levels[at] == values, counts[at], 0) / len(known)
    # No training set can show that a level is rarer than one row in all.
    right = forecast.of(values) + (usual + 0.1 / len(levels)) / len(known)
    return np.log(PRIOR_ODDS * (usual + 1 / len(levels)) / 2 / right)
