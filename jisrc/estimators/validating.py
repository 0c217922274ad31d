"""What the estimators that tune themselves share: folds, simulated masks and a seed."""

from typing import Any

import numpy as np

from jisrc.estimators.base import MaskedEstimator
from jisrc.validation.folds import Plan, Progress, plan_search
from jisrc.validation.masks import Masks, check_fractions


class SelfTuning(MaskedEstimator):
    p: Any
    cv: Any

    def _plan(self, labels: np.ndarray, groups: Any, like: Any, progress: Progress | None) -> Plan:
        """How to validate, from the parameters and the arguments of `fit`."""
        examples = None if like is None else ~np.isnan(self._read(like))
        masks = Masks(check_fractions(self.p), examples)
        return plan_search(labels, groups, self.cv, masks, self._seed(), progress)
