"""CSV, TSV and their kin, in UTF-8."""

import csv
import io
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
                yield pair[0].removeprefix("\ufeff").strip(" ")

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
                        file.write(self.respell(row, values, source).encode())
                        break
                    file.write(source.encode())
            file.writelines(source.encode() for _, _, source in records)

    def respell(self, row: Row, values: dict[int, float], source: str) -> str:
        body = source.rstrip("\r\n")
        start, end = "\ufeff" * body.startswith("\ufeff"), source[len(body) :]
        # Cutting the text itself keeps its quotes and spaces, unless a quoted cell has a separator.
        cells, line = body.removeprefix(start).split(self.separator), io.StringIO()
        plain = len(cells) == len(row.cells) and not (self.comma and self.separator == ",")
        cells = cells if plain else list(row.cells)
        for column, value in values.items():
            cells[column] = spell(value, self.comma)
        csv.writer(line, delimiter=self.separator).writerow(cells)
        return start + (self.separator.join(cells) if plain else line.getvalue()[:-2]) + end
