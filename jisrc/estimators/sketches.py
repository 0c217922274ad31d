"""The SVD, CUR and Nyström's method as transformers. Holes in the training rows are completed."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jisrc import lowrank
from jisrc.core.observed import Observed, observe
from jisrc.estimators.constraints import COUNT, POSITIVE, parameter
from jisrc.estimators.factors import ComponentTransformer, FactorEstimator, RandomState, documented
from jisrc.lowrank.parameters import Data
from jisrc.lowrank.projection import Prior, fold_in
from jisrc.lowrank.sketching.filling import fill_and_learn_prior, fill_holes
from jisrc.lowrank.sketching.nystroem import Kernel
from jisrc.lowrank.sketching.selection import SELECTIONS


class Projection(FactorEstimator):
    """An estimator that codes by least squares on `components_` once `prior_` fills the holes."""

    prior_: Prior

    def _code(self, rows: Observed) -> np.ndarray:
        filled_rows = Observed(self.prior_.fill(rows), np.broadcast_to(True, rows.mask.shape))
        return fold_in(self.components_, filled_rows, 0)


@documented
@dataclass(eq=False, repr=False)
class TruncatedSVD(Projection):
    """Reduce rows, which may have holes, to their leading singular directions.

    Like scikit-learn's, it does not centre the rows. Holes in the training rows are filled by
    matrix completion, and those of later rows from a Gaussian model of the training rows.

    Parameters
    ----------
    n_components : int, default=2
        The number of directions to keep.
    algorithm : {"randomized", "exact"}, default="randomized"
        Whether to use subspace iteration from random vectors, or a full SVD.
    n_iter : int, default=5
        For "randomized", the number of steps of subspace iteration.
    $random_state

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The leading right singular vectors, as orthonormal rows.
    singular_values_ : array of shape (n_components,)
        The singular value of each component, from the largest to the smallest.
    $features_in

    References
    ----------
    Eckart and Young (1936); Halko, Martinsson and Tropp (2011).

    Examples
    --------
    $planted
    >>> from jisrc.estimators import TruncatedSVD
    >>> model = TruncatedSVD(3).fit(matrix)
    >>> np.allclose(model.singular_values_, np.linalg.svdvals(truth)[:3], rtol=0.01)
    True
    """

    n_components: int = parameter(2, COUNT)
    _: KW_ONLY
    algorithm: str = parameter("randomized", {"randomized", "exact"})
    n_iter: int = parameter(5, COUNT)
    random_state: RandomState = parameter(0, "random_state")

    @documented
    def fit(self, X: Data, y: object = None) -> Self:
        """Find the components.

        $fit
        """
        X, self.prior_ = fill_and_learn_prior(self._read(X, fitting=True), self._seed())
        rank = self.n_components
        if self.algorithm == "exact":
            low = lowrank.truncated_svd(X, rank=rank)
        else:
            low = lowrank.randomized_svd(X, rank=rank, steps=self.n_iter, seed=self._seed())
        self.singular_values_, self.components_ = low.values, np.asarray(low.right)
        return self


@documented
@dataclass(eq=False, repr=False)
class CUR(Projection):
    """Approximate a matrix as C U R, from a few of its own columns C and rows R.

    `transform` gives rows their codes on R. Holes are filled as in `TruncatedSVD`. For columns
    alone, see `jisrc.lowrank.cx`.

    Parameters
    ----------
    n_components : int, default=10
        The number of columns to choose. All are chosen if there are fewer.
    n_rows : int, default=None
        The number of rows to choose. By default it is `n_components`.
    $selection
    $random_state

    Attributes
    ----------
    columns_ : integer array of shape (n_components,)
        The positions of the chosen columns, in the order in which they were chosen.
    rows_ : integer array of shape (n_rows,)
        The positions of the chosen rows, likewise.
    C_ : array of shape (n_samples, n_components)
        The chosen columns.
    U_ : array of shape (n_components, n_rows)
        The core with which the product fits the training rows best.
    R_, components_ : array of shape (n_rows, n_features)
        The chosen rows.
    $features_in

    References
    ----------
    Mahoney and Drineas (2009); for "pivoted", Farahat, Ghodsi and Kamel (2011).

    Examples
    --------
    $planted
    >>> from jisrc.estimators import CUR
    >>> model = CUR(3).fit(matrix)
    >>> model.columns_.shape, np.allclose(model.C_ @ model.U_ @ model.R_, truth, atol=0.01)
    ((3,), True)
    """

    n_components: int = parameter(10, COUNT)
    _: KW_ONLY
    n_rows: int | None = parameter(None, COUNT)
    selection: str = parameter("pivoted", {*SELECTIONS})
    random_state: RandomState = parameter(0, "random_state")

    @documented
    def fit(self, X: Data, y: object = None) -> Self:
        """Choose the columns and rows, and fit the core.

        $fit
        """
        X, self.prior_ = fill_and_learn_prior(self._read(X, fitting=True), self._seed())
        counts = {"n_columns": self.n_components, "n_rows": self.n_rows or self.n_components}
        found = lowrank.cur(X, None, selection=self.selection, seed=self._seed(), **counts)
        self.rows_, self.columns_, self.C_, self.U_, self.R_ = found
        self.components_ = self.R_
        return self


@documented
@dataclass(eq=False, repr=False)
class Nystroem(ClassNamePrefixFeaturesOutMixin, ComponentTransformer):
    """Give rows features whose inner products approximate a kernel, from a few landmark rows.

    Holes get their conditional means under a Gaussian model of the training rows, in `fit` and in
    `transform` alike. That model is learned after matrix completion.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        A name that scikit-learn's `pairwise_kernels` has, or a function of two rows. The kernel
        must be positive semi-definite.
    gamma : float, default=None
        The kernel's parameter of that name. By default it is one over the number of features.
    coef0 : float, default=None
        The constant of the polynomial and sigmoid kernels. By default it is 1.
    degree : float, default=None
        The degree of the polynomial kernel. By default it is 3.
    kernel_params : dict, default=None
        Further keywords for the kernel.
    n_components : int, default=100
        The number of landmarks. All rows are taken if there are fewer.
    selection : {"uniform", "leverage", "pivoted"}, default="uniform"
        Whether the landmarks are drawn with equal chances, drawn by their leverage scores, or
        chosen greedily. The last is the slowest and the most accurate.
    rank : int, default=None
        The number of features to keep, which pays with many landmarks. By default there is one for
        each landmark.
    optimal : bool, default=False
        Whether to fit the features to the whole kernel matrix, and not just to its block at the
        landmarks. That is more accurate, and evaluates the kernel at all pairs of training rows.
    $random_state

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The landmarks, with their holes filled.
    component_indices_ : integer array of shape (n_components,)
        The positions of the landmarks among the training rows.
    $features_in

    References
    ----------
    Williams and Seeger (2001).

    Examples
    --------
    $planted
    >>> from sklearn.metrics.pairwise import rbf_kernel
    >>> from jisrc.estimators import Nystroem
    >>> features = Nystroem(n_components=30).fit_transform(matrix)
    >>> features.shape, np.allclose(features @ features.T, rbf_kernel(truth), atol=0.01)
    ((90, 30), True)
    """

    kernel: str | Callable = parameter("rbf", {*PAIRWISE_KERNEL_FUNCTIONS}, callable)
    _: KW_ONLY
    gamma: float | None = parameter(None, POSITIVE)
    coef0: float | None = parameter(None, Real)
    degree: float | None = parameter(None, POSITIVE)
    kernel_params: dict | None = parameter(None, dict)
    n_components: int = parameter(100, COUNT)
    selection: str = parameter("uniform", {*SELECTIONS})
    rank: int | None = parameter(None, COUNT)
    optimal: bool = parameter(False, "boolean")
    random_state: RandomState = parameter(0, "random_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _kernel(self) -> Kernel:
        given = self._given("gamma", "coef0", "degree") | (self.kernel_params or {})
        if self.kernel == "rbf":
            return lowrank.rbf(given.get("gamma", 1 / self.n_features_in_))
        return functools.partial(pairwise_kernels, metric=self.kernel, filter_params=True, **given)

    @documented
    def fit(self, X: Data, y: object = None) -> Self:
        """Choose the landmarks.

        $fit
        """
        rows = self._read(X, fitting=True)
        # A prior that was shrunk towards the means would make all rows look nearer than they are.
        self.prior_ = Prior.of(fill_holes(rows, seed=self._seed()).rows)
        options = self._given("selection", "rank", "optimal")
        options |= {"n_landmarks": self.n_components, "seed": self._seed()}
        self.landmarks_ = lowrank.nystroem(self._filled(rows), self._kernel, **options)
        self.component_indices_, self.components_, mapping = self.landmarks_
        self._n_features_out = mapping.shape[1]
        return self

    @documented
    def transform(self, X: Data) -> np.ndarray:
        """Give each row its features.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_samples, n_components), or (n_samples, rank) if that is given
            The features, whose inner products approximate the kernel.
        """
        check_is_fitted(self)
        return self.landmarks_.features(self._kernel, self._filled(self._read(X)))

    def _filled(self, X: np.ndarray) -> np.ndarray:
        return X if np.isfinite(X.sum()) else self.prior_.fill(observe(X, name="X")).astype(X.dtype)
