"""What a fitted classifier can do, however its model was chosen."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length

from jisrc.estimators.base import like
from jisrc.estimators.labels import Labelled, known_labels, read_labels
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.predicting import Predicting
from jisrc.features.kinds.categories import Category
from jisrc.kernels.strata import Strata
from jisrc.prediction.class_head import ClassHead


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


class MaskedClassifier(ClassifierMixin, Predicting):
    """A classifier whose `model_` has a `ClassHead`."""

    class_weight: Any
    reject_below: float
    reject_label: Any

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

        Rows with no label are left out.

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
        y, known = known_labels(y, self.classes_)
        # Text labels cannot be compared with numbers, and this says so.
        unique_labels(y, self.classes_)
        right = (self.classes_[logs[known].argmax(axis=1)] == y) & ~self._label(logs[known])[1]
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(right, weights=weights))

    @documented
    def explain(self, X: Any, count: int = 3) -> Explanation:
        """Predict, and name the training rows that weigh most in each prediction.

        Parameters
        ----------
        $X
        count : int, default=3
            How many training rows to name for each row. With 0 it is as quick as `predict`.

        Returns
        -------
        Explanation
            The labels and probabilities, with the positions and codes of those training rows.
        """
        logs, rows, weights, empty = self._explained(X, count)
        labels, rejected = self._label(logs)
        return Explanation(labels, np.exp(logs), rows, weights, empty, rejected)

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
            The differences in the units of `X`, which are seconds for dates. They are 0 at the
            missing entries, and in categories and columns that are left out.
        """

        def misses(values: np.ndarray, estimates: np.ndarray) -> np.ndarray:
            found = values - self.encoder_.expected(estimates)
            return np.where(np.isfinite(found) & ~self.schema_.where(Category), found, 0)

        return like(X, self._estimate(X, misses))

    def _read_labelled(self, X: Any, y: Any, groups: Any = None) -> Labelled:
        """The rows and their labels. It sets `classes_`."""
        labelled = read_labels(self, self._read_training(X), y, groups)
        self.classes_ = labelled.classes
        return labelled

    def _head(self, labels: np.ndarray, rule: str = "sum") -> ClassHead:
        weights = None
        if self.class_weight is not None:
            y = self.classes_[labels]
            weights = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
                raise ValueError(f"class_weight must be finite and not negative, got {weights}")
        return ClassHead(Strata.of(labels), rule, weights)

    def _log_probabilities(self, X: Any) -> np.ndarray:
        return self._outputs(X, "the class priors")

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
