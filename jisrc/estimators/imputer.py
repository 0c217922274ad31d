"""The transformer that fills in missing entries."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length

from jisrc.core.observed import Observed
from jisrc.estimators.base import MaskedEstimator
from jisrc.estimators.validating import Progress, SelfTuning
from jisrc.features.scaling import unit_ranges
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.recognition.classes import read_labels
from jisrc.recognition.completion import fill_training_rows, refill, warp_for_filling
from jisrc.recognition.model import Imputer
from jisrc.tuning.recipes import select_recipe


class ISRCImputer(OneToOneFeatureMixin, TransformerMixin, SelfTuning):
    """Fill in missing entries from the training rows: fit once, then transform any rows.

    A row is coded on its nearest training rows, and a Gaussian conditional mean corrects that fit.
    The settings are chosen on held-out rows, and the features' units make no difference.

    Args:
        p: The observed shares under which to validate, unless `fit` is given `like`.
        cv: The number of folds, or a splitter. Large tables need only the first few.
        random_state: Of the folds and masks.
        tol: The relative duality gap at which a sample has converged.
        max_iter: The most steps for one sample.

    Attributes:
        recipe_: The chosen settings.
        error_: The validation's root mean square error after any log, over the column means'.
        scale_: Each feature's range, after any log, by which it is divided.
    """

    _parameter_constraints: ClassVar[dict] = (
        MaskedEstimator._parameter_constraints | SelfTuning._parameter_constraints
    )

    def __init__(
        self,
        *,
        p: Any = (0.2, 0.4, 0.6, 0.85),
        cv: Any = 5,
        random_state: Any = 0,
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
    ) -> None:
        self.p, self.cv, self.random_state, self.tol, self.max_iter = (
            p,
            cv,
            random_state,
            tol,
            max_iter,
        )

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

        Labels `y` may shape the metric in which neighbours are sought, if that validates better.
        A target with nearly as many values as rows is ignored. The other arguments are those of
        `ISRCClassifierCV.fit`.
        """
        X, generator = self._read(X, fitting=True), self._generator()
        of_atom = _class_numbers(X, y)
        splits = self._splits(of_atom, groups, generator)
        rows, warp = self._training_rows(X)
        warp = warp_for_filling(rows, warp)
        filled = fill_training_rows(rows := warp.apply(rows))
        scaling, classes = unit_ranges(filled), read_labels(of_atom, X) if of_atom.any() else None
        masks = self._masks(like)
        self.recipe_, self.error_ = select_recipe(
            rows, classes, splits, masks, scaling.usable, generator, progress or (lambda *_: None)
        )
        self.scale_ = scaling.spans
        filled = warp.undo(refill(rows, filled, self.recipe_), rows)
        self.model_ = Imputer(filled, of_atom, self.recipe_, filling_warp=warp)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`X` with its missing entries filled in. A column that was empty in `fit` gets 0."""
        return self._estimate(X, Observed.fill)


def _class_numbers(X: np.ndarray, y: Any) -> np.ndarray:
    """Each row's class as a number, or all zero where `y` names no classes."""
    if y is not None and np.size(y := np.asarray(y, object)) == len(y):
        check_consistent_length(X, y)
        numbers, names = pd.factorize(y.ravel(), use_na_sentinel=False)
        if 2 * len(names) <= len(X):
            return numbers
    return np.zeros(len(X), int)
