"""How good predicted classes are, in figures that a rare class does not flatter."""

import numpy as np
from sklearn.metrics import roc_auc_score

# The normal quantile of a two-sided 95% interval.
Z = 1.959964


def accuracy_interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Wilson's (1927) 95% interval for the fraction of rows that are `right`.

    Rows of one group are not independent. Their number is replaced by the one that would give the
    same variance as the groups' totals show (Kish, 1965), or by the number of groups if those
    totals show none.
    """
    accuracy, count = right.mean(), float(len(right))
    sizes = np.bincount(groups)
    if sizes.max() > 1:
        variance = np.sum(np.bincount(groups, right - accuracy) ** 2) / count**2
        count = (
            min(count, accuracy * (1 - accuracy) / variance)
            if variance > 1e-12
            else float(np.count_nonzero(sizes))
        )
    half = Z * np.sqrt(accuracy * (1 - accuracy) / count + Z**2 / (4 * count**2))
    low, high = (accuracy + Z**2 / (2 * count) + np.array([-half, half])) / (1 + Z**2 / count)
    return max(float(low), 0.0), min(float(high), 1.0)


def recalls(right: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """The fraction of each class's rows that are `right`, or NaN for a class with no row."""
    sizes = np.bincount(labels, minlength=n_classes)
    return np.bincount(labels, right, n_classes) / np.where(sizes > 0, sizes, np.nan)


def area_under_curve(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The chance that a `positive` row has a higher score than another, or NaN if all are alike."""
    if positive.all() or not positive.any():
        return np.nan
    return float(roc_auc_score(positive, scores, sample_weight=weights))


def mean_interval(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The normal 95% interval of a mean, with the variance that the `groups`' totals show."""
    error = np.linalg.norm(np.bincount(groups, values - values.mean())) / len(values)
    return values.mean() + Z * np.array([-error, error])
