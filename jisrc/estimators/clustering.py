"""Subspace clustering."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from jisrc.core.observed import Observed
from jisrc.dictionary.atoms import unit_rows
from jisrc.estimators.coder import warn_of_failures
from jisrc.estimators.constraints import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    StrOptions,
)
from jisrc.estimators.convergence import IterativeEstimator
from jisrc.lowrank import low_rank_representation, sparse_representation
from jisrc.lowrank.sketching import filled

MOST_ROWS = 10_000
# A sparse code links its row to so many others. Its small entries cross between the clusters.
LINKS = 4


class LowRankClustering(ClusterMixin, IterativeEstimator):
    """Cluster rows that lie near subspaces through the origin, by writing each through the others.

    Rows are scaled to unit norm. Holes are completed in the rows that serve as atoms, and have no
    part in the fit. Time grows with the cube of the rows, which are limited to 10,000.

    Args:
        n_clusters: How many subspaces.
        method: "lrr" for the representation of least nuclear norm, with whole rows as outliers, or
            "ssc" for sparse codes.
        alpha: For "lrr" the weight of the errors, by default 1. For "ssc" the penalty as a share of
            the one that gives a zero code, by default 0.02.
        tol: The gap at which to stop.
        max_iter: The most steps.
        random_state: Of k-means on the spectral embedding.

    Attributes:
        labels_: Each row's cluster.
        representation_: rows ≈ representation_ @ rows, at unit norm.
        affinity_matrix_: What was cut into clusters.
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_clusters": [COUNT],
        "method": [StrOptions({"lrr", "ssc"})],
        "alpha": [POSITIVE, None],
        "tol": [NOT_NEGATIVE],
        "max_iter": [COUNT],
        "random_state": ["random_state"],
    }
    _types = (np.float64,)

    def __init__(
        self,
        n_clusters: int = 8,
        method: str = "lrr",
        *,
        alpha: float | None = None,
        tol: float = 1e-4,
        max_iter: int = 5000,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters, self.method, self.alpha = n_clusters, method, alpha
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of `X`."""
        rows, seed = self._rows(X, fitting=True), self._seed()
        if not self.n_clusters <= len(rows.mask) <= MOST_ROWS:
            raise ValueError(f"n_samples={len(rows.mask)} must be from n_clusters to {MOST_ROWS:,}")
        atoms = unit_rows(filled(*rows, seed) / rows.typical_size())
        rows = Observed(rows.restrict(atoms), rows.mask)
        options: dict[str, Any] = {"atoms": atoms, "tol": self.tol, "max_steps": self.max_iter}
        options |= {"alpha": self.alpha} if self.alpha else {}
        if self.method == "lrr":
            low = low_rank_representation(*rows, **options)
            self._note_status(low)
            directions = unit_rows(low.left * low.values**0.5)
            self.representation_, self.affinity_matrix_ = (
                low.matrix,
                (directions @ directions.T) ** 4,
            )
        else:
            found = sparse_representation(*rows, **options)
            self.representation_, self.n_iter_ = (
                warn_of_failures(found),
                int(found.steps.max(initial=1)),
            )
            sizes = np.abs(found.codes)
            sizes *= sizes >= np.sort(sizes)[:, -LINKS:][:, :1]
            sizes /= sizes.max(axis=1, keepdims=True).clip(min=1e-300)
            self.affinity_matrix_ = sizes + sizes.T
        self.labels_ = self._cut(self.affinity_matrix_, seed)
        return self

    def _cut(self, affinity: np.ndarray, seed: int) -> np.ndarray:
        """Ng, Jordan and Weiss (2002). Unlike scikit-learn's, it expects a graph in pieces."""
        roots, count = np.sqrt(affinity.sum(axis=1).clip(min=1e-300)), len(affinity)
        wanted = count - self.n_clusters, count - 1
        vectors = eigh(affinity / roots / roots[:, None], subset_by_index=wanted)[1]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return KMeans(self.n_clusters, n_init=20, random_state=seed).fit_predict(
                unit_rows(vectors)
            )
