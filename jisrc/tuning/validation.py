"""Validation samples: training rows that are held out and given simulated masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.coding.dictionary import prepare
from jisrc.core.arrays import Array
from jisrc.recognition.classes import read_labels
from jisrc.recognition.trials import check_shares, split_by_class


class Validation(NamedTuple):
    """A dictionary, and samples that are not in it.

    Attributes:
        atoms: (atoms, features).
        samples: (samples, features). The completion loss reads the entries that `mask` hides.
        mask: True where the solver may see an entry.
        atom_labels: For the classification loss: one label for each atom.
        labels: And one for each sample.
    """

    atoms: Array
    samples: Array
    mask: Array = None
    atom_labels: Array = None
    labels: Array = None


def hold_out(
    rows: Any,
    labels: Any = None,
    p: float | Sequence[float] = (0.1, 0.3, 0.5, 0.7),
    *,
    share: float = 0.2,
    count: int = 200,
    seed: int = 0,
) -> Validation:
    """Keep `share` of each class of the training `rows` out of the dictionary, and mask them.

    There are `count` samples. Held-out rows come again with new masks if they are fewer than that.
    Each entry is observed with probability `p`; several values of `p` take turns.
    """
    rows, generator = prepare(rows).atoms, np.random.default_rng(seed)
    if not 0 < share < 1 or count < 1:
        raise ValueError(
            f"share must be between 0 and 1 and count positive, got {share} and {count}"
        )
    classes = read_labels(np.zeros(len(rows)) if labels is None else labels, rows)
    # Every class keeps an atom, and gives up a row if it has two.
    kept, held = split_by_class(classes.of_atom, 1 - share, generator)
    if not len(held):
        raise ValueError("rows has no class with two rows, so none can be held out")
    held = np.resize(generator.permutation(held), count)
    shares = generator.permutation(np.resize(check_shares(p), count))
    mask = generator.random((count, rows.shape[1])) < shares[:, None]
    if labels is None:
        return Validation(rows[kept], rows[held], mask)
    names = classes.names[classes.of_atom]
    return Validation(rows[kept], rows[held], mask, names[kept], names[held])
