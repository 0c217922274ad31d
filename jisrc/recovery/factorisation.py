"""A QR factorisation of a few atoms, which is kept up to date as atoms join and leave.

The inverse of their Gram matrix would be cheaper, but it squares their condition number. Real atoms
are so much alike that it then loses all its digits before the path reaches an exact fit.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.linalg import row_norms, safe_ratio


class Factors(NamedTuple):
    """`basis` has orthonormal rows and equals `mixing @ atoms`. An empty slot has zeros in both."""

    basis: Array  # (slots, features)
    mixing: Array  # (slots, slots)

    def project(self, vector: Array) -> tuple[Array, Array]:
        """The vector's coordinates in the basis, and what is left of it."""
        coordinates = self.basis @ vector
        return coordinates, vector - coordinates @ self.basis

    def split(self, vector: Array) -> tuple[Array, Array]:
        """`project` twice, so that what is left is orthogonal to the basis however small it is."""
        first, left = self.project(vector)
        second, left = self.project(left)
        return first + second, left

    def joined(self, slot: Array, coordinates: Array, left: Array, joins: Array) -> "Factors":
        """With an atom in the empty `slot` if it `joins`. It is given as `split` gives it."""
        place, weight = jnp.arange(len(coordinates)) == slot, safe_ratio(1, row_norms(left))
        # A row past the last one is not written.
        slot = jnp.where(joins, slot, len(coordinates))
        rows = left, place - coordinates @ self.mixing
        return Factors(
            *(
                old.at[slot].set(weight * new, mode="drop")
                for old, new in zip(self, rows, strict=True)
            )
        )

    def without(self, slot: Array) -> "Factors":
        """A Householder reflection gathers the atom's part in one row, which is then emptied."""
        column, kept = self.mixing[:, slot], jnp.arange(len(self.mixing)) != slot
        normal = safe_ratio(column, row_norms(column)) + ~kept * jnp.where(column[slot] < 0, -1, 1)
        scaled = 2 * normal[:, None] / (normal @ normal)
        basis, mixing = (kept[:, None] * (part - scaled * (normal @ part)) for part in self)
        return Factors(basis, mixing * kept)
