"""Turn what users pass into real arrays, and name the argument when that fails."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.containers import is_sparse_array, unpack
from jisrc.core.settings import unsharded

# A NumPy array in a call on concrete data, a JAX array under a transformation.
Array: TypeAlias = jax.Array | np.ndarray
# A setting such as τ, which a caller may give as a number or trace.
Scalar: TypeAlias = float | Array


def is_traced(*trees: Any) -> bool:
    """Whether any array in `trees` belongs to a running `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> ModuleType:
    """NumPy for concrete data, which needs no compilation and keeps float64; else `jax.numpy`."""
    return jnp if is_traced(*trees) else np


def real_array(name: str, data: Any) -> Array:
    """`data` as float32 if it is a float of at most that width, else as float64.

    The holes of any container become NaN. Traced data keeps to the widths that JAX allows.
    """
    try:
        traced = is_traced(data) and not is_sparse_array(data)
        array = unsharded(jnp.asarray(data)) if traced else unpack(data)
        if array.dtype.kind in "cSU":
            raise TypeError(f"its type is {array.dtype}")
        narrow = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize <= 4
        return array.astype(np.float32 if narrow else float, copy=False)
    except (TypeError, ValueError) as error:
        raise not_numbers(name, error) from error


def not_numbers(name: str, cause: Exception) -> ValueError:
    """The error for an argument that cannot be read as numbers."""
    return ValueError(f"{name} must be an array of real numbers: {cause}")


def check_shape(name: str, array: Array, allowed: list[tuple], reason: str) -> None:
    """Raise unless `array` has one of the `allowed` shapes, which are patterns as chex has them."""
    for shape in allowed:
        try:
            chex.assert_shape(array, shape)
        except AssertionError:
            continue
        return
    raise ValueError(f"{name} has shape {array.shape}, but {reason}")


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> None:
    """Raise unless a concrete `value` is finite and above zero. A traced one cannot be checked."""
    if is_traced(value):
        return
    array = np.asarray(real_array(name, value))
    good = np.isfinite(array) & ((array >= 0) if or_zero else (array > 0))
    if not good.all():
        wanted = "zero or more" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {wanted}, got {array[~good].flat[0]:g}")


def check_number(name: str, value: Any, *, or_zero: bool = False) -> None:
    """`check_positive` for a single number."""
    check_shape(name, real_array(name, value), [()], "it must be one number")
    check_positive(name, value, or_zero=or_zero)


def check_count(name: str, value: Any) -> None:
    """Raise unless a concrete `value` is a whole number above zero."""
    if not is_traced(value) and (np.asarray(value).dtype.kind not in "iu" or np.min(value) < 1):
        raise ValueError(f"{name} must be a positive integer, got {value}")


def check_finite(name: str, array: Array, remedy: str) -> None:
    """Raise if a concrete `array` holds NaN or an infinity, and say where."""
    if is_traced(array) or (finite := np.isfinite(array)).all():
        return
    place = tuple(np.argwhere(~finite)[0].tolist())
    raise ValueError(f"{name} holds {array[place]} at {list(place)}; {remedy}")


def check_settings(name: str, method: Callable, settings: dict[str, Any]) -> None:
    """Raise unless `method` takes each of the `settings` as a keyword."""
    parameters = inspect.signature(method).parameters.values()
    known = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
    if unknown := sorted(set(settings) - set(known)):
        raise ValueError(
            f"the method {name!r} has no setting {unknown[0]}, only {', '.join(known)}"
        )
