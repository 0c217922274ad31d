"""The lists of cells that the commands write: those that were filled, and the suspects."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from jisrc.cli.fillers import Filler
from jisrc.features.spelling.cells import key
from jisrc.files.results import as_text, plain_number, write_results
from jisrc.files.source import Batch, Source
from jisrc.files.tables import TableSource
from jisrc.files.training import TrainingTable

# Each heading that follows those of the row and the column, with its type in Parquet.
FILLS = {"value": "string", "low": "string", "high": "string", "probability": "double"}
SUSPECTS = {"value": "string", "expected": "string", "score": "double"}


class Listing:
    """Each line has a row's number from 1, its identifier if it has one, a column, and `fields`.

    The number is always there, since identifiers may repeat.
    """

    def __init__(self, source: Source, fields: dict[str, str]) -> None:
        self.source = source
        self.named = not isinstance(source, TableSource) or source.roles.identifier is not None
        name = "id" if key(source.identifier) in ("row", "column", *fields) else source.identifier
        self.types = {"row": "int64"} | ({name: "string"} if self.named else {})
        self.types |= {"column": "string"} | fields
        self.header = list(self.types)

    def line(self, row: int, identifier: str, place: int, *fields: Any) -> list[Any]:
        return [row + 1, *[identifier] * self.named, self.source.title(place), *fields]

    def spelled(self, place: int, value: float) -> str | None:
        return as_text(self.source.cell(place, value)) if np.isfinite(value) else None

    def write(self, path: Path, lines: Iterable[Sequence[Any]]) -> None:
        if path.suffix.lower() == ".xlsx":
            lines = ([*map(plain_number, line)] for line in lines)
        write_results(path, self.header, lines, list(self.types.values()))


class Fills(Listing):
    """The filled cells, which wait in a `spool` while a table of any length is written."""

    def __init__(self, source: Source, filler: Filler, spool: IO[bytes]) -> None:
        super().__init__(source, FILLS)
        self.filler, self.spool, self.n_rows, self.n_batches = filler, spool, 0, 0

    def add(self, batch: Batch, filled: np.ndarray) -> None:
        low, high, probability = self.filler.uncertainty(batch, filled)
        new = np.isnan(batch.values) & ~np.isnan(filled)
        if isinstance(self.source, TableSource):
            new &= self.source.roles.present
        lines = [
            self.line(
                self.n_rows + row,
                batch.identifiers[row],
                place,
                *(self.spelled(place, array.item(row, place)) for array in (filled, low, high)),
                None if np.isnan(chance := probability.item(row, place)) else round(chance, 4),
            )
            for row, place in np.argwhere(new).tolist()
        ]
        pickle.dump(lines, self.spool)
        self.n_rows, self.n_batches = self.n_rows + len(filled), self.n_batches + 1

    def lines(self) -> Iterator[list[Any]]:
        self.spool.seek(0)
        for _ in range(self.n_batches):
            yield from pickle.load(self.spool)


@contextmanager
def listing_fills(path: Path | None, source: Source, filler: Filler) -> Iterator[Fills | None]:
    """Collect the filled cells, and write them to `path` if the block ends with no error."""
    if path is None:
        yield None
        return
    with tempfile.TemporaryFile() as spool:
        yield (fills := Fills(source, filler, spool))
        fills.write(path, fills.lines())


class Suspects(Listing):
    """The cells of a `batch` whose scores are over a threshold, with the worst first."""

    def __init__(
        self,
        source: Source,
        batch: Batch,
        scores: np.ndarray,
        expected: np.ndarray,
        threshold: float,
    ) -> None:
        super().__init__(source, SUSPECTS)
        self.batch, self.scores, self.expected = batch, scores, expected
        self.flagged = (scores > threshold) & ~np.isnan(batch.values)
        self.cells = np.argwhere(self.flagged)[np.argsort(-scores[self.flagged], kind="stable")]

    def corrected(self) -> np.ndarray:
        return np.where(self.flagged, self.expected, self.batch.values)

    def lines(self, most: int | None = None) -> Iterator[list[Any]]:
        """A table's values are quoted from its file, where they can be searched for."""
        rows, places = self.cells[:most].T
        if isinstance(self.source, TrainingTable):
            values = self.source.cells_at(rows, places)
        else:
            values = [*map(self.source.cell, places, self.batch.values[rows, places].tolist())]
        for row, place, value in zip(rows.tolist(), places.tolist(), values, strict=True):
            expected = self.spelled(place, self.expected.item(row, place))
            fields = as_text(value).strip(), expected, round(self.scores.item(row, place), 2)
            yield self.line(row, self.batch.identifiers[row], place, *fields)
