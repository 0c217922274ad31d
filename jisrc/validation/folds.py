"""Cross-validation, in which each row is held out once."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import check_consistent_length

from jisrc.validation.copies import merged_groups
from jisrc.validation.masks import Masks
from jisrc.validation.splits import Split

# It is called with the work that is done and the total.
Progress = Callable[[int, int], Any]

# A search trains on at most so many rows of a fold, so that it takes no longer on a large table.
MOST_TRAINING_ROWS = 4096


class Plan(NamedTuple):
    """How a search validates, where it gets its random numbers, and to whom it reports."""

    splits: list[Split]
    masks: Masks
    generator: np.random.Generator
    progress: Progress
    groups: np.ndarray  # a number for each row, which rows that are not independent share

    def thinned(self) -> "Plan":
        """With a random `MOST_TRAINING_ROWS` of each split's training rows, if it has more."""
        kept = (
            np.sort(self.generator.permutation(train)[:MOST_TRAINING_ROWS])
            for train, _ in self.splits
        )
        return self._replace(splits=list(map(Split, kept, (test for _, test in self.splits))))


def plan_search(
    labels: np.ndarray,
    groups: Any,
    cv: Any,
    masks: Masks,
    seed: int,
    progress: Progress | None,
    first_copies: np.ndarray | None = None,
) -> Plan:
    """The plan for some training rows.

    `labels` number the classes from 0. `cv` is the number of folds, or a scikit-learn splitter.
    `first_copies` is what `copies.originals` gives. No split trains on a copy of a held-out row.
    """
    generator = np.random.default_rng(seed)
    first_copies = np.arange(len(labels)) if first_copies is None else first_copies
    if cv is None or isinstance(cv, int | np.integer):
        folds = assign_folds(labels, groups, int(cv or 5), generator, first_copies)
        pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
    else:
        given = check_cv(cv).split(np.zeros((len(labels), 1)), labels, groups)
        pairs = [(_without_copies(train, test, first_copies), test) for train, test in given]
    splits = [Split(np.asarray(train), np.asarray(test)) for train, test in pairs]
    dependent = first_copies if groups is None else merged_groups(groups, first_copies)
    return Plan(splits, masks, generator, progress or (lambda *_: None), dependent)


def _without_copies(train: Any, test: Any, first_copies: np.ndarray) -> np.ndarray:
    """The training rows that are no copies of test rows, or all if too few would be left."""
    kept = np.asarray(train)[~np.isin(first_copies[train], first_copies[test])]
    return kept if len(kept) > 1 else np.asarray(train)


def assign_folds(
    labels: np.ndarray,
    groups: Any,
    count: int,
    generator: np.random.Generator,
    first_copies: np.ndarray,
) -> np.ndarray:
    """Each row's fold, out of `count` at most.

    The folds divide each class evenly, however small it is. They keep each group together, and
    each row with its copies.
    """
    check_consistent_length(labels, groups)
    if count < 2:
        raise ValueError(f"cv must be 2 or more, got {count}")
    folds = np.zeros(len(labels), int)
    if groups is None:
        firsts = np.unique(first_copies)
        order = np.lexsort((generator.random(len(firsts)), labels[firsts]))
        folds[firsts[order]] = np.arange(len(firsts)) % count
        return folds[first_copies]
    groups = merged_groups(groups, first_copies)
    if len(names := np.unique(groups)) < 2:
        raise ValueError("groups has one group, so no rows can be held out")
    count = max(2, min(count, len(names), np.bincount(labels).max()))
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=generator.integers(2**31))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splitter.split(labels, labels, groups)):
            folds[held] = fold
    return folds
