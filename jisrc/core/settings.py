"""Run under any of JAX's settings: strict promotion, checks for NaN, a mesh, or `shard_map`."""

import contextvars
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import jax
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

T = TypeVar("T")

# The library's code mixes types and ranks as NumPy does, and uses infinities and NaN as markers.
_DEFAULTS = (
    (jax.numpy_dtype_promotion, "standard"),
    (jax.numpy_rank_promotion, "allow"),
    (jax.debug_nans, False),
    (jax.debug_infs, False),
)
_axes = contextvars.ContextVar[frozenset]("axes", default=frozenset())


@contextmanager
def default_settings() -> Iterator[None]:
    """A scope, or a decorator, in which JAX promotes and checks as it does by default."""
    with ExitStack() as stack:
        for setting, default in _DEFAULTS:
            if setting.value != default:
                stack.enter_context(setting(default))
        yield


@contextmanager
def without_mesh() -> Iterator[None]:
    """A scope for work on concrete data, which the caller's `jax.set_mesh` must not place."""
    with ExitStack() as stack:
        if not jax.sharding.get_abstract_mesh().empty:
            try:
                stack.enter_context(jax.set_mesh(None))
            except ValueError:  # JAX allows that only outside all named axes
                stack.enter_context(jax.sharding.use_abstract_mesh(AbstractMesh((), ())))
        yield


def unsharded(array: Any) -> Any:
    """A traced `array` whole on each device, if its type says that it is split among them.

    The solvers take rows in the order of their need, which an explicit sharding cannot express.
    """
    if not isinstance(array, jax.core.Tracer):
        return array
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, NamedSharding(sharding.mesh, PartitionSpec()))


def split_like(array: Any, examples: list) -> Any:
    """`array` with its first axis split among devices as that of the `examples`, if it is."""
    for sharding in (jax.typeof(example).sharding for example in examples):
        if any(axes := tuple(sharding.spec)[:1]):
            return jax.sharding.reshard(array, NamedSharding(sharding.mesh, PartitionSpec(*axes)))
    return array


@contextmanager
def varying_like(tree: T) -> Iterator[T]:
    """A scope in which `varying` follows all `shard_map` axes of `tree`. Gives `varying(tree)`."""
    token = _axes.set(frozenset().union(*map(_varying_axes, jax.tree.leaves(tree))))
    try:
        yield varying(tree)
    finally:
        _axes.reset(token)


def varying(tree: T) -> T:
    """Mark `tree` as differing among the devices of a `shard_map` as the inputs do.

    JAX wants a loop's carry, or the results of two branches, to agree in that. Outside
    `shard_map` nothing changes.
    """

    def mark(leaf: Any) -> Any:
        missing = axes - _varying_axes(leaf)
        return lax.pcast(leaf, tuple(missing), to="varying") if missing else leaf

    return jax.tree.map(mark, tree) if (axes := _axes.get()) else tree


def _varying_axes(leaf: Any) -> frozenset:
    traced = isinstance(leaf, jax.core.Tracer)
    return jax.typeof(leaf).manual_axis_type.varying if traced else frozenset()
