"""Atoms, with the work on them that all samples share."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_finite, check_shape, is_traced, real_array
from jisrc.core.compilation import compiled, eagerly, pytree
from jisrc.core.containers import with_zeros
from jisrc.core.observed import Observed, observe
from jisrc.core.pickling import only_fields

_compiled_once = functools.cache(compiled)


@pytree
class Dictionary:
    """Atoms, with the work on them that many calls share. Make one with `prepare`.

    Which Gram matrix or inverse is of use depends on the samples, so each is computed when it is
    first needed and then kept. Under a JAX transformation it is computed once in each call.

    Attributes
    ----------
    atoms : array of shape (n_atoms, n_features)
        The atoms as rows.
    """

    atoms: Array

    @functools.cached_property
    def _kept(self) -> dict[Any, Any]:
        return {}

    __getstate__ = only_fields

    def observe(self, samples: Any, mask: Any) -> Observed:
        """The observed entries of `samples`, which must have the atoms' features."""
        samples, shape = real_array("samples", samples), self.atoms.shape
        reason = f"atoms has shape {shape}, and both need the same features in each row"
        check_shape("samples", samples, [(..., shape[1])], reason)
        return observe(samples, mask)

    def on_device(self, dtype: Any, *companions: Any) -> Array:
        """The atoms as a JAX array of `dtype`, or as near to it as a running trace allows.

        A trace is running if the atoms or the `companions`, which they are to meet, are traced.
        """
        if is_traced(self.atoms, companions):
            return jnp.asarray(self.atoms, jax.dtypes.canonicalize_dtype(dtype))
        key = np.dtype(dtype)
        if key not in self._kept:
            with eagerly(dtype), np.errstate(over="ignore"):
                self._kept[key] = jax.device_put(np.asarray(self.atoms, dtype))
        return self._kept[key]

    def derived(self, derive: Callable[[Array], Any], dtype: Any) -> Any:
        """`derive(atoms)` for concrete atoms, computed in `dtype`."""
        key = (derive, np.dtype(dtype))
        if key not in self._kept:
            with eagerly(dtype):
                self._kept[key] = _compiled_once(derive)(self.on_device(dtype))
        return self._kept[key]


def prepare(atoms: Any) -> Dictionary:
    """Check and copy atoms once, so that later calls share their Gram matrix and device copy.

    Parameters
    ----------
    atoms : array of shape (n_atoms, n_features)
        The atoms as rows, with no missing entry. They may be repeated or all zero, and are not
        rescaled. A sparse array of SciPy or JAX is made dense, with zeros where it stores nothing.

    Returns
    -------
    Dictionary
        Pass it wherever atoms are asked for.

    Examples
    --------
    >>> import jisrc
    >>> dictionary = jisrc.prepare(np.eye(3))
    >>> jisrc.solve(dictionary, [1.0, 1.0, np.nan], tau=5.0).codes.round(4)
    array([0.9, 0.9, 0. ])
    """
    if isinstance(atoms, Dictionary):
        return atoms
    array = complete_rows(atoms, "atoms")
    return Dictionary(array if is_traced(array) else np.array(array, order="C"))


def complete_rows(rows: Any, name: str = "rows") -> Array:
    """`rows` as a matrix that could be a dictionary."""
    array = real_array(name, with_zeros(rows))
    check_shape(name, array, [(None, None)], "it must be a matrix")
    if not array.size:
        raise ValueError(f"{name} has shape {array.shape}, but it needs a row and a feature")
    check_finite(name, array, f"{name} must be complete and finite")
    # A traced infinity cannot be refused, and LAPACK's SVD never returns from one. NaN is safe.
    return jnp.where(jnp.isinf(array), jnp.nan, array) if is_traced(array) else array
