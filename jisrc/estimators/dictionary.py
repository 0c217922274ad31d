"""A dictionary that is learned from incomplete rows."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jisrc import dictionary as learning
from jisrc.core.observed import Observed
from jisrc.dictionary.atoms import unit_rows
from jisrc.dictionary.filling import held_out_fit, shrunk_fit
from jisrc.dictionary.moments import Moments
from jisrc.estimators.coder import warn_of_failures
from jisrc.estimators.constraints import (
    COUNT,
    POSITIVE,
    StrOptions,
)
from jisrc.estimators.factors import FactorEstimator
from jisrc.lowrank.projection import fold_in
from jisrc.recovery import lasso, omp
from jisrc.recovery.method import default_count


class DictionaryLearning(FactorEstimator):
    """Learn atoms from rows with missing entries, and code rows on them.

    `complete` also codes each row with a quarter of its observed entries held out, four times over.
    The worse those are predicted, the nearer its fills are to the training columns' means.

    Args:
        n_components: How many atoms; by default as many as features.
        method: "online" for the Lasso's objective, "nonnegative" for that with no negative code or
            atom, "ksvd" for codes of `n_nonzero_coefs` atoms, "sparse_pca" for sparse atoms.
        alpha: The weight of the L1 penalty. By default it follows the data's size.
        n_nonzero_coefs: For "ksvd"; by default a tenth of the features. With "online",
            it makes `transform` use `omp` in place of the Lasso.
        max_iter: Batches for the online methods (1000), or passes for "ksvd" (40) and "sparse_pca".
        batch_size: The rows in a batch.
        random_state: Seeds the first atoms and the order of the rows.

    Attributes:
        components_: The atoms, as rows of unit norm.
        alpha_: The penalty that the online methods use.
        mean_: What is subtracted from each row: zero, except for "sparse_pca".
        moments_: The mean and deviation of each training column, which `complete` uses.
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_components": [COUNT, None],
        "method": [StrOptions({"online", "nonnegative", "ksvd", "sparse_pca"})],
        "alpha": [POSITIVE, None],
        "n_nonzero_coefs": [COUNT, None],
        "max_iter": [COUNT, None],
        "batch_size": [COUNT],
        "random_state": ["random_state"],
    }
    moments_: Moments | None = None

    def __init__(
        self,
        n_components: int | None = None,
        method: str = "online",
        *,
        alpha: float | None = None,
        n_nonzero_coefs: int | None = None,
        max_iter: int | None = None,
        batch_size: int = 512,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.method, self.alpha = n_components, method, alpha
        self.n_nonzero_coefs, self.max_iter = n_nonzero_coefs, max_iter
        self.batch_size, self.random_state = batch_size, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms anew."""
        rows = self._rows(X, fitting=True)
        count = self.n_components or self.n_features_in_
        self.mean_, self.moments_ = np.zeros(self.n_features_in_), Moments.of(rows)
        if self.method == "ksvd":
            self.n_iter_ = self.max_iter or 40
            options: Any = {"n_nonzero_coefs": self.n_nonzero_coefs, "steps": self.n_iter_}
            self.components_ = learning.ksvd(rows[0], count, rows[1], seed=self._seed(), **options)
        elif self.method == "sparse_pca":
            self.mean_, limit = rows.column_means(), self.max_iter or 2000
            centred = rows.values - self.mean_
            found = learning.sparse_pca(
                centred, count, rows.mask, alpha=self.alpha, max_steps=limit
            )
            self.components_ = unit_rows(found.loadings)
            self._note_status(found)
        else:
            self._learn(rows, count, self.max_iter or 1000)
        return self

    @available_if(lambda self: self.method in ("online", "nonnegative"))
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from one pass over `X`, on top of what was learned before."""
        first = not hasattr(self, "learner_")
        rows = self._rows(X, fitting=first)
        start = (self.n_components or self.n_features_in_) if first else self.learner_
        self.mean_ = np.zeros(self.n_features_in_)
        self._learn(rows, start, -(-len(rows.mask) // self.batch_size))
        seen = Moments.of(rows)
        self.moments_ = seen if self.moments_ is None else self.moments_.merged(seen)
        return self

    def _learn(self, rows: Observed, start: Any, steps: int) -> None:
        self.learner_: learning.Learner = learning.online_learning(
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
        """The rows that the codes `X` stand for."""
        return super().inverse_transform(X) + self.mean_

    def _estimate(self, rows: Observed) -> np.ndarray:
        def fit(some: Observed, warn: bool = False) -> np.ndarray:
            # The penalty that atoms are learned with would shrink the filled values.
            return self.inverse_transform(self._code(some, 0.1, warn))

        estimate = fit(rows, warn=True)
        if self.moments_ is None or rows.mask.all():
            return estimate
        return shrunk_fit(rows, estimate, held_out_fit(rows, fit), self.moments_)

    def _code(self, rows: Observed, share: float = 1.0, warn: bool = True) -> np.ndarray:
        check_is_fitted(self)
        atoms, positive = self.components_, self.method == "nonnegative"
        if self.method == "sparse_pca":
            return fold_in(
                atoms, Observed(rows.restrict(rows.values - self.mean_), rows.mask), 0.01
            )
        if self.method == "ksvd" or (self.n_nonzero_coefs and not positive):
            count = self.n_nonzero_coefs or default_count(atoms.shape[1])
            found = omp(atoms, *rows, n_nonzero_coefs=count)
        else:
            found = lasso(atoms, *rows, alpha=share * self.alpha_, positive=positive)
        return warn_of_failures(found) if warn else found.codes
