import pickle

import numpy as np
import pytest
from sklearn.decomposition import SparsePCA

from jisrc.core.observed import observe
from jisrc.dictionary import ksvd, online_learning, sparse_pca
from jisrc.dictionary.moments import Moments


def plant(seed=0, positive=False):
    """3,000 rows that mix three of 48 atoms, with a fifth of their entries missing."""
    generator = np.random.default_rng(seed)
    atoms = generator.normal(size=(48, 24))
    codes = generator.normal(size=(3000, 48)) * (generator.random((3000, 48)).argsort() < 3)
    if positive:
        atoms, codes = np.maximum(atoms - 0.3, 0), np.abs(codes)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    rows = codes @ atoms + 0.01 * generator.normal(size=(3000, 24))
    return atoms, rows, generator.random(rows.shape) < 0.8


LEARNERS = {
    "K-SVD": lambda rows, mask, **options: ksvd(rows, 48, mask, n_nonzero_coefs=3, **options),
    "online": lambda rows, mask, **options: online_learning(rows, 48, mask, **options).atoms,
    "positive": lambda rows, mask, **o: online_learning(rows, 48, mask, positive=True, **o).atoms,
}


@pytest.mark.parametrize("name", LEARNERS)
def test_nine_tenths_of_a_planted_dictionary_are_found(name):
    atoms, rows, mask = plant(0, name == "positive")
    found = LEARNERS[name](rows, mask)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1)
    assert np.mean(np.abs(atoms @ found.T).max(axis=1) > 0.99) >= 0.9
    assert name != "positive" or found.min() == 0


@pytest.mark.parametrize("name", LEARNERS)
def test_hidden_values_and_the_unit_change_nothing(name):
    _, rows, mask = plant()
    found = LEARNERS[name](rows, mask, steps=5)
    changed = LEARNERS[name](np.where(mask, rows * 2.0**80, 1e9), mask, steps=5)
    np.testing.assert_allclose(changed, found, atol=1e-6)
    assert np.isfinite(LEARNERS[name](rows, mask & False, steps=12)).all()


def test_sparse_pca_reaches_scikit_learns_objective_and_finds_the_supports_under_a_mask():
    generator = np.random.default_rng(0)
    loadings = np.kron(np.diag([3.0, 2.0, 1.5]), np.ones(8))
    rows = generator.normal(size=(200, 3)) @ loadings + 0.1 * generator.normal(size=(200, 24))
    rows -= rows.mean(axis=0)
    peer = SparsePCA(3, alpha=2, random_state=0).fit(rows)
    assert sparse_pca(rows, 3, alpha=2).objective == pytest.approx(peer.error_[-1], rel=1e-4)
    found = sparse_pca(rows, 3, generator.random(rows.shape) < 0.7, alpha=2)
    np.testing.assert_array_equal(found.loadings != 0, loadings != 0)
    assert found.criterion == "objective decrease"


def test_ksvd_is_not_hidden_by_the_module_of_its_name():
    assert pickle.loads(pickle.dumps(ksvd)).__name__ == "ksvd"


@pytest.mark.parametrize(
    ("factor", "positive"), [(0, True), (np.nan, False), (1e-9, False)], ids=["0", "NaN", "faint"]
)
def test_online_learning_forgets_a_first_batch_that_says_nothing(factor, positive):
    _, rows, mask = plant(0, positive)
    rows = 1000 * np.where(mask, rows, np.nan)
    learner = online_learning(factor * rows[:512], 48, positive=positive, steps=1)
    found = online_learning(rows, learner, steps=12)
    usual = online_learning(rows, 48, positive=positive, steps=12)
    np.testing.assert_array_equal(found.atoms, usual.atoms)
    assert found.alpha == usual.alpha


def test_a_default_alpha_follows_all_rows_so_far_and_a_given_one_stays():
    rows = plant()[1]
    learner = online_learning(rows[1:], online_learning(rows[:1], 48, steps=1), steps=1)
    assert learner.alpha == pytest.approx(np.sqrt(rows.var(axis=0).mean()))
    assert (
        online_learning(rows, online_learning(0 * rows, 48, alpha=0.3, steps=1), steps=1).alpha
        == 0.3
    )


def test_merged_moments_are_those_of_all_rows():
    _, rows, mask = plant()
    rows = np.where(mask, rows + np.arange(3000)[:, None], np.nan)
    rows[:100, 0] = np.nan
    merged = Moments.of(observe(rows[:100])).merged(Moments.of(observe(rows[100:])))
    np.testing.assert_allclose(merged.means, np.nanmean(rows, axis=0))
    np.testing.assert_allclose(merged.deviations, np.nanstd(rows, axis=0))
