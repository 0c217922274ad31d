"""Matrix completion as a transformer."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from jisrc.core.observed import Observed, observe
from jisrc.core.streaming import BLOCK_NUMBERS
from jisrc.estimators.base import COUNT, NOT_NEGATIVE, RowReader, like, warn_of_taming
from jisrc.lowrank.choosing import FACTOR_METHODS, METHODS, complete
from jisrc.lowrank.entries import is_sparse, listed, to_observed
from jisrc.lowrank.folding import fold_in, logistic
from jisrc.recognition.scaling import Scaling, standard_scores, tame_outliers


class MatrixCompletion(OneToOneFeatureMixin, TransformerMixin, RowReader):
    """Fill in missing entries from a fit of low rank: fit once, then transform any rows.

    `X` is dense with NaN for missing, or a SciPy sparse matrix whose stored entries are observed.

    Args:
        method: A name from `jisrc.lowrank.choosing.METHODS`, or "auto"; see `lowrank.complete`.
        rank: For the methods that have one. If None, it is chosen on held-out entries.
        alpha: The weight of the nuclear norm, likewise.
        noise: For "nuclear_norm", the norm that the misfit may have.
        side: For "als", features with a row for each column of `X`.
        scale: Whether to bring the columns to one size, and with no `rank` to centre them. That is
            the default for a dense `X`, unless `alpha`, `noise` or `side` is given or the method is
            "nuclear_norm", "svt" or "one_bit".
        tol: The gap at which to stop. By default the method sets it.
        max_iter: The most steps.
        random_state: Of the entries that are held out.

    Attributes:
        embedding_, components_: The fit of the training rows is their product, in scaled units.
        rank_: The rank of the fit.
        alpha_: The penalty in use, or 0.
        error_: The held-out root mean square error in scaled units, or NaN if nothing was chosen.
        converged_: Whether the fit reached `tol`.
    """

    _parameter_constraints: ClassVar[dict] = {
        "method": [StrOptions({"auto", *METHODS})],
        "rank": [COUNT, None],
        "alpha": [NOT_NEGATIVE, None],
        "noise": [NOT_NEGATIVE, None],
        "side": ["array-like", None],
        "scale": ["boolean", None],
        "tol": [NOT_NEGATIVE, None],
        "max_iter": [COUNT, None],
        "random_state": ["random_state"],
    }
    _types = (np.float64,)

    def __init__(
        self,
        method: str = "auto",
        *,
        rank: int | None = None,
        alpha: float | None = None,
        noise: float | None = None,
        side: Any = None,
        scale: bool | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method, self.rank, self.alpha, self.noise, self.side = method, rank, alpha, noise, side
        self.scale, self.tol, self.max_iter, self.random_state = scale, tol, max_iter, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.method in ("auto", *FACTOR_METHODS)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def _matrix(self, X: Any, fitting: bool = False) -> Any:
        # Converting a sparse matrix would add up entries that it stores twice.
        X = listed(X) if is_sparse(X) and X.ndim == 2 else X
        return self._read(
            X, fitting=fitting, accept_sparse=self.__sklearn_tags__().input_tags.sparse
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the factors."""
        X = self._matrix(X, fitting=True)
        settings = {name: getattr(self, name) for name in ("rank", "alpha", "noise", "side")}
        self.scaling_ = self._scaling(
            X, any(settings[name] is not None for name in list(settings)[1:])
        )
        if not is_sparse(X):
            rows = observe(X, name="X")
            if self.scaling_.origin.any() and self.method != "one_bit":
                warn_of_taming(rows, rows := tame_outliers(rows))
            X = self.scaling_.apply(rows, np.inf).fill(np.nan)
        options: Any = {"method": self.method, "tol": self.tol, "max_steps": self.max_iter}
        low, chosen, self.error_ = complete(X, seed=self._seed(), **options, **settings)
        roots, self.alpha_, self.rank_ = low.values**0.5, chosen.get("alpha", 0.0), int(low.rank)
        self.penalty_ = self.alpha_ or _misfit(X, low) * X.shape[0] / low.values
        self.embedding_, self.components_ = low.left * roots, roots[:, None] * low.right
        self._note_status(low)
        return self

    def _scaling(self, X: Any, settled: bool) -> Scaling:
        ones = np.ones(X.shape[1])
        if self.scale and (is_sparse(X) or self.method == "one_bit" or self.side is not None):
            raise ValueError("scale is for a dense matrix, without one_bit or side")
        if self.method == "one_bit":
            seen = np.unique(X[X == X])
            if len(seen) != 2:
                raise ValueError(f"one_bit needs two distinct observed values, got {len(seen)}")
            return Scaling(seen.mean() * ones, np.ptp(seen) / 2 * ones, ones > 0)
        by_default = not (settled or is_sparse(X) or self.method in ("nuclear_norm", "svt"))
        if not (by_default if self.scale is None else self.scale):
            return Scaling(0 * ones, ones, ones > 0)
        # Centring would add to a rank that the user has named.
        return standard_scores(tame_outliers(observe(X, name="X")), self.rank is None)

    def transform(self, X: Any) -> np.ndarray:
        """`X`, dense, with its missing entries filled in and the others exactly as they were.

        For "one_bit" a hole gets the likelier of the two values.
        """
        return self._estimate(X, True)

    def reconstruct(self, X: Any) -> Any:
        """The fit of `X` at all entries. For "one_bit", the probability of the higher value."""
        return like(X, self._estimate(X, False))

    def _estimate(self, X: Any, keep: bool) -> np.ndarray:
        check_is_fitted(self)
        X, signs = self._matrix(X), self.method == "one_bit"
        found, size = np.empty(X.shape), max(BLOCK_NUMBERS // X.shape[1], 1)
        for start in range(0, len(found), size):
            rows = to_observed(X[start : start + size])
            scaled = self.scaling_.apply(rows, np.inf)
            scaled = Observed(np.sign(scaled.values), scaled.mask) if signs else scaled
            codes = fold_in(self.components_, scaled, self.penalty_, logistic if signs else None)
            fit = codes @ self.components_
            if signs and not keep:
                found[start : start + size] = (1 + np.tanh(fit / 2)) / 2
                continue
            fit = self.scaling_.undo(np.where(fit > 0, 1.0, -1.0) if signs else fit)
            found[start : start + size] = rows.fill(fit) if keep else fit
        return found


def _misfit(X: Any, low: Any) -> float:
    """The noise's variance, from some of the rows. It tempers codes if no penalty does."""
    step = 1 + X.shape[0] * X.shape[1] // BLOCK_NUMBERS
    rows = to_observed(X[::step])
    misses = rows.restrict(rows.values - low._replace(left=low.left[::step]).matrix)
    return np.sum(misses**2) / max(rows.mask.sum(), 1)
