"""A column of numbers, which is a feature as it stands."""

from jisrc.features.column import Column


def matches(column: Column) -> bool:
    """Any column that is of no other kind. A cell that is no number is reported when it is read."""
    return True


def why_left_out(column: Column) -> None:
    """It is never left out."""
