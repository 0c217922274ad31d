"""Robust PCA as a transformer."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from jisrc.core.arrays import check_settings
from jisrc.core.observed import Observed
from jisrc.estimators.constraints import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    Interval,
    StrOptions,
)
from jisrc.estimators.factors import FactorEstimator
from jisrc.lowrank import godec, pcp
from jisrc.lowrank.projection import absolute, fold_in
from jisrc.lowrank.robust_pca import default_alpha
from jisrc.lowrank.robust_tables import TableModel, looks_like_images, separate_table

METHODS: dict[str, Any] = {"pcp": pcp, "godec": godec}


class RobustPCA(FactorEstimator):
    """Separate a matrix with missing entries into a part of low rank and sparse gross errors.

    By default the matrix is taken for a table. Its columns are scaled, so that their units do not
    matter, and its dense noise is estimated on held-out entries, so that only entries far beyond
    that noise are errors. Images are separated as they are, into two parts that add up to them.

    `transform` gives rows their codes by a loss in which their errors do not count.

    Args:
        method: "pcp" for principal component pursuit, or "godec", which needs a `rank`.
        alpha: The weight of the errors. By default 1 / √(the longer side × the observed share).
        noise: For "pcp", the norm of the small noise that may be left over. By default a
            table's noise is estimated, for either method, and 0 says that it has none.
        softness: Or that noise costs its squared norm over 2 softness.
        rank: For "godec".
        share: For "godec", the share of the observed entries that are errors. By default the
            fit sets 0.05 of them aside.
        scale: True takes the matrix for a table. False separates it as it is, with no scaling and
            no estimate of the noise. "auto" is False if `noise` or `softness` is given in the
            data's units, or if the rows look like images: they have at least 512 entries, which
            are mostly observed, are not negative, share a range, and resemble their neighbours.
        tol: The gap at which to stop.
        max_iter: The most steps.

    Attributes:
        low_rank_: The part of low rank, which fills the missing entries too.
        sparse_: The gross errors, with exact zeros elsewhere.
        components_: Orthonormal rows that span `low_rank_`.
        singular_values_: Those of `low_rank_`, whose count is `rank_`.
        scale_: The spread by which each column was divided, or 1. The errors of different columns
            can be compared as `sparse_ / scale_`.
        noise_: The standard deviation of each column's estimated noise, or 0.
    """

    scale: bool | str = False
    _table: TableModel | None = None

    _parameter_constraints: ClassVar[dict] = {
        "method": [StrOptions(set(METHODS))],
        "alpha": [POSITIVE, None],
        "noise": [NOT_NEGATIVE, None],
        "softness": [NOT_NEGATIVE, None],
        "rank": [COUNT, None],
        "share": [Interval(Real, 0, 1, closed="left"), None],
        "scale": ["boolean", StrOptions({"auto"})],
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
        scale: bool | str = "auto",
        tol: float = 1e-6,
        max_iter: int = 10_000,
    ) -> None:
        self.method, self.alpha, self.noise, self.softness = method, alpha, noise, softness
        self.rank, self.share, self.tol, self.max_iter = rank, share, tol, max_iter
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> Self:
        """Separate `X`."""
        rows, method = self._rows(X, fitting=True), METHODS[self.method]
        names = "alpha", "noise", "softness", "rank", "share"
        settings = {name: value for name in names if (value := getattr(self, name)) is not None}
        if self.method == "godec" and self.noise == 0:
            del settings["noise"]
        check_settings(self.method, method, settings)
        if self.method == "godec" and self.rank is None:
            raise ValueError("the method 'godec' needs a rank")
        if self._takes_for_table(rows):
            noisy = self.noise is None and self.softness is None
            settings = {name: getattr(self, name) for name in ("alpha", "rank", "share")}
            found = separate_table(rows, self.tol, self.max_iter, noisy=noisy, **settings)
            low, self.low_rank_, self.sparse_, self.noise_, self._table = found
            self.scale_ = found.model.units.scales
        else:
            low, self.sparse_ = method(*rows, tol=self.tol, max_steps=self.max_iter, **settings)
            self.low_rank_, self._table = low.matrix, None
            self.noise_, self.scale_ = np.zeros(self.n_features_in_), np.ones(self.n_features_in_)
        self.singular_values_, self.rank_ = low.values, len(low.values)
        self.alpha_, self.components_ = self.alpha or default_alpha(rows), low.right
        self._note_status(low)
        return self

    def _takes_for_table(self, rows: Observed) -> bool:
        has_unit = bool(self.noise or self.softness)
        if self.scale == "auto":
            return not has_unit and not looks_like_images(rows)
        if self.scale and has_unit:
            raise ValueError("noise and softness are in the data's units, so they need scale=False")
        return bool(self.scale)

    def _estimate(self, rows: Observed) -> np.ndarray:
        return super()._estimate(rows) if self._table is None else self._table.fit_rows(rows)

    def _code(self, rows: Observed) -> np.ndarray:
        if self._table is not None:
            return self._table.fit_rows(rows) @ self.components_.T
        # An entry this far beyond all of its column is an error, whose size must set no scale.
        reach = 100 * np.linalg.norm(self.singular_values_[:, None] * self.components_, axis=0)
        rows = rows._replace(values=rows.values.clip(-reach, reach))
        # A row's part of the nuclear norm is ½ Σ code² / singular value.
        penalty = 1 / (self.alpha_ * self.singular_values_)
        return fold_in(self.components_, rows, penalty * (1e-3 if self.rank else 1), absolute)
