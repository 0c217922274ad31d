"""Robust PCA of a table, whose columns have units of their own and whose entries have noise.

Each column is centred and scaled by robust statistics. The low-rank part then gets an offset for
each column at no cost, so that a fit to few entries falls back to the columns' centres. The noise
is estimated on held-out entries.
"""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed
from jisrc.features.scaling import CLIP, Scaling, robust_scores, robust_spreads
from jisrc.lowrank.completion.cross_validation import cumulative_fits
from jisrc.lowrank.projection import absolute, fold_in, huber
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.robust.decomposition import DEFAULT_FRACTION, START, GoDec, default_alpha
from jisrc.lowrank.sketching.svd import randomized_svd
from jisrc.lowrank.spectral import Method, run
from jisrc.lowrank.spectral.admm import Admm, State
from jisrc.validation.entries import folds, improves

# All of these are rules of thumb, and the first group is for estimating the noise.
# Scores that are typically predicted to within this have no noise.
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

# A score beyond this is a gross error, whose size does not matter.
FARTHEST = 1e4
# GoDec has no penalty, so its new rows get this fraction of the nuclear norm's to keep them stable.
LIGHT_PENALTY = 1e-3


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
    training = [scores.keep(~mask) for mask in held_out]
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


def scores_of(rows: Observed, scaling: Scaling) -> Observed:
    """The scaled rows. A constant column stays observed, with scores of 0."""
    return Observed(scaling.apply(rows, FARTHEST).values, rows.mask)


class TableModel(NamedTuple):
    """A row's fit is (`offsets` + codes @ `directions`) times the spans of the `scaling`."""

    scaling: Scaling
    offsets: np.ndarray
    directions: np.ndarray
    penalties: np.ndarray  # on the squared codes, beside the absolute loss
    delta: float  # Huber's: the score up to which a residual counts as noise

    def fit_rows(self, rows: Observed) -> np.ndarray:
        """The part of low rank of new rows, by the loss and the penalty of the training rows."""
        (origin, spans, _), size = self.scaling, self.delta or 1.0
        scores = scores_of(rows, self.scaling).values - (self.offsets - origin / spans)
        scaled, loss = rows.restrict(scores / size), huber if self.delta else absolute
        codes = fold_in(self.directions, Observed(scaled, rows.mask), size * self.penalties, loss)
        return (self.offsets + size * codes @ self.directions) * spans


class TableSeparation(NamedTuple):
    """`low`, `matrix`, `sparse` and the `noise` of each column are in the table's units."""

    low: LowRank
    matrix: Array
    sparse: Array
    noise: np.ndarray
    model: TableModel


def separate_table(
    data: Observed,
    tol: float,
    max_steps: int,
    noisy: bool,
    alpha: float | None,
    rank: int | None,
    fraction: float | None,
) -> TableSeparation:
    """Separate by GoDec if a `rank` is given, and else by principal component pursuit.

    If the table may be `noisy`, its noise is estimated, and errors are the entries far beyond it.
    """
    data = data._replace(values=data.values.astype(float))
    origin, spans, varied = scaling = robust_scores(data)
    scores, alpha = scores_of(data, scaling), float(alpha or default_alpha(data))
    noise = estimate_noise(scores, alpha, max_steps) if noisy else None
    noise_penalty = noise.penalty if noise else 0.0
    method = _method(scores, alpha, noise_penalty, rank, fraction)
    found, errors, state = run(method, scores.mask.shape, tol, max_steps, rank)

    # The fit becomes two factors, of which the last component holds the offsets.
    fit = np.asarray(state.low.matrix)
    codes, offsets = (fit - fit.mean(axis=0)) @ found.right.T, fit.mean(axis=0) + origin / spans
    kept = np.argsort(-np.linalg.norm(codes, axis=0))[: noise.rank if noise and not rank else None]
    left = np.c_[codes[:, kept], np.ones(len(codes))]
    left, values, right = _svd(left, np.vstack([found.right[kept], offsets]))
    # The offsets add nothing to the rank if they lie in the others' span, within their own error.
    slack = min(30 * tol, 1e-3) * np.linalg.norm(codes) + 1e-13 * values[0]
    if noise:
        slack += noise.level * fit.size**0.5 * min(0.25, 2 / data.mask.sum(axis=0).mean() ** 0.5)
    count = min(len(values) - int(values[-1] <= slack), rank or len(values))
    left, right = left[:, :count] * values[:count], right[:count]
    matrix = left @ right * spans

    residuals = np.asarray(scores.restrict(scores.values + origin / spans - left @ right))
    levels, outliers = noise.of_columns(residuals) if noise else 0 * spans, errors != 0
    if noise and fraction is None:
        # Gaussian noise seldom passes this bound in even one of the entries.
        outliers = abs(residuals) > levels * np.sqrt(2 * np.log(data.mask.sum())).clip(min=3)
    # In a constant column, whatever differs from the constant by more than rounding is an error.
    outliers = np.where(varied, outliers, abs(data.values - origin) > 1e-13 * abs(origin))
    sparse = data.restrict(np.where(outliers, data.values - matrix, 0))

    _, values, directions = _svd(left - left.mean(axis=0), right)
    nonzero = values > 1e-9 * len(left) ** 0.5
    # A row's part of the nuclear norm is ½ Σ code² / singular value.
    penalties = (LIGHT_PENALTY if rank and not noise else 1) / (alpha * values[nonzero])
    offsets, delta = left.mean(axis=0) @ right, alpha * noise_penalty
    model = TableModel(scaling, offsets, directions[nonzero], penalties, delta)
    low = LowRank.of(*_svd(left, right * spans), found.status)
    return TableSeparation(low, matrix, sparse, levels * varied * spans, model)


def _method(
    scores: Observed, alpha: float, noise_penalty: float, rank: int | None, fraction: float | None
) -> Method:
    """Principal component pursuit, or with a `rank` the GoDec that starts from it."""
    pursuit = Admm(scores, alpha, noise_penalty=noise_penalty, centred=True)
    if not rank:
        return pursuit
    guess = np.asarray(run(pursuit, scores.mask.shape, **START).state.low.matrix)
    if threshold := noise_penalty:
        # GoDec squares the residuals that Huber's loss clips, so it needs a higher threshold.
        sizes = np.abs(scores.values - guess)[scores.mask, None]
        clipped = robust_spreads(sizes.clip(max=alpha * noise_penalty))[0]
        threshold *= robust_spreads(sizes)[0] / (clipped or 1)
    fraction = DEFAULT_FRACTION if fraction is None else float(fraction)
    return GoDec(scores, rank, fraction, guess, threshold, centred=True)


def _svd(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin SVD of `left @ right`."""
    basis, triangle = np.linalg.qr(left)
    rotation, values, directions = np.linalg.svd(triangle @ right, full_matrices=False)
    return basis @ rotation, values, directions
