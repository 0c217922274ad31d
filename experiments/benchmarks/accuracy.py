"""The estimators beside what a user would do instead, on the same splits and masks.

python -m experiments.benchmarks.accuracy DATA_FOLDER [--sets usps mice] [--seeds 0 1]

Each result is kept in `--out` as soon as it is known, and is not measured again.
"""

import argparse
import functools
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from experiments import data
from experiments.benchmarks import alternatives
from experiments.benchmarks.trials import CORRUPTED, FRACTIONS, NATURAL, make_trial
from experiments.command import show
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer

OURS = {
    "ISRCClassifierCV": ISRCClassifierCV,
    "ISRCClassifier": ISRCClassifier,
    "Absolute loss": functools.partial(ISRCClassifier, loss="absolute"),
}


def errors(method, trial, completions):
    """The root mean square error on hidden entries, over that of the training means."""
    for condition, filled in completions.items():
        hidden = np.isnan(trial.conditions[condition])
        misses = [(guess - trial.truth)[hidden] for guess in (filled, trial.rows.mean(axis=0))]
        yield method, condition, "error", np.linalg.norm(misses[0]) / np.linalg.norm(misses[1])


def run_classifier(method, trial):
    model, start = OURS[method](), time.perf_counter()
    model.fit(trial.rows, trial.labels, *[trial.groups] * (method == "ISRCClassifierCV"))
    yield method, "", "fit seconds", time.perf_counter() - start
    for condition, rows in trial.conditions.items():
        start, found = time.perf_counter(), model.explain(rows)
        yield method, condition, "predict ms", 1e3 * (time.perf_counter() - start) / len(rows)
        right, confidence = found.labels == trial.answers, found.probabilities.max(axis=1)
        yield method, condition, "accuracy", 100 * right.mean()
        bins = np.bincount(np.minimum(10 * confidence, 9).astype(int), right - confidence)
        yield method, condition, "calibration error", np.abs(bins).sum() / len(rows)


def run_imputer(method, trial):
    start, imputer = time.perf_counter(), ISRCImputer().fit(trial.rows)
    yield method, "", "fit seconds", time.perf_counter() - start
    filled = {name: imputer.transform(rows) for name, rows in trial.conditions.items()}
    yield from errors(method, trial, filled)


def validation_splits(trial, rows, natural):
    """Three folds. Held-out rows keep their natural holes, or get holes like the test's."""
    splitter = StratifiedKFold(3) if trial.groups is None else StratifiedGroupKFold(3)
    generator = np.random.default_rng(0)
    for kept, held in splitter.split(rows, trial.labels, trial.groups):
        held = generator.permutation(held)[:200]
        truth, fractions = trial.rows[held], np.resize(FRACTIONS, (len(held), 1))
        holed = np.where(natural | (generator.random(truth.shape) < fractions), truth, np.nan)
        yield alternatives.Split(rows[kept], trial.labels[kept], holed, trial.labels[held], truth)


def run_alternatives(_, trial):
    """A table with natural holes has mixed units, so its columns are standardised first."""
    natural, rows = np.isnan(trial.rows).any(), trial.rows
    if natural:
        centre, spread = np.nanmean(trial.rows, axis=0), np.nanstd(trial.rows, axis=0).clip(1e-9)
        conditions = {"own": np.clip((trial.truth - centre) / spread, -1e2, 1e2)}
        trial = trial._replace(rows=(trial.rows - centre) / spread, conditions=conditions)
        rows = alternatives.GaussianImputer().fit(trial.rows).transform(trial.rows)
    splits = list(validation_splits(trial, rows, natural))
    holed, views, filled = np.vstack(list(trial.conditions.values())), [], {}

    def accuracies(method, family, choice, samples):
        found = alternatives.classify(family, choice, rows, trial.labels, samples)
        for condition, part in by_condition(found).items():
            yield method, condition, "accuracy", 100 * np.mean(part == trial.answers)

    def by_condition(stacked):
        return dict(zip(trial.conditions, np.split(stacked, len(trial.conditions)), strict=True))

    for name in alternatives.IMPUTERS:
        imputer = alternatives.tuned_imputer(name, splits[0])
        views.append([imputer(split.rows)(split.held) for split in splits])
        filled[name] = imputer(rows)(holed)
        yield from (
            () if natural else errors(f"{name} imputation", trial, by_condition(filled[name]))
        )
    for title, family in ("SVC", alternatives.svc), ("LDA", alternatives.lda):
        for name, choice in zip(filled, alternatives.tuned(family, splits, views), strict=True):
            yield from accuracies(f"{name} imputation + {title}", family, choice, filled[name])
    # The two slowest validate on one fold, and ridge coding on 90 of its rows.
    few = splits[0]._replace(held=splits[0].held[:90], answers=splits[0].answers[:90])
    for title, family, some, preprocessing in [
        ("Masked 1-NN", alternatives.nearest_neighbour, splits, alternatives.PREPROCESSING),
        ("Masked ridge coding", alternatives.ridge_coding, [few], ("none", "standardised")),
        ("MLP under masks", alternatives.masked_mlp, splits[:1], ("none", "standardised", "both")),
    ]:
        [choice] = alternatives.tuned(family, some, [[s.held for s in some]], preprocessing)
        yield from accuracies(title, family, choice, holed)
    if natural:
        forest = RandomForestClassifier(300, random_state=0).fit(trial.rows, trial.labels)
        yield "Random forest", "own", "accuracy", 100 * forest.score(holed, trial.answers)


RUNS = dict.fromkeys(OURS, run_classifier) | {
    "ISRCImputer": run_imputer,
    "alternatives": run_alternatives,
}


def runs_for(name):
    if name in CORRUPTED:
        return ["ISRCClassifierCV", "ISRCClassifier", "Absolute loss"]
    return [
        run
        for run in RUNS
        if run != "Absolute loss" and (run, name in NATURAL) != ("ISRCImputer", True)
    ]


def summarise(table):
    for measure, part in table.groupby("measure"):
        for sets in (
            data.PER_CLASS,
            NATURAL,
            CORRUPTED,
            set(part["set"]) - {*data.PER_CLASS, *NATURAL, *CORRUPTED},
        ):
            columns = "condition" if sets is CORRUPTED else "set"
            means = part[part["set"].isin(sets)].pivot_table("value", "method", columns, sort=False)
            others = means.drop([*OURS, "ISRCImputer"], errors="ignore")
            if measure == "accuracy" and len(others):
                means.loc["Best alternative"] = others.max()
            if len(means):
                print(f"\n{measure}")
                show(means.assign(mean=means.mean(axis=1)), index=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds SET.npz, and the two tables under raw/")
    parser.add_argument("--sets", nargs="+", default=[*data.PER_CLASS, *NATURAL, *CORRUPTED])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--out", type=Path, default=Path("results/accuracy"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "The least populated class|Only one sample")
    for name, seed in itertools.product(options.sets, options.seeds):
        for run in (run for run in runs_for(name) if run in options.runs):
            if not (path := options.out / f"{name} {seed} {run}.csv").exists():
                start, trial = time.perf_counter(), make_trial(options.folder, name, seed)
                columns = ["method", "condition", "measure", "value"]
                found = pd.DataFrame(RUNS[run](run, trial), columns=columns)
                found.assign(set=name, seed=seed).to_csv(path, index=False)
                print(f"{path.stem}: {time.perf_counter() - start:.0f} s", flush=True)
    summarise(pd.concat(map(pd.read_csv, sorted(options.out.glob("*.csv")))))


if __name__ == "__main__":
    main()
