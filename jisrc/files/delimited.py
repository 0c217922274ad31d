"""Tables in text files, such as CSV and TSV."""

import collections
import csv
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from jisrc.features.spelling.cells import number, text
from jisrc.files.decoding import LONGEST_LINE, encoding_of, read_lines
from jisrc.files.grids import HEAD, Grid, Row, changes
from jisrc.files.separators import DECLARATION, choose_separator
from jisrc.files.table import Clues, unreadable


class Delimited(Grid):
    """A text file, which is streamed from the disk each time that its rows are needed."""

    def __init__(self, path: Path, clues: Clues) -> None:
        self.path, self.encoding = path, encoding_of(path, clues.encoding)
        own = Path(path.name.lower().removesuffix(".gz")).suffix
        plain = (".csv", ".tsv", ".txt", own)
        self.outputs = (*(f"{extension}.gz" for extension in plain), *plain)
        filled = (line for line, _ in read_lines(path, self.encoding) if line.strip())
        if not (lines := list(islice(filled, HEAD))):
            raise ValueError(f"{path} is empty")
        self.separator = choose_separator(lines, spaces_likely=own not in (".csv", ".tsv"))
        if not self.find_header(clues):
            raise ValueError(f"{path} has only empty cells")

    def rows(self) -> Iterator[Row]:
        # The csv module does not tell which lines made a row, so they are noted as it takes them.
        source: list[tuple[str, float]] = []

        def recorded() -> Iterator[str]:
            for line, done in read_lines(self.path, self.encoding):
                source.append((line, done))
                # A later line of the same row lies within quotes, where spaces count.
                yield line if len(source) > 1 else line.removeprefix("\ufeff").strip(" ")

        csv.field_size_limit(LONGEST_LINE)
        reader = csv.reader(
            recorded(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        try:
            for place, cells in enumerate(reader, 1):
                lines = "".join(line for line, _ in source)
                # An empty line is one empty cell, and a line that names the separator has none.
                cells = [] if place == 1 and DECLARATION.fullmatch(lines) else cells or [""]
                yield Row(place, cells, source[-1][1], lines)
                source.clear()
        except csv.Error as error:
            cause = f"{error}; check the quotes from line {reader.line_num - len(source) + 1}"
            raise unreadable(self.path, "a table", cause) from None

    def rewrite(self, file: BinaryIO, patches: Iterable[pd.DataFrame]) -> None:
        rows, written, quoted = self.rows(), 0, self.quoted_columns()
        for place, values in changes(patches):
            file.writelines(map(self.encoded, islice(rows, place - written - 1)))
            row, written = next(rows), place
            file.write(self.encoded(row._replace(source=self.patched(row.source, values, quoted))))
        file.writelines(map(self.encoded, rows))

    def encoded(self, row: Row) -> bytes:
        try:
            return row.source.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{self.path}, row {row.number}: a fill has {row.source[error.start]!r}, which the "
                f"file's encoding, {self.encoding}, cannot hold; save the file as 'CSV UTF-8'"
            ) from None

    def spans(self, source: str) -> Iterator[tuple[int, int]]:
        """Yield where each cell starts and ends in a row's text, as the csv module cuts it."""
        mark = re.escape(self.separator)
        pattern = rf'(?:^\ufeff)? *("(?:[^"]++|"")*+"|[^{mark}\r\n]*){mark}?'
        return (cell.span(1) for cell in re.finditer(pattern, source))

    def needs_quotes(self, cell: str) -> bool:
        return cell != cell.strip(" ") or any(mark in cell for mark in f'{self.separator}"\r\n')

    def quoted_columns(self) -> set[int]:
        """The columns in which most values have quotes that they do not need.

        Holes have no vote, since R quotes its strings and writes NA bare.
        """
        votes, unseen = collections.Counter[int](), set(range(len(self.names)))
        for count, row in enumerate(self.checked_rows()):
            if count >= HEAD and not unseen:
                break
            judged = range(len(row.cells)) if count < HEAD else unseen
            if voters := [at for at in judged if self.has_vote(row.cells[at])]:
                starts = [start for start, _ in self.spans(row.source)]
                votes.update({at: 1 if row.source[starts[at]] == '"' else -1 for at in voters})
                unseen.difference_update(voters)
        return {column for column, balance in votes.items() if balance > 0}

    def has_vote(self, cell: str) -> bool:
        return not self.needs_quotes(cell) and not math.isnan(number(cell) or 0)

    def patched(self, source: str, values: dict[int, Any], quoted: set[int]) -> str:
        """Put the values into a row's own text, so that its other cells keep quotes and spaces."""
        spans, parts, end = list(islice(self.spans(source), max(values) + 1)), [], 0
        for column, value in sorted(values.items()):
            new = value if isinstance(value, str) else text(value)
            if column in quoted or self.needs_quotes(new):
                new = '"' + new.replace('"', '""') + '"'
            parts += [source[end : spans[column][0]], new]
            end = spans[column][1]
        return "".join([*parts, source[end:]])
