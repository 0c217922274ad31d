"""Two processes with a core each beside one process on one core. It needs Linux and two cores.

python -m experiments.benchmarks.scaling DATA_FOLDER
"""

import contextlib
import multiprocessing
import os
import socket

import jax

import jisrc
from experiments.benchmarks.problems import make_cell
from experiments.benchmarks.reporting import run_parts, timed, versus


def solve_on(core, process, processes, port, path):
    os.sched_setaffinity(0, {core})
    if processes > 1:
        address = f"127.0.0.1:{port}"
        options = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
        jax.distributed.initialize(address, processes, process, **options)
    cell = make_cell(path, 0.3, 1e3, 3000)
    with jisrc.sharded() if processes > 1 else contextlib.nullcontext():
        seconds = min(timed(jisrc.solve, *cell)[1] for _ in range(3))
    jax.distributed.shutdown()
    return seconds


def processes(folder):
    cores = sorted(os.sched_getaffinity(0))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, seconds = free.getsockname()[1], []
    for count in 1, 2:
        jobs = [(cores[index], index, count, port, folder / "usps.npz") for index in range(count)]
        with multiprocessing.get_context("spawn").Pool(count) as pool:
            seconds.append(max(pool.starmap(solve_on, jobs, 1)))
            # JAX catches the signal with which the pool would end them.
            pool.close()
            pool.join()
    yield versus("usps", seconds[1], seconds[0], "3,000 samples at p = 0.3")


if __name__ == "__main__":
    run_parts(__doc__, {"processes": processes})
