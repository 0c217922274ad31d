"""The classifier that chooses its own form and settings."""

from dataclasses import dataclass
from typing import Any, Self

from jisrc.estimators.constraints import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, parameter
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.predicting import MaskedClassifier
from jisrc.estimators.validating import SelfTuning
from jisrc.imputation.training import prepare_rows
from jisrc.lasso.robust import DEFAULT_TAUS
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.prediction.metrics import recalls
from jisrc.prediction.search import tune_predictor
from jisrc.validation.folds import Progress


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ISRCClassifierCV(MaskedClassifier, SelfTuning):
    """ISRC in its whitened kernel form, with all hyperparameters learned on held-out rows.

    Gradient descent sets τ, the shrinkage, the kernel's width and the weights of the features. It
    does so for two forms: with the rows as they are, and with each row normalised. The forms'
    scores are then added with weights that depend on how much of a row is observed, which also
    calibrates the probabilities. The features' units make no difference.

    Parameters
    ----------
    p : float or sequence of float, default=(0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
        The fractions of a held-out row that stay observed, unless `fit` is given `like`.
    $cv
    loss : {"auto", "squared", "absolute", "huber"}, default="auto"
        "auto" takes the squared loss, but also tries the absolute loss on a row that is far noisier
        than those of the validation. The others hold for all rows, as in `ISRCClassifier`.
    n_steps : int, default=24
        The number of steps of gradient descent for each form.
    $random_state
    $class_weight
    $table
    $rejection
    $limits

    Attributes
    ----------
    $classes
    $schema
    forms_ : tuple
        The one or two forms that were kept, with the weightiest first. Each has `settings`, a dict
        of its hyperparameters.
    tau_, shrinkage_, gamma_ : float
        Those hyperparameters of the first form. They mean what they do in `ISRCClassifier`.
    temperature_ : float
        The temperature of the softmax over the forms' mean score, for a complete row.
    $ranges
    best_score_ : float
        The accuracy on the held-out rows, as a mean over the fractions `p`. It is a little
        optimistic, as those rows did the tuning.
    validation_ : dict of arrays
        Columns for a DataFrame, with a row for each fraction "p" of the known cells that is kept.
        The last has p = 1, and so the table's own holes. "ISRC" is the accuracy, and "low" and
        "high" bound its 95% interval. "Balanced" is the mean recall, and with two classes there is
        an "AUC". "Nearest neighbour" and "Largest class" are the accuracies of two baselines.
    recall_ : array of shape (n_classes,)
        The fraction of each class's held-out rows that got their label, with their own holes.
    sources_ : array of shape (n_atoms,)
        The positions of the training rows that have a label, and so are atoms.
    histories_ : list of two dicts of arrays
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
        like: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Tune on folds of `X`, and keep all of its rows as atoms.

        Parameters
        ----------
        $X
        $labels
        $validation

        Returns
        -------
        $fitted
        """
        rows, _, labels, groups, self.sources_ = self._read_labelled(X, y, groups)
        training = prepare_rows(self._encode_training(X, rows), self.encoder_.of_feature)
        plan, head = self._plan(rows, labels, groups, like, progress), self._head(labels)
        tuned = tune_predictor(training, head, plan, self.n_steps, self.loss, self._limits)
        self.model_, histories, self.best_score_, self.validation_, (outputs, targets) = tuned
        self.recall_ = recalls(outputs.argmax(axis=1) == targets, targets, len(self.classes_))
        self.histories_ = [{"loss": each.loss, **each.parameters} for each in histories]
        self.n_iter_ = int(histories[0].iteration[-1])
        self.scale_ = self.encoder_.by_column(training.scaling.spans)
        self.forms_, self.recipe_ = self.model_.members, self.model_.imputer_config
        first = self.forms_[0].settings
        self.tau_, self.shrinkage_, self.gamma_ = first["tau"], first["shrinkage"], first["gamma"]
        self.temperature_ = 1 / sum(form.weights[1] for form in self.forms_)
        return self
