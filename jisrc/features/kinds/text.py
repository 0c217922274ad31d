"""Columns that are left alone because nothing can be learned from them."""

import dataclasses

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.kinds.categories import level_counts


@dataclasses.dataclass(frozen=True)
class Text(Kind):
    """Names, remarks and other texts that are too varied to be categories."""

    name, sense, why_left_out = "text", "text", "it holds free text"


@dataclasses.dataclass(frozen=True)
class Empty(Kind):
    """A column that has no value, and whose type does not say that it is for numbers."""

    name, sense, why_left_out = "empty", "text", "it has no values"

    @classmethod
    def matches(cls, column: Column) -> bool:
        return column.sense == "text" and not any(level_counts(column).values())
