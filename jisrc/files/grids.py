"""Find the table in rows of cells as people lay them out, with titles and empty rows."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.files.cells import has_decimal_commas, key, looks_numeric, number, text
from jisrc.files.table import Chunk, Clues, Patch, Table, numbered

# The layout is judged from so many rows.
HEAD = 100
TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe):?")


class Row(NamedTuple):
    number: int
    cells: Sequence[Any]


class Grid(Table):
    """A table whose `rows` may hold more than the table."""

    first: int  # the number of the first row after the header

    def rows(self) -> Iterator[tuple[Row, float]]:
        """Each row, and the fraction of the file up to it."""
        raise NotImplementedError

    def filled_rows(self) -> Iterator[tuple[Row, float]]:
        return (pair for pair in self.rows() if any(map(text, pair[0].cells)))

    def find_header(self, clues: Clues) -> bool:
        """Set the layout, and say whether there is a table."""
        head = [row for row, _ in itertools.islice(self.filled_rows(), HEAD)]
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
        self.comma = has_decimal_commas(body)
        return any(map(looks_numeric, body))

    def data_rows(self) -> Iterator[tuple[Row, float]]:
        """Where all columns are features, a row of empty cells among the others is a sample too."""
        waiting: list[tuple[Row, float]] = []
        for row, done in itertools.dropwhile(lambda pair: pair[0].number < self.first, self.rows()):
            if any(map(text, row.cells)):
                yield from [*waiting, (row, done)]
                waiting.clear()
            elif self.only_features and len(row.cells) >= len(self.names):
                waiting.append((row, done))

    def chunks(self) -> Iterator[Chunk]:
        rows, width = self.data_rows(), len(self.names)
        totals, last = list[int](), 0
        while pairs := list(itertools.islice(rows, self.chunk_rows)):
            cells = np.empty((len(pairs), width), object)
            for place, ((last, row), _) in enumerate(pairs):
                if len(row) < width or any(map(text, row[width:])):
                    raise ValueError(
                        f"{self.path}, row {last}: it has {len(row)} cells, "
                        f"but the table has {width} columns"
                    )
                cells[place] = row[:width]
                if len(totals) < 2 and TOTAL.fullmatch(next(filter(None, map(key, row)), "")):
                    totals.append(last)
            if totals == [last] and len(pairs) < self.chunk_rows:
                raise ValueError(
                    f"{self.path}, row {last}: it looks like a row of totals; remove it"
                )
            numbers = [row.number for row, _ in pairs]
            yield Chunk(pd.DataFrame(cells, numbers, dtype=object), pairs[-1][1])


def locate(head: list[Row], clues: Clues) -> tuple[int, bool]:
    """Where among the first rows the table starts, and whether it does so with a header."""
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

    # Names that are asked for settle it, and show even a header of numbers such as wavelengths.
    wanted, found = set(map(key, clues.names)), [set(map(key, row.cells)) for row in head]
    numerals = set(filter(looks_numeric, wanted))
    telling = [
        bool(cells & (wanted - numerals)) or (len(numerals) > 1 and numerals <= cells)
        for cells in found
    ]
    if (matches := broad * telling * [len(cells & wanted) for cells in found]).any():
        return int(matches.argmax()), True

    titles = np.flatnonzero(broad & ~is_data & (words & of_numbers).any(axis=1))
    start = (is_data & broad).argmax() if (is_data & broad).any() else len(head)
    if len(above := titles[titles < start]):
        # Of a header and a row of units or of group names, the header has more distinct names.
        return int(max(above, key=lambda place: len(found[place] - {""}))), True
    values = np.array([[number(cell) for cell in cells] for cells in padded[first:]], float)
    return first, bool(clues.header) or (not clues.widths and numbers_columns(values))


def numbers_columns(values: np.ndarray) -> bool:
    """Whether the first row is a header of rising numbers, such as years or 0, 1, 2."""
    values = values[:, ~np.isnan(values[0])]
    first, rest = values[0], values[1:]
    if len(first) < 3 or len(rest) < 3 or (np.diff(first) <= 0).any():
        return False
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    apart = np.mean(np.abs(2 * first - low - high) > 3 * (high - low)) > 0.5
    counting = first[0] in (0, 1) and (np.diff(first) == 1).all()
    return bool(apart or (counting and (len(first) > 5 or (rest % 1 > 0).any())))


def changes(patches: Iterable[Patch]) -> Iterator[tuple[int, dict[int, float]]]:
    """The number of each row that has new values, with them by column."""
    for chunk, columns, values in patches:
        for row, new in zip(chunk.cells.index, values, strict=True):
            if len(places := np.flatnonzero(~np.isnan(new))):
                yield row, {columns[place]: float(new[place]) for place in places}
