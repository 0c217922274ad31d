"""Check and time `solve` on a GPU in one short run: its tests, a small grid, and a profile.

python -m experiments.benchmarks.accelerator [DATA_FOLDER] [--count 2000]

With no folder it runs on ORL alone. The profile is also kept in --out, for TensorBoard or Perfetto.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jax

from experiments.benchmarks import grid
from experiments.benchmarks.problems import make_cell
from jisrc.core.hardware import usable_cores

# One dictionary with few atoms and one with many, since they take different engines.
SETS = ["orl_64", "usps"]
TESTS = ["tests/lasso/test_solve.py", "tests/lasso/test_routing.py", "tests/lasso/test_cases.py"]


def run_tests():
    """In processes that compile side by side, and so must share the device's memory."""
    workers = ["--numprocesses", str(min(usable_cores(), 8)), "--dist", "load"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *workers, *TESTS],
        env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        cwd=Path(__file__).parents[2],
    ).returncode


def profile(call, folder):
    """Print the operations in which a warm `call` spends most time."""
    call()
    with jax.profiler.trace(folder):
        call()
    trace = jax.profiler.ProfileData.from_file(str(max(folder.rglob("*.xplane.pb"))))
    nanoseconds, counts = Counter(), Counter()
    for event in (each for plane in trace.planes for line in plane.lines for each in line.events):
        if name := dict(event.stats).get("hlo_op"):
            nanoseconds[name] += event.duration_ns
            counts[name] += 1
    print(f"{folder.name}: {counts.total()} operations; a loop's time includes its body's")
    for name, total in nanoseconds.most_common(12):
        print(f"{total / 1e6:9.2f} ms {counts[name]:7} × {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="holds SET.npz, with X and y")
    parser.add_argument("--count", type=int, default=2000, help="samples in a batch")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()

    failed = run_tests()
    short = f"--jit --p 0.1 0.3 0.7 --taus 1000 --repeats 2 --count {options.count}".split()
    folder = [str(options.folder)] if options.folder else []
    grid.main([*folder, *short, "--out", str(options.out), "--sets", *SETS])
    for name in SETS if folder else SETS[:1]:
        cell = make_cell(options.folder and options.folder / f"{name}.npz", 0.3, 1e3, options.count)
        profile(grid.under_jit(cell), options.out / f"profile_{name}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
