"""Simulate regressions on filled tables, for the bias and the coverage of their coefficients.

python -m experiments.benchmarks.tables.inference [--runs 200] [--rows 500] [--draws 10]

A normal, a log-normal and a three-level predictor are correlated, and the last two each lose two
fifths of their cells: completely at random (MCAR), or more often where the outcome is high (MAR).
The imputer sees the outcome. Draws from miceforest are pooled too if --methods names it.
"""

import argparse
import functools
import itertools
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from experiments.benchmarks.tables.fillers import mice_draws
from experiments.benchmarks.tables.results import markdown
from jisrc.core.hardware import usable_cores
from jisrc.estimators import ISRCImputer, pool

TRUTH = pd.Series({"intercept": -1, "normal": 0.5, "skewed": 0.5, "level b": 1, "level c": -1})
MISSING, CORRELATION, LOG_SPREAD = 0.4, 0.5, 0.75
OUTCOMES, MECHANISMS = ["linear", "logistic"], ["MCAR", "MAR"]
METHODS = ["pooled", "single-fill", "complete-cases", "full-data", "miceforest"]


def design(table):
    columns = [1.0, table["normal"], table["skewed"], table["level"] == "b", table["level"] == "c"]
    return pd.DataFrame(dict(zip(TRUTH.index, columns, strict=True))).astype(float)


def make_table(outcome, count, generator):
    covariance = CORRELATION + (1 - CORRELATION) * np.eye(3)
    normal, log, latent = generator.multivariate_normal(np.zeros(3), covariance, count).T
    level = pd.cut(special.ndtr(latent), [0, 1 / 3, 2 / 3, 1], labels=list("abc"), ordered=False)
    table = pd.DataFrame({"normal": normal, "skewed": np.exp(LOG_SPREAD * log), "level": level})
    mean = design(table) @ TRUTH
    if outcome == "linear":
        return table.assign(outcome=mean + generator.normal(size=count))
    return table.assign(outcome=(generator.random(count) < special.expit(mean)).astype(float))


def with_holes(table, mechanism, generator):
    """Under MAR, one standard deviation of the outcome adds one to the log odds of a hole."""
    outcome = table["outcome"].to_numpy()
    logits = (mechanism == "MAR") * (outcome - outcome.mean()) / outcome.std()
    shift = optimize.brentq(lambda shift: special.expit(logits + shift).mean() - MISSING, -9, 9)
    holes = generator.random((2, len(table))) < special.expit(logits + shift)
    return table.assign(skewed=table["skewed"].mask(holes[0]), level=table["level"].mask(holes[1]))


def analyse(tables, outcome):
    """The coefficients and the ends of their 95% intervals, pooled if there are several tables."""
    from statsmodels import api

    family = api.families.Gaussian() if outcome == "linear" else api.families.Binomial()
    fits = [
        api.GLM(table["outcome"].astype(float), design(table), family).fit(use_t=True)
        for table in tables
    ]
    if len(fits) == 1:
        return fits[0].params, *fits[0].conf_int().T.to_numpy()
    estimates, variances = [fit.params for fit in fits], [fit.bse**2 for fit in fits]
    pooled = pool(estimates, variances, df=fits[0].df_resid)
    return pooled.estimate, pooled.low, pooled.high


def simulate(options, task):
    """One run, with a row for each method and coefficient."""
    outcome, mechanism, seed = task
    generator = np.random.default_rng(seed)
    full = make_table(outcome, options.rows, generator)
    holed = with_holes(full, mechanism, generator)
    imputer = functools.cache(lambda: ISRCImputer(random_state=seed).fit(holed))
    completions = {
        "pooled": lambda: imputer().sample(holed, n_draws=options.draws, random_state=seed),
        "single-fill": lambda: [imputer().transform(holed)],
        "complete-cases": lambda: [holed.dropna()],
        "full-data": lambda: [full],
        "miceforest": lambda: mice_draws(holed, options.draws, seed),
    }
    rows = []
    for method in options.methods:
        estimate, low, high = analyse(completions[method](), outcome)
        row = {"outcome": outcome, "holes": mechanism, "method": method, "coefficient": TRUTH.index}
        covered = np.less_equal(low, TRUTH) & np.less_equal(TRUTH, high)
        rows.append(pd.DataFrame(row | {"bias": estimate / TRUTH - 1, "covered": covered}))
    return pd.concat(rows, ignore_index=True)


def start_worker():
    warnings.simplefilter("ignore")
    threadpool_limits(1)


def report(runs):
    keys = ["outcome", "holes", "coefficient", "method"]
    groups = runs.groupby(keys, sort=False)
    bias, error = 100 * groups["bias"].mean(), 100 * groups["bias"].sem()
    covered = 100 * groups["covered"].mean()
    cells = bias.combine(error, "{:+.1f} ± {:.1f}".format) + covered.map(", {:.1f}".format)
    methods = cells.index.unique("method")
    cells = cells.unstack().reindex(cells.index.droplevel("method").unique(), columns=methods)
    yield markdown("Relative bias ± its standard error, and coverage, in percent", cells)
    worst = {
        "largest bias": bias.abs().groupby("method", sort=False).max(),
        "least coverage": covered.groupby("method", sort=False).min(),
    }
    yield markdown("The worst coefficient, in percent", pd.DataFrame(worst), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--outcomes", nargs="+", choices=OUTCOMES, default=OUTCOMES)
    parser.add_argument("--mechanisms", nargs="+", choices=MECHANISMS, default=MECHANISMS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS[:-1])
    parser.add_argument("--processes", type=int, default=usable_cores())
    options = parser.parse_args()
    tasks = list(itertools.product(options.outcomes, options.mechanisms, range(options.runs)))
    # JAX has threads, so a process that has loaded it must not be forked.
    context, runs = multiprocessing.get_context("spawn"), []
    with ProcessPoolExecutor(options.processes, context, start_worker) as workers:
        for run in workers.map(functools.partial(simulate, options), tasks):
            runs.append(run)
            if not len(runs) % 50:
                print(f"{len(runs)} of {len(tasks)} runs are done.", file=sys.stderr, flush=True)
    print(*report(pd.concat(runs)), sep="\n")


if __name__ == "__main__":
    main()
