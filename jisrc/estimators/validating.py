"""What the estimators that tune themselves share: folds, simulated masks and a seed."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import check_consistent_length, check_random_state

from jisrc.estimators.base import MaskedEstimator
from jisrc.estimators.constraints import (
    POSITIVE,
)
from jisrc.recognition.trials import check_shares
from jisrc.tuning.validation import Masks, Split

Progress = Callable[[int, int], Any]

# A fold keeps at most so many rows as atoms, so that tuning takes no longer on a large table.
MOST_KEPT = 4096


class SelfTuning(MaskedEstimator):
    _parameter_constraints: ClassVar[dict] = {
        "p": [POSITIVE, "array-like"],
        "cv": ["cv_object"],
        "random_state": ["random_state"],
    }
    p: Any
    cv: Any
    random_state: Any

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _masks(self, usable: np.ndarray, like: Any) -> Masks:
        examples = None if like is None else ~np.isnan(self._read(like))
        return Masks(usable, check_shares(self.p), examples)

    def _splits(
        self, labels: np.ndarray, groups: Any, generator: np.random.Generator
    ) -> list[Split]:
        """Folds that share out each class, however small, and keep each group together."""
        if self.cv is None or isinstance(self.cv, int | np.integer):
            folds = assign_folds(labels, groups, int(self.cv or 5), generator)
            pairs = [
                (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
                for fold in np.unique(folds)
            ]
        else:
            pairs = check_cv(self.cv).split(np.zeros((len(labels), 1)), labels, groups)
        return [
            Split(np.sort(generator.permutation(kept)[:MOST_KEPT]), np.asarray(held))
            for kept, held in pairs
        ]


def assign_folds(
    labels: np.ndarray, groups: Any, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Each row's fold."""
    check_consistent_length(labels, groups)
    if count < 2:
        raise ValueError(f"cv must be 2 or more, got {count}")
    folds = np.zeros(len(labels), int)
    if groups is None:
        folds[np.lexsort((generator.random(len(labels)), labels))] = np.arange(len(labels)) % count
        return folds
    groups, names = pd.factorize(np.ravel(groups), use_na_sentinel=False)
    if len(names) < 2:
        raise ValueError("groups has one group, so no rows can be held out")
    count = max(2, min(count, len(names), np.bincount(labels).max()))
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=generator.integers(2**31))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splitter.split(labels, labels, groups)):
            folds[held] = fold
    return folds
