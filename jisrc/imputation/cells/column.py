"""The regression of one column on the rest of its row.

It blends two column kernels, with free and with nearly tied weights, and the conditional means of
Gaussians, which alone are exact where a column is a sum or a product of others.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from jisrc.core.observed import Observed
from jisrc.imputation.cells.context import Clues, Context
from jisrc.imputation.cells.target import Estimates, Target
from jisrc.kernels.columns.evidence import Examples, Job, learn_kernels
from jisrc.kernels.columns.held_out import HeldOutRidge
from jisrc.kernels.columns.kernel import ColumnKernel, Expansion

# The constants of this module are rules of thumb.
# The freedom of each kernel's weights.
FREEDOMS = 1.0, 0.1
# For up to so many rows, and for more: each kernel's landmarks, the rows in a batch, and the steps.
LONG = 2000
N_LANDMARKS, N_LANDMARKS_IF_LONG = (384, 128), (1024, 384)
BATCH_ROWS = (128, LONG), (256, np.inf)
N_STEPS, N_STEPS_IF_LONG = 20, 50
# The kernels are learned on the commonest classes.
MOST_TARGETS = 8
# The Gaussians' whole part in a blend is drawn to the first number, as by so many rows.
USUAL_PART, BLEND_ROWS = 0.4, 30
# Rows are predicted in blocks of so many.
BLOCK_ROWS = 2048


class Regression(NamedTuple):
    """What is learned of a column. With no `kernels`, every estimate is the mean.

    Each plain Gaussian has one of the `parts` in an estimate, and the kernels share the rest.
    """

    target: Target
    kernels: tuple[ColumnKernel, ...] = ()
    parts: np.ndarray = np.zeros(0)

    def gaussians(self, clues: Clues) -> np.ndarray:
        """The score that each Gaussian expects."""
        expected = clues.expected[:, : len(self.parts)]
        return self.target.scores(expected.ravel(), bounded=True).reshape(expected.shape)

    def blend(self, by_kernel: list[np.ndarray], gaussians: np.ndarray) -> np.ndarray:
        scores = np.mean(by_kernel, axis=0, dtype=float)
        scores = (1 - self.parts.sum()) * scores + (gaussians @ self.parts)[:, None]
        # An interval around an estimate far past a bound would shrink to that bound.
        return (
            scores if self.target.classes else scores.clip(*self.target.scores(self.target.bounds))
        )


class Predictor(NamedTuple):
    """A column's `regression` with its ridge fits, which are quick to make again and not stored."""

    context: Context
    column: int
    regression: Regression
    expansions: list[Expansion]

    def predict(self, rows: Observed) -> Estimates:
        """The estimates for some rows of features."""
        count, regression = len(rows.mask), self.regression
        scores, doubt = np.zeros((count, len(regression.target.centre))), np.zeros(count)
        for start in range(0, count if self.expansions else 0, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            clues = self.context.clues(rows.take(block), self.column)
            by_kernel = [np.asarray(each.values(clues.features)) for each in self.expansions]
            scores[block] = regression.blend(by_kernel, regression.gaussians(clues))
            doubt[block] = clues.doubt
        # A row with nothing else observed gets the mean.
        scores[~np.any(rows.mask & (self.context.columns != self.column), axis=1)] = 0
        return Estimates(scores, doubt)


class Training:
    """The rows in which a column is observed, with the ridge fits to their `scores`.

    It holds a matrix of rows by landmarks, so it is kept only while it is needed.
    """

    def __init__(
        self, context: Context, column: int, rows: Observed, scores: np.ndarray, groups: np.ndarray
    ) -> None:
        self.context, self.column, self.rows, self.groups = context, column, rows, groups
        self.clues, self.scores = context.clues(rows, column), scores
        weights = np.ones(len(scores), np.float32)
        self.examples = Examples(self.clues.features, scores.astype(np.float32), weights)
        self.ridges: list[HeldOutRidge] = []

    def learn(self, target: Target, generator: np.random.Generator) -> Regression:
        """Learn the kernels, `solve` them, and choose the Gaussians' parts on held-out rows."""
        count, clues, scores = len(self.scores), self.clues, self.scores
        kernels = learn_kernels(
            self.examples._replace(targets=self.examples.targets[:, :MOST_TARGETS]),
            self.context.ramps.hierarchy,
            [Job(np.arange(count), freedom) for freedom in FREEDOMS],
            N_STEPS if count <= LONG else N_STEPS_IF_LONG,
            generator,
            lambda *_: None,
            BATCH_ROWS,
        )[0]
        self.solve(regression := Regression(target, tuple(kernels)))
        if target.classes:
            return regression
        regression = regression._replace(parts=np.zeros(clues.expected.shape[1]))
        errors = (
            scores - np.c_[self.held_out(regression).scores, self._gaussians(regression, clues)]
        )
        return regression._replace(parts=_fit_parts(errors, clues.doubt))

    def solve(self, regression: Regression) -> None:
        """Fit the ridge codes. The first rows are the landmarks."""
        sizes = N_LANDMARKS if len(self.scores) <= LONG else N_LANDMARKS_IF_LONG
        self.ridges = [
            HeldOutRidge(kernel, self.examples, np.arange(min(size, len(self.scores))), self.groups)
            for kernel, size in zip(regression.kernels, sizes, strict=True)
        ]

    def predictor(self, regression: Regression) -> Predictor:
        expansions = [ridge.expansion() for ridge in self.ridges]
        return Predictor(self.context, self.column, regression, expansions)

    def held_out(self, regression: Regression) -> Estimates:
        """The estimate for each row, made without it."""
        by_kernel = [self.scores - ridge.errors for ridge in self.ridges]
        scores = regression.blend(by_kernel, self._gaussians(regression, self.clues))
        return Estimates(scores, self.clues.doubt)

    def with_holes(self, regression: Regression, rows: np.ndarray, masks: np.ndarray) -> Estimates:
        """`held_out` for some of the `rows`, of which only what the `masks` keep is shown."""
        clues = self.context.clues(self.rows.take(rows).keep(masks), self.column)
        by_kernel = [ridge.held_out(clues.features, rows) for ridge in self.ridges]
        scores = regression.blend(by_kernel, self._gaussians(regression, clues, rows))
        return Estimates(scores, clues.doubt)

    def _gaussians(
        self, regression: Regression, clues: Clues, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """They have seen the rows. That is undone with the leverage of least squares."""
        distances, scores = clues.distances[:, : len(regression.parts)], self.scores[rows, :1]
        leverages = np.minimum((1 + distances) / len(self.scores), 0.8)
        return scores - (scores - regression.gaussians(clues)) / (1 - leverages)


def _fit_parts(errors: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """The Gaussians' parts, from the held-out errors of the kernels and then of each Gaussian.

    Rows whose holes hide little say most about a tight tie, and weigh most.
    """
    least = np.mean(errors[doubt <= np.median(doubt)] ** 2, axis=0).min()
    errors = errors / np.sqrt(least + doubt + 1e-12)[:, None]
    count, prior = errors.shape[1] - 1, np.sqrt(BLEND_ROWS * np.mean(errors**2, axis=0).min())
    system = np.vstack([errors[:, :1] - errors[:, 1:], prior * np.eye(count)])
    parts = optimize.nnls(system, np.r_[errors[:, 0], np.full(count, prior * USUAL_PART / count)])[
        0
    ]
    return parts / max(parts.sum(), 1)
