"""Give the features of a hole their conditional mean under a Gaussian on all features.

Each row has its own holes, so a factorisation would serve one row. Conjugate gradients on the
precision matrix serve all rows with one product for each step.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from jisrc.core.batching import map_on_host

# The constants of this module are rules of thumb.
N_STEPS = 10
# The covariances between columns are shrunk by the first number plus the features over the rows,
# but by no more than the second. Each variance is raised by the third.
LEAST_SHRINKAGE, MOST_SHRINKAGE, NUGGET = 0.02, 0.5, 0.01
# The Gaussian is fitted to at most so many rows, and the errors of its fills are drawn for so many.
MOST_ROWS, N_DRAWS = 4096, 512


class Conditional(NamedTuple):
    """A centred Gaussian, in coordinates in which each column's own precision is the identity."""

    precision: np.ndarray
    root: np.ndarray  # features @ root are in those coordinates; it has a block for each column
    inverse_root: np.ndarray
    variances: np.ndarray  # the mean squared error of each feature's fills
    shrinkage: float = 0.0
    n_steps: int = N_STEPS

    @classmethod
    def of(cls, covariance: np.ndarray, columns: np.ndarray, **options: Any) -> "Conditional":
        """From a positive definite `covariance`, with no `variances` yet."""
        precision = np.linalg.inv(covariance)
        # The factor of a matrix with a block for each column has the same blocks.
        root = np.linalg.cholesky(precision * (columns[:, None] == columns))
        inverse_root = linalg.lapack.dtrtri(root, lower=True)[0]
        parts = inverse_root @ precision @ inverse_root.T, root, inverse_root, np.zeros(len(root))
        precision, root, inverse_root, variances = (part.astype(np.float32) for part in parts)
        return cls(precision, root, inverse_root, variances, **options)

    def expect(self, features: np.ndarray, holes: np.ndarray) -> np.ndarray:
        """The `features`, which are 0 at the `holes`, with their conditional means there."""
        rows, filled = np.flatnonzero(holes.any(axis=1)), features.copy()
        if len(rows):
            pull = -(features[rows] @ self.root) @ self.precision
            filled[rows] += self._solve(pull, holes[rows])
        return filled

    def errors(self, holes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A draw of what the conditional means miss (Papandreou and Yuille, 2010)."""
        factor = np.linalg.cholesky(self.precision.astype(float)).astype(np.float32)
        return self._solve(generator.standard_normal(holes.shape, np.float32) @ factor.T, holes)

    def variance(self, holes: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The conditional variance of features @ `slopes`, for each row of `holes`."""
        rows, found = np.flatnonzero(holes.any(axis=1)), np.zeros(len(holes))
        found[rows] = self._solve(self.inverse_root @ slopes, holes[rows]) @ slopes
        return found.clip(min=0)

    def _solve(self, targets: np.ndarray, holes: np.ndarray) -> np.ndarray:
        """Solve each row's system on its holes, and answer in the features' coordinates."""
        weights = holes.astype(np.float32)
        residuals = targets * weights
        found, direction = np.zeros_like(residuals), residuals.copy()
        size = np.vecdot(residuals, residuals)[:, None]
        for _ in range(self.n_steps):
            image = direction @ self.precision
            image *= weights
            step = size / (np.vecdot(direction, image)[:, None] + 1e-20)
            found += step * direction
            residuals -= step * image
            size, last = np.vecdot(residuals, residuals)[:, None], size
            direction *= size / (last + 1e-20)
            direction += residuals
        return found @ self.inverse_root * weights


def fit_conditional(
    features: np.ndarray, holes: np.ndarray, columns: np.ndarray, generator: np.random.Generator
) -> Conditional:
    """Start from the covariances of the pairs that are seen together, and take one step of EM.

    `features` are centred and 0 at the `holes`. Those of one of the `columns` are hidden together.
    """
    some = generator.permutation(len(features))[:MOST_ROWS]
    features, holes = features[some], holes[some]
    seen = (~holes).astype(np.float32)
    pairs = seen.T @ seen
    shrinkage = min(MOST_SHRINKAGE, LEAST_SHRINKAGE + len(columns) / max(float(pairs.mean()), 1))
    covariance = features.T @ features / pairs.clip(min=1)
    if holes.any():
        values, vectors = np.linalg.eigh(covariance)
        positive = (vectors * values.clip(min=0)) @ vectors.T
        scales = np.sqrt(np.diag(covariance) / np.diag(positive).clip(min=1e-9))
        first = _conditional(positive * scales * scales[:, None], columns, shrinkage)
        means, errors = first.expect(features, holes), first.errors(holes, generator)
        covariance = (means.T @ means + errors.T @ errors) / len(features)
    found = _conditional(covariance, columns, shrinkage)
    # A tenth more holes give a variance also to a column that has had none.
    more = generator.random((N_DRAWS, columns.max() + 1))[:, columns] < 0.1
    tried = np.resize(holes, more.shape) | more
    variances = np.sum(found.errors(tried, generator) ** 2, axis=0) / tried.sum(axis=0).clip(min=1)
    return found._replace(variances=variances.astype(np.float32))


def without_rows(
    gaussian: Conditional,
    means: np.ndarray,
    holes: np.ndarray,
    columns: np.ndarray,
    left_out: Sequence[np.ndarray],
) -> list[Conditional]:
    """The Gaussian as it would be without each set of the rows, whose features have these `means`.

    One that has seen a row remembers it, and would fill its hidden entries too well.
    """
    errors = gaussian.errors(holes, np.random.default_rng(0))
    whole = means.T @ means + errors.T @ errors

    def without(flags: np.ndarray) -> Conditional:
        own = np.vstack([means[flags], errors[flags]])
        covariance = (whole - own.T @ own) / max(np.sum(~flags), 1)
        return _conditional(covariance, columns, gaussian.shrinkage)._replace(
            variances=gaussian.variances
        )

    return map_on_host(without, left_out)


def _conditional(covariance: np.ndarray, columns: np.ndarray, shrinkage: float) -> Conditional:
    shrunk = np.where(columns[:, None] == columns, 1.0, 1 - shrinkage) * covariance.astype(float)
    nugget = NUGGET * np.diag(np.diag(shrunk) + 0.01)
    return Conditional.of(shrunk + nugget, columns, shrinkage=shrinkage)
