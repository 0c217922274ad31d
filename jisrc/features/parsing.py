"""Turn the cells of one input into numbers, and numbers back into cells that are spelled alike."""

import collections
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.column import Column
from jisrc.features.names import names_a_postcode, names_an_identifier
from jisrc.features.spelling.base import Conventions, Evidence, Sense, Spelling
from jisrc.features.spelling.booleans import BooleanEvidence
from jisrc.features.spelling.cells import HOLES, key, loosely, number, text
from jisrc.features.spelling.dates import DateEvidence
from jisrc.features.spelling.durations import DurationEvidence
from jisrc.features.spelling.numbers import NumberEvidence, NumberSpelling, is_limit

# A column has the first sense whose evidence fits it, and is text if none does.
EVIDENCE: dict[str, Callable[[Sequence[Any], int], Evidence]] = {
    "boolean": BooleanEvidence,
    "number": NumberEvidence,
    "duration": DurationEvidence,
    "date": DateEvidence,
}
# A cell that is there and cannot be used, such as an unseen category, has this value.
UNKNOWN = math.inf
PLAIN = NumberSpelling()


class Request(NamedTuple):
    """What is known of a column before its cells are read."""

    title: str | int  # its name, or else what messages call it
    sense: Sense | None = None  # None if the cells are to show it
    codes: Collection[Any] = ()  # what the user has declared to mark a hole

    @property
    def name(self) -> str | None:
        return self.title if isinstance(self.title, str) else None


class CellError(ValueError):
    """A cell that cannot be read. `row` is its label in the frame's index."""

    def __init__(self, row: Any, name: Any, cell: Any, remedy: str) -> None:
        super().__init__(f"row {row}, column {name!r}: {text(cell)[:40]!r} {remedy}")


class Parser:
    """It settles each column's spelling from the `sample` rows, and then reads any rows.

    Attributes:
        spellings: Each column's spelling, or None for text.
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
    ) -> None:
        self.requests, self.dtypes = requests, list(sample.dtypes)
        self.spellings: list[Spelling | None] = [PLAIN] * len(requests)
        self.texts, self.cells = dict[int, dict[str, int]](), dict[int, dict[str, Any]]()
        self.marks = set[str]()
        self.limits, self.strays, self.seen = (
            collections.defaultdict[int, set](set) for _ in "123"
        )
        found = {place: self._evidence(place, sample) for place in self._doubtful(sample)}
        proven = Conventions.common([each.proof for each in found.values() if each])
        self.conventions = given.otherwise(proven).otherwise(usual)
        for place, evidence in found.items():
            try:
                self.spellings[place] = evidence.spelling(self.conventions) if evidence else None
            except ValueError as error:
                raise ValueError(f"column {requests[place].title!r}: {error}") from None

    def _doubtful(self, sample: pd.DataFrame) -> list[int]:
        """The columns that are not simply typed numbers. Those may be dates, as 20240131 is."""
        numeric, first = _numeric(sample), np.zeros(len(self.requests))
        if numeric.any() and any(request.sense is None for request in self.requests):
            first[numeric] = np.fmax.reduce(_floats(sample[:64], numeric), initial=0)
        return [
            place
            for place, request in enumerate(self.requests)
            if not numeric[place]
            or request.sense not in (None, "number", "boolean")
            or (
                not request.sense
                and (_could_be_dates(first[place]) or names_a_postcode(request.name))
            )
        ]

    def _evidence(self, place: int, sample: pd.DataFrame) -> Evidence | None:
        """The evidence for the column's sense, or None if that is text."""
        (_, sense, codes), name = self.requests[place], self.requests[place].name
        series = sample.iloc[:, place]
        positions, every = _factorise(series.array)
        hidden = {*map(loosely, codes)}
        kept = [not _is_hole(cell, hidden) for cell in every]
        cells = [cell for cell, keep in zip(every, kept, strict=True) if keep]
        count = int(np.array([*kept, False])[positions].sum())
        declared = isinstance(series.dtype, pd.CategoricalDtype)
        if sense in EVIDENCE:
            # A model's column of numbers may come as true and false, or the other way round.
            if sense == "number" and (words := BooleanEvidence(cells, count)).fits:
                return words
            return EVIDENCE[sense](cells, count)
        evidence = None if sense or declared else _guess(name, cells, count)
        if evidence is None:
            self._as_text(place, list(series.cat.categories) if declared else every)
        return evidence

    def _as_text(self, place: int, cells: list) -> None:
        """Note how the column spells its texts. A type's own categories keep their order."""
        self.cells[place] = {text(cell): cell for cell in reversed(cells)}
        declared = isinstance(self.dtypes[place], pd.CategoricalDtype)
        names = dict.fromkeys(map(text, cells)) if declared else {}
        self.texts[place] = {name: position for position, name in enumerate(names)}

    def parse(self, frame: pd.DataFrame) -> np.ndarray:
        """A float for each cell: NaN for a hole, and for text its position in `texts`.

        It raises a `CellError` for an infinity, and for a cell that breaks its column's spelling.
        """
        groups = collections.defaultdict[tuple, list[int]](list)
        typed = _numeric(frame).tolist()
        for place, (spelling, request) in enumerate(
            zip(self.spellings, self.requests, strict=True)
        ):
            plain = typed[place] and spelling is PLAIN
            groups[None if plain else spelling or place, tuple(request.codes)].append(place)
        numbers = np.empty(frame.shape)
        faults = np.zeros(frame.shape, bool)
        for (how, codes), places in groups.items():
            at = slice(None) if len(places) == frame.shape[1] else places
            if isinstance(how, int):
                numbers[:, how] = self._positions(how, frame.iloc[:, how].array, codes)
                continue
            block = _floats(frame, at) if how is None else self._values(how, frame, places, codes)
            if how is None or how.sense != "boolean":
                faults[:, at] = np.isinf(block)
            numbers[:, at] = block
            if values := [value for value in map(loosely, codes) if isinstance(value, float)]:
                hidden = np.isin(block, values) & (how is None or how.sense == "number")
                numbers[:, at] = np.where(hidden, np.nan, block)
        if faults.any():
            raise self._fault(frame, faults)
        return numbers

    def _positions(self, place: int, cells: Any, codes: Collection[Any]) -> np.ndarray:
        (positions, distinct), known = _factorise(cells), self.texts[place]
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
        (positions, distinct), hidden = _factorise(block.ravel()), {*map(loosely, codes)}
        positions, values = positions.reshape(block.shape), np.full(len(distinct) + 1, np.nan)
        for at, cell in enumerate(distinct):
            value = None if hidden and loosely(cell) in hidden else spelling.read(cell)
            if value is None or value != value:
                if _is_hole(cell, hidden):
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
        cell, spelling = frame.iat[row, place], self.spellings[place] or PLAIN
        remedy = spelling.remedy(cell)
        if spelling.read(cell) is not None:
            remedy = "is infinite; empty the cell if infinity marks a hole"
        elif faults[row].sum() > max(1, (len(self.requests) - len(self.texts)) / 2):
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
        sense, texts = spelling.sense if spelling else "text", list(self.texts.get(place, ()))
        ordered = declared and bool(dtype.ordered)
        return Column(self.requests[place].name, sense, numbers, texts, declared, ordered, **facts)

    def write(self, place: int, value: float | str) -> Any:
        """The cell for a number, or for a category's text, as this input's column spells it."""
        if not isinstance(value, str):
            return (self.spellings[place] or PLAIN).write(value)
        cells = self.cells[place]
        if value not in cells:
            alike = [cell for cell in cells.values() if loosely(cell) == loosely(value)]
            typed = cells and not any(isinstance(cell, str) for cell in cells.values())
            typed = typed or self.dtypes[place].kind in "iuf"
            cells[value] = (
                alike[0]
                if alike
                else loosely(value)
                if typed and number(value) is not None
                else value
            )
        return cells[value].strip() if isinstance(cells[value], str) else cells[value]


