"""What the tuned classifier and the regressor share: choosing their rows, and the column kernel."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jisrc.estimators.constraints import check_weights
from jisrc.estimators.validating import SelfTuning, Validation
from jisrc.features.schema import Typed
from jisrc.prediction.column_search import n_folds
from jisrc.prediction.search import TunedPredictor
from jisrc.validation.copies import originals
from jisrc.validation.folds import Progress


class Selection(NamedTuple):
    """The training rows that a model keeps."""

    positions: np.ndarray  # among the rows that were given
    weights: np.ndarray
    kept_as: np.ndarray  # the place of each given row among the kept ones, or −1


def select(rows: Typed, targets: np.ndarray, weights: np.ndarray, merge: bool) -> Selection:
    """Leave out the rows that have no weight.

    With `merge`, copies that have the same target become one row with their total weight, and the
    rows are sorted by their values. A model then depends neither on their order nor on whether a
    weight was given by repeating a row.
    """
    positions = np.flatnonzero(weights > 0)
    kept_as = np.full(len(weights), -1)
    kept_as[positions] = np.arange(len(positions))
    if merge:
        values = np.c_[rows.values[positions][:, rows.schema.usable], targets[positions]]
        first_copies = originals(values)
        firsts = np.unique(first_copies)
        order = firsts[
            np.lexsort(values[firsts][:, np.r_[-1, min(values.shape[1] - 1, 64) - 1 : -1 : -1]].T)
        ]
        places = np.zeros(len(values), int)
        places[order] = np.arange(len(order))
        kept_as[positions], positions = places[first_copies], positions[order]
    return Selection(positions, np.bincount(kept_as + 1, weights)[1:], kept_as)


class Supervised(SelfTuning):
    """An estimator that tunes itself to predict a target."""

    n_steps: int
    sources_: np.ndarray

    @property
    def feature_importances_(self) -> np.ndarray:
        """How much each column moves the predictions. They add up to 1."""
        check_is_fitted(self)
        model: Any = self.model_
        importances = np.nan_to_num(self.encoder_.by_column(model.importances))
        return importances / (importances.sum() or 1)

    def _weights(self, sample_weight: Any, known: np.ndarray, count: int) -> np.ndarray:
        """The weight of each of so many rows, which is 0 unless its target is `known`."""
        weights = np.zeros(count)
        weights[known] = check_weights(sample_weight, count)[known]
        if not weights.any():
            raise ValueError("sample_weight must have at least one weight that is not zero")
        return weights

    def _prepare(
        self,
        X: Any,
        rows: Typed,
        selection: Selection,
        strata: np.ndarray,
        options: tuple[Any, Any, Progress | None],
        by_column: bool = True,
    ) -> tuple:
        """Fit the encoder, and give the kept rows' features and the plan.

        `strata` is for all given rows, and `options` are the groups, like and progress of `fit`.
        """
        (groups, like, progress), positions = options, selection.positions
        # The encoder must see the rows in the user's order, to tell a column that follows it.
        features = self._encode_training(X, rows.take(np.sort(positions)), depth=1)
        features = features.take(np.argsort(np.argsort(positions)))
        cv = self._splits(strata, groups, selection.kept_as)
        if by_column and isinstance(cv, int) and cv > 1:
            cv = n_folds(cv, len(positions))
        groups = None if groups is None else np.ravel(groups)[positions]
        own = np.unique(strata[positions], return_inverse=True)[1]
        self.sources_ = positions
        return features, self._plan(
            rows.take(positions), own, Validation(cv, groups, like, progress)
        )

    def _keep(self, tuned: TunedPredictor) -> None:
        model, histories, self.best_score_, self.validation_, _ = tuned
        self.model_, self.forms_, self.recipe_ = model, model.members, model.imputer_config
        self.histories_ = [{"loss": each.loss, **each.parameters} for each in histories]
        self.n_iter_ = int(histories[0].iteration[-1])
        self.scale_ = self.encoder_.by_column(model.preprocessor.scaling.spans)
