"""A table's model: a predictive distribution for each cell, given the rest of its row.

A column is learned when it is first needed, with a seed of its own. So a table with few holed
columns is quick to fill, and no answer depends on which columns were asked for before.
"""

import dataclasses
import functools
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.batching import map_on_host
from jisrc.core.observed import Observed
from jisrc.core.pickling import only_fields
from jisrc.features.encoding import Encoder
from jisrc.features.kinds.categories import Ordered
from jisrc.features.kinds.times import Timed
from jisrc.imputation.cells.column import Predictor, Regression, Training
from jisrc.imputation.cells.context import Context, fit_context
from jisrc.imputation.cells.target import Estimates, Head, Target, fit_head
from jisrc.imputation.distributions import Errors, Levels, Numbers
from jisrc.kernels.strata import Strata
from jisrc.validation.folds import Progress
from jisrc.validation.masks import Masks, check_fractions, rows_like

# The constants of this module are rules of thumb.
# A column is learned from at most so many rows, and gets its mean if it has under the second.
MOST_ROWS, FEWEST_ROWS = 16384, 8
# So many of them are validated again with the holes of other rows, and so many such rows are kept.
N_TRIALS, MOST_PATTERNS = 512, 2048
# A head is fitted to at most so many held-out rows.
MOST_HELD_OUT = 4096
# The fractions of a row that random holes leave, unless the user gives others.
FRACTIONS = 0.2, 0.4, 0.6, 0.85


class ColumnFit(NamedTuple):
    """What is stored of a column. `errors` are its held-out error and that of its mean."""

    regression: Regression
    head: Head
    errors: np.ndarray


class Solved(NamedTuple):
    """A column's predictor, and its held-out estimates for the training `rows` that it has seen."""

    predictor: Predictor
    rows: np.ndarray
    held_out: Estimates


