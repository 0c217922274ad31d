"""The estimators that code, factorise, separate and cluster."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from jisrc.estimators import (
    CUR,
    NMF,
    DictionaryLearning,
    LowRankClustering,
    MatrixCompletion,
    Nystroem,
    RobustPCA,
    SparseCoder,
    TruncatedSVD,
)
from tests.lowrank.planted import LARGE, errors, plant, relative
from tests.recovery import planted
from tests.reference import make_table


def test_a_coder_completes_rows_and_warns_once_of_those_that_fail():
    atoms, samples, mask, codes = planted.plant()
    holed = np.where(mask, samples, np.nan)
    coder = SparseCoder(atoms, method="omp", n_nonzero_coefs=4)
    np.testing.assert_allclose(coder.fit_transform(holed), codes, atol=1e-9)
    np.testing.assert_allclose(coder.complete(holed), samples, atol=1e-9)
    with pytest.warns(ConvergenceWarning, match="8 of 8 samples.*worst gap") as caught:
        SparseCoder(atoms, "fista", max_iter=1).transform(holed)
    assert len(caught) == 1
    with pytest.raises(ValueError, match="'omp' has no setting alpha"):
        SparseCoder(atoms, alpha=1.0).fit(holed)


TRANSFORMERS = {
    "completion": MatrixCompletion(),
    "completion at a rank": MatrixCompletion("svp", rank=4),
    "NMF": NMF(4),
    "NMF, Kullback-Leibler": NMF(4, beta_loss=1),
    "robust PCA": RobustPCA(),
    "SVD": TruncatedSVD(4),
    "CUR": CUR(4),
    "sparse PCA": DictionaryLearning(4, "sparse_pca", alpha=0.1),
    "online": DictionaryLearning(6, max_iter=200),
    "K-SVD": DictionaryLearning(6, "ksvd", n_nonzero_coefs=4, max_iter=10),
}


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_new_rows_are_completed_with_no_refit_alone_or_together(name):
    matrix, mask = plant((98, LARGE[1]), 4, positive=True)
    holed = np.where(mask, matrix, np.nan)
    model = pickle.loads(pickle.dumps(TRANSFORMERS[name].fit(holed[:90])))
    complete = getattr(model, "complete", model.transform)
    found = complete(holed[90:])
    np.testing.assert_array_equal(found[mask[90:]], matrix[90:][mask[90:]])
    assert relative(found, matrix[90:]) < 0.02
    np.testing.assert_allclose(complete(holed[95:96])[0], found[5], 1e-5)


def test_completion_ignores_units_and_keeps_an_empty_column_and_the_names():
    matrix, mask = plant(LARGE, 3)
    noisy = matrix + 0.5 * np.random.default_rng(1).normal(size=LARGE)
    holed = pd.DataFrame(np.where(mask, noisy, np.nan)).add_prefix("c").assign(c3=np.nan)
    units = np.geomspace(1e-3, 1e3, LARGE[1])
    model = MatrixCompletion().set_output(transform="pandas")
    found, scaled = model.fit_transform(holed), model.fit_transform(holed * units + 7 * units)
    assert list(found) == list(holed)
    np.testing.assert_allclose(
        (scaled / units - 7).drop(columns="c3"), found.drop(columns="c3"), 1e-6
    )
    misses = (found - noisy).drop(columns="c3").to_numpy()
    means = (holed.fillna(holed.mean()) - noisy).drop(columns="c3").to_numpy()
    assert np.linalg.norm(misses) < 0.6 * np.linalg.norm(means)


def test_completion_takes_sparse_entries_and_single_bits():
    matrix, mask = plant(LARGE, 2, 0.4)
    entries = sparse.csr_array((matrix[mask], np.nonzero(mask)), LARGE)
    assert relative(MatrixCompletion(rank=2).fit_transform(entries), matrix) < 1e-3
    model = MatrixCompletion("one_bit").fit(holed := np.where(mask, 3 + (matrix > 0), np.nan))
    assert np.mean((model.transform(holed) == 3 + (matrix > 0))[~mask]) > 0.85
    assert np.mean((model.reconstruct(holed) > 0.5) == (matrix > 0)) > 0.85


def test_robust_pca_cleans_new_rows_too():
    matrix = plant((98, LARGE[1]), 3)[0]
    wrong = errors(matrix.shape)
    model = RobustPCA().fit((matrix + wrong)[:90])
    np.testing.assert_allclose(model.sparse_, wrong[:90], atol=1e-3)
    cleaned = model.inverse_transform(model.transform((matrix + wrong)[90:]))
    assert relative(cleaned, matrix[90:]) < 1e-3


@pytest.mark.parametrize("method", ["lrr", "ssc"])
def test_subspaces_are_clustered_with_holes(method):
    rows = np.vstack([plant((30, LARGE[1]), 3, seed=seed)[0] for seed in range(3)])
    holed = np.where(plant(LARGE)[1], rows, np.nan)
    found = LowRankClustering(3, method).fit_predict(holed)
    assert adjusted_rand_score(np.arange(90) // 30, found) == 1


def test_nmf_codes_are_scipys_and_batches_learn_nearly_as_well_as_all_rows():
    matrix, mask = plant(LARGE, 6, positive=True)
    model, weights = NMF(4, alpha_W=0).fit(matrix, mask=mask), np.linspace(0, 1, LARGE[1])
    for row, codes in zip(matrix, model.transform(matrix[:5], weights=weights), strict=False):
        known = nnls((model.components_ * weights**0.5).T, row * weights**0.5)[0]
        np.testing.assert_allclose(codes, known, atol=1e-3)
    online = NMF(4)
    for batch in np.tile(np.arange(90).reshape(-1, 15), (4, 1)):
        online.partial_fit(matrix[batch], mask=mask[batch])
    found = (each.inverse_transform(each.transform(matrix)) for each in (online, model))
    assert np.divide(*(relative(fit, matrix) for fit in found)) < 1.1


def test_a_dictionary_improves_from_batch_to_batch():
    _, samples, mask, _ = planted.plant(640, sparsity=2, shape=(24, 32))
    model, misfits = DictionaryLearning(24, n_nonzero_coefs=2, batch_size=128), []
    for _ in range(20):
        model.partial_fit(np.where(mask, samples, np.nan))
        misfits.append(relative(model.inverse_transform(model.transform(samples)), samples))
    whole = clone(model).fit(np.where(mask, samples, np.nan))
    assert misfits[-1] < misfits[0]
    assert misfits[-1] < 0.05 + relative(whole.inverse_transform(whole.transform(samples)), samples)


def test_nystroem_features_of_holed_rows_are_near_those_of_the_whole_ones():
    table = make_table(noise=0.1)
    model = Nystroem(gamma=0.01, n_components=30).fit(table.rows)
    assert relative(model.transform(table.holed), model.transform(table.truth)) < 0.1


def test_a_huge_error_an_overstated_share_and_rank_zero_do_not_mislead_robust_pca():
    matrix, mask = plant(LARGE, 3, positive=True)
    holed = np.where(mask, matrix + errors(LARGE, 0.01), np.nan)
    holed[1, 1] = 99_999_999
    for model in RobustPCA(), RobustPCA("godec", rank=3, share=0.05):
        assert relative(model.fit(holed).low_rank_, matrix) < 1e-3
    blank = np.where(mask, 0, np.nan)
    assert not RobustPCA().fit(blank).complete(blank).any()


@pytest.mark.parametrize("settings", [{"rank": 3}, {"method": "scaled_gd"}], ids=str)
def test_a_column_in_other_units_does_not_spoil_a_completion(settings):
    (matrix, mask), units = plant(LARGE, 3, positive=True), np.r_[1e6, np.ones(LARGE[1] - 1)]
    found = MatrixCompletion(**settings).fit_transform(np.where(mask, matrix * units, np.nan))
    assert relative(found / units, matrix) < 1e-3
