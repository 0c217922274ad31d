"""Find wrong cells in real tables, beside robust z-scores and DDC.

python -m experiments.benchmarks.tables.cleaning [--tables pbc ...] [--others N] [--methods ...]

About one in fifty cells of the continuous columns is made ten times too large, shifted by three
standard deviations, or taken from another row. Each method ranks the cells of those columns. DDC
runs if robpy is installed, which needs an older scikit-learn. With --out DIR the peers' figures are
kept there, and a later run reuses them, so DDC can be run once from an environment of its own.
"""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation
from sklearn.metrics import average_precision_score

from experiments.benchmarks.reporting import timed
from experiments.benchmarks.tables.holes import categories, chosen_tables
from experiments.benchmarks.tables.results import by_table, markdown, measure_all
from experiments.benchmarks.tables.suite import SUITE
from jisrc import estimators

# A column of numbers is continuous if it has more distinct values than this.
MOST_STEPS = 15


class Spoiled(NamedTuple):
    """A table; the same with wrong cells; its continuous columns; their wrong cells."""

    truth: pd.DataFrame
    rows: pd.DataFrame
    names: list[str]
    wrong: np.ndarray


def spoiled_table(table):
    """A change of under one standard deviation could not be found, and is not made."""
    counts, generator = table.drop(columns=categories(table)).nunique(), np.random.default_rng(0)
    names = list(counts.index[counts > MOST_STEPS])
    values = table[names].to_numpy(float)
    spread, kinds = np.nanstd(values, axis=0), generator.integers(3, size=values.shape)
    swapped = values[generator.permutation(len(values))]
    shifted = values + 3 * spread * generator.choice([-1, 1], values.shape)
    changed = np.choose(kinds, [10 * values, shifted, swapped])
    wrong = (generator.random(values.shape) < 0.025) & (np.abs(changed - values) > spread)
    rows = table.copy()
    rows[names] = np.where(wrong, changed, values)
    return Spoiled(table, rows, names, wrong)


def own(rows, names):
    """It alone can use the other columns too."""
    scores = estimators.CellCleaner().fit(rows).score_cells(rows)
    return np.asarray(scores, float)[:, rows.columns.get_indexer(names)]


def robust_z(rows, names):
    """Where most values are equal, the standard deviation stands in for the median deviation."""
    values = rows[names].to_numpy()
    spread = median_abs_deviation(values, scale="normal", nan_policy="omit")
    spread = np.where(spread > 0, spread, np.nanstd(values, axis=0))
    return np.abs(values - np.nanmedian(values, axis=0)) / spread


def ddc(rows, names):
    """Detecting deviating cells, by Rousseeuw and Van den Bossche (2018).

    It cannot scale a column whose values are mostly equal, so such a column keeps its z-scores.
    """
    from robpy.outliers import DDC

    scores = robust_z(rows, names)
    varies = median_abs_deviation(rows[names], nan_policy="omit") > 0
    table = rows[names].loc[:, varies]
    has_cells = table.notna().any(axis=1).to_numpy()  # DDC fails on an empty row.
    scores[np.ix_(has_cells, varies)] = np.abs(DDC().fit(table[has_cells]).standardized_residuals_)
    return scores


SCORERS = {"jisrc": own, "z-scores": robust_z, "DDC": ddc}


def measure(method, spoiled):
    scores, seconds = timed(SCORERS[method], spoiled.rows, spoiled.names)
    seen = spoiled.rows[spoiled.names].notna().to_numpy()
    precision = average_precision_score(spoiled.wrong[seen], np.nan_to_num(scores[seen]))
    row = {"precision": precision, "seconds": seconds}
    if method == "jisrc":
        table = spoiled.truth
        flags = np.asarray(estimators.CellCleaner().fit(table).flag(table), bool)
        continuous = table.columns.isin(spoiled.names)
        row["all columns"] = 100 * flags[table.notna().to_numpy()].mean()
        row["continuous columns"] = 100 * flags[:, continuous][seen].mean()
    return row


def report(results):
    precision = by_table(results, "precision")
    means = {"mean": precision.mean()}
    if precision.isna().any(axis=None):
        means["mean where all ran"] = precision.dropna().mean()
    means["median seconds, with compilation"] = by_table(results, "seconds").median()
    yield markdown("Average precision", pd.concat([precision, pd.DataFrame(means).T]))
    if "all columns" in results:
        flagged = results.xs("jisrc", level="method")[["all columns", "continuous columns"]]
        flagged = pd.concat([flagged, flagged.agg(["mean", "max"])])
        yield markdown("Percentage of the untouched table's cells that jisrc flags", flagged, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=SUITE, help="default: all, unless --others")
    parser.add_argument("--others", type=int, default=0, help="so many tables drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="for the draw of the other tables")
    parser.add_argument("--methods", nargs="+", choices=SCORERS, default=list(SCORERS))
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = options.tables or ([] if options.others else SUITE)
    chosen = chosen_tables(names, options.others, options.seed)
    spoiled = ((name, spoiled_table(holed.truth)) for name, holed in chosen)
    tables = ((name, table) for name, table in spoiled if table.wrong.any())
    folder = options.out and options.out / "cleaning"
    print(*report(measure_all(tables, options.methods, measure, folder)), sep="\n")


if __name__ == "__main__":
    main()
