"""What the estimators that tune themselves share: folds, simulated masks and a seed."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from jisrc.estimators.base import MaskedEstimator
from jisrc.estimators.constraints import (
    POSITIVE,
)
from jisrc.validation.folds import k_folds
from jisrc.validation.masks import Masks, check_fractions
from jisrc.validation.splits import Split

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

    def _masks(self, like: Any) -> Masks:
        examples = None if like is None else ~np.isnan(self._read(like))
        return Masks(check_fractions(self.p), examples)

    def _splits(
        self, labels: np.ndarray, groups: Any, generator: np.random.Generator
    ) -> list[Split]:
        """Folds that share out each class, however small, and keep each group together."""
        return [
            Split(np.sort(generator.permutation(train)[:MOST_KEPT]), test)
            for train, test in k_folds(labels, groups, self.cv, generator)
        ]
