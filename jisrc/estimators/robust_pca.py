"""Robust PCA as a transformer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Self

import numpy as np

from jisrc.core.arrays import check_settings
from jisrc.core.observed import Observed
from jisrc.estimators.constraints import BELOW_ONE, COUNT, NOT_NEGATIVE, POSITIVE, parameter
from jisrc.estimators.factors import FactorEstimator, documented
from jisrc.features.images import looks_like_images
from jisrc.lowrank import godec, pcp
from jisrc.lowrank.parameters import Data
from jisrc.lowrank.projection import absolute, fold_in
from jisrc.lowrank.robust.decomposition import default_alpha
from jisrc.lowrank.robust.tables import LIGHT_PENALTY, TableModel, separate_table

METHODS: dict[str, Callable] = {"pcp": pcp, "godec": godec}


@documented
@dataclass(eq=False, repr=False)
class RobustPCA(FactorEstimator):
    """Separate a matrix with missing entries into a part of low rank and sparse gross errors.

    By default the matrix is taken for a table. Its columns are scaled, so that their units do not
    matter, and its dense noise is estimated on held-out entries, so that only entries far beyond
    that noise are errors. Images are separated as they are, into two parts that add up to them.

    `transform` and `complete` fit new rows by a robust loss, so their errors do not count either.

    Parameters
    ----------
    method : {"pcp", "godec"}, default="pcp"
        "pcp" is principal component pursuit, which finds the rank. "godec" needs a `rank`.
    alpha : float, default=None
        For "pcp", the weight of the errors. By default it is 1 / √(the longer side × the observed
        fraction).
    noise : float, default=None
        For "pcp", the Frobenius norm of the small noise that may be left over. By default a table's
        noise is estimated, for either method, and 0 says that it has none.
    softness : float, default=None
        For "pcp", a noise penalty in place of `noise`: what is left over costs its squared norm
        over 2 softness.
    rank : int, default=None
        For "godec", the rank of `low_rank_`.
    share : float, default=None
        For "godec", the fraction of the observed entries that are errors. By default the fit sets
        0.05 of them aside.
    scale : bool or "auto", default="auto"
        True takes the matrix for a table. False separates it as it is, with no scaling and no
        estimate of the noise. "auto" is False if `noise` or `softness` is given in the data's
        units, or if the rows look like images: they have at least 512 entries, which are mostly
        observed, are not negative, share a range, and resemble their neighbours.
    tol : float, default=1e-6
        The relative residual of ADMM ("pcp") or change in a step ("godec") at which to stop.
    max_iter : int, default=10000
        The most steps to take.

    Attributes
    ----------
    low_rank_ : array of shape (n_samples, n_features)
        The part of low rank, which fills the missing entries too.
    sparse_ : array of shape (n_samples, n_features)
        The gross errors, with exact zeros elsewhere.
    rank_ : int
        The rank of `low_rank_`.
    components_ : array of shape (rank_, n_features)
        The right singular vectors of `low_rank_`.
    singular_values_ : array of shape (rank_,)
        The singular values of `low_rank_`, from the largest to the smallest.
    scale_ : array of shape (n_features,)
        The spread by which each column was divided, or 1. The errors of different columns can be
        compared as `sparse_ / scale_`.
    noise_ : array of shape (n_features,)
        The standard deviation of each column's estimated noise, or 0.
    alpha_ : float
        The weight of the errors that was used.
    n_iter_ : int
        The number of steps in the final fit, without those that estimate the noise or start GoDec.
    $converged
    $features_in

    References
    ----------
    Candès, Li, Ma and Wright (2011); Zhou and Tao (2011).

    Examples
    --------
    $corrupted
    >>> from jisrc.estimators import RobustPCA
    >>> model = RobustPCA().fit(truth + errors)
    >>> model.rank_, np.allclose(model.sparse_, errors, atol=1e-3)
    (3, True)
    """

    method: str = parameter("pcp", {*METHODS})
    _: KW_ONLY
    alpha: float | None = parameter(None, POSITIVE)
    noise: float | None = parameter(None, NOT_NEGATIVE)
    softness: float | None = parameter(None, NOT_NEGATIVE)
    rank: int | None = parameter(None, COUNT)
    share: float | None = parameter(None, BELOW_ONE)
    scale: bool | str = parameter("auto", "boolean", {"auto"})
    tol: float = parameter(1e-6, NOT_NEGATIVE)
    max_iter: int = parameter(10_000, COUNT)
    _table: TableModel | None = field(init=False)

    @documented
    def fit(self, X: Data, y: object = None) -> Self:
        """Separate the rows into `low_rank_` and `sparse_`.

        $fit
        """
        rows, method = self._rows(X, fitting=True), METHODS[self.method]
        settings = self._given("alpha", "noise", "softness", "rank", "share")
        if self.method == "godec" and self.noise == 0:
            del settings["noise"]
        check_settings(self.method, method, settings)
        if self.method == "godec" and self.rank is None:
            raise ValueError("the method 'godec' needs a rank")
        if self._takes_for_table(rows):
            noisy = self.noise is None and self.softness is None
            options = noisy, self.alpha, self.rank, self.share
            found = separate_table(rows, self.tol, self.max_iter, *options)
            low, self.low_rank_, self.sparse_, self.noise_, self._table = found
            self.scale_ = found.model.scaling.spans
        else:
            low, self.sparse_ = method(*rows, tol=self.tol, max_steps=self.max_iter, **settings)
            self.low_rank_, self._table = low.matrix, None
            self.noise_, self.scale_ = np.zeros(self.n_features_in_), np.ones(self.n_features_in_)
        self.singular_values_, self.rank_ = low.values, len(low.values)
        self.alpha_, self.components_ = self.alpha or default_alpha(rows), np.asarray(low.right)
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
        bound = 100 * np.linalg.norm(self.singular_values_[:, None] * self.components_, axis=0)
        rows = rows._replace(values=rows.values.clip(-bound, bound))
        # A row's part of the nuclear norm is ½ Σ code² / singular value.
        penalty = (LIGHT_PENALTY if self.rank else 1) / (self.alpha_ * self.singular_values_)
        return fold_in(self.components_, rows, penalty, absolute)
