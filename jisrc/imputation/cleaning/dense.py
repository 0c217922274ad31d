"""Score each entry of an image, a spectrum or a row of a very wide table.

A code with the absolute loss on other rows shows the gross errors, however many they are. With
those hidden, an imputer predicts each entry from the rest, which is far sharper than the code.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.encoding import Encoder, shares_one_unit
from jisrc.features.scaling import Scaling, common_scale, robust_scores
from jisrc.features.schema import Typed
from jisrc.imputation.cleaning.odds import TINY, student
from jisrc.imputation.cleaning.tables import IGNORED, Findings
from jisrc.imputation.filling import ROUGH, by_gaussian
from jisrc.imputation.halves import BLOCK_ROWS, estimate_in_blocks
from jisrc.imputation.model import Imputer, ImputerConfig
from jisrc.kernels.coder import Atoms
from jisrc.kernels.linear import LassoCoder
from jisrc.validation.folds import Progress

# The constants of this module are rules of thumb.
# Training rows are judged in so many parts, and a row's entries in so many.
ROW_PARTS, ENTRY_PARTS = 4, 3
# A code has at most so many atoms to choose from, and one for so many entries.
MOST_ATOMS, ENTRIES_PER_ATOM = 512, 4
# An entry is hidden if its code misses it by so many times the row's mean miss.
MISSES = 4
# The degrees of freedom of an entry around its estimate. Edges in images make long tails.
FREEDOM = 3
# The odds that an entry is wrong before it is looked at. They are lower than a typed cell's.
PRIOR_ODDS = 0.005
# The misses are measured on at most so many rows, in so many parts of a feature's range.
MOST_MEASURED, N_LEVELS = 256, 8


class DenseCleaner(NamedTuple):
    """It scores numbers, and leaves categories alone.

    Attributes:
        scaling: It gives the units in which rows are coded.
        rows: The training rows' features, with their holes and gross errors filled.
        digests: One of each training row, by which it is known and kept from judging itself.
        sizes: Each feature's usual miss.
        factors: That is multiplied by one for the part of its range in which the estimate lies.
    """

    encoder: Encoder
    scaling: Scaling
    rows: np.ndarray
    digests: np.ndarray
    sizes: np.ndarray
    factors: np.ndarray

    def inspect(self, values: np.ndarray) -> Findings:
        encoder, samples = self.encoder, self.encoder.encode(values)
        estimates, trusted = self._estimates(samples)
        misses = np.abs(values[:, encoder.of_feature].clip(-1e150, 1e150) - estimates)
        sizes = self.sizes * self.factors[self._levels(estimates)]
        ratios = np.where(trusted, misses / sizes, 0)
        # A row's own size of miss counts as much as the usual one.
        scales = sizes * (0.5 + ratios.sum(1) / trusted.sum(1).clip(min=1) / 2)[:, None]
        spans = np.ptp(self.rows, axis=0) + self.sizes
        right = student(misses / scales, FREEDOM) / scales
        log_odds = np.full(values.shape, -np.inf)
        log_odds[:, encoder.of_feature] = np.log(PRIOR_ODDS / spans) - np.log(right + TINY)
        log_odds[np.isnan(values) | encoder.schema.has_levels] = -np.inf
        log_odds = np.where(encoder.ignored(values), np.maximum(log_odds, IGNORED), log_odds)
        return Findings(log_odds, encoder.valid(encoder.expected(estimates)))

    def _levels(self, estimates: np.ndarray) -> np.ndarray:
        fractions = (estimates - self.rows.min(axis=0)) / (np.ptp(self.rows, axis=0) + TINY)
        return (N_LEVELS * fractions).astype(int).clip(0, N_LEVELS - 1)

    def _parts(self, samples: Observed) -> list[tuple[np.ndarray, np.ndarray]]:
        """Sets of the samples, each with the training rows that may judge it."""
        ordered, own = np.unique(self.digests), _digests(samples)
        parts = np.where(np.isin(own, ordered), np.searchsorted(ordered, own) % ROW_PARTS, -1)
        of_row = np.searchsorted(ordered, self.digests) % ROW_PARTS
        return [(np.flatnonzero(parts == at), self.rows[of_row != at]) for at in np.unique(parts)]

    def _trusted(self, samples: Observed, rows: np.ndarray) -> np.ndarray:
        """The entries that a code on the `rows` does not miss by far."""
        most = max(1, min(MOST_ATOMS, rows.shape[1] // ENTRIES_PER_ATOM))
        atoms = Atoms(self.scaling.apply_to_rows(np.random.default_rng(0).permutation(rows)[:most]))
        coder, found = LassoCoder(None, "absolute"), []
        for start in range(0, len(samples.mask), BLOCK_ROWS):
            block = self.scaling.apply(samples.take(slice(start, start + BLOCK_ROWS)))
            fit = coder.rebuild(atoms, block, coder.encode(atoms, block, ROUGH).codes)
            misses = np.abs(block.restrict(block.values - fit))
            # Among many gross errors the mean would be no measure, so the largest are capped.
            capped = np.minimum(misses, np.quantile(misses, 0.75, axis=1, keepdims=True))
            usual = 1.5 * capped.sum(axis=1) / block.mask.sum(axis=1).clip(min=1)
            found.append(misses <= MISSES * usual[:, None])
        return np.vstack(found) & samples.mask

    def _estimates(self, samples: Observed) -> tuple[np.ndarray, np.ndarray]:
        """Each entry as the row's other trusted entries suggest it, and which are trusted."""
        estimates, trusted = np.zeros(samples.mask.shape), np.zeros(samples.mask.shape, bool)
        columns = self.encoder.of_feature
        thirds = np.random.default_rng(0).permutation(columns[-1] + 1)[columns] % ENTRY_PARTS
        for own, rows in self._parts(samples):
            imputer = Imputer.of(rows, ImputerConfig(), room=len(self.rows))
            trusted[own] = self._trusted(samples.take(own), rows)
            for part in range(ENTRY_PARTS):
                shown = samples.take(own).keep(trusted[own] & (thirds != part))
                found = estimate_in_blocks(imputer, shown)
                estimates[np.ix_(own, thirds == part)] = found[:, thirds == part]
        return estimates.clip(self.rows.min(axis=0), self.rows.max(axis=0)), trusted


