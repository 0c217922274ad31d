"""The transformer that fills in missing entries."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length

from jisrc.estimators.constraints import COUNT, NOT_NEGATIVE, POSITIVE, parameter
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.validating import SelfTuning, Validation
from jisrc.imputation.search import tune_imputer
from jisrc.imputation.training import prepare_rows
from jisrc.kernels.strata import Strata
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.validation.folds import Progress


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ISRCImputer(OneToOneFeatureMixin, TransformerMixin, SelfTuning):
    """Fill in missing entries from the training rows: fit once, then transform any rows.

    A row is coded on its nearest training rows, and a Gaussian conditional mean corrects that fit.
    The hyperparameters are chosen on held-out rows, and the features' units make no difference.

    Parameters
    ----------
    p : float or sequence of float, default=(0.2, 0.4, 0.6, 0.85)
        The fractions of a held-out row that stay observed, unless `fit` is given `like`.
    $cv
    $random_state
    $table
    $limits

    Attributes
    ----------
    $schema
    recipe_ : dataclass
        The chosen hyperparameters: the Gaussian's `taper` and `noise`, the codes' `tau` and
        `gamma`, whether the metric is `supervised`, and the `reach` of a fill beyond the training
        range. `help(imputer.recipe_)` describes each.
    error_ : float
        The root mean square error of the validation, after any log, over that of the column means.
    $ranges
    n_iter_ : int
        The number of sets of hyperparameters that the search tried.
    $features_in

    References
    ----------
    Shi, Zheng and Yang (2015) complete a row from its code, and Buck (1960) by a conditional mean.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from jisrc.estimators import ISRCImputer
    >>> X = load_wine().data
    >>> imputer, new = ISRCImputer().fit(X[::2]), X[1::2].copy()
    >>> new[:, 6] = np.nan  # the flavanoids
    >>> errors = imputer.transform(new)[:, 6] - X[1::2, 6]
    >>> bool(errors.std() < 0.6 * X[:, 6].std())
    True
    """

    p: Any = parameter((0.2, 0.4, 0.6, 0.85), POSITIVE, "array-like")
    cv: Any = parameter(5, "cv_object")
    random_state: Any = parameter(0, "random_state")
    kinds: Any = parameter(None, dict, {"continuous"})
    missing_values: Any = None
    tol: float = parameter(DEFAULT_TOL, NOT_NEGATIVE)
    max_iter: int | None = parameter(None, COUNT)

    @documented
    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        like: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Tune on folds of `X`, and keep all of its rows.

        Parameters
        ----------
        $X
        y : array of shape (n_samples,), default=None
            Labels, which shape the metric in which neighbours are sought if that validates better.
            A target with more than half as many values as rows is ignored.
        $groups
        $validation

        Returns
        -------
        $fitted
        """
        rows = self._read_training(X)
        features = self._encode_training(X, rows, for_filling=True)
        labels, validation = (
            _class_numbers(rows.values, y),
            Validation(self.cv, groups, like, progress),
        )
        plan = self._plan(rows, labels, validation)
        training = prepare_rows(features, self.encoder_.of_feature, for_filling=True)
        model, self.error_, self.n_iter_ = tune_imputer(training, Strata.of(labels), plan)
        self.model_, self.recipe_ = model, model.config
        self.scale_ = self.encoder_.by_column(training.scaling.spans)
        return self

    @documented
    def transform(self, X: Any) -> Any:
        """Fill the missing entries of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            `X` with its holes filled, and its other entries exactly as they were. A frame that
            holds more than numbers comes back as a frame with the same types, and so does any
            frame after `set_output`. A column of numbers that was empty in `fit` is filled with 0.
        """
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        return self._complete(X, chosen or get_config()["transform_output"])


def _class_numbers(X: np.ndarray, y: Any) -> np.ndarray:
    """Each row's class as a number, or all zero where `y` names no classes."""
    if y is not None and np.size(y := np.asarray(y, object)) == len(y):
        check_consistent_length(X, y)
        numbers, names = pd.factorize(y.ravel(), use_na_sentinel=False)
        if 2 * len(names) <= len(X):
            return numbers
    return np.zeros(len(X), int)
