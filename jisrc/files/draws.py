"""Write several completions of a table below each other, as R's `mice::as.mids` reads them."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from jisrc.core.atomic import replacing
from jisrc.features.kinds.numbers import Boolean, Continuous, Whole
from jisrc.features.spelling.cells import HOLES, key, listed
from jisrc.files.results import as_text, plain_number, write_delimited, write_results
from jisrc.files.training import TrainingTable
from jisrc.files.workbooks import MOST_ROWS

# The number of the draw, which is 0 for the table with its holes, and the number of the row.
COUNTERS = [".imp", ".id"]
# In a column of text, R's read.csv takes only this for a hole.
HOLE = "NA"


class LongTable:
    """A table and its draws, with all of its columns, whether or not they are features.

    `values` are those of the rows that `source.as_written` gives, with NaN for the holes.
    """

    def __init__(self, source: TrainingTable, values: np.ndarray, out: Path, count: int) -> None:
        self.source, self.values, self.out, self.kind = source, values, out, out.suffix.lower()
        table = source.table
        self.names = [name or f"V{place + 1}" for place, name in enumerate(table.names)]
        if taken := [name for name in COUNTERS if name in self.names]:
            raise ValueError(
                f"{table.path} has a column {taken[0]!r}, which --draws adds; rename it"
            )
        if self.kind == ".xlsx" and (count + 1) * len(values) >= MOST_ROWS:
            raise ValueError(
                f"{count:,} draws of {len(values):,} rows overflow a sheet; write CSV or Parquet"
            )
        self.cells, features = source.cells(), np.array(source.roles.features)
        holes = np.zeros(self.cells.shape, bool)
        holes[:, features] = np.isnan(values)
        for place in np.setdiff1d(np.arange(len(self.names)), features):
            holes[:, place] = [key(cell) in HOLES for cell in self.cells[:, place]]
        self.cells[pd.isna(self.cells)] = np.nan  # The blank of a tick box is no hole.
        self.cells[holes] = None
        self.numbers = np.zeros(len(features), bool)  # the features that are written as values
        if self.kind in (".xlsx", ".parquet") and table.path.suffix.lower() != ".parquet":
            self.type_numbers(features)

    def type_numbers(self, features: np.ndarray) -> None:
        """Have each column of numbers stored as numbers, in a format that has types."""
        schema, plain = self.source.schema, np.zeros(len(self.names), bool)
        for place in np.setdiff1d(np.arange(len(plain)), features[~schema.where(Boolean)]):
            own = [plain_number(cell) for cell in self.cells[:, place]]
            if all(cell is None or isinstance(cell, float) for cell in own):
                self.cells[:, place], plain[place] = own, True
        self.numbers = schema.where(Continuous, Whole) | plain[features]
        values = self.values[:, self.numbers].astype(object)
        values[pd.isna(values)] = None
        self.cells[:, features[self.numbers]] = values

    def patches(self, draws: Iterable[np.ndarray]) -> Iterator[pd.DataFrame]:
        """The new cells of each table, of which the first is the original and has none."""
        rows = pd.RangeIndex(len(self.values))
        for draw in itertools.chain([self.values], draws):
            new = np.where(np.isnan(self.values), draw, np.nan)
            patch = self.source.patch(np.where(self.numbers, np.nan, new), rows)
            for at in np.flatnonzero(self.numbers).tolist():
                kind, rounded = self.source.schema[at], self.source.rounded
                patch.isetitem(at, [kind.shown(value, rounded) for value in new[:, at].tolist()])
            yield patch

    def rows(self, draws: Iterable[np.ndarray]) -> Iterator[list[Any]]:
        for number, patch in enumerate(self.patches(draws)):
            cells, new = self.cells.copy(), patch.to_numpy(object)
            cells[:, patch.columns] = np.where(pd.isna(new), cells[:, patch.columns], new)
            for row, own in enumerate(cells.tolist(), 1):
                yield [number, row, *own]

    def write(self, draws: Iterable[np.ndarray]) -> None:
        """Each draw has the shape of the `values`."""
        if self.kind == ".xlsx":
            return write_results(self.out, [*COUNTERS, *self.names], self.rows(draws))
        with replacing(self.out) as file:
            (self.write_parquet if self.kind == ".parquet" else self.write_text)(file, draws)

    def write_text(self, file: BinaryIO, draws: Iterable[np.ndarray]) -> None:
        """Semicolons are kept, as they go with decimal commas in R's `read.csv2`."""
        own = self.source.table.separator
        separator = "\t" if self.kind == ".tsv" else ";" if own == ";" else ","
        rows = ([HOLE if it is None else as_text(it) for it in row] for row in self.rows(draws))
        write_delimited(file, [*COUNTERS, *self.names], rows, separator, guard=not own)
        columns = zip(self.names, self.cells.T, strict=True)
        if names := [name for name, cells in columns if HOLE in map(as_text, cells)]:
            self.source.tell(
                f"{HOLE} is a level of {listed(names)}, which R cannot tell from a hole in a text "
                "file. Write the draws as .xlsx or Parquet, or rename that level."
            )

    def write_parquet(self, file: BinaryIO, draws: Iterable[np.ndarray]) -> None:
        import pyarrow as pa  # slow to import, and most commands write no Parquet
        from pyarrow import parquet

        from jisrc.files.parquet import Parquet, patched, plain_array

        table, count = self.source.table, len(self.cells)
        types = table.schema.types if isinstance(table, Parquet) else []
        originals = list(itertools.starmap(plain_array, itertools.zip_longest(self.cells.T, types)))
        kinds = [pa.int32(), pa.int32(), *(array.type for array in originals)]
        schema = pa.schema(zip([*COUNTERS, *self.names], kinds, strict=True))
        with parquet.ParquetWriter(file, schema) as writer:
            for number, patch in enumerate(self.patches(draws)):
                arrays = list(originals)
                for place, new in patch.dropna(axis="columns", how="all").items():
                    is_text = pa.types.is_string(arrays[place].type)
                    new = new.map(as_text, na_action="ignore") if is_text else new
                    arrays[place] = patched(arrays[place], new)
                counters = [np.full(count, number), np.arange(1, count + 1)]
                writer.write_table(pa.table([*counters, *arrays], schema=schema))
