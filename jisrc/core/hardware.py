"""The sizes that suit each kind of processor, with how each was found.

They change the time that a call takes, and never its answer. The CPU's were measured on two cores
of an AMD EPYC, and the accelerator's on an NVIDIA H100, with `experiments.benchmarks.grid`.
"""

import os
from typing import NamedTuple

import jax


class Hardware(NamedTuple):
    """How to lay a batch out on one kind of processor."""

    # Whether samples take turns, so that each one's matrices stay in the cache. If not, all samples
    # of a chunk advance together under `vmap`.
    sequential: bool
    # How many samples share each matrix product. A CPU reaches its full GEMM rate at 16.
    lanes: int
    # The most rows in a chunk, and the most numbers in one array of a chunk.
    chunk_rows: int
    chunk_numbers: int
    # How many chunks may run at once, each in a thread of its own.
    threads: int


CPU = Hardware(sequential=True, lanes=16, chunk_rows=128, chunk_numbers=2**22, threads=16)
ACCELERATOR = Hardware(
    sequential=False, lanes=1024, chunk_rows=2048, chunk_numbers=2**26, threads=1
)


def hardware() -> Hardware:
    """The profile of the processor on which JAX computes."""
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR


def usable_cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
