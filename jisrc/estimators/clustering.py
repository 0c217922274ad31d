"""Subspace clustering."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from jisrc.core.observed import Observed
from jisrc.dictionary.atoms import unit_rows
from jisrc.estimators.coder import warn_of_failures
from jisrc.estimators.constraints import COUNT, NOT_NEGATIVE, POSITIVE, parameter
from jisrc.estimators.factors import IterativeEstimator, RandomState, documented
from jisrc.lowrank import low_rank_representation, sparse_representation
from jisrc.lowrank.parameters import Data
from jisrc.lowrank.sketching.filling import fill_holes

# A square matrix of this side takes 800 MB, and the fit holds several.
MOST_ROWS = 10_000
# These are rules of thumb. A sparse code links its row to so many others, as its small entries
# cross between the clusters. The cosines of a low-rank representation are raised to this power.
LINKS, POWER = 4, 4


@documented
@dataclass(eq=False, repr=False)
class LowRankClustering(ClusterMixin, IterativeEstimator):
    """Cluster rows that lie near subspaces through the origin, by writing each through the others.

    The rows are scaled to unit norm, and each is written as a combination of the others. The
    coefficients make a graph, which spectral clustering cuts. Holes are filled in the rows that
    serve as atoms, and have no part in the loss. The time grows with the cube of the number of
    rows, which is limited to 10,000.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of subspaces.
    method : {"lrr", "ssc"}, default="lrr"
        "lrr" is low-rank representation, which treats whole rows as outliers. "ssc" is sparse
        subspace clustering, which gives each row a Lasso code.
    alpha : float, default=None
        For "lrr", the weight of the errors, by default 1. For "ssc", the L1 penalty as a fraction
        of the one that gives a zero code, by default 0.02.
    tol : float, default=1e-4
        The relative residual of ADMM ("lrr") or duality gap ("ssc") at which to stop.
    max_iter : int, default=5000
        The most steps to take, which for "ssc" holds for each row.
    $random_state

    Attributes
    ----------
    labels_ : integer array of shape (n_samples,)
        Each row's cluster.
    representation_ : array of shape (n_samples, n_samples)
        The coefficients for which rows ≈ representation_ @ rows, with the rows at unit norm.
    affinity_matrix_ : array of shape (n_samples, n_samples)
        The weights of the graph that was cut into clusters.
    n_iter_ : int
        The number of steps that were taken, which for "ssc" is that of the slowest row.
    $converged
    $features_in

    References
    ----------
    Liu, Lin and Yu (2010); Elhamifar and Vidal (2013); for the cut, Ng, Jordan and Weiss (2002).

    Examples
    --------
    $subspaces
    >>> from jisrc.estimators import LowRankClustering
    >>> labels = LowRankClustering(3).fit_predict(rows)
    >>> sorted(np.unique(group).tolist() for group in labels.reshape(3, 30))
    [[0], [1], [2]]
    """

    n_clusters: int = parameter(8, COUNT)
    method: str = parameter("lrr", {"lrr", "ssc"})
    _: KW_ONLY
    alpha: float | None = parameter(None, POSITIVE)
    tol: float = parameter(1e-4, NOT_NEGATIVE)
    max_iter: int = parameter(5000, COUNT)
    random_state: RandomState = parameter(0, "random_state")

    _types = (np.float64,)

    @documented
    def fit(self, X: Data, y: object = None) -> Self:
        """Find the clusters of the rows.

        $fit
        """
        rows, seed = self._rows(X, fitting=True), self._seed()
        if not self.n_clusters <= len(rows.mask) <= MOST_ROWS:
            raise ValueError(f"n_samples={len(rows.mask)} must be from n_clusters to {MOST_ROWS:,}")
        atoms = unit_rows(fill_holes(*rows, seed).rows / rows.typical_size())
        rows = Observed(rows.restrict(atoms), rows.mask)
        options: dict[str, Any] = {"atoms": atoms, "tol": self.tol, "max_steps": self.max_iter}
        options |= {"alpha": self.alpha} if self.alpha else {}
        if self.method == "lrr":
            low = low_rank_representation(*rows, **options)
            self._note_status(low)
            directions = unit_rows(low.left * low.values**0.5)
            self.representation_ = low.matrix
            self.affinity_matrix_ = np.inner(directions, directions) ** POWER
        else:
            found = sparse_representation(*rows, **options)
            self.representation_ = warn_of_failures(found)
            self.n_iter_, self.converged_ = int(found.steps.max()), bool(found.converged.all())
            sizes = np.abs(found.codes)
            sizes *= sizes >= np.sort(sizes)[:, -LINKS:][:, :1]
            sizes /= sizes.max(axis=1, keepdims=True).clip(min=1e-300)
            self.affinity_matrix_ = sizes + sizes.T
        self.labels_ = self._cut(self.affinity_matrix_, seed)
        return self

    def _cut(self, affinity: np.ndarray, seed: int) -> np.ndarray:
        """Spectral clustering, which unlike scikit-learn's expects a graph that is in pieces."""
        roots, count = np.sqrt(affinity.sum(axis=1).clip(min=1e-300)), len(affinity)
        wanted = count - self.n_clusters, count - 1
        vectors = eigh(affinity / roots / roots[:, None], subset_by_index=wanted)[1]
        k_means = KMeans(self.n_clusters, n_init=20, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return k_means.fit_predict(unit_rows(vectors))
