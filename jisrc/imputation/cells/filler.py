"""Forecast and draw the holes of a table, from each row and, given a time, from its neighbours."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jisrc.core.batching import map_on_host
from jisrc.core.observed import Observed
from jisrc.features.encoding import Encoder, shares_one_unit
from jisrc.features.scaling import varies
from jisrc.features.schema import Typed
from jisrc.imputation.cells.model import MOST_HELD_OUT, CellModel, validate
from jisrc.imputation.cells.target import Estimates, Head, fit_head
from jisrc.imputation.cells.tilt import Tilt, fit_tilt
from jisrc.imputation.distributions import Forecast
from jisrc.imputation.series.model import SeriesModel, Timeline, Track, fit_series
from jisrc.imputation.series.timeline import sort_rows
from jisrc.validation.folds import Progress

# Wider tables, and shorter ones, are filled as dense rows are. All three are rules of thumb.
MOST_COLUMNS, MOST_FEATURES, FEWEST_ROWS = 150, 1024, 16


def is_narrow(encoder: Encoder) -> bool:
    """Whether a table has few enough columns for a model of each."""
    return encoder.used.sum() <= MOST_COLUMNS and len(encoder.of_feature) <= MOST_FEATURES


def suits_cells(encoder: Encoder, rows: Typed) -> bool:
    """Whether the training `rows` are a table whose columns are to get a model each."""
    return len(rows.values) >= FEWEST_ROWS and is_narrow(encoder) and not shares_one_unit(rows)


class SeriesFit(NamedTuple):
    """What is learned of a column along time. `errors` are as in `ColumnFit`."""

    model: SeriesModel
    head: Head
    errors: np.ndarray


class Timing(NamedTuple):
    """The column that has the time, and the training rows' times and groups.

    `fits` has an entry for each column, which is None until it is needed.
    """

    column: int
    times: np.ndarray
    groups: np.ndarray
    fits: list[SeriesFit | None]


@dataclasses.dataclass(frozen=True)
class CellFiller:
    """A `Filler` for a table."""

    cells: CellModel
    timing: Timing | None

    def learn(self, columns: Iterable[int], progress: Progress | None = None) -> None:
        self.cells.learn(columns := list(columns), progress)
        if self.timing:
            map_on_host(self._series, columns)

    def errors(self) -> np.ndarray:
        fits = self.timing.fits if self.timing else self.cells.fits
        return np.array([fit.errors if fit else [np.nan] * 2 for fit in fits]).T

    def forecasts(
        self, values: np.ndarray, groups: np.ndarray, columns: Iterable[int]
    ) -> Iterable[Forecast]:
        def one(column: int) -> Forecast:
            if not self.timing:
                # A code for missing must not change even the rounding of the other rows' fills.
                rows = values[lacking[:, column]]
                estimates = self.cells.estimates(rows, column).take(np.isnan(rows[:, column]))
                return self.cells.fit_of(column).head.forecast(estimates)
            opinions = self.cells.estimates(values, column).scores
            return self._along_time(values, groups, column, opinions)

        lacking = np.isnan(self.cells.encoder.usable(values))
        return map_on_host(one, columns)

    def draws(
        self, values: np.ndarray, groups: np.ndarray, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """A row's holes are drawn in turn, each given those before, so that they fit together."""
        tables, holes = np.repeat(values[None], count, axis=0), np.isnan(values)
        order = np.argsort(holes.sum(axis=0), kind="stable")
        columns = order[(holes.any(axis=0) & self.cells.encoder.used)[order]].tolist()
        self.learn(columns)
        tilts = map_on_host(self._tilt, columns)
        for column, tilt in zip(columns, tilts, strict=True):
            tables[:, holes[:, column], column] = self._draw(
                values, tables, groups, column, tilt, generator
            )
        return tables

    def _tilt(self, column: int) -> Tilt | None:
        cells, (_, rows, held_out) = self.cells, self.cells.solved(column)
        head, rows = cells.fit_of(column).head, rows[:MOST_HELD_OUT]
        if not head.target.spread:
            return None
        estimates, informed = held_out.take(slice(MOST_HELD_OUT)), True
        if self.timing:
            head, (_, rows, estimates, track) = self._series(column).head, self._fit_series(column)
            informed = 2 * np.sum(track.known[~track.observed] == 0) <= np.sum(~track.observed)
        # In an outage the held-out cells had no row to go by, and must not be given one now.
        rest = cells.rest(cells.values[rows], column) * informed
        return fit_tilt(head.forecast(estimates), cells.values[rows, column], rest)

    def _draw(
        self,
        values: np.ndarray,
        tables: np.ndarray,
        groups: np.ndarray,
        column: int,
        tilt: Tilt | None,
        generator: np.random.Generator,
    ) -> list[np.ndarray]:
        """The column's holes in each of the `tables`. With no `tilt`, it has a single value."""
        cells, holes, head = self.cells, np.isnan(values[:, column]), self.cells.fit_of(column).head
        if not tilt:
            return [cells.encoder.nearest(np.full(holes.sum(), head.target.mean), column)]
        tilts = [tilt.draw(generator) for _ in tables]
        uniforms = generator.random((len(tables), holes.sum()))
        if self.timing:
            opinions = cells.estimates(values, column).scores
            series = self._timeline(values, groups, column), self._track(values, column, opinions)
            shocks = self._series(column).model.shocks(*series, len(tables), generator)
            uniforms = ndtr(shocks[:, holes[~series[1].observed]])
        # Values that lie on a bound pile up there. Past any other bound nothing is drawn.
        bounds = cells.encoder.bounds[:, column]
        limits = np.where(np.isin(bounds, cells.values[:, column]), [-np.inf, np.inf], bounds)

        def one(table: np.ndarray, tilt: Tilt, uniforms: np.ndarray) -> np.ndarray:
            estimates, rest = (
                cells.estimates(table[holes], column),
                cells.rest(table[holes], column),
            )
            if self.timing:
                (own := opinions.copy())[holes] = estimates.scores
                forecast = self._along_time(table, groups, column, own)
            else:
                forecast = head.forecast(estimates)
            drawn = head.target.snapped(tilt.quantiles(forecast, rest, uniforms, limits))
            return cells.encoder.nearest(drawn, column)

        return map_on_host(one, tables, tilts, uniforms)

    def _series(self, column: int) -> SeriesFit:
        assert self.timing
        if fit := self.timing.fits[column]:
            return fit
        (_, head, errors), (model, rows, estimates, _) = (
            self.cells.fit_of(column),
            self._fit_series(column),
        )
        if len(rows):
            truths = self.cells.values[rows, column]
            head = fit_head(head.target, estimates, truths, np.ones(len(rows)), None)
            errors = validate(head, estimates, truths)
        self.timing.fits[column] = fit = SeriesFit(model, head, errors)
        return fit

    def _fit_series(self, column: int) -> tuple[SeriesModel, np.ndarray, Estimates, Track]:
        """The model, the training rows that were held out with their estimates, and the track."""
        assert self.timing
        cells, values = self.cells, self.cells.values.copy()
        values[:, self.timing.column] = self.timing.times
        track = self._track(values, column, cells.estimates(values, column).scores)
        timeline = self._timeline(values, self.timing.groups, column)
        generator = np.random.default_rng([cells.seed, column])
        model, (rows, centres, scales) = fit_series(timeline, track, generator)
        return model, rows, Estimates(centres, scales**2), track

    def _along_time(
        self, values: np.ndarray, groups: np.ndarray, column: int, opinions: np.ndarray
    ) -> Forecast:
        fit, track = self._series(column), self._track(values, column, opinions)
        centres, scales = fit.model.forecast(self._timeline(values, groups, column), track)
        # A cell that counts as missing is no neighbour, but it is no hole either.
        holes = np.isnan(values[~track.observed, column])
        return fit.head.forecast(Estimates(centres, scales**2).take(holes))

    def _timeline(self, values: np.ndarray, groups: np.ndarray, column: int) -> Timeline:
        """A hole in the time itself is filled along the order of the rows."""
        assert self.timing
        times = values[:, self.timing.column]
        if column == self.timing.column:
            times = np.argsort(np.argsort(groups, kind="stable")).astype(float)
        return Timeline(times, groups)

    def _track(self, values: np.ndarray, column: int, opinions: np.ndarray) -> Track:
        """Columns that had no hole in training, such as a station's name, outlast an outage."""
        assert self.timing
        cells, usable = self.cells, self.cells.encoder.usable(values)
        usable[:, self.timing.column] = values[:, self.timing.column]
        others = cells.encoder.used & ~np.isin(
            np.arange(usable.shape[1]), [column, self.timing.column]
        )
        steady = ~np.isnan(cells.values).any(axis=0) & cells.encoder.schema.has_levels
        others &= ~steady if (others & ~steady).any() else True
        known = np.sum(~np.isnan(usable[:, others]), axis=1) / max(others.sum(), 1)
        return Track(cells.fit_of(column).head.target.scores(usable[:, column]), opinions, known)


def filler_of(encoder: Encoder, features: Observed) -> CellFiller | None:
    """For another model's training rows, if they suit one."""
    values = encoder.decode(features)
    if not suits_cells(encoder, Typed(encoder.schema, values)) or not varies(features):
        return None
    return CellFiller(CellModel.of(encoder, values, np.arange(len(values)), values, 0), None)


def stretches(values: np.ndarray, timeline: Timeline) -> np.ndarray:
    """A number for each row, which rows share in stretches of time as long as the usual gap.

    A row's neighbours resemble it, and would make its held-out estimate better than a gap's.
    """
    order, _, first = sort_rows(timeline)
    holes = np.isnan(values[order])
    holes = holes[:, ~holes.all(axis=0)]
    n_gaps = np.count_nonzero(holes[1:] & ~holes[:-1]) + holes[0].sum()
    length = int(np.clip(round(holes.sum() / max(n_gaps, 1)), 1, max(len(values) // 10, 1)))
    return np.cumsum(first | (np.arange(len(order)) % length == 0))[np.argsort(order)]
