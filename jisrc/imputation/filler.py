"""Turn the predictive distributions of a table's holes into fills, intervals and probabilities."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from jisrc.features.encoding import Encoder
from jisrc.features.kinds.categories import Category, Ordered
from jisrc.features.kinds.numbers import Boolean, Whole
from jisrc.imputation.distributions import Forecast, Levels


class Filler(Protocol):
    """A model of holes. `values` are rows as their kinds hold them, and `groups` number series."""

    def forecasts(
        self, values: np.ndarray, groups: np.ndarray, columns: Iterable[int]
    ) -> Iterable[Forecast]:
        """For each of the `columns`, the distributions of its holes, of which it must have one."""

    def draws(
        self, values: np.ndarray, groups: np.ndarray, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """So many completed tables, which carry the noise and the model's own uncertainty."""

    def errors(self) -> np.ndarray:
        """Each column's held-out error and that of its usual value, in two rows, or NaN."""


def _each_column(
    filler: Filler, encoder: Encoder, values: np.ndarray, groups: np.ndarray
) -> Iterator[tuple[int, np.ndarray, Forecast]]:
    holes = np.isnan(values)
    columns = np.flatnonzero(holes.any(axis=0) & encoder.used).tolist()
    forecasts = filler.forecasts(values, groups, columns)
    return ((at, holes[:, at], own) for at, own in zip(columns, forecasts, strict=True))


def _point(encoder: Encoder, column: int, forecast: Forecast) -> np.ndarray:
    if encoder.raw and isinstance(forecast, Levels) and isinstance(encoder.schema[column], Boolean):
        return forecast.of(np.ones(len(forecast.probabilities)))
    return encoder.nearest(forecast.point(), column)


def fill(filler: Filler, encoder: Encoder, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The `values` with the expected number or the likeliest level in each hole."""
    filled = values.copy()
    for column, holes, forecast in _each_column(filler, encoder, values, groups):
        filled[holes, column] = _point(encoder, column, forecast)
    return filled


def intervals(
    filler: Filler, encoder: Encoder, values: np.ndarray, groups: np.ndarray, coverage: float
) -> np.ndarray:
    """Two copies of the `values`, with the low and the high ends in their holes."""
    found = np.stack([values, values])
    for column, holes, forecast in _each_column(filler, encoder, values, groups):
        kind = encoder.schema[column]
        low = high = points = _point(encoder, column, forecast)
        if not isinstance(forecast, Levels):
            low, high = forecast.interval(coverage)
            if isinstance(kind, Ordered) or (isinstance(kind, Whole) and not encoder.raw):
                # The same whole numbers lie between these.
                low, high = np.ceil(low - 1e-9), np.floor(high + 1e-9)
        elif not isinstance(kind, Category):
            chances = forecast.of(np.ones(len(points)))
            low, high = 1.0 * (chances >= coverage), 1.0 * (chances > 1 - coverage)
        low, high = (encoder.nearest(end, column) for end in (low, high))
        found[:, holes, column] = np.minimum(low, points), np.maximum(high, points)
    return found


def probabilities(
    filler: Filler, encoder: Encoder, values: np.ndarray, groups: np.ndarray, column: int
) -> np.ndarray:
    """By row and level. An observed level has 1, and a cell with an unseen one has all 0."""
    kind, holes = encoder.schema[column], np.isnan(values[:, column])
    count = len(kind.levels) if isinstance(kind, Category) else 2
    found = 1.0 * (values[:, column, None] == np.arange(count))
    for forecast in filler.forecasts(values, groups, [column] * bool(holes.any())):
        if isinstance(forecast, Levels):
            found[np.ix_(holes, forecast.classes.levels.astype(int))] = forecast.by_level()
        else:
            atoms = kind.nearest(forecast.atoms())
            # A level that none of these few has is still possible.
            counts = np.stack([np.sum(atoms == at, axis=1) for at in range(count)], axis=1)
            found[holes] = (counts + 0.5 / count) / (atoms.shape[1] + 0.5)
    return found
