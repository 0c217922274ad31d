"""The SVD, CUR, Nyström's method and subspace clustering, all fitted to rows with holes."""

import functools

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

from experiments.benchmarks.defaults.cases import Score, column_means, fill_score
from jisrc.estimators import CUR, LowRankClustering, Nystroem, TruncatedSVD
from jisrc.lowrank.sketching.selection import SELECTIONS


def project(kind, settings, case):
    """These approximate a matrix in its own units, so the error is in them too."""
    model = kind(**settings).fit(case.train.holed)
    return fill_score(case, case.test, model.complete(case.test.holed), standardise=False)


def approximate_kernel(settings, case):
    """The error in the kernel between the true test and training rows, on standard scores.

    The trivial answer is the same approximation after the column means have filled the holes.
    """
    means, spreads = column_means(case.train.holed), case.train.truth.std(axis=0)
    known = np.isfinite(case.train.holed).any(axis=0) & (spreads > 0)

    def standardised(rows):
        return (rows - means)[:, known] / spreads[known]

    def error(train, test):
        model = Nystroem(**settings).fit(train)
        misses = model.transform(test) @ model.transform(train).T - kernel
        return float(np.sqrt(np.mean(misses**2)))

    kernel = rbf_kernel(standardised(case.test.truth), standardised(case.train.truth))
    holed = [standardised(rows.holed) for rows in case]
    return Score(error(*holed), error(*map(np.nan_to_num, holed)))


def cluster(method, case):
    """The error is one minus the adjusted Rand index, which is 1 for one cluster and for chance."""
    labels = case.train.labels
    found = LowRankClustering(len(np.unique(labels)), method).fit_predict(case.train.holed)
    return Score(*(1 - adjusted_rand_score(labels, each) for each in (found, np.zeros_like(found))))


JOBS = {
    f"TruncatedSVD {name}": functools.partial(project, TruncatedSVD, {"algorithm": name})
    for name in ("randomized", "exact")
}
for name in SELECTIONS:
    JOBS[f"CUR {name}"] = functools.partial(project, CUR, {"selection": name})
    JOBS[f"Nystroem {name}"] = functools.partial(approximate_kernel, {"selection": name})
JOBS["Nystroem optimal"] = functools.partial(approximate_kernel, {"optimal": True})
JOBS |= {f"LowRankClustering {name}": functools.partial(cluster, name) for name in ("lrr", "ssc")}
