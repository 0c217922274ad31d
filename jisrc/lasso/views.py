"""How a solver reads a dictionary: as a linear operator, through the observed entries of a sample.

`Atoms` is the operator, which all samples share. `Dense` and its subclasses implement it for a
matrix, each in the layout that XLA multiplies fastest for one kind of solver. A matrix-free
operator needs only the same five members.

A `View` is what a solver holds for one sample. Its `matvec` maps codes to a vector, and its
`rmatvec` maps a vector to its correlations with all atoms. In a `MaskedView` a vector has one entry
for each feature, and in a `GramView` it has one for each atom.
"""

from typing import NamedTuple, Protocol

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree
from jisrc.core.gathering import observed_places
from jisrc.core.linalg import matvec, safe_sqrt
from jisrc.core.observed import Observed

Index = Array | slice


class Atoms(Protocol):
    """A dictionary as a linear map from codes to features. It must be a pytree."""

    @property
    def n_atoms(self) -> int:
        """The length of a code."""

    def matvec(self, codes: Array) -> Array:
        """The sum of the atoms, weighted by `codes`."""

    def rmatvec(self, vector: Array) -> Array:
        """The inner product of each atom with `vector`."""

    def take(self, index: Array) -> Array:
        """Some of the atoms, as rows."""

    def norms(self, mask: Array) -> Array:
        """The norm of each atom on the entries where `mask` is true."""


@pytree
class Dense:
    """A matrix with the atoms as its rows."""

    rows: Array

    @property
    def n_atoms(self) -> int:
        return len(self.rows)

    def matvec(self, codes: Array) -> Array:
        return codes @ self.rows

    def rmatvec(self, vector: Array) -> Array:
        return self.rows @ vector

    def take(self, index: Array) -> Array:
        return self.rows[index]

    def norms(self, mask: Array) -> Array:
        return safe_sqrt(matvec(self.rows**2, mask.astype(self.rows.dtype)))


@pytree
class BothLayouts(Dense):
    """A matrix and its transpose, so that both products keep the matrix on the left under `vmap`.

    XLA's CPU kernels repack the right factor of each product, which must then be the small one.
    """

    columns: Array

    def matvec(self, codes: Array) -> Array:
        return matvec(self.columns, codes)

    def rmatvec(self, vector: Array) -> Array:
        return matvec(self.rows, vector)


@pytree
class Transposed(Dense):
    """A matrix whose products use only its transpose `columns`, which may be in float32."""

    columns: Array

    def matvec(self, codes: Array) -> Array:
        return self.columns @ codes

    def rmatvec(self, vector: Array) -> Array:
        return vector.astype(self.columns.dtype) @ self.columns

    def norms(self, mask: Array) -> Array:
        return safe_sqrt(mask.astype(self.columns.dtype) @ self.columns**2)


@pytree
class Gathered(Transposed):
    """The features of a matrix that `places` lists. Only `columns` is cut down to them."""

    places: Array

    def take(self, index: Array) -> Array:
        # One gather, since after two XLA transposes the result and multiplies ten times slower.
        return self.rows[index[..., None], self.places]


def gather(rows: Array, columns: Array, sample: Observed, size: int) -> tuple[Gathered, Observed]:
    """Cut the atoms and the sample down to its observed entries, which number at most `size`."""
    places, mask = observed_places(sample.mask, size)
    return Gathered(rows, columns[places], places), Observed(sample.values[places] * mask, mask)


@pytree
class MaskedView:
    """The atoms with zeros where `sample` is hidden. Each vector has zeros there too."""

    atoms: Atoms
    sample: Observed

    @property
    def target(self) -> Array:
        """The sample as a vector."""
        return self.sample.values

    def matvec(self, codes: Array) -> Array:
        return self.sample.restrict(self.atoms.matvec(codes))

    def rmatvec(self, vector: Array) -> Array:
        return self.atoms.rmatvec(vector)

    def take(self, index: Array) -> Array:
        """Some of the atoms as vectors."""
        return self.atoms.take(index) * self.sample.mask

    def inner(self, vectors: Array, taken: Array, index: Array) -> Array:
        """The inner products of `vectors` with the atoms at `index`, which are `taken`."""
        return vectors @ taken.T if vectors.ndim > 1 else (vectors * taken).sum(axis=-1)

    def residual(self, codes: Array, taken: Array, index: Index) -> tuple[Array, Array, Array]:
        """The residual of `codes` on those atoms, its squared norm, and its products with them."""
        residual = self.target - codes @ taken
        return residual, residual @ residual, taken @ residual


class GramView(NamedTuple):
    """The view of a complete sample in which a vector is its correlations with all atoms.

    Its cost does not depend on the number of features (Rubinstein, Zibulevsky and Elad, 2008), but
    it needs float64 to be exact. Its methods are those of `MaskedView`.
    """

    matrix: Array  # atoms @ atoms.T
    target: Array  # atoms @ sample
    squared_norm: Scalar  # sample @ sample

    def matvec(self, codes: Array) -> Array:
        return codes @ self.matrix

    def rmatvec(self, vector: Array) -> Array:
        return vector

    def take(self, index: Array) -> Array:
        return self.matrix[index]

    def inner(self, vectors: Array, taken: Array, index: Array) -> Array:
        return vectors[..., index]

    def residual(self, codes: Array, taken: Array, index: Index) -> tuple[Array, Array, Array]:
        residual = self.target - codes @ taken
        misfit = self.squared_norm - codes @ (self.target + residual)[index]
        return residual, jnp.maximum(misfit, 0), residual[index]


View = MaskedView | GramView
