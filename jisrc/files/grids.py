"""Find the table in rows of cells as people lay them out, with titles and empty rows."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.spelling.cells import key, looks_numeric, number, text
from jisrc.files.table import Chunk, Clues, Table, native, numbered

# The separator and the header are judged from this many rows at the top.
HEAD = 100
TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe):?")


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
        """Set `names`, `named` and `first`, and return whether the table has numbers."""
        head = list(itertools.islice((row for row in self.rows() if not row.blank), HEAD))
        if not head:
            return False
        start, self.named = locate(head, clues)
        self.first = head[start].number + self.named
        rows = [row.cells for row in head[start:]]
        self.names = list(map(text, rows[0])) if self.named else numbered(len(rows[0]))
        # A separator at the end of each row adds no column, unless a model has that many.
        while len(self.names) > 1 and len(self.names) not in clues.widths:
            if any(text(cell) for cells in rows for cell in cells[len(self.names) - 1 :][:1]):
                break
            self.names.pop()
        body = list(itertools.chain(*rows[self.named :]))
        return any(map(looks_numeric, body))

    def data_rows(self) -> Iterator[Row]:
        """The rows below the header.

        A blank row counts only if all columns are features and a row with values follows it.
        """
        waiting: list[Row] = []
        for row in itertools.islice(self.rows(), self.first - 1, None):
            if not row.blank:
                yield from [*waiting, row]
                waiting.clear()
            elif self.only_features and len(row.cells) >= len(self.names):
                waiting.append(row)

    def chunks(self) -> Iterator[Chunk]:
        """Refuses a row of the wrong length, and a last row that alone is headed like a total."""
        data, width, totals = self.data_rows(), len(self.names), list[int]()
        while rows := list(itertools.islice(data, self.chunk_rows)):
            for row in rows:
                where, heading = f"{self.path}, row {row.number}", filter(None, map(key, row.cells))
                if (count := len(row.cells)) < width or any(map(text, row.cells[width:])):
                    raise ValueError(
                        f"{where}: it has {count} cells, but the table has {width} columns"
                    )
                if len(totals) < 2 and TOTAL.fullmatch(next(heading, "")):
                    totals.append(row.number)
            if totals == [rows[-1].number] and len(rows) < self.chunk_rows:
                raise ValueError(f"{where}: it looks like a row of totals; remove it")
            cells = np.array([row.cells[:width] for row in rows], object)
            numbers = [row.number for row in rows]
            yield Chunk(pd.DataFrame(cells, numbers, dtype=object), rows[-1].done)


def locate(head: list[Row], clues: Clues) -> tuple[int, bool]:
    """The position in `head` at which the table starts, and whether that row is a header.

    The later half of the rows is taken to be data. It shows how wide the table is, and which
    columns hold numbers. A row is `broad` if it fills more than half of the table's columns, as a
    title does not, and `is_data` if it has more numbers than words in the columns of numbers.
    """
    width = int(np.median([len(row.cells) for row in head[len(head) // 2 :]]))
    padded = [[*row.cells[:width], *[""] * (width - len(row.cells))] for row in head]
    numeric = np.array([[looks_numeric(cell) for cell in cells] for cells in padded])
    words = np.array([[number(cell) is None for cell in cells] for cells in padded]) & ~numeric
    used = np.array([[bool(text(cell)) for cell in cells] for cells in padded])
    later = slice(len(head) // 2, None)
    of_numbers = numeric[later].sum(axis=0) > words[later].sum(axis=0)
    broad = 2 * used.sum(axis=1) > used[later].any(axis=0).sum()
    is_data = (numeric & of_numbers).sum(axis=1) > (words & of_numbers).sum(axis=1)
    first = int((broad | (is_data & [len(row.cells) >= width for row in head])).argmax())
    if clues.header is False:
        return first, False

    # The row with most of the expected names is the header. Names that are numbers, such as
    # wavelengths, could be data, so they are evidence only if the row has them all.
    wanted, found = set(map(key, clues.names)), [set(map(key, row.cells)) for row in head]
    numerals = set(filter(looks_numeric, wanted))
    telling = [
        bool(cells & (wanted - numerals)) or (len(numerals) > 1 and numerals <= cells)
        for cells in found
    ]
    if (matches := broad * telling * [len(cells & wanted) for cells in found]).any():
        return int(matches.argmax()), True

    # Otherwise the header is a row above the data that has words in the columns of numbers.
    titles = np.flatnonzero(broad & ~is_data & (words & of_numbers).any(axis=1))
    start = (is_data & broad).argmax() if (is_data & broad).any() else len(head)
    if len(above := titles[titles < start]):
        # A header has more distinct cells than a row of units or of group names beside it.
        return int(max(above, key=lambda place: len(found[place] - {""}))), True
    values = np.array([[number(cell) for cell in cells] for cells in padded[first:]], float)
    return first, bool(clues.header) or (not clues.widths and numbers_columns(values))


def numbers_columns(values: np.ndarray) -> bool:
    """Whether the first row is a header of rising numbers, such as years or 0, 1, 2.

    They must lie far outside the range of the other rows, or count the columns from 0 or 1.
    """
    values = values[:, ~np.isnan(values[0])]
    first, rest = values[0], values[1:]
    if len(first) < 3 or len(rest) < 3 or (np.diff(first) <= 0).any():
        return False
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    apart = np.mean(np.abs(2 * first - low - high) > 3 * (high - low)) > 0.5
    counting = first[0] in (0, 1) and (np.diff(first) == 1).all()
    return bool(apart or (counting and (len(first) > 5 or (rest % 1 > 0).any())))


def changes(patches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield the number of each row that has new values, and those values by column position."""
    for patch in patches:
        columns, cells = patch.columns.tolist(), patch.to_numpy()
        for row, new, given in zip(patch.index, cells, pd.notna(cells), strict=True):
            if len(places := np.flatnonzero(given)):
                yield row, {columns[place]: native(new[place]) for place in places}
