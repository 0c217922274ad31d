"""Sparse and low-rank methods as stages of a classifier: repair, fewer atoms, and clustering.

python -m experiments.benchmarks.stages DATA_FOLDER [--parts repair compact clustering]
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

from experiments import data
from experiments.benchmarks.reporting import run_parts, timed
from experiments.benchmarks.trials import make_trial
from jisrc.estimators import ISRCClassifier, LowRankClustering


def repair(folder):
    """Accuracy at p = 0.7, with damaged training rows."""
    for name in "orl_64", "coil20", "isolet", "indian_pines":
        trial, generator = make_trial(folder, name, 0), np.random.default_rng(0)
        draws, rows = generator.random(trial.rows.shape), trial.rows
        noise = generator.uniform(rows.min(), rows.max(), rows.shape)
        for title, damaged in [
            ("clean", rows),
            ("30% missing", np.where(draws < 0.3, np.nan, rows)),
            ("60% missing", np.where(draws < 0.6, np.nan, rows)),
            ("20% wrong", np.where(draws < 0.2, noise, rows)),
        ]:
            found = []
            for way in "gaussian", "completion", "robust_pca":
                model, seconds = timed(ISRCClassifier(repair=way).fit, damaged, trial.labels)
                accuracy = model.score(trial.conditions["p = 0.7"], trial.answers)
                found.append(f"{way} {accuracy:.1%} ({seconds:.0f} s)")
            yield f"{name}, {title}: {', '.join(found)}"


def compact(folder):
    """All of usps in its usual split, with half of each test row's entries missing."""
    _, rows, labels, _ = data.load(folder / "usps.npz", unit=False)
    test = np.where(np.random.default_rng(0).random(rows.shape) < 0.5, rows, np.nan)[7291:]
    kernel = {"kernel": "rbf", "metric": "whitened", "penalty": "l2"}
    for settings in [
        {"tau": 30},
        *({"tau": 30, "atoms": kind, "n_atoms": 50} for kind in ("cx", "ksvd", "nmf")),
        {"coder": "omp", "coder_params": {"n_nonzero_coefs": 10}},
        kernel,
        kernel | {"atoms": "cx", "n_atoms": 100},
        *(kernel | {"n_landmarks": count} for count in (300, 1000)),
    ]:
        model = ISRCClassifier(**settings)
        fitting = timed(lambda: model.fit(rows[:7291], labels[:7291]).predict(test[:300]))[1]  # noqa: B023
        accuracy, seconds = timed(model.score, test, labels[7291:])
        each = 1e3 * seconds / len(test)
        yield f"{settings}: {accuracy:.1%}, fit {fitting:.1f} s, {each:.2f} ms a row"


def clustering(folder):
    _, rows, labels, _ = data.load(folder / "yaleb_32.npz")
    rows, labels = rows[labels < 10], labels[labels < 10]
    holed = np.where(np.random.default_rng(0).random(rows.shape) < 0.7, rows, np.nan)
    for method in "lrr", "ssc":
        for title, given in ("complete", rows), ("30% missing", holed):
            found, seconds = timed(LowRankClustering(10, method).fit_predict, given)
            counts = confusion_matrix(labels, found)
            right = counts[linear_sum_assignment(-counts)].sum()
            yield f"{method}, {title}: {right / len(rows):.1%} in {seconds:.0f} s"


if __name__ == "__main__":
    run_parts(__doc__, {"repair": repair, "compact": compact, "clustering": clustering})
