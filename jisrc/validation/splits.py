"""Split rows so that each class is on both sides."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """The positions of the rows that are trained on, and of those that are held out."""

    train: np.ndarray
    test: np.ndarray


def draw_by_class(
    labels: np.ndarray, fraction: float, generator: np.random.Generator, turns: int = 1
) -> list[np.ndarray]:
    """For each turn, the positions of about `fraction` of each class, drawn at random.

    A class gives the same number in each turn, so that all turns share their compiled programs,
    and other rows as far as it has them. It gives at most all its rows but one.
    """
    drawn: list[list[np.ndarray]] = [[] for _ in range(turns)]
    for name in np.unique(labels):
        members = generator.permutation(np.flatnonzero(labels == name))
        count = min(max(int(fraction * len(members) + 0.5), 1), len(members) - 1)
        for turn, parts in enumerate(drawn):
            parts.append(np.roll(members, -turn * count)[:count])
    return list(map(np.concatenate, drawn))


def split_by_class(labels: np.ndarray, fraction: float, generator: np.random.Generator) -> Split:
    """Train on about `fraction` of each class, and on a class's only row. The positions ascend."""
    _, of_row, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    train = sizes[of_row] == 1
    train[draw_by_class(labels, fraction, generator)[0]] = True
    return Split(np.flatnonzero(train), np.flatnonzero(~train))
