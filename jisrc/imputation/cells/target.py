"""A column as the target of a regression, and the way from its estimates to distributions."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from jisrc.features.warping import Warp
from jisrc.imputation.distributions import Classes, Errors, Levels, Numbers
from jisrc.validation.calibration import (
    ClassCalibration,
    NumberCalibration,
    Opinions,
    Standard,
    calibrate_classes,
    calibrate_numbers,
)

# A category has at most so many classes.
MOST_CLASSES = 100
# If under this fraction of a column's values occur only once, the next is likely an old one too
# (Good, 1953), and draws keep to those.
SINGLES = 0.05


class Target(NamedTuple):
    """Its scores are the warped number or the classes' indicators, less `centre`, over `spread`.

    Two classes have one indicator. `support` lists the only values that a number takes, if any,
    `mean` is that of its values, and no estimate crosses the two `bounds`.
    """

    classes: Classes | None
    centre: np.ndarray
    spread: float
    support: np.ndarray
    warp: Warp
    mean: float
    bounds: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, is_level: bool, warp: Warp, bounds: np.ndarray) -> "Target":
        """From the column's observed training values."""
        distinct, counts = np.unique(values, return_counts=True)
        support = distinct if np.sum(counts == 1) < SINGLES * len(values) else distinct[:0]
        classes = Classes.of(values, MOST_CLASSES) if is_level and len(distinct) else None
        mean = float(np.sum(values / max(len(values), 1)))
        plain = cls(classes, np.zeros(1), 1.0, support, Warp() if classes else warp, mean, bounds)
        if len(distinct) < 2:
            return plain._replace(centre=plain.scores(distinct).sum(axis=0), spread=0.0)
        # The largest size is divided out first, or squares could overflow.
        size = np.abs(columns := plain.scores(values)).max()
        spread = size * np.sqrt(np.var(columns / size, axis=0).mean())
        return plain._replace(centre=size * np.mean(columns / size, axis=0), spread=float(spread))

    def scores(self, values: np.ndarray, bounded: bool = False) -> np.ndarray:
        """They are NaN for a hole. Those of estimates are `bounded`, if there is a warp."""
        columns = self.warp.apply_to_rows(values[:, None])
        columns = self.warp.within(columns) if bounded else columns
        if self.classes and len(values):
            count = self.classes.of_level.max() + 1
            columns = self.classes.labels(values)[:, None] == np.arange(count == 2, count)
            columns = np.where(np.isnan(values)[:, None], np.nan, columns)
        return (columns - self.centre) / (self.spread or 1)

    def snapped(self, values: np.ndarray) -> np.ndarray:
        """The nearest values of the `support`, if there is one."""
        if not len(self.support):
            return values
        return self.support[np.searchsorted(self.support[1:] / 2 + self.support[:-1] / 2, values)]


class Estimates(NamedTuple):
    """The estimated scores of some cells, and the variance that holes add to their errors."""

    scores: np.ndarray
    doubt: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Estimates":
        return Estimates(self.scores[rows], self.doubt[rows])


class Head(NamedTuple):
    """It turns the estimates for a `target` into distributions, and is fitted to held-out cells."""

    target: Target
    calibration: ClassCalibration | NumberCalibration | None
    errors: Errors | None

    def forecast(self, estimates: Estimates) -> Numbers | Levels:
        target, calibration = self.target, self.calibration
        opinions = _opinions(target, estimates)
        if target.classes:
            if calibration:
                return Levels(softmax(calibration.scores(opinions), axis=1), target.classes)
            chances = opinions.free
            chances = np.c_[1 - chances, chances] if target.classes.of_level.max() == 1 else chances
            chances = chances.clip(min=1e-9)
            return Levels(chances / chances.sum(axis=1, keepdims=True), target.classes)
        assert self.errors
        return Numbers(*self._centres_and_scales(opinions), self.errors, target.warp)

    def _centres_and_scales(self, opinions: Opinions) -> tuple[np.ndarray, np.ndarray]:
        """With no calibration, the doubt is the whole variance."""
        centre, spread = self.target.centre[0], self.target.spread
        centres, scales = centre + spread * opinions.free[:, 0], spread * np.sqrt(opinions.doubt)
        if self.calibration:
            centres, scales = self.calibration.scores(opinions).T
        return centres, scales.clip(min=1e-300)


def _opinions(target: Target, estimates: Estimates) -> Opinions:
    """Those on a class are probabilities."""
    scores = np.asarray(estimates.scores, float)
    scores = target.centre + target.spread * scores if target.classes else scores
    return Opinions(scores, scores, 0 * scores, np.asarray(estimates.doubt, float))


def fit_head(
    target: Target,
    estimates: Estimates,
    values: np.ndarray,
    weights: np.ndarray,
    most_doubt: float | None,
) -> Head:
    """From the `estimates` of held-out `values`. A row with nothing observed has `most_doubt`.

    If that is None, each doubt already is the whole variance of an error.
    """
    opinions = _opinions(target, estimates)
    if target.classes:
        if not estimates.scores.any():
            return Head(target, None, None)
        labels = target.classes.labels(values)
        return Head(target, calibrate_classes(opinions, labels, weights, 0.0), None)
    head = Head(target, None, None)
    if most_doubt is not None:
        standard = Standard(float(target.centre[0]), target.spread, np.zeros(0), most_doubt)
        scores = target.scores(values)[:, 0]
        head = head._replace(
            calibration=calibrate_numbers(opinions, scores, weights, 0.0, standard)
        )
    centres, scales = head._centres_and_scales(opinions)
    errors = (
        (target.warp.apply_to_rows(values[:, None])[:, 0] - centres) / scales
        if target.spread
        else 0 * values
    )
    return head._replace(errors=Errors(centres, scales, errors))
