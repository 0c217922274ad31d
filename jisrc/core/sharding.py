"""Share the rows of a batch among devices, on one machine or on several."""

import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jisrc.core.arrays import Array

AXIS = "rows"
_mesh = contextvars.ContextVar[Mesh | None]("mesh", default=None)


@contextmanager
def sharded(devices: Sequence[Any] | None = None) -> Iterator[None]:
    """Inside this block, calls on concrete arrays divide their samples among several devices.

    Parameters
    ----------
    devices : sequence of jax.Device, default=None
        By default all of JAX's. After `jax.distributed.initialize` those are the devices of all
        processes, which must then make the same calls on the same data. Each gets the whole answer.

    Examples
    --------
    >>> import jisrc
    >>> with jisrc.sharded():
    ...     solution = jisrc.solve(np.eye(3), [1.0, 1.0, np.nan], tau=5.0)
    >>> solution.codes.round(4)
    array([0.9, 0.9, 0. ])
    """
    devices = jax.devices() if devices is None else list(devices)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise ValueError(f"devices must be some of jax.devices(), got {devices!r}")
    token = _mesh.set(Mesh(np.array(devices), (AXIS,)))
    try:
        yield
    finally:
        _mesh.reset(token)


def current_mesh() -> Mesh | None:
    return _mesh.get()


def replicated(mesh: Mesh | None, tree: Any) -> Any:
    """The JAX arrays of `tree` on every device of the `mesh`, if there is one."""

    def copy(leaf: Any) -> Any:
        if mesh is None or not isinstance(leaf, jax.Array):
            return leaf
        whole = NamedSharding(mesh, PartitionSpec())
        return jax.make_array_from_callback(leaf.shape, whole, np.asarray(leaf).__getitem__)

    return jax.tree.map(copy, tree)


def over_rows(mesh: Mesh | None, function: Callable, shared: tuple, rows: Any) -> Any:
    """Inside a trace, `function(*shared, rows)` with some rows on each device. Differentiable.

    The rows are dealt out in turn, so that padding at their end leaves no device idle.
    """
    if mesh is None:
        return function(*shared, rows)
    count = len(jax.tree.leaves(rows)[0])
    each = -(-count // mesh.size)

    def deal(leaf: Array) -> Array:
        leaf = jnp.pad(leaf, [(0, each * mesh.size - count)] + [(0, 0)] * (leaf.ndim - 1), "edge")
        return leaf.reshape(each, mesh.size, *leaf.shape[1:])

    def on_one(shared: tuple, hand: Any) -> Any:
        found = function(*shared, jax.tree.map(lambda leaf: leaf[:, 0], hand))
        return jax.tree.map(lambda leaf: leaf[:, None], found)

    def collect(leaf: jax.Array) -> Array:
        leaf = lax.with_sharding_constraint(leaf, NamedSharding(mesh, PartitionSpec()))
        return lax.collapse(leaf, 0, 2)[:count]

    hands = PartitionSpec(None, AXIS)
    specs = PartitionSpec(), hands
    spread = jax.shard_map(on_one, mesh=mesh, in_specs=specs, out_specs=hands, check_vma=False)
    return jax.tree.map(collect, spread(shared, jax.tree.map(deal, rows)))


def on_mesh(mesh: Mesh, function: functools.partial) -> Callable[[Any], Any]:
    """The same function of a chunk of rows, with its other arguments copied to every device."""
    return functools.partial(_program(mesh, function.func), replicated(mesh, function.args))


@functools.lru_cache(maxsize=64)
def _program(mesh: Mesh, function: Callable) -> Callable:
    return jax.jit(functools.partial(over_rows, mesh, function))
