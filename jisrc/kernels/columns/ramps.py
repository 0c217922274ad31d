"""A table's features for the column kernel.

A number becomes a nearly linear feature, and ramps between its quantiles. Ramps are bounded, ignore
units and skew, and let a model find a threshold as a tree does. A category keeps its indicators,
and a column that had holes in training gets an indicator for those.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jisrc.core.batching import map_on_host
from jisrc.core.observed import Observed
from jisrc.kernels.columns.features import Features, Hierarchy, width_for
from jisrc.kernels.columns.holes import MOST_ROWS, Conditional, fit_conditional, without_rows

LINEAR, RAMP, LEVEL, HOLE = range(4)
# A number has at most so many ramps, and fewer if all numbers would have more than so many
# together.
MOST_RAMPS, RAMPS_IN_ALL = 16, 320
# The linear feature turns into a log at so many standard deviations. All three are rules of thumb.
TEMPER = 10
# Rows are embedded in blocks of so many, whose arrays stay in the cache.
BLOCK_ROWS = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Ramps:
    """An `Embedding`. Each of its arrays but the last has an entry for each feature.

    Attributes:
        sources: The input that the feature is made from.
        columns: The table's column that this input belongs to.
        kinds: Whether it is `LINEAR`, a `RAMP` or a `LEVEL`.
        origins, spans: The input is first moved and divided by these.
        centres, scales: The feature is then moved and multiplied by these.
        conditional: It fills the holes.
        holed: For each indicator of a hole, the first feature of its column.
    """

    sources: np.ndarray
    columns: np.ndarray
    kinds: np.ndarray
    origins: np.ndarray
    spans: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    conditional: Conditional
    holed: np.ndarray

    @functools.cached_property
    def hierarchy(self) -> Hierarchy:
        kinds = np.r_[self.kinds, np.full(len(self.holed), HOLE)]
        columns = np.unique(np.r_[self.columns, self.columns[self.holed]], return_inverse=True)[1]
        return Hierarchy(kinds, columns, np.unique(4 * columns + kinds, return_inverse=True)[1])

    def shaped(self, samples: Observed) -> np.ndarray:
        """The centred features of the samples' values, whether or not those are observed."""
        raw = _shaped(samples, self.sources, self.kinds, self.origins, self.spans)
        return (raw - self.centres) * self.scales

    def embed(self, samples: Observed) -> Features:
        count, known = len(samples.mask), len(self.sources)
        means, variances = np.zeros((2, count, width_for(known + len(self.holed))), np.float32)

        def embed_block(start: int) -> None:
            block = samples.take(rows := slice(start, start + BLOCK_ROWS))
            holes = ~np.asarray(block.mask)[:, self.sources]
            means[rows, :known] = self.conditional.expect(self.shaped(block) * ~holes, holes)
            means[rows, known : known + len(self.holed)] = holes[:, self.holed]
            variances[rows, :known] = holes * self.conditional.variances

        map_on_host(embed_block, range(0, count, BLOCK_ROWS))
        return Features(means, variances)

    def variance(self, masks: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        blocks = np.array_split(~masks[:, self.sources], -(-len(masks) // BLOCK_ROWS))
        own = slopes[: len(self.sources)].astype(np.float32)
        return np.concatenate(
            map_on_host(lambda holes: self.conditional.variance(holes, own), blocks)
        )

    def for_folds(
        self, rows: Observed, features: Features, left_out: Sequence[np.ndarray]
    ) -> list["Ramps"]:
        """For each set of the training `rows`, an embedding whose Gaussian has not seen them."""
        if len(rows.mask) > MOST_ROWS:
            return [self] * len(left_out)
        known = (
            np.asarray(features.means[:, : len(self.sources)]),
            ~np.asarray(rows.mask)[:, self.sources],
        )
        gaussians = without_rows(self.conditional, *known, self.columns, left_out)
        return [dataclasses.replace(self, conditional=own) for own in gaussians]


def _shaped(
    rows: Observed, sources: np.ndarray, kinds: np.ndarray, origins: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    moved = ((np.asarray(rows.values)[:, sources] - origins) / spans).astype(np.float32)
    linear = TEMPER * np.arcsinh(moved[:, kinds == LINEAR] / TEMPER)
    moved.clip(0, 1, out=moved)[:, kinds == LINEAR] = linear
    return moved


def fit_ramps(
    rows: Observed, columns: np.ndarray, generator: np.random.Generator, in_all: int = RAMPS_IN_ALL
) -> Ramps:
    """For training `rows` in unit ranges. Inputs that share one of the `columns` are indicators."""
    values, shared = np.asarray(rows.fill(np.nan)), np.bincount(columns)[columns] > 1
    seen = [own[own == own] for own in values.T]
    distinct = np.array([len(np.unique(own[:: len(own) // 4096 + 1])) for own in seen])
    n_ramps = min(MOST_RAMPS, in_all // max(int(np.sum(distinct > 2)), 1), len(values) // 8)
    made: list[tuple[int, int, float, float]] = []
    for source, own in enumerate(seen):
        if not len(own) or not np.ptp(own):
            continue
        if shared[source] or np.isin(own, (own.min(), own.max())).all():
            made.append((source, LEVEL, own.min(), np.ptp(own)))
            continue
        made.append((source, LINEAR, own.mean(), own.std()))
        knots = np.unique(np.quantile(own, np.linspace(0, 1, n_ramps + 1)))
        if len(knots) > 2:
            made += [(source, RAMP, *ramp) for ramp in zip(knots, np.diff(knots), strict=False)]
    sources, kinds, origins, spans = map(np.array, zip(*made, strict=True))

    some = rows.take(generator.permutation(len(values))[:20_000])
    features = Observed(_shaped(some, sources, kinds, origins, spans), some.mask[:, sources])
    features = Observed(features.restrict(features.values), features.mask)
    centres, deviations = features.column_means(), features.centred()
    # Each block, such as a number's ramps, gets a total variance of 1.
    blocks = 4 * columns[sources] + kinds
    totals = np.bincount(blocks, deviations.column_sizes() ** 2)[blocks]
    scales = (1 / np.sqrt(np.where(totals > 0, totals, np.inf))).astype(np.float32)
    holes = ~np.asarray(features.mask)
    conditional = fit_conditional(
        np.asarray(deviations.values * scales), holes, columns[sources], generator
    )
    firsts = np.unique(columns[sources], return_index=True)[1]
    holed = firsts[holes[:, firsts].any(axis=0)]
    parts = sources, columns[sources], kinds, origins, spans, np.asarray(centres), scales
    return Ramps(*parts, conditional, holed)
