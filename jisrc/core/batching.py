"""Run a function over many rows with few compilations, bounded memory and every core."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, is_traced
from jisrc.core.compilation import eagerly, small_lapack
from jisrc.core.hardware import CPU, hardware, usable_cores
from jisrc.core.settings import default_settings, split_like, unsharded, varying_like
from jisrc.core.sharding import current_mesh, on_mesh

# A chunk for a mesh of CPU devices is this many times as long as one for a thread.
LONGER = 4


def worker_count() -> int:
    """How many chunks run at once."""
    if (mesh := current_mesh()) is not None:
        return mesh.size
    return min(usable_cores(), hardware().threads)


def most_rows(row_numbers: int, on_cpu: int = 128) -> int:
    """The most rows in a chunk, if the largest array that one row needs has `row_numbers`."""
    profile = hardware()
    most = on_cpu if profile.sequential else profile.chunk_rows
    return max(1, min(most, profile.chunk_numbers // max(row_numbers, 1)))


def chunk_size(count: int, row_numbers: int, most: int = 128) -> int:
    """The rows in a chunk: one of a few sizes, so that a new `count` seldom compiles anew."""
    limit, per_worker = most_rows(row_numbers, most), -(-count // worker_count())
    return min(limit, next((size for size in (4, 32, 128, 512) if size >= per_worker), limit))


def take_padded(tree: Any, rows: np.ndarray, size: int, dtype: Any) -> Any:
    """The given rows of each NumPy array, padded with zeros to `size`, with floats as `dtype`."""
    contiguous = rows[-1] - rows[0] == len(rows) - 1
    index = slice(rows[0], rows[-1] + 1) if contiguous else rows

    def take(leaf: np.ndarray) -> np.ndarray:
        chunk = np.empty((size, *leaf.shape[1:]), dtype if leaf.dtype.kind == "f" else leaf.dtype)
        chunk[: len(rows)], chunk[len(rows) :] = leaf[index], 0
        return chunk

    # A value past float32's range becomes infinite, and the caller sees that in its result.
    with np.errstate(over="ignore"):
        return jax.tree.map(take, tree)


def for_each_chunk(
    function: functools.partial,
    tree: Any,
    rows: np.ndarray,
    size: int,
    dtype: Any,
    store: Callable[[np.ndarray, Any], None],
) -> None:
    """Apply `function` to even parts of the ascending `rows` of `tree`, and `store` each answer.

    A part has at most `size` rows for each thread, or inside `sharded` for each device. `function`
    is a compiled one with all but its last argument bound.
    """
    if not len(rows):
        return
    workers, device, mesh = worker_count(), jax.default_device.value, current_mesh()
    parts, lock = min(len(rows), workers * -(-len(rows) // (size * workers))), threading.Lock()
    call: Callable = function
    if mesh is not None:
        # The devices wait for each other after each chunk, which costs less if chunks are long.
        size *= workers * (LONGER if hardware().sequential and parts >= 2 * LONGER * workers else 1)
        parts = -(-len(rows) // size)
        with eagerly(float):
            call = on_mesh(mesh, function)

    def work(part: np.ndarray) -> None:
        with eagerly(dtype), jax.default_device(device):
            answer = jax.device_get(call(take_padded(tree, part, size, dtype)))
        with lock:
            store(part, jax.tree.map(lambda leaf: leaf[: len(part)], answer))

    threads = parts > 1 and mesh is None
    list((_pool(workers, os.getpid()).map if threads else map)(work, np.array_split(rows, parts)))


@functools.cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Starting threads takes milliseconds while XLA is busy, so each process keeps its own."""
    return ThreadPoolExecutor(workers, "jisrc")


def map_chunks(
    function: functools.partial,
    rows: Any,
    row_numbers: int,
    dtype: Any,
    most: int = 128,
    least: int = 1,
) -> Any:
    """Apply a `function` from rows to rows, as for `for_each_chunk`, a chunk at a time.

    Concrete rows are computed in `dtype` and come back as NumPy arrays.
    """
    count = len(jax.tree.leaves(rows)[0])
    if is_traced(rows):
        return map_traced(function, rows, most_rows(row_numbers, 512))
    size = max(chunk_size(count, row_numbers, most), least)
    results = list[Any]()

    def store(part: np.ndarray, answer: Any) -> None:
        if not results:
            results.append(jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), a.dtype), answer))
        for whole, new in zip(*map(jax.tree.leaves, (results, answer)), strict=True):
            whole[part[0] : part[-1] + 1] = new[:count]

    if not count:
        # One blank row gives the results their shapes.
        rows = jax.tree.map(lambda leaf: np.zeros((1, *leaf.shape[1:]), leaf.dtype), rows)
    for_each_chunk(function, rows, np.arange(max(count, 1)), size, dtype, store)
    return results[0]


