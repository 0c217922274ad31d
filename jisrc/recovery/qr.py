"""A QR factorisation of a few atoms, which is kept up to date as atoms join and leave.

The inverse of their Gram matrix would be cheaper, but it squares their condition number. Real atoms
are so much alike that it then loses all its digits before the path reaches an exact fit.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.linalg import row_norms, safe_ratio


class QR(NamedTuple):
    """`basis` has orthonormal rows and equals `mixing @ atoms`. An empty place is zero in both."""

    basis: jax.Array  # (capacity, features)
    mixing: jax.Array  # (capacity, capacity)

    def split(self, vector: Array) -> tuple[Array, Array]:
        """The vector's coordinates in the basis, and what is left of it.

        It is projected twice, so that what is left is orthogonal to the basis however small it is.
        """
        first = self.basis @ vector
        remainder = vector - first @ self.basis
        second = self.basis @ remainder
        return first + second, remainder - second @ self.basis

    def insert(self, place: Array, coordinates: Array, remainder: Array, joins: Array) -> "QR":
        """Put an atom, as `split` gives it, into the empty `place` if it `joins`."""
        unit, weight = jnp.arange(len(coordinates)) == place, safe_ratio(1, row_norms(remainder))
        # A row past the last one is not written.
        place = jnp.where(joins, place, len(coordinates))
        basis = self.basis.at[place].set(weight * remainder, mode="drop")
        row = weight * (unit - coordinates @ self.mixing)
        return QR(basis, self.mixing.at[place].set(row, mode="drop"))

    def delete(self, place: Array) -> "QR":
        """Remove an atom: a Householder reflection moves its part into one row, which is zeroed."""
        column, kept = self.mixing[:, place], jnp.arange(len(self.mixing)) != place
        normal = safe_ratio(column, row_norms(column)) + ~kept * jnp.where(column[place] < 0, -1, 1)
        scaled = 2 * normal[:, None] / (normal @ normal)
        basis, mixing = (kept[:, None] * (part - scaled * (normal @ part)) for part in self)
        return QR(basis, mixing * kept)
