"""Where a greedy pursuit keeps the orthonormal basis of its atoms, and the sample's residual.

Both views give a vector for each unit atom, and read inner products from such vectors.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.hardware import hardware
from jisrc.core.linalg import row_norms, safe_ratio, safe_sqrt
from jisrc.core.observed import Observed


class Entries(NamedTuple):
    """A vector is its observed entries. Correlating it takes a product with all atoms."""

    rows: Array  # of unit norm
    columns: Array  # perhaps in float32, which is enough to rank the atoms
    lengths: Array

    def scale(self, sample: Observed) -> Array:
        """What brings each atom to unit norm on the observed entries."""
        return safe_ratio(1, safe_sqrt(sample.mask.astype(self.columns.dtype) @ self.columns**2))

    def enter(self, values: Array) -> Array:
        return values

    def atom(self, sample: Observed, scale: Array, index: Array) -> Array:
        return sample.restrict(self.rows[index]) * scale[index]

    def overlap(self, vectors: Array, atom: Array, index: Array) -> Array:
        """The inner products of `vectors` with one atom."""
        return vectors @ atom if vectors.ndim > 1 else (vectors * atom).sum(axis=-1)

    def correlations(self, scale: Array, vector: Array) -> Array:
        return scale * (vector.astype(self.columns.dtype) @ self.columns)

    def energy(self, residual: Array, estimate: Array) -> Array:
        return residual @ residual


class Correlations(NamedTuple):
    """A vector is its correlations with all atoms (Rubinstein et al., 2008). For no mask."""

    gram: Array
    columns: Array
    lengths: Array

    def scale(self, sample: Observed) -> Array:
        return jnp.sign(self.lengths)

    def enter(self, values: Array) -> Array:
        return values @ self.columns

    def atom(self, sample: Observed, scale: Array, index: Array) -> Array:
        return self.gram[index]

    def overlap(self, vectors: Array, atom: Array, index: Array) -> Array:
        return vectors[..., index]

    def correlations(self, scale: Array, vector: Array) -> Array:
        return vector

    def energy(self, residual: Array, estimate: Array) -> Array:
        return estimate


def as_entries(atoms: Array) -> Entries:
    lengths = row_norms(atoms)
    rows = safe_ratio(atoms, lengths[:, None])
    return Entries(rows, rows.T, lengths)


def as_rough_entries(atoms: Array) -> Entries:
    view = as_entries(atoms)
    return (
        view._replace(columns=view.columns.astype(jnp.float32)) if hardware().sequential else view
    )


def as_correlations(atoms: Array) -> Correlations:
    rows, columns, lengths = as_entries(atoms)
    return Correlations(rows @ columns, columns, lengths)
