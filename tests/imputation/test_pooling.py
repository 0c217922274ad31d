"""Rubin's rules, against exact arithmetic, known limits and a simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jisrc.estimators import Pooled, pool

NAMES = ["const", "age", "dose"]
ESTIMATES = np.array([[1.0, 0.5, -2.0], [2.0, 0.4, -2.5], [3.0, 0.7, -1.0], [2.5, 0.6, -1.5]])
VARIANCES = np.array([[1.0, 0.1, 0.5], [2.0, 0.2, 0.6], [3.0, 0.1, 0.4], [2.0, 0.3, 0.5]])


# The mean is 2, W = 2 and B = 1, so T = 10/3, r = 2/3 and λ = 2/5. Rubin's degrees of freedom are
# 2 (1 + 1/r)² = 25/2. With 9 for complete data, the observed ones are 10/12 · 9 · 3/5 = 9/2, and
# together they give 1 / (2/25 + 2/9) = 225/68. The missing information is (r + 2/(ν+3)) / (r+1).
@pytest.mark.parametrize(
    ("complete", "df", "missing"), [(np.inf, 25 / 2, 74 / 155), (9, 225 / 68, 422 / 715)]
)
def test_three_draws_give_the_exact_fractions(complete, df, missing):
    posterior = stats.t(df, 2, np.sqrt(10 / 3))
    low, high = posterior.interval(0.9)
    expected = Pooled(2, low, high, np.sqrt(10 / 3), df, 2 * posterior.cdf(0), missing, 2, 1)
    pooled = pool([1, 2, 3], [1, 2, 3], df=complete, coverage=0.9)
    assert pooled == pytest.approx(expected, rel=1e-9)
    assert {type(field) for field in pooled} == {float}


def test_draws_that_agree_give_the_analysis_of_a_complete_table():
    pooled = pool([0.1] * 3, [4.0] * 3)
    assert (pooled.between, pooled.missing_information, pooled.df) == (0, 0, np.inf)
    assert pooled.high == pytest.approx(0.1 + 2 * 1.959964)
    assert pooled.p_value == pytest.approx(2 * stats.norm.sf(0.05))
    assert pool([0.1] * 3, [4.0] * 3, df=9).df == pytest.approx(7.5)


def test_variances_of_zero_give_no_nan():
    estimates, zeros = [[0.0, 5.0, 1.0], [0.0, 5.0, 2.0]], np.zeros((2, 3))
    large, small = pool(estimates, zeros), pool(estimates, zeros, df=10)
    assert not np.isnan([large, small]).any()
    assert (large.df[2], large.missing_information[2]) == (1, 1)
    assert small.high.tolist() == [0, 5, np.inf]
    assert small.p_value.tolist() == [1, 0, 1]


def test_each_parameter_is_pooled_alone_and_covariances_give_their_diagonals():
    alone = [pool(*pair, df=30) for pair in zip(ESTIMATES.T, VARIANCES.T, strict=True)]
    matrices = [np.diag(row + 0.01) - 0.01 for row in VARIANCES]
    for variances in VARIANCES, matrices:
        np.testing.assert_allclose(pool(ESTIMATES, variances, df=30), np.transpose(alone))


def test_names_are_kept_and_matched_in_any_order():
    series = [pd.Series(row, NAMES) for row in ESTIMATES]
    series[2] = series[2].iloc[::-1]
    frame = pd.DataFrame(VARIANCES, columns=NAMES).iloc[:, ::-1]
    matrices = [pd.DataFrame(np.diag(row), NAMES, NAMES).iloc[::-1, [1, 0, 2]] for row in VARIANCES]
    for estimates in series, pd.DataFrame(ESTIMATES, columns=NAMES):
        for variances in VARIANCES, frame, [row for _, row in frame.iterrows()], matrices:
            table = pd.DataFrame(pool(estimates, variances)._asdict())
            assert table.index.tolist() == NAMES
            np.testing.assert_allclose(table.T, pool(ESTIMATES, VARIANCES))


def test_a_series_with_an_entry_for_each_draw_is_one_parameter():
    assert pool(pd.Series([1, 2, 3]), pd.Series([1, 2, 3])) == pool([1, 2, 3], [1, 2, 3])


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([], [], "at least 2 draws, got 0"),
        ([[1, 2]], [[1, 1]], "at least 2 draws, got 1"),
        (1.0, 1.0, "a number or a vector for each draw"),
        (np.ones((2, 2, 2)), np.ones((2, 2, 2)), "a number or a vector for each draw"),
        ([1, 2, 3], [1, 1], r"variances has shape \(2,\), but estimates has \(3,\)"),
        ([1, 2], np.eye(2), "variances has shape"),
        (ESTIMATES, VARIANCES.T, "variances has shape"),
        ([[1, 2], [1]], [[1, 1], [1]], r"estimates\[1\] has shape \(1,\)"),
        ([1, 2], [1, -1], "variances must be finite and zero or more, got -1"),
        ([1, 2], [1, np.nan], r"variances holds nan at \[1\]"),
        ([np.inf, 2], [1, 1], r"estimates holds inf at \[0\]"),
        ([pd.Series([1, None], dtype="Int64")] * 2, np.ones((2, 2)), "estimates holds nan"),
        (["a", "b"], [1, 1], "estimates must be an array of real numbers"),
        ([pd.Series({"a": 1}), pd.Series({"b": 1})], [[1], [1]], r"estimates\[1\] has the names"),
        ([pd.Series({"a": 1})] * 2, [pd.Series({"b": 1})] * 2, r"variances\[0\] has the names"),
    ],
)
def test_bad_draws_are_refused(estimates, variances, message):
    with pytest.raises(ValueError, match=message):
        pool(estimates, variances)


@pytest.mark.parametrize("value", [0, -1, np.nan, None, "9", [0.5, 0.9]])
@pytest.mark.parametrize("name", ["df", "coverage"])
def test_bad_options_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        pool([1, 2], [1, 1], **{name: value})


def test_intervals_cover_a_mean_whose_holes_are_drawn_from_their_posterior():
    generator, shape = np.random.default_rng(0), (5, 4000)
    seen = generator.normal(size=(12, 1, 4000))
    spread = np.sqrt(12 * seen.var(axis=0) / generator.chisquare(11, shape))
    centre = generator.normal(seen.mean(axis=0), spread / np.sqrt(12))
    drawn = generator.normal(centre, spread, (8, *shape))
    samples = np.concatenate([np.broadcast_to(seen, (12, *shape)), drawn])
    pooled = pool(samples.mean(axis=0), samples.var(axis=0, ddof=1) / 20, df=19)
    assert np.mean((pooled.low < 0) & (pooled.high > 0)) == pytest.approx(0.95, abs=0.015)


@settings(max_examples=50, deadline=None)
@given(
    draws=st.lists(st.tuples(st.floats(-10, 10), st.floats(0.1, 10)), min_size=2, max_size=9),
    df=st.floats(5, 1e6) | st.just(np.inf),
    unit=st.floats(1e-6, 1e6),
)
def test_holes_only_widen_an_interval_and_units_and_order_make_no_difference(draws, df, unit):
    estimates, variances = np.transpose(draws)
    pooled = pool(estimates, variances, df=df)
    assert 0 < pooled.df <= df
    assert 0 <= pooled.missing_information <= 1
    assert pooled.high - pooled.estimate >= 1.9599 * np.sqrt(variances.mean())
    other = pool(unit * estimates[::-1], unit**2 * variances[::-1], df=df)
    assert other.standard_error == pytest.approx(unit * pooled.standard_error)
    assert other.p_value == pytest.approx(pooled.p_value)
