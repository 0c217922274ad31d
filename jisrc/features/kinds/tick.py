"""A tick box, whose blank cells are answers and not holes."""

import dataclasses

import numpy as np

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.kinds.categories import level_counts
from jisrc.features.sequence import FEWEST_ROWS
from jisrc.features.spelling.booleans import TRUTHS
from jisrc.features.spelling.cells import HOLES, key

# With fewer blanks than this, a column of one value is a constant that has holes.
LEAST_BLANK = 0.2


@dataclasses.dataclass(frozen=True)
class Tick(Kind):
    """A column that has one mark, such as x, yes or 1, and is often blank. A blank is 0."""

    name, sense, has_levels = "tick", "text", True

    @property
    def converts(self) -> bool:
        return True

    @classmethod
    def matches(cls, column: Column) -> bool:
        count, n_rows = len(column.observed), len(column.numbers)
        if column.sense == "text":
            counts = level_counts(column)
            count, single = sum(counts.values()), len(counts) == 1
        else:
            single = count > 0 and column.observed[0] == 1 and bool((column.observed == 1).all())
        often_blank = n_rows >= FEWEST_ROWS and count <= (1 - LEAST_BLANK) * n_rows
        return single and often_blank and column.name is not None and not column.nested

    def values(self, column: Column) -> np.ndarray:
        if column.sense != "text":
            return np.nan_to_num(column.numbers)
        ticked = [key(name) not in HOLES and TRUTHS.get(key(name), 1) for name in column.texts]
        return np.array([*ticked, 0], float)[np.nan_to_num(column.numbers, nan=-1).astype(int)]

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        return estimates.round().clip(0, 1)

    def described(self, value: float) -> str:
        return "ticked" if value else "blank"

    def __str__(self) -> str:
        return "tick box"
