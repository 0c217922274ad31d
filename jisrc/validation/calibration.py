"""Turn what the column kernels say into probabilities, or into a number with its uncertainty.

Both are fitted to held-out rows. A row's `doubt` is the variance that its holes add to its target.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import entr, log_softmax, stdtrit

# The constants of this module are rules of thumb.
# The variance of the prior on a class's coefficients.
PRIOR_VARIANCE = 1.0
# Estimates clearly help if they raise the log likelihood of the labels by this much.
CLEAR_GAIN = 15
# The errors' size is measured between these fractions of the most doubt, on at least so many rows.
DOUBTS, FEWEST_IN_RANGE = np.array([0.01, 0.04, 0.12, 0.3, 0.6]), 8
# Its factor for the level of the prediction is drawn to 1, as by so many rows.
LEVEL_ROWS = 20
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
    """A softmax. Each class's score is one function of the opinions on it, plus an offset."""

    blend: float
    coefficients: np.ndarray
    offsets: np.ndarray

    def scores(self, opinions: Opinions) -> np.ndarray:
        terms, fading = _terms(opinions, self.blend)
        return terms @ self.coefficients + fading @ self.offsets


def _terms(opinions: Opinions, blend: float) -> tuple[np.ndarray, np.ndarray]:
    """The terms of the score by row and class, and the factors of the offsets by row.

    The terms are the ridge estimate of the probability, that estimate on two scales like a log's,
    and the logistic fit's log probability. Each fades out with the doubt, and fades in again
    under another coefficient.
    """
    estimates, odds = opinions.blended(blend), opinions.odds
    logs = -np.logaddexp(0, -odds)
    if estimates.shape[1] == 1:
        estimates, logs = np.c_[1 - estimates, estimates], np.c_[-odds, odds] / 2
    ends = 0.3 * np.arcsinh(estimates / 0.05), -0.3 * np.arcsinh((1 - estimates) / 0.05)
    plain = np.stack([3 * estimates, *ends, logs], axis=-1)
    doubt = opinions.doubt / (opinions.doubt + 0.5)
    return np.concatenate(
        [plain * own[:, None, None] for own in (1 - doubt, doubt)], axis=-1
    ), np.c_[doubt**0, doubt]


def calibrate_classes(
    opinions: Opinions, labels: np.ndarray, weights: np.ndarray, blend: float
) -> ClassCalibration:
    """Minimise the weighted cross-entropy, with label smoothing and a normal prior.

    On noise, held-out estimates tend to oppose their labels, and a calibration that turned them
    round would seem to have learned something. So coefficients may be negative only once the
    estimates have clearly helped without that.
    """
    terms, fading = _terms(opinions, blend)
    (n_classes, count), smoothing = terms.shape[1:], 1 / (weights.sum() + 2)
    goals = np.eye(n_classes)[labels] * (1 - smoothing) + smoothing / n_classes

    def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(terms @ flat[:count] + fading @ flat[count:].reshape(2, -1), axis=1)
        errors = weights[:, None] * (np.exp(logs) - goals)
        gradient = np.r_[errors.ravel() @ terms.reshape(-1, count), (fading.T @ errors).ravel()]
        value = flat @ flat / (2 * PRIOR_VARIANCE) - weights @ np.sum(goals * logs, axis=1)
        return value / weights.sum(), (gradient + flat / PRIOR_VARIANCE) / weights.sum()

    bounds = [(0, None)] * count + [(None, None)] * 2 * n_classes
    found = optimize.minimize(value_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds)
    if (entr(weights @ goals / weights.sum()).sum() - found.fun) * weights.sum() > CLEAR_GAIN:
        found = optimize.minimize(value_and_gradient, found.x, jac=True)
    best = found.x
    return ClassCalibration(blend, best[:count], best[count:].reshape(2, -1))


