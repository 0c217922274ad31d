"""What stands for the training rows: themselves, repaired, or a few atoms for each class."""

from collections.abc import Callable

import numpy as np

from jisrc.core.observed import Observed
from jisrc.dictionary import ksvd
from jisrc.dictionary.atoms import unit_rows
from jisrc.lowrank import nmf, pcp, sketching


def by_robust_pca(rows: Observed) -> np.ndarray:
    """The holes, and the entries that a robust fit misses by far, replaced by that fit."""
    low, sparse = pcp(rows.values, rows.mask, tol=1e-3)
    # The usual misses are detail that a class is known by, and stay.
    usual = np.median(np.abs(sparse[sparse != 0])) if sparse.any() else 0
    return Observed(rows.values, rows.mask & (np.abs(sparse) <= 5 * usual)).fill(low.matrix)


REPAIRS: dict[str, Callable[[Observed], np.ndarray]] = {
    "completion": lambda rows: sketching.filled(*rows),
    "robust_pca": by_robust_pca,
}


def chosen(rows: Observed, filled: np.ndarray, count: int) -> np.ndarray:
    return filled[sketching.select_rows(unit_rows(filled), count, "pivoted", 0)]


def learned(rows: Observed, filled: np.ndarray, count: int) -> np.ndarray:
    atoms = ksvd(filled, count, n_nonzero_coefs=max(count // 6, 1), steps=10)
    # An atom's sign is arbitrary, but its code's sign is read as a vote.
    return atoms * np.where(atoms @ filled.mean(axis=0) < 0, -1, 1)[:, None]


def parts(rows: Observed, filled: np.ndarray, count: int) -> np.ndarray:
    """Plain NMF finds strokes that all classes share. These variants find whole prototypes."""
    if rows.values.min() < 0:
        return unit_rows(nmf(filled, rank=count, variant="convex", tol=1e-4).atoms)
    # A penalty towards the class's mean would make the prototypes alike.
    return unit_rows(nmf(*rows, rank=count, variant="orthogonal", alpha_W=0, tol=1e-4).atoms)


# Each makes so many atoms of a class's rows, which it gets with holes and with those filled.
MAKERS: dict[str, Callable[[Observed, np.ndarray, int], np.ndarray]] = {
    "cx": chosen,
    "ksvd": learned,
    "nmf": parts,
}


def class_atoms(
    rows: Observed, filled: np.ndarray, of_row: np.ndarray, kind: str, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` atoms for each class, and the position of the row that each is most like.

    An atom gets the norm of that row. A class with no more rows than `count` keeps them.
    """
    atoms, sources = [], []
    for members in (np.flatnonzero(of_row == name) for name in np.unique(of_row)):
        own = filled[members]
        new = own if len(own) <= count else MAKERS[kind](rows.take(members), own, count)
        nearest = np.argmax(unit_rows(new) @ unit_rows(own).T, axis=1)
        atoms.append(unit_rows(new) * np.linalg.norm(own[nearest], axis=1, keepdims=True))
        sources.append(members[nearest])
    return np.vstack(atoms), np.concatenate(sources)