def _digests(rows: Observed) -> np.ndarray:
    digests = (hashlib.sha256(row.tobytes()).digest()[:8] for row in rows.values + 0.0)
    return np.frombuffer(b"".join(digests), "<u8").copy()


def fit_dense_cleaner(encoder: Encoder, rows: Typed, progress: Progress) -> DenseCleaner:
    """Some column must vary."""
    features = encoder.encode(rows.values)
    filled = by_gaussian(features).rows
    known = np.asarray(features.mask.any(axis=0))
    scaling = common_scale(filled, known) if shares_one_unit(rows) else robust_scores(features)
    cleaner = DenseCleaner(encoder, scaling, filled, _digests(features), np.zeros(0), np.zeros(0))
    trusted = np.zeros(filled.shape, bool)
    for own, others in cleaner._parts(features):
        trusted[own] = cleaner._trusted(features.take(own), others)
    progress(1, 3)
    cleaner = cleaner._replace(rows=by_gaussian(features.keep(trusted)).rows)
    progress(2, 3)
    some = features.take(cleaner._parts(features)[0][0][:MOST_MEASURED])
    estimates = cleaner._estimates(some)[0]
    # The largest misses are capped, since they may be the very errors that are sought.
    misses = np.abs(some.restrict(some.values - estimates))
    misses = np.minimum(misses, np.quantile(misses / scaling.spans, 0.97) * scaling.spans)
    sizes = np.asarray(Observed(misses, some.mask).column_means())
    sizes = (sizes + scaling.spans * np.mean(sizes / scaling.spans)) / 2 + 1e-6 * scaling.spans
    levels, ratios = cleaner._levels(estimates)[some.mask], (misses / sizes)[some.mask]
    sums, counts = (np.bincount(levels, weights, N_LEVELS) for weights in (ratios, None))
    return cleaner._replace(sizes=sizes, factors=(sums + 10) / (counts + 10))
