"""`jisrc fit`."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jisrc.cli.imputing import Imputing
from jisrc.cli.inputs import Input, choose_model, targets_of
from jisrc.cli.session import Session
from jisrc.cli.summaries import error_table, importance_sentence, recall_sentence, validation_table
from jisrc.core.arrays import check_positive
from jisrc.estimators import ISRCRegressor, save
from jisrc.files.training import TrainingTable

# In fewer dimensions, the atoms of any class can rebuild a sample.
FEWEST_FEATURES = 20
# --balanced is suggested if the balanced accuracy is so much lower than the plain one.
UNBALANCED = 0.15
WITHOUT_LABELS = "--time, --bounds and --raw are for a table with no labels"


class Settings(NamedTuple):
    """The options that choose the model."""

    tau: float | None
    loss: str | None
    balanced: bool
    imputing: Imputing


def run_fit(train: Input, out: Path, settings: Settings, session: Session) -> None:
    tau, loss, balanced, imputing = settings
    if tau is not None:
        check_positive("--tau", tau)
    if out.is_dir():
        raise ValueError(f"{out} is a folder; --out names the model's file")
    for_imputer = bool(train.choices.time or imputing.bounds or imputing.raw)
    if for_imputer and (train.choices.label or tau or loss or balanced or train.path.is_dir()):
        raise ValueError(WITHOUT_LABELS)
    train = train if train.choices.label else train.as_series()
    source, batch = train.for_classes(bool(tau or loss or balanced)).read_training(session)
    if for_imputer and source.labelled:
        raise ValueError(WITHOUT_LABELS)
    if not source.labelled and (tau or loss or balanced):
        remedy = "put each class's images in a folder of its own"
        remedy = remedy if source.layout.image else "name the labels' column with --label"
        raise ValueError(f"--tau, --loss and --balanced are for a classifier; {remedy}")
    model = (
        choose_model(source, tau, loss, imputing.seed)
        if source.labelled
        else imputing.imputer(source)
    )
    labels = targets_of(source, batch) if source.labelled else None
    if balanced:
        model.set_params(class_weight="balanced")
    options: dict[str, Any] = {
        "groups": batch.groups if any(batch.groups) else None,
        "progress": session.advance,
    }
    session.begin("Fitting")
    model.fit(source.typed(batch.values), labels, **({} if tau else options))
    batch = batch.take(model.sources_) if source.labelled else batch
    layout = dataclasses.replace(source.layout, rows=batch.identifiers)
    if isinstance(source, TrainingTable):
        model.set_params(**source.parameters())
        held = model.encoder_.expected(model.model_.rows)
        same = np.abs(held - batch.values) <= 1e-6 * np.abs(held).max(axis=0)
        layout = dataclasses.replace(layout, holes=~same)
    model.layout_ = vars(layout)
    save(model, out)
    if not source.labelled:
        session.tell(
            f"With no labels the model only completes. "
            f"Its validation error is {model.error_:.0%} of the column means'."
        )
    elif tau and batch.values.shape[1] < FEWEST_FEATURES:
        session.tell(
            "The paper's model is weak on so few features; without --tau the model suits them."
        )
    elif not tau:
        tell_validation(model, session)
        if source.layout.features[1:]:
            session.tell(importance_sentence(source.layout.features, model.feature_importances_))
    session.tell(f"Wrote {out}")


def tell_validation(model: Any, session: Session) -> None:
    validation = model.validation_
    session.tell("Validation on held-out rows, with their own holes and with more:")
    if isinstance(model, ISRCRegressor):
        return session.console.print(error_table(validation))
    session.console.print(validation_table(validation))
    session.tell(recall_sentence(model.classes_.tolist(), model.recall_, model.model_.strata.sizes))
    if not model.class_weight and validation["Balanced"][-1] < validation["ISRC"][-1] - UNBALANCED:
        session.tell("--balanced would find more of the rare classes, at some cost in accuracy.")
