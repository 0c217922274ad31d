"""The labels that a user gives to atoms, and the numbered classes that they stand for."""

from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import Array, check_shape, is_traced, namespace
from jisrc.kernels.strata import Strata


class Classes(NamedTuple):
    """The sorted distinct labels, and the atoms that have each."""

    names: np.ndarray
    strata: Strata

    def lowest(self, scores: Array) -> Array:
        """The label whose score is lowest. Of tied classes the largest wins, as the likeliest."""
        xp, by_size = namespace(scores), np.argsort(-self.strata.sizes, kind="stable")
        return self.name(xp.asarray(by_size)[xp.argmin(scores[..., by_size], axis=-1)])

    def name(self, index: Array) -> Array:
        """The labels at `index` among the sorted ones."""
        if is_traced(index) and self.names.dtype.kind not in "biuf":
            raise ValueError("labels must be numbers under a JAX transformation, which has no text")
        return namespace(index).asarray(self.names)[index]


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
        names, of_atom = np.unique(array, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"labels must be all numbers or all text: {error}") from error
    return Classes(names, Strata.of(of_atom))
