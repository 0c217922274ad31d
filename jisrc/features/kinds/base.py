"""What every kind of column has."""

import dataclasses
from typing import ClassVar, Self

import numpy as np

from jisrc.features.column import Column
from jisrc.features.spelling.base import Sense


@dataclasses.dataclass(frozen=True)
class Kind:
    """A kind of column. Its fields are what it has learned from the training rows.

    A cell's *value* is a float: the number, the seconds of a date, or the position of a category.
    It is NaN for a hole, and infinite for a cell that is there but cannot be used.
    """

    # What users call it, in `kinds=`, in `--kind` and in messages.
    name: ClassVar[str]
    # What its cells are read as.
    sense: ClassVar[Sense] = "number"
    # Why such a column is no feature, or None if it is one.
    why_left_out: ClassVar[str | None] = None
    # Whether its values stand for a few levels, each of which can have a probability.
    has_levels: ClassVar[bool] = False

    @property
    def converts(self) -> bool:
        """Whether `values` gives something else than the column's numbers."""
        return False

    @classmethod
    def matches(cls, column: Column) -> bool:
        """Whether a training column is of this kind. Tables can be wide, so it must be quick."""
        return column.sense == cls.sense

    @classmethod
    def fit(cls, column: Column) -> Self:
        """The kind as it is for this training column."""
        return cls()

    def values(self, column: Column) -> np.ndarray:
        """The values of a column that has been read."""
        return column.numbers

    def indicators(self, values: np.ndarray, most: int, fewest: int) -> np.ndarray:
        """At most so many values that each get an indicator. With none, the value is used.

        Beyond the ten commonest, a value needs the `fewest` rows.
        """
        return np.zeros(0, int)

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        """The values that the column can hold which are nearest to the `estimates`."""
        return estimates

    def shown(self, value: float, rounded: bool) -> float | str:
        """The number or the text of a cell with this value, `rounded` as the training cells are."""
        return value

    def described(self, value: float) -> str:
        """A value as a page or a message shows it."""
        return f"{value:.10g}" if abs(value) >= 1e5 else f"{value:.6g}"

    def __str__(self) -> str:
        return self.name
