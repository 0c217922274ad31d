"""What the estimators that tune themselves share: their rows' weights, folds, masks and a seed."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from jisrc.estimators.masked import MaskedEstimator
from jisrc.features.schema import Typed
from jisrc.validation.copies import originals
from jisrc.validation.folds import Plan, Progress, plan_search
from jisrc.validation.masks import Masks, check_fractions


class Validation(NamedTuple):
    """The arguments of `fit` that say how to validate, for the rows that a model keeps."""

    cv: Any
    groups: Any
    like: Any
    progress: Progress | None


class SelfTuning(MaskedEstimator):
    p: Any
    cv: Any

    def _plan(self, rows: Typed, strata: np.ndarray, validation: Validation) -> Plan:
        """How to validate on the `rows`."""
        (cv, groups, like, progress), examples = validation, None
        columns = self.encoder_.of_feature
        if like is not None:
            like = like if isinstance(like, Typed) else self._reading(like).rows
            examples = ~np.isnan(like.values[:, columns])
        masks = Masks(check_fractions(self.p), examples, columns)
        first_copies = originals(rows.values[:, self.encoder_.used])
        return plan_search(strata, groups, cv, masks, self._seed(), progress, first_copies)

    def _splits(self, strata: np.ndarray, groups: Any, kept_as: np.ndarray) -> Any:
        """`cv` for the rows that are kept. A splitter is given all rows, with these `strata`.

        `kept_as` is the position of each given row among the kept ones, or −1.
        """
        if self.cv is None or isinstance(self.cv, int | np.integer):
            return self.cv
        pairs = check_cv(self.cv).split(np.zeros((len(strata), 1)), strata, groups)
        return [[np.setdiff1d(kept_as[side], [-1]) for side in pair] for pair in pairs]
