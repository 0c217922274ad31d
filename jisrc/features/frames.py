"""Read a DataFrame by a schema, and write fills back into a copy of it."""

import datetime
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.kinds.numbers import Boolean, Continuous, Whole
from jisrc.features.parsing import Parser
from jisrc.features.schema import Schema, Typed, infer_schema, sense_of
from jisrc.features.settling import PLAIN, Request
from jisrc.features.spelling.base import Conventions
from jisrc.features.spelling.cells import listed, text


class Reading(NamedTuple):
    """A frame, its rows as values, and the parser that read its `usable` columns."""

    frame: pd.DataFrame
    rows: Typed
    parser: Parser
    places: np.ndarray  # the columns that the parser read

    def remarks(self) -> list[str]:
        """Sentences on the unseen categories and the detection limits."""
        return list(self.rows.schema.remarks(self.parser, self.places))


def by_position(argument: str, settings: Mapping[Any, Any], columns: pd.Index) -> dict[int, Any]:
    """`settings` with each column's position in place of its name."""
    places = {name: place for place, name in enumerate(columns)}
    for name in settings:
        if name not in places and not (isinstance(name, int) and 0 <= name < len(columns)):
            raise ValueError(f"{argument} names {name!r}, but X has {listed(columns.tolist())}")
    return {places.get(name, name): setting for name, setting in settings.items()}


def codes_by_column(missing: Any, columns: pd.Index) -> list[Collection[Any]]:
    """Each column's codes for a hole, from one code, several, or a dict of either by column."""

    def several(codes: Any) -> tuple:
        return tuple(code for code in np.ravel(np.array(codes, object)) if not pd.isna(code))

    if not isinstance(missing, Mapping):
        return [several(missing)] * len(columns)
    own = by_position("missing_values", missing, columns)
    return [several(own[place]) if place in own else () for place in range(len(columns))]


def read_training_frame(frame: pd.DataFrame, named: bool, kinds: Any, missing: Any) -> Reading:
    """Infer the frame's schema. `kinds` and `missing` are the estimators' parameters."""
    if kinds == Continuous.name:
        names = [*map(text, frame.columns)] if named else None
        return read_frame(frame, Schema.of_numbers(frame.shape[1], names), missing)
    overrides = by_position("kinds", kinds or {}, frame.columns)
    titles = [text(name) if named else at for at, name in enumerate(frame.columns)]
    senses = [sense_of(overrides.get(place)) for place in range(len(titles))]
    requests = list(map(Request, titles, senses, codes_by_column(missing, frame.columns)))
    parser = Parser(frame, requests, Conventions(), Conventions())
    numbers = parser.parse(frame)
    schema = infer_schema(parser, parser.columns(numbers), overrides)
    places = np.arange(len(titles))
    return Reading(frame, Typed(schema, schema.values(parser, numbers, places)), parser, places)


def read_frame(frame: pd.DataFrame, schema: Schema, missing: Any) -> Reading:
    """Read new rows. The columns that their kind leaves out are not read, and get NaN."""
    places, every = np.flatnonzero(schema.usable), schema.usable.all()
    names = (
        pd.Index(schema.names)
        if isinstance(frame.columns, pd.RangeIndex) and schema.names
        else frame.columns
    )
    requests = schema.requests(codes_by_column(missing, names))
    cells = frame if every else frame.iloc[:, places]
    parser = Parser(cells, [requests[at] for at in places], Conventions(), schema.conventions)
    values = schema.values(parser, parser.parse(cells), places)
    return Reading(frame, Typed(schema, values), parser, places)


def filled_frame(reading: Reading, filled: np.ndarray) -> pd.DataFrame:
    """A copy of the frame with the `filled` values in its holes, and the same types if they fit."""
    frame, (schema, values, _), parser, places = reading
    holes = np.isnan(values) & ~np.isnan(filled)
    if (
        set(frame.dtypes) == {np.dtype(float)}
        and all(own is PLAIN for own in parser.spellings)
        and schema.where(Continuous, Whole, Boolean).all()
    ):
        return pd.DataFrame(filled, frame.index, frame.columns)
    result = frame.copy()
    for at, place in enumerate(places.tolist()):
        if len(rows := np.flatnonzero(holes[:, place])):
            spelling, kind = parser.spellings[at], schema[place]
            rounded = not getattr(spelling, "typed", True)
            cells = [
                parser.write(at, kind.shown(value, rounded))
                for value in filled[rows, place].tolist()
            ]
            column = frame.iloc[:, place]
            zone = getattr(spelling, "zone", "") if isinstance(cells[0], pd.Timestamp) else ""
            if zone and column.dtype.kind in "fO" and column.isna().all():
                column = pd.Series(pd.NaT, frame.index, pd.DatetimeTZDtype("us", zone))
            result.isetitem(place, _with_cells(column, rows, cells))
    return result


def _with_cells(column: pd.Series, rows: np.ndarray, cells: list) -> pd.Series:
    """A copy of the column with new cells in some rows. If its type cannot hold them, it widens."""
    dtype, new = column.dtype, pd.Series(cells, dtype=object)
    if isinstance(dtype, pd.SparseDtype):
        return _with_cells(column.sparse.to_dense(), rows, cells).astype(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        lacking = [cell for cell in dict.fromkeys(cells) if cell not in dtype.categories]
        column = column.cat.add_categories(lacking)
    elif pd.api.types.is_object_dtype(dtype):
        others = column.dropna().iloc[:1].tolist() or [None]
        new = pd.Series([_like(cell, *others) for cell in cells], dtype=object)
    else:
        column, new = _in_one_type(column, new.infer_objects())
    column = column.copy()
    column.iloc[rows] = new.array
    return column


def _in_one_type(column: pd.Series, new: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Both in the column's type if that holds the new cells, and else in one that does."""
    dtype, arrow = column.dtype, getattr(column.dtype, "pyarrow_dtype", None)
    if isinstance(dtype, pd.PeriodDtype):
        return column, new.dt.to_period(dtype.freq)
    if getattr(arrow or dtype, "tz", None):
        new = new.dt.tz_localize("UTC")
    if arrow is not None and hasattr(arrow, "scale"):
        new = pd.Series([Decimal(f"{cell:.{arrow.scale}f}") for cell in new])
    if dtype.kind in "iu" and new.dtype.kind in "iuf":
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        if (new < limits.min).any() or (new >= limits.max + 1.0).any() or (new % 1).any():
            column = column.astype(float if isinstance(dtype, np.dtype) else "Float64")
    if isinstance(dtype, pd.IntervalDtype) or (
        dtype.kind in "iuf" and new.dtype.kind not in "iufb"
    ):
        return column.astype(object), new.astype(object)
    return column, new.astype(column.dtype)


def _like(cell: Any, other: Any) -> Any:
    """A new cell for a column of objects, in the type and the time zone of an `other` of them."""
    if isinstance(cell, pd.Timestamp) and isinstance(other, datetime.datetime):
        return cell.tz_localize("UTC").tz_convert(other.tzinfo) if other.tzinfo else cell
    if isinstance(cell, pd.Timestamp) and isinstance(other, datetime.date):
        return cell.date()
    if isinstance(cell, float) and isinstance(other, Decimal):
        return Decimal(repr(cell)).quantize(other)
    return (
        int(cell) if isinstance(cell, float) and type(other) is int and cell.is_integer() else cell
    )
