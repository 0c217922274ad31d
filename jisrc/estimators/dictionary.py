"""A dictionary that is learned from incomplete rows."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from jisrc.core.observed import Observed
from jisrc.dictionary import Learner, ksvd, online_learning, sparse_pca
from jisrc.dictionary.atoms import unit_rows
from jisrc.dictionary.moments import Moments
from jisrc.dictionary.shrinkage import held_out_fit, shrunk_fit
from jisrc.estimators.coder import warn_of_failures
from jisrc.estimators.constraints import COUNT, POSITIVE, parameter
from jisrc.estimators.factors import FactorEstimator
from jisrc.estimators.parameters import documented
from jisrc.lowrank.projection import fold_in
from jisrc.recovery import lasso, omp
from jisrc.recovery.supports import default_sparsity

# The constants here are rules of thumb.
# `complete` codes with this fraction of the training penalty, which would shrink the filled values.
COMPLETION_PENALTY = 0.1
# The ridge penalty of the codes on sparse principal components.
SPARSE_PCA_RIDGE = 0.01


@documented
@dataclass(eq=False, repr=False)
class DictionaryLearning(FactorEstimator):
    """Learn atoms from rows with missing entries, and code rows on them.

    A code from few observed entries can be far wrong at the hidden ones. So `complete` also codes
    each row four more times, each time with a quarter of its observed entries held out. The worse
    those are predicted, the nearer its fills are to the means of the training columns.
    `inverse_transform(transform(X))` gives the fit without that shrinkage.

    Parameters
    ----------
    n_components : int, default=None
        The number of atoms. By default there are as many as features.
    method : {"online", "nonnegative", "ksvd", "sparse_pca"}, default="online"
        "online" lowers the Lasso's objective on batches of rows, and "nonnegative" does so with no
        negative code or atom. "ksvd" learns atoms for codes with `n_nonzero_coefs` non-zeros.
        "sparse_pca" learns atoms that are sparse themselves, and gives ridge codes.
    alpha : float, default=None
        The weight of the L1 penalty, which "ksvd" does not use. By default it follows the size of
        the data, as in `jisrc.dictionary.online_learning` and `sparse_pca`.
    n_nonzero_coefs : int, default=None
        The number of atoms in a code for "ksvd", by default a tenth of the features. If it is given
        with "online", `transform` uses `omp` in place of the Lasso.
    max_iter : int, default=None
        The number of batches for "online" and "nonnegative", by default 1000, or of passes for
        "ksvd", by default 40. "sparse_pca" stops when its objective settles, or after this many
        passes, by default 2000.
    batch_size : int, default=512
        The most rows in a batch, for "online" and "nonnegative".
    $random_state

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The atoms, as rows of unit norm.
    alpha_ : float
        The weight of the penalty. Only "online" and "nonnegative" set it.
    mean_ : array of shape (n_features,)
        What is subtracted from each row before it is coded. It is zero except for "sparse_pca".
    moments_ : Moments or None
        The `means` and `deviations` of the training columns, which `complete` uses. It is None in
        a model of release 0.2.0, whose fills are not shrunk.
    learner_ : Learner
        The state from which `partial_fit` goes on. Only "online" and "nonnegative" set it.
    n_iter_ : int
        The number of batches or passes that the atoms have learned from, over all calls of
        `partial_fit`.
    converged_ : bool
        Whether the objective settled within `max_iter`. Only "sparse_pca" sets it.
    $features_in

    References
    ----------
    Aharon, Elad and Bruckstein (2006); Mairal, Bach, Ponce and Sapiro (2010).

    Examples
    --------
    Each row is a multiple of one of three atoms, and a fifth of the entries are missing.

    >>> from jisrc.estimators import DictionaryLearning
    >>> generator = np.random.default_rng(0)
    >>> truth = np.kron(np.eye(3), np.ones(4) / 2)
    >>> X = generator.normal(size=(120, 1)) * truth[np.arange(120) % 3]
    >>> X[generator.random(X.shape) < 0.2] = np.nan
    >>> model = DictionaryLearning(6, max_iter=100).fit(X)
    >>> abs(truth @ model.components_.T).max(axis=1).round(1)  # the cosines with the nearest atoms
    array([1., 1., 1.])
    """

    n_components: int | None = parameter(None, COUNT)
    method: str = parameter("online", {"online", "nonnegative", "ksvd", "sparse_pca"})
    _: KW_ONLY
    alpha: float | None = parameter(None, POSITIVE)
    n_nonzero_coefs: int | None = parameter(None, COUNT)
    max_iter: int | None = parameter(None, COUNT)
    batch_size: int = parameter(512, COUNT)
    random_state: Any = parameter(0, "random_state")
    moments_: Moments | None = field(init=False)
    mean_: np.ndarray = field(init=False)

    @documented
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms anew.

        Parameters
        ----------
        $X
        $unused_y

        Returns
        -------
        DictionaryLearning
            This estimator.
        """
        rows = self._rows(X, fitting=True)
        count = self.n_components or self.n_features_in_
        self.mean_, self.moments_ = np.zeros(self.n_features_in_), Moments.of(rows)
        if self.method == "ksvd":
            self.n_iter_ = self.max_iter or 40
            options: Any = {"n_nonzero_coefs": self.n_nonzero_coefs, "steps": self.n_iter_}
            self.components_ = ksvd(rows.values, count, rows.mask, seed=self._seed(), **options)
        elif self.method == "sparse_pca":
            self.mean_ = np.asarray(rows.column_means())
            centred, limit = rows.values - self.mean_, self.max_iter or 2000
            found = sparse_pca(centred, count, rows.mask, alpha=self.alpha, max_steps=limit)
            self.components_ = unit_rows(np.asarray(found.loadings))
            self._note_status(found)
        else:
            self._learn(rows, count, self.max_iter or 1000)
        return self

    @available_if(lambda self: self.method in ("online", "nonnegative"))
    @documented
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from one pass over `X`, on top of what was learned before.

        Only the methods "online" and "nonnegative" have this.

        Parameters
        ----------
        $X
        $unused_y

        Returns
        -------
        DictionaryLearning
            This estimator.
        """
        first = not hasattr(self, "learner_")
        rows = self._rows(X, fitting=first)
        start = (self.n_components or self.n_features_in_) if first else self.learner_
        self.mean_ = np.zeros(self.n_features_in_)
        self._learn(rows, start, -(-len(rows.mask) // self.batch_size))
        seen = Moments.of(rows)
        self.moments_ = seen if first or self.moments_ is None else self.moments_.merged(seen)
        return self

    def _learn(self, rows: Observed, start: int | Learner, steps: int) -> None:
        self.learner_: Learner = online_learning(
            rows.values,
            start,
            rows.mask,
            alpha=self.alpha,
            positive=self.method == "nonnegative",
            steps=steps,
            batch_size=self.batch_size,
            seed=self._seed(),
        )
        self.components_, self.alpha_ = self.learner_.atoms, self.learner_.alpha
        self.n_iter_ = int(self.learner_.state.steps)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Turn codes back into rows.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            The codes, as `transform` gives them.

        Returns
        -------
        array of shape (n_samples, n_features)
            `X @ components_ + mean_`.
        """
        return super().inverse_transform(X) + self.mean_

    def _estimate(self, rows: Observed) -> np.ndarray:
        def fit(some: Observed, warn: bool = False) -> np.ndarray:
            return self.inverse_transform(self._code(some, COMPLETION_PENALTY, warn))

        estimate = fit(rows, warn=True)
        if self.moments_ is None or rows.mask.all():
            return estimate
        return shrunk_fit(rows, estimate, held_out_fit(rows, fit), self.moments_)

    def _code(self, rows: Observed, fraction: float = 1.0, warn: bool = True) -> np.ndarray:
        atoms, positive = self.components_, self.method == "nonnegative"
        if self.method == "sparse_pca":
            centred = Observed(rows.restrict(rows.values - self.mean_), rows.mask)
            return fold_in(atoms, centred, SPARSE_PCA_RIDGE)
        if self.method == "ksvd" or (self.n_nonzero_coefs and not positive):
            count = self.n_nonzero_coefs or default_sparsity(atoms.shape[1])
            found = omp(atoms, *rows, n_nonzero_coefs=count)
        else:
            found = lasso(atoms, *rows, alpha=fraction * self.alpha_, positive=positive)
        return warn_of_failures(found) if warn else np.asarray(found.codes)
