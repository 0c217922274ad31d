"""Parquet files."""

import base64
import collections
import itertools
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from jisrc.features.spelling.cells import text
from jisrc.files.results import as_text
from jisrc.files.table import Chunk, Table, native, unreadable, within_range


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
        patches, own = iter(patches), self.schema
        first = next(patches)
        for place, new in first.items():
            # A column with no value at all has the null type, which could take no filled-in value.
            if pa.types.is_null(own[place].type):
                kind = pa.array(new.dropna().tolist() or [0.5]).type
                own = own.set(place, own[place].with_type(kind))
        # A filled-in value may be a new category, so codes of 8 or 16 bits could run out. The
        # file's data do not depend on that width, which its stored schema states at the end.
        wide = pa.schema(map(with_wide_codes, own), own.metadata)
        levels = collections.defaultdict[int, set](set)
        codec = self.metadata.row_group(0).column(0).compression
        codec = codec if codec in ("BROTLI", "GZIP", "LZ4", "SNAPPY", "ZSTD") else "NONE"
        with parquet.ParquetWriter(file, wide, compression=codec, store_schema=False) as writer:
            for batch, patch in zip(self.batches(), itertools.chain([first], patches), strict=True):
                arrays = batch.cast(wide).columns
                for place, new in patch.dropna(axis="columns", how="all").items():
                    arrays[place] = patched(arrays[place], new)
                    if own[place].type != wide[place].type:
                        levels[place].update(arrays[place].dictionary.to_pylist())
                writer.write_batch(pa.record_batch(arrays, wide))
            for place, found in levels.items():
                if len(found) > np.iinfo(own[place].type.index_type.to_pandas_dtype()).max:
                    own = own.set(place, wide[place])
            stored = {b"ARROW:schema": base64.b64encode(own.serialize())}
            writer.add_key_value_metadata((own.metadata or {}) | stored)


def with_wide_codes(field: pa.Field) -> pa.Field:
    if pa.types.is_dictionary(kind := field.type) and kind.bit_width < 32:
        return field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    return field


def plain_array(cells: np.ndarray, kind: pa.DataType | None) -> pa.Array:
    """A column's cells in its own type. With none, they are numbers, booleans, or else text."""
    if kind is not None:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.array(cells, kind, from_pandas=True)
    found = {type(native(cell)) for cell in cells if cell is not None}
    if found == {bool} or (found and found <= {int, float}):
        return pa.array(cells)
    return pa.array([cell if cell is None else as_text(cell) for cell in cells], pa.string())


def patched(array: pa.Array, new: pd.Series) -> pa.Array:
    """A copy of the array that has the values of `new` wherever those are not missing."""
    if pa.types.is_dictionary(array.type):
        values = patched(array.dictionary_decode(), new)
        known = pa.concat_arrays([array.dictionary, values.drop_null()]).unique()
        codes = compute.index_in(values, known).cast(array.type.index_type)
        return pa.DictionaryArray.from_arrays(codes, known, ordered=array.type.ordered)
    given, places = new.notna().to_numpy(), np.arange(len(array))
    places[given] = len(array) + np.arange(given.sum())
    both = pa.concat_arrays([array, as_type(new.to_numpy()[given], array.type)])
    # Arrow cannot pick from its views of strings.
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        return pa.array(both.to_numpy(zero_copy_only=False)[places], array.type)
    return both.take(places)


def as_type(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    """The nearest values that the type can hold."""
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and values.dtype.kind == "f"):
        return pa.array(within_range(values.astype(float), np.dtype(kind.to_pandas_dtype())))
    try:
        return pa.array([nearest(native(value), kind) for value in values], kind)
    except (pa.ArrowException, TypeError) as error:
        raise ValueError(f"a Parquet column of type {kind} cannot take a fill: {error}") from None


def nearest(value: Any, kind: pa.DataType) -> Any:
    """The value, rounded and converted so that Arrow accepts it for the type."""
    if pa.types.is_boolean(kind):
        return value > 0.5
    if pa.types.is_integer(kind):
        # A float could not hold every digit of a 64-bit integer.
        limits = np.iinfo(kind.to_pandas_dtype())
        return min(max(round(value), limits.min), limits.max)
    if pa.types.is_decimal(kind) and not isinstance(value, Decimal):
        most = 10**kind.precision - 1
        return Decimal(f"{min(max(round(value * 10**kind.scale), -most), most)}e{-kind.scale}")
    if isinstance(value, pd.Timestamp) and pa.types.is_date(kind):
        return value.round("D").date()
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        value = value.tz_convert(None) if getattr(value, "tz", None) else value
        if value != value.as_unit(kind.unit):  # Old pandas cannot round to a finer unit.
            value = value.round(kind.unit)
        # Older versions of Arrow take a Timedelta to count nanoseconds, whatever its unit.
        return int(value.as_unit(kind.unit).asm8.view(np.int64))
    if isinstance(value, int | float) and not pa.types.is_temporal(kind):
        return text(value)
    return value
