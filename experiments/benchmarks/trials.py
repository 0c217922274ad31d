"""The splits on which accuracy is measured: simulated holes, natural holes and gross corruption."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from experiments import data

NATURAL = {"mice": "raw/Data_Cortex_Nuclear.xls", "arrhythmia": "raw/arrhythmia.data"}
CORRUPTED = ["orl_64 corrupted"]
FRACTIONS = 0.1, 0.3, 0.7


class Trial(NamedTuple):
    """Training rows, and the same test rows under each condition. NaN is missing."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    truth: np.ndarray
    answers: np.ndarray
    conditions: dict[str, np.ndarray]


def make_trial(folder, name, seed):
    if name in NATURAL:
        return natural_trial(folder / NATURAL[name], seed)
    stem, rows, labels, shape = data.load(folder / f"{name.split()[0]}.npz", unit=False)
    generator = np.random.default_rng(seed)
    train, test = data.split(stem, labels, generator)
    test = generator.permutation(test)[:300]
    truth = rows[test]

    def hide(samples, fraction):
        return np.where(generator.random(truth.shape) < fraction, samples, np.nan)

    if name in CORRUPTED:
        noise, draws = generator.integers(0, 256, truth.shape), generator.random(truth.shape)
        conditions = {
            f"{wrong:.0%} wrong": hide(np.where(draws < wrong, noise, truth), 0.7)
            for wrong in (0.5, 0.7)
        }
    else:
        conditions = {f"p = {fraction}": hide(truth, fraction) for fraction in FRACTIONS}
        if shape:
            blocks = data.block_masks(len(test), shape, generator)
            conditions["block"] = np.where(blocks, truth, np.nan)
    return Trial(rows[train], labels[train], None, truth, labels[test], conditions)


def natural_trial(path, seed):
    """Five seeds in a row make one five-fold cross-validation. A mouse's rows stay together."""
    if path.suffix == ".xls":
        table = pd.read_excel(path, engine="calamine")
        rows, labels = table.filter(regex="_N$").to_numpy(float), table["class"].to_numpy(str)
        groups = table["MouseID"].str.split("_").str[0].to_numpy(str)
    else:
        table = pd.read_csv(path, header=None, na_values="?").to_numpy(float)
        rows, labels, groups = table[:, :-1], table[:, -1].astype(int), np.arange(len(table))
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=seed // 5)
    train, test = list(splitter.split(rows, labels, groups))[seed % 5]
    groups = groups[train] if path.suffix == ".xls" else None
    return Trial(rows[train], labels[train], groups, rows[test], labels[test], {"own": rows[test]})
