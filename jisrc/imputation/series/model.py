"""Forecast one column's holes from its neighbours in time and from its rows' other cells."""

from typing import NamedTuple

import numpy as np

from jisrc.imputation.series import blend, kriging
from jisrc.imputation.series.blend import Blend, Evidence
from jisrc.imputation.series.kernel import Kernel
from jisrc.imputation.series.periods import find_periods
from jisrc.imputation.series.timeline import (
    HIDDEN_CELLS,
    Gaps,
    Layout,
    Timeline,
    lay_out,
    real_gaps,
    simulate_gaps,
    usual_step,
)

__all__ = ["HeldOut", "SeriesModel", "Timeline", "Track", "fit_series"]

# Held-out cells are forecast in so many folds.
FOLDS = 4
# A kernel that is fitted to fewer cells than this flatters them, so each fold gets its own.
FEWEST_FOR_ONE_KERNEL = 800
# With fewer observed cells than this, a spike cannot be told from the rest.
FEWEST_FOR_SPIKES = 30


class Track(NamedTuple):
    """One column over all rows.

    `values` has shape (n, k), with rows of NaN at the holes. It is one number, or the indicators of
    a category. `opinions` has the same shape, and estimates every cell from the other cells of its
    row. `known`, of shape (n,), is the fraction of those other cells that are observed.
    """

    values: np.ndarray
    opinions: np.ndarray
    known: np.ndarray

    @property
    def observed(self) -> np.ndarray:
        return np.isfinite(self.values).all(axis=1)


class HeldOut(NamedTuple):
    """Forecasts for observed cells that were hidden in gaps like the real ones.

    `rows` are distinct and ascending, `centres` has shape (m, k), and `scales` has shape (m,).
    """

    rows: np.ndarray
    centres: np.ndarray
    scales: np.ndarray


