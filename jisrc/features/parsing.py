"""Turn the cells of one input into numbers, and numbers back into cells that are spelled alike."""

import collections
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jisrc.features.column import Column
from jisrc.features.names import names_a_postcode
from jisrc.features.settling import PLAIN, Request, Sample, could_be_a_date, factorise, is_hole
from jisrc.features.spelling.base import Conventions, Spelling
from jisrc.features.spelling.cells import key, loosely, text
from jisrc.features.spelling.numbers import is_limit
from jisrc.features.spelling.texts import TextSpelling

# A cell that is there and cannot be used, such as an unseen category, has this value.
UNKNOWN = math.inf


class CellError(ValueError):
    """A cell that cannot be read. `row` is its label in the frame's index."""

    def __init__(self, row: Any, name: Any, cell: Any, remedy: str) -> None:
        super().__init__(f"row {row}, column {name!r}: {text(cell)[:40]!r} {remedy}")


class Parser:
    """It settles each column's spelling from the `sample` rows, and then reads any rows.

    `textual` says whether all cells of the input are text, or none, or is None for a frame.

    Attributes:
        spellings: Each column's spelling.
        conventions: Those that were given, or else proven by the sample, or else `usual`.
        texts: For each column of text, the position of each distinct text that has been read.
        seen: The same positions, less those of categories that a type lists and no row has had.
        marks: The words that have marked holes in the other columns, in lower case.
        limits: For each column, the cells such as <0.5 that have been read as their limits.
        strays: For each column of booleans, the other cells that it has had.
    """

    def __init__(
        self,
        sample: pd.DataFrame,
        requests: Sequence[Request],
        given: Conventions,
        usual: Conventions,
        textual: bool | None = None,
    ) -> None:
        self.requests, self.dtypes = requests, list(sample.dtypes)
        self.spellings: list[Spelling] = [PLAIN] * len(requests)
        self.texts, self.cells = dict[int, dict[str, int]](), dict[int, dict[str, Any]]()
        self.marks, self.seen = set[str](), collections.defaultdict[int, set](set)
        self.limits = collections.defaultdict[int, set[str]](set)
        self.strays = collections.defaultdict[int, set[str]](set)
        samples = {at: Sample(sample.iloc[:, at], requests[at]) for at in self._doubtful(sample)}
        proofs = [own.evidence.proof for own in samples.values() if own.evidence]
        self.conventions = given.otherwise(Conventions.common(proofs)).otherwise(usual)
        for place, own in samples.items():
            try:
                self.spellings[place] = own.spelling(self.conventions, textual)
            except ValueError as error:
                raise ValueError(f"column {requests[place].title!r}: {error}") from None
            if self.spellings[place].sense == "text":
                self._note_texts(place, own.every)

    def _doubtful(self, sample: pd.DataFrame) -> list[int]:
        """The columns that are not simply typed numbers."""
        numeric, first = _numeric(sample), np.zeros(len(self.requests))
        if numeric.any() and any(request.sense is None for request in self.requests):
            first[numeric] = np.fmax.reduce(_floats(sample[:64], numeric), initial=0)

        def is_plain(place: int, request: Request) -> bool:
            if request.sense is None:
                return not could_be_a_date(request.name, first[place]) and not names_a_postcode(
                    request.name
                )
            return request.sense in ("number", "boolean") and request.usual in (None, PLAIN)

        return [
            at
            for at, request in enumerate(self.requests)
            if not (numeric[at] and is_plain(at, request))
        ]

    def _note_texts(self, place: int, cells: list) -> None:
        """Note how the column spells its texts. A type's own categories keep their order."""
        if declared := isinstance(self.dtypes[place], pd.CategoricalDtype):
            cells = list(self.dtypes[place].categories)
        self.cells[place] = {text(cell): cell for cell in reversed(cells)}
        names = dict.fromkeys(map(text, cells)) if declared else {}
        self.texts[place] = {name: position for position, name in enumerate(names)}

    def parse(self, frame: pd.DataFrame) -> np.ndarray:
        """A float for each cell: NaN for a hole, and for text its position in `texts`.

        It raises a `CellError` for an infinity, and for a cell that breaks its column's spelling.
        """
        groups, typed = collections.defaultdict[tuple, list[int]](list), _numeric(frame).tolist()
        for place, request in enumerate(self.requests):
            plain = typed[place] and self.spellings[place] is PLAIN
            groups[None if plain else self.spellings[place], tuple(request.codes)].append(place)
        numbers, faults = np.empty(frame.shape), np.zeros(frame.shape, bool)
        for (own, codes), places in groups.items():
            if isinstance(own, TextSpelling):
                for place in places:
                    numbers[:, place] = self._positions(place, frame.iloc[:, place], codes)
                continue
            at = slice(None) if len(places) == frame.shape[1] else places
            block = _floats(frame, at) if own is None else self._values(own, frame, places, codes)
            numbers[:, at] = block = _without(codes, block, own or PLAIN)
            faults[:, at] = np.isinf(block) & ((own or PLAIN).sense != "boolean")
        if faults.any():
            raise self._fault(frame, faults)
        return numbers

    def _positions(self, place: int, cells: pd.Series, codes: Collection[Any]) -> np.ndarray:
        (positions, distinct), known = factorise(cells), self.texts[place]
        hidden = {"", *map(loosely, codes)}
        found = [
            np.nan
            if not name or (codes and loosely(name) in hidden)
            else known.setdefault(name, len(known))
            for name in map(text, distinct)
        ]
        self.seen[place].update(found)
        return np.array([*found, np.nan])[positions]

    def _values(
        self, spelling: Spelling, frame: pd.DataFrame, places: list[int], codes: Collection[Any]
    ) -> np.ndarray:
        """Read each distinct cell of some columns once."""
        block = frame.iloc[:, places].to_numpy(object)
        (positions, distinct), hidden = factorise(block.ravel()), {*map(loosely, codes)}
        positions, values = positions.reshape(block.shape), np.full(len(distinct) + 1, np.nan)
        for at, cell in enumerate(distinct):
            value = None if hidden and loosely(cell) in hidden else spelling.read(cell)
            if value is None or value != value:
                if is_hole(cell, hidden):
                    self.marks.add(key(cell))
                    continue
                value = UNKNOWN
            values[at] = value
        notes = self.strays if spelling.sense == "boolean" else self.limits
        noted = (
            np.isinf(values) if notes is self.strays else np.array([*map(is_limit, distinct), 0])
        )
        for row, column in np.argwhere((noted & ~np.isnan(values))[positions]):
            notes[places[column]].add(text(block[row, column]))
        return values[positions]

    def _fault(self, frame: pd.DataFrame, faults: np.ndarray) -> CellError:
        row, place = np.argwhere(faults)[0].tolist()
        cell, spelling = frame.iat[row, place], self.spellings[place]
        remedy = spelling.remedy(cell)
        if spelling.read(cell) is not None:
            remedy = "is infinite; empty the cell if infinity marks a hole"
        elif faults[row].sum() > max(1, (len(self.requests) - len(self.texts)) / 4):
            remedy = "is not a number; if the row holds units or headings, remove it"
        return CellError(frame.index[row], self.requests[place].title, cell, remedy)

    def columns(self, numbers: np.ndarray, index: Collection[int] = ()) -> list[Column]:
        """The columns of what `parse` gave. `index` has the positions of the table's index."""
        leading, marks = np.argmax(~np.isnan(numbers).all(axis=0)), frozenset(self.marks)
        return [
            self.column(place, own, leading=place == leading, is_index=place in index, marks=marks)
            for place, own in enumerate(numbers.T)
        ]

    def column(self, place: int, numbers: np.ndarray, **facts: Any) -> Column:
        """One column, given its `numbers` from `parse`."""
        spelling, dtype = self.spellings[place], self.dtypes[place]
        declared = isinstance(dtype, pd.CategoricalDtype)
        facts |= {"declared": declared, "ordered": declared and bool(dtype.ordered)}
        nested = isinstance(spelling, TextSpelling) and spelling.nested
        name, texts = self.requests[place].name, list(self.texts.get(place, ()))
        return Column(name, spelling.sense, numbers, texts, nested=nested, **facts)

    def write(self, place: int, value: Any) -> Any:
        """The cell for a number, or for a category's text, as this input's column spells it."""
        if (cells := self.cells.get(place)) is None:
            return self.spellings[place].write(value)
        if value not in cells:
            alike = (cell for cell in cells.values() if loosely(cell) == loosely(value))
            cells[value] = next(alike, self.spellings[place].write(value))
        return cells[value].strip() if isinstance(cells[value], str) else cells[value]


def _without(codes: Collection[Any], values: np.ndarray, spelling: Spelling) -> np.ndarray:
    """The values with NaN for each of the `codes`, however it is spelled, also in float32."""
    if not codes or spelling.sense == "boolean":
        return values
    found = np.array([spelling.read(code) for code in codes], float)
    with np.errstate(over="ignore"):
        return np.where(np.isin(values, [found, found.astype(np.float32)]), np.nan, values)


def _numeric(frame: pd.DataFrame) -> np.ndarray:
    """Whether each column is typed as real numbers."""
    return np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)


def _floats(frame: pd.DataFrame, places: Any) -> np.ndarray:
    part = frame.iloc[:, places]
    masked = not all(isinstance(dtype, np.dtype) for dtype in set(part.dtypes))
    return part.to_numpy(float, na_value=np.nan) if masked else part.to_numpy(float)
