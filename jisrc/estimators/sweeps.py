"""How a classifier's accuracy falls as more of each row is hidden."""

import contextlib
import os
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from jisrc.core.arrays import check_count
from jisrc.core.checkpoint import Checkpoint
from jisrc.estimators.classifying import MaskedClassifier
from jisrc.estimators.labels import read_numbers
from jisrc.estimators.migration import old_sweep_jobs
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.estimators.regressor import ISRCRegressor
from jisrc.features.schema import Typed
from jisrc.prediction.classify import nearest_on_host
from jisrc.prediction.number_head import quantile_strata
from jisrc.tuning.sweeps import FRACTIONS
from jisrc.validation.copies import originals
from jisrc.validation.folds import Progress, assign_folds
from jisrc.validation.masks import check_fractions

# This many held-out rows are classified for each fraction and repeat. A smaller fold is reused with
# new masks. The number is a rule of thumb.
SAMPLES = 200
METHODS = "ISRC", "Nearest neighbour"


@documented
def sweep(
    classifier: MaskedClassifier | ISRCRegressor,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    p: Any = FRACTIONS,
    repeats: int = 3,
    seed: int = 0,
    progress: Progress = lambda *_: None,
    checkpoint: str | os.PathLike | None = None,
) -> pd.DataFrame:
    """Measure a classifier's accuracy as more and more entries of the test rows are hidden.

    Each repeat fits a clone to all but one of five or more folds. It then hides entries of the
    held-out rows at random, and scores the classifier and the nearest neighbour on the same
    samples. Unlike `tuning.sweep`, it takes rows with missing entries, in any units.

    Parameters
    ----------
    classifier : ISRCClassifier, ISRCClassifierCV or ISRCRegressor
        The estimator to clone. It need not be fitted, and is not changed.
    $X
    y : array of shape (n_samples,)
        The label or the number of each row.
    groups : array of shape (n_samples,), default=None
        A name for each row. Rows with the same name are held out together, and so are copies.
    p : float or sequence of float, default=(0.1, 0.2, ..., 1.0)
        The probabilities with which each observed entry of a held-out row is kept.
    repeats : int, default=3
        How many folds are held out in turn.
    seed : int, default=0
        The seed of the folds and of the hidden entries.
    progress : callable, default=lambda *_: None
        It is called with the work that is done and the total.
    checkpoint : str or path-like, default=None
        A file that keeps the finished repeats. The same call resumes from it.

    Returns
    -------
    DataFrame
        The columns "method", "p", "repeat" and "accuracy", with a row for each combination of the
        first three. The methods are "ISRC" and "Nearest neighbour". For a regressor the last column
        is "r2": one minus the squared error over that of the training mean.

    References
    ----------
    Shi, Zheng and Yang (2015), whose experiments hide entries in this way.

    Examples
    --------
    >>> from jisrc.estimators import ISRCClassifier, sweep
    >>> y = np.arange(30) % 3
    >>> X = np.eye(3).repeat(2, axis=1)[y] + 0.05 * np.random.default_rng(0).random((30, 6))
    >>> table = sweep(ISRCClassifier(penalty="l2"), X, y, p=[0.2, 1.0], repeats=1)
    >>> few_entries, all_entries = table.query("method == 'ISRC'")["accuracy"]
    >>> few_entries < 0.9, all_entries
    (True, 1.0)
    """
    check_count("repeats", repeats)
    numeric, (rows, targets, labels, known) = (
        isinstance(classifier, ISRCRegressor),
        _read(clone(classifier), X, y, groups),
    )
    groups = None if groups is None else np.ravel(groups)[known]
    X, fractions = rows.values, check_fractions(p)
    classifier, folds, saved = _resume(
        classifier,
        checkpoint,
        rows,
        (labels, *[targets] * numeric),
        groups,
        fractions,
        repeats,
        seed,
    )
    chosen = np.unique(folds)[:repeats]
    for repeat in np.flatnonzero(~saved.done).tolist():
        fold, generator, scores = chosen[repeat], np.random.default_rng([seed, repeat]), []
        kept = folds != fold
        held = np.resize(generator.permutation(np.flatnonzero(~kept)), SAMPLES)
        kept_groups = [groups[kept]] if groups is not None and hasattr(classifier, "cv") else []
        fitted = clone(classifier).fit(rows.take(kept), targets[kept], *kept_groups)
        for fraction in fractions:
            samples = np.where(generator.random(X[held].shape) < fraction, X[held], np.nan)
            own = fitted.explain(rows._replace(values=samples), 0)[0]
            scaled = (model := fitted.model_).preprocessor.apply(fitted.encoder_.encode(samples))
            nearest = targets[kept][fitted.sources_[nearest_on_host(model.scaled, scaled)]]
            if numeric:
                plain = np.mean((targets[held] - targets[kept].mean()) ** 2) or 1
                scores.append(
                    [1 - np.mean((found - targets[held]) ** 2) / plain for found in (own, nearest)]
                )
            else:
                scores.append([np.mean(found == targets[held]) for found in (own, nearest)])
            progress(repeat * len(fractions) + len(scores), len(chosen) * len(fractions))
        saved.keep(repeat, scores)
    levels = [range(len(chosen)), fractions, METHODS]
    index = pd.MultiIndex.from_product(levels, names=["repeat", "p", "method"])
    name = "r2" if numeric else "accuracy"
    return pd.DataFrame({name: saved.results.ravel()}, index).swaplevel(0, 2).reset_index()


def _read(
    estimator: Any, X: Any, y: Any, groups: Any
) -> tuple[Typed, np.ndarray, np.ndarray, np.ndarray]:
    """The rows that have a target, their targets and strata, and their positions."""
    if isinstance(estimator, ISRCRegressor):
        numbers = read_numbers(estimator, rows := estimator._read_training(X), y, groups)
        known = np.flatnonzero(numbers == numbers)
        return rows.take(known), numbers[known], quantile_strata(numbers[known]), known
    rows, classes, labels = labelled = estimator._read_labelled(X, y, groups)
    known = labelled.known
    return rows.take(known), classes[labels[known]], labels[known], known


def _resume(
    classifier: Any,
    path: str | os.PathLike | None,
    rows: Typed,
    targets: tuple[np.ndarray, ...],
    groups: np.ndarray | None,
    fractions: np.ndarray,
    repeats: int,
    seed: int,
) -> tuple[Any, np.ndarray, Checkpoint]:
    """The classifier and the folds with which the job was begun, and its checkpoint.

    `targets` has the rows' strata, and then any numbers to predict.
    """
    labels = targets[0]

    def attempt(begun_with: Any, first_copies: np.ndarray, *description: Any) -> tuple:
        generator = np.random.default_rng(seed)
        folds = assign_folds(labels, groups, max(repeats, 5), generator, first_copies)
        shape = len(np.unique(folds)[:repeats]), len(fractions), len(METHODS)
        job = rows.values, *targets, folds, fractions, seed, *description
        return begun_with, folds, Checkpoint(path, shape, *job)

    first_copies = originals(rows.values[:, rows.schema.usable])
    try:
        return attempt(classifier, first_copies, type(classifier).__name__, classifier.get_params())
    except ValueError:
        for begun_with, *description in old_sweep_jobs(classifier):
            with contextlib.suppress(ValueError):
                return attempt(begun_with, np.arange(len(labels)), *description)
        raise
