"""A completion method together with its offsets and weights, fitted along a path of settings."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator
from scipy.special import expit, logit

from jisrc.lowrank import completion, factoring, ppca
from jisrc.lowrank.entries import zero_filled
from jisrc.lowrank.fits import Fit, count_weights
from jisrc.lowrank.offsets import Offsets, fit_offsets

METHODS: dict[str, Callable] = {
    "soft_impute": completion.soft_impute,
    "nuclear_norm": completion.nuclear_norm,
    "svt": completion.svt,
    "svp": completion.svp,
    "truncated_nuclear_norm": completion.truncated_nuclear_norm,
    "one_bit": completion.one_bit,
    "als": factoring.als,
    "scaled_gd": factoring.scaled_gd,
    "ppca": ppca.ppca,
}
# The methods that take a sparse matrix.
FACTOR_METHODS = ("als", "scaled_gd")


@dataclasses.dataclass(frozen=True)
class Model:
    """A method of `METHODS` on one matrix, which is dense with NaN for missing, or CSR.

    Attributes:
        centred: Whether the columns get offsets.
        row_offsets: Whether the rows do too. Only the factor methods can fit those.
        pooled: Whether the columns share a unit; see `fit_offsets`.
        weighted: Whether a factor method weights its penalty by the counts of entries.
    """

    method: str
    matrix: Any
    centred: bool = False
    row_offsets: bool = False
    pooled: bool = True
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
        # Laplace's rule keeps the odds of a column with only one value finite.
        counts = np.sum(self.matrix == self.matrix, axis=0) + min(signs.penalties[1], 1e3)
        chances = 0.5 + (signs.centre + signs.columns) / 2 * counts / (counts + 2)
        return zero._replace(centre=logit(chances))

    @functools.cached_property
    def weights(self) -> tuple[tuple, float | None]:
        """The penalty's weights for the rows and the columns, and a row's typical count."""
        if not self.weighted:
            return (1.0, 1.0), None
        counts = [zero_filled(self.matrix)[1].sum(axis=axis) for axis in (1, 0)]
        typical = [float(each.sum() / max(np.count_nonzero(each), 1)) or 1.0 for each in counts]
        return tuple(map(count_weights, counts, typical)), typical[0]

    def baseline(self) -> Fit:
        """The offsets alone."""
        rows, columns = self.matrix.shape
        return Fit(np.zeros((rows, 0)), np.zeros((0, columns)), self.offsets)

    def largest_alpha(self) -> float:
        """The penalty from which on the offsets alone are the answer, or nearly."""
        if self.method == "ppca":
            return 3 * self.offsets.noise**2 or 1.0
        if self.method == "one_bit":
            residuals = (self.matrix + 1) / 2 - expit(self.offsets.centre)
        else:
            residuals = self.offsets.removed_from(self.matrix)
        operator, (rows, columns) = aslinearoperator(zero_filled(residuals)[0]), self.weights[0]
        vector = np.random.default_rng(0).normal(size=(operator.shape[1], 1))
        for _ in range(10):
            vector /= (np.linalg.norm(vector) or 1) * columns**0.5
            vector = operator.T @ (operator @ vector / rows) / columns**0.5
        return float(np.linalg.norm(vector) ** 0.5) or 1.0

    def fit(self, **settings: Any) -> Fit:
        if "alpha" in settings:
            return next(self.path([settings.pop("alpha")], **settings))
        low = METHODS[self.method](self.offsets.removed_from(self.matrix), **settings)
        return Fit.of(low, self.offsets, 0.0)

    def path(self, alphas: Sequence[float], **settings: Any) -> Iterator[Fit]:
        """The fit at each of the falling `alphas`, each started from the last."""
        offsets, zero = self.offsets, Offsets.zero(self.matrix.shape)
        if self.method == "ppca":
            models = ppca.ppca_path(self.matrix, alphas=alphas, **settings)
            for alpha, found in zip(alphas, models, strict=True):
                offsets = zero._replace(centre=found.mean)
                yield Fit(found.codes, found.loadings, offsets, alpha, None, *found[3:])
        elif self.method in FACTOR_METHODS:
            (weights, count), scaled = self.weights, self.method == "scaled_gd"
            matrix = zero._replace(centre=offsets.centre).removed_from(self.matrix)
            settings = {"max_steps": 10_000} | settings if scaled else settings
            settings |= {"weights": weights, "offsets": offsets if self.centred else None}
            fits = factoring.factor_path(matrix, alphas=alphas, scaled=scaled, **settings)
            for alpha, (low, refitted) in zip(alphas, fits, strict=True):
                yield Fit.of(low, refitted or zero, alpha, count)
        else:
            if self.method == "one_bit":
                lows = completion.one_bit_path(
                    self.matrix, alphas=alphas, centre=offsets.centre, **settings
                )
            else:
                matrix = offsets.removed_from(self.matrix)
                lows = completion.soft_impute_path(matrix, alphas=alphas, **settings)
            yield from (Fit.of(low, offsets, a) for a, low in zip(alphas, lows, strict=True))
