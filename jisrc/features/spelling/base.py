"""What all spellings have in common. Each column of an input has one."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

# What a column's cells are read as.
Sense = Literal["number", "boolean", "date", "duration", "text"]


class Conventions(NamedTuple):
    """What settles a column such as 1.234 or 01/02/2024, whose own cells do not."""

    decimal: str | None = None  # the decimal mark
    day_first: bool | None = None
    # Whether semicolons separate the cells, as they do where the comma is a decimal mark.
    semicolons: bool = False

    def otherwise(self, other: "Conventions") -> "Conventions":
        """These conventions, and those of `other` where these say nothing."""
        day_first = other.day_first if self.day_first is None else self.day_first
        return Conventions(self.decimal or other.decimal, day_first, self.semicolons)

    @classmethod
    def common(cls, proofs: Sequence["Conventions"]) -> "Conventions":
        """What some of the columns prove and none contradicts."""
        found = ({proof[field] for proof in proofs} - {None} for field in (0, 1))
        agreed: list[Any] = [values.pop() if len(values) == 1 else None for values in found]
        return cls(*agreed)


class Spelling(Protocol):
    """How one column writes its values. It is a frozen dataclass, so equal ones share work."""

    sense: ClassVar[Sense]

    def read(self, cell: Any) -> float | None:
        """The value of a cell that is no hole, or None if it is not spelled in this way.

        Dates are seconds since 1970, and durations are seconds.
        """

    def write(self, value: float) -> Any:
        """The cell for a value: text if the column's cells are text, or else of their type."""

    def in_text(self, textual: bool) -> Self:
        """The like spelling for a column whose cells must be text, or must be typed."""

    def remedy(self, cell: Any) -> str:
        """The end of a message on a cell that `read` refuses."""


class Evidence(Protocol):
    """What the distinct cells of one column, holes aside, say about its spelling."""

    @property
    def fits(self) -> bool:
        """Whether the column has this sense, though a few of its cells may be faulty."""

    @property
    def proof(self) -> Conventions:
        """The conventions that the cells prove."""

    def spelling(self, conventions: Conventions) -> Spelling:
        """The column's spelling. It raises a `ValueError` if that remains ambiguous."""


DECLARE = "correct it, or declare it with --missing (missing_values= in Python) if it marks a hole"
