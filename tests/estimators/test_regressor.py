"""The regressor, and what the column kernel gives both tuned estimators."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV

from jisrc.estimators import ISRCClassifierCV, ISRCRegressor, load, save, sweep
from jisrc.prediction import column_search

GENERATOR = np.random.default_rng(0)
# Five of the eight columns matter, two of them together.
ROWS, TARGETS = make_friedman1(2150, 8, noise=1, random_state=0)
HOLED = np.where(GENERATOR.random(ROWS.shape) < 0.3, np.nan, ROWS)


def error(model, rows, targets):
    return np.sqrt(np.mean((model.predict(rows) - targets) ** 2))


@pytest.fixture(scope="module")
def model():
    return ISRCRegressor().fit(ROWS[:150], TARGETS[:150])


def test_it_beats_boosted_trees_and_finds_the_columns_that_matter(model):
    peer = HistGradientBoostingRegressor(min_samples_leaf=5).fit(ROWS[:150], TARGETS[:150])
    assert error(model, ROWS[150:], TARGETS[150:]) < error(peer, ROWS[150:], TARGETS[150:])
    assert model.feature_importances_[:5].min() > 2 * model.feature_importances_[5:].max()


def test_on_real_patients_with_holes_it_is_no_worse_than_a_forest():
    rows, targets = load_diabetes(return_X_y=True)
    rows[GENERATOR.random(rows.shape) < 0.2] = np.nan
    own, peer = (
        error(kind.fit(rows[:150], targets[:150]), rows[150:], targets[150:])
        for kind in (ISRCRegressor(), RandomForestRegressor(min_samples_leaf=3, random_state=0))
    )
    assert own < peer < targets[150:].std()


@pytest.mark.parametrize("rows", [ROWS, HOLED], ids=["whole", "holes that training never had"])
def test_intervals_hold_the_truth_as_often_as_they_say(model, rows):
    low, high = model.interval(rows[150:], coverage=0.8)
    # Three standard errors of a quantile from 150 rows.
    assert np.mean((low <= TARGETS[150:]) & (TARGETS[150:] <= high)) == pytest.approx(0.8, abs=0.1)


def test_a_saved_model_explains_a_training_row_by_itself(model, tmp_path):
    save(model, tmp_path / "model")
    found = load(tmp_path / "model").explain(ROWS[:150])
    np.testing.assert_array_equal(found.predictions, model.predict(ROWS[:150]))
    assert np.mean((found.rows == np.arange(150)[:, None]).any(axis=1)) > 0.9


def test_weights_decide_between_two_targets_and_a_far_target_is_left_out():
    rows, targets = ROWS[:120], np.arange(120) % 2.0
    found = ISRCRegressor(n_steps=8).fit(rows, targets, sample_weight=1 + 8 * targets)
    assert found.predict(ROWS[150:]).mean() == pytest.approx(0.9, abs=0.05)
    with pytest.warns(UserWarning, match=r"far from all others: 1 row \(-999\)"):
        found.fit(rows, np.r_[-999, TARGETS[1:120]])
    assert sorted(found.sources_) == [*range(1, 120)]


def test_a_hole_can_be_what_tells_the_class():
    labels = np.arange(300) % 2
    rows = np.c_[ROWS[:300, 1:], np.where(labels, np.nan, ROWS[:300, 0])]
    assert (
        ISRCClassifierCV(n_steps=4).fit(rows[:150], labels[:150]).score(rows[150:], labels[150:])
        > 0.95
    )


def test_noise_is_not_validated_as_signal():
    rows, labels = GENERATOR.integers(40, size=(150, 30)), np.arange(150) % 2
    found = ISRCClassifierCV().fit(rows, labels)
    assert found.validation_["low"][-1] < 0.5
    assert np.abs(found.predict_proba(GENERATOR.integers(40, size=(200, 30))) - 0.5).mean() < 0.1


def test_a_few_landmarks_lose_little(model, monkeypatch):
    monkeypatch.setattr(column_search, "N_LANDMARKS", 64)
    few = ISRCRegressor().fit(ROWS[:150], TARGETS[:150])
    assert len(few.forms_[0].landmarks) == 64
    assert error(few, ROWS[150:], TARGETS[150:]) < 1.1 * error(model, ROWS[150:], TARGETS[150:])


def test_a_narrow_peak_in_spectra_with_holes_is_found_as_a_ridge_finds_it_without():
    amounts, axis = GENERATOR.random((300, 4)), np.linspace(0, 1, 80)
    peaks = np.exp(-(((axis - np.c_[[0.2, 0.5, 0.8, 0.4]]) / np.c_[[0.3, 0.3, 0.3, 0.04]]) ** 2))
    spectra = 1 + amounts * [1, 1, 1, 0.1] @ peaks + 0.003 * GENERATOR.normal(size=(300, 80))
    holed, targets = np.where(GENERATOR.random(spectra.shape) < 0.1, np.nan, spectra), amounts[:, 3]
    own = ISRCRegressor().fit(holed[:150], targets[:150])
    peer = RidgeCV(np.logspace(-5, 0, 6)).fit(spectra[:150], targets[:150])
    assert error(own, holed[150:], targets[150:]) < 2 * error(peer, spectra[150:], targets[150:])
    assert np.corrcoef(own.feature_importances_, abs(peer.coef_) * spectra.std(axis=0))[0, 1] > 0.5


def test_a_sweep_gives_the_explained_variance():
    table = sweep(ISRCRegressor(n_steps=8), ROWS[:150], TARGETS[:150], p=[0.2, 1], repeats=1)
    few, every = table.query("method == 'ISRC'")["r2"]
    assert few < 0.4 < 0.6 < every


def test_an_interval_widens_when_twin_columns_are_both_lacking_and_an_offset_costs_no_digits():
    rows = np.c_[ROWS[:, 0], ROWS[:, 0] + 0.02 * ROWS[:, 1], ROWS[:, 2:]]
    targets = 1e12 + 20 * ROWS[:, 0] + TARGETS / 10
    model = ISRCRegressor(p=1.0).fit(rows[:150], targets[:150])
    assert model.score(rows[150:], targets[150:]) > 0.98
    low, high = model.interval(np.where(np.arange(8) < 2, np.nan, rows[150:]), 0.8)
    assert np.mean((low <= targets[150:]) & (targets[150:] <= high)) > 0.7
