"""Robust PCA of a table, whose columns have units of their own and whose entries have noise.

Each column is centred and scaled by robust statistics. The low-rank part then gets an offset for
each column at no cost, so that a fit to few entries falls back to the columns' centres.
"""

from typing import Any, NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.lowrank.projection import absolute, fold_in, huber
from jisrc.lowrank.robust_noise import estimate_noise, robust_spreads
from jisrc.lowrank.robust_pca import DEFAULT_SHARE, GoDec, Separation, default_alpha, separate
from jisrc.lowrank.spectral import LowRank
from jisrc.lowrank.splitting import Splitting

# A score beyond this is a gross error, whose size does not matter.
FARTHEST = 1e4
FEWEST_PIXELS = 512


def looks_like_images(data: Observed) -> bool:
    """Whether the rows are long, mostly observed, non-negative, on one scale, and smooth."""
    if data.mask.shape[1] < FEWEST_PIXELS or data.mask.mean() < 0.5:
        return False
    some = data.take(slice(None, None, -(-len(data.mask) // 32)))
    sizes = np.quantile(some.values, 0.75, axis=0)
    if np.mean(some.values < 0) > 0.01 or sizes.max() > 10 * np.quantile(sizes, 0.9):
        return False

    def change(lag: int) -> float:
        steps = abs(some.values[:, lag:] - some.values[:, :-lag])
        both = some.mask[:, lag:] & some.mask[:, :-lag]
        return steps[both].clip(max=sizes.max()).mean() if both.any() else np.inf

    # In a colour image, the next pixel is three places on.
    distant = np.mean([change(len(sizes) // part + part) for part in (3, 5, 7)])
    return bool(min(change(1), change(3)) < 0.6 * distant)


class Units(NamedTuple):
    """score = (value − centre) / scale. A column that is not `varied` has scores of 0."""

    centres: np.ndarray
    scales: np.ndarray
    varied: np.ndarray

    @classmethod
    def of(cls, data: Observed) -> "Units":
        counts, ordered = data.mask.sum(axis=0), np.sort(data.fill(np.nan), axis=0)
        middles = np.take_along_axis(ordered, np.stack([counts - 1, counts]) // 2, axis=0)
        centres = np.nan_to_num(middles[0] / 2 + middles[1] / 2)
        deviations = data.restrict(data.values - centres)
        # Differences in the last bits are rounding, and one odd value cannot tell the unit.
        deviations *= abs(deviations) > 1e-13 * abs(centres)
        varied = np.count_nonzero(deviations, axis=0) > 1
        scales = np.where(varied, robust_spreads(deviations), abs(centres) + (centres == 0))
        return cls(centres, scales, varied)

    def scores(self, rows: Observed) -> Observed:
        with np.errstate(over="ignore"):
            scores = ((rows.values - self.centres) / self.scales).clip(-FARTHEST, FARTHEST)
        return Observed(rows.restrict(scores * self.varied), rows.mask)


class TableModel(NamedTuple):
    """A row's fit is (`offsets` + codes @ `directions`) times the scales."""

    units: Units
    offsets: np.ndarray
    directions: np.ndarray
    penalties: np.ndarray  # on the squared codes, beside the absolute loss
    delta: float  # Huber's: the score up to which a residual counts as noise

    def fit_rows(self, rows: Observed) -> np.ndarray:
        """The part of low rank of new rows, by the loss and the penalty of the training rows."""
        units, size = self.units, self.delta or 1.0
        scores = units.scores(rows).values - (self.offsets - units.centres / units.scales)
        scaled, loss = rows.restrict(scores / size), huber if self.delta else absolute
        codes = fold_in(self.directions, Observed(scaled, rows.mask), size * self.penalties, loss)
        return (self.offsets + size * codes @ self.directions) * units.scales


class TableSeparation(NamedTuple):
    """`low`, `matrix`, `sparse` and the `noise` of each column are in the table's units."""

    low: LowRank
    matrix: np.ndarray
    sparse: np.ndarray
    noise: np.ndarray
    model: TableModel


def separate_table(
    data: Observed,
    tol: float,
    max_steps: int,
    *,
    noisy: bool,
    alpha: float | None = None,
    rank: int | None = None,
    share: float | None = None,
) -> TableSeparation:
    """Separate by GoDec if a `rank` is given, and else by principal component pursuit.

    If the table may be `noisy`, its noise is estimated, and errors are the entries far beyond it.
    """
    data = data._replace(values=data.values.astype(float))
    units, alpha = Units.of(data), float(alpha or default_alpha(data))
    scores = units.scores(data)
    noise = estimate_noise(scores, alpha, max_steps) if noisy else None
    softness = noise.softness if noise else 0.0
    found, fit = _solve(scores, alpha, softness, rank, share, tol, max_steps)
    offsets = fit.mean(axis=0) + units.centres / units.scales
    codes = (fit - fit.mean(axis=0)) @ found.low.right.T
    kept = np.argsort(-np.linalg.norm(codes, axis=0))[: noise.rank if noise and not rank else None]
    left = np.c_[codes[:, kept], np.ones(len(codes))]
    left, values, right = _svd(left, np.vstack([found.low.right[kept], offsets]))
    # The offsets add nothing to the rank if they lie in the others' span, within their own error.
    slack = min(30 * tol, 1e-3) * np.linalg.norm(codes) + 1e-13 * values[0]
    if noise:
        slack += noise.level * fit.size**0.5 * min(0.25, 2 / data.mask.sum(axis=0).mean() ** 0.5)
    count = min(len(values) - int(values[-1] <= slack), rank or len(values))
    left, right = left[:, :count] * values[:count], right[:count]
    matrix = left @ right * units.scales

    residuals = scores.restrict(scores.values + units.centres / units.scales - left @ right)
    levels = noise.of_columns(residuals) if noise else 0 * units.scales
    wrong = found.sparse != 0
    if noise and share is None:
        # Gaussian noise seldom passes this bound in even one of the entries.
        wrong = abs(residuals) > levels * np.sqrt(2 * np.log(data.mask.sum())).clip(min=3)
    odd = ~units.varied & (abs(data.values - units.centres) > 1e-13 * abs(units.centres))
    sparse = data.restrict(np.where(np.where(units.varied, wrong, odd), data.values - matrix, 0))

    _, values, directions = _svd(left - left.mean(axis=0), right)
    real = values > 1e-9 * len(left) ** 0.5
    # A row's part of the nuclear norm is ½ Σ code² / singular value.
    penalties = (1e-3 if rank and not noise else 1) / (alpha * values[real])
    offsets = left.mean(axis=0) @ right
    model = TableModel(units, offsets, directions[real], penalties, alpha * softness)
    low = LowRank(*_svd(left, right * units.scales), *found.low[3:6])
    return TableSeparation(low, matrix, sparse, levels * units.varied * units.scales, model)


def _solve(
    scores: Observed,
    alpha: float,
    softness: float,
    rank: int | None,
    share: float | None,
    tol: float,
    max_steps: int,
) -> tuple[Separation, np.ndarray]:
    """The separation of the scores, and their fit with its offsets."""
    method: Any = Splitting(scores, alpha, softness=softness, centred=True)
    if rank:
        guess = np.asarray(separate(method, 1e-4, 500, None)[1].low.matrix)
        if softness:
            # GoDec squares the residuals that Huber's loss clips, so it needs a higher threshold.
            misses = abs(scores.values - guess)[scores.mask, None]
            clipped = robust_spreads(misses.clip(max=alpha * softness))[0]
            softness *= robust_spreads(misses)[0] / (clipped or 1)
        share = DEFAULT_SHARE if share is None else float(share)
        method = GoDec(scores, rank, share, guess, softness, centred=True)
    found, state = separate(method, tol, max_steps, rank)
    return found, np.asarray(state.low.matrix)


def _svd(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin SVD of `left @ right`."""
    basis, triangle = np.linalg.qr(left)
    turn, values, directions = np.linalg.svd(triangle @ right, full_matrices=False)
    return basis @ turn, values, directions
