"""Score each cell of a table against the rest of its row.

One wrong cell makes the cells that are tied to it look wrong too, and bends the model. So the table
is fitted in passes, and each hides the likeliest mistake of each row from the next.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jisrc.core.batching import map_on_host
from jisrc.core.observed import observe
from jisrc.features.encoding import Encoder
from jisrc.features.kinds.categories import Category
from jisrc.features.kinds.times import Timed
from jisrc.features.warping import fit_warp
from jisrc.imputation.cells.context import LEAST_GAIN
from jisrc.imputation.cells.model import CellModel
from jisrc.imputation.cleaning.odds import (
    Marginal,
    densities,
    level_log_odds,
    number_log_odds,
    with_unruly,
)
from jisrc.imputation.cleaning.spellings import misspellings
from jisrc.imputation.distributions import Levels
from jisrc.validation.copies import originals
from jisrc.validation.folds import Progress

# The constants of this module are rules of thumb.
# There are two passes, or three if a row then has two suspects with log odds above this.
MOST_PASSES, SUSPECT = 3, 2.0
# The first pass hides values so many half widths beyond a column's deciles, if they are few.
WIDTHS, FEW = 2.5, 0.05
# The log odds of a cell that counts as missing, such as an unseen level, are at least this.
IGNORED = np.log(1000)
# A level may be the cause of its row's other suspects if its own log odds are above this.
UNLIKELY_LEVEL = -2
# If over this fraction of a column's dates are past the training range, time has moved on.
LATER = 0.2


class Pass(NamedTuple):
    """A model of the table without its suspects, and each number's `Marginal` or None."""

    model: CellModel
    marginals: list[Marginal | None]


class Findings(NamedTuple):
    """For each cell, the log odds that it is wrong, or −∞, and the value that its row suggests."""

    log_odds: np.ndarray
    expected: np.ndarray


class TableCleaner(NamedTuple):
    """Values beyond the two rows of `fences` are hidden from the first of the `passes`."""

    encoder: Encoder
    fences: np.ndarray
    passes: list[Pass]

    def inspect(self, values: np.ndarray) -> Findings:
        def next_pass(count: int, *_: np.ndarray) -> Pass | None:
            return self.passes[count] if count < len(self.passes) else None

        return self._run(values, next_pass)

    def _run(
        self, values: np.ndarray, next_pass: Callable[[int, np.ndarray, np.ndarray], Pass | None]
    ) -> Findings:
        """The log odds are a mean over the passes, since the last that hid another of the row."""
        ignored = self.encoder.ignored(values)
        hidden = ignored | (values < self.fences[0]) | (values > self.fences[1])
        (sums, counts, log_odds), count = np.zeros((3, *values.shape)), 0
        while current := next_pass(count, shown := np.where(hidden, np.nan, values), log_odds):
            log_odds, expected = _score(current, values, shown)
            log_odds = _blame_levels(current.model, shown, log_odds)
            # A level that has explained its row's other suspects keeps that credit.
            credited = hidden & self.encoder.schema.has_levels & (counts > 0)
            log_odds = np.where(credited, np.fmax(log_odds, sums / counts.clip(1)), log_odds)
            sums, counts = sums + np.nan_to_num(log_odds, neginf=0), counts + 1
            found = Findings(np.where(np.isinf(log_odds), -np.inf, sums / counts), expected)
            rivals = np.where(hidden, 0, log_odds.clip(min=0))
            worst = (rivals > 0) & (np.arange(values.shape[1]) == rivals.argmax(axis=1)[:, None])
            misled = worst.any(axis=1, keepdims=True) & ~worst
            sums[misled] = counts[misled] = 0
            hidden, count = ignored | worst | (hidden & (found.log_odds > 0)), count + 1
        log_odds = np.where(ignored, np.maximum(found.log_odds, IGNORED), found.log_odds)
        return Findings(np.where(self._moved_on(values), -np.inf, log_odds), found.expected)

    def _moved_on(self, values: np.ndarray) -> np.ndarray:
        """The dates and counts past their training range that are only later, and no mistakes.

        They lie within another such range, or many rows have them.
        """
        fences = self.encoder.fences
        tight = np.isfinite(fences.high) & (fences.high == fences.highest)
        later = tight & np.isfinite(values) & (values > fences.high)
        many = later.sum(axis=0) > LATER * np.isfinite(values).sum(axis=0)
        lowest, highest = np.where(tight, [fences.lowest, fences.highest], 0)
        return later & (many | (values - highest < highest - lowest))


