"""Estimate the dense noise of a table that also has gross errors, on held-out entries."""

from typing import Any, NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.lowrank.holdout import folds, improves
from jisrc.lowrank.sketching import randomized_svd
from jisrc.lowrank.spectral import run
from jisrc.lowrank.splitting import Splitting

# Residuals are clipped at so many median sizes, which is 5 standard deviations of a Gaussian.
CLIP = 7.4
# Held-out scores that are typically predicted to within this have no noise.
EXACT = 2e-5
# If so large a fraction of the entries equal their column's median, all others are gross errors.
MOSTLY_CONSTANT = 0.8
MOST_TRIALS, ROUGH_STEPS = 24, 100


def robust_spreads(deviations: np.ndarray) -> np.ndarray:
    """The winsorised root mean square of each column's entries that are not zero.

    The largest twentieth is clipped, and so is all beyond `CLIP` times the median size.
    Leaving out the zeros gives a spread also to a column in which most values are equal.
    """
    sizes, counts = np.sort(abs(deviations), axis=0), np.count_nonzero(deviations, axis=0)
    depths = np.stack([counts // 2, -(-counts // 20)]).clip(max=len(sizes) - 1)
    medians, highs = np.take_along_axis(sizes, len(sizes) - 1 - depths, axis=0)
    shares = np.minimum(sizes, highs.clip(medians, CLIP * medians)) / (medians + (medians == 0))
    return medians * np.sqrt(np.sum(shares**2, axis=0) / counts.clip(min=1))


class Noise(NamedTuple):
    softness: float  # that of `pcp` which predicts best
    rank: int  # the number of components that help to predict
    level: float  # the standard deviation of the error of prediction

    def of_columns(self, residuals: np.ndarray) -> np.ndarray:
        """The level in each column, from the `residuals` of a fit, which understate it."""
        own, counts = robust_spreads(residuals), np.count_nonzero(residuals, axis=0)
        usual = np.sqrt(counts @ own**2 / max(counts.sum(), 1))
        # No column is predicted worse than by its centre, which misses its scores by about 1.
        own = np.maximum(own, np.minimum(own * self.level / (usual or 1), 1))
        return np.sqrt((counts * own**2 + 10 * self.level**2) / (counts + 10))


class Trial(NamedTuple):
    softness: float
    misses: np.ndarray  # of each held-out entry, by the first 0, 1, 2, … components
    typical: float  # the median size of the misses by all components

    def losses(self, misses: np.ndarray) -> np.ndarray:
        """Squares, capped by this trial's own misses so that gross errors do not count."""
        return np.minimum(abs(misses), CLIP * self.typical) ** 2


def estimate_noise(scores: Observed, alpha: float, max_steps: int) -> Noise | None:
    """Lower the softness for as long as held-out `scores` are predicted better.

    Returns None if they are predicted exactly, so that there is no noise.
    """
    if np.count_nonzero(scores.values) <= (1 - MOSTLY_CONSTANT) * scores.mask.sum():
        return None
    held = folds(scores.mask, np.random.default_rng(0))
    rests = [Observed(scores.values * ~each, scores.mask & ~each) for each in held]
    truth = np.concatenate([scores.values[each] for each in held])
    # A value that is its column's median, such as a blank pixel, is often met whatever the noise.
    telling = (truth != 0) | (not truth.any())
    states: list[Any] = [None] * len(held)

    def attempt(softness: float, tol: float) -> Trial:
        parts = []
        for fold, (rest, each) in enumerate(zip(rests, held, strict=True)):
            method, state = Splitting(rest, alpha, softness=softness, centred=True), states[fold]
            state = None if state is None else state.restarted()
            low, states[fold] = run(
                method, each.shape, tol, min(ROUGH_STEPS, max_steps), state=state
            )
            parts.append(_components_at(np.asarray(states[fold].low.matrix), low.right, each))
        width = max(part.shape[1] for part in parts)
        fits = np.vstack([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts])
        misses = truth[:, None] - fits.cumsum(axis=1)
        return Trial(softness, misses, float(np.median(abs(misses[telling, -1]))))

    # From this softness on, only the offsets are left.
    top = randomized_svd(scores.values.clip(-3, 3), rank=1).values[0]
    best = trial = attempt(float(top), 1e-3)
    ratio, stalls = 2, 0
    for _ in range(MOST_TRIALS):
        before, trial = trial, attempt(trial.softness / ratio, min(trial.typical / 100, 1e-3))
        if trial.typical < EXACT:
            return None
        # While the misses fall with the softness, the noise is still far below them.
        falling = trial.typical < 1.2 * before.typical / ratio
        ratio, stalls = 4 if falling else 2, stalls + 1
        if improves(best.losses(trial.misses[:, -1]), best.losses(best.misses[:, -1])):
            best, stalls = trial, 0
        if stalls >= 2:
            break
    losses = best.losses(best.misses).mean(axis=0)
    rank = int(np.argmax(losses <= 1.005 * losses.min()))
    return Noise(best.softness, rank, float(robust_spreads(best.misses[telling, rank, None])[0]))


def _components_at(fit: np.ndarray, directions: np.ndarray, held: np.ndarray) -> np.ndarray:
    """What the offsets and then each component, largest first, add to the `held` entries."""
    (rows, columns), offsets = np.nonzero(held), fit.mean(axis=0)
    codes = (fit - offsets) @ directions.T
    order = np.argsort(-np.linalg.norm(codes, axis=0))
    return np.c_[offsets[columns], (codes[rows] * directions.T[columns])[:, order]]
