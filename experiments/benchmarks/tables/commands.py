"""Put real tables through the commands as they are, with no option but --label.

python -m experiments.benchmarks.tables.commands [--parts suite random] [--count 100]

The suite is saved as CSV, .xlsx and Parquet, and the random tables as CSV. Each line says whether
only holes changed. For the random tables it also lists the columns that are no numbers.
"""

import argparse
import re
import tempfile
from pathlib import Path

import jax
import pandas as pd
from typer.testing import CliRunner

from experiments.benchmarks.tables.suite import SUITE, tables_with_holes
from jisrc.cli.app import app

READERS = {
    ".csv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""]),
    ".xlsx": lambda path: pd.read_excel(path, engine="calamine", dtype=object),
    ".parquet": pd.read_parquet,
}


def run(*words):
    """What the command says. It raises a `ValueError` with the message if the command refuses."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    if result.exit_code:
        raise ValueError(result.stderr.splitlines()[-1])
    return result.stderr


def save(table, path):
    getattr(table, f"to_{path.suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
    return path


def impute(path):
    """A summary of how the filled table differs from the input, and what the command said."""
    said = run("impute", path, "--out", out := path.with_stem("filled"))
    before, after = map(READERS[path.suffix], (path, out))
    changed = (before.ne(after) & before.notna()).sum(axis=None).sum()
    holes = (table.isna().to_numpy().sum() for table in (before, after))
    return "{:,} holes, {:,} left".format(*holes) + f", {changed} other cells changed", said


def suite(folder, _):
    for name, entry in SUITE.items():
        table = entry.table().sample(frac=1, random_state=0)
        for suffix in READERS:
            line = impute(save(table, folder / f"all{suffix}"))[0]
            if entry.task == "class":
                end = int(0.7 * len(table))
                train = save(table[:end], folder / f"train{suffix}")
                said = run("fit", train, "--label", entry.target, "--out", folder / "model")
                line += "; validation " + " ".join(
                    re.search("\n as they are(.*)", said)[1].split()[:2]
                )
                test = save(table[end:], folder / f"test{suffix}")
                said = run("predict", folder / "model", test, "--out", folder / "labels.csv")
                line += "; new rows " + re.search(r"Accuracy: (\S+)", said)[1]
                largest = table[entry.target][end:].value_counts(normalize=True).max()
                line += f"; largest class {largest:.1%}"
            yield f"{name}{suffix}: {line}"


def random(folder, count):
    for name, table in tables_with_holes(count):
        try:
            line, said = impute(save(table, folder / "table.csv"))
        except ValueError as error:
            yield f"{name}: {error}"
            continue
        kinds = re.findall(
            r"^  (\S.*?) +(category of \S+|date|duration|identifier|text|empty) ", said, re.M
        )
        error = re.search(r"error is (\S+)", said)
        yield f"{name}: {line}, error {error and error[1]}; " + ", ".join(map("=".join, kinds))


def main():
    parts = {"suite": suite, "random": random}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts:
            for done, line in enumerate(parts[name](Path(folder), options.count), 1):
                print(line, flush=True)
                if not done % 9:
                    jax.clear_caches()  # Each table's shape has programs of its own.


if __name__ == "__main__":
    main()
