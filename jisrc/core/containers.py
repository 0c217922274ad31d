"""Take the entries out of any container of concrete data, with NaN for its holes."""

import datetime
from typing import Any

import numpy as np

_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


def is_sparse_array(data: Any) -> bool:
    """Whether `data` is a sparse array or matrix, such as SciPy and JAX have."""
    return hasattr(type(data), "todense")


def with_zeros(data: Any) -> Any:
    """A sparse array as a dense one, for an argument that has no holes. Anything else stays."""
    return data.todense() if is_sparse_array(data) else data


def column_names(data: Any) -> Any:
    """The names of the columns of a pandas, polars or Arrow table, or None for anything else."""
    for attribute in "column_names", "columns":
        if hasattr(type(data), attribute):
            return getattr(data, attribute)
    return None


def unpack(data: Any) -> np.ndarray:
    """`data` as a NumPy array with NaN where it is masked, None, null or `pandas.NA`.

    An array of numbers with no such holes keeps its type and is not copied. Dates, durations, a
    table's column of text, and sparse arrays raise a `ValueError`.
    """
    if is_sparse_array(data):
        raise ValueError(
            "it is sparse, and what it does not store could be zero or missing. "
            "Pass .todense() for zeros, or a dense array with NaN where entries are missing"
        )
    if column_names(data) is not None:
        return _unpack_table(data)
    if isinstance(data, list | tuple) and any(map(_is_container, set(map(type, data)))):
        return np.array([unpack(part) for part in data])
    return _unpack_array(data)


def _is_container(kind: type) -> bool:
    return hasattr(kind, "__len__") and not issubclass(kind, str | bytes | np.generic)


def _unpack_table(table: Any) -> np.ndarray:
    if hasattr(type(table), "iloc"):
        if all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in table.dtypes):
            return table.to_numpy()
        columns = [column for _, column in table.items()]
    else:
        columns = table.get_columns() if hasattr(table, "get_columns") else table.columns
    arrays = []
    for name, column in zip(column_names(table), columns, strict=True):
        array = _unpack_array(column, f"its column {name!r}")
        try:
            arrays.append(array if array.dtype.kind in "biufc" else array.astype(float))
        except (TypeError, ValueError) as error:
            raise ValueError(f"its column {name!r} is not numeric: {error}") from error
    return np.stack(arrays, axis=1) if arrays else np.empty(table.shape)


def _unpack_array(data: Any, place: str | None = None) -> np.ndarray:
    """`place` says where `data` is, for a message."""
    array = np.asanyarray(data)
    if array.dtype.kind in "mM":
        name = getattr(data, "name", None)
        raise _times_error(place or (f"its column {name!r}" if name else "it"))
    if np.ma.is_masked(array):
        values = np.ma.getdata(array)
        values = values if values.dtype.kind in "biufc" else values.astype(object)
        array = np.where(np.ma.getmaskarray(array), np.nan, values)
    array = np.asarray(array)
    return _unpack_objects(array, place) if array.dtype == object else array


def _unpack_objects(array: np.ndarray, place: str | None) -> np.ndarray:
    import pandas as pd  # It is slow to import, and arrays of numbers do not need it.

    masked = np.array([entry is np.ma.masked for entry in array.flat], bool).reshape(array.shape)
    array = np.where(masked | pd.isna(array), np.nan, array)
    if times := {kind for kind in set(map(type, array.flat)) if issubclass(kind, _TIMES)}:
        first = next(index for index, entry in enumerate(array.flat) if type(entry) in times)
        raise _times_error(place or f"its column {first % np.atleast_1d(array).shape[-1]}")
    return array


def _times_error(place: str) -> ValueError:
    return ValueError(
        f"{place} holds dates or durations. Leave them out, or convert them to numbers "
        "in a unit of your choice, with NaN for NaT"
    )
