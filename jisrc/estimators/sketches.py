"""The SVD, CUR and Nyström's method as transformers. Holes in the training rows are completed."""

import functools
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.utils.validation import check_is_fitted

from jisrc import lowrank
from jisrc.core.observed import Observed, observe
from jisrc.estimators.base import RowReader
from jisrc.estimators.constraints import (
    COUNT,
    POSITIVE,
    StrOptions,
)
from jisrc.estimators.factors import FactorEstimator
from jisrc.lowrank.projection import Prior, fold_in
from jisrc.lowrank.sketching import SELECTIONS, fill_holes, filled

# A covariance from fills gets half the weight when about so many rows observe each pair of columns.
HALF_TRUSTED = 4


class ShrunkPrior(NamedTuple):
    """A prior from rows that had holes. Its fills keep `weight` of their distance from the mean."""

    prior: Prior
    weight: float

    def fill(self, samples: Observed) -> np.ndarray:
        means = self.prior.rows.mean(axis=0, dtype=float)
        return samples.fill(means + self.weight * (self.prior.fill(samples) - means))


def fill_and_learn_prior(X: np.ndarray, seed: int) -> tuple[np.ndarray, Prior | ShrunkPrior]:
    """`X` with its holes filled, and what will fill the holes of new rows.

    Fills vary less than data and agree too well with each other. So, as in multiple imputation, the
    prior is learned from copies of the rows in which each fill has noise as large as its error.
    """
    whole, error = fill_holes(X, seed=seed)
    if not error:
        return whole, Prior.of(whole)
    generator = np.random.default_rng(seed)
    some = generator.permutation(len(X))[:1024]
    rows = observe(X[some])
    share = rows.mask.mean()
    copies = max(min(2 * round(4 * (1 - share)), 1024 // len(some)), 1)
    noise = generator.normal(size=(-(-copies // 2), *rows.mask.shape))
    noise *= error * rows.centred().column_sizes() * ~rows.mask
    prior = Prior.of(np.vstack(list(whole[some] + np.vstack([noise, -noise])[:copies])))
    pairs = len(X) * share**2
    weight = pairs / (pairs + HALF_TRUSTED * error**2 * (1 - share**2))
    return whole, ShrunkPrior(prior, float(weight))


class Projection(FactorEstimator):
    """Codes by least squares on `components_`, after any holes are filled from `prior_`."""

    prior_: Prior | ShrunkPrior

    def _code(self, rows: Observed) -> np.ndarray:
        whole = Observed(self.prior_.fill(rows), np.broadcast_to(True, rows.mask.shape))
        return fold_in(self.components_, whole, 0)


class TruncatedSVD(Projection):
    """The nearest matrix of low rank. Like scikit-learn's, it does not centre the rows.

    Args:
        n_components: The rank.
        algorithm: "randomized" or "exact".
        n_iter: The steps of subspace iteration, for "randomized".
        random_state: Of the random vectors.

    Attributes:
        components_: Orthonormal rows.
        singular_values_: One for each component, from the largest to the smallest.
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_components": [COUNT],
        "algorithm": [StrOptions({"randomized", "exact"})],
        "n_iter": [COUNT],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.algorithm = n_components, algorithm
        self.n_iter, self.random_state = n_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components."""
        X, self.prior_ = fill_and_learn_prior(self._read(X, fitting=True), self._seed())
        rank = self.n_components
        if self.algorithm == "exact":
            low = lowrank.truncated_svd(X, rank=rank)
        else:
            low = lowrank.randomized_svd(X, rank=rank, steps=self.n_iter, seed=self._seed())
        self.singular_values_, self.components_ = low.values, low.right
        return self


class CUR(Projection):
    """X ≈ C U R, from a few of its own columns C and rows R. With no `n_rows`, R has as many.

    `transform` gives the codes on R. For CX alone, see `lowrank.cx`.

    Args:
        n_components: How many columns, or all if there are fewer.
        n_rows: How many rows.
        selection: "pivoted" (greedy and deterministic), "leverage" or "uniform".
        random_state: Of the random selections.

    Attributes:
        columns_, rows_: The positions of those that were chosen, best first if pivoted.
        C_, U_, R_: The three factors. `components_` is `R_`.
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_components": [COUNT],
        "n_rows": [COUNT, None],
        "selection": [StrOptions(set(SELECTIONS))],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        n_rows: int | None = None,
        selection: str = "pivoted",
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.n_rows = n_components, n_rows
        self.selection, self.random_state = selection, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the columns and rows."""
        X, self.prior_ = fill_and_learn_prior(self._read(X, fitting=True), self._seed())
        counts: Any = {"n_columns": self.n_components, "n_rows": self.n_rows or self.n_components}
        found = lowrank.cur(X, selection=self.selection, seed=self._seed(), **counts)
        self.rows_, self.columns_, self.C_, self.U_, self.R_ = found
        self.components_ = self.R_
        return self


class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RowReader):
    """Features whose inner products approximate a kernel, from its values at a few landmarks.

    Args:
        kernel: "rbf", another name that scikit-learn's `pairwise_kernels` has, or a function of two
            rows. It must be positive semi-definite.
        gamma: The kernel's; by default one over the features.
        coef0, degree, kernel_params: For other kernels.
        n_components: How many landmarks, or all rows if there are fewer.
        selection: "uniform", "leverage", or "pivoted", which is slower and more accurate.
        rank: Keep only so many features, by a randomised SVD. For many landmarks.
        optimal: Whether to fit the core to the whole kernel matrix, which costs all its entries.
        random_state: Of the landmarks.

    Attributes:
        components_: The landmarks.
        component_indices_: Their positions among the training rows.
    """

    _parameter_constraints: ClassVar[dict] = {
        "kernel": [StrOptions(set(PAIRWISE_KERNEL_FUNCTIONS)), callable],
        "gamma": [POSITIVE, None],
        "coef0": [Real, None],
        "degree": [POSITIVE, None],
        "kernel_params": [dict, None],
        "n_components": [COUNT],
        "selection": [StrOptions(set(SELECTIONS))],
        "rank": [COUNT, None],
        "optimal": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict | None = None,
        n_components: int = 100,
        selection: str = "uniform",
        rank: int | None = None,
        optimal: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.gamma, self.coef0, self.degree = kernel, gamma, coef0, degree
        self.kernel_params, self.n_components, self.selection = (
            kernel_params,
            n_components,
            selection,
        )
        self.rank, self.optimal, self.random_state = rank, optimal, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _kernel(self) -> Any:
        given = {name: getattr(self, name) for name in ("gamma", "coef0", "degree")}
        given = {name: value for name, value in given.items() if value is not None}
        given |= self.kernel_params or {}
        if self.kernel == "rbf":
            return lowrank.rbf(given.get("gamma", 1 / self.n_features_in_))
        return functools.partial(pairwise_kernels, metric=self.kernel, filter_params=True, **given)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the landmarks."""
        X = filled(self._read(X, fitting=True), seed=self._seed())
        options: Any = {name: getattr(self, name) for name in ("selection", "rank", "optimal")}
        self.landmarks_ = lowrank.nystroem(
            X, self._kernel, n_landmarks=self.n_components, seed=self._seed(), **options
        )
        # Fills that are drawn toward the mean would make all rows look nearer than they are.
        self.prior_, self._n_features_out = Prior.of(X), self.landmarks_.mapping.shape[1]
        self.component_indices_, self.components_ = self.landmarks_[:2]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The features of each row. Holes are first filled with their Gaussian mean."""
        check_is_fitted(self)
        X = self._read(X)
        X = X if np.isfinite(X.sum()) else self.prior_.fill(observe(X, name="X")).astype(X.dtype)
        return self.landmarks_.features(self._kernel, X)
