"""Time each command in a process of its own, on planted files of two sizes.

python -m experiments.benchmarks.commands [--rows 500]

The first run starts with an empty compilation cache, and a later one finds it filled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from experiments.benchmarks.planted import Data
from experiments.benchmarks.reporting import timed

COMMANDS = [
    "fit table.csv --label kind --out model",
    "predict model table.csv --out labels.csv",
    "predict model table.csv --out labels.csv --report report.html",
    "complete model table.csv --out filled.csv",
    "impute table.csv --ignore kind --out filled.csv",
    "impute table.xlsx --ignore kind --out filled.xlsx --low-rank",
    "sweep table.csv --label kind --out sweep",
    "separate frames --out parts",
]


def write_inputs(folder, count):
    """A table with 32 features, and a tenth as many frames in which a square moves."""
    data, generator = Data(count), np.random.default_rng(0)
    table = pd.DataFrame(data.rows[:, :32]).add_prefix("x").assign(kind=data.labels)
    table.to_csv(folder / "table.csv", index=False)
    table.to_excel(folder / "table.xlsx", index=False)
    (folder / "frames").mkdir()
    scene = generator.integers(50, 200, (96, 128))
    for index in range(count // 10):
        frame = scene + generator.integers(-2, 3, scene.shape)
        frame[40:56, 7 * index % 112 :][:, :16] = 255
        Image.fromarray(frame.astype(np.uint8)).save(folder / "frames" / f"{index}.png")


def seconds(command, folder, cache):
    settings = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    options = {"cwd": folder, "env": settings, "check": True, "capture_output": True}
    return timed(subprocess.run, [sys.executable, "-m", "jisrc", *command.split()], **options)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500)
    count = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_inputs(Path(small), count)
        write_inputs(Path(large), 10 * count)
        print("| Command | First | Later | Ten times the rows |\n|---|---|---|---|")
        for command in COMMANDS:
            with tempfile.TemporaryDirectory() as cache:
                times = [seconds(command, folder, cache) for folder in (small, small, large)]
            print(f"| `{command}` | " + " | ".join(f"{t:.1f}" for t in times) + " |", flush=True)


if __name__ == "__main__":
    main()
