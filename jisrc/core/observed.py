"""Missing entries: the one place where NaN and masks are read."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import (
    Array,
    Scalar,
    check_finite,
    check_shape,
    is_traced,
    namespace,
    real_array,
)
from jisrc.core.containers import with_zeros
from jisrc.core.settings import default_settings, unsharded


class Observed(NamedTuple):
    """Values with zeros at the hidden entries, and a mask that is true at the observed ones."""

    values: Array
    mask: Array

    def restrict(self, array: Array) -> Array:
        """`array` with zeros at the hidden entries."""
        return namespace(self, array).where(self.mask, array, 0)

    def fill(self, array: Scalar) -> Array:
        """The observed entries as given, and the others from `array`."""
        return namespace(self, array).where(self.mask, self.values, array)

    @default_settings()
    def column_means(self) -> Array:
        """Of the observed entries; 0 for a column with none."""
        counts = self.mask.sum(axis=0).clip(min=1).astype(self.values.dtype)
        return (self.values / counts).sum(axis=0)

    @default_settings()
    def column_sizes(self) -> Array:
        """The root mean square of each column's observed entries, without overflow."""
        largest = namespace(self).abs(self.values).max(axis=0)
        fractions = self.values / (largest + (largest == 0))
        return largest * Observed(fractions**2, self.mask).column_means() ** 0.5

    @default_settings()
    def centred(self) -> "Observed":
        """Less the columns' means."""
        return Observed(self.restrict(self.values - self.column_means()), self.mask)

    @default_settings()
    def typical_size(self) -> Array:
        """The root mean square of the observed entries, without overflow; 1 if all are zero."""
        xp = namespace(self)
        largest = xp.maximum(self.values.max(), -self.values.min())
        fractions = self.values / xp.where(largest > 0, largest, 1)
        size = largest * xp.sqrt(
            xp.vdot(fractions, fractions) / xp.maximum(xp.count_nonzero(self.mask), 1)
        )
        return xp.where(size > 0, size, 1).astype(self.values.dtype)

    def keep(self, mask: Array) -> "Observed":
        """With all entries hidden at which `mask` is false."""
        return Observed(self.values * mask, self.mask & mask)

    def take(self, rows: Any) -> "Observed":
        """Some of the rows."""
        return Observed(self.values[rows], self.mask[rows])


def observe(data: Any, mask: Any = None, name: str = "samples") -> Observed:
    """Hide the entries of `data` that are NaN or false in `mask`, in new arrays.

    `mask` has the shape of `data` or of one of its rows. Nothing downstream sees a hidden value,
    so none can reach a result or a gradient. An observed infinity in concrete data is an error,
    and so is a mask with numbers other than 0 and 1. A traced mask cannot be checked, so each such
    number becomes an observed infinity, which no method reports as converged.
    """
    values = real_array(name, data)
    seen = values == values
    if mask is not None:
        mask = _read_mask(mask, values, name)
        if mask.dtype != np.bool_:
            invalid = (mask == mask) & (mask != 0) & (mask != 1)
            if is_traced(invalid):
                values, seen = jnp.where(invalid, jnp.inf, values), invalid | seen
            elif invalid.any():
                raise ValueError("mask must hold only true (observed) and false, or 1 and 0")
            mask = (mask == 1) | invalid
        seen = mask & seen
    if is_traced(values, seen):
        return Observed(jnp.where(seen, values, 0), jnp.asarray(seen))
    # Multiplying the bits clears NaN too, and is several times faster than `where` on random masks.
    values = np.multiply(values.view(f"i{values.itemsize}"), seen, order="C").view(values.dtype)
    check_finite(name, values, "hide it with NaN or the mask if it is not data")
    return Observed(values, seen)


def observe_matrix(data: Any, mask: Any = None, name: str = "rows") -> Observed:
    """`observe` for a matrix with at least one row and one column."""
    values = real_array(name, data)
    check_shape(name, values, [(None, None)], "it must be a matrix")
    if not values.size:
        raise ValueError(f"{name} has shape {values.shape}, but it needs a row and a column")
    return observe(values, mask, name)


def _read_mask(mask: Any, values: Array, name: str) -> Array:
    """`mask` as booleans or floats, with as many axes as `values`. NaN marks its own holes."""
    mask = unsharded(with_zeros(mask))
    if getattr(mask, "dtype", None) != np.bool_ or np.ma.is_masked(mask):
        mask = real_array("mask", mask)
    array = namespace(mask).asarray(mask)
    shapes = [values.shape, values.shape[-1:], (1, *values.shape[-1:])][: values.ndim + 1]
    check_shape("mask", array, shapes, f"{name} has shape {values.shape}")
    return array.reshape((1,) * (values.ndim - array.ndim) + array.shape)
