"""Estimate the dense noise of a table that also has gross errors, on held-out entries."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed
from jisrc.features.scaling import CLIP, robust_spreads
from jisrc.lowrank.completion.cross_validation import cumulative_fits
from jisrc.lowrank.sketching.svd import randomized_svd
from jisrc.lowrank.spectral import run
from jisrc.lowrank.spectral.admm import Admm, State
from jisrc.validation.entries import folds, improves

# All of these are rules of thumb. Scores that are typically predicted to within this have no noise.
EXACT = 2e-5
# If so large a fraction of the entries equal their column's median, all others are gross errors.
MOSTLY_CONSTANT = 0.8
# The search ends after so many trials, or after so many in a row that bring no gain.
MOST_TRIALS, PATIENCE = 24, 2
# A trial is solved only so far.
ROUGH_TOL, ROUGH_STEPS = 1e-3, 100
# In each column's noise level, that of the whole table counts as so many entries.
PRIOR_COUNT = 10
# Residuals fall with the penalty if they keep up with it to within this factor. The rank is the
# least whose loss is within the second factor of the best.
SLACK, HARMLESS = 1.2, 1.005


class Noise(NamedTuple):
    penalty: float  # the noise penalty of `Admm` that predicts best
    rank: int  # the number of components that help to predict
    level: float  # the standard deviation of the error of prediction

    def of_columns(self, residuals: np.ndarray) -> np.ndarray:
        """The level in each column, from the `residuals` of a fit, which understate it."""
        own, counts = robust_spreads(residuals), np.count_nonzero(residuals, axis=0)
        usual = np.sqrt(counts @ own**2 / max(counts.sum(), 1))
        # No column is predicted worse than by its centre, which misses its scores by about 1.
        own = np.maximum(own, np.minimum(own * self.level / (usual or 1), 1))
        return np.sqrt((counts * own**2 + PRIOR_COUNT * self.level**2) / (counts + PRIOR_COUNT))


class Trial(NamedTuple):
    penalty: float
    residuals: np.ndarray  # of each held-out entry, with the first 0, 1, 2, … components
    typical: float  # the median size of the residuals with all components

    def losses(self, residuals: np.ndarray) -> np.ndarray:
        """Squares, capped by this trial's own residuals so that gross errors do not count."""
        return np.minimum(abs(residuals), CLIP * self.typical) ** 2


def estimate_noise(scores: Observed, alpha: float, max_steps: int) -> Noise | None:
    """Lower the noise penalty for as long as held-out `scores` are predicted better.

    Returns None if they are predicted exactly, so that there is no noise.
    """
    if np.count_nonzero(scores.values) <= (1 - MOSTLY_CONSTANT) * scores.mask.sum():
        return None
    held_out = folds(np.asarray(scores.mask), np.random.default_rng(0))
    training = [Observed(scores.values * ~mask, scores.mask & ~mask) for mask in held_out]
    truth = np.concatenate([scores.values[mask] for mask in held_out])
    # A value that is its column's median, such as a blank pixel, is often met whatever the noise.
    informative = (truth != 0) | (not truth.any())
    states: dict[int, State] = {}

    def attempt(penalty: float, tol: float) -> Trial:
        terms, steps = [], min(ROUGH_STEPS, max_steps)
        for fold, mask in enumerate(held_out):
            method = Admm(training[fold], alpha, noise_penalty=penalty, centred=True)
            low, _, state = run(method, mask.shape, tol, steps, state=states.get(fold))
            terms.append(_terms_at(np.asarray(state.low.matrix), low.right, mask))
            states[fold] = state.restarted()
        residuals = truth[:, None] - cumulative_fits(terms)
        return Trial(penalty, residuals, float(np.median(abs(residuals[informative, -1]))))

    # From this penalty on, only the offsets are left.
    largest = float(randomized_svd(scores.values.clip(-3, 3), rank=1).values[0])
    best = trial = attempt(largest, ROUGH_TOL)
    ratio, stalls = 2, 0
    for _ in range(MOST_TRIALS):
        before, trial = trial, attempt(trial.penalty / ratio, min(trial.typical / 100, ROUGH_TOL))
        if trial.typical < EXACT:
            return None
        # While the residuals fall with the penalty, the noise is still far below them.
        ratio, stalls = 4 if trial.typical < SLACK * before.typical / ratio else 2, stalls + 1
        if improves(best.losses(trial.residuals[:, -1]), best.losses(best.residuals[:, -1])):
            best, stalls = trial, 0
        if stalls >= PATIENCE:
            break
    losses = best.losses(best.residuals).mean(axis=0)
    rank = int(np.argmax(losses <= HARMLESS * losses.min()))
    level = robust_spreads(best.residuals[informative, rank, None])[0]
    return Noise(best.penalty, rank, float(level))


def _terms_at(fit: np.ndarray, directions: Array, mask: np.ndarray) -> np.ndarray:
    """What the offsets and then each component, largest first, add to the entries of `mask`."""
    (rows, columns), offsets = np.nonzero(mask), fit.mean(axis=0)
    codes = (fit - offsets) @ directions.T
    order = np.argsort(-np.linalg.norm(codes, axis=0))
    return np.c_[offsets[columns], (codes[rows] * directions.T[columns])[:, order]]
