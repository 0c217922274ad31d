"""Find the table in rows of cells as people lay them out, with titles and empty rows."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.files.cells import has_decimal_commas, key, looks_numeric, number, text
from jisrc.files.table import Chunk, Patch, Table, numbered

# The layout is judged from so many rows.
HEAD = 100
TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|average|mean):?")


class Row(NamedTuple):
    number: int
    cells: Sequence[Any]


class Grid(Table):
    """A table whose `rows` may hold more than the table."""

    first: int  # the number of the first row after the header

    def rows(self) -> Iterator[tuple[Row, float]]:
        """Each row, and the share of the file up to it."""
        raise NotImplementedError

    def filled_rows(self) -> Iterator[tuple[Row, float]]:
        return (pair for pair in self.rows() if any(map(text, pair[0].cells)))

    def find_header(self, wanted: Collection[str]) -> bool:
        """Set the layout, and say whether there is a table. `wanted` are names that it may have."""
        head = [row for row, _ in itertools.islice(self.filled_rows(), HEAD)]
        if not head:
            return False
        start, header = locate(head, {key(name) for name in wanted})
        self.named, self.first = (
            header is not None,
            (header.number + 1 if header else head[start].number),
        )
        body = [row.cells for row in head if row.number >= self.first]
        self.names = list(map(text, header.cells)) if header else numbered(len(body[0]))
        # A separator at the end of each row adds no column.
        while len(self.names) > 1 and not any(
            text(cells[len(self.names) - 1])
            for cells in (body + [self.names] * self.named)
            if len(cells) >= len(self.names)
        ):
            self.names.pop()
        self.comma = has_decimal_commas(itertools.chain(*body))
        return any(map(looks_numeric, itertools.chain(*body)))

    def chunks(self) -> Iterator[Chunk]:
        rows, width = (
            (pair for pair in self.filled_rows() if pair[0].number >= self.first),
            len(self.names),
        )
        totals, last = [], 0
        while pairs := list(itertools.islice(rows, self.chunk_rows)):
            cells = np.empty((len(pairs), width), object)
            for place, ((last, row), _) in enumerate(pairs):
                if len(row) < width or any(map(text, row[width:])):
                    raise ValueError(
                        f"{self.path}, row {last}: it has {len(row)} cells, but the table has {width} columns"
                    )
                cells[place] = row[:width]
                if len(totals) < 2 and TOTAL.fullmatch(next(filter(None, map(key, row)))):
                    totals.append(last)
            if totals == [last] and len(pairs) < self.chunk_rows:
                raise ValueError(
                    f"{self.path}, row {last}: it looks like a row of totals; remove it"
                )
            numbers = [row.number for row, _ in pairs]
            yield Chunk(pd.DataFrame(cells, numbers, dtype=object), pairs[-1][1])


def locate(head: list[Row], wanted: set[str]) -> tuple[int, Row | None]:
    """The place of the first row of data among the first rows, and the header if there is one."""
    width = int(np.median([len(row.cells) for row in head[len(head) // 2 :]]))
    padded = [[*row.cells[:width], *[""] * (width - len(row.cells))] for row in head]
    numeric = np.array([[looks_numeric(cell) for cell in cells] for cells in padded])
    words = np.array([[number(cell) is None for cell in cells] for cells in padded]) & ~numeric
    used = np.array([[bool(text(cell)) for cell in cells] for cells in padded])
    later = slice(len(head) // 2, None)
    of_numbers, fullest = numeric[later].sum(0) > words[later].sum(0), used[later].any(0).sum()
    broad = 2 * used.sum(axis=1) > fullest

    # Names that are asked for settle it, and show even a header of numbers such as wavelengths.
    numerals, found = set(filter(looks_numeric, wanted)), [set(map(key, row.cells)) for row in head]
    telling = [
        bool(cells & (wanted - numerals)) or (len(numerals) > 1 and numerals <= cells)
        for cells in found
    ]
    matches = broad * telling * [len(cells & wanted) for cells in found]
    if matches.any():
        return int(matches.argmax()) + 1, head[matches.argmax()]

    is_data = (numeric & of_numbers).sum(axis=1) > (words & of_numbers).sum(axis=1)
    is_data &= [len(row.cells) >= width for row in head]
    titles = np.flatnonzero(broad & ~is_data & (words & of_numbers).any(axis=1))
    start = int((is_data & broad).argmax()) if (is_data & broad).any() else len(head)
    if len(above := titles[titles < start]):
        # Of a header and a row of units or of group names, the header has more distinct names.
        best = max(above, key=lambda place: len(found[place] - {""}))
        return best + 1, head[best]
    start = min(start, int(is_data.argmax()))
    counted = [number(cell) for cell in padded[start] if looks_numeric(cell)]
    if len(counted) > 2 and counted == list(range(len(counted))):  # as pandas names columns
        return start + 1, head[start]
    return start, None


def changes(patches: Iterable[Patch]) -> Iterator[tuple[int, dict[int, float]]]:
    """The number of each row that has new values, with them by column."""
    for chunk, columns, values in patches:
        for row, new in zip(chunk.cells.index, values, strict=True):
            if len(places := np.flatnonzero(~np.isnan(new))):
                yield row, {columns[place]: float(new[place]) for place in places}
