"""Yes and no, in the words that tables use for them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from jisrc.features.spelling.base import Conventions, Sense
from jisrc.features.spelling.cells import key, number, text

PAIRS = [
    ("false", "true"),
    ("no", "yes"),
    ("f", "t"),
    ("n", "y"),
    ("falsch", "wahr"),
    ("faux", "vrai"),
    ("0", "1"),
]
TRUTHS = {word: float(value) for pair in PAIRS for value, word in enumerate(pair)}
DECIMAL_COMMAS = {f"{value},{zeros}": float(value) for value in (0, 1) for zeros in ("0", "00")}


@dataclasses.dataclass(frozen=True)
class BooleanSpelling:
    """A `Spelling` that reads any of the words, and writes the column's own two cells."""

    sense: ClassVar[Sense] = "boolean"
    cells: tuple[Any, Any] = (False, True)

    def read(self, cell: Any) -> float | None:
        value = TRUTHS.get(word := key(cell), DECIMAL_COMMAS.get(word, number(cell)))
        return value if value in (0, 1) else None

    def write(self, value: float) -> Any:
        return self.cells[int(value > 0.5)]

    def in_text(self, textual: bool) -> Self:
        false, true = map(text, self.cells) if textual else (False, True)
        return type(self)((false, true))

    def remedy(self, cell: Any) -> str:
        return "is neither true nor false"


class BooleanEvidence:
    """The `Evidence` that a column holds booleans."""

    proof = Conventions()

    def __init__(self, cells: Sequence[Any], count: int) -> None:
        self.cells = cells

    @property
    def fits(self) -> bool:
        """The numbers 0 and 1 are left to be read as numbers, and a lone F may mean female."""
        if len(self.cells) > 2 * len(PAIRS):
            return False
        words = set(map(key, self.cells))
        letters = {word for word in words if len(word) == 1 and word.isalpha()}
        paired = not letters or letters in map(set, PAIRS) or len(letters) < len(words)
        return words <= set(TRUTHS) and not words <= {"0", "1"} and paired

    def spelling(self, conventions: Conventions) -> BooleanSpelling:
        """A value that the column lacks is spelled like the other."""
        own = {BooleanSpelling().read(cell): cell for cell in self.cells[::-1]}
        first = own.get(1, own.get(0, True))
        pair: Sequence[Any] = type(first)(0), type(first)(1)
        if isinstance(first, str):
            word = text(first)
            case = str.upper if word.isupper() else str.title if word.istitle() else str
            pair = [*map(case, next((pair for pair in PAIRS if key(word) in pair), "01"))]
        cells = own.get(0, pair[0]), own.get(1, pair[1])
        false, true = (cell if isinstance(cell, str) else np.asarray(cell).item() for cell in cells)
        return BooleanSpelling((false, true))
