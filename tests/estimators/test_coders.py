"""`SparseCoder` and `DictionaryLearning` report how they ran."""

import importlib

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from jisrc.dictionary import sparse_pca
from jisrc.estimators import DictionaryLearning, SparseCoder
from tests.recovery.planted import SPARSITY, plant


def test_a_coders_n_iter_is_the_most_steps_that_a_row_took():
    atoms, samples, mask, _ = plant()
    holed, coder = np.where(mask, samples, np.nan), SparseCoder(atoms, n_nonzero_coefs=SPARSITY)
    # Each step of OMP adds one atom, and a row of one atom needs no second.
    assert coder.fit(holed).n_iter_ == SPARSITY
    coder.fit_transform(np.where(mask, atoms[:8], np.nan))
    assert coder.n_iter_ == 1


def test_the_warning_names_the_criterion_and_points_at_the_caller():
    atoms, samples, mask, _ = plant()
    coder = SparseCoder(atoms, n_nonzero_coefs=SPARSITY, max_iter=1)
    for method in coder.transform, coder.fit_transform:
        with pytest.warns(ConvergenceWarning, match="8 of 8 samples.*'stopping rule'") as caught:
            method(np.where(mask, samples, np.nan))
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(("method", "step"), [("online", "online_step"), ("ksvd", "update_atoms")])
def test_a_learners_n_iter_counts_its_updates(method, step, monkeypatch):
    module, calls = importlib.import_module(f"jisrc.dictionary.{method}"), []
    update = getattr(module, step)
    monkeypatch.setattr(module, step, lambda *args: calls.append(1) or update(*args))
    _, rows, mask, _ = plant(640, sparsity=2, shape=(24, 32))
    rows = np.where(mask, rows, np.nan) if method == "online" else rows[:540]
    model = DictionaryLearning(24, method, n_nonzero_coefs=2, max_iter=3, batch_size=128)
    assert model.fit(rows).n_iter_ == len(calls) == 3
    if method == "online":
        assert model.partial_fit(rows).n_iter_ == len(calls) == 3 + 640 // 128


def test_the_n_iter_of_sparse_pca_is_just_enough_to_converge():
    rows = plant(200, sparsity=2, shape=(4, 24), noise=0.1)[1]
    model = DictionaryLearning(3, "sparse_pca").fit(rows)
    for steps, converged in (model.n_iter_, True), (model.n_iter_ - 1, False):
        assert sparse_pca(rows - model.mean_, 3, max_steps=steps).converged == converged
