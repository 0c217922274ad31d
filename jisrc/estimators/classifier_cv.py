"""The classifier that chooses its own form and settings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jisrc.estimators.classifying import MaskedClassifier
from jisrc.estimators.constraints import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, parameter
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.supervised import Supervised, select
from jisrc.features.encoding import shares_one_unit
from jisrc.features.schema import Typed
from jisrc.imputation.training import prepare_rows
from jisrc.lasso.robust import DEFAULT_TAUS
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.prediction.column_search import Table, tune_column_predictor
from jisrc.prediction.metrics import recalls
from jisrc.prediction.search import tune_predictor
from jisrc.validation.folds import Progress

# With more columns or classes than these, the whitened kernel is taken. They are rules of thumb.
MOST_COLUMNS, MOST_CLASSES = 400, 64
# So it is for an assay, and for continuous measurements that have under so many rows each.
FEWEST_ROWS_FOR_EACH = 10


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ISRCClassifierCV(MaskedClassifier, Supervised):
    """Classify by ridge codes on the training rows, in a kernel that is learned from them.

    A table gets the column kernel, which has a weight for each column and for ramps between its
    quantiles. Images, spectra, assays and very wide tables get the whitened kernel, for which
    gradient descent sets τ, the shrinkage, the width and the features' weights on held-out rows.
    Several such forms are blended, and the probabilities are calibrated for how much of a row is
    observed. The features' units make no difference.

    Parameters
    ----------
    p : float or sequence of float, default=(0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
        The fractions of a held-out row that stay observed, unless `fit` is given `like`.
    $cv
    loss : {"auto", "squared", "absolute", "huber"}, default="auto"
        "auto" takes the squared loss, but also tries the absolute loss on a row that is far noisier
        than those of the validation. The others hold for all rows, as in `ISRCClassifier`, and
        the last two select the whitened kernel.
    n_steps : int, default=24
        The number of steps of gradient descent for each form. The column kernel takes twice as
        many.
    $random_state
    $class_weight
    $table
    $rejection
    $limits

    Attributes
    ----------
    $classes
    $schema
    $importances
    forms_ : tuple
        The forms that were kept. Each has `settings`, a dict of its hyperparameters.
    tau_, shrinkage_, gamma_ : float
        Those of the first form. In the whitened kernel they mean what they do in `ISRCClassifier`.
        In the column kernel they are one over the noise, the shrinkage of the Gaussian that fills
        the holes, and the mean weight in the distance.
    temperature_ : float
        The temperature of the whitened kernel's softmax for a complete row, and else 1.
    $ranges
    best_score_ : float
        The accuracy on the held-out rows, as a mean over the fractions `p`.
    validation_ : dict of arrays
        Columns for a DataFrame, with a row for each fraction "p" of the known cells that is kept.
        The last has p = 1, and so the table's own holes. "ISRC" is the accuracy, and "low" and
        "high" bound its 95% interval. "Balanced" is the mean recall, and with two classes there is
        an "AUC". "Nearest neighbour" and "Largest class" are the accuracies of two baselines.
    recall_ : array of shape (n_classes,)
        The fraction of each class's held-out rows that got their label, with their own holes.
    $sources
    histories_ : list of dicts of arrays
        The loss and each hyperparameter along each form's descent, as columns for a DataFrame.
    n_iter_ : int
        The steps of gradient descent that each form took.
    $features_in

    References
    ----------
    Shi, Zheng and Yang (2015). The ridge codes follow Zhang, Yang and Feng (2011).

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from jisrc.estimators import ISRCClassifierCV
    >>> X, y = load_wine(return_X_y=True)
    >>> model = ISRCClassifierCV().fit(X[::2], y[::2])
    >>> X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    >>> model.explain(X[1::2], count=2).rows.shape
    (89, 2)
    """

    p: Any = parameter((0.1, 0.2, 0.3, 0.5, 0.7, 1.0), POSITIVE, "array-like")
    cv: Any = parameter(5, "cv_object")
    loss: str = parameter("auto", {"auto", *DEFAULT_TAUS})
    n_steps: int = parameter(24, COUNT)
    random_state: Any = parameter(0, "random_state")
    class_weight: Any = parameter(None, dict, {"balanced"})
    kinds: Any = parameter(None, dict, {"continuous"})
    missing_values: Any = None
    reject_below: float = parameter(0.0, FRACTION)
    reject_label: Any = -1
    tol: float = parameter(DEFAULT_TOL, NOT_NEGATIVE)
    max_iter: int | None = parameter(None, COUNT)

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
        """Tune on folds of `X`, and keep all of its rows as atoms.

        Parameters
        ----------
        $X
        $labels
        $groups
        $sample_weight
        $validation

        Returns
        -------
        $fitted
        """
        rows, _, labels = labelled = self._read_labelled(X, y, groups)
        weights, one_unit = (
            self._weights(sample_weight, labelled.known, len(labels)),
            shares_one_unit(rows),
        )
        by_column = self._suits_columns(rows, labels, one_unit, weights)
        selection = select(rows, labels, weights, merge=by_column)
        kept, own = np.unique(labels[selection.positions], return_inverse=True)
        if len(kept) < 2:
            raise ValueError("only one class has rows whose sample_weight is not zero")
        self.classes_ = self.classes_[kept]
        features, plan = self._prepare(
            X, rows, selection, labels, (groups, like, progress), by_column
        )
        head, columns = self._head(own), self.encoder_.of_feature
        if by_column:
            table = Table(features, columns, selection.weights, one_unit)
            tuned = tune_column_predictor(table, head, plan, 2 * self.n_steps)
        else:
            training = prepare_rows(features, columns)
            tuned = tune_predictor(training, head, plan, self.n_steps, self.loss, self._limits)
        self._keep(tuned)
        outputs, targets = tuned.held_out
        self.recall_ = recalls(outputs.argmax(axis=1) == targets, targets, len(kept))
        first = self.forms_[0].settings
        self.tau_, self.gamma_ = first["tau"], first["gamma"]
        self.shrinkage_ = tuned.model.shrinkage if by_column else first["shrinkage"]
        self.temperature_ = 1.0 if by_column else 1 / sum(form.weights[1] for form in self.forms_)
        return self

    def _suits_columns(
        self, rows: Typed, labels: np.ndarray, one_unit: bool, weights: np.ndarray
    ) -> bool:
        """Whether to take the column kernel. Only it weighs rows; only the other is robust."""
        weighted, robust = np.ptp(weights[weights > 0]) > 0, self.loss in ("absolute", "huber")
        if weighted and robust:
            raise ValueError(f"sample_weight cannot be combined with loss={self.loss!r}")
        schema, count = rows.schema, rows.schema.usable.sum()
        # Copies of a row are a weight, so a short table with copies goes where weights go.
        short = schema.is_measured and np.count_nonzero(weights) < FEWEST_ROWS_FOR_EACH * count
        assay = schema.is_assay or (
            short and np.ptp(select(rows, labels, weights, merge=True).weights) == 0
        )
        wide = one_unit or assay or count > MOST_COLUMNS
        return bool(weighted or not (robust or wide or len(self.classes_) > MOST_CLASSES))
