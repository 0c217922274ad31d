"""Real rows with holes, and the score of a method on what it did not see."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from experiments import data

BUNDLED = ("wine", "breast_cancer", "iris", "digits")
# The features of a wider set are thinned evenly to this many, so that the whole run stays short.
MOST_FEATURES = 320
TEST_ROWS = 100


class Rows(NamedTuple):
    """A method is given `holed`, which is `truth` with NaN at the hidden entries."""

    holed: np.ndarray
    truth: np.ndarray
    labels: np.ndarray


class Case(NamedTuple):
    """Training and test rows of one set, both with the same fraction of entries observed."""

    train: Rows
    test: Rows


class Score(NamedTuple):
    """A method's error and the trivial answer's, in the same units."""

    error: float
    trivial: float


def read_set(name, folder=None):
    """The rows and labels of a set that scikit-learn bundles, or of `folder`/`name`.npz."""
    if name in BUNDLED:
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    _, rows, labels, _ = data.load(Path(folder) / f"{name}.npz", unit=False)
    return rows[:, :: -(-rows.shape[1] // MOST_FEATURES)], labels


def make_case(rows, labels, n_rows, observed, mixed_units=False, seed=0):
    """Split off up to `n_rows` training rows, and hide entries at random.

    With `mixed_units`, each column is multiplied by a factor between 0.001 and 1,000. A small
    training set keeps only as many classes as can have about eight rows each.
    """
    generator = np.random.default_rng(seed)
    kept = np.isin(labels, np.unique(labels)[: max(n_rows // 8, 2)])
    rows, labels = rows[kept], labels[kept]
    if mixed_units:
        rows = rows * 10 ** np.random.default_rng(seed + 1).uniform(-3, 3, rows.shape[1])
    holed = np.where(generator.random(rows.shape) < observed, rows, np.nan)
    n_train = min(n_rows, 2 * len(rows) // 3)
    train, test = train_test_split(
        np.arange(len(rows)), train_size=n_train, stratify=labels, random_state=seed
    )
    return Case(*(Rows(holed[i], rows[i], labels[i]) for i in (train, test[:TEST_ROWS])))


def column_means(rows):
    """The mean of each column's observed entries, or 0 if it has none."""
    return np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0).clip(min=1)


def fill_score(case, rows, filled, trivial=None, standardise=True):
    """Score `filled` on the hidden entries of `rows`, by default beside the training means.

    The error is a root mean square. With `standardise`, each column counts in its own standard
    deviations, as it should for a method whose answer must not depend on units. Columns with no
    observed training value are left out, since no method can know them.
    """
    trivial = column_means(case.train.holed) if trivial is None else trivial
    spread = np.r_[case.train.truth, case.test.truth].std(axis=0)
    scored = np.isnan(rows.holed) & np.isfinite(case.train.holed).any(axis=0) & (spread > 0)
    unit = np.where(spread > 0, spread, 1) if standardise else 1
    misses = [((guess - rows.truth) / unit)[scored] for guess in (np.asarray(filled), trivial)]
    return Score(*(float(np.sqrt(np.mean(miss**2))) for miss in misses))


def label_score(case, predicted):
    """The fraction of test rows that are misclassified, beside that of the largest class."""
    classes, counts = np.unique(case.train.labels, return_counts=True)
    guesses = predicted, classes[counts.argmax()]
    return Score(*(float(np.mean(guess != case.test.labels)) for guess in guesses))
