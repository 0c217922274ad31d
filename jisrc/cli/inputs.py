"""From a command's arguments to a source of samples, and from a model file to its layout."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jisrc.cli.session import Session
from jisrc.cli.summaries import describe_columns
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, ISRCRegressor, load
from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import plural
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.files.columns import Choices
from jisrc.files.folders import FolderSource
from jisrc.files.series import SeriesTable
from jisrc.files.source import Batch, Fitted, Layout, Source
from jisrc.files.table import numbered
from jisrc.files.tables import NewTable
from jisrc.files.training import TrainingTable

MOST_CLASSES = 2000
# The options that apply only to a table, by their names in `Choices`.
FOR_TABLES = {
    "identifier": "--id",
    "kinds": "--kind",
    "day_first": "--day-first or --month-first",
    **{
        name: f"--{name}"
        for name in ("sheet", "groups", "time", "ignore", "missing", "encoding", "decimal")
    },
}


class Own(NamedTuple):
    """A source that is filled or cleaned from its own samples.

    Attributes:
        source: It has been read.
        batch: All samples that a copy of the source has.
        known: Whether each feature has a value in some sample.
        rows: The samples to learn from, in the known features. They lack any blank rows.
        groups: The group of each of the `rows`, or None.
    """

    source: Source
    batch: Batch
    known: np.ndarray
    rows: Typed
    groups: list[str] | None


class Input(NamedTuple):
    """A table or a folder of images, with the options on how to read it."""

    path: Path
    choices: Choices
    masks: Path | None = None
    size: str | None = None
    no_time: bool = False

    @classmethod
    def of(cls, path: Path, options: Mapping[str, Any]) -> "Input":
        """From a command's parameters by name, of which it takes those that it knows."""
        choices = Choices(
            **{name: options[name] for name in Choices._fields if options.get(name) is not None}
        )
        if (no_time := options.get("no_time", False)) and choices.time:
            raise ValueError("--time and --no-time contradict each other")
        return cls(path, choices, options.get("masks"), options.get("size"), no_time)

    def as_series(self) -> "Input":
        """Have a table's rows taken as a series if they are one, unless --no-time is given."""
        return self._replace(choices=self.choices._replace(seeks_time=not self.no_time))

    def for_classes(self, asked: bool) -> "Input":
        """An option that only a classifier has settles the task, if it was `asked` for."""
        if asked and self.choices.task == "numbers":
            raise ValueError("--tau, --loss and --balanced are for classes, and not for numbers")
        return self._replace(choices=self.choices._replace(task="classes")) if asked else self

    def open(self, fitted: Fitted | None, session: Session) -> Source:
        images = bool(fitted.layout.image) if fitted else self.path.is_dir()
        if self.path.is_dir() and not images:
            raise ValueError(f"{self.path} is a folder, but the model was fitted to a table")
        for_tables = {option: getattr(self.choices, name) for name, option in FOR_TABLES.items()}
        for option, value in (
            for_tables if images else {"--masks": self.masks, "--size": self.size}
        ).items():
            if value not in (None, ()):
                raise ValueError(f"{option} does not apply to {'images' if images else 'a table'}")
        if images and self.choices.task == "numbers":
            raise ValueError("--task numbers does not apply to images, whose folders are classes")
        if images:
            layout = fitted.layout if fitted else None
            return FolderSource(self.path, layout, read_size(self.size), self.masks, session.tell)
        if fitted:
            return NewTable(self.path, fitted, self.choices, session.tell)
        reader = SeriesTable if self.choices.seeks_time else TrainingTable
        return reader(self.path, self.choices, session.tell)

    def read_own(self, out: Path | None, session: Session) -> Own:
        """Read and describe samples of which a copy may be written to `out`. Labels are no part."""
        session.begin("Reading")
        source = self.open(None, session)
        source.labelled = False
        if isinstance(source, TrainingTable):
            source.copied = True
        if out:
            source.check_output(out)
        batch = source.read_all(session.advance)
        if isinstance(source, TrainingTable):
            describe_columns(source.survey, session)
        if not (known := ~np.isnan(batch.values).all(axis=0)).any():
            raise ValueError(f"{self.path} has no values to learn from")
        schema = source.schema.take(np.flatnonzero(known).tolist())
        rows = Typed(schema, batch.values[:, known], source.layout.named)
        groups = batch.groups if any(batch.groups) else None
        return Own(source, source.as_written(batch), known, rows, groups)

    def read_training(self, session: Session) -> tuple[Source, Batch]:
        """Read and describe the samples. If they have labels, those with none are left out."""
        session.begin("Reading")
        source = self.open(None, session)
        batch = source.read_all(session.advance)
        if isinstance(source, TrainingTable):
            describe_columns(source.survey, session)
            for name in source.survey.repeated if source.roles.groups is None else ():
                session.tell(
                    f"{name!r} repeats. If its rows share a subject, name it with --groups."
                )
        if source.labelled and (lacking := batch.labels.count("")):
            session.tell(
                f"Left out for want of a label: {plural(lacking, 'row')} of {len(batch.labels):,}."
            )
            batch = batch.take(np.flatnonzero(batch.labels))
        (count, features), names = batch.values.shape, set(batch.labels)
        if source.labelled and len(names) < 2:
            found = f"a single class, {names.pop()!r}" if names else "no labels"
            raise ValueError(f"{self.path} has {found}; two or more classes are needed")
        if (missing := batch.holes.sum() / batch.sizes.sum()) == 1:
            raise ValueError(f"{self.path} has no values to learn from")
        if source.labelled and not source.numeric and len(names) > MOST_CLASSES:
            raise ValueError(
                f"{self.path} has {len(names):,} classes, over the limit of {MOST_CLASSES:,}"
            )
        classes = f", {len(names)} classes" if source.labelled and not source.numeric else ""
        if source.numeric and not self.choices.task:
            session.tell(
                "The label is taken for a number to predict; --task classes says otherwise."
            )
        elif (
            len(names) > 2
            and not self.choices.task
            and not self.path.is_dir()
            and all(map(looks_numeric, names))
        ):
            session.tell(
                "The labels are taken for classes; --task numbers predicts a number instead."
            )
        session.tell(
            f"{count:,} samples, {plural(features, 'feature')}{classes}; "
            f"{missing:.1%} of the values are missing."
        )
        return source, batch


