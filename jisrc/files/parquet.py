"""Parquet files."""

import itertools
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from jisrc.features.spelling.cells import spell, text
from jisrc.files.table import Chunk, Table, unreadable, within_range


class Parquet(Table):
    """A Parquet file, with the index that pandas may have stored in it.

    pandas stores an index as the last columns, but of a range it notes only the start, stop and
    step. A range that has a name or is not 0, 1, 2, ... is added as a last column, `counter`.
    """

    outputs = (".parquet",)

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.schema = parquet.read_schema(path)
            self.metadata = parquet.read_metadata(path)
        except pa.ArrowInvalid as error:
            raise unreadable(path, "Parquet", error) from None
        # A column with no value at all has the null type, which could take no filled-in number.
        for place, field in enumerate(self.schema):
            if pa.types.is_null(field.type):
                self.schema = self.schema.set(place, field.with_type(pa.float64()))
        self.names = list(map(text, self.schema.names))
        self.index, self.counter = list[int](), range(0)
        for level in (self.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(level, str):
                self.index += self.schema.get_all_field_indices(level)
                continue
            counter = range(level["start"], level["stop"], level["step"])
            chosen = level["name"] is not None or counter != range(len(counter))
            if chosen and len(counter) == self.metadata.num_rows:
                self.index, self.counter = [len(self.names)], counter
                name = text(level["name"])
                self.names.append(name if name and name not in self.names else "__index_level_0__")

    def batches(self) -> Iterator[pa.RecordBatch]:
        with parquet.ParquetFile(self.path) as file:
            yield from file.iter_batches(self.chunk_rows)

    def chunks(self) -> Iterator[Chunk]:
        end = 0
        for batch in self.batches():
            start, end = end, end + len(batch)
            cells = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            cells.columns, cells.index = range(batch.num_columns), range(start + 1, end + 1)
            if self.counter:
                cells[batch.num_columns] = self.counter[start:end]
            yield Chunk(cells, end / self.metadata.num_rows)

    def rewrite(self, file: BinaryIO, patches: Iterable[pd.DataFrame]) -> None:
        """Every column keeps its type, so a value in a column of integers is rounded."""
        patches, schema = iter(patches), self.schema
        first = next(patches)
        for place in first.columns:
            # Each filled-in value may be a new category, so codes of 8 or 16 bits could run out.
            if pa.types.is_dictionary(kind := schema[place].type) and kind.bit_width < 32:
                wider = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
                schema = schema.set(place, schema[place].with_type(wider))
        codec = self.metadata.row_group(0).column(0).compression
        codec = codec if codec in ("BROTLI", "GZIP", "LZ4", "SNAPPY", "ZSTD") else "NONE"
        with parquet.ParquetWriter(file, schema, compression=codec) as writer:
            for batch, patch in zip(self.batches(), itertools.chain([first], patches), strict=True):
                arrays = batch.cast(schema).columns
                for place, new in patch.dropna(axis="columns", how="all").items():
                    arrays[place] = patched(arrays[place], new.to_numpy())
                writer.write_batch(pa.record_batch(arrays, schema))


def patched(array: pa.Array, new: np.ndarray) -> pa.Array:
    """A copy of the array that has the values of `new` wherever those are not NaN."""
    if pa.types.is_dictionary(array.type):
        values = patched(array.dictionary_decode(), new)
        known = pa.concat_arrays([array.dictionary, values.drop_null()]).unique()
        codes = compute.index_in(values, known).cast(array.type.index_type)
        return pa.DictionaryArray.from_arrays(codes, known, ordered=array.type.ordered)
    return compute.if_else(np.isnan(new), array, as_type(np.nan_to_num(new), array.type))


def as_type(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    """The nearest values that the type can hold."""
    if pa.types.is_boolean(kind):
        return pa.array(values > 0.5)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return pa.array(within_range(values, np.dtype(kind.to_pandas_dtype())))
    if pa.types.is_decimal(kind):
        most = 10**kind.precision - 1
        units = (min(max(round(value * 10.0**kind.scale), -most), most) for value in values)
        return pa.array([Decimal(f"{count}e{-kind.scale}") for count in units], kind)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pa.array([spell(value, False) for value in values], kind)
    raise ValueError(f"a Parquet column of type {kind} cannot take filled-in numbers")
