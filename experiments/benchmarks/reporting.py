"""What the benchmarks against other libraries share: their options, and a line for each race."""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits


def run_parts(description, parts):
    """Each part is a function of the data folder that yields lines to print."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds SET.npz, with X and y")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        for line in parts[name](options.folder):
            print(line, flush=True)


def timed(function, *arguments, **options):
    """The result and the seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def fastest(function, *arguments, **options):
    """The result and the least seconds of two calls, or of up to eight if they are short.

    Every other call has one BLAS thread. NumPy and SciPy each bring a BLAS, and a peer that uses
    both may be ten times slower when their threads compete.
    """
    runs = []
    while len(runs) < 2 or (len(runs) < 8 and sum(seconds for _, seconds in runs) < 1):
        with threadpool_limits(1 if len(runs) % 2 else None, "blas"):
            runs.append(timed(function, *arguments, **options))
    return min(runs, key=lambda run: run[1])


def versus(title, own, peer, quality):
    return f"{title}: {own:.3f} s against {peer:.3f} s, {peer / own:.2f}×; {quality}"
