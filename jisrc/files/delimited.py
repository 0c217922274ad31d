"""CSV, TSV and their kin, in UTF-8."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

from jisrc.core.atomic import replacing
from jisrc.files.cells import spell
from jisrc.files.grids import HEAD, Grid, Row, changes
from jisrc.files.table import Clues, Patch, unreadable

# A comma comes after these, since it may be a decimal mark between them.
SEPARATORS = "\t;|,"
LONGEST_LINE = 2**24


def choose_separator(lines: list[str]) -> str:
    """The mark that most lines have equally often. A space counts only where there is no other."""

    def agreement(mark: str) -> int:
        counts = [line.count(mark) for line in lines]
        usual = statistics.median_high(counts[len(counts) // 2 :])
        return counts.count(usual) if usual else 0

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) else " " if agreement(" ") else ","


class Delimited(Grid):
    def __init__(self, path: Path, clues: Clues) -> None:
        self.path, self.outputs = path, (".csv", ".tsv", ".txt", path.suffix.lower())
        lines = list(itertools.islice((line for line, _ in self.lines() if line.strip()), HEAD))
        if not lines:
            raise ValueError(f"{path} is empty")
        self.separator = choose_separator([re.sub('"[^"]*"', "", line) for line in lines])
        if not self.find_header(clues) and not hasattr(self, "names"):
            raise ValueError(f"{path} has only empty cells")

    def lines(self) -> Iterator[tuple[str, float]]:
        size = max(self.path.stat().st_size, 1)
        with self.path.open(encoding="utf-8", newline="") as file:
            try:
                done = 0
                while line := file.readline(LONGEST_LINE):
                    if len(line) == LONGEST_LINE:
                        raise ValueError(f"{self.path} has a line over the limit of 16 MB")
                    done += len(line)
                    yield line, done / size
            except UnicodeDecodeError:
                raise ValueError(f"{self.path} is not UTF-8 text; save it as 'CSV UTF-8'") from None

    def records(self) -> Iterator[tuple[Row, float, str]]:
        """Each row with the text that it came from, which may be several lines."""
        source: list[tuple[str, float]] = []

        def recorded() -> Iterator[str]:
            for pair in self.lines():
                source.append(pair)
                # A later line of the same row lies within quotes, where spaces count.
                yield pair[0] if len(source) > 1 else pair[0].removeprefix("\ufeff").strip(" ")

        csv.field_size_limit(LONGEST_LINE)
        reader = csv.reader(
            recorded(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        try:
            for number, cells in enumerate(reader, 1):
                yield Row(number, cells), source[-1][1], "".join(line for line, _ in source)
                source.clear()
        except csv.Error as error:
            start = reader.line_num - len(source) + 1
            raise unreadable(
                self.path, "a table", f"{error}; check the quotes from line {start}"
            ) from None

    def rows(self) -> Iterator[tuple[Row, float]]:
        return ((row, done) for row, done, _ in self.records())

    def rewrite(self, out: Path, patches: Iterable[Patch]) -> None:
        records = self.records()
        with replacing(out) as file:
            for number, values in changes(patches):
                for row, _, source in records:
                    if row.number == number:
                        file.write(self.respell(values, source).encode())
                        break
                    file.write(source.encode())
            file.writelines(source.encode() for _, _, source in records)

    def respell(self, values: dict[int, float], source: str) -> str:
        """Put the values into a row's own text, so that its other cells keep quotes and spaces."""
        body = source.removeprefix("\ufeff")
        cells = cell_pattern(self.separator).finditer(body)
        parts, end = [source[: len(source) - len(body)]], 0
        for column, cell in enumerate(itertools.islice(cells, max(values) + 1)):
            if column in values:
                new = spell(values[column], self.comma)
                parts += body[end : cell.start(1)], f'"{new}"' if self.separator in new else new
                end = cell.end(1)
        return "".join([*parts, body[end:]])


def cell_pattern(separator: str) -> re.Pattern[str]:
    """Matches a cell, as the csv module cuts it, between the spaces before it and its separator."""
    mark = re.escape(separator)
    return re.compile(rf' *("(?:[^"]++|"")*+"|[^{mark}\r\n]*){mark}?')
