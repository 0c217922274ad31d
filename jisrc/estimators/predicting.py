"""What a fitted classifier can do, however its model was chosen."""

import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_consistent_length, column_or_1d

from jisrc.core.arrays import check_count
from jisrc.core.observed import Observed
from jisrc.estimators.base import MaskedEstimator, like
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.prediction.model import Predictor


class Explanation(NamedTuple):
    """What `explain` tells about each prediction.

    Attributes
    ----------
    labels : array of shape (n_samples,)
        What `predict` gives.
    probabilities : array of shape (n_samples, n_classes)
        What `predict_proba` gives.
    rows : array of shape (n_samples, count)
        The positions of the training rows with the largest positive codes, largest first. If too
        few codes are positive, the rest is −1.
    weights : array of shape (n_samples, count)
        The codes of those rows, and 0 where `rows` is −1.
    empty : boolean array of shape (n_samples,)
        Whether the sample had no usable entry, and so got the class priors.
    rejected : boolean array of shape (n_samples,)
        Whether the highest probability is under `reject_below`.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    empty: np.ndarray
    rejected: np.ndarray


class MaskedClassifier(ClassifierMixin, MaskedEstimator):
    """A classifier whose `model_` has a `ClassHead`."""

    reject_below: float
    reject_label: Any
    model_: Predictor

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Give each row its likeliest class, or `reject_label` if none is likely enough.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_samples,)
            The labels.
        """
        return self._label(self._log_probabilities(X))[0]

    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the probability of each class for each row.

        A row with no usable entry gets the class priors, and a warning names it.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return np.exp(self._log_probabilities(X))

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Give the log probability of each class, or with two classes the log odds.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_samples, n_classes) or (n_samples,)
            With two classes, a positive value favours the second of `classes_`.
        """
        logs = self._log_probabilities(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on labelled rows. A rejected row counts as wrong.

        Parameters
        ----------
        $X
        $labels
        sample_weight : array of shape (n_samples,), default=None
            The weight of each row. By default all weigh the same.

        Returns
        -------
        float
            The weighted fraction of the rows that get their own label.
        """
        logs = self._log_probabilities(X)
        check_consistent_length(logs, y, sample_weight)
        # Text labels cannot be compared with numbers, and this says so.
        unique_labels(y := column_or_1d(y), self.classes_)
        right = (self.classes_[logs.argmax(axis=1)] == y) & ~self._label(logs)[1]
        return float(np.average(right, weights=sample_weight))

    @documented
    def explain(self, X: Any, count: int = 3) -> Explanation:
        """Predict, and name the training rows that weigh most in each prediction.

        Parameters
        ----------
        $X
        count : int, default=3
            How many training rows to name for each row.

        Returns
        -------
        Explanation
            The labels and probabilities, with the positions and codes of those training rows.
        """
        check_count("count", count)

        def work(samples: Observed) -> tuple:
            logs, codes, gap, trusted = self.model_.predict(samples, self._limits)
            codes = np.pad(codes, [(0, 0), (0, count)])
            rows = np.argpartition(-codes, count - 1, axis=1)[:, :count]
            order = np.lexsort((rows, -np.take_along_axis(codes, rows, axis=1)))
            rows = np.take_along_axis(rows, order, axis=1)
            weights = np.take_along_axis(codes, rows, axis=1).clip(min=0)
            rows = self.sources_.take(rows, mode="clip") if hasattr(self, "sources_") else rows
            return logs, np.where(weights > 0, rows, -1), weights, ~trusted.any(axis=1), gap

        logs, rows, weights, empty = self._in_blocks(X, work)
        labels, rejected = self._label(logs)
        return Explanation(labels, np.exp(logs), rows, weights, empty, rejected)

    @documented
    def complete(self, X: Any) -> Any:
        """Fill the missing entries of each row from the training rows.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            `X` with its holes filled, and its other entries exactly as they were.
        """
        return like(X, self._estimate(X, Observed.fill))

    @documented
    def noise(self, X: Any) -> Any:
        """Give each observed entry less the model's estimate of it.

        With a robust loss, this is large just where an entry is grossly wrong.

        Parameters
        ----------
        $X

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            The differences in the units of `X`, and 0 at the missing entries.
        """
        return like(X, self._estimate(X, lambda rows, fit: rows.restrict(rows.values - fit)))

    def _read_labelled(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and each one's place among `classes_`."""
        is_sequence = isinstance(y, pd.Series | list | np.ndarray)
        if is_sequence and (lacking := pd.isna(np.asarray(y, object))).any():
            raise ValueError(f"y has no label at position {lacking.argmax()}")
        X, y = self._read(X, y, fitting=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]}; a classifier needs two or more")
        return X, labels

    def _log_probabilities(self, X: Any) -> np.ndarray:
        def work(samples: Observed) -> tuple:
            logs, _, gap, trusted = self.model_.predict(samples, self._limits)
            return logs, ~trusted.any(axis=1), gap

        logs, empty = self._in_blocks(X, work)
        if empty.any():
            rows = np.array2string(np.flatnonzero(empty), separator=", ", threshold=10)
            message = f"Rows {rows} have no usable entry, so they get the class priors."
            warnings.warn(message, UserWarning, stacklevel=3)
        return logs

    def _label(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label, and whether it is rejected."""
        rejected = np.exp(logs.max(axis=1)) < self.reject_below
        if not self.reject_below:
            return self.classes_[logs.argmax(axis=1)], rejected
        if self.reject_label in self.classes_.tolist():
            raise ValueError(f"reject_label {self.reject_label!r} is a class; choose another")
        numbers = self.classes_.dtype.kind in "iuf" and isinstance(self.reject_label, Real)
        names = np.array([*self.classes_.tolist(), self.reject_label], None if numbers else object)
        return names[np.where(rejected, -1, logs.argmax(axis=1))], rejected
