"""Non-negative matrix factorisation as a transformer."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jisrc.core.observed import Observed
from jisrc.estimators.constraints import (
    COUNT,
    NOT_NEGATIVE,
    Interval,
    StrOptions,
)
from jisrc.estimators.factors import FactorEstimator
from jisrc.lowrank.nonnegative import fitting
from jisrc.lowrank.nonnegative.choosing import row_trust
from jisrc.lowrank.nonnegative.coding import nonnegative_codes
from jisrc.lowrank.nonnegative.model import Weighted
from jisrc.lowrank.nonnegative.posing import read_beta, read_weighted
from jisrc.lowrank.nonnegative.prior import CodePrior, fit_lines, fit_prior
from jisrc.lowrank.nonnegative.recent import shrunk_codes, with_batch
from jisrc.lowrank.nonnegative.starts import STARTS
from jisrc.lowrank.nonnegative.variants import BETAS, SIGNED, SOLVERS, VARIANTS


class NMF(FactorEstimator):
    """Write the observed entries of non-negative rows as non-negative codes @ components_.

    By default, a fit to rows with holes is drawn towards the column means, as far as held-out
    entries show that this helps. A row with holes then gets the codes that are expected of the
    whole row, so one with nothing observed gets the mean code. Complete rows have no penalty.

    Args:
        n_components: By default as many as features.
        variant: "plain", "semi", "robust", "graph", "orthogonal", "constrained", "projective",
            "concept", "convex" or "symmetric". "projective", "concept" and "convex"
            take no holes.
        solver: For the plain variant: "hals", "anls" or "mu". "auto" suits the loss and the holes.
        beta_loss: "frobenius", "kullback-leibler", "itakura-saito" or a number.
        alpha_W: The penalty on the codes, scaled by the features as in scikit-learn. If this
            or `alpha_H` is given, even as 0, nothing is chosen and rows are coded by the loss and
            this penalty alone.
        alpha_H: That on the components, scaled by the rows. "same" takes `alpha_W`.
        l1_ratio: The share of L1 in both penalties, which makes the factors sparse.
        shrinkage: The strength of the penalty that draws the fit towards the column means. It has
            no unit, and useful values are mostly between 0.001 and 1. By default it is chosen.
        variant_params: `strength` for "graph" and "orthogonal"; `n_neighbors` or `affinity` for
            "graph"; `weighted` for "symmetric".
        init: "nndsvd" or "random".
        tol: The objective's relative fall in a step at which to stop.
        max_iter: The most steps.
        random_state: Of the start.

    Attributes:
        components_: The parts, as rows.
        embedding_: The training rows' codes.
        reconstruction_err_: The weighted norm of their misfit on the observed entries.
        shrinkage_: The strength that was given or chosen.
    """

    shrinkage: float | None = None
    shrinkage_: float = 0.0
    _prior: CodePrior | None = None
    _lines: tuple[np.ndarray, np.ndarray] | None = None
    _recent: Weighted | None = None

    _parameter_constraints: ClassVar[dict] = {
        "n_components": [COUNT, None],
        "variant": [StrOptions(set(VARIANTS))],
        "solver": [StrOptions(set(SOLVERS))],
        "beta_loss": [StrOptions(set(BETAS)), Real],
        "alpha_W": [NOT_NEGATIVE, None],
        "alpha_H": [NOT_NEGATIVE, StrOptions({"same"})],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "shrinkage": [NOT_NEGATIVE, None],
        "variant_params": [dict, None],
        "init": [StrOptions(set(STARTS))],
        "tol": [NOT_NEGATIVE],
        "max_iter": [COUNT],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        variant: str = "plain",
        solver: str = "auto",
        beta_loss: Any = "frobenius",
        alpha_W: float | None = None,
        alpha_H: Any = "same",
        l1_ratio: float = 0.0,
        shrinkage: float | None = None,
        variant_params: dict | None = None,
        init: str = "nndsvd",
        tol: float = fitting.DEFAULT_TOL,
        max_iter: int = fitting.DEFAULT_STEPS,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.variant, self.solver = n_components, variant, solver
        self.beta_loss, self.alpha_W, self.alpha_H = beta_loss, alpha_W, alpha_H
        self.l1_ratio, self.variant_params, self.init = l1_ratio, variant_params, init
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.shrinkage = shrinkage

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.variant not in SIGNED
        tags.input_tags.allow_nan = self.variant not in ("projective", "concept", "convex")
        return tags

    def fit(self, X: Any, y: Any = None, *, mask: Any = None, weights: Any = None) -> Self:
        """Learn the components.

        `mask` is true where an entry is observed, and `weights` weighs each entry, row or column.
        The labels `y`, with −1 for none, are read by the constrained variant alone.
        """
        X = self._read(X, fitting=True, ensure_all_finite=False)
        names = "variant", "beta_loss", "alpha_W", "l1_ratio", "shrinkage", "init"
        options = {name: getattr(self, name) for name in names}
        options |= {"rank": self.n_components or X.shape[1], "alpha_H": self._alpha_H}
        options |= {"weights": weights, "seed": self._seed()}
        options |= {} if self.solver == "auto" else {"solver": self.solver}
        options |= {"labels": y} if self.variant == "constrained" else {}
        options |= self.variant_params or {}
        found, choice = fitting.factorise(X, mask, self.tol, self.max_iter, options)
        self.embedding_, self.components_, self.n_components_ = *found[:2], len(found.atoms)
        data = self._weighted(X, mask, weights)
        misfit = data.weigh(
            (data.values - found.codes @ found.atoms).astype(float, copy=False) ** 2
        )
        self.reconstruction_err_ = float(np.sqrt(misfit.sum()))
        self.shrinkage_, self._prior, self._recent = choice.strength, None, None
        self._lines = None
        if self._by_default:
            rows = data.observed()
            kept = row_trust(data) > 0.2 if self.variant == "robust" else slice(None)
            self._prior = fit_prior(rows.take(kept), found.codes[kept], found.atoms, choice.error)
            self._lines = fit_lines(rows.take(kept), found.codes[kept] @ found.atoms)
        self._note_status(found)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, mask: Any = None, weights: Any = None) -> Any:
        """The codes of `X`. Where a variant ties rows together, they keep those ties."""
        self.fit(X, y, mask=mask, weights=weights)
        if self.variant in ("graph", "orthogonal", "constrained", "symmetric"):
            return self.embedding_
        return self._codes_of(self._weighted(self._read(X, ensure_all_finite=False), mask, weights))

    def transform(self, X: Any, *, mask: Any = None, weights: Any = None) -> np.ndarray:
        """Each row's non-negative codes, from its observed entries and by itself."""
        check_is_fitted(self)
        return self._codes_of(self._weighted(self._read(X, ensure_all_finite=False), mask, weights))

    @available_if(lambda self: self.variant == "plain" and self.beta_loss in ("frobenius", 2))
    def partial_fit(self, X: Any, y: Any = None, *, mask: Any = None, weights: Any = None) -> Self:
        """Learn from one more batch of rows, in memory that does not grow. Old batches fade."""
        if self.__sklearn_is_fitted__():
            self._read(X, ensure_all_finite=False)
        # Blank batches leave components of zeros, from which nothing can be learned.
        if not self.__sklearn_is_fitted__() or not self.components_.any():
            self.fit(X, mask=mask, weights=weights)
        data = self._weighted(self._read(X, ensure_all_finite=False), mask, weights)
        if self._by_default:
            self._recent, self._lines = with_batch(self._recent, data), None
            codes, self.shrinkage_ = shrunk_codes(self.components_, self._recent, self.shrinkage)
            self._prior = fit_prior(self._recent.observed(), codes, self.components_) or self._prior
            codes, ridges = codes[-len(data.values) :], self.shrinkage_ * codes.var(axis=0)
        else:
            codes, ridges = self._codes_of(data), 0.0
        sums, alpha = getattr(self, "sums_", None), self._alpha_H or 0.0
        self.components_, self.sums_ = fitting.learn_more(
            self.components_, sums, data, codes, alpha, self.l1_ratio, ridges
        )
        return self

    @property
    def _alpha_H(self) -> float | None:
        return self.alpha_W if self.alpha_H == "same" else self.alpha_H

    @property
    def _by_default(self) -> bool:
        """Whether the user has left the penalty on rows with holes to the estimator."""
        return self.alpha_W is None and self._alpha_H is None

    def _weighted(self, X: Any, mask: Any, weights: Any) -> Weighted:
        beta = read_beta(self.beta_loss)
        rows, weights = read_weighted(X, mask, weights, beta, self.variant in SIGNED)
        return Weighted(rows.values, weights)

    def _code(self, rows: Observed) -> np.ndarray:
        return self._codes_of(self._weighted(*rows, None))

    def _estimate(self, rows: Observed) -> np.ndarray:
        fit = super()._estimate(rows)
        if self._lines is None:
            return fit
        intercepts, slopes = self._lines
        return (intercepts + slopes * fit).clip(min=-np.inf if self.variant in SIGNED else 0)

    def _codes_of(self, data: Weighted) -> np.ndarray:
        if self._prior is not None and data.weights is not None:
            data = self._prior.filled(data, self.variant in SIGNED)
        if self.variant == "projective" and data.weights is None:
            return data.values @ self.components_.T
        beta, alpha = read_beta(self.beta_loss), self.alpha_W or 0.0
        return nonnegative_codes(self.components_, data, beta, alpha, self.l1_ratio)
