"""Tables in UTF-8 text files, such as CSV and TSV."""

import collections
import csv
import math
import re
import statistics
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from jisrc.features.spelling.cells import number, text
from jisrc.files.grids import HEAD, Grid, Row, changes
from jisrc.files.table import Clues, unreadable

# The earlier mark wins a tie. The comma comes last, since it may be a decimal mark.
SEPARATORS = "\t;|,"
LONGEST_LINE = 2**24


def choose_separator(lines: list[str]) -> str:
    """The mark that occurs equally often in the most lines, or a space if no other mark does."""

    def agreement(mark: str) -> int:
        counts = [line.count(mark) for line in lines]
        usual = statistics.median_high(counts[len(counts) // 2 :])
        return counts.count(usual) if usual else 0

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) else " " if agreement(" ") else ","


class Delimited(Grid):
    """A text file, which is streamed from the disk each time that its rows are needed."""

    def __init__(self, path: Path, clues: Clues) -> None:
        self.path, self.outputs = path, (".csv", ".tsv", ".txt", path.suffix.lower())
        lines = list(islice((line for line, _ in self.lines() if line.strip()), HEAD))
        if not lines:
            raise ValueError(f"{path} is empty")
        self.separator = choose_separator([re.sub('"[^"]*"', "", line) for line in lines])
        if all(row.blank for row in self.rows()):
            raise ValueError(f"{path} has only empty cells")
        self.find_header(clues)

    def lines(self) -> Iterator[tuple[str, float]]:
        """Yield each line with its ending, and the fraction of the file that has been read."""
        done, size = 0, max(self.path.stat().st_size, 1)
        with self.path.open(encoding="utf-8", newline="") as file:
            try:
                while line := file.readline(LONGEST_LINE):
                    if len(line) == LONGEST_LINE:
                        raise ValueError(f"{self.path} has a line over the limit of 16 MB")
                    done += len(line)
                    yield line, done / size
            except UnicodeDecodeError:
                raise ValueError(f"{self.path} is not UTF-8 text; save it as 'CSV UTF-8'") from None

    def rows(self) -> Iterator[Row]:
        # The csv module does not tell which lines made a row, so they are noted as it takes them.
        source: list[tuple[str, float]] = []

        def recorded() -> Iterator[str]:
            for line, done in self.lines():
                source.append((line, done))
                # A later line of the same row lies within quotes, where spaces count.
                yield line if len(source) > 1 else line.removeprefix("\ufeff").strip(" ")

        csv.field_size_limit(LONGEST_LINE)
        reader = csv.reader(
            recorded(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        try:
            for place, cells in enumerate(reader, 1):
                yield Row(place, cells, source[-1][1], "".join(line for line, _ in source))
                source.clear()
        except csv.Error as error:
            cause = f"{error}; check the quotes from line {reader.line_num - len(source) + 1}"
            raise unreadable(self.path, "a table", cause) from None

    def rewrite(self, file: BinaryIO, patches: Iterable[pd.DataFrame]) -> None:
        rows, written, quoted = self.rows(), 0, self.quoted_columns()
        for place, values in changes(patches):
            file.writelines(row.source.encode() for row in islice(rows, place - written - 1))
            file.write(self.patched(next(rows).source, values, quoted).encode())
            written = place
        file.writelines(row.source.encode() for row in rows)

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
        for count, row in enumerate(self.data_rows()):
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
