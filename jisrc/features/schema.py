"""Decide what kind each column of a table is, from its name and its first cells.

To add a kind, write a module in `kinds/` that has the members of `Kind`, and name it in `KINDS`.
"""

from typing import Protocol

from jisrc.features.column import Column
from jisrc.features.kinds import identifier, number


class Kind(Protocol):
    """What a module in `kinds/` defines."""

    def matches(self, column: Column) -> bool:
        """Whether the column is of this kind."""

    def why_left_out(self, column: Column) -> str | None:
        """The rest of a sentence that begins with the column's name, or None for a feature."""


# A column is of the first kind that matches it. The last matches every column.
KINDS: tuple[Kind, ...] = (identifier, number)


def kind_of(column: Column) -> Kind:
    """The column's kind, as one of `KINDS`."""
    return next(kind for kind in KINDS if kind.matches(column))
