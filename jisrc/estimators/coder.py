"""Sparse codes on a dictionary that is given."""

import inspect
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jisrc.core.observed import Observed
from jisrc.estimators.constraints import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    StrOptions,
    check_parameters,
)
from jisrc.estimators.factors import FactorEstimator
from jisrc.lasso.dictionary import Dictionary, prepare
from jisrc.recovery import METHODS, Recovery, by_name
from jisrc.recovery.method import default_count


def warn_of_failures(found: Recovery) -> np.ndarray:
    """The codes, after one warning if any sample has not converged."""
    if (failed := ~found.converged).any():
        message = f"{failed.sum()} of {len(failed)} samples did not converge."
        if not found.feasible.all():
            message += f" No code fits {np.sum(~found.feasible)} of them; allow more noise."
        if (late := failed & found.feasible).any():
            message += f" The worst gap is {found.gap[late].max():.3g}. Raise max_iter or tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return found.codes


class SparseCoder(FactorEstimator):
    """Code each row's observed entries on a fixed dictionary, with any method of `jisrc.recovery`.

    A setting that is None takes the method's default. One that the method lacks is an error.

    Args:
        dictionary: Atoms as rows. They need not have unit norm.
        method: A name from `jisrc.recovery.METHODS`.
        n_nonzero_coefs: The most atoms that a pursuit takes. By default it is a tenth of the
            features, and at most an eighth of a row's observed entries.
        alpha: The penalty's weight, beside ½ ‖residual‖².
        noise: The residual's norm that is allowed.
        positive: Whether the codes must not be negative.
        method_params: Further settings, such as `weights`, `groups`, `ridge` or `p`.
        tol: The gap at which a sample has converged.
        max_iter: The most steps for one sample.
    """

    _parameter_constraints: ClassVar[dict] = {
        "dictionary": ["array-like"],
        "method": [StrOptions(set(METHODS))],
        "n_nonzero_coefs": [COUNT, None],
        "alpha": [POSITIVE, None],
        "noise": [NOT_NEGATIVE, None],
        "positive": ["boolean"],
        "method_params": [dict, None],
        "tol": [NOT_NEGATIVE, None],
        "max_iter": [COUNT, None],
    }
    # A coder that 0.2.0 fitted lacks this, and keeps a default count that ignores the holes.
    _counts_holes = False

    def __init__(
        self,
        dictionary: Any,
        method: str = "omp",
        *,
        n_nonzero_coefs: int | None = None,
        alpha: float | None = None,
        noise: float | None = None,
        positive: bool = False,
        method_params: dict | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.dictionary, self.method, self.n_nonzero_coefs = dictionary, method, n_nonzero_coefs
        self.alpha, self.noise, self.positive = alpha, noise, positive
        self.method_params, self.tol, self.max_iter = method_params, tol, max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def components_(self) -> np.ndarray:  # type: ignore[override]
        return self._atoms().atoms

    def _atoms(self, features: int | None = None) -> Dictionary:
        atoms = prepare(self.dictionary)
        if features not in (None, (shape := atoms.atoms.shape)[1]):
            raise ValueError(f"X has {features} features, but the dictionary has shape {shape}")
        return atoms

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings and note the features' names. Nothing is learned."""
        self._code(self._rows(X, fitting=True).take(slice(0)))
        self.n_iter_, self._counts_holes = 1, True
        return self

    def _code(self, rows: Observed) -> np.ndarray:
        check_parameters(self)
        atoms = self._atoms(rows.mask.shape[1])
        settings = {name: getattr(self, name) for name in ("n_nonzero_coefs", "alpha", "noise")}
        settings |= {"positive": self.positive or None, "tol": self.tol, "max_steps": self.max_iter}
        pursuit = "n_nonzero_coefs" in inspect.signature(METHODS[self.method]).parameters
        if pursuit and hasattr(self, "n_iter_") and not self._counts_holes and self.noise is None:
            settings["n_nonzero_coefs"] = self.n_nonzero_coefs or default_count(rows.mask.shape[1])
        method = by_name(self.method, settings | (self.method_params or {}))
        return warn_of_failures(method(atoms, *rows)) if len(rows.mask) else rows.values
