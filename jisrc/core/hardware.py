"""The sizes and costs by which work is laid out on each kind of processor.

They change the time that a call takes, and not the tolerance to which it is solved. The CPU's were
found by timing `experiments.benchmarks.grid` on two cores of an AMD EPYC. An accelerator gets
larger batches, as a rule of thumb, and the CPU's costs.
"""

import os
from typing import NamedTuple

import jax


class Hardware(NamedTuple):
    """One kind of processor. The defaults are those of a CPU."""

    # Whether samples take turns, so that each one's matrices stay in the cache. If not, all samples
    # of a chunk advance together under `vmap`.
    sequential: bool = True
    # How many samples share each matrix product. A CPU reaches its full GEMM rate at 16.
    lanes: int = 16
    # The most rows in a chunk, and the most numbers in one array of a chunk.
    chunk_rows: int = 128
    chunk_numbers: int = 2**22
    # How many chunks may run at once, each in a thread of its own.
    threads: int = 16
    # Gathering each sample's observed entries pays on dictionaries of at least this many numbers.
    gather_numbers: int = 2**17
    # With more observed entries than this, ADMM on few atoms beats pivoting on any support.
    admm_entries: int = 768
    # Pivoting on a Gram matrix pays from this many features for each atom of the working set.
    gram_features: int = 6
    # Pivoting on a working set of k atoms takes as long as this many floating-point operations of a
    # GEMM: pivoting_overhead + pivoting_factor k³. The overhead is XLA's cost for each operation,
    # and the factor is large because pivots run at a tenth of the GEMM rate.
    pivoting_overhead: float = 2e7
    pivoting_factor: float = 6
    # On few atoms, pivoting takes as long as this many steps of ADMM, whatever the support.
    pivoting_steps: float = 20


CPU = Hardware()
ACCELERATOR = Hardware(False, lanes=1024, chunk_rows=2048, chunk_numbers=2**26, threads=1)


def hardware() -> Hardware:
    """The profile of the processor on which JAX computes."""
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR


def usable_cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