class NumberCalibration(NamedTuple):
    """It is for opinions on the standard scores (target − `centre`) / `spread`.

    A row's doubt is the variance that its holes leave in a linear fit with these `slopes`. An
    error's size is interpolated in that, and multiplied by a factor for the prediction's level.
    """

    blend: float
    centre: float
    spread: float
    slopes: np.ndarray
    doubts: np.ndarray
    sizes: np.ndarray
    levels: np.ndarray
    factors: np.ndarray

    def scores(self, opinions: Opinions) -> np.ndarray:
        """Each row's prediction, and the size of its error."""
        predictions = opinions.blended(self.blend)[:, 0]
        sizes = np.sqrt(np.interp(opinions.doubt, self.doubts, self.sizes**2))
        # The factor is for the part of an error that does not come from holes.
        factors = np.interp(predictions, self.levels, self.factors)
        sizes *= factors ** ((self.sizes[0] / sizes) ** 2)
        return np.c_[self.centre + self.spread * predictions, self.spread * sizes]


class Standard(NamedTuple):
    """The standard scores of a number, and a linear fit to them."""

    centre: float
    spread: float
    slopes: np.ndarray
    most_doubt: float  # that of a row with nothing observed


def calibrate_numbers(
    opinions: Opinions, scores: np.ndarray, weights: np.ndarray, blend: float, standard: Standard
) -> NumberCalibration:
    """Measure the mean absolute errors. They grow with the doubt, and may with the prediction.

    With nothing observed they are those of the mean, whatever holes the validation has had.
    """
    predictions, doubt = opinions.blended(blend)[:, 0], opinions.doubt
    errors, most = np.abs(predictions - scores), standard.most_doubt
    edges = np.unique(np.r_[1e-30, most * DOUBTS])
    doubts, sizes, counts = _means_in_ranges(doubt, edges, errors, weights)
    # A range that few rows fall in says little, unless it is the first.
    kept = ((counts >= FEWEST_IN_RANGE * weights.mean()) & (doubts < most)) | (doubts == doubts[0])
    doubts, sizes, counts = doubts[kept], sizes[kept], counts[kept]
    sizes = optimize.isotonic_regression(sizes, weights=counts).x.clip(min=1e-150)
    plain = np.average(np.abs(scores), weights=weights)
    doubts, sizes = np.r_[doubts, max(most, doubts[-1])], np.r_[sizes, max(plain, sizes[-1])]
    ratios = errors / np.sqrt(np.interp(doubt, doubts, sizes**2))
    edges = np.quantile(predictions, [0.2, 0.5, 0.8])
    levels, factors, counts = _means_in_ranges(predictions, edges, ratios, weights)
    factors = (counts * factors + LEVEL_ROWS) / (counts + LEVEL_ROWS)
    return NumberCalibration(blend, *standard[:3], doubts, sizes, levels, factors)


def _means_in_ranges(
    places: np.ndarray, edges: Any, values: np.ndarray, weights: np.ndarray
) -> tuple:
    """The mean place, the mean value and the total weight between each two `edges`."""
    ranges = np.unique(np.searchsorted(edges, places, "right"), return_inverse=True)[1]
    totals = np.bincount(ranges, weights)
    return *(np.bincount(ranges, weights * own) / totals for own in (places, values)), totals


def error_range(errors: np.ndarray, coverage: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends that leave out equally many held-out `errors`, as in conformal prediction.

    The errors lie along their last axis. The range includes zero.
    """
    count = errors.shape[-1]
    rank = (count + 1) * (1 - coverage) / 2
    fraction = max(rank - 1, 0) / max(count - 1, 1)
    low, high = np.quantile(errors, [fraction, 1 - fraction], axis=-1)
    reach = 0.0
    if rank < 1:
        # So few errors cannot show such a tail, and Student's distribution stands in.
        reach = stdtrit(max(count - 1, 1), (1 + coverage) / 2) * np.mean(errors**2, axis=-1) ** 0.5
    return np.minimum(low, -reach), np.maximum(high, reach)
