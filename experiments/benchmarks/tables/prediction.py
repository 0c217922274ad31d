"""Predict classes and numbers on real tables, beside boosted trees, a forest and a linear model.

python -m experiments.benchmarks.tables.prediction [--parts accuracy speed large] [--out DIR]

Each table is taken as it is, and with 30% more of its cells hidden. With --out the peers' losses
are kept there, and a later run reuses them.
"""

import argparse
import json
import resource
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.reporting import timed
from experiments.benchmarks.tables.peers import PEERS, answer
from experiments.benchmarks.tables.suite import SUITE, Entry, make_case
from jisrc.estimators import ISRCClassifierCV, ISRCRegressor

# Each loss is divided by the least of these on its case.
YARDSTICKS = ["CatBoost", "Random forest", "Linear model"]
HIDDEN = 0.0, 0.3
LARGE = Entry("ggplot2", "diamonds", "price", "log"), Entry("AER", "Fertility", "morekids", "class")


def geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def fitted(case):
    return (ISRCClassifierCV if case.has_classes else ISRCRegressor)().fit(case.train, case.targets)


def own(case):
    return answer(fitted(case), case, case.test)


def calibration_error(probabilities, truth):
    """The mean gap between confidence and accuracy, in ten bins of the confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    return np.abs(
        np.bincount((10 * confidence).astype(int).clip(max=9), right - confidence)
    ).sum() / len(truth)


def peer_losses(case, file):
    if file and file.exists():
        return json.loads(file.read_text())
    losses = {name: float(case.loss(peer(case))) for name, peer in PEERS.items()}
    if file:
        file.write_text(json.dumps(losses))
    return losses


def accuracy(options):
    found = {}
    for name, entry in SUITE.items():
        for hidden, seed in np.ndindex(len(HIDDEN), options.splits):
            case = make_case(entry, seed, HIDDEN[hidden])
            model, file = fitted(case), options.out and options.out / f"{name}_{hidden}_{seed}.json"
            row = {"jisrc": case.loss(said := answer(model, case, case.test))} | peer_losses(
                case, file
            )
            if case.has_classes:
                row["calibration"] = calibration_error(said, case.truth)
            else:
                low, high = model.interval(case.test)
                row["coverage"] = np.mean((low <= case.truth) & (case.truth <= high))
            found[name, HIDDEN[hidden], seed] = row
    table = pd.DataFrame(found).T.groupby(level=[0, 1], sort=False).mean()
    losses = table[["jisrc", *PEERS]]
    ratios = losses.div(losses[YARDSTICKS].min(axis=1), axis=0)
    yield table.round(4).to_csv()
    yield pd.DataFrame({"mean": geometric_mean(ratios), "worst": ratios.max()}).round(3).to_string()
    yield ratios["jisrc"].unstack().round(3).T.to_string()
    yield table[["calibration", "coverage"]].agg(["mean", "min", "max"]).round(3).to_string()


def speed(options):
    """On the first split. jisrc's second fit is timed, once its programs are compiled."""
    found = {}
    for name, entry in SUITE.items():
        case = make_case(entry, hidden=HIDDEN[len(found) % 2])
        first, (model, fit) = timed(own, case)[1], timed(fitted, case)
        rest = timed(answer, model, case, case.test)[1]
        batch = case.test.sample(4000, replace=True, random_state=0)
        row = timed(answer, model, case, batch)[1] / len(batch)
        found[name] = first, fit + rest, timed(PEERS["CatBoost"], case)[1], 1e3 * row
    table = pd.DataFrame(found, ["first call", "jisrc", "CatBoost", "ms a row"]).T
    yield table.round(3).to_string()
    yield geometric_mean(table).round(3).to_string()


def large(options):
    generator = np.random.default_rng(0)
    for shape in (100_000, 20), (300, 20_000):
        rows = generator.normal(size=(shape[0], 5)) @ generator.normal(size=(5, shape[1]))
        targets = np.tanh(rows[:, 0]) * rows[:, 1] + generator.normal(size=len(rows))
        rows += generator.normal(size=shape)
        rows[generator.random(shape) < 0.1] = np.nan
        model, seconds = timed(ISRCRegressor().fit, rows, targets)
        row = timed(model.predict, rows[:10_000])[1] / len(rows[:10_000])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        yield f"planted {shape}: {seconds:.0f} s, {peak:.1f} GB so far, {1e3 * row:.3f} ms a row"
    for entry in LARGE:
        case = make_case(entry, most=100_000, n_test=15_000)
        (ours, seconds), (theirs, their_seconds) = timed(own, case), timed(PEERS["CatBoost"], case)
        yield (
            f"{entry.item}, {len(case.train):,} rows: loss {case.loss(ours):.4f} in "
            f"{seconds:.0f} s; CatBoost {case.loss(theirs):.4f} in {their_seconds:.0f} s"
        )


def main():
    parts = {"accuracy": accuracy, "speed": speed, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        for line in parts[name](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()