def _score(current: Pass, values: np.ndarray, shown: np.ndarray) -> Findings:
    """A `Marginal` that the pass lacks is fitted to these rows, which must be its training rows."""
    (model, marginals), encoder = current, current.model.encoder
    found = Findings(np.full(values.shape, -np.inf), np.full(values.shape, np.nan))

    def score_column(column: int) -> None:
        rows, known = np.flatnonzero(~np.isnan(values[:, column])), model.values[:, column]
        if not len(rows) or not len(known := known[known == known]):
            return
        forecast, own = model.forecast(shown[rows], column), values[rows, column]
        kind = encoder.schema[column]
        found.expected[rows, column] = encoder.nearest(forecast.point(), column)
        if isinstance(forecast, Levels):
            found.log_odds[rows, column] = level_log_odds(forecast, own, known)
            if isinstance(kind, Category) and (named := np.isfinite(own)).any():
                slips, meant = (
                    each[own[named].astype(int)] for each in misspellings(kind.levels, known)
                )
                misspelt = rows[named][slips > 0]
                found.log_odds[misspelt, column] = slips[slips > 0]
                found.expected[misspelt, column] = meant[slips > 0]
            return
        own = own.clip(-1e300, 1e300)
        marginal = marginals[column] or Marginal.of(known)
        with np.errstate(over="ignore"):
            both = densities(
                forecast, marginal, own, not (isinstance(kind, Timed) or kind.has_levels)
            )
            marginals[column] = marginal = marginals[column] or with_unruly(marginal, *both)
            found.log_odds[rows, column] = number_log_odds(marginal, own, *both)

    map_on_host(score_column, np.flatnonzero(encoder.used).tolist())
    return found


def _blame_levels(model: CellModel, shown: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Give an unlikely level the odds of its row's worst cell, if it is the better explanation.

    Held-out rows cannot prove a level very unlikely, so the numbers that it makes look wrong would
    always be blamed. The better explanation is the one without which the row is more usual.
    """
    visible = np.where(np.isnan(shown), -np.inf, log_odds)
    levels = np.where(model.encoder.schema.has_levels, visible, -np.inf)
    rows = np.flatnonzero((levels.max(axis=1) > UNLIKELY_LEVEL) & (visible.max(axis=1) > 0))
    if not len(rows):
        return log_odds
    plain, rivals = model.context.plains[0], [own[rows].argmax(axis=1) for own in (levels, visible)]
    features, columns = model.encoder.encode(shown[rows]), model.encoder.of_feature
    without_level, without_worst = (
        plain.expect(plain.standard(features.keep(columns != own[:, None])))[1] for own in rivals
    )
    better, log_odds = without_level < without_worst, log_odds.copy()
    log_odds[rows[better], rivals[0][better]] = np.nextafter(visible[rows[better]].max(1), np.inf)
    return log_odds


def _fences(values: np.ndarray, encoder: Encoder) -> np.ndarray:
    """They are set after any log, in the columns of numbers whose deciles differ."""
    fences = np.repeat([[-np.inf], [np.inf]], values.shape[1], axis=1)
    for column in np.flatnonzero(~encoder.schema.has_levels & ~np.isnan(values).all(axis=0)):
        own = values[~np.isnan(values[:, column]), column, None]
        inner = own.clip(*np.quantile(own, [0.02, 0.97]))
        warp = fit_warp(observe(inner), LEAST_GAIN)
        low, middle, high = np.quantile(warp.apply_to_rows(own), [0.1, 0.5, 0.9])
        reach = WIDTHS * max(high - middle, middle - low)
        ends = warp.undo(np.array([[low - reach], [high + reach]]))[:, 0]
        if reach and np.mean((own < ends[0]) | (own > ends[1])) < FEW:
            fences[:, column] = ends
    return fences


def fit_table_cleaner(
    encoder: Encoder, values: np.ndarray, seed: int, progress: Progress
) -> TableCleaner:
    """Some column must vary."""
    usable = encoder.usable(values)
    cleaner = TableCleaner(encoder, _fences(usable, encoder), [])
    copies = originals(usable[:, encoder.used])

    def next_pass(count: int, shown: np.ndarray, log_odds: np.ndarray) -> Pass | None:
        crowded = np.any(np.count_nonzero(log_odds > SUSPECT, axis=1) > 1)
        if count >= (MOST_PASSES if crowded else 2):
            return None
        model = CellModel.of(encoder, shown, copies, shown, seed + count)
        model.learn(
            np.flatnonzero(encoder.used).tolist(),
            lambda done, total: progress(count * total + done, max(2, count + 1) * total),
        )
        cleaner.passes.append(Pass(model, [None] * values.shape[1]))
        return cleaner.passes[-1]

    cleaner._run(values, next_pass)
    return cleaner
