"""The classifier that chooses its own form and settings."""

from typing import Any, ClassVar, Self

from jisrc.estimators.constraints import (
    COUNT,
    StrOptions,
)
from jisrc.estimators.predicting import MaskedClassifier
from jisrc.estimators.validating import Progress, SelfTuning
from jisrc.features.scaling import unit_ranges
from jisrc.lasso.robust import DEFAULT_TAUS
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.recognition.classes import read_labels
from jisrc.recognition.completion import fill_training_rows, warp_for_filling
from jisrc.recognition.model import Classifier
from jisrc.tuning.selection import Validator, select_forms


class ISRCClassifierCV(MaskedClassifier, SelfTuning):
    """ISRC in its whitened kernel form, with every setting learned on held-out training rows.

    Gradient descent sets τ, the shrinkage, the kernel's width and a weight for each feature, for
    rows as they are and for normalised rows. A head then weighs those forms and sets the
    temperature, both by how much of a sample is observed. The features' units make no difference.

    Args:
        p: The observed shares under which to validate, unless `fit` is given `like`.
        cv: The number of folds, or a splitter. The metric is fitted anew in each.
        loss: "auto" takes the absolute loss for a sample that is far noisier than any in the
            validation, and the squared loss for the rest. Or one of `ISRCClassifier`'s for all.
        n_steps: The steps of gradient descent for each form.
        random_state: Of the folds and masks.
        reject_below, reject_label, tol, max_iter: As for `ISRCClassifier`.

    Attributes:
        classes_: The distinct labels, sorted.
        forms_: The forms that were kept, weightiest first, each with its `settings`.
        tau_, shrinkage_, gamma_: Those of the first form.
        temperature_: Of the softmax over the forms' mean score, for a complete sample.
        scale_: Each feature's range, after any log, by which it is divided.
        best_score_: The accuracy on the validation samples.
        validation_: That accuracy for each "p", beside two baselines, as columns for a DataFrame.
        histories_: The loss and each setting along each descent, likewise.
    """

    _parameter_constraints: ClassVar[dict] = (
        MaskedClassifier._parameter_constraints
        | SelfTuning._parameter_constraints
        | {"loss": [StrOptions({"auto", *DEFAULT_TAUS})], "n_steps": [COUNT]}
    )

    def __init__(
        self,
        *,
        p: Any = (0.1, 0.2, 0.3, 0.5, 0.7, 1.0),
        cv: Any = 5,
        loss: str = "auto",
        n_steps: int = 24,
        random_state: Any = 0,
        reject_below: float = 0.0,
        reject_label: Any = -1,
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
    ) -> None:
        self.p, self.cv, self.loss, self.n_steps = p, cv, loss, n_steps
        self.random_state, self.tol, self.max_iter = random_state, tol, max_iter
        self.reject_below, self.reject_label = reject_below, reject_label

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

        Args:
            groups: A name for each row. Rows with the same one are held out together.
            like: Rows whose holes are like those to come. Only where they are NaN is read.
            progress: Called with the work done and its total.
        """
        X, of_atom = self._read_labelled(X, y)
        generator, classes = self._generator(), read_labels(of_atom, X)
        splits = self._splits(of_atom, groups, generator)
        given, warp = self._training_rows(X)
        filled = fill_training_rows(rows := warp.apply(given))
        scaling = unit_ranges(filled)
        masks = self._masks(like)
        validator = Validator(
            scaling.apply(rows), classes, splits, masks, scaling.usable, generator
        )
        selection = select_forms(
            validator, self.n_steps, self._limits, progress or (lambda *_: None)
        )
        self.best_score_ = float(selection.correct.mean())
        self.validation_ = validator.compare(selection.correct)
        self.histories_ = [{"loss": path.loss, **path.parameters} for path in selection.histories]
        self.model_ = Classifier(
            warp.undo(filled, rows),
            of_atom,
            rows.mask.any(axis=0),
            selection.forms,
            True,
            self.loss,
            warp=warp,
            filling_warp=warp_for_filling(given, warp),
        )
        self.forms_, self.scale_ = selection.forms, scaling.spans
        self.tau_, self.shrinkage_, self.gamma_ = map(
            self.forms_[0].settings.get, ("tau", "shrinkage", "gamma")
        )
        self.temperature_ = 1 / sum(form.sharpness[1] for form in self.forms_)
        return self