def equal_rows(flags: np.ndarray, size: int) -> list[np.ndarray]:
    """The indices of the rows of `flags`, as up to two matrices whose rows name equal ones.

    One has `size` columns, and repeats an index where a group is short. Groups under a fifth of
    that are not worth it, and go to the other, which has one column.
    """
    keys = np.ascontiguousarray(np.packbits(flags, axis=1))
    kinds = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_inverse=True)[1]
    order, counts = np.argsort(kinds, kind="stable"), np.bincount(kinds)
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    lengths = np.minimum(counts[kinds[order]] - ranks // size * size, size)
    starts = np.flatnonzero((ranks % size == 0) & (5 * lengths >= size))
    groups = order[starts[:, None] + np.minimum(np.arange(size), lengths[starts, None] - 1)]
    return [rows for rows in (groups, order[5 * lengths < size, None]) if len(rows)]


def map_samples(function: functools.partial, rows: Any, row_numbers: int, dtype: Any) -> Any:
    """`map_chunks` for arrays with one last axis and any number of batch axes, or none."""
    batch = jax.tree.leaves(rows)[0].shape[:-1]
    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, leaf.shape[-1]), rows)
    results = map_chunks(function, flat, row_numbers, dtype)
    return jax.tree.map(lambda leaf: leaf.reshape(batch + leaf.shape[1:]), results)


def map_traced(function: Callable[[Any], Any], rows: Any, most: int) -> Any:
    """Apply `function` inside a trace to even chunks of at most `most` rows, in turn."""
    count = len(jax.tree.leaves(rows)[0])
    if 0 < count <= most:
        return function(rows)
    chunks = -(-count // most)
    size = -(-count // chunks) if count else 1

    def split(leaf: Array) -> Array:
        padding = [(0, chunks * size - count)] + [(0, 0)] * (leaf.ndim - 1)
        return jnp.pad(leaf, padding).reshape(chunks, size, *leaf.shape[1:])

    results = lax.map(function, jax.tree.map(split, rows))
    return jax.tree.map(lambda leaf: leaf.reshape(chunks * size, *leaf.shape[2:])[:count], results)


def map_rows(function: Callable[[Any], Any], rows: Any) -> Any:
    """`vmap`, except on a CPU, where rows that take turns keep their matrices in the cache."""
    return lax.map(function, rows) if hardware().sequential else jax.vmap(function)(rows)


def absorbing_vmap(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Make a caller's `vmap` over `function(shared, rows)` add rows to its batch.

    The function then schedules all rows itself, where `vmap` would keep them in lockstep. A `vmap`
    over `shared` runs its entries in turn.
    """
    precision = jax.default_matmul_precision.value

    @jax.custom_batching.custom_vmap
    def wrapped(shared: Any, rows: Any) -> Any:
        # The rule traces this anew, outside the scopes that `compiled` has opened.
        with (
            jax.default_matmul_precision(precision),
            default_settings(),
            varying_like((shared, rows)) as marked,
        ):
            return function(*marked)

    @wrapped.def_vmap
    def rule(size: int, batched: list, shared: Any, rows: Any) -> tuple[Any, Any]:
        given = jax.tree.leaves((shared, rows))
        shared, rows = jax.tree.map(unsharded, (shared, rows))

        def spread(leaf: Array, has_axis: bool) -> Array:
            return leaf if has_axis else jnp.broadcast_to(leaf, (size, *jnp.shape(leaf)))

        def entry(index: Array) -> Any:
            return wrapped(
                *jax.tree.map(lambda a, b: a[index] if b else a, [shared, rows], list(batched))
            )

        if any(jax.tree.leaves(batched[0])):
            results = lax.map(entry, jnp.arange(size))
        else:
            stacked = jax.tree.map(spread, rows, batched[1])
            count = jax.tree.leaves(stacked)[0].shape[1]
            flat = wrapped(shared, jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), stacked))
            results = jax.tree.map(lambda leaf: leaf.reshape(size, count, *leaf.shape[1:]), flat)
        results = jax.tree.map(lambda leaf: split_like(leaf, given), results)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


def map_on_host(function: Callable[..., Any], *arguments: Iterable) -> list:
    """`map` on every core, for NumPy's work on matrices too small for its own threads to share."""
    with small_lapack(), ThreadPoolExecutor(min(usable_cores(), CPU.threads)) as pool:
        return list(pool.map(function, *arguments))
