"""NMF with every solver, loss and variant, on the hidden entries of rows that it has not seen.

NMF's losses count each column in its own unit, and so do these scores.
"""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform

from experiments.benchmarks.defaults.cases import Case, Rows, column_means, fill_score
from jisrc.estimators import NMF

RANK = 10


def rank_for(rows):
    return min(RANK, rows.shape[1] // 2)


def complete_new_rows(case, whole=False, **settings):
    """With `whole`, the training rows have no holes, and the trivial answer knows them too."""
    rows = case.train.truth if whole else case.train.holed
    model = NMF(**{"n_components": rank_for(rows)} | settings)
    lowest = min(case.train.truth.min(), case.test.truth.min())
    if lowest < 0 and model.__sklearn_tags__().input_tags.positive_only:
        return None
    if lowest <= 0 and model.beta_loss == "itakura-saito":
        return None
    # The constrained variant alone reads labels, and gets those of half of the rows.
    model.fit(rows, np.where(np.arange(len(rows)) % 2, case.train.labels, -1))
    filled = model.complete(case.test.holed)
    return fill_score(case, case.test, filled, column_means(rows), standardise=False)


def complete_training_rows(case):
    """The fit itself, which is what `lowrank.nmf` returns."""
    if case.train.truth.min() < 0:
        return None
    model = NMF(rank_for(case.train.holed)).fit(case.train.holed)
    return fill_score(case, case.train, model.embedding_ @ model.components_, standardise=False)


def complete_after_batches(case):
    rows = case.train.holed
    if min(case.train.truth.min(), case.test.truth.min()) < 0:
        return None
    model = NMF(rank_for(rows))
    for batch in 3 * np.array_split(rows, max(len(rows) // 50, 2)):
        model.partial_fit(batch)
    return fill_score(case, case.test, model.complete(case.test.holed), standardise=False)


def complete_similarities(case, weighted):
    """A Gaussian kernel between the training rows, with the same fraction of pairs observed."""
    distances = pdist(case.train.truth, "sqeuclidean")
    truth = np.exp(-squareform(distances) / np.median(distances))
    seen = np.random.default_rng(0).random(len(distances)) < np.isfinite(case.train.holed).mean()
    rows = Rows(np.where(squareform(seen), truth, np.nan), truth, case.train.labels)
    model = NMF(RANK, variant="symmetric", variant_params={"weighted": weighted}).fit(rows.holed)
    filled = model.embedding_ @ model.components_
    return fill_score(Case(rows, rows), rows, filled, standardise=False)


SETTINGS = {
    "default": {},
    "a component for each feature": {"n_components": None},
    **{solver: {"solver": solver} for solver in ("hals", "anls", "mu")},
    **{loss: {"beta_loss": loss} for loss in ("kullback-leibler", "itakura-saito")},
    **{
        name: {"variant": name} for name in ("semi", "robust", "graph", "orthogonal", "constrained")
    },
    **{name: {"variant": name, "whole": True} for name in ("projective", "concept", "convex")},
    "whole training rows": {"whole": True},
}
JOBS = {
    **{f"NMF, {name}": partial(complete_new_rows, **each) for name, each in SETTINGS.items()},
    "NMF, training rows": complete_training_rows,
    "NMF, partial_fit": complete_after_batches,
    "NMF, symmetric": partial(complete_similarities, weighted=False),
    "NMF, weighted symmetric": partial(complete_similarities, weighted=True),
}
