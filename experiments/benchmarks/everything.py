"""Time each public function and estimator: its first call, a later one, and ten times the rows.

python -m experiments.benchmarks.everything [--rows 100] [--only omp NMF]

The data is planted, with a little noise and 30% missing. First calls share one process, so one
that follows a method with the same engine may find part of its work compiled.
"""

import argparse
import functools
import inspect
import warnings

import numpy as np

import jisrc
from experiments.benchmarks.command import timed
from jisrc import dictionary, estimators, lowrank, recovery, tuning

FEATURES, ATOMS, RANK = 128, 256, 10


class Data:
    def __init__(self, count):
        generator = np.random.default_rng(0)

        def damaged(rows):
            noise = 0.02 * rows.std() * generator.normal(size=rows.shape)
            return np.where(generator.random(rows.shape) < 0.7, rows + noise, np.nan)

        self.atoms = generator.normal(size=(ATOMS, FEATURES)) / FEATURES**0.5
        used = generator.random((count, ATOMS)).argsort() < RANK
        self.samples = damaged(used * generator.normal(size=used.shape) @ self.atoms)
        codes = generator.exponential(size=(count, RANK))
        self.whole = 0.3 + codes @ generator.exponential(size=(RANK, FEATURES)) / RANK
        self.rows, self.labels = np.abs(damaged(self.whole)), codes.argmax(axis=1) % 4


def coder(method):
    told = "n_nonzero_coefs" in inspect.signature(method).parameters
    return lambda d: method(d.atoms, d.samples, **({"n_nonzero_coefs": RANK} if told else {}))


def on_rows(function, *arguments, whole=False, **settings):
    return lambda d: function(d.whole if whole else d.rows, *arguments, **settings)


def estimator(model):
    def use(d):
        model.fit(d.rows, d.labels)
        return getattr(model, "predict", getattr(model, "transform", len))(d.rows)

    return use


def calls():
    found = {
        "solve": lambda d: jisrc.solve(d.atoms, d.samples, tau=20),
        "solve, absolute": lambda d: jisrc.solve(d.atoms, d.samples, loss="absolute"),
        "classify": lambda d: jisrc.classify(d.atoms, np.arange(ATOMS) % 4, d.samples, tau=20),
        "learn_tau": lambda d: tuning.learn_tau(d.whole, d.labels),
        "sweep": lambda d: tuning.sweep(d.whole, d.labels, [0.3, 0.7], repeats=2, tau=100),
        **{name: coder(method) for name, method in recovery.METHODS.items()},
        "lasso_path": lambda d: recovery.lasso_path(d.atoms, d.samples, alpha=0.05, max_steps=64),
        "online_learning": on_rows(dictionary.online_learning, 64),
        "ksvd": on_rows(dictionary.ksvd, 64),
        "sparse_pca": on_rows(dictionary.sparse_pca, RANK),
        "nuclear_norm": on_rows(lowrank.nuclear_norm),
        "svt": on_rows(lowrank.svt, tol=0.03),
        "soft_impute": on_rows(lowrank.soft_impute, alpha=2),
        "one_bit": lambda d: lowrank.one_bit(d.rows - 1.2, alpha=3),
    }
    for name in "svp", "truncated_nuclear_norm", "als", "scaled_gd", "godec", "nmf":
        found[name] = on_rows(getattr(lowrank, name), rank=RANK + 1)
    for name in "pcp", "low_rank_representation", "sparse_representation":
        found[name] = on_rows(getattr(lowrank, name))
    nmf = functools.partial(on_rows, lowrank.nmf, rank=RANK)
    found |= {"nmf, anls": nmf(solver="anls"), "nmf, Kullback-Leibler": nmf(beta_loss=1)}
    for name in "semi", "robust", "graph", "orthogonal", "projective", "concept", "convex":
        found[f"nmf, {name}"] = nmf(variant=name, whole=name in ("projective", "concept", "convex"))
    for name in "ISRCClassifier", "ISRCClassifierCV", "ISRCImputer":
        found[name] = estimator(getattr(estimators, name)())
    for name in "MatrixCompletion", "RobustPCA", "Nystroem":
        found[name] = estimator(getattr(estimators, name)())
    for name in "DictionaryLearning", "LowRankClustering", "NMF", "CUR", "TruncatedSVD":
        found[name] = estimator(getattr(estimators, name)(RANK))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=calls(), default=list(calls()))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    small, large = Data(options.rows), Data(10 * options.rows)
    print("| Call | First | Later | Ten times the rows, first |\n|---|---|---|---|")
    for name in options.only:
        results, seconds = zip(
            *(timed(calls()[name], d) for d in (small, small, large)), strict=True
        )
        flags = [getattr(getattr(r, "low", r), "converged", True) for r in results]
        remark = "" if all(map(np.all, flags)) else " (not all converged)"
        print(f"| `{name}`{remark} | " + " | ".join(f"{s:.2g}" for s in seconds) + " |", flush=True)


if __name__ == "__main__":
    main()
