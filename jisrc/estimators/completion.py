"""Matrix completion as a transformer."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jisrc.core.observed import Observed, observe
from jisrc.core.streaming import BLOCK_NUMBERS
from jisrc.estimators.base import like, warn_of_winsorising
from jisrc.estimators.constraints import (
    COUNT,
    NOT_NEGATIVE,
    StrOptions,
)
from jisrc.estimators.convergence import IterativeEstimator
from jisrc.features.outliers import winsorise
from jisrc.features.scaling import Scaling, standard_scores
from jisrc.lowrank.choosing import FACTOR_METHODS, METHODS, choose
from jisrc.lowrank.entries import is_sparse, listed, to_observed
from jisrc.lowrank.fits import count_weights
from jisrc.lowrank.projection import fold_in, logistic


class MatrixCompletion(OneToOneFeatureMixin, TransformerMixin, IterativeEstimator):
    """Fill in missing entries from a fit of low rank: fit once, then transform any rows.

    `X` is dense with NaN for missing, or a SciPy sparse matrix whose stored entries are observed.

    Args:
        method: A name from `jisrc.lowrank.choosing.METHODS`, or "auto"; see `lowrank.complete`.
        rank: For the methods that have one, not counting the offsets. If None, it is chosen on
            held-out entries.
        alpha: The weight of the nuclear norm, or for "ppca" the noise's variance, likewise.
        noise: For "nuclear_norm", the norm that the misfit may have.
        side: For "als", features with a row for each column of `X`.
        scale: Whether to divide each column by its standard deviation. That is the default for a
            dense `X`, unless `alpha`, `noise` or `side` is given, the method is "one_bit", or `X`
            holds ratings: at most 11 distinct values, in under a quarter of its cells. "auto" fits
            those as it would their sparse matrix. A sparse `X` is scaled only if its columns'
            deviations differ tenfold, and its factors stay in its own units.
        offsets: Whether each column gets an offset, and with "als" and "scaled_gd" each row too. By
            default they do if that lowers the error on held-out entries.
        tol: The gap at which to stop. By default the method sets it.
        max_iter: The most steps.
        random_state: Of the entries that are held out.

    Attributes:
        embedding_, components_: The fit of the training rows is their product. The first `rank_`
            components are followed by one for the rows' offsets and one for the columns', if there
            are any. With `scale` the product is in scaled units, less the columns' offsets.
        rank_: The rank of the fit without its offsets. It is 0 if they alone predict as well.
        alpha_: The penalty in use, or 0.
        error_: The held-out root mean square error in scaled units, or NaN if none was measured.
        baseline_error_: The error of the columns' offsets alone, on the same entries.
        converged_: Whether the fit reached `tol`.
    """

    _parameter_constraints: ClassVar[dict] = {
        "method": [StrOptions({"auto", *METHODS})],
        "rank": [COUNT, None],
        "alpha": [NOT_NEGATIVE, None],
        "noise": [NOT_NEGATIVE, None],
        "side": ["array-like", None],
        "scale": ["boolean", None],
        "offsets": ["boolean", None],
        "tol": [NOT_NEGATIVE, None],
        "max_iter": [COUNT, None],
        "random_state": ["random_state"],
    }
    _types = (np.float64,)
    # An estimator that 0.2.0 pickled lacks these.
    offsets: bool | None = None
    prior_: Any = 0.0
    reach_: Any = np.inf
    units_: Any = 1.0
    typical_count_: float | None = None

    def __init__(
        self,
        method: str = "auto",
        *,
        rank: int | None = None,
        alpha: float | None = None,
        noise: float | None = None,
        side: Any = None,
        scale: bool | None = None,
        offsets: bool | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method, self.rank, self.alpha, self.noise, self.side = method, rank, alpha, noise, side
        self.scale, self.tol, self.max_iter, self.random_state = scale, tol, max_iter, random_state
        self.offsets = offsets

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
        scaled = self._scales(X)
        matrix, scaling = self._in_model_units(X, scaled)
        settings = {name: getattr(self, name) for name in ("rank", "alpha", "noise", "side", "tol")}
        settings["max_steps"], pooled = self.max_iter, not (scaled or np.ndim(self.units_))
        found = choose(matrix, self.method, settings, self.offsets, pooled, self._seed())
        fit, chosen, self.error_, self.baseline_error_ = found
        if scaled:
            centre = fit.offsets.centre + fit.offsets.columns
            scaling = scaling._replace(origin=scaling.undo(centre))
            fit = fit._replace(offsets=fit.offsets._replace(centre=0 * centre, columns=0 * centre))
            matrix = matrix - centre
        if not pooled:
            # A few entries may understate a column's spread, and a new one then looks huge. The
            # less exact the fit is, the less far a row is trusted beyond the training range.
            gain = self.baseline_error_ / self.error_ if self.error_ > 0 else np.inf
            ranges = np.fmax.reduce(abs(matrix)) if scaled else abs(matrix).max(0).toarray().ravel()
            self.reach_ = np.fmax(ranges, 3) * max(gain, 1)
        self.alpha_, self.rank_ = chosen.get("alpha", 0.0), len(fit.atoms)
        self.scaling_, self.typical_count_ = scaling, fit.typical_count
        self.embedding_, self.components_, self.prior_, self.penalty_ = fit.factors()
        self.components_ = self.components_ * self.units_
        self._note_status(fit)
        return self

    def _in_model_units(self, X: Any, scaled: bool) -> tuple[Any, Scaling]:
        """The matrix to fit, and its scaling. Whether to centre it is still to be chosen."""
        ones = np.ones(X.shape[1])
        scaling = _two_values(X) if self.method == "one_bit" else Scaling(0 * ones, ones, ones > 0)
        if is_sparse(X):
            if self.scale is None and self._lacks_units and (units := _mixed_units(X)) is not None:
                X, scaling, self.units_ = X.copy(), scaling._replace(spans=units), units
                X.data /= units[X.indices]
            return X, scaling
        if self.method == "auto" and self.noise is None and not scaled and _are_ratings(X):
            return listed(sparse.coo_array((X[X == X], np.nonzero(X == X)), X.shape)), scaling
        rows = observe(X, name="X")
        if scaled:
            warn_of_winsorising(rows, rows := winsorise(rows))
            # A constant column is left out, and keeps its constant.
            means, spreads, varies = standard_scores(rows)
            scaling = Scaling(means * ~varies, spreads, varies)
        return scaling.apply(rows, np.inf).fill(np.nan), scaling

    def _scales(self, X: Any) -> bool:
        possible = not (is_sparse(X) or self.method == "one_bit" or self.side is not None)
        if self.scale and not possible:
            raise ValueError("scale is for a dense matrix, without one_bit or side")
        if self.scale is not None:
            return self.scale
        return possible and self._lacks_units and not _are_ratings(X)

    @property
    def _lacks_units(self) -> bool:
        """Whether no setting is given in the units of `X`."""
        return self.alpha is None and self.noise is None and self.side is None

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
            scaled = self.scaling_.apply(rows, self.reach_)
            scaled = Observed(np.sign(scaled.values), scaled.mask) if signs else scaled
            fit = self._fit_rows(scaled)
            if signs and not keep:
                found[start : start + size] = (1 + np.tanh(fit / 2)) / 2
                continue
            fit = self.scaling_.undo(np.where(fit > 0, 1.0, -1.0) if signs else fit)
            found[start : start + size] = rows.fill(fit) if keep else fit
        return found

    def _fit_rows(self, rows: Observed) -> np.ndarray:
        """Fit each scaled row by ridge regression on the components whose codes are not fixed."""
        atoms, zero = self.components_ / self.units_, np.zeros(len(self.components_))
        centre, penalty = (self.prior_ + zero) @ atoms, self.penalty_ + zero
        atoms, penalty = atoms[penalty < np.inf], penalty[penalty < np.inf]
        if self.typical_count_ is not None:
            weights = count_weights(rows.mask.sum(axis=1), self.typical_count_)
            penalty = penalty * np.where(np.arange(len(atoms)) < self.rank_, weights, 1)
        loss = logistic if self.method == "one_bit" else None
        return centre + fold_in(atoms, rows, penalty, loss, centre) @ atoms


def _are_ratings(X: np.ndarray) -> bool:
    """Ratings share one scale, and their columns have too few entries to tell each its own."""
    values = X[X == X]
    return 4 * values.size < X.size and len(np.unique(values)) <= 11


def _mixed_units(X: Any) -> np.ndarray | None:
    """The standard deviations of a CSR matrix's columns, if they are too unlike for one unit.

    A column with few entries, or with one value, gets its root mean square instead.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(X.indices, values, X.shape[1]) / counts.clip(min=1)

    sizes, spreads = means(X.data**2) ** 0.5, means((X.data - means(X.data)[X.indices]) ** 2) ** 0.5
    known = (counts >= 5) & (spreads > 1e-12 * sizes)
    if not known.any() or spreads[known].max() < 10 * np.median(spreads[known]):
        return None
    return np.where(known, spreads, sizes + (sizes == 0))


def _two_values(X: np.ndarray) -> Scaling:
    """Map the two observed values to ±1."""
    seen, ones = np.unique(X[X == X]), np.ones(X.shape[1])
    if len(seen) != 2:
        raise ValueError(f"one_bit needs two distinct observed values, got {len(seen)}")
    return Scaling(seen.mean() * ones, np.ptp(seen) / 2 * ones, ones > 0)
