"""How functions are compiled and in what precision they run, with no global setting changed."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from threadpoolctl import ThreadpoolController

from jisrc.core.arrays import is_traced

T = TypeVar("T")


def on_cpu() -> bool:
    """Whether JAX computes on the CPU."""
    return jax.default_backend() == "cpu"


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    """`jax.jit` with full-precision products, whose factors GPUs and TPUs round by default.

    A CPU never rounds them, and takes much slower kernels when asked for "highest". Inside a
    caller's trace the platform is not known until lowering, so both forms are traced.
    """

    def with_precision(precision: str) -> Callable[..., T]:
        @functools.wraps(function)
        def traced(*args: Any) -> T:
            with jax.default_matmul_precision(precision):
                return function(*args)

        return jax.jit(traced)

    plain, highest = with_precision("default"), with_precision("highest")
    portable = jax.jit(functools.partial(lax.platform_dependent, cpu=plain, default=highest))

    @functools.wraps(function)
    def call(*args: Any) -> T:
        return (portable if is_traced(args) else plain if on_cpu() else highest)(*args)

    return call


@contextmanager
def eagerly(dtype: Any) -> Iterator[None]:
    """Run JAX on concrete data in `dtype`, whatever the caller's x64 flag and running trace."""
    with jax.core.eval_context(), jax.enable_x64(np.dtype(dtype) == np.float64):
        yield


class _OneBlasThread:
    """The limit holds for the whole process, so the last of overlapping scopes to end lifts it."""

    def __init__(self) -> None:
        self.lock, self.open_scopes = threading.Lock(), 0

    @functools.cached_property
    def pools(self) -> Any:
        import scipy.linalg  # noqa: F401  (XLA calls SciPy's LAPACK, which must be loaded first)

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self.lock:
            if not self.open_scopes:
                self.limit = self.pools.limit(limits=1)
            self.open_scopes += 1

    def __exit__(self, *_: Any) -> None:
        with self.lock:
            self.open_scopes -= 1
            if not self.open_scopes:
                self.limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


def small_lapack() -> Any:
    """A scope with one BLAS thread, as others would spin between small calls and slow XLA down."""
    return _ONE_BLAS_THREAD


def place(tree: T, dtype: Any) -> T:
    """The NumPy arrays of `tree` on the device, with floats as `dtype`."""
    with eagerly(dtype):
        return jax.device_put(
            jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, tree)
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
