"""Fill hidden cells of real tables, beside missForest, miceforest and other imputers.

python -m experiments.benchmarks.tables.filling [--tables pbc ...] [--others N] [--methods ...]

A table has up to 1,000 rows, and a fifth of its cells are hidden. Errors are given over those of
missForest, which always runs. With --out DIR the peers' figures are kept there, and a later run
reuses them, so HyperImpute can be run once from an environment of its own. The method jisrc-raw
gives expectations that are neither rounded nor bounded, and runs only if it is named.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.reporting import timed
from experiments.benchmarks.tables.fillers import FILLERS
from experiments.benchmarks.tables.holes import (
    chosen_tables,
    coverage,
    energy_distance,
    fill_errors,
)
from experiments.benchmarks.tables.results import by_table, markdown, measure_all
from experiments.benchmarks.tables.suite import SUITE
from jisrc.estimators import ISRCImputer

OWN = {"jisrc": {}, "jisrc-raw": {"raw": True}}
YARDSTICK = "missForest"


def measure(method, holed):
    if method in FILLERS:
        filled, seconds = timed(FILLERS[method], holed.rows.copy())
        row = fill_errors(holed, filled) | {"seconds": seconds}
        return row | ({"energy": energy_distance(holed, filled)} if method == "miceforest" else {})
    first = timed(ISRCImputer(**OWN[method]).fit_transform, holed.rows)[1]
    imputer = ISRCImputer(**OWN[method])
    filled, seconds = timed(imputer.fit_transform, holed.rows)

    def frame(table):
        """A table of numbers alone comes back as an array."""
        return pd.DataFrame(table, columns=holed.rows.columns)

    [drawn] = imputer.sample(holed.rows, n_draws=1, random_state=0)
    return fill_errors(holed, frame(filled)) | {
        "seconds": seconds,
        "first call": first,
        "coverage": coverage(holed, *map(frame, imputer.interval(holed.rows, coverage=0.9))),
        "energy": energy_distance(holed, frame(drawn)),
    }


def over(values, method):
    """Each method's values over those of one method, which may have failed on some tables."""
    return values.div(values.get(method, np.nan), axis=0)


def geometric_mean(values):
    """The mean leaves out zeros and infinities, which a table without a wrong level gives."""
    return np.exp(np.log(values.where((values > 0) & (values < np.inf))).mean())


def report(results):
    summary = {}
    for kind in "numbers", "categories":
        ratios = over(by_table(results, kind), YARDSTICK).dropna(how="all")
        summary[kind], summary[f"{kind}, worst"] = geometric_mean(ratios), ratios.max()
        yield markdown(f"Error on {kind}, over {YARDSTICK}'s", ratios)
    first = by_table(results, "first call").add_suffix(", first call")
    seconds = by_table(results, "seconds").join(first)
    summary["seconds"] = geometric_mean(seconds)
    summary[f"time over {YARDSTICK}'s"] = geometric_mean(over(seconds, YARDSTICK))
    summary["tables"] = seconds.count()
    yield markdown("Wall seconds", seconds, 2)
    if not (covered := by_table(results, "coverage")).empty:
        covered = pd.concat([covered, covered.agg(["mean", "min", "max"])])
        yield markdown("Hidden numbers that lie in their 90% intervals", covered)
    if not (energy := by_table(results, "energy")).empty:
        summary["energy over miceforest's"] = geometric_mean(over(energy, "miceforest"))
        yield markdown("Energy distance of one draw from the true table", energy, 5)
    yield markdown("Geometric means over the tables", pd.DataFrame(summary, seconds.columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=SUITE, help="default: all, unless --others")
    parser.add_argument("--others", type=int, default=0, help="so many tables drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="for the draw of the other tables")
    parser.add_argument("--methods", nargs="+", choices=OWN | FILLERS, default=["jisrc", *FILLERS])
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = options.tables or ([] if options.others else SUITE)
    tables = chosen_tables(names, options.others, options.seed)
    methods = dict.fromkeys([*options.methods, YARDSTICK])
    folder = options.out and options.out / "filling"
    print(*report(measure_all(tables, methods, measure, folder)), sep="\n")


if __name__ == "__main__":
    main()
