"""Take a table out of the container that the user passed, and put the filled one into another."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config

from jisrc.core.containers import column_names
from jisrc.features.frames import Reading, filled_frame
from jisrc.features.kinds.numbers import Boolean, Continuous, Whole
from jisrc.features.settling import PLAIN


def as_frame(X: Any) -> pd.DataFrame | None:
    """A pandas, polars or Arrow table, or rows that hold text, as a pandas frame; or else None."""
    if isinstance(X, pd.Series) and X.dtype == object:
        raise ValueError("X must be a table, but is a Series; take one row with X.iloc[[position]]")
    if column_names(X) is not None:
        if not hasattr(X, "shape"):
            raise ValueError(f"X is a {type(X).__name__}, which holds no rows; collect it first")
        frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
        if any(dtype.kind == "c" for dtype in set(frame.dtypes)):
            raise ValueError("X has complex numbers, which are not supported")
        return frame
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
        X = np.array(X, object)
    texts = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "OU"
    return (
        pd.DataFrame(X, dtype=object)
        if texts and any(isinstance(cell, str) for cell in X.flat)
        else None
    )


def chosen_container(transformer: Any) -> str:
    """What `set_output` or scikit-learn's configuration asks a transformer to give."""
    chosen = getattr(transformer, "_sklearn_output_config", {}).get("transform")
    return chosen or get_config()["transform_output"]


def in_container(X: Any, reading: Reading, filled: np.ndarray, container: str) -> Any:
    """The table `X` with the `filled` values in its holes.

    `container` is "pandas", "polars", or "default" for an array if the table holds only numbers,
    and else for the container of `X`.
    """
    schema, frame = reading.rows.schema, reading.frame
    numbers = schema.where(Continuous, Whole, Boolean)
    typed = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    # A column that has only holes may be typed as numbers, whatever its fills are.
    for at, spelling in enumerate(reading.parser.spellings):
        if spelling is not PLAIN and frame.iloc[:, reading.places[at]].isna().all():
            typed[reading.places[at]] = False
    for place in np.flatnonzero(~typed & numbers):
        spelling = reading.parser.spellings[np.searchsorted(reading.places, place)]
        typed[place] = not isinstance(spelling.write(1), str)
    is_table = column_names(X) is not None
    if typed.all() and (container == "default" or not is_table):
        if not numbers.all():
            others = filled_frame(reading, filled).iloc[:, ~numbers]
            filled[:, ~numbers] = others.to_numpy(float, na_value=np.nan)
        return filled
    result = filled_frame(reading, filled)
    if type(X).__module__.startswith("polars") and container != "pandas":
        return _in_polars(X, result, np.isnan(reading.rows.values) & ~np.isnan(filled))
    return result if is_table or container != "default" else result.to_numpy(object)


def with_columns(table: Any, names: np.ndarray, columns: np.ndarray) -> Any:
    """An array, or a pandas or polars frame, with more columns of numbers at its end."""
    if isinstance(table, np.ndarray):
        return np.hstack([table, columns])
    if isinstance(table, pd.DataFrame):
        return pd.concat([table, pd.DataFrame(columns, table.index, names)], axis=1)
    return table.with_columns(**dict(zip(names, columns.T, strict=True)))


def _in_polars(X: Any, result: pd.DataFrame, holes: np.ndarray) -> Any:
    """Only the `holes` come from the pandas frame, whose types hold less than those of polars."""
    import polars  # It is no dependency, but the user has passed one of its frames.

    changed = []
    new: Any
    for place in np.flatnonzero(holes.any(axis=0)).tolist():
        old, new = (
            X.to_series(place),
            polars.from_pandas(result.iloc[:, place].where(holes[:, place])),
        )
        new = new.cast(polars.String) if new.dtype == polars.Categorical else new
        fractional = (
            old.dtype.is_integer() and (new.cast(old.dtype, strict=False).ne_missing(new)).any()
        )
        dtype = (
            new.dtype
            if old.dtype == polars.Null
            or fractional
            or (old.dtype.is_numeric() and new.dtype == polars.String)
            else old.dtype
        )
        kept = polars.Series(~holes[:, place])
        changed.append(old.cast(dtype).zip_with(kept, new.cast(dtype, strict=False)))
    return X.with_columns(changed)