def _guess(name: str | None, cells: list, count: int) -> Evidence | None:
    """The first evidence that fits a column's distinct `cells`, or None if it is text."""
    fitting = (evidence for make in EVIDENCE.values() if (evidence := make(cells, count)).fits)
    found = None if names_a_postcode(name) else next(fitting, None)
    if not isinstance(found, NumberEvidence):
        return found
    if names_an_identifier(name):
        return None if found.n_words else found
    dated = _could_be_dates(number(cells[0]) or 0) and (dates := DateEvidence(cells, count)).fits
    return dates if dated else found


def _could_be_dates(value: float) -> bool:
    """Whether a number is of the size of 20240131."""
    return 1.9e7 < value < 2.1e7


def _is_hole(cell: Any, codes: Collection[Any]) -> bool:
    """Whether a cell is a word for a hole, or one of the `codes`, which `loosely` has formed."""
    word = isinstance(cell, str) and cell.strip().lower() in HOLES
    return word or (bool(codes) and loosely(cell) in codes)


def _factorise(cells: Any) -> tuple[np.ndarray, list]:
    """Each cell's position among the distinct cells, or −1 if it is null, and those cells."""
    try:
        positions, distinct = pd.factorize(cells)
    except (
        NotImplementedError,
        TypeError,
    ):  # Lists and dicts cannot be hashed, but their text can.
        positions, distinct = pd.factorize(np.array([text(cell) or None for cell in cells], object))
    return positions, list(distinct)


def _numeric(frame: pd.DataFrame) -> np.ndarray:
    """Whether each column is typed as real numbers."""
    return np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)


def _floats(frame: pd.DataFrame, places: Any) -> np.ndarray:
    part = frame.iloc[:, places]
    masked = not all(isinstance(dtype, np.dtype) for dtype in set(part.dtypes))
    return part.to_numpy(float, na_value=np.nan) if masked else part.to_numpy(float)
