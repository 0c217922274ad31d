"""Robust PCA of a table, whose columns have units of their own and whose entries have noise.

Each column is centred and scaled by robust statistics. The low-rank part then gets an offset for
each column at no cost, so that a fit to few entries falls back to the columns' centres.
"""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed
from jisrc.features.scaling import Scaling, robust_scores, robust_spreads
from jisrc.lowrank.projection import absolute, fold_in, huber
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.robust.decomposition import DEFAULT_FRACTION, START, GoDec, default_alpha
from jisrc.lowrank.robust.noise import estimate_noise
from jisrc.lowrank.spectral import Method, run
from jisrc.lowrank.spectral.admm import Admm

# Both are rules of thumb. A score beyond this is a gross error, whose size does not matter.
FARTHEST = 1e4
# GoDec has no penalty, so its new rows get this fraction of the nuclear norm's to keep them stable.
LIGHT_PENALTY = 1e-3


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
