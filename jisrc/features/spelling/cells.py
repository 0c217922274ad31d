"""What one cell says by itself: its text, whether it is a hole, and its plain number."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd

# The words that mark a hole, in lower case.
HOLES = frozenset(["", "?", ".", "na", "nan", "nat", "n/a", "#n/a", "<na>", "null"])
WORDS = dict.fromkeys(HOLES, math.nan) | {"true": 1.0, "false": 0.0}


def text(cell: Any) -> str:
    """The cell as its author saw it: 7 and not 7.0, with no space around it."""
    if not isinstance(cell, str):
        if pd.isna(cell) is True:
            return ""
        whole = isinstance(cell, float) and cell.is_integer()
        cell = decoded(cell) if isinstance(cell, bytes) else str(int(cell) if whole else cell)
    return unicodedata.normalize("NFC", cell.strip())


def decoded(cell: bytes) -> str:
    """Decode UTF-8, or spell bytes that are not text, such as a hash, in hexadecimal digits."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()


def key(name: Any) -> str:
    """The form in which names are compared, so that letter case and spacing do not matter."""
    return " ".join(text(name).casefold().split())


def number(cell: Any) -> float | None:
    """The value of a number as Python spells it: NaN for a hole, and None for anything else."""
    # Python would read 309_1 as 3091.
    if isinstance(cell, str) and "_" in cell:
        return None
    try:
        return float(cell)
    except (OverflowError, TypeError, ValueError):
        word = key(cell)
        return number(word.replace("−", "-")) if "−" in word else WORDS.get(word)


def loosely(cell: Any) -> str | float:
    """The form in which categories are compared, so that 1.0 is 1 and "Red." is "red"."""
    value = number(cell)
    if value is not None and abs(value) < 2**53:
        return value
    word = unicodedata.normalize("NFKC", key(cell))
    return word.removesuffix(".") or word


def spell(value: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(float(value)).removesuffix(".0")


def counted(noun: str, examples: Sequence[str]) -> str:
    """Count cells for a message, as in "1 formula (B2)" or "3 formulas (such as B2)"."""
    if len(examples) == 1:
        return f"1 {noun} ({examples[0]})"
    return f"{len(examples):,} {noun}s (such as {examples[0]})"


def plural(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def listed(names: Sequence[Any], most: int = 8) -> str:
    """The first few names in quotes, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (
        ", ".join(repr(name[:40] if isinstance(name, str) else name) for name in names[:most])
        + more
    )
