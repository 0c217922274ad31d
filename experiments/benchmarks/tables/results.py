"""Measure several methods on several tables, keep what the peers scored, and print Markdown."""

import importlib.util
import json
import sys

import jax
import pandas as pd

# These peers are not in the `bench` extra, and each is left out unless its package is installed.
OPTIONAL = {"HyperImpute": "hyperimpute", "DDC": "robpy"}


def markdown(title, table, digits=3):
    """A frame as a table under a heading. A missing number is a dash."""

    def text(value):
        if isinstance(value, float):
            return "–" if pd.isna(value) else f"{value:.{digits}f}"
        return str(value)

    names = [name or "" for name in table.index.names]
    rows = [[*names, *table.columns], ["---"] * len(names) + ["---:"] * table.shape[1]]
    for key, *values in table.itertuples():
        rows.append([*(key if isinstance(key, tuple) else [key]), *values])
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(text, row))} |\n" for row in rows)


def measure_all(tables, methods, measure, folder=None):
    """A frame of what `measure(method, table)` gives, with a row for each table and method.

    The peers' figures are kept in `folder`, and a later run reuses them, even if it lacks the peer.
    A method that fails on a table gets no row. Those failures are printed, and so is the progress.
    """
    found, left_out = {}, set()
    for count, (name, table) in enumerate(tables, 1):
        for method in methods:
            is_kept = folder and not method.startswith("jisrc")
            if is_kept and (file := folder / f"{name}_{method}.json").exists():
                found[name, method] = json.loads(file.read_text())
                continue
            if method in OPTIONAL and not importlib.util.find_spec(OPTIONAL[method]):
                left_out.add(method)
                continue
            try:
                row = {key: float(value) for key, value in measure(method, table).items()}
            except Exception as error:
                print(f"{method} failed on {name}: {error!r}\n", flush=True)
                continue
            found[name, method] = row
            figures = ", ".join(f"{key} {value:.4g}" for key, value in row.items())
            print(f"{name}, {method}: {figures}", file=sys.stderr, flush=True)
            if is_kept:
                folder.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(row))
        if not count % 9:
            jax.clear_caches()  # Each table's shape has programs of its own.
    for method in sorted(left_out):
        print(f"{method} was not run, as {OPTIONAL[method]} is not installed.\n")
    if not found:
        raise SystemExit("No method gave a result.")
    return pd.DataFrame(found.values(), pd.MultiIndex.from_tuples(found, names=["table", "method"]))


def by_table(results, figure):
    """One figure, with a row for each table and a column for each method that has it."""
    tables, methods = map(results.index.unique, ("table", "method"))
    values = results.reindex(columns=[figure])[figure].unstack()
    return values.reindex(index=tables, columns=methods).dropna(axis=1, how="all")
