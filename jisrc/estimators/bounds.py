"""The limits that a user gives for the fills of some columns."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jisrc.estimators.masked import warn_of
from jisrc.features.encoding import Encoder
from jisrc.features.frames import by_position
from jisrc.features.kinds.numbers import Continuous, Whole


def with_bounds(encoder: Encoder, bounds: Any, raw: bool, columns: pd.Index) -> Encoder:
    """The encoder with the user's `bounds` in place of those that the columns' values suggest.

    An end that is None stays as it was, unless the fills are to be `raw`.
    """
    schema, limits = encoder.schema, encoder.bounds.copy()
    if raw:
        limits[:] = [[-np.inf], [np.inf]]
    numbers = schema.where(Continuous, Whole)
    if isinstance(bounds, Mapping):
        given = by_position("bounds", bounds, columns)
    else:
        given = {} if bounds is None else dict.fromkeys(np.flatnonzero(numbers).tolist(), bounds)
    for place, pair in given.items():
        title = schema.title(place)
        if not numbers[place]:
            raise ValueError(f"bounds are for numbers, but column {title!r} is {schema[place]}")
        try:
            low, high = np.array(pair, float)
        except (TypeError, ValueError):
            low, high = np.inf, -np.inf
        if isinstance(schema[place], Whole) and not raw:
            low, high = np.ceil(low), np.floor(high)
        if low > high or np.ndim(low):
            raise ValueError(
                f"the bounds of {title!r} must be a low and a high number with room for a value, "
                f"or None for an open end; got {pair!r}"
            )
        if low > encoder.fences.highest[place] or high < encoder.fences.lowest[place]:
            warn_of([f"No value of {title!r} lies within its bounds. Check their unit."], 3)
        own = np.where(np.isnan([low, high]), limits[:, place], [low, high])
        limits[:, place] = own.clip(np.fmax(low, -np.inf), np.fmin(high, np.inf))
    return dataclasses.replace(encoder, bounds=limits, raw=raw)
