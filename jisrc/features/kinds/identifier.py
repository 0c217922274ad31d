"""A column that names the rows, and would let a model learn them by heart."""

import re

import numpy as np

from jisrc.features.column import Column

# Names that mark an identifier even if it repeats, and names that do so only if it does not.
PLAIN_ID = re.compile(r"(?i:(.*[\W_])?id|unnamed: 0|__index_level_\d__)|.*[a-z]I[Dd]")
POSSIBLE_ID = re.compile(r"(?i)index|row|no\.?|nr\.?|#|")
# Fewer consecutive numbers than this may be chance.
SHORTEST_COUNT = 10


def matches(column: Column) -> bool:
    """An index, a column named like an identifier, or a leading one of distinct texts or counts."""
    name, named = column.name or "", column.name is not None
    plain, possible = (named and kind.fullmatch(name) for kind in (PLAIN_ID, POSSIBLE_ID))
    if column.is_index or not (plain or possible or column.leading):
        return column.is_index
    texts, numbers, has_numerals = cells = column.cells()
    counts = named and len(texts) >= SHORTEST_COUNT and (np.diff(numbers) == 1).all()
    unique = all(texts) and cells.distinct and (possible or counts or not has_numerals)
    whole = not (np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any()
    return any(texts) and whole and bool(plain or unique)


def why_left_out(column: Column) -> str:
    """An identifier that repeats probably names subjects, whose rows belong in one fold."""
    advice = "" if column.cells().distinct else " If rows share a subject, name it with --groups."
    return f"names the rows, and is no feature.{advice}"
