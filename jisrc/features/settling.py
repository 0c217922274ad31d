"""Decide how each column of one input is spelled, from its cells and from the training table's."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.names import names_a_date, names_a_postcode, names_an_identifier
from jisrc.features.spelling.base import Conventions, Evidence, Sense, Spelling
from jisrc.features.spelling.booleans import BooleanEvidence
from jisrc.features.spelling.cells import HOLES, loosely, number, text
from jisrc.features.spelling.dates import DateEvidence, DateSpelling, is_serial
from jisrc.features.spelling.durations import DurationEvidence
from jisrc.features.spelling.numbers import NumberEvidence, NumberSpelling
from jisrc.features.spelling.texts import TextSpelling

# A column has the first sense whose evidence fits it, and is text if none does.
EVIDENCE: dict[str, Callable[[Sequence[Any], int], Evidence]] = {
    "boolean": BooleanEvidence,
    "number": NumberEvidence,
    "duration": DurationEvidence,
    "date": DateEvidence,
}
PLAIN = NumberSpelling()
SAME_UNITS = {"EUR": "€", "GBP": "£", "USD": "$", "US$": "$"}


class Request(NamedTuple):
    """What is known of a column before its cells are read."""

    title: str | int  # its name, or else what messages call it
    sense: Sense | None = None  # None if the cells are to show it
    codes: Collection[Any] = ()  # what the user has declared to mark a hole
    usual: Spelling | None = None  # the training column's spelling
    size: float = np.nan  # the typical size of the training column's numbers

    @property
    def name(self) -> str | None:
        return self.title if isinstance(self.title, str) else None


class Sample:
    """The distinct cells of one column, and the evidence that they give."""

    def __init__(self, series: pd.Series, request: Request) -> None:
        self.request, self.dtype = request, series.dtype
        positions, self.every = factorise(series)
        hidden = {*map(loosely, request.codes)}
        kept = [not is_hole(cell, hidden) for cell in self.every]
        self.cells = [cell for cell, keep in zip(self.every, kept, strict=True) if keep]
        self.count = int(np.array([*kept, False])[positions].sum())
        self.nested = any(
            pd.api.types.is_list_like(cell)
            for cell in series.iloc[np.flatnonzero(positions >= 0)[:1]]
        )
        self.evidence = self._evidence()

    def _evidence(self) -> Evidence | None:
        """The evidence for the column's sense, or None if that is text."""
        sense, cells, count = self.request.sense, self.cells, self.count
        # A model's column of numbers may come as true and false, or the other way round.
        if sense == "number" and (words := BooleanEvidence(cells, count)).fits:
            return words
        if sense:
            return EVIDENCE[sense](cells, count) if sense in EVIDENCE else None
        if isinstance(self.dtype, pd.CategoricalDtype) or names_a_postcode(self.request.name):
            return None
        found = next(
            (each for make in EVIDENCE.values() if (each := make(cells, count)).fits), None
        )
        if not isinstance(found, NumberEvidence):
            return found
        if names_an_identifier(self.request.name):
            return None if found.n_words else found
        dated = could_be_a_date(self.request.name, number(cells[0]) or 0)
        return dates if dated and (dates := DateEvidence(cells, count)).fits else found

    def spelling(self, conventions: Conventions, textual: bool | None) -> Spelling:
        """A column with no value is spelled as in training, as far as its container allows.

        `textual` says whether all of the input's cells are text, or none, or is None for a frame.
        """
        if self.dtype.kind in "biumM" or (self.dtype.kind == "f" and self.count):
            textual = False
        elif pd.api.types.is_string_dtype(self.dtype) and self.dtype != object:
            textual = True
        usual = self.request.usual
        if not self.count and usual:
            if isinstance(usual, NumberSpelling) and conventions.decimal not in (
                None,
                usual.decimal,
            ):
                usual = dataclasses.replace(usual, decimal=conventions.decimal or ".", thousands="")
            return usual if textual is None else usual.in_text(textual)
        if self.evidence is None:
            numbers = all(
                isinstance(cell, Real) and not isinstance(cell, bool) for cell in self.cells
            )
            return TextSpelling(numbers and bool(self.cells), self.nested)
        own = self.evidence.spelling(conventions)
        if isinstance(own, NumberSpelling) and isinstance(usual, NumberSpelling):
            return self._in_unit(own, usual)
        if isinstance(own, DateSpelling) and isinstance(usual, DateSpelling) and "%y" in usual.form:
            return dataclasses.replace(own, first_year=usual.first_year)
        return own

    def _in_unit(self, own: NumberSpelling, usual: NumberSpelling) -> NumberSpelling:
        """Refuse another unit, but read 0.14 as 14%, or the reverse, if that suits the model.

        A spreadsheet holds the first where it shows the second.
        """
        new, old = (SAME_UNITS.get(each.unit, each.unit).lower() for each in (own, usual))
        if new and old and new.removesuffix("s") != old.removesuffix("s"):
            raise ValueError(
                f"it is in {own.unit}, but was in {usual.unit} in training; convert it"
            )
        if (new == "%") == (old == "%"):
            return own
        sizes = [abs(value) for cell in self.cells if (value := own.read(cell))]
        scale = 100.0 if old == "%" else 0.01
        off = np.log(np.median(sizes) / self.request.size) if sizes else np.nan
        return dataclasses.replace(own, scale=scale) if abs(off + np.log(scale)) < abs(off) else own


def could_be_a_date(name: str | None, value: float) -> bool:
    """Whether a number is of the size of 20240131, or of a spreadsheet's count of days."""
    return 1.9e7 < value < 2.1e7 or (is_serial(value) and names_a_date(name))


def is_hole(cell: Any, codes: Collection[Any]) -> bool:
    """Whether a cell is a word for a hole, or one of the `codes`, which `loosely` has formed."""
    word = isinstance(cell, str) and cell.strip().lower() in HOLES
    return word or (bool(codes) and loosely(cell) in codes)


def factorise(cells: pd.Series | np.ndarray) -> tuple[np.ndarray, list]:
    """Each cell's position among the distinct cells, or −1 if it is null, and those cells."""
    try:
        positions, distinct = pd.factorize(cells)
    # Lists and dicts cannot be hashed, but their text can.
    except (NotImplementedError, TypeError):
        positions, distinct = pd.factorize(np.array([text(cell) or None for cell in cells], object))
    return positions, list(distinct)
