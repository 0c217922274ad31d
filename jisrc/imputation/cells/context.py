"""What the rest of a row says about one of its columns, as the input of that column's model.

The column is hidden before the row's other holes are filled, in training rows too. Their fills
would otherwise give the answer away in training, and could not do so for a real hole.

Two Gaussians fill them. That of the ramps sees curved ties, but has so many features that it must
be shrunk. A second, on the plain values, keeps tight ties, and corrects the first.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.warping import Warp, fit_warp
from jisrc.imputation.cells.gaussians import Plain, fit_plain
from jisrc.kernels.columns.features import Features
from jisrc.kernels.columns.holes import MOST_ROWS
from jisrc.kernels.columns.ramps import LEVEL, Ramps, fit_ramps

# The variances of the ramps' fills count so much, as the correction has removed a part of them.
VARIANCE_LEFT = 0.5
# All numbers together have so many ramps. Every column's model pays for each.
RAMPS_IN_ALL = 128
# A skewed column is warped if that gains so many nats for each value. All are rules of thumb.
LEAST_GAIN = 0.2


class Clues(NamedTuple):
    """The rest of some rows. `expected` and `distances` have a column for each plain Gaussian."""

    features: Features
    expected: np.ndarray  # the conditional mean of a number, in the user's units
    distances: np.ndarray  # the rest's squared Mahalanobis distance from the mean
    doubt: np.ndarray  # the variance that the other holes add to a number, or a measure of it


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """It takes an encoder's features.

    Attributes:
        columns: The table's column that each feature comes from.
        plains: A Gaussian with logs of the skewed columns, and then one without if there are any.
            The first suits columns that multiply, and the second those that add up.
        ramps: The embedding for the column kernel, of the first Gaussian's standard scores.
        slopes: How far each of its features moves with its input's linear feature or indicator.
    """

    columns: np.ndarray
    plains: tuple[Plain, ...]
    ramps: Ramps
    slopes: np.ndarray

    def warp_of(self, column: int) -> Warp:
        """The warp for the column's values alone."""
        return self.plains[0].preprocessor.warp.of_one(int(np.argmax(self.columns == column)))

    def clues(self, rows: Observed, column: int) -> Clues:
        own, ramps = self.columns == column, self.ramps
        plains = self.plains if own.sum() == 1 else self.plains[:1]
        rests = [plain.standard(rows.keep(~own)) for plain in plains]
        filled, distances = zip(*map(Plain.expect, plains, rests), strict=True)
        expected = [each[:, own.argmax()] for each in map(Plain.undo, plains, filled)]

        holes, (means, variances) = (
            ~np.asarray(rests[0].mask),
            map(np.asarray, ramps.embed(rests[0])),
        )
        known, kept = len(ramps.sources), ramps.columns != column
        moves = ramps.shaped(Observed(filled[0], ~holes)) - means[:, :known]
        means[:, :known] += moves[:, _anchors(ramps)] * (self.slopes * holes[:, ramps.sources])
        means[:, :known] *= kept
        variances[:, :known] *= VARIANCE_LEFT * kept
        doubt = plains[-1].doubt(holes, own) if own.sum() == 1 else variances.sum(1) / known**0.5
        return Clues(Features(means, variances), np.array(expected).T, np.array(distances).T, doubt)

    def rest(self, rows: Observed, column: int) -> np.ndarray:
        """The other features' standard scores, with no logs, and conditional means in the holes."""
        plain, others = self.plains[-1], self.columns != column
        return plain.expect(plain.standard(rows.keep(others)))[0][:, others].astype(float)

    def most_doubt(self, column: int) -> float:
        """That of a number in a row with nothing observed."""
        blank = np.ones((1, len(self.columns)), bool)
        return float(self.plains[-1].doubt(blank, self.columns == column)[0])


def _anchors(ramps: Ramps) -> np.ndarray:
    """For each feature, the first one of its input, which is linear or an indicator."""
    return np.searchsorted(ramps.sources, ramps.sources)


def fit_context(rows: Observed, columns: np.ndarray, generator: np.random.Generator) -> Context:
    """For training `rows` of which some feature varies."""
    some = rows.take(generator.permutation(len(rows.mask))[:MOST_ROWS])
    warp, seed = fit_warp(rows, LEAST_GAIN), int(generator.integers(2**31))
    plains = tuple(fit_plain(some, own, columns, seed) for own in dict.fromkeys([warp, Warp()]))
    ramps, scores = (
        fit_ramps(plains[0].standard(rows), columns, generator, RAMPS_IN_ALL),
        plains[0].standard(some),
    )
    features = ramps.shaped(scores) * scores.mask[:, ramps.sources]
    anchors = features[:, _anchors(ramps)]
    slopes = np.sum(features * anchors, axis=0) / np.sum(anchors**2, axis=0).clip(min=1e-9)
    # Neither Gaussian suits an indicator, so it gets the mean of the two.
    slopes = np.where(ramps.kinds == LEVEL, 0.5, slopes).astype(np.float32)
    # That a cell is missing is taken to say nothing, as draws must assume.
    return Context(columns, plains, dataclasses.replace(ramps, holed=ramps.holed[:0]), slopes)
