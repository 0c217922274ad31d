"""Numbers as people write them: with either decimal mark, thousands marks, signs and units."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np

from jisrc.features.spelling.base import DECLARE, Conventions, Sense
from jisrc.features.spelling.cells import number, spell, text

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪¢]|CHF|EUR|GBP|USD"
NUMERAL = re.compile(
    r"(?P<limit>[<>≤≥]=?\s?)?(?P<open>\()?(?P<sign>[-+−]?)"
    rf"(?P<prefix>(?:{CURRENCY})\s?)?(?P<late_sign>[-−]?)"
    r"(?P<digits>\d(?:[\d.,'’\s]*[\d.])?|[.,]\d+)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?P<suffix>\s?(?:[%‰]|°[CF]?|{CURRENCY})|\s[^\W\d_][\w/]{{0,7}})?"
    r"(?(open)\)|(?:(?P<minus>-)|(?P<more>\+))?)"
)
# The digits for each decimal mark. India groups thousands as in 12,34,567.
DIGITS = {
    decimal: re.compile(
        rf"(?:[1-9]\d{{0,2}}(?P<mark>[{other}'’\s])(?:\d{{2}}(?P=mark))*(?:\d{{3}}(?P=mark))*\d{{3}}"
        rf"|\d*)(?:[{decimal}](?P<places>\d*))?"
    )
    for decimal, other in (".,", ",.")
}
ONES = str.maketrans("23456789", "1" * 8)
# A column of numbers may have so many distinct words, or a twentieth of its distinct cells.
MOST_STRAYS = 5
# With fewer distinct numbers than this, each often repeated, a word among them is one more level.
FEWEST_BESIDE_WORDS = 10


@dataclasses.dataclass(frozen=True)
class NumberSpelling:
    """A `Spelling` of numbers. A percentage is the number that it shows, so 14% is 14."""

    sense: ClassVar[Sense] = "number"
    typed: bool = True  # whether the cells are numbers, and not text
    decimal: str = "."
    thousands: str = ""
    places: int = 0  # the fewest decimals that any cell shows
    prefix: str = ""
    suffix: str = ""
    negative: str = "-{}"  # how the digits of a negative number are wrapped
    exponent: str = ""  # the letter, if most cells have one
    scale: float = 1.0  # how many of the model's units one of the column's is

    def read(self, cell: Any) -> float | None:
        """A limit such as <0.5 or 90+ is read as that limit."""
        value = self._shown(cell)
        return value and value * self.scale

    def _shown(self, cell: Any) -> float | None:
        plain = self.decimal == "." or not isinstance(cell, str)
        if plain and (value := number(cell)) is not None:
            return value
        if not (parts := NUMERAL.fullmatch(text(cell))):
            return None if "." in text(cell) else number(cell)
        unit, own = (parts["prefix"] or parts["suffix"] or "").strip(), self.unit
        foreign = unit not in ("", own) and (own or unit.isalpha())
        if foreign or not (digits := DIGITS[self.decimal].fullmatch(parts["digits"])):
            return None
        bare = digits[0].replace(digits["mark"] or " ", "").replace(",", ".")
        negative = parts["open"] or parts["minus"] or parts["late_sign"] or parts["sign"].strip("+")
        return float(bare + (parts["exponent"] or "")) * (-1 if negative else 1)

    @property
    def unit(self) -> str:
        return (self.prefix or self.suffix).strip()

    def write(self, value: float) -> Any:
        value = value if self.scale == 1 else float(f"{value / self.scale:.12g}")
        if self.typed:
            return float(value)
        digits = (
            f"{abs(value):.{self.places}{self.exponent}}" if self.exponent else spell(abs(value))
        )
        if not self.exponent and ("e" not in digits or 1e-9 < abs(value) < 1):
            whole, _, places = format(Decimal(digits), ",f").partition(".")
            places = places.ljust(self.places, "0")
            digits = whole.replace(",", self.thousands) + (places and self.decimal + places)
        else:
            digits = digits.replace(".", self.decimal)
        return (self.negative if value < 0 else "{}").replace(
            "{}", self.prefix + digits + self.suffix
        )

    def in_text(self, textual: bool) -> Self:
        return dataclasses.replace(self, typed=not textual)

    def remedy(self, cell: Any) -> str:
        if looks_numeric(cell):
            example = self.in_text(True).write(-1234.5 * self.scale)
            return f"is not written like the column's other numbers, as in {example}; correct it"
        return f"is not a number; {DECLARE}. --kind (kinds=) can also make the column a category"


def looks_numeric(cell: Any) -> bool:
    """Whether a cell holds a number in any country's spelling, with no word after it."""
    if (value := number(cell)) is not None:
        return not math.isnan(value)
    parts = NUMERAL.fullmatch(text(cell))
    return bool(parts and _marks(parts["digits"]) and not (parts["suffix"] or "").strip().isalpha())


def is_limit(cell: Any) -> bool:
    """Whether a cell that was read as a number only bounds its value, as <0.5 does."""
    return isinstance(cell, str) and bool(re.match(r"\s*[<>≤≥]|.*\+\s*$", cell))


