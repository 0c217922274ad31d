"""Dates and durations, which are numbers of seconds."""

import dataclasses
from typing import ClassVar, Self

import numpy as np

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.spelling.base import Sense
from jisrc.features.spelling.durations import DurationSpelling

# A day, an hour, a minute, a second and a millisecond.
STEPS = 86400.0, 3600.0, 60.0, 1.0, 1e-3


@dataclasses.dataclass(frozen=True)
class Duration(Kind):
    """A span of time, or a time of day.

    Like the training values, a fill lies a whole number of `step`s from the `earliest`, and no
    later than the `latest`.
    """

    name = "duration"
    sense: ClassVar[Sense] = "duration"
    step: float = 1.0
    earliest: float = 0.0
    latest: float = 0.0

    @classmethod
    def fit(cls, column: Column) -> Self:
        if not len(values := column.observed):
            return cls()
        step = next((step for step in STEPS if not ((values - values[0]) % step).any()), STEPS[-1])
        return cls(step, float(values.min()), float(values.max()))

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        steps = np.round((estimates - self.earliest) / self.step)
        return (self.earliest + steps * self.step).clip(self.earliest, self.latest)

    def described(self, value: float) -> str:
        return str(DurationSpelling("text").write(value))


@dataclasses.dataclass(frozen=True)
class Date(Duration):
    """A day or a moment, as the time since 1970."""

    name, sense = "date", "date"

    def described(self, value: float) -> str:
        return str(np.datetime64(round(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
