"""Run every estimator and method at its defaults on real data, beside the trivial answer.

python -m experiments.benchmarks.defaults DATA_FOLDER [--parts completion] [--sets usps wine]

Each part is a module whose `JOBS` maps a name to a function from a `Case` to a `Score`. A job
returns None for a case that its method does not take, such as negative data for NMF. The sets take
turns at the conditions, two each, unless `--conditions` names some for all. Each result is kept in
`--out` as soon as it is known, and is not measured again.
"""

import argparse
import itertools
import time
import warnings
from importlib import import_module
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from experiments import data
from experiments.benchmarks.defaults.cases import BUNDLED, make_case, read_set
from experiments.command import show

PARTS = ("classifiers", "completion", "coders", "factors", "robust", "sketches")
SETS = (*BUNDLED, *data.PER_CLASS, "glioma")
# Training rows, the observed fraction, and whether the columns get mixed units.
CONDITIONS = {
    "few rows, 10%": (40, 0.1, False),
    "few rows, 50%, mixed": (40, 0.5, True),
    "few rows, 90%": (40, 0.9, False),
    "many rows, 10%": (400, 0.1, False),
    "many rows, 50%": (400, 0.5, False),
    "many rows, 90%, mixed": (400, 0.9, True),
}
# With 100 test rows, an error this much above the trivial one is within the noise of the split.
TIE = 1.05


def conditions_for(name):
    """One condition with few rows and one with many, at different observed fractions."""
    turn, names = SETS.index(name), list(CONDITIONS)
    return names[turn % 3], names[3 + (turn + 1) % 3]


def run(job, case):
    """The job's score on the case, and whether it ended without a `ConvergenceWarning`."""
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        score = job(case)
    if score is None:
        return None
    converged = not any(issubclass(each.category, ConvergenceWarning) for each in caught)
    return score._asdict() | {"converged": converged, "seconds": time.perf_counter() - start}


def summarise(table):
    table = table.assign(ratio=table.error / table.trivial, failed=~table.converged.astype(bool))
    table = table.assign(lost=~(table.ratio <= TIE))
    columns = {
        "cases": ("ratio", "size"),
        "median": ("ratio", "median"),
        "worst": ("ratio", "max"),
        "lost": ("lost", "sum"),
        "not converged": ("failed", "sum"),
        "seconds": ("seconds", "median"),
    }
    print("Errors over the trivial answer's")
    show(table.groupby("job", sort=False).agg(**columns), index=True)
    show(table.loc[table.lost | table.failed, ["job", "set", "condition", "ratio", "converged"]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds SET.npz")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--jobs", nargs="+", default=[""], help="parts of the jobs' names")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results/defaults"))
    options, paths = parser.parse_args(), []
    options.out.mkdir(parents=True, exist_ok=True)
    for part, name in itertools.product(options.parts, options.sets):
        jobs = import_module(f"{__package__}.{part}").JOBS
        for condition in options.conditions or conditions_for(name):
            case = make_case(*read_set(name, options.folder), *CONDITIONS[condition], options.seed)
            for job in (job for job in jobs if any(word in job for word in options.jobs)):
                path = options.out / f"{job} {name} {condition} {options.seed}.csv"
                if not path.exists() and (found := run(jobs[job], case)) is not None:
                    found = {"job": job, "set": name, "condition": condition} | found
                    pd.DataFrame([found]).to_csv(path, index=False)
                    ratio = np.divide(found["error"], found["trivial"])
                    print(f"{path.stem}: {ratio:.3f} in {found['seconds']:.1f} s", flush=True)
                paths += [path] * path.exists()
            jax.clear_caches()  # Each case has shapes of its own, whose programs add up.
    summarise(pd.concat(map(pd.read_csv, paths)))


if __name__ == "__main__":
    main()
