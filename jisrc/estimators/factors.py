"""What the estimators share that write rows as codes times `components_`."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from jisrc.core.observed import Observed
from jisrc.estimators.base import like
from jisrc.estimators.convergence import IterativeEstimator


class FactorEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, IterativeEstimator):
    components_: np.ndarray

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _code(self, rows: Observed) -> np.ndarray:
        raise NotImplementedError

    def _estimate(self, rows: Observed) -> np.ndarray:
        return self.inverse_transform(self._code(rows))

    def transform(self, X: Any) -> np.ndarray:
        """Each row's codes, from its observed entries."""
        check_is_fitted(self)
        return self._code(self._rows(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that the codes `X` stand for."""
        check_is_fitted(self)
        codes, atoms = check_array(X, ensure_min_features=0), self.components_
        if codes.shape[1] != len(atoms):
            raise ValueError(
                f"X has {codes.shape[1]} codes in a row, but there are {len(atoms)} atoms"
            )
        return codes @ atoms

    def complete(self, X: Any) -> Any:
        """`X` with its missing entries filled in, and the others exactly as they were."""
        check_is_fitted(self)
        rows = self._rows(X)
        return like(X, rows.fill(self._estimate(rows)))
