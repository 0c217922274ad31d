"""Matrix completion as a transformer."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from jisrc.core.observed import Observed, observe
from jisrc.core.streaming import BLOCK_NUMBERS
from jisrc.estimators.base import like, warn_of_winsorising
from jisrc.estimators.constraints import COUNT, NOT_NEGATIVE, parameter
from jisrc.estimators.factors import ComponentTransformer, RandomState, documented
from jisrc.features.outliers import winsorise
from jisrc.features.scaling import Scaling, standard_scores
from jisrc.lowrank.choosing import choose
from jisrc.lowrank.completion.entries import Matrix, is_sparse, to_csr, to_observed
from jisrc.lowrank.completion.fits import count_weights
from jisrc.lowrank.completion.models import FACTOR_METHODS, METHODS
from jisrc.lowrank.parameters import Data
from jisrc.lowrank.projection import fold_in, logistic

# These are rules of thumb. Ratings have at most so many values, in under this fraction of cells.
MOST_STARS, RATED_FRACTION = 11, 0.25
# Sparse columns are in mixed units if one deviates so many times as much as the median one. Only
# columns with so many entries count.
MIXED_RATIO, FEWEST_ENTRIES = 10, 5


@documented
@dataclass(eq=False, repr=False)
class MatrixCompletion(OneToOneFeatureMixin, ComponentTransformer):
    """Fill missing entries from a fit of low rank: fit once, then transform any rows.

    `X` is dense with NaN for each missing entry, or a SciPy sparse matrix that stores just the
    observed entries. A rank or penalty that is not given is chosen on held-out entries.

    Parameters
    ----------
    method : str, default="auto"
        A name from `jisrc.lowrank.choosing.METHODS`: "soft_impute", "ppca", "als", "scaled_gd",
        "svp", "truncated_nuclear_norm", "nuclear_norm", "svt" or "one_bit". "auto" takes "als" for
        a sparse `X` or a given `rank`, "ppca" for a table of up to 32 columns, and otherwise
        "soft_impute". `jisrc.lowrank.complete` has the whole rule.
    rank : int, default=None
        The rank without the offsets, for the methods that have one. By default it is chosen.
    alpha : float, default=None
        The weight of the nuclear norm, or for "ppca" the noise's variance. By default it is chosen.
    noise : float, default=None
        For "nuclear_norm", the Frobenius norm that the misfit may have. By default it is zero.
    side : array of shape (n_features, n_side_features), default=None
        For "als", features that describe the columns of `X`.
    scale : bool, default=None
        Whether to divide each column by its standard deviation. That is the default for a dense
        `X`, unless `alpha`, `noise` or `side` is given, the method is "one_bit", or `X` holds
        ratings: at most 11 distinct values, in under a quarter of its cells. "auto" fits those as
        it would their sparse matrix. A sparse `X` is scaled only if its columns' deviations differ
        tenfold, and its factors stay in its own units.
    offsets : bool, default=None
        Whether each column gets an offset, and with "als" and "scaled_gd" each row too. By default
        they do if that lowers the error on held-out entries.
    tol : float, default=None
        The relative change in a step ("als", "scaled_gd", "ppca") or the relative residual (all
        other methods) at which to stop. By default it follows the method and the held-out error.
    max_iter : int, default=None
        The most steps in the final fit. By default the method sets it.
    $random_state

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
        The codes of the training rows. Their fit is `embedding_ @ components_`. If the columns of a
        dense `X` were scaled, that product is in scaled units, less the columns' offsets.
    components_ : array of shape (n_components, n_features)
        The first `rank_` components are followed by one for the rows' offsets and one for the
        columns', if there are any.
    rank_ : int
        The rank of the fit without its offsets. It is 0 if they alone predict as well.
    alpha_ : float
        The penalty that was used, or 0.
    error_ : float
        The held-out root mean square error in scaled units, or NaN if none was measured.
    baseline_error_ : float
        The error of the columns' offsets alone, on the same entries.
    n_iter_ : int
        The number of steps in the final fit, without those of the trials on held-out entries. It is
        0 if the offsets alone are the answer.
    $converged
    $features_in

    References
    ----------
    Mazumder, Hastie and Tibshirani (2010); Tipping and Bishop (1999); Koren, Bell and Volinsky
    (2009).

    Examples
    --------
    $planted
    >>> from jisrc.estimators import MatrixCompletion
    >>> np.allclose(MatrixCompletion().fit_transform(matrix), truth, atol=0.01)
    True
    """

    method: str = parameter("auto", {"auto", *METHODS})
    _: KW_ONLY
    rank: int | None = parameter(None, COUNT)
    alpha: float | None = parameter(None, NOT_NEGATIVE)
    noise: float | None = parameter(None, NOT_NEGATIVE)
    side: Data | None = parameter(None, "array-like")
    scale: bool | None = parameter(None, "boolean")
    offsets: bool | None = parameter(None, "boolean")
    tol: float | None = parameter(None, NOT_NEGATIVE)
    max_iter: int | None = parameter(None, COUNT)
    random_state: RandomState = parameter(0, "random_state")
    units_: float | np.ndarray = field(init=False)

    _types = (np.float64,)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.method in ("auto", *FACTOR_METHODS)
        return tags

    def _matrix(self, X: Data, fitting: bool = False) -> Matrix:
        # Converting a sparse matrix would add up entries that it stores twice.
        X = to_csr(X) if is_sparse(X) and X.ndim == 2 else X
        return self._read(X, fitting=fitting, accept_sparse=get_tags(self).input_tags.sparse)

    @documented
    def fit(self, X: Data, y: object = None) -> Self:
        """Choose the settings that are not given, and find the factors.

        Parameters
        ----------
        X : array, DataFrame or SciPy sparse matrix of shape (n_samples, n_features)
            A dense `X` has NaN for each missing entry, and a sparse one stores the observed ones.
        $unused_y

        Returns
        -------
        self
            The fitted estimator.
        """
        given = self._matrix(X, fitting=True)
        scaled, self.units_, self.reach_ = self._scales(given), 1.0, np.inf
        matrix, scaling = self._in_model_units(given, scaled)
        settings = self._given("rank", "alpha", "noise", "side", "tol")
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
            sizes = abs(matrix)
            ranges = sizes.max(0).toarray().ravel() if is_sparse(sizes) else np.fmax.reduce(sizes)
            self.reach_ = np.fmax(ranges, 3) * max(gain, 1)
        self.alpha_, self.rank_ = chosen.get("alpha", 0.0), len(fit.atoms)
        self.scaling_, self.typical_count_ = scaling, fit.typical_count
        self.embedding_, self.components_, self.prior_, self.penalty_ = fit.factors()
        self.components_ = self.components_ * self.units_
        self._note_status(fit.status)
        return self

    def _in_model_units(self, X: Matrix, scaled: bool) -> tuple[Matrix, Scaling]:
        """The matrix to fit, and its scaling. Whether to centre it is still to be chosen."""
        ones = np.ones(X.shape[1])
        scaling = _two_values(X) if self.method == "one_bit" else Scaling(0 * ones, ones, ones > 0)
        if is_sparse(X):
            if self.scale is None and self._lacks_units and (units := _mixed_units(X)) is not None:
                X, scaling, self.units_ = X.copy(), scaling._replace(spans=units), units
                X.data /= units[X.indices]
            return X, scaling
        if self.method == "auto" and self.noise is None and not scaled and _are_ratings(X):
            return to_csr(sparse.coo_array((X[X == X], np.nonzero(X == X)), X.shape)), scaling
        rows = observe(X, name="X")
        if scaled:
            warn_of_winsorising(rows, rows := winsorise(rows))
            # A constant column is left out, and keeps its constant.
            means, spreads, varies = standard_scores(rows)
            scaling = Scaling(means * ~varies, spreads, varies)
        return scaling.apply(rows, np.inf).fill(np.nan), scaling

    def _scales(self, X: Matrix) -> bool:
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

    def transform(self, X: Data) -> np.ndarray:
        """Fill the missing entries of each row, by ridge regression on the components.

        Parameters
        ----------
        X : array, DataFrame or SciPy sparse matrix of shape (n_samples, n_features)
            A dense `X` has NaN for each missing entry, and a sparse one stores the observed ones.

        Returns
        -------
        array of shape (n_samples, n_features)
            `X`, dense, with its holes filled and its observed entries exactly as they were. For
            "one_bit" a hole gets the likelier of the two values.
        """
        return self._estimate(X, keep_observed=True)

    def reconstruct(self, X: Data) -> Data:
        """Give the fit of each row at all its entries, the observed ones included.

        Parameters
        ----------
        X : array, DataFrame or SciPy sparse matrix of shape (n_samples, n_features)
            A dense `X` has NaN for each missing entry, and a sparse one stores the observed ones.

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            The fit. For "one_bit" it is the probability of the higher value.
        """
        return like(X, self._estimate(X, keep_observed=False))

    def _estimate(self, X: Data, keep_observed: bool) -> np.ndarray:
        check_is_fitted(self)
        matrix, signs = self._matrix(X), self.method == "one_bit"
        found, size = np.empty(matrix.shape), max(BLOCK_NUMBERS // matrix.shape[1], 1)
        for start in range(0, len(found), size):
            rows = to_observed(matrix[start : start + size])
            scaled = self.scaling_.apply(rows, self.reach_)
            scaled = Observed(np.sign(scaled.values), scaled.mask) if signs else scaled
            fit = self._fit_rows(scaled)
            if signs and not keep_observed:
                found[start : start + size] = (1 + np.tanh(fit / 2)) / 2
                continue
            fit = self.scaling_.undo(np.where(fit > 0, 1.0, -1.0) if signs else fit)
            found[start : start + size] = rows.fill(fit) if keep_observed else fit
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
    return values.size < RATED_FRACTION * X.size and len(np.unique(values)) <= MOST_STARS


def _mixed_units(X: sparse.csr_array) -> np.ndarray | None:
    """The standard deviations of a CSR matrix's columns, if they are too unlike for one unit.

    A column with few entries, or with one value, gets its root mean square instead.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(X.indices, values, X.shape[1]) / counts.clip(min=1)

    sizes, spreads = means(X.data**2) ** 0.5, means((X.data - means(X.data)[X.indices]) ** 2) ** 0.5
    known = (counts >= FEWEST_ENTRIES) & (spreads > 1e-12 * sizes)
    if not known.any() or spreads[known].max() < MIXED_RATIO * np.median(spreads[known]):
        return None
    return np.where(known, spreads, sizes + (sizes == 0))


def _two_values(X: np.ndarray) -> Scaling:
    """Map the two observed values to ±1."""
    seen, ones = np.unique(X[X == X]), np.ones(X.shape[1])
    if len(seen) != 2:
        raise ValueError(f"one_bit needs two distinct observed values, got {len(seen)}")
    return Scaling(seen.mean() * ones, np.ptp(seen) / 2 * ones, ones > 0)
