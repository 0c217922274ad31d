"""Sparse codes on a dictionary that is given."""

import warnings
from dataclasses import KW_ONLY, MISSING, dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jisrc.core.observed import Observed
from jisrc.estimators.constraints import COUNT, NOT_NEGATIVE, POSITIVE, check_parameters, parameter
from jisrc.estimators.factors import FactorEstimator
from jisrc.estimators.parameters import documented
from jisrc.lasso.dictionary import prepare
from jisrc.recovery import METHODS, Recovery, by_name

# `fit` codes at most this many rows, so that it stays cheap on a large table.
PILOT_ROWS = 256


def warn_of_failures(found: Recovery, stacklevel: int = 5) -> np.ndarray:
    """The codes, after one warning if any sample has not converged."""
    if (failed := ~found.converged).any():
        message = f"{failed.sum()} of {len(failed)} samples did not converge."
        if not found.feasible.all():
            message += f" No code fits {np.sum(~found.feasible)} of them; allow more noise."
        if (late := failed & found.feasible).any():
            message += f" The worst gap is {found.gap[late].max():.3g}, by the criterion"
            message += f" {found.criterion!r}. Raise max_iter or tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    return np.asarray(found.codes)


@documented
@dataclass(eq=False, repr=False)
class SparseCoder(FactorEstimator):
    """Code each row's observed entries on a fixed dictionary, with any method of `jisrc.recovery`.

    Nothing is learned, so `transform` and `complete` work without `fit`. A setting that is None
    takes the method's default. To give one that the method lacks is an error.

    Parameters
    ----------
    dictionary : array of shape (n_components, n_features)
        The atoms as rows. They must be complete, and need no unit norm.
    method : str, default="omp"
        The name of a method in `jisrc.recovery.METHODS`.
    n_nonzero_coefs : int, default=None
        The most atoms that a pursuit takes for a row. The default is a tenth of the features, but
        at most an eighth of the row's observed entries, rounded up.
    alpha : float, default=None
        The weight of the penalty, for the `lasso` and its relatives.
    noise : float, default=None
        The largest norm that a row's residual may have, for `basis_pursuit`, `omp` and the like.
    positive : bool, default=False
        Whether the codes must not be negative.
    method_params : dict, default=None
        Further settings of the method, such as `weights`, `groups`, `ridge` or `p`.
    tol : float, default=None
        The method's tolerance. For the convex methods it bounds the relative duality gap. The
        others have the criteria that `jisrc.recovery.Recovery` lists.
    max_iter : int, default=None
        The most steps for one row. Rows that need more cause a `ConvergenceWarning`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The dictionary.
    n_iter_ : int
        The most steps that a row took, of those that `fit` or `fit_transform` coded.
    $features_in

    References
    ----------
    Pati, Rezaiifar and Krishnaprasad (1993), for the default method.

    Examples
    --------
    >>> from jisrc.estimators import SparseCoder
    >>> atoms = np.random.default_rng(0).normal(size=(96, 64))
    >>> truth = np.array([[2, -1, 1, 3]]) @ atoms[[4, 5, 10, 11]]
    >>> X = np.where(np.arange(64) % 5, truth, np.nan)
    >>> coder = SparseCoder(atoms, n_nonzero_coefs=4)
    >>> np.flatnonzero(coder.transform(X))
    array([ 4,  5, 10, 11])
    >>> np.allclose(coder.complete(X), truth)
    True
    """

    dictionary: Any = parameter(MISSING, "array-like")
    method: str = parameter("omp", {*METHODS})
    _: KW_ONLY
    n_nonzero_coefs: int | None = parameter(None, COUNT)
    alpha: float | None = parameter(None, POSITIVE)
    noise: float | None = parameter(None, NOT_NEGATIVE)
    positive: bool = parameter(False, "boolean")
    method_params: dict | None = parameter(None, dict)
    tol: float | None = parameter(None, NOT_NEGATIVE)
    max_iter: int | None = parameter(None, COUNT)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def components_(self) -> np.ndarray:  # type: ignore[override]
        """The dictionary as an array."""
        return np.asarray(prepare(self.dictionary).atoms)

    @documented
    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the features, and try the settings on the first 256 rows. Nothing is learned.

        Parameters
        ----------
        $X
        $unused_y

        Returns
        -------
        SparseCoder
            This estimator.
        """
        pilot = self._rows(X, fitting=True).take(slice(PILOT_ROWS))
        self.n_iter_ = int(self._recover(pilot).steps.max())
        return self

    @documented
    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Note the features, and code each row once.

        Parameters
        ----------
        $X
        $unused_y

        Returns
        -------
        array of shape (n_samples, n_components)
            The codes.
        """
        found = self._recover(self._rows(X, fitting=True))
        self.n_iter_ = int(found.steps.max())
        return warn_of_failures(found, stacklevel=4)

    def _code(self, rows: Observed) -> np.ndarray:
        return warn_of_failures(self._recover(rows))

    def _recover(self, rows: Observed) -> Recovery:
        check_parameters(self)
        atoms, features = prepare(self.dictionary), rows.mask.shape[1]
        if features != (shape := atoms.atoms.shape)[1]:
            raise ValueError(f"X has {features} features, but the dictionary has shape {shape}")
        settings = {name: getattr(self, name) for name in ("n_nonzero_coefs", "alpha", "noise")}
        settings |= {"positive": self.positive or None, "tol": self.tol, "max_steps": self.max_iter}
        return by_name(self.method, settings | (self.method_params or {}))(atoms, *rows)
