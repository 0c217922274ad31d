"""Each option of `ISRCClassifier` that swaps a stage does its own job, and `n_iter_` is true."""

import numpy as np
import pytest

from jisrc import lowrank, recovery
from jisrc.core.observed import observe
from jisrc.dictionary.atoms import unit_rows
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, load, save
from jisrc.imputation import filling, search
from jisrc.kernels.coder import Limits
from tests.reference import make_table

TABLE = make_table()
HIDDEN = np.random.default_rng(1).random(TABLE.rows.shape) < 0.1


def fit(rows, labels=TABLE.labels, **options):
    return ISRCClassifier(scale=False, **options).fit(rows, labels)


def codes(model, samples):
    return model.model_.predict(observe(samples), Limits()).codes


def test_completion_repairs_a_matrix_of_low_rank_exactly():
    """Without noise the rows have rank 7: three centres and four common directions."""
    truth = make_table(noise=0).rows
    holed = np.where(HIDDEN, np.nan, truth)
    gaussian, completed = (fit(holed, repair=name) for name in ("gaussian", "completion"))
    errors = [np.std((model.model_.rows - truth)[HIDDEN]) for model in (gaussian, completed)]
    assert errors[1] < 0.01 * truth.std() < errors[0]
    assert completed.n_iter_ > 1


def test_robust_pca_replaces_gross_errors_and_keeps_the_rest():
    wrong = np.random.default_rng(2).random(HIDDEN.shape) < 0.02
    given = np.where(HIDDEN, np.nan, TABLE.rows + 30 * wrong)
    plain, robust = (fit(given, repair=name) for name in ("gaussian", "robust_pca"))
    np.testing.assert_allclose(plain.model_.rows[~HIDDEN], given[~HIDDEN])
    errors = np.abs(robust.model_.rows - TABLE.rows)
    assert errors[wrong | HIDDEN].mean() < TABLE.rows.std(axis=0).mean()
    assert errors[wrong].max() < 30 / 5
    assert np.mean(errors[~wrong & ~HIDDEN] < 1e-9) > 0.95
    assert robust.n_iter_ == 1 + lowrank.pcp(given, tol=1e-3).low.steps


@pytest.mark.parametrize("method", ["cx", "ksvd", "nmf"])
def test_three_atoms_find_the_three_clusters_of_each_class(method):
    generator, clusters = np.random.default_rng(0), np.arange(90) // 10
    centres = np.eye(10).repeat(2, axis=1)[:9] + 0.2
    rows = np.abs(centres[clusters] + 0.05 * generator.normal(size=(90, 20)))
    model = fit(rows, clusters // 3, atoms=method, n_atoms=3)
    atoms, found = model.model_.rows, clusters[model.sources_]
    assert sorted(found) == [*range(9)]
    np.testing.assert_array_equal(clusters[model.explain(centres).rows[:, 0]], range(9))
    np.testing.assert_array_equal(model.predict(centres), np.arange(9) // 3)
    if method == "cx":
        np.testing.assert_allclose(atoms, rows[model.sources_])
    else:
        # A learned atom averages ten rows, which ideally leaves a third of their noise.
        misses = [
            unit_rows(each) - unit_rows(centres[found]) for each in (atoms, rows[model.sources_])
        ]
        assert np.linalg.norm(misses[0]) < 0.7 * np.linalg.norm(misses[1])


def test_landmarks_set_the_rank_of_codes_that_use_every_row(tmp_path):
    options = {"kernel": "rbf", "metric": "whitened", "penalty": "l2", "n_neighbors": 5}
    model = fit(TABLE.rows, n_landmarks=12, **options)
    found = codes(model, TABLE.holed)
    assert np.linalg.matrix_rank(found, rtol=1e-6) == 12
    assert found.all()
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").score(TABLE.holed, TABLE.answers) > 0.9


@pytest.mark.parametrize(
    ("method", "options"),
    [("omp", {"n_nonzero_coefs": 4}), ("group_lasso", {"groups": TABLE.labels})],
)
def test_a_recovery_method_makes_the_codes(method, options, tmp_path):
    save(fit(TABLE.rows, coder=method, coder_params=options), tmp_path / "model")
    model, seen = load(tmp_path / "model"), ~np.isnan(TABLE.holed)
    norms = np.sqrt(np.nansum(TABLE.holed**2, axis=1) / seen.mean(axis=1))[:, None]
    direct = recovery.METHODS[method](unit_rows(TABLE.rows), TABLE.holed / norms, **options)
    np.testing.assert_allclose(codes(model, TABLE.holed), direct.codes, atol=1e-3)
    assert model.score(TABLE.holed, TABLE.answers) > 0.9


def calls_of(monkeypatch, owner, name):
    """A list that gets the arguments of each call of the function."""
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


@pytest.mark.parametrize(
    ("hidden", "passes"), [(HIDDEN, 3), (np.arange(20) == 3, 0)], ids=["holes", "an empty column"]
)
def test_n_iter_counts_the_passes_that_fill_holes(monkeypatch, hidden, passes):
    calls = calls_of(monkeypatch, filling, "refill")
    assert fit(np.where(hidden, np.nan, TABLE.rows)).n_iter_ == 1 + len(calls) == 1 + passes


@pytest.mark.slow
def test_n_iter_counts_the_steps_of_a_search(monkeypatch):
    tuned = ISRCClassifierCV(n_steps=3, cv=3).fit(*TABLE[:2])
    assert tuned.n_iter_ == np.count_nonzero(np.diff(tuned.histories_[0]["tau"])) == 3
    calls = calls_of(monkeypatch, search.Fold, "errors")
    assert ISRCImputer().fit(np.tile(TABLE.rows, 8)).n_iter_ == len({c for _, c, *_ in calls}) > 5
