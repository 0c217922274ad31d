"""How a classifier's accuracy falls as more of each row is hidden."""

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from jisrc.core.arrays import check_count
from jisrc.core.checkpoint import Checkpoint
from jisrc.core.observed import observe
from jisrc.estimators.predicting import MaskedClassifier
from jisrc.estimators.validating import Progress
from jisrc.recognition.baselines import nearest_neighbour
from jisrc.tuning.sweeps import SHARES
from jisrc.validation.folds import assign_folds
from jisrc.validation.masks import check_fractions

# So many held-out rows are classified for each share and repeat; a few rows come several times.
SAMPLES = 200
METHODS = "ISRC", "Nearest neighbour"


def sweep(
    classifier: MaskedClassifier,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    p: Any = SHARES,
    repeats: int = 3,
    seed: int = 0,
    progress: Progress = lambda *_: None,
    checkpoint: str | os.PathLike | None = None,
) -> pd.DataFrame:
    """The `accuracy` of the classifier and of the nearest neighbour, for each `p` and `repeat`.

    Each repeat fits a clone to all but one of five or more folds, and keeps each known entry of the
    rows left out with probability p. Unlike `tuning.sweep` it takes rows with holes, in any units.
    The file `checkpoint` keeps the finished repeats, and the same call goes on from them.
    """
    check_count("repeats", repeats)
    X, labels = clone(classifier)._read_labelled(X, y)
    shares, generator = check_fractions(p), np.random.default_rng(seed)
    folds = assign_folds(labels, groups, max(repeats, 5), generator)
    chosen = np.unique(folds)[:repeats]
    shape = len(chosen), len(shares), len(METHODS)
    classifier, saved = _resume(classifier, checkpoint, shape, X, labels, folds, shares, seed)
    for repeat in np.flatnonzero(~saved.done).tolist():
        fold, generator, scores = chosen[repeat], np.random.default_rng([seed, repeat]), []
        kept, held = (
            folds != fold,
            np.resize(generator.permutation(np.flatnonzero(folds == fold)), SAMPLES),
        )
        grouped = groups is not None and hasattr(classifier, "cv")
        fitted = clone(classifier).fit(
            X[kept], labels[kept], *[np.asarray(groups)[kept]] if grouped else []
        )
        scaling, warp = fitted.model_.scaling, fitted.model_.warp
        atoms = scaling.apply_to_rows(fitted.model_.warped)
        for share in shares:
            samples = np.where(generator.random(X[held].shape) < share, X[held], np.nan)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Rows .* have no usable entry")
                own = fitted.predict(samples)
            scaled = scaling.apply(warp.apply(observe(samples)))
            nearest = nearest_neighbour(atoms, fitted.model_.of_atom, *scaled)
            scores.append([np.mean(found == labels[held]) for found in (own, nearest)])
            progress(repeat * len(shares) + len(scores), len(chosen) * len(shares))
        saved.keep(repeat, scores)
    index = pd.MultiIndex.from_product(
        [range(len(chosen)), shares, METHODS], names=["repeat", "p", "method"]
    )
    return pd.DataFrame({"accuracy": saved.results.ravel()}, index).swaplevel(0, 2).reset_index()


def _resume(classifier: Any, *job: Any) -> tuple[Any, Checkpoint]:
    """A checkpoint of 0.2.0, whose default was not to scale, is finished as it was begun."""
    try:
        return classifier, Checkpoint(*job, type(classifier), classifier.get_params())
    except ValueError:
        if getattr(classifier, "scale", None) != "auto":
            raise
        return _resume(clone(classifier).set_params(scale=False), *job)
