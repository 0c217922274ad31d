"""What the experiments' commands share: options, a progress bar, and saving."""

import argparse
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from experiments import data


def read_options(description, **defaults):
    """The common options, and one more for each of `defaults`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, nargs="?", help="an .npz file with X and y (default: ORL)"
    )
    parser.add_argument("--out", type=Path, default=Path("results"))
    for name, default in ({"seed": 0} | defaults).items():
        many = isinstance(default, list)
        kind = type(default[0] if many else default)
        parser.add_argument(f"--{name}", type=kind, default=default, nargs="+" if many else None)
    return parser.parse_args()


def split_set(options):
    """The set's name, its training rows and labels, its test rows and labels, and a generator."""
    name, rows, labels, _ = data.load(options.data)
    generator = np.random.default_rng(options.seed)
    train, test = data.split(name, labels, generator)
    return name, (rows[train], labels[train]), (rows[test], labels[test]), generator


@contextmanager
def progress_bar(title):
    """Gives a function to call with the work done and its total."""
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def save(options, name, table, figure):
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / f"{name}.csv", index=False)
    figure.savefig(options.out / f"{name}.png", dpi=100)
    print(f"Wrote {options.out / name}.csv and .png")


def show(table, index=False):
    print(table.to_string(index=index, float_format="{:.4g}".format), flush=True)
