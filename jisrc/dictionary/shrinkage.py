"""Shrink a row's fills towards the column means, as far as its fit fails to predict its entries.

A code on a few observed entries, or on atoms learned from a few rows, can be far wrong at the
hidden ones. Cross-validation within each row shows when, and the fills then tend to the means.
"""

from collections.abc import Callable

import numpy as np

from jisrc.core.observed import Observed
from jisrc.dictionary.moments import Moments

# Each row's observed entries are held out in this many folds.
FOLDS = 4
# The fit gets no weight until its squared t statistic, as a predictor of the row, exceeds this
# rule of thumb.
MIN_T_SQUARED = 3.0


def held_out_fit(rows: Observed, fit: Callable[[Observed], np.ndarray]) -> np.ndarray:
    """Each observed entry as `fit` predicts it from the other folds of its row."""
    folds, predicted = rows.mask.cumsum(axis=1) % FOLDS, np.zeros(rows.mask.shape)
    for fold in range(FOLDS):
        predicted = np.where(folds == fold, fit(rows.keep(folds != fold)), predicted)
    return predicted


def shrunk_fit(rows: Observed, fit: np.ndarray, held_out: np.ndarray, seen: Moments) -> np.ndarray:
    """`fit`, moved toward the means that were `seen` in training by a weight for each row.

    The weight is the slope of the row's standard scores on their `held_out` predictions, lowered
    where that slope could be chance, as in the James-Stein estimator.
    """
    units = np.where(seen.deviations > 0, seen.deviations, np.inf)
    values, used = np.asarray(rows.values), np.asarray(rows.mask) & (seen.deviations > 0)
    count = used.sum(axis=1, keepdims=True).clip(min=1)

    def mean(values: np.ndarray) -> np.ndarray:
        return (used * values).sum(axis=1, keepdims=True) / count + 1e-100

    actual, predicted, scores = ((part - seen.means) / units for part in (values, held_out, fit))
    # Extreme standard scores are clipped, the more tightly the worse the fit predicts the row.
    size = mean(actual**2)
    unexplained = np.minimum(mean((actual - predicted) ** 2) / size, 1)
    limit = 2 * np.sqrt(np.maximum(size, 1) / unexplained)
    predicted, scores = predicted.clip(-limit, limit), scores.clip(-limit, limit)
    slope = (mean(actual * predicted) / mean(predicted**2)).clip(0, 1)
    # A few entries can be predicted by luck, so one more error of a standard deviation is counted.
    variance = mean((actual - slope * predicted) ** 2) * count / (count - 1).clip(min=1) + 1 / count
    chance = variance / (count * mean((slope * predicted) ** 2))
    weight = slope * (1 - MIN_T_SQUARED * chance).clip(min=0)
    return seen.means + weight * scores * seen.deviations