class SeriesModel(NamedTuple):
    """How a column moves in time, and how far its rows' opinions count. It holds no rows."""

    step: float  # The usual time between observed cells.
    mean: np.ndarray
    spread: float
    usual_change: float  # The mean square change between observed cells, in standard units.
    periods: np.ndarray  # This and the next are the fields of a `Kernel`.
    kernel_weights: np.ndarray
    line_weight: float  # The rest are the fields of a `Blend`.
    usual_news: float
    least_known: float
    row_weights: np.ndarray
    scale_weights: np.ndarray

    @property
    def kernel(self) -> Kernel:
        return Kernel(np.asarray(self.periods), np.asarray(self.kernel_weights))

    def forecast(self, timeline: Timeline, track: Track) -> tuple[np.ndarray, np.ndarray]:
        """The centres, (n_holes, k), and the errors' scales, (n_holes,), of the holes in row order.

        A scale is about the standard deviation of the error, in the column's units.
        """
        layout = lay_out(timeline, track.observed, self.step)
        evidence = gather(self, layout, real_gaps(layout), winsorise(layout, track))
        evidence = evidence.take(np.argsort(layout.order[layout.holes]))
        weights = Blend(*(getattr(self, name) for name in Blend._fields))
        trusted = blend.trust(weights, evidence)
        centres = self.mean + self.spread * blend.centres(weights, evidence, trusted)
        return centres, self.spread * blend.scales(weights, evidence, trusted)

    def shocks(
        self, timeline: Timeline, track: Track, n_draws: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Standard normal draws, (n_draws, n_holes), correlated as the errors along a gap are."""
        layout = lay_out(timeline, track.observed, self.step)
        shocks = kriging.draw_shocks(self.kernel, layout, real_gaps(layout), n_draws, generator)
        return shocks[np.argsort(layout.order[layout.holes])].T


def winsorise(layout: Layout, track: Track) -> Track:
    """Limit a number's lone spikes, since one would spoil the kernel and the holes beside it.

    A spike lies beyond the bulk of the values by more than the bulk's width, and its neighbours do
    not. Opinions get the same limits, as a spike in another column makes one in them.
    """
    if track.values.shape[1] > 1 or len(layout.points) < FEWEST_FOR_SPIKES:
        return track
    rows, values = layout.order[layout.points], np.array(track.values, float)
    seen, tail = values[rows, 0], 1 + len(rows) // 500
    low, high = np.sort(seen)[[tail, -1 - tail]]
    if low == high:
        return track
    limited = seen.clip(2 * low - high, 2 * high - low)
    far = limited != seen
    paired = far[1:] & far[:-1] & (np.diff(layout.series[layout.points]) == 0)
    values[rows, 0] = np.where(np.append(paired, False) | np.append(False, paired), seen, limited)
    low, high = min(2 * low - high, values[rows].min()), max(2 * high - low, values[rows].max())
    return Track(values, np.clip(track.opinions, low, high), track.known)


def standardise(model: SeriesModel, layout: Layout, columns: np.ndarray) -> np.ndarray:
    """The `columns` by position and in standard units, with 0 for what is missing."""
    standard = (np.asarray(columns, float)[layout.order] - model.mean) / model.spread
    return np.where(np.isfinite(standard), standard, 0)


def gather(model: SeriesModel, layout: Layout, gaps: Gaps, track: Track) -> Evidence:
    """Collect all that bears on the gaps' cells, without reading those cells."""
    values, opinions = (standardise(model, layout, part) for part in track[:2])
    means, variances = kriging.krige(model.kernel, layout, gaps, np.hstack([values, opinions]))
    kriged, expected = np.hsplit(means, 2)
    volatility = kriging.volatility(layout, gaps, values) / model.usual_change
    return Evidence(
        kriged=kriged,
        line=kriging.interpolate(layout, gaps, values),
        opinions=opinions[gaps.cells],
        news=opinions[gaps.cells] - expected,
        variances=variances,
        unexplained=np.minimum(variances / model.kernel.weights.sum(), 1),
        volatility=np.nan_to_num(volatility, nan=1),
        known=np.asarray(track.known, float)[layout.order[gaps.cells]].clip(0, 1),
        alone=np.repeat((gaps.low == gaps.left) & (gaps.right == gaps.high), gaps.lengths),
    )


def fit_prior(layout: Layout, track: Track, step: float) -> SeriesModel:
    """A model that has its kernel, but whose blend is yet to be fitted."""
    seen = np.asarray(track.values, float)[track.observed]
    mean = seen.mean(axis=0) if len(seen) else np.zeros(seen.shape[1])
    varies = len(seen) and np.ptp(seen, axis=0).any()
    spread = float(np.sqrt(np.mean((seen - mean) ** 2))) if varies else 0.0
    # A constant column has no spread of its own, and its errors are tiny in any unit.
    spread = spread or float(np.abs(mean).max()) or 1.0
    periods, weights = Kernel.white()
    model = SeriesModel(step, mean, spread, 1.0, periods, weights, **blend.UNFITTED._asdict())
    values = standardise(model, layout, track.values)
    paired = np.diff(layout.series[layout.points]) == 0
    if not varies or not paired.any():
        return model
    change = float(np.mean(np.diff(values[layout.points], axis=0)[paired] ** 2))
    periods, weights = kriging.learn_kernel(layout, values, find_periods(layout, values))
    return model._replace(usual_change=change or 1.0, periods=periods, kernel_weights=weights)


def gather_held_out(
    model: SeriesModel, layout: Layout, gaps: Gaps, track: Track
) -> tuple[Evidence, np.ndarray]:
    """The evidence on simulated gaps, and each cell's fold. A fold is a stretch of the column."""
    folds = gaps.left * FOLDS // len(layout.points)
    if len(layout.points) >= FEWEST_FOR_ONE_KERNEL:
        return gather(model, layout, gaps, track), np.repeat(folds, gaps.lengths)
    values, parts = standardise(model, layout, track.values), []
    for fold in np.unique(folds):
        held = gaps.take(np.flatnonzero(folds == fold))
        rest = layout._replace(points=np.setdiff1d(layout.points, held.cells))
        weights = model.kernel_weights
        if values[rest.points].any() and (np.diff(layout.series[rest.points]) == 0).any():
            weights = kriging.learn_kernel(rest, values, model.periods).weights
        parts.append(gather(model._replace(kernel_weights=weights), layout, held, track))
    evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
    return evidence, np.repeat(folds, gaps.lengths)


def fit_series(
    timeline: Timeline, track: Track, generator: np.random.Generator
) -> tuple[SeriesModel, HeldOut]:
    """Fit a column's kernel by likelihood, and its blend on gaps as long as the real ones.

    Each held-out centre comes from a blend that was fitted on other parts of the column.
    """
    step = usual_step(timeline, track.observed)
    layout = lay_out(timeline, track.observed, step)
    track = winsorise(layout, track)
    model = fit_prior(layout, track, step)
    if not len(layout.points):
        return model, HeldOut(np.zeros(0, int), np.zeros((0, len(model.mean))), np.zeros(0))
    gaps, blank = simulate_gaps(layout, np.asarray(track.known)[layout.order] <= 0, generator)
    evidence, folds = gather_held_out(model, layout, gaps, track)
    truth = standardise(model, layout, track.values)[gaps.cells]
    n_gaps = max(1.0, len(np.unique(gaps.cells)) / gaps.lengths.mean())
    weights = blend.fit_centres(evidence, truth, n_gaps)

    # Every cell is forecast both with its row and as if in an outage, so the model can meet either.
    count = len(truth)
    twice = np.tile(np.arange(count), 2)
    both = evidence.take(twice)
    both.known[count:] = both.opinions[count:] = 0
    trusted = blend.trust(weights, both)
    centres = np.zeros_like(both.kriged)
    for fold in np.unique(folds):
        rest, held = folds != fold, folds[twice] == fold
        others = blend.fit_centres(evidence.take(rest), truth[rest], n_gaps * (1 - 1 / FOLDS))
        centres[held] = blend.centres(others, both.take(held), trusted[held])
    squares = np.mean((centres - truth[twice]) ** 2, axis=1)
    scale_weights = blend.fit_scales(blend.scale_terms(both, trusted), squares, n_gaps)
    weights = weights._replace(scale_weights=scale_weights)

    # A cell that lies in several gaps is reported for one of them.
    shuffled = generator.permutation(count)
    firsts = np.unique(gaps.cells[shuffled], return_index=True)[1]
    kept = shuffled[np.sort(firsts)[:HIDDEN_CELLS]]
    kept = kept[np.argsort(layout.order[gaps.cells[kept]])]
    shown = kept + count * blank[kept]
    held_out = HeldOut(
        layout.order[gaps.cells[kept]],
        model.mean + model.spread * centres[shown],
        model.spread * blend.scales(weights, both, trusted)[shown],
    )
    return model._replace(**weights._asdict()), held_out
