"""The kind of each column of a table: inferred from the training rows, and kept for new ones.

To add a kind, subclass `kinds.base.Kind`, and name it in `KINDS`.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.kinds.categories import Category, Ordered
from jisrc.features.kinds.identifier import Identifier, may_be_data
from jisrc.features.kinds.numbers import Boolean, Continuous, Whole
from jisrc.features.kinds.text import Empty, Text
from jisrc.features.kinds.tick import Tick
from jisrc.features.kinds.times import Date, Duration
from jisrc.features.parsing import Parser
from jisrc.features.sequence import is_sorted
from jisrc.features.settling import PLAIN, Request
from jisrc.features.spelling.base import Conventions, Sense, Spelling
from jisrc.features.spelling.cells import listed, text

# A column is of the first kind that matches it.
KINDS: tuple[type[Kind], ...] = (
    *(Empty, Identifier, Tick, Boolean, Whole, Continuous),
    *(Date, Duration, Ordered, Category, Text),
)
BY_NAME = {kind.name: kind for kind in KINDS}
# So many shuffled counts in one table are rankings, and not identifiers.
FEWEST_RANKINGS = 3
# An assay has at least so many columns. It is a rule of thumb.
FEWEST_IN_ASSAY = 48

# A kind's name, or the levels of an ordered category, for some of the columns' positions.
Overrides = Mapping[int, str | Sequence[Any]]


class Field(NamedTuple):
    """What a schema knows of one column."""

    kind: Kind
    spelling: Spelling | None = None  # of the training cells
    given: bool = False  # whether the user gave the kind


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """The kinds of a table's columns. `kinds` gives each column's by name.

    Attributes
    ----------
    names : tuple of str or None
        The columns' names, or None for an array.
    fields : tuple
        The distinct kinds, each with what it has learned and with its training spelling.
    of_column : array of shape (n_columns,)
        The position of each column's field.
    sizes : array of shape (n_columns,)
        The typical size of each column's numbers, which tells a fraction from a percentage.
    conventions : tuple
        The training table's decimal mark and order of day and month. They settle new cells such
        as 1.234 and 01/02/2024 if nothing else does.
    """

    names: tuple[str, ...] | None
    fields: tuple[Field, ...]
    of_column: np.ndarray
    sizes: np.ndarray
    conventions: Conventions

    @classmethod
    def of(
        cls,
        names: Sequence[str] | None,
        fields: Iterable[Field],
        sizes: np.ndarray,
        conventions: Conventions,
    ) -> "Schema":
        """From each column's field."""
        places: dict[Field, int] = {}
        of_column = np.array([places.setdefault(field, len(places)) for field in fields], int)
        return cls(
            None if names is None else tuple(names), tuple(places), of_column, sizes, conventions
        )

    @classmethod
    def of_numbers(cls, count: int, names: Sequence[str] | None = None) -> "Schema":
        """With so many columns that are given as continuous."""
        fields, titles = (
            (Field(Continuous(), PLAIN, True),),
            None if names is None else tuple(names),
        )
        return cls(titles, fields, np.zeros(count, int), np.full(count, np.nan), Conventions())

    @property
    def distinct(self) -> list[Kind]:
        return [field.kind for field in self.fields]

    @functools.cached_property
    def given(self) -> np.ndarray:
        """Whether the user gave each column's kind."""
        return np.array([field.given for field in self.fields])[self.of_column]

    def __len__(self) -> int:
        return len(self.of_column)

    def __getitem__(self, place: int | np.integer) -> Kind:
        return self.fields[self.of_column[place]].kind

    def __repr__(self) -> str:
        return f"Schema({listed([f'{self.title(at)}: {self[at]}' for at in range(len(self))])})"

    @property
    def kinds(self) -> dict[str | int, str]:
        """The name of each column's kind, as the parameter `kinds` takes it."""
        return {self.title(place): self[place].name for place in range(len(self))}

    def title(self, place: int | np.integer) -> str | int:
        """A column's name, or its position if it has none."""
        return int(place) if self.names is None else self.names[place]

    def where(self, *kinds: type[Kind]) -> np.ndarray:
        """Whether each column is of one of these kinds."""
        return np.array([isinstance(kind, kinds) for kind in self.distinct])[self.of_column]

    @functools.cached_property
    def usable(self) -> np.ndarray:
        """Whether each column's kind lets it be a feature."""
        return np.array([not kind.why_left_out for kind in self.distinct])[self.of_column]

    @functools.cached_property
    def has_levels(self) -> np.ndarray:
        """Whether each column is a category, a boolean or a tick box."""
        return np.array([kind.has_levels for kind in self.distinct])[self.of_column]

    @property
    def is_measured(self) -> bool:
        """Whether nine tenths of the usable columns are continuous."""
        return bool(self.where(Continuous).sum() >= 0.9 * self.usable.sum())

    @property
    def is_assay(self) -> bool:
        """Whether they are also many, so that their covariance tells more than any ramps do."""
        return self.is_measured and bool(self.usable.sum() >= FEWEST_IN_ASSAY)

    def groups(self) -> Iterator[tuple[Kind, np.ndarray]]:
        """Each distinct kind, with the positions of its columns."""
        return (
            (kind, np.flatnonzero(self.of_column == at)) for at, kind in enumerate(self.distinct)
        )

    def take(self, places: list[int]) -> "Schema":
        """With only these columns."""
        names = self.names and [self.names[at] for at in places]
        fields = map(self.fields.__getitem__, self.of_column[places].tolist())
        return Schema.of(names, fields, self.sizes[places], self.conventions)

    def requests(self, codes: Sequence[Collection[Any]]) -> list[Request]:
        """How a parser is to read new rows, given each column's `codes` for a hole."""
        titles: Sequence[str | int] = self.names or range(len(self))
        columns = (
            titles,
            self.of_column.tolist(),
            codes,
            self.sizes.tolist(),
        )
        return [
            Request(title, self.fields[at].kind.sense, own, self.fields[at].spelling, size)
            for title, at, own, size in zip(*columns, strict=True)
        ]

    def values(self, parser: Parser, numbers: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The values of the rows that `parser.parse` has turned into `numbers`, which it changes.

        The parser has read the columns at `places`, and all others get NaN.
        """
        converting = np.array([kind.converts for kind in self.distinct])[self.of_column[places]]
        for at in np.flatnonzero(converting).tolist():
            numbers[:, at] = self[places[at]].values(parser.column(at, numbers[:, at]))
        if np.array_equal(places, np.arange(len(self))):
            return numbers
        values = np.full((len(numbers), len(self)), np.nan)
        values[:, places] = numbers
        return values

    def remarks(self, parser: Parser, places: np.ndarray) -> Iterator[str]:
        """Sentences on the unseen categories and the detection limits that `parser` has read."""
        unseen = {at: sorted(cells) for at, cells in parser.strays.items()}
        for at, texts in parser.texts.items():
            if not isinstance(self[places[at]], Category):
                continue
            values = self[places[at]].values(parser.column(at, np.arange(len(texts))))
            unseen[at] = [
                name
                for name, own in texts.items()
                if own in parser.seen[at] and np.isinf(values[own])
            ]
        for at in filter(unseen.get, sorted(unseen)):
            yield (
                f"Column {self.title(places[at])!r} has {listed(unseen[at])}, which is none "
                "of its known levels. Such a cell counts as missing, and is left as it is."
            )
        for at, spelling in enumerate(parser.spellings):
            if spelling is not PLAIN and (scale := getattr(spelling, "scale", 1)) != 1:
                now, then = ("fractions", "percentages")[:: 1 if scale > 1 else -1]
                title = self.title(places[at])
                yield f"Column {title!r} is read as {now}, and converted to {then} as in training."
        for at, cells in parser.limits.items():
            yield (
                f"Column {self.title(places[at])!r} has detection limits or caps, such as "
                f"{min(cells)!r}. Each is read as the limit itself, and left as it is. Do not "
                "empty those cells, as their fills would lie on the wrong side of the limit."
            )


class Typed(NamedTuple):
    """Rows as the values of their columns' kinds, which the estimators take in place of a table."""

    schema: Schema
    values: np.ndarray
    named: bool = True  # whether the schema's names came from a header

    def take(self, rows: Any) -> "Typed":
        """Some of the rows."""
        return self._replace(values=self.values[rows])


def sense_of(override: str | Sequence[Any] | None) -> Sense | None:
    """What a column with this override is read as. It raises if that names no kind."""
    if not isinstance(override, str):
        return None if override is None else Ordered.sense
    if override not in BY_NAME:
        raise ValueError(f"{override!r} is no kind of column; choose from {listed([*BY_NAME], 12)}")
    return BY_NAME[override].sense


def infer_kind(column: Column, override: str | Sequence[Any] | None = None) -> Kind:
    """The kind that the user gave, or else the first that matches."""
    if override is None:
        return next(kind for kind in KINDS if kind.matches(column)).fit(column)
    if not isinstance(override, str):
        return Ordered(tuple(map(text, override)))
    empty = BY_NAME[override].sense != "number" and not len(column.observed)
    return Empty() if empty else BY_NAME[override].fit(column)


def infer_schema(
    parser: Parser,
    columns: Sequence[Column],
    overrides: Overrides,
    in_file: bool = False,
    rows_are_named: bool = False,
) -> Schema:
    """The schema of a training table.

    Distinct numbers whose name suggests no identifier are data in three cases: the user has said
    which column names the rows, the table has nothing else, or it has several in no order.
    """
    kinds = [infer_kind(column, overrides.get(place)) for place, column in enumerate(columns)]
    counts = [
        place
        for place, kind in enumerate(kinds)
        if isinstance(kind, Identifier) and place not in overrides and may_be_data(columns[place])
    ]
    if not rows_are_named and not all(kind.why_left_out for kind in kinds):
        counts = [place for place in counts if not is_sorted(columns[place].observed)]
        counts *= len(counts) >= FEWEST_RANKINGS
    for place in counts:
        kinds[place] = Whole()
    fields = []
    for place, (kind, column, spelling) in enumerate(
        zip(kinds, columns, parser.spellings, strict=True)
    ):
        # In Python a column of numbers with no value is filled with 0, so that a pipeline runs on.
        kind = Empty() if in_file and not len(column.observed) else kind
        suits = spelling.sense == kind.sense or isinstance(kind, Boolean)
        fields.append(
            Field(kind, spelling if suits and not kind.why_left_out else None, place in overrides)
        )
    titles = [request.title for request in parser.requests]
    names = [*map(str, titles)] if in_file or isinstance(titles[0], str) else None
    sizes = np.array([_typical_size(column) for column in columns])
    return Schema.of(names, fields, sizes, parser.conventions._replace(semicolons=False))


def _typical_size(column: Column) -> float:
    """The median size of the first numbers that are not zero."""
    sizes = sorted(filter(None, map(abs, column.observed[:200].tolist())))
    return sizes[len(sizes) // 2] if sizes and column.sense == "number" else np.nan
