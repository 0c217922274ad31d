"""How the active-set engine sees one sample's atoms: masked, gathered, or through a Gram matrix.

A view gives the engine a row for each atom that it asks for, and computes from such rows.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.gathering import observed_places
from jisrc.core.observed import Observed


class EntryView(NamedTuple):
    """Rows are atoms at the observed entries. With `places`, only those entries are stored."""

    atoms: Array
    sample: Observed
    places: Array = None
    columns: Array = None  # atoms[:, places].T

    def correlate(self, residual: Array) -> Array:
        return self.atoms @ residual if self.places is None else residual @ self.columns

    def at_zero(self) -> Array:
        """Every atom's correlation with the sample."""
        return self.correlate(self.sample.values)

    def rows(self, chosen: Array) -> Array:
        # One gather, since after two XLA transposes the result and multiplies ten times slower.
        index = chosen if self.places is None else (chosen[:, None], self.places)
        return self.atoms[index] * self.sample.mask

    def gram(self, new_rows: Array, rows: Array, chosen: Array) -> Array:
        """Inner products of the atoms of `new_rows` with the `chosen` ones, which have `rows`."""
        return new_rows @ rows.T

    def residual(self, codes: Array, rows: Array, chosen: Array) -> tuple[Array, Array, Array]:
        """The residual in this view's terms, its squared norm, and its `chosen` correlations."""
        residual = self.sample.values - codes @ rows
        return residual, residual @ residual, rows @ residual

    def price(self, residual: Array, change: Array, rows: Array) -> tuple[Array, Array]:
        """Every atom's correlation with the residual after `change`, and the change made."""
        return self.correlate(residual - change @ rows), change


class GramView(NamedTuple):
    """Rows are those of the Gram matrix, for complete samples. It needs float64 to be exact."""

    matrix: Array
    products: Array  # atoms @ sample
    energy: Array

    def at_zero(self) -> Array:
        return self.products

    def rows(self, chosen: Array) -> Array:
        return self.matrix[chosen]

    def gram(self, new_rows: Array, rows: Array, chosen: Array) -> Array:
        return new_rows[:, chosen]

    def residual(self, codes: Array, rows: Array, chosen: Array) -> tuple[Array, Array, Array]:
        correlations = self.products - codes @ rows
        misfit = self.energy - codes @ (self.products + correlations)[chosen]
        return correlations, jnp.maximum(misfit, 0), correlations[chosen]

    def price(self, residual: Array, change: Array, rows: Array) -> tuple[Array, Array]:
        # The change is no larger than the rounding of the Gram matrix, so it is not made.
        return residual, jnp.zeros_like(change)


def gathered(atoms: Array, transposed: Array, sample: Observed, width: int) -> EntryView:
    """The view that stores only a sample's observed entries, of which there are at most `width`."""
    places, mask = observed_places(sample.mask, width)
    return EntryView(
        atoms, Observed(sample.values[places] * mask, mask), places, transposed[places]
    )
