"""Categories and other texts, which are compared and not read."""

import dataclasses
from typing import Any, ClassVar, Self

from jisrc.features.spelling.base import Sense
from jisrc.features.spelling.cells import loosely


@dataclasses.dataclass(frozen=True)
class TextSpelling:
    """How a level is written in a column that has no cell of that level."""

    sense: ClassVar[Sense] = "text"
    numbers: bool = False  # whether the cells are typed as numbers
    nested: bool = False  # whether they are lists, dicts or the like

    def read(self, cell: Any) -> None:
        """A text has no value of its own."""

    def write(self, value: Any) -> Any:
        number = loosely(value)
        if not self.numbers or isinstance(number, str):
            return value
        return int(number) if number.is_integer() else number

    def in_text(self, textual: bool) -> Self:
        return dataclasses.replace(self, numbers=self.numbers and not textual)

    def remedy(self, cell: Any) -> str:
        return "is no known level"
