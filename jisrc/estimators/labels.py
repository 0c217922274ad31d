"""Read the labels or the numbers that an estimator is to predict, some of which may be missing."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from jisrc.features.fences import CODES, fit_fences
from jisrc.features.schema import Typed
from jisrc.features.spelling.cells import counted, number, plural
from jisrc.features.targets import one_spelling_each


class Labelled(NamedTuple):
    """Training rows with their labels."""

    rows: Typed
    classes: np.ndarray  # the distinct labels, sorted
    labels: np.ndarray  # each row's place among them, or −1 if it has no label

    @property
    def known(self) -> np.ndarray:
        """The positions of the rows that have a label."""
        return np.flatnonzero(self.labels >= 0)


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


def _known(estimator: Any, rows: Typed, y: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """`known_labels` for a fit, with a warning if any row has none."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    check_consistent_length(rows.values, y := y if hasattr(y, "__len__") else np.asarray(y), groups)
    y, known = known_labels(y)
    if lacking := len(rows.values) - len(known):
        message = f"Left out for want of a label: {plural(lacking, 'row')} of {len(rows.values):,}."
        warnings.warn(message, UserWarning, stacklevel=5)
    return y, known


def read_labels(estimator: Any, rows: Typed, y: Any, groups: Any) -> Labelled:
    """Number the classes."""
    (y, known), labels = _known(estimator, rows, y, groups), np.full(len(rows.values), -1)
    check_classification_targets(y)
    classes, labels[known] = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has one class, {classes[0]}; a classifier needs two or more")
    return Labelled(rows, classes, labels)


def read_numbers(estimator: Any, rows: Typed, y: Any, groups: Any) -> np.ndarray:
    """Each row's target, or NaN if it has none or one that is far from all others."""
    (y, known), targets = _known(estimator, rows, y, groups), np.full(len(rows.values), np.nan)
    if y.dtype.kind in "mM" or None in map(number, y if y.dtype.kind in "OU" else ()):
        raise ValueError("y must hold numbers; for classes, use ISRCClassifierCV")
    targets[known] = y.astype(float)
    far = fit_fences(targets[:, None], False).far(targets[:, None])[:, 0]
    # Several far targets that are no codes are the very cases that a user may care most about.
    coded = np.isin(targets, CODES)
    if (far := far & (coded | (np.sum(far & ~coded) == 1))).any():
        examples = counted("row", [f"{target:g}" for target in targets[far]])
        message = f"Left out for a target that is far from all others: {examples}."
        warnings.warn(message, UserWarning, stacklevel=3)
    return np.where(far, np.nan, targets)
