"""Validation samples: training rows that are held out and given simulated masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import Array, check_count
from jisrc.lasso.dictionary import complete_rows
from jisrc.recognition.classes import read_labels
from jisrc.validation.masks import check_fractions
from jisrc.validation.splits import draw_by_class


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
    folds: int = 5,
    count: int = 200,
    seed: int = 0,
) -> list[Validation]:
    """Keep a fifth of each class of the training `rows` out of the dictionary, and mask them.

    Each of the `folds` holds out other rows, as far as a class has them. In all there are about
    `count` samples; rows come again with new masks if they are fewer. Each entry is observed with
    probability `p`, and several values of `p` take turns.
    """
    check_count("folds", folds)
    check_count("count", count)
    rows, generator = complete_rows(rows), np.random.default_rng(seed)
    classes = read_labels(np.zeros(len(rows)) if labels is None else labels, rows)
    names, count = classes.names[classes.of_atom], -(-count // folds)
    if classes.sizes.max() < 2:
        raise ValueError("rows has no class with two rows, so none can be held out")

    def make_fold(held: np.ndarray) -> Validation:
        kept = np.setdiff1d(np.arange(len(rows)), held)
        held = np.resize(generator.permutation(held), count)
        fractions = generator.permutation(np.resize(check_fractions(p), count))
        mask = generator.random((count, rows.shape[1])) < fractions[:, None]
        named = () if labels is None else (names[kept], names[held])
        return Validation(rows[kept], rows[held], mask, *named)

    return list(map(make_fold, draw_by_class(names, 0.2, generator, folds)))
