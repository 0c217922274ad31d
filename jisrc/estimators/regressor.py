"""The estimator that predicts a number."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import RegressorMixin

from jisrc.estimators.constraints import COUNT, POSITIVE, parameter
from jisrc.estimators.labels import read_numbers
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.predicting import Predicting
from jisrc.estimators.supervised import Supervised, select
from jisrc.features.encoding import shares_one_unit
from jisrc.prediction.column_search import Table, tune_column_predictor
from jisrc.prediction.number_head import NumberHead, quantile_strata
from jisrc.validation.folds import Progress


class Estimate(NamedTuple):
    """What `ISRCRegressor.explain` tells about each prediction.

    Attributes
    ----------
    predictions : array of shape (n_samples,)
        What `predict` gives.
    low, high : arrays of shape (n_samples,)
        What `interval` gives.
    rows : array of shape (n_samples, count)
        The positions of the training rows with the largest positive codes, largest first. If too
        few codes are positive, the rest is −1.
    weights : array of shape (n_samples, count)
        The codes of those rows, and 0 where `rows` is −1.
    empty : boolean array of shape (n_samples,)
        Whether the sample had no usable entry, and so got the mean target.
    """

    predictions: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    empty: np.ndarray


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ISRCRegressor(RegressorMixin, Predicting, Supervised):
    """Predict a number from a row with holes, with an interval. It tunes itself.

    A row is written as a combination of the training rows by ridge codes, and its prediction is the
    same combination of their targets. The codes are in a kernel with a learned weight for each
    column of a table, or for each principal component of dense rows such as spectra.

    Parameters
    ----------
    p : float or sequence of float, default=(0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
        The fractions of a held-out row that stay observed, unless `fit` is given `like`.
    $cv
    n_steps : int, default=48
        The number of steps of gradient descent for each kernel.
    $random_state
    $table

    Attributes
    ----------
    $schema
    $importances
    best_score_ : float
        R² on the held-out rows, as a mean over the fractions `p`.
    validation_ : dict of arrays
        Columns for a DataFrame, with a row for each fraction "p" of the known cells that is kept.
        The last has p = 1, and so the table's own holes. "ISRC" is the root mean square error, and
        "low" and "high" bound its 95% interval. "R2" and "MAE" follow, and the root mean square
        errors of the baselines "Nearest neighbour" and "Mean".
    forms_ : tuple
        The fits in each kernel. Each has `settings`, a dict that sums up its hyperparameters.
    histories_ : list of dicts of arrays
        The loss and those settings along each kernel's descent, as columns for a DataFrame.
    $sources
    $ranges
    n_iter_ : int
        The steps of gradient descent that each kernel took.
    $features_in

    References
    ----------
    Shi, Zheng and Yang (2015) code a row on the training rows. The weights follow Rasmussen and
    Williams (2006), chapter 5.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from jisrc.estimators import ISRCRegressor
    >>> X = load_wine().data
    >>> X, flavanoids = np.delete(X, 6, axis=1), X[:, 6]
    >>> X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    >>> model = ISRCRegressor().fit(X[::2], flavanoids[::2])
    >>> model.score(X[1::2], flavanoids[1::2]) > 0.7
    True
    >>> low, high = model.interval(X[1::2], coverage=0.9)
    >>> bool(np.mean((low <= flavanoids[1::2]) & (flavanoids[1::2] <= high)) > 0.8)
    True
    """

    p: Any = parameter((0.1, 0.2, 0.3, 0.5, 0.7, 1.0), POSITIVE, "array-like")
    cv: Any = parameter(5, "cv_object")
    n_steps: int = parameter(48, COUNT)
    random_state: Any = parameter(0, "random_state")
    kinds: Any = parameter(None, dict, {"continuous"})
    missing_values: Any = None

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        like: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn the kernels on `X`, and keep its rows.

        Parameters
        ----------
        $X
        y : array of shape (n_samples,)
            The target of each row. A row is left out, with a warning, if its target is NaN, or is a
            code for missing or a lone value that lies far from all others.
        $groups
        $sample_weight
        $validation

        Returns
        -------
        $fitted
        """
        rows = self._read_training(X)
        targets = read_numbers(self, rows, y, groups)
        weights = self._weights(sample_weight, np.flatnonzero(targets == targets), len(targets))
        selection = select(rows, targets, weights, merge=True)
        strata = np.r_[quantile_strata(targets[selection.positions]), -1][selection.kept_as]
        features, plan = self._prepare(X, rows, selection, strata, (groups, like, progress))
        table = Table(features, self.encoder_.of_feature, selection.weights, shares_one_unit(rows))
        head = NumberHead(targets[selection.positions], np.zeros(0))
        self._keep(tune_column_predictor(table, head, plan, self.n_steps))
        return self

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's target. One with no usable entry gets the mean, and a warning.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_samples,)
            The predictions.
        """
        return self._outputs(X, "the mean target")[:, 0]

    @documented
    def interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Give each row a range that holds its target with a chosen probability.

        The range comes from the errors on held-out rows, and is wider for a row whose holes hide
        more. The probability holds on average over rows like the training rows.

        Parameters
        ----------
        $X
        coverage : float, default=0.9
            That probability.

        Returns
        -------
        low, high : arrays of shape (n_samples,)
            The ends of the ranges.
        """
        return self._interval(self._outputs(X, "the mean target"), coverage)

    @documented
    def explain(self, X: Any, count: int = 3, coverage: float = 0.9) -> Estimate:
        """Predict, and name the training rows that weigh most in each prediction.

        Parameters
        ----------
        $X
        count : int, default=3
            How many training rows to name for each row. With 0 it is as quick as `predict`.
        coverage : float, default=0.9
            The probability of the intervals.

        Returns
        -------
        Estimate
            The predictions and intervals, with the positions and codes of those training rows.
        """
        outputs, *rest = self._explained(X, count)
        return Estimate(outputs[:, 0], *self._interval(outputs, coverage), *rest)

    def _interval(self, outputs: np.ndarray, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, got {coverage}")
        head: Any = self.model_.head
        return head.interval(outputs, coverage)
