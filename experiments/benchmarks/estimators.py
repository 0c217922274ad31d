"""The estimators' speed: `fit` in a fresh process, `predict` beside `solve`, and the absolute loss.

python -m experiments.benchmarks.estimators DATA_FOLDER [--sets usps] [--parts fit predict absolute]
"""

import argparse
import multiprocessing
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import jisrc
from experiments import data
from experiments.benchmarks.problems import race
from experiments.benchmarks.trials import make_trial
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV


def time_fit(folder, name):
    trial, start = make_trial(folder, name, 0), time.perf_counter()
    model = ISRCClassifierCV(loss="squared").fit(trial.rows, trial.labels)
    fitting, samples = time.perf_counter() - start, trial.conditions["p = 0.3"][:100]
    [(seconds, _)] = race(lambda: model.predict(samples), repeats=1)
    return f"{name}: fit {fitting:.0f} s, predict {1e3 * seconds / len(samples):.1f} ms a sample"


def unit_rows(rows):
    return rows / np.sqrt(np.nanmean(rows**2, axis=1, keepdims=True) * rows.shape[1])


def time_predict(folder, name):
    trial = make_trial(folder, name, 0)
    samples, model = trial.conditions["p = 0.3"], ISRCClassifier().fit(trial.rows, trial.labels)
    dictionary, unit = jisrc.prepare(unit_rows(trial.rows)), unit_rows(samples)
    (own, _), (bare, _) = race(
        lambda: model.predict(samples), lambda: jisrc.solve(dictionary, unit), repeats=3
    )
    return f"{name}: solve {1e3 * bare:.0f} ms, predict adds {own / bare - 1:.0%}"


def time_absolute(folder, count=32, peers=2):
    """HiGHS gets the dual, which it solves far sooner than the primal, on the first few samples."""
    trial = make_trial(folder, "orl_64 corrupted", 0)
    atoms, samples = unit_rows(trial.rows), unit_rows(trial.conditions["50% wrong"][:count])

    def highs(sample):
        seen = ~np.isnan(sample)
        rows = sparse.hstack([atoms[:, seen], sparse.eye(len(atoms))])
        costs = np.r_[-sample[seen], np.zeros(len(atoms))]
        return -linprog(costs, A_eq=rows, b_eq=np.zeros(len(atoms)), bounds=(-1, 1)).fun

    (own, solution), (peer, minima) = race(
        lambda: jisrc.solve(atoms, samples, loss="absolute"),
        lambda: [highs(sample) for sample in samples[:peers]],
        repeats=2,
    )
    objectives = np.abs(solution.codes).sum(axis=1) + np.abs(solution.noise).sum(axis=1)
    excess = (objectives[:peers] / minima - 1).max()
    return f"jisrc {own / count:.3f} s a sample, HiGHS {peer / peers:.2f} s; excess {excess:.0e}"


def main():
    parts = ["fit", "predict", "absolute"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds SET.npz, with X and y")
    parser.add_argument("--sets", nargs="+", default=list(data.PER_CLASS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    for name in options.sets:
        if "fit" in options.parts:
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                print(fresh.apply(time_fit, (options.folder, name)), flush=True)
        if "predict" in options.parts:
            print(time_predict(options.folder, name), flush=True)
    if "absolute" in options.parts:
        print(time_absolute(options.folder))


if __name__ == "__main__":
    main()
