"""Tell the header of a table from the titles above it and the data below it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jisrc.features.spelling.cells import key, number, text
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.files.table import Clues

Rows = Sequence[Sequence[Any]]
DATE_OR_TIME = re.compile(r"\d+[-/]\d+[-/]\d+|\d+:\d\d")


class Survey:
    """What the first rows of a file hold.

    The later half of the rows is taken to be data. It shows how wide the table is, and which
    columns hold numbers.

    Attributes:
        of_numbers: For each column, whether it holds more numbers than words.
        corner: For each row, whether it lacks only the name of a first column that is always
            filled, as do the headers that R and pandas write.
        broad: For each row, whether it fills over half of the table's columns, unlike a title.
        is_data: For each row, whether it has more numbers than words in the columns of numbers.
        names_numbers: For each row, whether it is no data and has words in those columns.
    """

    def __init__(self, rows: Rows) -> None:
        self.later = later = slice(len(rows) // 2, None)
        width = int(np.median([len(row) for row in rows[later]]))
        self.rows = padded = [[*row[:width], *[""] * (width - len(row))] for row in rows]
        self.full = np.array([len(row) >= width for row in rows])
        numeric = np.array([[looks_numeric(cell) for cell in row] for row in padded])
        words = np.array([[number(cell) is None for cell in row] for row in padded]) & ~numeric
        self.used = used = np.array([[bool(text(cell)) for cell in row] for row in padded])
        self.of_numbers = numeric[later].sum(axis=0) > words[later].sum(axis=0)
        in_use, filled = used[later].any(axis=0), used.sum(axis=1)
        self.left = left = int(in_use.argmax())
        only_left = (in_use & ~used).sum(axis=1) == 1
        self.corner = used[later, left].all() & ~used[:, left] & only_left & (filled > 0)
        # Columns that are empty in the later rows still show in the header.
        self.broad = 2 * (filled + self.corner) > max(in_use.sum(), filled.max())
        in_numbers = (words & self.of_numbers).sum(axis=1)
        self.is_data = (numeric & self.of_numbers).sum(axis=1) > in_numbers
        self.names_numbers = ~self.is_data & (in_numbers > 0)

    def recurs(self, place: int) -> bool:
        """Whether a row of text is like the rows below it, with their categories or their dates."""
        row, *rest = ([key(cell) for cell in cells] for cells in self.rows[place:])
        pairs = [pair for pair in zip(row, zip(*rest, strict=True), strict=False) if pair[0]]
        dated = DATE_OR_TIME.match
        if any(dated(cell) and any(map(dated, below)) for cell, below in pairs):
            return True
        return 2 * sum(cell in below for cell, below in pairs) > max(len(pairs), 2)

    def header_of_text(self, first: int) -> int:
        """The row that heads columns of text. A title may be broad, but stops short of the end."""
        regular = np.flatnonzero(self.used[self.later].mean(axis=0) > 0.5)
        reaching = self.broad & self.full & (self.used[:, regular[-1:]].all(axis=1) | self.corner)
        place = int(reaching.argmax())
        return first if not reaching.any() or self.recurs(place) else place


def locate(rows: Rows, clues: Clues) -> tuple[int, bool]:
    """The position in `rows` at which the table starts, and whether that row is a header."""
    survey = Survey(rows)
    broad, is_data = survey.broad, survey.is_data
    first = int((broad | (is_data & survey.full)).argmax())
    if clues.header is False:
        return first, False

    # The row with most of the expected names is the header. Names that are numbers, such as
    # wavelengths, could be data, so they are evidence only if the row has them all.
    wanted, found = set(map(key, clues.names)), [set(map(key, row)) for row in rows]
    numerals = set(filter(looks_numeric, wanted))
    telling = [
        bool(cells & (wanted - numerals)) or (len(numerals) > 1 and numerals <= cells)
        for cells in found
    ]
    if (matches := broad * telling * [len(cells & wanted) for cells in found]).any():
        return int(matches.argmax()), True

    # Otherwise the header is a row above the data that has words in the columns of numbers.
    titles = np.flatnonzero(broad & survey.names_numbers)
    start = (is_data & broad).argmax() if (is_data & broad).any() else len(rows)
    if len(above := titles[titles < start]):
        # A header has more distinct cells than a row of units or of group names beside it.
        return int(max(above, key=lambda at: len(found[at] - {""}) + survey.corner[at])), True

    # With no numbers, or only those that count the rows, the first row heads the table.
    place, numeric = survey.header_of_text(first), set(np.flatnonzero(survey.of_numbers))
    if not numeric or (numeric == {survey.left} and survey.corner[place]):
        return place, bool(clues.header) or not (clues.widths or survey.recurs(place))
    values = np.array([[number(cell) for cell in row] for row in survey.rows[first:]], float)
    return first, bool(clues.header) or (not clues.widths and numbers_columns(values))


def short_header(rows: Rows) -> int | None:
    """The position of a header that is one cell shorter than every row below it, if there is one.

    R's write.table gives no name to the first column, which names the rows.
    """
    width = len(rows[-1])
    place = max((at for at, row in enumerate(rows) if len(row) != width), default=None)
    if place is None or len(header := rows[place]) != width - 1 or not all(map(text, header)):
        return None
    body = rows[place + 1 :]
    names = [text(row[0]) for row in body]
    # Rows that end in a separator are longer too, as are those that a decimal comma splits.
    repeated = len(set(names)) < len(names) and any(map(looks_numeric, names))
    if not all(names) or repeated or not any(text(row[-1]) for row in body):
        return None
    # A title may have that length by chance, but then the true header follows it.
    survey = Survey(body)
    if survey.of_numbers.any():
        counts_rows = survey.of_numbers[0] and looks_numeric(names[0])
        return place if counts_rows or not survey.names_numbers[0] else None
    return place if width > 3 or survey.recurs(0) else None


def numbers_columns(values: np.ndarray) -> bool:
    """Whether the first row is a header of rising numbers, such as years or 0, 1, 2.

    They must lie far outside the range of the other rows, be evenly spaced years unlike those
    rows, or count the columns from 0 or 1.
    """
    values = values[:, ~np.isnan(values[0])]
    first, rest = values[0], values[1:]
    if len(first) < 3 or len(rest) < 3 or (np.diff(first) <= 0).any():
        return False
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    apart = np.mean(np.abs(2 * first - low - high) > 3 * (high - low)) > 0.5
    counting = first[0] in (0, 1) and (np.diff(first) == 1).all()
    in_years = ((values >= 1800) & (values <= 2100) & (values % 1 == 0)).all(axis=1)
    years = in_years[0] and not in_years[1:].any() and np.ptp(np.diff(first)) == 0
    return bool(apart or years or (counting and (len(first) > 5 or (rest % 1 > 0).any())))
