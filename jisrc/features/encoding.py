"""From the values of a table's columns to a model's features, and back."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jisrc.core.observed import Observed, observe
from jisrc.features.fences import Fences, fit_fences
from jisrc.features.images import in_one_unit
from jisrc.features.kinds.categories import Category
from jisrc.features.kinds.numbers import Boolean, Continuous, Whole
from jisrc.features.kinds.times import Date
from jisrc.features.outliers import natural_bounds, rounded_inwards
from jisrc.features.schema import Schema, Typed
from jisrc.features.sequence import dates_the_rows, follows_the_rows

# A category has indicators for at most so many of its commonest levels, and for fewer if all
# indicators together would have more than so many entries. Its other levels are alike to a model.
MOST_INDICATORS, MOST_ENTRIES = 100, 2**25
# A rare level needs so many rows to get one, or the second number in a model that only fills.
FEWEST_FOR_INDICATOR, FEWEST_FOR_FILLING = 8, 3


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Gives each column that is used one feature, or an indicator for each of its levels.

    Attributes:
        schema: The kinds of the columns.
        of_feature: The column that each feature comes from, in rising order.
        levels: The value at which each feature is 1, or −1 if the feature is the value itself.
        fences: Beyond these a value counts as missing.
        bounds: The least and the most that a fill of each column may be, in two rows.
        raw: Whether the fills of whole numbers and booleans are left unrounded.
    """

    schema: Schema
    of_feature: np.ndarray
    levels: np.ndarray
    fences: Fences
    bounds: np.ndarray
    raw: bool = False

    @functools.cached_property
    def used(self) -> np.ndarray:
        """Whether each column has a feature."""
        return np.isin(np.arange(len(self.schema)), self.of_feature)

    def why_left_out(self, place: int | np.integer) -> str | None:
        """Why a column has no feature, or None if it has one."""
        kind = self.schema[place]
        return None if self.used[place] else kind.why_left_out or "it only dates the rows"

    def ignored(self, values: np.ndarray) -> np.ndarray:
        """Whether each cell is there but counts as missing, since it is far or an unseen level."""
        ignored = self.fences.far(values) | np.isinf(values)
        if (boolean := self.schema.where(Boolean)).any():
            own = values[:, boolean]
            ignored[:, boolean] = (own != 0) & (own != 1) & (own == own)
        return ignored & self.used

    def usable(self, values: np.ndarray) -> np.ndarray:
        """The values with NaN also for each cell that counts as missing, and in unused columns."""
        return np.where(self.ignored(values) | ~self.used | np.isnan(values), np.nan, values + 0.0)

    def encode(self, values: np.ndarray) -> Observed:
        """The features of some rows. Those of one cell are all observed, or all hidden."""
        if (ignored := self.ignored(values)).any():
            values = np.where(ignored, np.nan, values)
        values = self.fences.winsorised(values)
        if len(self.of_feature) != values.shape[1] or not self.used.all():
            values = values[:, self.of_feature]
        features = observe(values, name="X")
        at = self.levels >= 0
        features.values[:, at] = values[:, at] == self.levels[at]
        return features

    def expected(self, estimates: np.ndarray) -> np.ndarray:
        """Each column's estimate from those of the features. It is NaN if the column is unused."""
        values = np.full((len(estimates), len(self.schema)), np.nan)
        values[:, self.of_feature] = estimates
        for place in np.unique(self.of_feature[self.levels >= 0]):
            own = self.of_feature == place
            values[:, place] = self.levels[own][estimates[:, own].argmax(axis=1)]
        return values

    def decode(self, features: Observed) -> np.ndarray:
        """The values that have these features. A level with no indicator becomes a hole."""
        columns, values = self.of_feature, self.expected(np.asarray(features.values))
        named = features.mask & ((self.levels < 0) | (features.values > 0.5))
        known = np.zeros(values.shape, bool)
        known[:, self.used] = np.logical_or.reduceat(named, np.unique(columns, True)[1], axis=1)
        for kind, places in self.schema.groups():
            if not isinstance(kind, Continuous):
                values[:, places] = kind.nearest(values[:, places])
        return np.where(known, values, np.nan)

    def nearest(self, estimates: np.ndarray, place: Any) -> np.ndarray:
        """What a column can hold nearest to the `estimates`. Several of one kind may be given."""
        kind, (low, high) = self.schema[np.ravel(place)[0]], self.bounds[:, place]
        if isinstance(kind, Continuous) and kind.decimals and not self.raw:
            # A fill must not cross a bound when a file rounds it.
            low, high = rounded_inwards(low, high, kind.decimals)
        if self.raw and isinstance(kind, Whole | Boolean):
            return estimates.clip(*((0, 1) if kind.has_levels else (low, high)))
        return kind.nearest(estimates.clip(low, high))

    def valid(self, expected: np.ndarray) -> np.ndarray:
        """`nearest` for all columns."""
        found = np.empty_like(expected)
        for _, places in self.schema.groups():
            found[:, places] = self.nearest(expected[:, places], places)
        return found

    def fill(self, values: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        """`values` in which each hole has what its column can hold nearest to the `estimates`."""
        return np.where(np.isnan(values), self.valid(self.expected(estimates)), values)

    def by_column(self, numbers: np.ndarray) -> np.ndarray:
        """A number for each column from one for each feature. An unused column gets NaN."""
        found = np.full(len(self.schema), np.nan)
        found[self.of_feature] = numbers
        return found


def shares_one_unit(rows: Typed) -> bool:
    """Whether the usable columns are numbers that look like the pixels of images, or spectra."""
    usable = rows.schema.usable
    if not rows.schema.where(Continuous, Whole, Boolean)[usable].all():
        return False
    values = rows.values if usable.all() else rows.values[:, usable]
    return in_one_unit(observe(np.where(np.isinf(values), np.nan, values)))


def fit_encoder(rows: Typed, *, for_filling: bool = False, fenced: bool = True) -> Encoder:
    """The encoder for these training rows.

    A column that only dates the rows is left out, unless the model is `for_filling`. A date, and a
    column that follows the order of the rows, is used only within its training range. Neither rule
    applies to a number whose kind the user gave.
    """
    schema, values, one_unit = rows.schema, rows.values, shares_one_unit(rows)
    used, dated, category = schema.usable.copy(), schema.where(Date), schema.where(Category)
    tight, stamps = dated.copy(), np.zeros(len(schema), bool)
    measured = used & ~category & ~schema.where(Boolean)
    for place in np.flatnonzero(measured & ~schema.given & (not one_unit)):
        own, name = values[:, place], schema.names and schema.names[place]
        stamps[place] = dates_the_rows(name or None, own := own[own == own], dated[place])
        tight[place] |= stamps[place] or follows_the_rows(own)
    if not for_filling and (used & ~stamps).any():
        used &= ~stamps

    fences = Fences.none(len(schema))
    if fenced and (measured := measured & used).any():
        fitted = fit_fences(np.where(measured, values, np.nan), one_unit)
        fences = fitted.tight(tight).without(~measured)
    most = min(MOST_INDICATORS, max(MOST_ENTRIES // (len(values) * max(category.sum(), 1)), 2))
    fewest = FEWEST_FOR_FILLING if for_filling else FEWEST_FOR_INDICATOR
    levels = {
        at: schema[at].indicators(values[:, at], most, fewest)
        for at in np.flatnonzero(category & used)
    }
    widths = used.astype(int)
    widths[list(levels)] = [max(len(own), 1) for own in levels.values()]
    of_feature = np.repeat(np.arange(len(schema)), widths)
    indicated = np.full(len(of_feature), -1)
    for place, own in levels.items():
        indicated[of_feature == place] = own if len(own) else -1
    bounded = schema.where(Whole) | (schema.where(Continuous) & ~schema.given)
    bounds = np.repeat([[-np.inf], [np.inf]], len(schema), axis=1)
    if bounded.any():
        bounds[:, bounded] = natural_bounds(
            np.where(fences.far(values), np.nan, values)[:, bounded]
        )
        whole = schema.where(Whole)
        bounds[:, whole] = rounded_inwards(bounds[0, whole], bounds[1, whole], 0)
    return Encoder(schema, of_feature, indicated, fences, bounds)
