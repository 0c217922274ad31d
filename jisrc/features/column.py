"""A column as the kinds see it, whatever file or frame it comes from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Cells(NamedTuple):
    """The first cells of a column."""

    texts: list[str]  # as their author saw them, and "" where blank
    numbers: np.ndarray  # NaN where a cell is missing or is text
    has_numerals: bool  # whether any holds a number, in any country's spelling

    @property
    def distinct(self) -> bool:
        """Whether no cell is repeated."""
        return len(set(self.texts)) == len(self.texts)


class Column(NamedTuple):
    """A column of a table, which may be one of very many.

    So a kind must rule out ordinary numeric columns by the other fields before it calls `cells`.
    """

    name: str | None  # None if the table has no header
    leading: bool  # whether it is the first column that is not blank
    is_index: bool  # whether the file marks it as the table's index
    first_text: Callable[[], str]  # gives its first cell that is not blank, or ""
    cells: Callable[[], Cells]
