"""What a fitted classifier can do, however its model was chosen."""

import warnings
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_consistent_length, column_or_1d

from jisrc.core.arrays import check_count
from jisrc.core.observed import Observed
from jisrc.estimators.base import MaskedEstimator, like
from jisrc.estimators.constraints import (
    Interval,
)
from jisrc.recognition.completion import Recipe


class Explanation(NamedTuple):
    """All that is known about each prediction.

    Attributes:
        labels: What `predict` gives.
        probabilities: What `predict_proba` gives.
        rows: The positions of the training rows with the largest positive codes, largest first,
            and −1 where there are too few.
        weights: Their codes.
        empty: Whether the sample had no usable entry, and so got the class priors.
        rejected: Whether the highest probability is under `reject_below`.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    empty: np.ndarray
    rejected: np.ndarray


class MaskedClassifier(ClassifierMixin, MaskedEstimator):
    _parameter_constraints: ClassVar[dict] = MaskedEstimator._parameter_constraints | {
        "reject_below": [Interval(Real, 0, 1, closed="both")],
        "reject_label": "no_validation",
    }
    reject_below: float
    reject_label: Any
    # How rows are completed. A model that 0.2.0 stored has none of its own.
    recipe_ = Recipe()

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row, or `reject_label`."""
        return self._label(self._log_probabilities(X))[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability. A row with nothing observed gets the class priors."""
        return np.exp(self._log_probabilities(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log probabilities; with two classes, the log odds of the second."""
        logs = self._log_probabilities(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of rows that get their own label. A rejected row counts as wrong."""
        logs = self._log_probabilities(X)
        check_consistent_length(logs, y, sample_weight)
        # Text labels cannot be compared with numbers, and this says so.
        unique_labels(y := column_or_1d(y), self.classes_)
        right = (self.classes_[logs.argmax(axis=1)] == y) & ~self._label(logs)[1]
        return float(np.average(right, weights=sample_weight))

    def explain(self, X: Any, count: int = 3) -> Explanation:
        """The predictions, each with the `count` training rows that explain it most."""
        check_count("count", count)

        def work(samples: Observed) -> tuple:
            verdict = self.model_.judge(samples, self._limits)
            codes = np.pad(verdict.codes, [(0, 0), (0, count)])
            rows = np.argpartition(-codes, count - 1, axis=1)[:, :count]
            order = np.lexsort((rows, -np.take_along_axis(codes, rows, axis=1)))
            rows = np.take_along_axis(rows, order, axis=1)
            weights = np.take_along_axis(codes, rows, axis=1).clip(min=0)
            rows = self.sources_.take(rows, mode="clip") if hasattr(self, "sources_") else rows
            rows, empty = np.where(weights > 0, rows, -1), ~verdict.trusted.any(axis=1)
            return verdict.log_probabilities, rows, weights, empty, verdict.gap

        logs, rows, weights, empty = self._in_blocks(X, work)
        labels, rejected = self._label(logs)
        return Explanation(labels, np.exp(logs), rows, weights, empty, rejected)

    def complete(self, X: Any) -> Any:
        """`X` with its missing entries filled in, and the others exactly as they were."""
        return like(X, self._estimate(X, Observed.fill))

    def noise(self, X: Any) -> Any:
        """How far each observed entry is from the model's view of it; 0 at the missing ones.

        With a robust loss it is large just where an entry is corrupted.
        """
        return like(X, self._estimate(X, lambda rows, fit: rows.restrict(rows.values - fit)))

    def _model_view(self, samples: Observed, fewest: float = 0) -> tuple[np.ndarray, ...]:
        return self.model_.estimate(samples, self._limits, self.recipe_, fewest)

    def _read_labelled(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and each one's place among `classes_`."""
        if (
            isinstance(y, pd.Series | list | np.ndarray)
            and (lacking := pd.isna(np.asarray(y, object))).any()
        ):
            raise ValueError(f"y has no label at position {lacking.argmax()}")
        X, y = self._read(X, y, fitting=True)
        check_classification_targets(y)
        self.classes_, of_atom = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]}; a classifier needs two or more")
        return X, of_atom

    def _log_probabilities(self, X: Any) -> np.ndarray:
        def work(samples: Observed) -> tuple:
            verdict = self.model_.judge(samples, self._limits)
            return verdict.log_probabilities, ~verdict.trusted.any(axis=1), verdict.gap

        logs, empty = self._in_blocks(X, work)
        if empty.any():
            rows = np.array2string(np.flatnonzero(empty), separator=", ", threshold=10)
            message = f"Rows {rows} have no usable entry, so they get the class priors."
            warnings.warn(message, UserWarning, stacklevel=3)
        return logs

    def _label(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rejected = np.exp(logs.max(axis=1)) < self.reject_below
        if not self.reject_below:
            return self.classes_[logs.argmax(axis=1)], rejected
        if self.reject_label in self.classes_.tolist():
            raise ValueError(f"reject_label {self.reject_label!r} is a class; choose another")
        numbers = self.classes_.dtype.kind in "iuf" and isinstance(self.reject_label, Real)
        names = np.array([*self.classes_.tolist(), self.reject_label], None if numbers else object)
        return names[np.where(rejected, -1, logs.argmax(axis=1))], rejected
