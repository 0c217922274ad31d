"""Forecast and draw the holes of a table, from each row and, given a time, from its neighbours."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jisrc.core.batching import map_on_host
from jisrc.features.encoding import Encoder, shares_one_unit
from jisrc.features.schema import Typed
from jisrc.imputation.cells.model import CellModel, validate
from jisrc.imputation.cells.target import Estimates, Head, fit_head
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
                return self.cells.forecast(values[np.isnan(values[:, column])], column)
            opinions = self.cells.estimates(values, column).scores
            return self._along_time(values, groups, column, opinions)

        return map_on_host(one, columns)

    def draws(
        self, values: np.ndarray, groups: np.ndarray, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """A row's holes are drawn in turn, each given those before, so that they fit together."""
        tables, holes = np.repeat(values[None], count, axis=0), np.isnan(values)
        order = np.argsort(holes.sum(axis=0), kind="stable")
        columns = order[(holes.any(axis=0) & self.cells.encoder.used)[order]].tolist()
        self.learn(columns)
        for column in columns:
            # The list is complete before any table changes.
            tables[:, holes[:, column], column] = list(
                self._draw(values, tables, groups, column, generator)
            )
        return tables

    def _draw(
        self,
        values: np.ndarray,
        tables: np.ndarray,
        groups: np.ndarray,
        column: int,
        generator: np.random.Generator,
    ) -> Iterator[np.ndarray]:
        """The column's holes in each of the `tables`, by a fit that is shifted anew for each."""
        cells, holes = self.cells, np.isnan(values[:, column])
        (solved, training), head = cells.train(column), cells.fit_of(column).head
        shifts = [training and training.shift(solved.held_out, generator) for _ in tables]
        uniforms = generator.random((len(tables), holes.sum()))
        if self.timing:
            opinions = cells.estimates(values, column).scores
            series = self._timeline(values, groups, column), self._track(values, column, opinions)
            shocks = self._series(column).model.shocks(*series, len(tables), generator)
            uniforms = ndtr(shocks[:, holes[~series[1].observed]])
        # Values that lie on a bound pile up there. Past any other bound nothing is drawn.
        bounds = cells.encoder.bounds[:, column]
        limits = np.where(np.isin(bounds, cells.values[:, column]), [-np.inf, np.inf], bounds)

        def one(at: int) -> np.ndarray:
            estimates = solved.predictor.predict(
                cells.encoder.encode(tables[at, holes]), shifts[at]
            )
            if self.timing:
                shifted = opinions.copy()
                shifted[holes] = estimates.scores
                forecast = self._along_time(tables[at], groups, column, shifted)
            else:
                forecast = head.forecast(estimates)
            drawn = head.target.snapped(forecast.draw(uniforms[at], limits))
            return cells.encoder.nearest(drawn, column)

        yield from map_on_host(one, range(len(tables)))

    def _series(self, column: int) -> SeriesFit:
        assert self.timing
        if fit := self.timing.fits[column]:
            return fit
        cells, values = self.cells, self.cells.values.copy()
        values[:, self.timing.column] = self.timing.times
        row_fit, opinions = cells.fit_of(column), cells.estimates(values, column).scores
        model, (rows, centres, scales) = fit_series(
            self._timeline(values, self.timing.groups, column),
            self._track(values, column, opinions),
            np.random.default_rng([cells.seed, column]),
        )
        head, errors = row_fit.head, row_fit.errors
        if len(rows):
            estimates, truths = Estimates(centres, scales**2), values[rows, column]
            weights = np.ones(len(rows))
            head = fit_head(head.target, estimates, truths, weights, None)
            errors = validate(head, estimates, truths)
        self.timing.fits[column] = fit = SeriesFit(model, head, errors)
        return fit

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
