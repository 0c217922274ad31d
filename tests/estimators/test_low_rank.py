"""How the low-rank estimators count their steps, and how `Nystroem` fills its holes."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from jisrc.estimators import NMF, LowRankClustering, MatrixCompletion, Nystroem, RobustPCA
from tests.lowrank.planted import LARGE, plant

MATRIX, MASK = plant(LARGE, 3, positive=True)
HOLED = np.where(MASK, MATRIX, np.nan)


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (MatrixCompletion(alpha=1.0, offsets=False), HOLED, "the residual is"),
        (MatrixCompletion("ppca", alpha=0.1, offsets=True), HOLED[:, :8], "the relative change is"),
        (RobustPCA(scale=False), HOLED, "the residual is"),
        (NMF(4, alpha_W=0, tol=1e-2), HOLED, "the objective decrease is"),
        (LowRankClustering(3), MATRIX, "the residual is"),
        (LowRankClustering(3, "ssc"), MATRIX, "samples did not converge"),
    ],
    ids=["soft-impute", "ppca", "pcp", "nmf", "lrr", "ssc"],
)
def test_n_iter_is_the_least_max_iter_that_converges(model, rows, message):
    model = clone(model)
    steps = model.fit(rows).n_iter_
    assert model.set_params(max_iter=steps).fit(rows).converged_
    with pytest.warns(ConvergenceWarning, match=message):
        model.set_params(max_iter=steps - 1).fit(rows)
    assert (model.n_iter_, model.converged_) == (steps - 1, False)


def test_a_fit_that_needs_no_step_counts_none():
    assert RobustPCA(scale=False).fit(0 * HOLED).n_iter_ == 0


def test_each_batch_of_nmf_counts_as_a_step():
    model = NMF(4, alpha_W=0, tol=1e-2).fit(HOLED)
    steps = model.n_iter_
    assert model.partial_fit(HOLED).partial_fit(HOLED).n_iter_ == steps + 2


def test_nystroem_fills_a_row_alike_in_fit_and_in_transform():
    holed = HOLED + 0.3 * np.random.default_rng(1).normal(size=LARGE)
    model = Nystroem(n_components=20).fit(holed)
    features = model.transform(holed[model.component_indices_])
    # Nyström's approximation is exact at the landmarks, and only there.
    np.testing.assert_allclose(features @ features.T, rbf_kernel(model.components_), atol=1e-8)
