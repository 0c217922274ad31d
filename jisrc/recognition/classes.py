"""Which atoms belong to which class."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jisrc.core.arrays import Array, check_shape, is_traced, namespace


class Classes(NamedTuple):
    """The sorted distinct labels, each atom's place among them, and each class's count of atoms."""

    names: np.ndarray
    of_atom: np.ndarray
    sizes: np.ndarray

    def lowest(self, scores: Array) -> Array:
        """The label whose score is lowest. Of tied classes the largest wins, as the likeliest."""
        xp, by_size = namespace(scores), np.argsort(-self.sizes, kind="stable")
        return self.name(xp.asarray(by_size)[xp.argmin(scores[..., by_size], axis=-1)])

    def name(self, index: Array) -> Array:
        """The labels at `index` among the sorted ones."""
        if is_traced(index) and self.names.dtype.kind not in "biuf":
            raise ValueError("labels must be numbers under a JAX transformation, which has no text")
        return namespace(index).asarray(self.names)[index]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each class of `values`, which has a column for each atom."""
        count = len(self.of_atom)
        members = np.ones(count), self.of_atom, np.arange(count + 1)
        return values @ sparse.csr_array(members, shape=(count, len(self.names)))

    def among(self, atoms: np.ndarray) -> "Classes":
        """The same classes with only some of the `atoms`, which may leave a class empty."""
        of_atom = self.of_atom[atoms]
        return Classes(self.names, of_atom, np.bincount(of_atom, minlength=len(self.names)))

    def blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The atoms' indices in rows of equal length and of one class, padded with −1.

        A large class takes several rows, so that uneven classes need little padding. Also returns
        the last row of each class.
        """
        length = -(-len(self.of_atom) // len(self.names))
        counts = -(-self.sizes // length)
        order = np.argsort(self.of_atom, kind="stable")
        padding = np.cumsum(counts * length - self.sizes) - (counts * length - self.sizes)
        rows = np.full(counts.sum() * length, -1, np.int32)
        rows[np.arange(len(order)) + padding[self.of_atom[order]]] = order
        return rows.reshape(-1, length), np.cumsum(counts) - 1


def one_class(atoms: int) -> Classes:
    """For atoms that have no labels."""
    return Classes(np.zeros(1, int), np.zeros(atoms, int), np.array([atoms]))


def read_labels(labels: Any, atoms: Array) -> Classes:
    """Check that `labels` has one label for each atom, and group the atoms by it."""
    if is_traced(labels):
        raise ValueError(
            "labels sets the shape of the result, so close over it; it cannot be traced"
        )
    array = np.asarray(labels)
    check_shape(
        "labels", array, [(len(atoms),)], f"atoms has shape {atoms.shape}; give one for each"
    )
    try:
        if (array != array).any():
            raise TypeError("one is missing")
        return Classes(*np.unique(array, return_inverse=True, return_counts=True))
    except TypeError as error:
        raise ValueError(f"labels must be all numbers or all text: {error}") from error
