"""A completion method together with its offsets and weights, fitted along a path of penalties."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator
from scipy.special import expit, logit

from jisrc.lowrank.completion import ppca, singular_values
from jisrc.lowrank.completion.entries import Matrix, pattern, zero_filled
from jisrc.lowrank.completion.factorisation import Als, ScaledGd, als, factor_path, scaled_gd
from jisrc.lowrank.completion.fits import Fit, Offsets, count_weights, fit_offsets
from jisrc.lowrank.results import Status

METHODS: dict[str, Callable] = {
    name: getattr(singular_values, name)
    for name in ("soft_impute", "nuclear_norm", "svt", "svp", "truncated_nuclear_norm", "one_bit")
} | {"als": als, "scaled_gd": scaled_gd, "ppca": ppca.ppca}
# The methods that take a sparse matrix and refit the offsets, each with its engine and most steps.
FACTOR_METHODS = {"als": (Als, 2000), "scaled_gd": (ScaledGd, 10_000)}
# The largest singular value is estimated by this many steps of the power method: a rule of thumb.
POWER_STEPS = 10


@dataclasses.dataclass(frozen=True)
class Model:
    """A method of `METHODS` on one matrix."""

    method: str
    matrix: Matrix
    # Whether the columns get offsets, and whether the rows do too. Only a factor method fits those.
    centred: bool = False
    row_offsets: bool = False
    # Whether the columns share a unit; see `fit_offsets`.
    pooled: bool = True
    # Whether a factor method weights its penalty by the counts of entries.
    weighted: bool = False

    @functools.cached_property
    def offsets(self) -> Offsets:
        """The offsets that fit best on their own. For "one_bit" they are log odds."""
        zero = Offsets.zero(self.matrix.shape)
        if not self.centred:
            return zero
        if self.method != "one_bit":
            return fit_offsets(self.matrix, for_rows=self.row_offsets, pooled=self.pooled)
        signs = fit_offsets(self.matrix, for_rows=False, pooled=True)
        # Laplace's rule of succession keeps the odds of a column with only one value finite.
        counts = pattern(self.matrix).sum(axis=0) + min(signs.penalties[1], 1e3)
        probabilities = 0.5 + (signs.centre + signs.columns) / 2 * counts / (counts + 2)
        return zero._replace(centre=logit(probabilities))

    @functools.cached_property
    def weights(self) -> tuple[tuple, float | None]:
        """The penalty's weights for the rows and the columns, and a row's typical count."""
        if not self.weighted:
            return (1.0, 1.0), None
        counts = [pattern(self.matrix).sum(axis=axis) for axis in (1, 0)]
        typical = [float(each.sum() / max(np.count_nonzero(each), 1)) or 1.0 for each in counts]
        return tuple(map(count_weights, counts, typical)), typical[0]

    def baseline(self) -> Fit:
        """The fit of the offsets alone."""
        rows, columns = self.matrix.shape
        return Fit(np.zeros((rows, 0)), np.zeros((0, columns)), self.offsets, Status())

    def largest_alpha(self) -> float:
        """The penalty from which on the offsets alone are the answer, or nearly."""
        if self.method == "ppca":
            return 3 * self.offsets.noise**2 or 1.0
        if self.method == "one_bit":
            residuals = (self.matrix + 1) / 2 - expit(self.offsets.centre)
        else:
            residuals = self.offsets.removed_from(self.matrix)
        operator, (rows, columns) = aslinearoperator(zero_filled(residuals)), self.weights[0]
        vector = np.random.default_rng(0).normal(size=(operator.shape[1], 1))
        for _ in range(POWER_STEPS):
            vector /= (np.linalg.norm(vector) or 1) * columns**0.5
            vector = operator.T @ (operator @ vector / rows) / columns**0.5
        return float(np.linalg.norm(vector) ** 0.5) or 1.0

    def fit(self, **settings: Any) -> Fit:
        if "alpha" in settings:
            return next(self.path([settings.pop("alpha")], **settings))
        low = METHODS[self.method](self.offsets.removed_from(self.matrix), **settings)
        return Fit.of(low, self.offsets)

    def path(self, alphas: Iterable[float], **settings: Any) -> Iterator[Fit]:
        """The fit at each of the decreasing `alphas`, each from the one before."""
        matrix, offsets = self.matrix, self.offsets
        if self.method == "ppca":
            return ppca.ppca(matrix, alpha=alphas, **settings)
        if self.method in FACTOR_METHODS:
            return self._factor_path(alphas, settings)
        if self.method == "one_bit":
            loss = singular_values.logistic_loss(matrix, centre=offsets.centre)
            lows = singular_values.fista_path(loss, alphas, **settings)
        else:
            matrix = offsets.removed_from(matrix)
            lows = singular_values.soft_impute_path(matrix, alphas=alphas, **settings)
        return (Fit.of(low, offsets, alpha) for alpha, low in zip(alphas, lows, strict=True))

    def _factor_path(self, alphas: Iterable[float], settings: dict[str, Any]) -> Iterator[Fit]:
        (kind, max_steps), (weights, count) = FACTOR_METHODS[self.method], self.weights
        zero, offsets = Offsets.zero(self.matrix.shape), self.offsets if self.centred else None
        matrix = zero._replace(centre=self.offsets.centre).removed_from(self.matrix)
        settings = {"tol": 1e-6, "max_steps": max_steps, "weights": weights, **settings}
        fits = factor_path(kind, matrix, None, alphas, offsets=offsets, **settings)
        for alpha, (low, refitted) in zip(alphas, fits, strict=True):
            yield Fit.of(low, refitted or zero, alpha)._replace(typical_count=count)
