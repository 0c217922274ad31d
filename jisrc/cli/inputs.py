"""From a command's arguments to a source of samples, and from a model file to its layout."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.cli.session import Session
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, load
from jisrc.files.columns import Choices
from jisrc.files.folders import FolderSource
from jisrc.files.source import Batch, Layout, Source
from jisrc.files.table import numbered
from jisrc.files.tables import TableSource

MOST_CLASSES = 2000


class Input(NamedTuple):
    """A table or a folder of images, with the options on how to read it."""

    path: Path
    sheet: str | None = None
    header: bool | None = None
    masks: Path | None = None
    label: str | None = None
    identifier: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()
    size: str | None = None

    def open(self, layout: Layout | None, session: Session) -> Source:
        images = bool(layout.image) if layout else self.path.is_dir()
        if self.path.is_dir() and not images:
            raise ValueError(f"{self.path} is a folder, but the model was fitted to a table")
        for_tables = {"--sheet": self.sheet, "--id": self.identifier, "--groups": self.groups}
        for_images = {"--masks": self.masks, "--size": self.size}
        unsuited = {**for_tables, "--ignore": self.ignore} if images else for_images
        for option, value in unsuited.items():
            if value:
                raise ValueError(f"{option} does not apply to {'images' if images else 'a table'}")
        if images:
            return FolderSource(self.path, layout, read_size(self.size), self.masks, session.tell)
        choices = Choices._make(getattr(self, name) for name in Choices._fields)
        return TableSource(self.path, layout, choices, session.tell)

    def read_training(self, session: Session) -> tuple[Source, Batch]:
        session.begin("Reading")
        source = self.open(None, session)
        batch = source.read_all(session.advance)
        (count, features), names = batch.values.shape, set(batch.labels)
        if (missing := batch.holes.sum() / batch.sizes.sum()) == 1:
            raise ValueError(f"{self.path} has no values to learn from")
        if source.labelled and len(names) == 1:
            raise ValueError(
                f"{self.path} has a single class, {names.pop()!r}; two or more are needed"
            )
        if source.labelled and len(names) > MOST_CLASSES:
            raise ValueError(
                f"{self.path} has {len(names):,} classes, over the limit of {MOST_CLASSES:,}"
            )
        classes = f", {len(names)} classes" if source.labelled else ""
        session.tell(
            f"{count:,} samples, {features:,} features{classes}; "
            f"{missing:.1%} of the values are missing."
        )
        return source, batch


def read_size(size: str | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX×,]([1-9]\d*))?", size)):
        raise ValueError(f"--size must be a width and a height such as 64x48, got {size!r}")
    return int(match[1]), int(match[2] or match[1])


def choose_classifier(source: Source, tau: float | None, loss: str | None, seed: int) -> Any:
    """Given τ, the paper's model, with a table's columns scaled, as their units may differ."""
    if tau is None:
        return ISRCClassifierCV(loss=loss or "auto", random_state=seed)
    return ISRCClassifier(tau, loss=loss or "squared", scale=not source.layout.image)


def load_model(path: Path) -> tuple[Any, Layout]:
    """A model that the library saved has no layout, so its features' names or order stand in."""
    model = load(path)
    if not isinstance(model, ISRCClassifier | ISRCClassifierCV | ISRCImputer):
        raise ValueError(
            f"{path} holds a model of the kind {type(model).__name__}, but the commands take an "
            "ISRC classifier or imputer. Open it in Python with jisrc.estimators.load"
        )
    if hasattr(model, "layout_"):
        try:
            layout = Layout(**model.layout_)
            features = np.prod(layout.image) if layout.image else len(layout.features)
            if features == model.n_features_in_ and len(layout.rows) == len(model.model_.scaled):
                return model, layout
        except TypeError:
            pass
        raise ValueError(f"{path} is damaged: its names of columns and rows do not fit its arrays")
    named = hasattr(model, "feature_names_in_")
    names = list(model.feature_names_in_) if named else numbered(model.n_features_in_)
    return model, Layout(names, names, named, rows=numbered(len(model.model_.scaled)))


def with_names(values: np.ndarray, layout: Layout) -> Any:
    """What the estimator is given, so that it knows a header's names in Python too."""
    return pd.DataFrame(values, columns=layout.features, copy=False) if layout.named else values
