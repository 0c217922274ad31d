"""Turn what the column kernels say into probabilities, or into a number with its uncertainty.

Both are fitted to held-out rows. A row's `doubt` is the variance that its holes add to its target.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

# The constants of this module are rules of thumb.
# The variance of the prior on a class's coefficients.
PRIOR_VARIANCE = 1.0
# The errors' size is measured in so many ranges of the doubt.
N_RANGES = 6
# The tied kernel's part in the blend is drawn to the first number, as by so many rows.
USUAL_BLEND, BLEND_ROWS = 0.25, 400


class Opinions(NamedTuple):
    """What the kernels say about some rows. The first three have a column for each target."""

    free: np.ndarray  # the mean prediction of the kernels whose weights are free
    tied: np.ndarray  # that of the kernel whose weights are tied
    odds: np.ndarray  # the log odds from a logistic fit in that kernel, if there is one
    doubt: np.ndarray

    def blended(self, blend: float) -> np.ndarray:
        return self.free + blend * (self.tied - self.free)


def fit_blend(opinions: Opinions, targets: np.ndarray, weights: np.ndarray) -> float:
    """The tied kernel's part in the blend with the least squared error."""
    apart, errors = opinions.tied - opinions.free, targets - opinions.free
    cross, size, noise = (
        weights @ np.mean(a * b, axis=1)
        for a, b in [(apart, errors), (apart, apart), (errors, errors)]
    )
    prior = 2 * BLEND_ROWS * noise / weights.sum() + 1e-12
    return float(np.clip((cross + prior * USUAL_BLEND) / (size + prior), 0, 1))


class ClassCalibration(NamedTuple):
    """A softmax whose score for each class is one function of the opinions on it, plus an offset."""

    blend: float
    coefficients: np.ndarray
    offsets: np.ndarray

    def scores(self, opinions: Opinions) -> np.ndarray:
        terms, fading = _terms(opinions, self.blend)
        return terms @ self.coefficients + fading @ self.offsets


def _terms(opinions: Opinions, blend: float) -> tuple[np.ndarray, np.ndarray]:
    """By row and class: the ridge estimate of its probability, that estimate on two scales like a
    log's, and the logistic fit's log probability. Each comes plain, and faded in with the doubt."""
    estimates, odds = opinions.blended(blend), opinions.odds
    logs = -np.logaddexp(0, -odds)
    if estimates.shape[1] == 1:
        estimates, logs = np.c_[1 - estimates, estimates], np.c_[-odds, odds] / 2
    ends = (0.3 * np.arcsinh(distance / 0.05) for distance in (estimates, 1 - estimates))
    plain = np.stack([3 * estimates, *ends, logs], axis=-1)
    doubt = opinions.doubt / (opinions.doubt + 0.5)
    return np.concatenate([plain, plain * doubt[:, None, None]], axis=-1), np.c_[doubt**0, doubt]


def calibrate_classes(
    opinions: Opinions, labels: np.ndarray, weights: np.ndarray, blend: float
) -> ClassCalibration:
    """Minimise the weighted cross-entropy, with label smoothing and a normal prior."""
    terms, fading = _terms(opinions, blend)
    (n_classes, count), smoothing = terms.shape[1:], 1 / (weights.sum() + 2)
    goals = np.eye(n_classes)[labels] * (1 - smoothing) + smoothing / n_classes

    def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(terms @ flat[:count] + fading @ flat[count:].reshape(2, -1), axis=1)
        errors = weights[:, None] * (np.exp(logs) - goals)
        gradient = np.r_[errors.ravel() @ terms.reshape(-1, count), (fading.T @ errors).ravel()]
        value = flat @ flat / (2 * PRIOR_VARIANCE) - weights @ np.sum(goals * logs, axis=1)
        return value / weights.sum(), (gradient + flat / PRIOR_VARIANCE) / weights.sum()

    best = optimize.minimize(value_and_gradient, np.zeros(count + 2 * n_classes), jac=True).x
    return ClassCalibration(blend, best[:count], best[count:].reshape(2, -1))


class NumberCalibration(NamedTuple):
    """The size of an error is interpolated between those that were seen at some `doubts`."""

    blend: float
    doubts: np.ndarray
    sizes: np.ndarray

    def scores(self, opinions: Opinions) -> np.ndarray:
        """Each row's prediction, and the size of its error."""
        sizes = np.interp(opinions.doubt, self.doubts, self.sizes)
        return np.c_[opinions.blended(self.blend), sizes]


def calibrate_numbers(opinions: Opinions, targets: np.ndarray, blend: float) -> NumberCalibration:
    """Measure the mean absolute errors, and make them grow with the doubt."""
    errors, doubt = np.abs(opinions.blended(blend)[:, 0] - targets), opinions.doubt
    edges = np.quantile(doubt[doubt > 0], np.arange(N_RANGES) / N_RANGES) if doubt.any() else []
    ranges = np.unique(np.searchsorted(edges, doubt, "right"), return_inverse=True)[1]
    counts = np.bincount(ranges)
    sizes = optimize.isotonic_regression(np.bincount(ranges, errors) / counts, weights=counts).x
    return NumberCalibration(blend, np.bincount(ranges, doubt) / counts, sizes.clip(min=1e-300))
