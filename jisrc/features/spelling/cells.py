"""What a table's cell means: a number, a missing value or text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

# The words that stand for a number or for a missing value, in lower case.
WORDS = dict.fromkeys(["", "?", "na", "nan", "n/a", "#n/a", "null"], math.nan)
WORDS |= {"true": 1.0, "false": 0.0}
# This matches a number whose comma cannot be a mark between thousands.
DECIMAL_COMMA = re.compile(r"[-+−]?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")
NUMBER_LIKE = re.compile(r"[-+−(]?\d[\d.,\s']*([eE][-+]?\d+)?[-)%]?")
# This matches the start of a date, a time or a duration, as it is typed or as Python prints it.
DATE_LIKE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?/\d\d?/\d\d|(-?\d+ days?,? \+?)?\d\d?:\d\d")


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


def number(cell: Any, comma: bool = False) -> float | None:
    """The cell's value, which is NaN if it is missing and None if it is not a number.

    If `comma` says that the table has decimal commas, a cell with a point is not a number.
    """
    if isinstance(cell, str):
        # Python would read 309_1 as 3091.
        if "_" in cell or (comma and "." in cell):
            return None
        cell = cell.replace(",", ".") if comma else cell
    try:
        return float(cell)
    except (TypeError, ValueError):
        word = key(cell)
        return number(word.replace("−", "-")) if "−" in word else WORDS.get(word)


def looks_numeric(cell: Any) -> bool:
    """Whether a cell holds a number in any country's spelling."""
    value = number(cell)
    return bool(NUMBER_LIKE.fullmatch(text(cell))) if value is None else not math.isnan(value)


def has_dates(cells: Iterable[Any]) -> bool:
    """Whether all the cells that are neither numbers nor missing are dates or times."""
    return all(DATE_LIKE.match(text(cell)) for cell in cells if number(cell) is None)


def has_decimal_commas(cells: Iterable[Any]) -> bool:
    """Whether more cells prove a decimal comma than have a decimal point."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    points = sum("." in cell and number(cell) is not None for cell in texts)
    return sum(bool(DECIMAL_COMMA.fullmatch(cell)) for cell in texts) > points


def counted(noun: str, examples: Sequence[str]) -> str:
    """Count cells for a message, as in "1 formula (B2)" or "3 formulas (such as B2)"."""
    if len(examples) == 1:
        return f"1 {noun} ({examples[0]})"
    return f"{len(examples):,} {noun}s (such as {examples[0]})"


def spell(value: float, comma: bool) -> str:
    """A filled-in number as the shortest text that reads back as the same number."""
    return repr(float(value)).removesuffix(".0").replace(".", "," if comma else ".")
