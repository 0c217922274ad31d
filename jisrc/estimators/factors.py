"""The base classes of the estimators that factorise their rows."""

import warnings
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted

from jisrc.core.docstrings import SharedText
from jisrc.core.observed import Observed
from jisrc.dictionary.spca import Components
from jisrc.estimators import parameters
from jisrc.estimators.base import RowReader, like
from jisrc.lowrank import parameters as lowrank_parameters
from jisrc.lowrank.parameters import Data
from jisrc.lowrank.results import Factorisation, LowRank, Status

RandomState: TypeAlias = int | np.random.RandomState | None

documented = SharedText(
    parameters.documented,
    lowrank_parameters.documented,
    fit="""
    Parameters
    ----------
    X : array or DataFrame of shape (n_samples, n_features)
        The training rows, with NaN for each missing entry.
    y : object, default=None
        Not used. It is there so that the estimator fits into a scikit-learn pipeline.

    Returns
    -------
    self
        The fitted estimator.
    """,
    mask_and_weights="""
    mask : boolean array of the shape of `X` or of one row, default=None
        True where an entry is observed. By default every entry that is not NaN is observed.
    weights : array of the shape of `X`, of (n_samples, 1) or of (n_features,), default=None
        The weight of each entry, row or column in the loss. An entry of weight 0 is missing.
    """,
    converged="""
    converged_ : bool
        Whether the fit reached `tol` within `max_iter` steps.
    """,
)


class IterativeEstimator(RowReader):
    """An estimator whose `fit` may run one of the iterative methods."""

    def _given(self, *names: str) -> dict[str, Any]:
        """Those of the named parameters that are not None."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _note_status(self, status: Status | LowRank | Factorisation | Components) -> None:
        """Set `n_iter_` and `converged_` from a result, and warn if it did not converge."""
        self.n_iter_, self.converged_ = int(status.steps), bool(status.converged)
        if not self.converged_:
            message = f"{type(self).__name__} did not converge in {status.steps} steps: "
            message += f"the {status.criterion} is {status.gap:.3g}."
            warnings.warn(f"{message} Raise max_iter or tol.", ConvergenceWarning, stacklevel=3)


class ComponentTransformer(TransformerMixin, IterativeEstimator):
    """A transformer that is fitted once it has `components_`."""

    components_: np.ndarray

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")


class FactorEstimator(ClassNamePrefixFeaturesOutMixin, ComponentTransformer):
    """A subclass sets `components_` in `fit`, and gives rows their codes in `_code`."""

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _code(self, rows: Observed) -> np.ndarray:
        raise NotImplementedError

    def _estimate(self, rows: Observed) -> np.ndarray:
        return self.inverse_transform(self._code(rows))

    @documented
    def transform(self, X: Data) -> np.ndarray:
        """Give each row its codes, from its observed entries alone.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_samples, n_components)
            The weight of each row of `components_` in each row of `X`.
        """
        check_is_fitted(self)
        return self._code(self._rows(X))

    def inverse_transform(self, X: Data) -> np.ndarray:
        """Give the rows that some codes stand for.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            Codes, such as `transform` returns.

        Returns
        -------
        array of shape (n_samples, n_features)
            The codes times `components_`.
        """
        check_is_fitted(self)
        codes, atoms = check_array(X, ensure_min_features=0), self.components_
        if (count := codes.shape[1]) != len(atoms):
            raise ValueError(f"X has {count} codes in a row, but there are {len(atoms)} atoms")
        return codes @ atoms

    @documented
    def complete(self, X: Data) -> Data:
        """Fill the missing entries of each row from its fit by the components.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            `X` with its holes filled, and its observed entries exactly as they were.
        """
        check_is_fitted(self)
        rows = self._rows(X)
        return like(X, np.where(rows.mask, rows.values, self._estimate(rows)))
