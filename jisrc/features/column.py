"""A column as the kinds see it, whatever file or frame it comes from."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jisrc.features.spelling.base import Sense


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """A column whose cells have been read.

    Attributes:
        name: It is None if the table has no header.
        sense: What its cells were read as.
        numbers: A value for each row, or NaN for a hole. For text it is a position in `texts`.
        texts: Its distinct texts. Words such as NA are among them, since they may be categories.
        declared: Whether its type says that the texts are categories, and lists them.
        ordered: Whether that type also says that they are in order.
        nested: Whether its cells are lists, dicts or the like.
        leading: Whether it is the first column that has a value.
        is_index: Whether the file marks it as the table's index.
        marks: The words that mark holes in the table's columns of numbers, in lower case.
    """

    name: str | None
    sense: Sense
    numbers: np.ndarray
    texts: Sequence[str] = ()
    declared: bool = False
    ordered: bool = False
    nested: bool = False
    leading: bool = False
    is_index: bool = False
    marks: frozenset[str] = frozenset()

    @functools.cached_property
    def observed(self) -> np.ndarray:
        """The `numbers` that are no holes, in the rows' order."""
        return self.numbers[np.isfinite(self.numbers)]

    @functools.cached_property
    def is_whole(self) -> bool:
        """Whether it has numbers, and none has a fraction."""
        first, every = self.observed[:4].tolist(), self.observed
        whole = bool(first) and all(map(float.is_integer, first)) and not (every % 1).any()
        return self.sense == "number" and whole

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How often each of the `texts` occurs."""
        return np.bincount(self.observed.astype(int), minlength=len(self.texts))
