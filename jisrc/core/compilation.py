"""How functions are compiled and in what precision they run, with no global setting changed."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from threadpoolctl import ThreadpoolController

from jisrc.core.arrays import is_traced
from jisrc.core.settings import default_settings, varying_like, without_mesh

T = TypeVar("T")
_limiting_blas = threading.Lock()


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    """`jax.jit` with full-precision products, whose factors GPUs and TPUs round by default.

    A CPU never rounds them, and takes much slower kernels when asked for "highest". Inside a
    caller's trace the platform is not known until lowering, so both forms are traced.
    """

    def with_precision(precision: str) -> Callable[..., T]:
        @functools.wraps(function)
        def traced(*args: Any) -> T:
            with jax.default_matmul_precision(precision), varying_like(args) as marked:
                return function(*marked)

        return jax.jit(traced)

    plain, highest = with_precision("default"), with_precision("highest")
    portable = jax.jit(functools.partial(lax.platform_dependent, cpu=plain, default=highest))

    @functools.wraps(function)
    def call(*args: Any) -> T:
        with default_settings():
            if is_traced(args):
                return portable(*args)
            return (plain if jax.default_backend() == "cpu" else highest)(*args)

    return call


@contextmanager
def eagerly(dtype: Any) -> Iterator[None]:
    """Run JAX on concrete data in `dtype`, whatever the caller's settings, mesh and trace."""
    x64 = np.dtype(dtype) == np.float64
    with jax.core.eval_context(), jax.enable_x64(x64), default_settings(), without_mesh():
        yield


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (XLA calls SciPy's LAPACK, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def small_lapack() -> Iterator[None]:
    """A scope with one BLAS thread, as others would spin between small calls and slow XLA down.

    The limit may hold for the whole process. A scope that begins inside another would take it for
    the original and restore it, so it does nothing.
    """
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_thread_pools().limit(limits=1))
        yield


def place(tree: T, dtype: Any) -> T:
    """The arrays and numbers of `tree` on the device, with floats as `dtype`."""
    arrays = jax.tree.map(np.asarray, tree)
    with eagerly(dtype):
        return jax.device_put(
            jax.tree.map(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, arrays)
        )


def as_floats(tree: T, dtype: Any) -> T:
    """Inside a trace, the leaves of `tree` as JAX arrays, with floats as `dtype`."""
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf, dtype if jnp.result_type(leaf).kind == "f" else None), tree
    )


def static(default: Any) -> Any:
    """A field of a `pytree` that changes shapes or code, so that a new value compiles anew."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True)
def pytree(cls: type[T]) -> type[T]:
    """A frozen dataclass whose fields are traced, except the `static` ones.

    The class is part of the static data. With `register_dataclass`, two classes with like fields
    have equal structures, and `jit` now and then runs one's program for the other.
    """
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(node: T) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in traced]
        return children, (cls, *(getattr(node, name) for name in fixed))

    def unflatten(statics: tuple, children: Any) -> T:
        return cls(**dict(zip(fixed + traced, [*statics[1:], *children], strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls
