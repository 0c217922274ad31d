"""Validation samples: training rows that are held out and given simulated masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import Array, check_count
from jisrc.lasso.dictionary import complete_rows
from jisrc.recognition.classes import read_labels
from jisrc.recognition.trials import check_shares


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


class Split(NamedTuple):
    """The indices of the rows that stay atoms, and of those that become samples."""

    kept: np.ndarray
    held: np.ndarray


class Masks(NamedTuple):
    """Simulated masks: each entry observed with one of the `shares`, or like one of the `examples`.

    Only `usable` features are ever observed, and a random mask has at least one of them.
    """

    usable: np.ndarray
    shares: np.ndarray
    examples: np.ndarray | None = None

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        if self.examples is not None:
            return generator.choice(self.examples, count) & self.usable
        draws = generator.random((count, len(self.usable))) + ~self.usable
        shares = np.resize(generator.permutation(self.shares), count)[:, None]
        return ((draws < shares) | (draws == draws.min(axis=1, keepdims=True))) & self.usable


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
    members = [generator.permutation(np.flatnonzero(names == name)) for name in classes.names]
    # The same number from a class in each fold, so that all folds share one compilation.
    sizes = np.minimum(np.maximum(1, np.round(classes.sizes / 5)), classes.sizes - 1).astype(int)

    def make_fold(fold: int) -> Validation:
        turns = zip(members, sizes, strict=True)
        held = np.concatenate([np.roll(own, -fold * size)[:size] for own, size in turns])
        kept = np.setdiff1d(np.arange(len(rows)), held)
        held = np.resize(generator.permutation(held), count)
        shares = generator.permutation(np.resize(check_shares(p), count))
        mask = generator.random((count, rows.shape[1])) < shares[:, None]
        named = () if labels is None else (names[kept], names[held])
        return Validation(rows[kept], rows[held], mask, *named)

    return [make_fold(fold) for fold in range(folds)]
