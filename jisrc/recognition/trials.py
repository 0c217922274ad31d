"""Set up a trial: split labelled rows, and check the shares of entries to keep."""

from typing import Any

import numpy as np

from jisrc.core.arrays import real_array


def split_by_class(
    labels: np.ndarray, train_share: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random ascending training and test indices, with about `train_share` of each class training.

    Each class has a row in training, and one in the test if it has two.
    """
    train = np.zeros(len(labels), bool)
    for name in np.unique(labels):
        members = generator.permutation(np.flatnonzero(labels == name))
        count = min(int(train_share * len(members) + 0.5), len(members) - 1)
        train[members[: max(1, count)]] = True
    return np.flatnonzero(train), np.flatnonzero(~train)


def check_shares(p: Any) -> np.ndarray:
    """One or more probabilities that an entry is observed, as a flat array."""
    shares = real_array("p", p).ravel()
    if not len(shares) or not ((shares > 0) & (shares <= 1)).all():
        raise ValueError(f"p must be above 0 and at most 1, got {p}")
    return shares
