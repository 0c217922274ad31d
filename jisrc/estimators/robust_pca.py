"""Robust PCA as a transformer."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from jisrc.core.arrays import check_settings
from jisrc.core.observed import Observed
from jisrc.estimators.base import COUNT, NOT_NEGATIVE, POSITIVE
from jisrc.estimators.factors import FactorEstimator
from jisrc.lowrank import godec, pcp
from jisrc.lowrank.folding import absolute, fold_in
from jisrc.lowrank.robust_pca import default_alpha

METHODS: dict[str, Any] = {"pcp": pcp, "godec": godec}


class RobustPCA(FactorEstimator):
    """Separate a matrix with missing entries into a part of low rank and sparse gross errors.

    `transform` gives rows their codes by the absolute loss, so that their errors do not count.

    Args:
        method: "pcp" for principal component pursuit, or "godec", which needs a `rank`.
        alpha: The weight of the errors. By default 1 / √(the longer side × the observed share).
        noise: For "pcp", the norm of the small noise that may be left over.
        softness: Or that noise costs its squared norm over 2 softness.
        rank: For "godec".
        share: For "godec", the share of the observed entries that are errors; by default 0.05.
        tol: The gap at which to stop.
        max_iter: The most steps.

    Attributes:
        low_rank_: It fills the missing entries too.
        sparse_: The errors, with exact zeros.
        components_: Orthonormal rows that span `low_rank_`.
        singular_values_: Those of `low_rank_`, whose count is `rank_`.
    """

    _parameter_constraints: ClassVar[dict] = {
        "method": [StrOptions(set(METHODS))],
        "alpha": [POSITIVE, None],
        "noise": [NOT_NEGATIVE, None],
        "softness": [NOT_NEGATIVE, None],
        "rank": [COUNT, None],
        "share": [Interval(Real, 0, 1, closed="left"), None],
        "tol": [NOT_NEGATIVE],
        "max_iter": [COUNT],
    }

    def __init__(
        self,
        method: str = "pcp",
        *,
        alpha: float | None = None,
        noise: float | None = None,
        softness: float | None = None,
        rank: int | None = None,
        share: float | None = None,
        tol: float = 1e-6,
        max_iter: int = 10_000,
    ) -> None:
        self.method, self.alpha, self.noise, self.softness = method, alpha, noise, softness
        self.rank, self.share, self.tol, self.max_iter = rank, share, tol, max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Separate `X`."""
        rows, method = self._rows(X, fitting=True), METHODS[self.method]
        names = "alpha", "noise", "softness", "rank", "share"
        settings = {name: value for name in names if (value := getattr(self, name)) is not None}
        check_settings(self.method, method, settings)
        if self.method == "godec" and self.rank is None:
            raise ValueError("the method 'godec' needs a rank")
        low, self.sparse_ = method(*rows, tol=self.tol, max_steps=self.max_iter, **settings)
        self.low_rank_, self.singular_values_, self.rank_ = low.matrix, low.values, int(low.rank)
        self.alpha_, self.components_ = self.alpha or default_alpha(rows), low.right
        self._note_status(low)
        return self

    def _code(self, rows: Observed) -> np.ndarray:
        """A row's part of the nuclear norm is ½ Σ code² / singular value."""
        penalty = 1 / (self.alpha_ * self.singular_values_)
        return fold_in(self.components_, rows, penalty * (1e-3 if self.rank else 1), absolute)
