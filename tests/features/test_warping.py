"""Features with long tails have their logs taken, and no others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jisrc.core.observed import observe
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, load, save
from jisrc.features.warping import fit_warp
from tests.reference import make_table


@given(st.integers(0, 999), st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, -50]))
def test_long_tails_become_nearly_gaussian_in_any_units_and_come_back(seed, unit, origin):
    generator = np.random.default_rng(seed)
    normal = generator.normal(size=400)
    tails = [np.exp(2 * normal), -np.exp(2 * normal), np.sinh(3 * normal)]
    others = [normal, generator.random(400), normal.clip(min=0), normal > 2, np.nan * normal]
    table = unit * (origin + np.transpose(tails + others))
    rows = observe(table, generator.random(table.shape) < 0.8)
    warp = fit_warp(rows)
    assert warp.columns == (0, 1, 2)
    warped = warp.apply(rows)
    for values, seen in zip(warped.values.T[:3], rows.mask.T, strict=False):
        assert abs(stats.pearsonr(values[seen], normal[seen]).statistic) > 0.96
    back = rows.restrict(warp.undo(warp.bound(warped.values, warped.values)))
    np.testing.assert_allclose(back, rows.values, rtol=1e-9, atol=1e-9 * unit)


TABLE = make_table()
ROWS, TRUTH, HOLED = (
    np.exp(2 * (rows - TABLE.rows.mean(axis=0)) / TABLE.rows.std(axis=0))
    for rows in (TABLE.rows, TABLE.truth, TABLE.holed)
)


def test_a_classifier_is_as_good_without_the_logs_and_is_saved_so(tmp_path):
    plain, skewed = (
        ISRCClassifierCV(n_steps=3, cv=3).fit(rows, TABLE.labels) for rows in (TABLE.rows, ROWS)
    )
    save(skewed, tmp_path / "model")
    score = load(tmp_path / "model").score(HOLED, TABLE.answers)
    assert score == pytest.approx(plain.score(TABLE.holed, TABLE.answers), abs=0.04)


def test_filled_values_stay_positive_and_near_by_their_ratio():
    filled, hidden = ISRCImputer().fit(ROWS).transform(HOLED), np.isnan(HOLED)
    np.testing.assert_array_equal(filled[~hidden], TRUTH[~hidden])
    warped = hidden & np.isin(np.arange(ROWS.shape[1]), fit_warp(observe(ROWS)).columns)
    assert warped.sum() > 0.8 * hidden.sum()
    assert np.log(filled[warped] / TRUTH[warped]).std() < 0.7 * np.log(TRUTH[warped]).std()


def test_the_training_range_bounds_a_guess_unless_the_sample_lies_outside():
    warp, top = fit_warp(observe(ROWS)), ROWS.max(axis=0)
    samples = warp.apply(observe([0.5 * top, 3 * top]))
    guesses = warp.undo(warp.bound(samples.values + np.c_[[9, 0]], samples.values))
    inside, outside = (guesses / top)[:, warp.columns]
    np.testing.assert_allclose([inside, outside / 3], 1)


def test_a_sum_of_skewed_features_is_filled_as_a_sum():
    parts = np.exp(1.3 * np.random.default_rng(0).normal(size=(200, 2)))
    rows = np.c_[parts, parts.sum(axis=1)]
    assert fit_warp(observe(rows[:120])).columns
    new = rows[120:][rows[120:, 0] < rows[:120, 0].max()]
    filled = ISRCImputer().fit(rows[:120]).transform(new * [np.nan, 1, 1])
    np.testing.assert_allclose(filled, new, atol=0.05)


def test_a_code_for_missing_is_noticed_in_a_long_tail():
    rows = np.vstack([ROWS, ROWS[:1] * np.r_[1e6, np.ones(ROWS.shape[1] - 1)]])
    with pytest.warns(UserWarning, match="1 value, in column 0"):
        ISRCClassifier(scale=True).fit(rows, [*TABLE.labels, 0])
