"""From the options of `impute` and `fit` to an `ISRCImputer`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.estimators import ISRCImputer
from jisrc.estimators.bounds import with_bounds
from jisrc.features.encoding import Encoder, fit_encoder
from jisrc.features.kinds.numbers import Continuous, Whole
from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import number
from jisrc.files.source import Source
from jisrc.files.training import TrainingTable


class Bound(NamedTuple):
    """One --bounds. With no `columns` it is for all columns of numbers."""

    columns: str
    low: float
    high: float

    @classmethod
    def read(cls, setting: str) -> "Bound":
        columns, _, ends = setting.rpartition("=")
        first, colon, last = (part.strip() for part in ends.partition(":"))
        low, high = number(first or "-inf"), number(last or "inf")
        if low is None or high is None or not (colon and low <= high and (first or last)):
            raise ValueError(
                f"--bounds must be like age=0:120 or income=0:, with the lower end first, "
                f"got {setting!r}"
            )
        return cls(columns, low, high)


class Imputing(NamedTuple):
    """The options that say what a fill may be."""

    bounds: Sequence[Bound] = ()
    raw: bool = False
    seed: int = 0

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Imputing":
        """From a command's parameters by name."""
        if options["raw"] and options["bounds"]:
            raise ValueError("--raw leaves the fills unbounded, so it does not go with --bounds")
        return cls([*map(Bound.read, options["bounds"] or ())], options["raw"], options["seed"])

    def limits(self, source: Source) -> dict[str | int, tuple[float | None, ...]]:
        """The estimator's `bounds`. One that names a column overrules one for all."""
        if not self.bounds or not isinstance(source, TrainingTable):
            return {}
        numeric = np.flatnonzero(source.schema.where(Continuous, Whole)).tolist()
        features, found = {source.roles.features[at]: at for at in numeric}, {}
        for columns, *ends in sorted(self.bounds, key=lambda bound: bool(bound.columns)):
            for place in source.finder.several(columns, "--bounds") if columns else features:
                if place not in features:
                    name = source.table.names[place]
                    raise ValueError(f"--bounds is for features that are numbers, and not {name!r}")
                own = tuple(end if math.isfinite(end) else None for end in ends)
                found[column(source, features[place])] = own
        return found

    def encoder(self, source: Source, rows: Typed) -> Encoder:
        """One for the `rows` of a source, which fills as these options ask."""
        columns = pd.Index(source.layout.features)
        return with_bounds(
            fit_encoder(rows, for_filling=True), self.limits(source), self.raw, columns
        )

    def imputer(self, source: Source) -> ISRCImputer:
        """The estimator for a source that has been read."""
        time = None
        if isinstance(source, TrainingTable) and source.time is not None:
            time = column(source, source.roles.features.index(source.time))
        bounds = self.limits(source) or None
        return ISRCImputer(time=time, bounds=bounds, raw=self.raw, random_state=self.seed)


def column(source: Source, place: int) -> str | int:
    """What an estimator's parameters call a feature."""
    return source.title(place) if source.layout.named else place
