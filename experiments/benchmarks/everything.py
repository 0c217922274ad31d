"""Time each public function and estimator: a first and a later call, at two sizes.

python -m experiments.benchmarks.everything [--rows 100] [--only omp NMF]

First calls share one process, so one that follows a method with the same engine may find part of
its work compiled. A counterpart runs at its own defaults, so its answer may be better or worse.
"""

import argparse
import functools
import inspect
import warnings

import numpy as np

import jisrc
from experiments.benchmarks.counterparts import COUNTERPARTS
from experiments.benchmarks.planted import ATOMS, RANK, Data
from experiments.benchmarks.reporting import fastest, timed
from jisrc import dictionary, estimators, lowrank, recovery, tuning


def coder(method):
    told = "n_nonzero_coefs" in inspect.signature(method).parameters
    return lambda d: method(d.atoms, d.samples, **({"n_nonzero_coefs": RANK} if told else {}))


def on_rows(function, *arguments, whole=False, **settings):
    return lambda d: function(d.whole if whole else d.rows, *arguments, **settings)


def estimator(model, whole=False):
    def use(d):
        model.fit(rows := d.whole if whole else d.rows, d.labels)
        return getattr(model, "predict", getattr(model, "transform", len))(rows)

    return use


def differences(matrix):
    return matrix[1:] - 0.5 * matrix[:-1]


def calls():
    labels, schedule = np.arange(ATOMS) % 4, tuning.Schedule.constant(rho=0.1, steps=8)
    found = {
        "solve": lambda d: jisrc.solve(d.atoms, d.samples, tau=20),
        "solve, absolute": lambda d: jisrc.solve(d.atoms, d.samples, loss="absolute"),
        "classify": lambda d: jisrc.classify(d.atoms, labels, d.samples, tau=20),
        "nearest_neighbour": lambda d: jisrc.nearest_neighbour(d.whole, d.labels, d.rows),
        "zero_filled_src": lambda d: jisrc.zero_filled_src(d.atoms, labels, d.samples, tau=20),
        "unroll": lambda d: np.asarray(
            tuning.unroll(d.atoms, d.samples, tau=20, schedule=schedule).codes
        ),
        "learn_schedule": lambda d: tuning.learn_schedule(d.atoms, d.samples, tau=20, steps=3),
        "learn_tau": lambda d: tuning.learn_tau(d.whole, d.labels),
        "sweep": lambda d: tuning.sweep(d.whole, d.labels, [0.3, 0.7], repeats=2, tau=100),
        **{name: coder(method) for name, method in recovery.METHODS.items()},
        "lasso_path": lambda d: recovery.lasso_path(d.atoms, d.samples, alpha=0.05, max_steps=64),
        "mutual_coherence": lambda d: recovery.mutual_coherence(d.whole),
        "exact_recovery_coefficient": lambda d: recovery.exact_recovery_coefficient(
            d.whole, [0, 1]
        ),
        "restricted_isometry_bound": lambda d: recovery.restricted_isometry_bound(d.whole, RANK),
        "effective_noise_penalty": lambda d: recovery.effective_noise_penalty(d.whole, 0.1),
        "online_learning": on_rows(dictionary.online_learning, 64),
        "ksvd": on_rows(dictionary.ksvd, 64),
        "sparse_pca": on_rows(dictionary.sparse_pca, RANK),
        "nuclear_norm": on_rows(lowrank.nuclear_norm),
        "svt": on_rows(lowrank.svt, tol=0.03),
        "soft_impute": on_rows(lowrank.soft_impute, alpha=2),
        "one_bit": lambda d: lowrank.one_bit(d.rows - 1.2, alpha=3),
        "soft_impute_path": lambda d: list(lowrank.soft_impute_path(d.rows, alphas=[8, 4, 2])),
        "recover_matrix": lambda d: lowrank.recover_matrix(
            differences, differences(d.whole), d.whole.shape, alpha=1
        ),
        "incoherence": on_rows(lowrank.incoherence, RANK, whole=True),
        "truncated_svd": on_rows(lowrank.truncated_svd, rank=RANK, whole=True),
        "randomized_svd": on_rows(lowrank.randomized_svd, rank=RANK, whole=True),
        "cx": on_rows(lowrank.cx, n_columns=RANK, whole=True),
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
    for name in "MatrixCompletion", "RobustPCA":
        found[name] = estimator(getattr(estimators, name)())
    for name in "DictionaryLearning", "LowRankClustering", "NMF":
        found[name] = estimator(getattr(estimators, name)(RANK))
    for model in estimators.Nystroem(), estimators.CUR(RANK), estimators.TruncatedSVD(RANK):
        found[type(model).__name__] = estimator(model, whole=True)
    found["SparseCoder"] = lambda d: estimators.SparseCoder(d.atoms).fit_transform(d.samples)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=calls(), default=list(calls()))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    small, large = Data(options.rows), Data(10 * options.rows)
    print("| Call | Seconds | Counterpart | Seconds |\n|---|---|---|---|")
    for name in options.only:
        runs = (timed(calls()[name], data) for data in (small, small, large, large))
        results, seconds = zip(*runs, strict=True)
        flags = [getattr(getattr(r, "low", r), "converged", True) for r in results]
        remark = "" if all(map(np.all, flags)) else " (not all converged)"
        title, call = COUNTERPARTS.get(name, ("", None))
        theirs = [fastest(call, data)[1] for data in (small, large) if call]
        own, other = (
            " / ".join(f"{float(f'{s:.2g}'):g}" for s in row) for row in (seconds, theirs)
        )
        print(f"| `{name}`{remark} | {own} | {title} | {other} |", flush=True)


if __name__ == "__main__":
    main()
