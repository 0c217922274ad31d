"""Continuous quantities, whole numbers and booleans."""

import dataclasses
from typing import Self

import numpy as np

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind

# Values that need more decimals than this were computed, and not measured or typed.
MOST_DECIMALS = 9
# A product such as 3.74 × 10 misses its decimals by up to this fraction.
ROUNDING = 5e-16
# So many distinct numbers do not all end in 00 to 59 by chance.
FEWEST_TIMES = 30


@dataclasses.dataclass(frozen=True)
class Continuous(Kind):
    """A quantity. In a file, a fill is rounded to the `decimals` that the training values have."""

    name = "continuous"
    decimals: int | None = None

    @classmethod
    def fit(cls, column: Column) -> Self:
        """A column of whole numbers that the user calls continuous is not rounded."""
        first = max(map(_decimals, column.observed[:8].tolist()), default=MOST_DECIMALS + 1)
        values = column.observed.clip(-1e15, 1e15)
        for decimals in range(first, MOST_DECIMALS + 1):
            if (np.abs(np.round(values, decimals) - values) <= ROUNDING * np.abs(values)).all():
                return cls(decimals or None)
        return cls()

    def shown(self, value: float, rounded: bool) -> float:
        return round(value, self.decimals) if rounded and self.decimals else value


def _decimals(value: float) -> int:
    return next((at for at in range(MOST_DECIMALS + 1) if _has(value, at)), 99)


def _has(value: float, decimals: int) -> bool:
    return abs(round(value, decimals) - value) <= ROUNDING * abs(value)


@dataclasses.dataclass(frozen=True)
class Whole(Kind):
    """A count, a rating or any other number with no fraction.

    It `is_clock` if its numbers are times such as 1345, whose last two digits stay under 60.
    """

    name = "whole"
    is_clock: bool = False

    @classmethod
    def matches(cls, column: Column) -> bool:
        return column.is_whole

    @classmethod
    def fit(cls, column: Column) -> Self:
        values = column.observed
        small = len(values) >= FEWEST_TIMES and values.min() >= 0 and 200 <= values.max() <= 2400
        return cls(
            bool(
                small
                and (values % 100 < 60).all()
                and len(np.unique(values % 100)) >= 12
                and len(np.unique(values)) >= FEWEST_TIMES
            )
        )

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        whole = estimates.round() + 0.0  # Adding zero turns −0 into 0.
        if not self.is_clock:
            return whole
        hours, minutes = np.divmod(whole.clip(0, 2359), 100)
        return 100 * hours + np.where(minutes < 80, minutes.clip(max=59), 100)


@dataclasses.dataclass(frozen=True)
class Boolean(Kind):
    """True and false, yes and no, or 1 and 0."""

    name, sense, has_levels = "boolean", "boolean", True

    @classmethod
    def matches(cls, column: Column) -> bool:
        binary = column.is_whole and (column.observed.min(), column.observed.max()) == (0, 1)
        return column.sense == "boolean" or binary

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        return estimates.round().clip(0, 1) + 0.0

    def described(self, value: float) -> str:
        return {0.0: "false", 1.0: "true"}.get(value, super().described(value))
