"""Read the labels that a classifier is given, some of which may be missing."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import plural
from jisrc.features.targets import one_spelling_each


class Labelled(NamedTuple):
    """The training rows that have a label."""

    rows: Typed
    classes: np.ndarray  # the distinct labels, sorted
    labels: np.ndarray  # each row's place among them
    groups: np.ndarray | None
    positions: np.ndarray  # among the rows that were given


def known_labels(y: Any, classes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are not missing, and their positions.

    Texts that are equal numbers get one spelling, which is that in `classes` if it is there.
    """
    nullable = isinstance(y, pd.Series | list | tuple) and pd.isna(np.asarray(y, object)).any()
    y = column_or_1d(np.asarray(y, object) if nullable else y, warn=True)
    if not len(known := np.flatnonzero(pd.notna(y))):
        raise ValueError("Input y contains NaN and no label")
    y = y[known]
    if y.dtype.kind in "OU" and all(isinstance(label, str) for label in y):
        own = [] if classes is None or classes.dtype.kind not in "OU" else classes.tolist()
        spelling = one_spelling_each([*y.tolist(), *map(str, own)])
        chosen = {spelling[str(name)]: name for name in own}
        names = [
            label if label in own else chosen.get(spelling[label], spelling[label])
            for label in y.tolist()
        ]
        return np.array(names, y.dtype.kind), known
    if y.dtype == object:
        if any(isinstance(label, str) for label in y):
            raise ValueError("y mixes text with other labels; convert them all to one type")
        y = pd.Series(y).infer_objects().to_numpy()
        y = y.astype(str) if y.dtype == object and isinstance(y[0], pd.Interval) else y
    assert_all_finite(y, input_name="y")
    return y, known


def read_labels(rows: Typed, y: Any, groups: Any) -> Labelled:
    """Leave out the rows with no label, with a warning, and number the classes."""
    check_consistent_length(rows.values, y := y if hasattr(y, "__len__") else np.asarray(y), groups)
    y, known = known_labels(y)
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has one class, {classes[0]}; a classifier needs two or more")
    if lacking := len(rows.values) - len(known):
        message = f"Left out for want of a label: {plural(lacking, 'row')} of {len(rows.values):,}."
        warnings.warn(message, UserWarning, stacklevel=4)
        rows = rows.take(known)
    groups = None if groups is None else np.ravel(groups)[known]
    return Labelled(rows, classes, labels, groups, known)
