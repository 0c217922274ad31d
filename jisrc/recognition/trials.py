"""Set up a trial: split labelled rows, hide entries, and scale what is left."""

import numpy as np

from jisrc.core.observed import Observed


def split_by_class(
    labels: np.ndarray, train_share: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random training and test indices, with `train_share` of each class, rounded, in training."""
    train = np.zeros(len(labels), bool)
    for name in np.unique(labels):
        members = generator.permutation(np.flatnonzero(labels == name))
        train[members[: max(1, round(train_share * len(members)))]] = True
    return np.flatnonzero(train), np.flatnonzero(~train)


def estimated_norms(rows: Observed) -> np.ndarray:
    """Each row's norm as its observed entries suggest it, as a column; 1 for a blank row."""
    share = rows.mask.mean(axis=-1, keepdims=True)
    norms = np.linalg.norm(rows.values, axis=-1, keepdims=True)
    return np.where(norms > 0, norms / np.sqrt(np.where(norms > 0, share, 1)), 1)
