"""First calls, and time and memory as problems grow. Each figure comes from a fresh process.

python -m experiments.benchmarks.footprint DATA_FOLDER
"""

import argparse
import multiprocessing
import threading
import time
from pathlib import Path

import numpy as np
import psutil

import jisrc
from experiments.benchmarks.grid import SETS
from experiments.benchmarks.problems import make_cell


def first_call(path, fraction):
    cell, solve, seconds = make_cell(path, fraction, 1e3), jisrc.solve, []
    for _ in range(2):
        start = time.perf_counter()
        solve(*cell)
        seconds.append(time.perf_counter() - start)
    print(f"{path.stem} p={fraction}: first call {seconds[0]:.1f} s, second {seconds[1]:.2f} s")


def growth(path, count, atoms=None):
    """Peak resident memory beyond what the process held before the call, less the codes."""
    cell, generator = make_cell(path, 0.3, 1e3, count), np.random.default_rng(0)
    if atoms:
        mixtures = cell.atoms[generator.integers(len(cell.atoms), size=(2, atoms))].sum(axis=0)
        cell = cell._replace(atoms=mixtures / np.linalg.norm(mixtures, axis=1, keepdims=True))
    process, done = psutil.Process(), threading.Event()
    memory = [process.memory_info().rss]

    def watch():
        while not done.wait(0.02):
            memory.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    jisrc.solve(*cell.first(200))
    start = time.perf_counter()
    solution = jisrc.solve(*cell)
    seconds = time.perf_counter() - start
    done.set()
    print(
        f"{count} samples, {len(cell.atoms)} atoms: {1e3 * seconds / count:.2f} ms a sample, "
        f"{(max(memory) - memory[0] - solution.codes.nbytes) / 1e6:.0f} MB, "
        f"{solution.converged.sum()} converged"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds SET.npz, with X and y")
    folder = parser.parse_args().folder
    jobs = [(first_call, (folder / f"{name}.npz", p)) for name in SETS for p in (0.1, 0.3, 0.7, 1)]
    sizes = [(1000,), (10_000,), (100_000,), (200, 20_000)]
    jobs += [(growth, (folder / "usps.npz", *size)) for size in sizes]
    for function, arguments in jobs:
        process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
