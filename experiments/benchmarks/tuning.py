"""Learning τ beside a grid search, and the ORL sweep beside the same sweep by SPAMS.

python -m experiments.benchmarks.tuning DATA_FOLDER [--sets orl_64 usps] [--parts tau sweep]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jisrc
from experiments import data
from experiments.benchmarks.peers import spams_lasso
from experiments.benchmarks.problems import Cell
from experiments.benchmarks.reporting import fastest, timed
from experiments.command import show
from jisrc import tuning
from jisrc.tuning.sweeps import FRACTIONS

GRID, FRACTIONS_SEEN = np.geomspace(10, 1e5, 20), (0.1, 0.3, 0.7)
SEARCHES = ["grid", "from 10", "from 1e5"]


def grid_search(folds):
    """The τ of highest validation accuracy; the middle one if several tie."""
    scores = np.zeros(len(GRID), int)
    for atoms, samples, mask, atom_labels, labels in folds:
        dictionary = jisrc.prepare(atoms)
        results = (jisrc.classify(dictionary, atom_labels, samples, mask, tau) for tau in GRID)
        scores += [np.sum(result.labels == labels) for result in results]
    best = GRID[scores == scores.max()]
    return best[len(best) // 2]


def tau_on_one_set(path, wanted):
    name, rows, labels, _ = data.load(path)
    generator = np.random.default_rng(0)
    train, test = data.split(name, labels, generator)
    test = np.resize(generator.permutation(test), 600)
    mask = generator.random(rows[test].shape) < generator.choice(FRACTIONS_SEEN, (len(test), 1))
    validation = tuning.hold_out(rows[train], labels[train], FRACTIONS_SEEN)
    searches = {
        "grid": lambda: grid_search(validation),
        "from 10": lambda: tuning.learn(validation, tau=10).tau,
        "from 1e5": lambda: tuning.learn(validation, tau=1e5).tau,
    }
    for search in wanted:
        tau, seconds = timed(searches[search])
        found = jisrc.classify(rows[train], labels[train], rows[test], mask, tau).labels
        accuracy = 100 * np.mean(found == labels[test])
        print(f"{name}, {search}: τ = {tau:.3g}, {accuracy:.2f}% in {seconds:.1f} s", flush=True)
        yield {"set": name, "search": search, "tau": tau, "accuracy": accuracy, "seconds": seconds}


def spams_sweep(rows, labels):
    """The seconds that SPAMS spends in coding alone, with the equal counts that it needs."""
    generator, seconds = np.random.default_rng(0), 0
    for _ in range(10):
        train, test = data.split("orl_64", labels, generator)
        for p in FRACTIONS:
            mask = data.counted_masks(rows[test].shape, p, generator)
            seconds += fastest(spams_lasso(Cell(rows[train], rows[test] * mask, mask, 1e3)))[1]
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds SET.npz, with X and y")
    parser.add_argument("--sets", nargs="+", default=list(data.PER_CLASS))
    parser.add_argument("--parts", nargs="+", choices=["tau", "sweep"], default=["sweep", "tau"])
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=SEARCHES)
    options = parser.parse_args()
    if "sweep" in options.parts:
        _, rows, labels, _ = data.load(options.folder / "orl_64.npz")
        own = [
            timed(tuning.sweep, rows, labels, methods="ISRC", paper_scaling=True) for _ in range(2)
        ]
        peer, converged = spams_sweep(rows, labels), own[0][0]["converged"].mean()
        for call, (_, seconds) in zip(["first call", "second call"], own, strict=True):
            print(f"Sweep, {call}: {seconds:.1f} s, {peer / seconds:.1f}× SPAMS's {peer:.1f} s")
        print(f"{converged:.3%} of the codes are certified")
    if "tau" in options.parts:
        paths = [options.folder / f"{name}.npz" for name in options.sets]
        show(
            table := pd.DataFrame(
                row for path in paths for row in tau_on_one_set(path, options.searches)
            )
        )
        show(table.groupby("search")[["accuracy", "seconds"]].mean(), index=True)


if __name__ == "__main__":
    main()
