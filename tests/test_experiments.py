"""The experiments' shared parts, and one command from end to end."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import KNNImputer

from experiments import codes, data
from experiments.benchmarks import alternatives
from experiments.benchmarks.problems import Cell, Judge
from tests.reference import excess, make_problem, make_table


def test_the_judge_agrees_with_the_reference_and_fails_a_poor_answer():
    cell = Cell(*make_problem(), 50.0)
    poor, judge = np.full((8, 40), 0.01), Judge(cell)
    np.testing.assert_allclose(judge.excess(poor), excess(*cell, poor), 1e-6)
    with pytest.raises(SystemExit, match="FAILED"):
        judge.require(poor)


def test_masks_have_the_counts_that_spams_needs():
    generator = np.random.default_rng(0)
    assert set(data.counted_masks((9, 50), 0.3, generator).sum(axis=1)) == {15}
    assert set(data.block_masks(9, (10, 10), generator).sum(axis=1)) == {51}


def test_an_experiment_runs_on_a_users_file(tmp_path, monkeypatch):
    np.savez(tmp_path / "mine.npz", X=make_problem((80, 20))[0], y=np.arange(80) % 4)
    monkeypatch.setattr(sys, "argv", ["codes", str(tmp_path / "mine.npz"), "--out", str(tmp_path)])
    codes.main()
    table = pd.read_csv(tmp_path / "codes_mine.csv")
    assert table.groupby(["method", "p"])["code"].agg(np.count_nonzero).between(1, 20).all()
    assert len(table) == 4 * 40
    assert (tmp_path / "codes_mine.png").stat().st_size > 1000


def test_the_quicker_alternatives_give_scikit_learns_answers():
    rows, labels, holed, truth, _ = make_table(noise=2)
    own, peer = (kind(n_neighbors=3) for kind in (alternatives.NeighbourImputer, KNNImputer))
    np.testing.assert_allclose(own.fit(rows).transform(holed), peer.fit(rows).transform(holed))
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2).fit(rows, labels)
    [(_, found)] = alternatives.lda(rows, labels, truth, 0.2)
    np.testing.assert_array_equal(found, peer.predict(truth))
