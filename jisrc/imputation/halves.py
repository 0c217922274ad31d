"""The uncertainty of the fills of dense rows, such as images, and of very wide or short tables.

A part of the training rows makes an imputer. The other rows get the holes of the rows to be filled,
and what the imputer misses there is a draw of its error, with all ties between the entries.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.observed import Observed
from jisrc.features.encoding import Encoder
from jisrc.features.kinds.categories import Ordered
from jisrc.imputation.cells.filler import filler_of
from jisrc.imputation.distributions import Classes, Errors, Forecast, Levels, Numbers
from jisrc.imputation.filling import ROUGH, by_gaussian
from jisrc.imputation.model import Imputer
from jisrc.validation.masks import rows_like

# The constants of this module are rules of thumb.
# An interval rests on so many folds, each of which lends so many errors to a row.
N_FOLDS, N_ERRORS = 4, 3
# A cell's mean square error is drawn to its column's, as by so many errors.
COLUMN_ERRORS = 3
# Rows are filled in blocks of so many, and the errors of at most so many cells are kept.
BLOCK_ROWS, MOST_ERRORS = 512, 2**14


@dataclasses.dataclass(frozen=True, eq=False)
class DenseFiller:
    """A `Filler` for an `Imputer`."""

    encoder: Encoder
    imputer: Imputer

    @functools.cached_property
    def _training(self) -> Observed:
        rows, mask = self.imputer.rows, self.imputer.mask
        return Observed(rows, np.ones(rows.shape, bool) if mask is None else mask)

    def _without(self, rows: np.ndarray) -> Imputer:
        """The others' holes are filled anew, or the `rows` would be known through those fills."""
        imputer, config = self.imputer, dataclasses.replace(self.imputer.config, supervised=False)
        scaled, mask = (np.delete(part, rows, 0) for part in (imputer.scaled, self._training.mask))
        scaled = by_gaussian(Observed(scaled * mask, mask)).rows
        return Imputer(imputer.preprocessor, scaled, config, None, len(imputer.scaled))

    def _folds(self, generator: np.random.Generator) -> Iterator[tuple[Imputer, Observed]]:
        count = len(self.imputer.scaled)
        for rows in np.array_split(generator.permutation(count), min(N_FOLDS, count)):
            yield self._without(rows), self._training.take(rows)

    def errors(self) -> np.ndarray:
        encoder, generator, mask = self.encoder, np.random.default_rng(0), self._training.mask
        patterns = mask[~mask.all(axis=1)][:BLOCK_ROWS]
        if not len(patterns):
            patterns = (generator.random((64, len(encoder.schema))) < 0.8)[:, encoder.of_feature]
        patterns = np.resize(patterns, (max(len(patterns), 32), mask.shape[1]))
        sums, counts = np.zeros((2, len(encoder.schema))), np.zeros(len(encoder.schema))
        usual = encoder.valid(encoder.expected(np.asarray(self._training.column_means())[None]))
        for imputer, rows in self._folds(generator):
            truths, misses = _try(imputer, rows, patterns, generator)
            fits = encoder.valid(encoder.expected(truths - np.nan_to_num(misses)))
            tried, truths = np.zeros(fits.shape, bool), encoder.valid(encoder.expected(truths))
            tried[:, encoder.of_feature] = ~np.isnan(misses)
            losses = (truths - np.stack(np.broadcast_arrays(fits, usual))) ** 2
            sums += np.sum(np.where(self._unordered, losses > 0, losses), axis=1, where=tried)
            counts += tried.sum(axis=0)
        means = sums / np.where(counts > 0, counts, np.nan)
        return np.where(self._unordered, means, np.sqrt(means))

    @functools.cached_property
    def _unordered(self) -> np.ndarray:
        return self.encoder.schema.has_levels & ~self.encoder.schema.where(Ordered)

    def forecasts(
        self, values: np.ndarray, groups: np.ndarray, columns: Iterable[int]
    ) -> Iterator[Forecast]:
        if not (columns := list(columns)):
            return
        values = values[np.isnan(values[:, columns]).any(axis=1)]
        samples, generator = self.encoder.encode(values), np.random.default_rng(0)
        estimates = estimate_in_blocks(self.imputer, samples)
        scales, errors = self._scales(np.asarray(samples.mask), generator)
        for column in columns:
            rows, own = np.isnan(values[:, column]), self.encoder.of_feature == column
            if self._unordered[column]:
                yield self._levels(estimates[rows][:, own], column)
            else:
                yield Numbers(estimates[rows, own.argmax()], scales[rows, own.argmax()], errors)

    def _scales(
        self, masks: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, Errors]:
        """Each entry's root mean square error, and some errors over that of the other folds."""
        spans = self._training.centred().column_sizes()
        (squares, counts), kept = np.zeros((2, *masks.shape)), []
        for imputer, rows in self._folds(generator):
            own = np.zeros((2, *masks.shape))
            for _ in range(N_ERRORS):
                misses = _try(imputer, rows, masks, generator)[1] / np.where(spans > 0, spans, 1)
                own += np.nan_to_num(misses) ** 2, ~np.isnan(misses)
            lent = generator.permutation(np.flatnonzero(~np.isnan(misses)))[:MOST_ERRORS]
            squares, counts = squares + own[0], counts + own[1]
            kept.append((lent, misses.flat[lent], own.reshape(2, -1)[:, lent]))
        usual = (squares.sum(axis=0) + 1e-6 + (counts.sum(axis=0) == 0)) / counts.sum(axis=0).clip(
            1
        )
        squares, counts = squares + COLUMN_ERRORS * usual, counts + COLUMN_ERRORS
        errors = np.concatenate(
            [
                misses
                / np.sqrt((squares.flat[at] - own[0]).clip(1e-12) / (counts.flat[at] - own[1]))
                for at, misses, own in kept
            ]
        )
        errors = errors if len(errors) > 1 else np.array([-1.0, 1.0])
        scales = (spans * np.sqrt(squares / counts)).clip(min=1e-300)
        return scales, Errors(0 * errors, 1 + 0 * errors, errors)

    def _levels(self, estimates: np.ndarray, column: int) -> Levels:
        """The estimates of the indicators stand for probabilities, and are not calibrated."""
        levels = self.encoder.levels[self.encoder.of_feature == column].astype(float)
        if levels[0] < 0:
            levels, estimates = np.arange(2.0), np.c_[1 - estimates, estimates]
        levels = np.unique(self.encoder.schema[column].nearest(levels))
        chances = estimates[:, : len(levels)].clip(1e-9, 1)
        classes = Classes(levels, np.arange(len(levels)), np.ones(len(levels)))
        return Levels(chances / chances.sum(axis=1, keepdims=True), classes)

    def draws(
        self, values: np.ndarray, groups: np.ndarray, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Each has an imputer on half of the rows, whose fit varies as much as a bootstrap's.

        An assay is filled best as dense rows, but is narrow enough for the draws of a table.
        """
        if cells := filler_of(self.encoder, self._training.keep(self._training.mask)):
            return cells.draws(values, groups, count, generator)
        encoder, tables = self.encoder, np.repeat(values[None], count, axis=0)
        holed = np.flatnonzero((np.isnan(values) & encoder.used).any(axis=1))
        samples, n_rows = encoder.encode(values[holed]), len(self.imputer.scaled)
        for table in tables if len(holed) else ():
            imputer = self._without(half := generator.permutation(n_rows)[: n_rows // 2])
            estimates = estimate_in_blocks(imputer, samples)
            misses = _try(imputer, self._training.take(half), samples.mask, generator)[1]
            drawn = encoder.expected(estimates + self._patched(misses, generator))
            for column in np.flatnonzero(self._unordered & encoder.used).tolist():
                levels = self._levels(estimates[:, encoder.of_feature == column], column)
                drawn[:, column] = levels.draw(generator.random(len(drawn)))
            table[holed] = np.where(np.isnan(values[holed]), encoder.valid(drawn), values[holed])
        return tables

    def _patched(self, misses: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """An entry that the lending row lacks takes another row's error, or else a normal one."""
        ordered, counts = np.sort(misses, axis=0), np.sum(~np.isnan(misses), axis=0)
        others = np.take_along_axis(
            ordered, (generator.random(misses.shape) * counts).astype(int), 0
        )
        normal = generator.standard_normal(misses.shape) * self._training.centred().column_sizes()
        return np.where(np.isnan(misses), np.where(counts > 0, others, normal), misses)


def estimate_in_blocks(imputer: Imputer, samples: Observed) -> np.ndarray:
    """All entries as the imputer roughly sees them."""
    starts = range(0, len(samples.mask), BLOCK_ROWS)
    blocks = (samples.take(slice(start, start + BLOCK_ROWS)) for start in starts)
    return np.vstack([imputer.estimate(block, ROUGH)[0] for block in blocks])


def _try(
    imputer: Imputer, rows: Observed, masks: Array, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One of the `rows` for each mask, and what the imputer misses of it, or NaN if not tried."""
    rows = rows.take(rows_like(np.asarray(rows.mask), np.asarray(masks), generator))
    misses = rows.values - estimate_in_blocks(imputer, rows.keep(masks & rows.mask))
    return np.asarray(rows.values), np.where(rows.mask & ~masks, misses, np.nan)
