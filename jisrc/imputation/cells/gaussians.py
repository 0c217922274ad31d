"""A Gaussian on a table's features, with so little shrinkage that it keeps a sum exact."""

from typing import NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.preprocessing import Preprocessor
from jisrc.features.scaling import standard_scores
from jisrc.features.warping import Warp
from jisrc.kernels.columns.holes import Conditional

# The constants of this module are rules of thumb.
N_EM_STEPS, MOST_CG_STEPS = 16, 20
# Each step of EM draws the errors of the fills for at least so many rows.
FEWEST_DRAWS = 1024
# Standard scores are clipped here, which keeps their squares far within float32.
FARTHEST = 1e4


class Plain(NamedTuple):
    """The `preprocessor` gives standard scores, which are Gaussian around the `centre`."""

    preprocessor: Preprocessor
    centre: np.ndarray
    gaussian: Conditional

    def standard(self, rows: Observed) -> Observed:
        """The standard scores, in float32."""
        values, mask = self.preprocessor.apply(rows)
        return Observed(values.clip(-FARTHEST, FARTHEST).astype(np.float32), mask)

    def expect(self, scores: Observed) -> tuple[np.ndarray, np.ndarray]:
        """The `scores` with conditional means in their holes, and their squared distances."""
        gaussian, holes = self.gaussian, ~np.asarray(scores.mask)
        deviations = gaussian.expect(
            np.asarray(scores.restrict(scores.values - self.centre)), holes
        )
        white = deviations @ gaussian.root
        return deviations + self.centre, np.vecdot(white @ gaussian.precision, white)

    def undo(self, scores: np.ndarray) -> np.ndarray:
        """The scores in the user's units."""
        return self.preprocessor.warp.undo_within(self.preprocessor.scaling.undo(scores))

    def doubt(self, holes: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The variance that each row of `holes` adds to the first of the flagged features."""
        slopes = np.eye(1, len(own), int(own.argmax()), np.float32)[0]
        unusable = ~self.preprocessor.scaling.usable
        variances = self.gaussian.variance(np.vstack([own | unusable, holes | own]), slopes)
        others = (holes & ~own & ~unusable).any(axis=1)
        return np.where(others, variances[1:] - variances[0], 0).clip(min=0)


def fit_plain(rows: Observed, warp: Warp, columns: np.ndarray, seed: int) -> Plain:
    """By EM. Features that share one of the `columns` are a category's indicators.

    Each variance is raised the more, the more error the other features leave in it, so that
    chance correlations shrink while a tie that always holds does not.
    """
    width, gaussian = len(columns), Conditional.of(np.eye(len(columns)), columns)
    preprocessor = Preprocessor(warp, standard_scores(warp.apply(rows)))
    plain = Plain(preprocessor, np.zeros(width, np.float32), gaussian)
    scores = plain.standard(rows)
    holes, seen = ~np.asarray(scores.mask), np.asarray(scores.mask, np.float32)
    pairs = max(float(np.mean(seen.T @ seen)), 1)
    shrinkage, left = min(1, 0.75 / pairs + (width / pairs) ** 2 / 2), np.ones(width)
    # A category's indicators add up to 1, and a rare one is known from few rows.
    nugget = np.where(np.bincount(columns)[columns] > 1, min(width / pairs, 1), 1e-6)
    drawn = np.tile(holes, (-(-FEWEST_DRAWS // len(holes)), 1))
    n_steps = min(MOST_CG_STEPS, width + 2)
    for _ in range(N_EM_STEPS):
        means = plain.expect(scores)[0]
        errors = plain.gaussian.errors(drawn, np.random.default_rng(seed)).astype(float)
        covariance = np.atleast_2d(np.cov(means.T, bias=True)) + errors.T @ errors / len(errors)
        covariance += np.diag(nugget + shrinkage * left**0.75)
        left = np.minimum(1 / np.diag(np.linalg.inv(covariance)), 1)
        gaussian = Conditional.of(covariance, columns, n_steps=n_steps)
        plain = Plain(preprocessor, means.mean(axis=0), gaussian)
    return plain
