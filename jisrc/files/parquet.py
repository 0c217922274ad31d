"""Parquet files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from jisrc.core.atomic import replacing
from jisrc.files.cells import spell, text
from jisrc.files.table import Chunk, Patch, Table, unreadable


class Parquet(Table):
    outputs = (".parquet",)

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.schema = parquet.read_schema(path)
        except pa.ArrowInvalid as error:
            raise unreadable(path, "Parquet", error) from None
        # A column with no value at all has a type that can hold none.
        for place, field in enumerate(self.schema):
            if pa.types.is_null(field.type):
                self.schema = self.schema.set(place, field.with_type(pa.float64()))
        self.names = list(map(text, self.schema.names))

    def batches(self) -> Iterator[tuple[pa.RecordBatch, int]]:
        with parquet.ParquetFile(self.path) as file:
            yield from (
                (batch, file.metadata.num_rows) for batch in file.iter_batches(self.chunk_rows)
            )

    def chunks(self) -> Iterator[Chunk]:
        done = 0
        for batch, total in self.batches():
            cells = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            cells.columns, cells.index = (
                range(batch.num_columns),
                range(done + 1, done + len(cells) + 1),
            )
            done += len(cells)
            yield Chunk(cells, done / total)

    def rewrite(self, out: Path, patches: Iterable[Patch]) -> None:
        """Every column keeps its type, so a value in a column of integers is rounded."""
        with replacing(out) as file, parquet.ParquetWriter(file, self.schema) as writer:
            for (batch, _), (_, columns, values) in zip(self.batches(), patches, strict=True):
                arrays = batch.cast(self.schema).columns
                for column, new in zip(columns, values.T, strict=True):
                    if not (kept := np.isnan(new)).all():
                        typed = as_type(np.nan_to_num(new), arrays[column].type)
                        arrays[column] = compute.if_else(kept, arrays[column], typed)
                writer.write_batch(pa.record_batch(arrays, self.schema))


def as_type(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    if pa.types.is_boolean(kind):
        return pa.array(values > 0.5)
    if pa.types.is_integer(kind):
        bounds = np.iinfo(kind.to_pandas_dtype())
        values = values.round().clip(bounds.min, bounds.max)
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pa.array([spell(value, False) for value in values], kind)
    try:
        return pa.array(values).cast(kind, safe=False)
    except pa.ArrowNotImplementedError:
        raise ValueError(f"a Parquet column of type {kind} cannot take filled-in numbers") from None