def read_size(size: str | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX×,]([1-9]\d*))?", size)):
        raise ValueError(f"--size must be a width and a height such as 64x48, got {size!r}")
    return int(match[1]), int(match[2] or match[1])


def choose_model(source: Source, tau: float | None, loss: str | None, seed: int) -> Any:
    """Given τ, the paper's model, with a table's columns scaled, as their units may differ."""
    if source.numeric:
        return ISRCRegressor(random_state=seed)
    if tau is None:
        return ISRCClassifierCV(loss=loss or "auto", random_state=seed)
    return ISRCClassifier(tau, loss=loss or "squared", scale=not source.layout.image)


def targets_of(source: Source, batch: Batch) -> np.ndarray:
    """The labels of a training batch as an estimator takes them."""
    return np.array(batch.labels, float if source.numeric else object)


def load_model(path: Path) -> tuple[Any, Fitted]:
    model, layout = _model_and_layout(path)
    return model, Fitted(
        layout, model.schema_, model.missing_values, isinstance(model, ISRCRegressor)
    )


def _model_and_layout(path: Path) -> tuple[Any, Layout]:
    """A model that the library saved has no layout, so its features' names or order stand in."""
    model = load(path)
    if not isinstance(model, ISRCClassifier | ISRCClassifierCV | ISRCRegressor | ISRCImputer):
        raise ValueError(
            f"{path} holds a model of the kind {type(model).__name__}, but the commands take an "
            "ISRC classifier, regressor or imputer. Open it in Python with jisrc.estimators.load"
        )
    if hasattr(model, "layout_"):
        try:
            layout = Layout(**model.layout_)
            features = np.prod(layout.image) if layout.image else len(layout.features)
            shape = len(model.model_.scaled), model.n_features_in_
            if (len(layout.rows), features) == shape == getattr(layout.holes, "shape", shape):
                return model, layout
        except TypeError:
            pass
        raise ValueError(f"{path} is damaged: its names of columns and rows do not fit its arrays")
    named = hasattr(model, "feature_names_in_")
    names = list(model.feature_names_in_) if named else numbered(model.n_features_in_)
    rows = getattr(model, "sources_", np.arange(len(model.model_.scaled))) + 1
    return model, Layout(names, names, named, rows=list(map(str, rows.tolist())))
