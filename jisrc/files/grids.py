"""Find the table in rows of cells as people lay them out, with titles and empty rows."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.spelling.cells import key, number, text
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.files.headers import locate, short_header
from jisrc.files.table import Chunk, Clues, Table, native, numbered

# The separator and the header are judged from this many rows at the top.
HEAD = 100
TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe):?")
# This matches what a row of totals may have in a column of text.
FILLER = re.compile(r"all|\W+")


class Row(NamedTuple):
    """One row of a file, which need not belong to the table."""

    number: int  # counted from 1
    cells: Sequence[Any]
    done: float  # the fraction of the file that has been read
    source: str = ""  # in a text file, the lines that the row came from

    @property
    def blank(self) -> bool:
        return not any(map(text, self.cells))


class Grid(Table):
    """A table that lies among other rows of its file, such as titles and blank rows."""

    first: int  # the number of the first row after the header

    def rows(self) -> Iterator[Row]:
        """Every row of the file or sheet."""
        raise NotImplementedError

    def find_header(self, clues: Clues) -> bool:
        """Set `names`, `named`, `first` and `index`, and return whether any cell has a value."""
        head = list(itertools.islice((row for row in self.rows() if not row.blank), HEAD))
        if not head:
            return False
        rows = [row.cells for row in head]
        short = None if clues.header is False else short_header(rows)
        if short is not None and head[short + 1].number == head[short].number + 1:
            start, self.named, self.index = short, True, [0]
            rows[start] = ["", *rows[start]]
        else:
            start, self.named = locate(rows, clues)
        self.first, rows = head[start].number + self.named, rows[start:]
        if self.separator and start == 0 and not self.named:
            self.first = 1  # A text file has no margin, so its first samples may be blank.
        self.names = list(map(text, rows[0])) if self.named else numbered(len(rows[0]))
        # A separator at the end of each row adds no column, unless a model has that many.
        while len(self.names) > 1 and len(self.names) not in clues.widths:
            if any(text(cell) for cells in rows for cell in cells[len(self.names) - 1 :][:1]):
                break
            self.names.pop()
        return True

    def data_rows(self) -> Iterator[Row]:
        """The rows below the header. A full pass sets `skipped`.

        A row of empty cells is a sample only if all columns are features. Spreadsheets leave such
        rows at the end, so there it also takes `keeps_last_blanks`, or another among the data.
        """
        waiting, skipped, keeps_last = list[Row](), 0, self.keeps_last_blanks
        for row in itertools.islice(self.rows(), self.first - 1, None):
            if not row.blank:
                keeps_last = keeps_last or bool(waiting)
                yield from [*waiting, row]
                waiting.clear()
            elif len(row.cells) >= len(self.names) and self.only_features:
                waiting.append(row)
            elif len(row.cells) >= len(self.names):
                skipped += 1
        yield from waiting if keeps_last else ()
        self.skipped = skipped + (0 if keeps_last else len(waiting))

    def checked_rows(self) -> Iterator[Row]:
        """Refuses a row of the wrong length, and a last row that alone is headed like a total."""
        width, totals, last = len(self.names), list[Row](), None
        for row in self.data_rows():
            if (count := len(row.cells)) < width or any(map(text, row.cells[width:])):
                where = f"{self.path}, row {row.number}: it has {count} cells"
                if self.named and row.number == self.first:
                    raise ValueError(f"{where}, but the header above it has {width} names")
                raise ValueError(f"{where}, but the table has {width} columns")
            if heading := next(filter(None, map(key, row.cells)), ""):
                last = row
            if len(totals) < 2 and TOTAL.fullmatch(heading):
                totals.append(row)
            yield row
        if len(totals) == 1 and totals[0] is last and could_be_totals(last.cells):
            where = f"{self.path}, row {last.number}"
            raise ValueError(f"{where}: it looks like a row of totals; remove it")

    def chunks(self) -> Iterator[Chunk]:
        data, width = self.checked_rows(), len(self.names)
        while rows := list(itertools.islice(data, self.chunk_rows)):
            cells = np.array([row.cells[:width] for row in rows], object)
            numbers = [row.number for row in rows]
            yield Chunk(pd.DataFrame(cells, numbers, dtype=object), rows[-1].done)


def could_be_totals(cells: Sequence[Any]) -> bool:
    """Whether a row has numbers and no text of its own, such as a sample's other categories."""
    words = [key(cell) for cell in cells if number(cell) is None and not looks_numeric(cell)]
    of_totals = all(TOTAL.fullmatch(word) or FILLER.fullmatch(word) for word in words)
    return of_totals and any(map(looks_numeric, cells))


def changes(patches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield the number of each row that has new values, and those values by column position."""
    for patch in patches:
        columns, cells = patch.columns.tolist(), patch.to_numpy()
        for row, new, given in zip(patch.index, cells, pd.notna(cells), strict=True):
            if len(places := np.flatnonzero(given)):
                yield row, {columns[place]: native(new[place]) for place in places}
