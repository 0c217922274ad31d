"""Dates and durations, which are numbers of seconds."""

import dataclasses
from typing import Any, Self

import numpy as np

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.spelling.durations import DAY, DurationSpelling

# A week, a day, an hour, a minute, a second and a millisecond.
STEPS = 604800.0, 86400.0, 3600.0, 60.0, 1.0, 1e-3
MONTH = 365.25 / 12 * DAY


@dataclasses.dataclass(frozen=True)
class Timed(Kind):
    """A fill lies a whole number of `step`s from the `earliest` value, up to the `latest`."""

    step: float = 1.0
    earliest: float = 0.0
    latest: float = 0.0

    @classmethod
    def spanning(cls, values: np.ndarray, **own: Any) -> Self:
        # With few values, a long step may be chance.
        steps = STEPS[len(np.unique(values)) < 5 :]
        step = next((step for step in steps if not ((values - values[0]) % step).any()), STEPS[-1])
        return cls(step, float(values.min()), float(values.max()), **own)

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        steps = np.round((estimates - self.earliest) / self.step)
        return (self.earliest + steps * self.step).clip(self.earliest, self.latest)


@dataclasses.dataclass(frozen=True)
class Duration(Timed):
    """A span of time, or a time of day.

    Times that lie around midnight, such as bedtimes, have the next day's values up to `dawn`.
    """

    name, sense = "duration", "duration"
    dawn: float = 0.0

    @property
    def converts(self) -> bool:
        return bool(self.dawn)

    @classmethod
    def fit(cls, column: Column) -> Self:
        times, dawn = np.unique(column.observed), 0.0
        if len(times) > 1 and times[0] >= 0 and times[-1] < DAY:
            at, over_midnight = np.diff(times).argmax(), times[0] + DAY - times[-1]
            if times[at + 1] - times[at] > max(2 * over_midnight, DAY / 4):
                dawn = float(times[at] + times[at + 1]) / 2
        return cls.spanning(cls(dawn=dawn).values(column)[np.isfinite(column.numbers)], dawn=dawn)

    def values(self, column: Column) -> np.ndarray:
        return column.numbers + DAY * ((column.numbers >= 0) & (column.numbers < self.dawn))

    def shown(self, value: float, rounded: bool) -> float:
        return value % DAY if self.dawn else value

    def described(self, value: float) -> str:
        return str(DurationSpelling("text").write(self.shown(value, True)))


@dataclasses.dataclass(frozen=True)
class Date(Timed):
    """A day or a moment, as the time since 1970.

    If the training dates all begin a month, a fill does too, whole `months` from the earliest.
    """

    name, sense = "date", "date"
    months: int = 0

    @classmethod
    def fit(cls, column: Column) -> Self:
        months = column.observed.astype("datetime64[s]").astype("datetime64[M]")
        monthly = (_seconds(months) == column.observed).all()
        apart = np.gcd.reduce((months - months[0]).astype(int)) if monthly else 0
        return cls.spanning(column.observed, months=int(np.gcd(apart, 12)) * bool(monthly))

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        if not self.months:
            return super().nearest(estimates)
        since = np.nan_to_num(estimates.clip(self.earliest, self.latest) - self.earliest)
        counts = self.months * np.round(since / (self.months * MONTH)).astype(int)
        first = np.datetime64(int(self.earliest), "s").astype("datetime64[M]")
        return _seconds(first + counts.astype("timedelta64[M]"))

    def described(self, value: float) -> str:
        return str(np.datetime64(round(value), "s")).replace("T", " ").removesuffix(" 00:00:00")


def _seconds(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[s]").astype(float)
