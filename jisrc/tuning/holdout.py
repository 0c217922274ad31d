"""Validation samples: training rows that are held out and given simulated masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import Array, check_count
from jisrc.lasso.dictionary import complete_rows
from jisrc.prediction.labels import read_labels
from jisrc.tuning.parameters import documented
from jisrc.validation.masks import check_fractions
from jisrc.validation.splits import draw_by_class


class Validation(NamedTuple):
    """A dictionary, and samples that are not in it, on which `learn` measures its loss.

    Attributes
    ----------
    atoms : array of shape (n_atoms, n_features)
        The complete rows on which the samples are coded.
    samples : array of shape (n_samples, n_features)
        NaN marks a missing entry. The completion loss reads the entries that `mask` hides.
    mask : boolean array of shape (n_samples, n_features), or None
        True where the solver may see an entry. With None it sees all that are not NaN.
    atom_labels : array of shape (n_atoms,), or None
        The label of each atom, which the classification loss needs.
    labels : array of shape (n_samples,), or None
        The label of each sample, which the classification loss needs too.
    """

    atoms: Array
    samples: Array
    mask: Array | None = None
    atom_labels: Array | None = None
    labels: Array | None = None


@documented
def hold_out(
    rows: Any,
    labels: Any = None,
    p: float | Sequence[float] = (0.1, 0.3, 0.5, 0.7),
    *,
    folds: int = 5,
    count: int = 200,
    seed: int = 0,
) -> list[Validation]:
    """Make validation folds: keep a fifth of each class out of the dictionary, and mask it.

    Parameters
    ----------
    $training
    folds : int, default=5
        The number of folds. Each holds out other rows, as far as a class has them.
    count : int, default=200
        About how many samples there are in all folds together. If fewer rows are held out, they
        come again with new masks.
    $seed

    Returns
    -------
    list of Validation
        One for each fold, ready for `learn`.

    Examples
    --------
    >>> from jisrc import tuning
    >>> generator, labels = np.random.default_rng(0), np.arange(50) % 5
    >>> rows = generator.normal(size=(5, 20))[labels] + generator.normal(size=(50, 20))
    >>> rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    >>> folds = tuning.hold_out(rows, labels, p=0.6)
    >>> len(folds), folds[0].atoms.shape, folds[0].samples.shape
    (5, (40, 20), (40, 20))
    >>> print(folds[0].mask.mean().round(1))
    0.6
    """
    check_count("folds", folds)
    check_count("count", count)
    rows, generator = complete_rows(rows), np.random.default_rng(seed)
    classes = read_labels(np.zeros(len(rows)) if labels is None else labels, rows)
    names, count = classes.names[classes.strata.of_row], -(-count // folds)
    if classes.strata.sizes.max() < 2:
        raise ValueError("rows has no class with two rows, so none can be held out")

    def make_fold(held: np.ndarray) -> Validation:
        kept = np.setdiff1d(np.arange(len(rows)), held)
        held = np.resize(generator.permutation(held), count)
        fractions = generator.permutation(np.resize(check_fractions(p), count))
        mask = generator.random((count, rows.shape[1])) < fractions[:, None]
        named = () if labels is None else (names[kept], names[held])
        return Validation(rows[kept], rows[held], mask, *named)

    return list(map(make_fold, draw_by_class(names, 0.2, generator, folds)))