def _marks(digits: str) -> str:
    """The decimal marks with which the digits are a number."""
    return "".join(mark for mark, pattern in DIGITS.items() if pattern.fullmatch(digits))


@functools.lru_cache(4096)
def _numeral(shape: str) -> re.Match[str] | None:
    parts = NUMERAL.fullmatch(shape)
    return parts if parts and _marks(parts["digits"]) else None


class NumberEvidence:
    """The `Evidence` that a column holds numbers. `count` is its number of cells, holes aside."""

    def __init__(self, cells: Sequence[Any], count: int) -> None:
        self.texts = [cell.strip() for cell in cells if isinstance(cell, str)]
        # Cells that differ only in their digits are judged once. A leading zero is kept.
        shapes = re.sub(r"(?<=[\d.,])0", "1", "\0".join(self.texts).translate(ONES)).split("\0")
        self.shapes = collections.Counter(shapes if self.texts else ())
        self.numerals = {shape: parts for shape in self.shapes if (parts := _numeral(shape))}
        self.n_typed = sum(number(cell) is not None for cell in cells if not isinstance(cell, str))
        self.n_distinct, self.count = len(cells), count
        self.prefix, self.suffix = self.commonest("prefix"), self.commonest("suffix")

    def commonest(self, part: str) -> str:
        counts = collections.Counter[str]()
        for shape, parts in self.numerals.items():
            counts[parts[part] or ""] += self.shapes[shape]
        # A sign such as % marks the column even if some cells lack it, but a word does not.
        signs = [found for found in counts if found and not found.strip().isalpha()]
        return max(signs or counts, key=counts.__getitem__, default="")

    @functools.cached_property
    def n_words(self) -> int:
        """How many of the distinct cells are no numbers in the column's unit."""
        units = {"", self.suffix.strip()}
        numerals = sum(
            self.shapes[shape]
            for shape, parts in self.numerals.items()
            if (unit := (parts["suffix"] or "").strip()) in units or not unit.isalpha()
        )
        infinite = sum(
            count
            for shape, count in self.shapes.items()
            if "inf" in shape.lower()[:4] and number(shape)
        )
        return self.n_distinct - self.n_typed - numerals - infinite

    @property
    def fits(self) -> bool:
        """Codes with leading zeros, or with more digits than a float holds, stay text."""
        if any(re.fullmatch(r"0\d+|\d{17,}", shape) for shape in self.numerals):
            return False
        limits = sum(self.shapes[shape] for shape in self.numerals if is_limit(shape))
        numbers = self.n_distinct - self.n_words - limits
        repeated = numbers < FEWEST_BESIDE_WORDS and self.count >= 3 * self.n_distinct
        few = self.n_words <= max(MOST_STRAYS, numbers // 20)
        few = few and not (repeated and self.n_words + limits)
        return few and numbers >= max(self.n_words, limits, 1)

    @functools.cached_property
    def proof(self) -> Conventions:
        """The decimal mark that more of the cells need."""
        needs = collections.Counter[str]()
        for shape, parts in self.numerals.items():
            needs[_marks(parts["digits"])] += self.shapes[shape]
        return Conventions(max(".,", key=needs.__getitem__) if needs["."] + needs[","] else None)

    def spelling(self, conventions: Conventions) -> NumberSpelling:
        decimal = self.proof.decimal or conventions.decimal or self.unproven(conventions)
        found = [DIGITS[decimal].fullmatch(parts["digits"]) for parts in self.numerals.values()]
        digits = [each for each in found if each]
        thousands = max((each["mark"] or "" for each in digits), default="")
        places = min((len(each["places"] or "") for each in digits), default=0)
        typed = self.n_typed >= len(self.texts)
        every = self.numerals.values()
        negative = "({})" if any(parts["open"] for parts in every) else "-{}"
        negative = "{}-" if any(parts["minus"] for parts in every) else negative
        letters = [parts["exponent"][0] for parts in every if parts["exponent"]]
        exponent = letters[0] if letters and len(letters) == len(every) and places else ""
        return NumberSpelling(
            typed, decimal, thousands, places, self.prefix, self.suffix, negative, exponent
        )

    def unproven(self, conventions: Conventions) -> str:
        """The decimal mark where each point or comma has three digits after it.

        If all cells have one, the two readings differ only by a unit. Otherwise they are the
        English readings, unless semicolons or cells such as 987 beside 1.937 cast doubt on those.
        """
        digits = [parts["digits"] for cell in self.texts if (parts := NUMERAL.fullmatch(cell))]
        marked = [each for each in digits if "." in each or "," in each]
        bare = [float(each) for each in digits if each.isdigit() and float(each)]
        if (
            marked
            and bare
            and (conventions.semicolons or ("." in marked[0] and np.median(bare) >= 100))
        ):
            whole = re.sub("[.,]", "", marked[0])
            raise ValueError(
                f"{marked[0]!r} could be {whole} or {marked[0].replace(',', '.')}; name the "
                "decimal mark with --decimal , or --decimal . (in Python, convert it to numbers)"
            )
        return "."
