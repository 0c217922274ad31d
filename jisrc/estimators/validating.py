"""What the estimators that tune themselves share: folds, simulated masks and a seed."""

from typing import Any

import numpy as np

from jisrc.estimators.masked import MaskedEstimator
from jisrc.features.schema import Typed
from jisrc.validation.copies import originals
from jisrc.validation.folds import Plan, Progress, plan_search
from jisrc.validation.masks import Masks, check_fractions


class SelfTuning(MaskedEstimator):
    p: Any
    cv: Any

    def _plan(
        self, rows: Typed, labels: np.ndarray, groups: Any, like: Any, progress: Progress | None
    ) -> Plan:
        """How to validate on the `rows`, from the parameters and the arguments of `fit`."""
        columns, examples = self.encoder_.of_feature, None
        if like is not None:
            like = like if isinstance(like, Typed) else self._reading(like).rows
            examples = ~np.isnan(like.values[:, columns])
        masks = Masks(check_fractions(self.p), examples, columns)
        first_copies = originals(rows.values[:, self.encoder_.used])
        return plan_search(labels, groups, self.cv, masks, self._seed(), progress, first_copies)
