"""`jisrc fit`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.table import Table

from jisrc.cli.inputs import Input, choose_classifier, with_names
from jisrc.cli.session import Session
from jisrc.core.arrays import check_positive
from jisrc.estimators import ISRCImputer, save

# In fewer dimensions, the atoms of any class can rebuild a sample.
FEWEST_FEATURES = 20


def run_fit(
    train: Input, out: Path, tau: float | None, loss: str | None, seed: int, session: Session
) -> None:
    if tau is not None:
        check_positive("--tau", tau)
    if out.is_dir():
        raise ValueError(f"{out} is a folder; --out names the model's file")
    source, batch = train.read_training(session)
    if not source.labelled and (tau or loss):
        remedy = "put each class's images in a folder of its own"
        remedy = remedy if source.layout.image else "name the labels' column with --label"
        raise ValueError(f"--tau and --loss are for a classifier; {remedy}")
    model: Any = ISRCImputer(random_state=seed)
    labels = None
    if source.labelled:
        model, labels = choose_classifier(source, tau, loss, seed), np.array(batch.labels, object)
    options = {"groups": batch.groups if train.groups else None, "progress": session.advance}
    session.begin("Fitting")
    model.fit(with_names(batch.values, source.layout), labels, **({} if tau else options))
    model.layout_ = vars(dataclasses.replace(source.layout, rows=batch.identifiers))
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
        session.tell("Validation accuracy, by the fraction of entries observed:")
        session.console.print(accuracy_table(pd.DataFrame(model.validation_).set_index("p")))
    session.tell(f"Wrote {out}")


def accuracy_table(accuracies: pd.DataFrame) -> Table:
    """From a DataFrame with the observed fraction as its index, and a column for each method."""
    table = Table("Observed", *accuracies.columns)
    for fraction, row in accuracies.iterrows():
        table.add_row(f"{fraction:.0%}", *(f"{accuracy:.1%}" for accuracy in row))
    return table