@dataclasses.dataclass(frozen=True, eq=False)
class CellModel:
    """Rows come and go as the values of their columns' kinds.

    Attributes:
        values: The training rows, with NaN also for the cells that count as missing.
        groups: A number for each row. Rows that share one are held out together.
        patterns: For some rows like those to come, which columns are observed.
        fits: Each column's, or None until it is needed.
    """

    encoder: Encoder
    values: np.ndarray
    groups: np.ndarray
    context: Context
    patterns: np.ndarray
    seed: int
    fits: list[ColumnFit | None]

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        values: np.ndarray,
        groups: np.ndarray,
        examples: np.ndarray,
        seed: int,
        fractions: Any = FRACTIONS,
    ) -> "CellModel":
        """With no column learned yet. Some column must vary.

        It is validated with the holes of the `examples`, or if they have none with random ones that
        leave the `fractions` of a row.
        """
        generator, used = np.random.default_rng(seed), encoder.used
        masks = Masks(check_fractions(fractions))
        context = fit_context(encoder.encode(values), encoder.of_feature, generator)
        patterns = ~np.isnan(encoder.usable(examples))
        patterns = generator.permutation(patterns[(used & ~patterns).any(axis=1)])[:MOST_PATTERNS]
        if not len(patterns):
            patterns = masks.draw(MOST_PATTERNS, used, generator)
        fits: list[ColumnFit | None] = [None] * len(used)
        return cls(encoder, encoder.usable(values), groups, context, patterns, seed, fits)

    __getstate__ = only_fields

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The training rows' features, with their columns' means in the holes."""
        return np.asarray((rows := self.encoder.encode(self.values)).fill(rows.column_means()))

    @property
    def scaled(self) -> np.ndarray:
        """The `rows` in standard scores."""
        return self.context.plains[-1].preprocessor.scaling.apply_to_rows(self.rows)

    @property
    def strata(self) -> Strata:
        return Strata.of(np.zeros(len(self.values), int))

    @functools.cached_property
    def _solved(self) -> dict[int, Solved]:
        return {}

    @functools.cached_property
    def _positions(self) -> dict[bytes, int]:
        return {row.tobytes(): at for at, row in enumerate(self.values)}

    def learn(self, columns: Iterable[int], progress: Progress | None = None) -> None:
        """Make the models of these columns ready, on all cores."""
        wanted, lock, done = [at for at in columns if at not in self._solved], threading.Lock(), []

        def one(column: int) -> None:
            self.solved(column)
            with lock:
                done.append(column)
                if progress:
                    progress(len(done), len(wanted))

        map_on_host(one, wanted)

    def fit_of(self, column: int) -> ColumnFit:
        if not self.fits[column]:
            self.solved(column)
        fit = self.fits[column]
        assert fit
        return fit

    def solved(self, column: int) -> Solved:
        """A column's ridge fits, for which its kernels are learned if that is still to do."""
        if column in self._solved:
            return self._solved[column]
        generator, values = np.random.default_rng([self.seed, column]), self.values[:, column]
        rows = generator.permutation(np.flatnonzero(values == values))[:MOST_ROWS]
        fit, context, kind = self.fits[column], self.context, self.encoder.schema[column]
        is_level = kind.has_levels and not isinstance(kind, Ordered)
        bounds = self.encoder.bounds[:, column]
        bounds = np.array([kind.earliest, kind.latest]) if isinstance(kind, Timed) else bounds
        target = Target.of(values[values == values], is_level, context.warp_of(column), bounds)
        regression = fit.regression if fit else Regression(target)
        scores, training = regression.target.scores(values[rows]), None
        predictor = Predictor(context, column, regression, [])
        held_out = Estimates(0 * scores, np.zeros(len(rows)))
        if len(rows) >= FEWEST_ROWS and target.spread and set(context.ramps.columns) - {column}:
            groups = np.unique(self.groups[rows], return_inverse=True)[1]
            groups = groups if groups.any() else np.arange(len(rows))
            features = self.encoder.encode(self.values[rows])
            training = Training(context, column, features, scores, groups)
            if fit:
                training.solve(regression)
            else:
                regression = training.learn(target, generator)
            predictor, held_out = training.predictor(regression), training.held_out(regression)
        solved = Solved(predictor, rows, held_out)
        self.fits[column] = fit or self._calibrate(solved, training, generator)
        self._solved[column] = solved
        return solved

    def _calibrate(
        self, solved: Solved, training: Training | None, generator: np.random.Generator
    ) -> ColumnFit:
        """Fit the head to held-out rows with their own holes, and with holes like the real ones."""
        (context, column, regression, _), rows, held_out = solved
        truths, own = self.values[rows[:MOST_HELD_OUT], column], held_out.take(slice(MOST_HELD_OUT))
        if not len(rows):
            truths, own = np.zeros(1), Estimates(np.zeros((1, 1)), np.zeros(1))
        if not training:
            head = fit_head(regression.target, own, truths, np.ones(len(truths)), 0.0)
            return ColumnFit(regression, head, validate(head, own, truths))
        patterns = self.patterns[~self.patterns[:, column]]
        shape = min(N_TRIALS, 2 * len(rows)), self.values.shape[1]
        patterns = np.resize(patterns if len(patterns) else self.patterns, shape)
        patterns[:, column] = False
        chosen = rows_like(~np.isnan(self.values[rows]), patterns, generator)
        trials = training.with_holes(regression, chosen, patterns[:, self.encoder.of_feature])
        hidden = self.values[rows[chosen], column]
        # A row counts once in all, however often it is tried.
        each = np.r_[np.arange(len(truths)), chosen]
        head = fit_head(
            regression.target,
            Estimates(*map(np.concatenate, zip(own, trials, strict=True))),
            np.r_[truths, hidden],
            1 / np.bincount(each)[each],
            context.most_doubt(column),
        )
        if head.errors:
            # An interval counts on independent errors, so each row lends one.
            shuffled = generator.permutation(len(each))
            kept = shuffled[np.unique(each[shuffled], return_index=True)[1]]
            head = head._replace(errors=Errors(*(part[kept] for part in head.errors)))
        return ColumnFit(regression, head, validate(head, trials, hidden))

    def estimates(self, values: np.ndarray, column: int) -> Estimates:
        """For the column's cells in these rows. A training row's own cell is held out."""
        solved, found = self.solved(column), np.full(len(values), -1)
        usable = self.encoder.usable(values)
        if len(seen := np.flatnonzero(~np.isnan(usable[:, column]))):
            places = np.full(len(self.values) + 1, -1)
            places[solved.rows] = np.arange(len(solved.rows))
            found[seen] = places[[self._positions.get(row.tobytes(), -1) for row in usable[seen]]]
        new = solved.predictor.predict(self.encoder.encode(values[found < 0]))
        found[found < 0] = len(solved.rows) + np.arange(len(new.doubt))
        return Estimates(*map(np.concatenate, zip(solved.held_out, new, strict=True))).take(found)

    def rest(self, values: np.ndarray, column: int) -> np.ndarray:
        """What a `Tilt` takes of these rows."""
        return self.context.rest(self.encoder.encode(values), column)

    def forecast(self, values: np.ndarray, column: int) -> Numbers | Levels:
        """The distributions of the column's cells in these rows."""
        return self.fit_of(column).head.forecast(self.estimates(values, column))


def validate(head: Head, estimates: Estimates, truths: np.ndarray) -> np.ndarray:
    """The root mean square error, or the fraction of wrong levels; and that of the usual value."""
    points = head.forecast(estimates).point()
    if classes := head.target.classes:
        commonest = classes.levels[classes.of_level.argmin()]
        return np.array([np.mean(points != truths), np.mean(commonest != truths)])
    misses = np.c_[points - truths, head.target.mean - truths]
    return np.asarray(Observed(misses, np.ones(misses.shape, bool)).column_sizes())
