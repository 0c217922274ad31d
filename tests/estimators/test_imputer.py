"""Fills, intervals, probabilities and draws, on tables whose distributions are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_digits
from sklearn.impute import SimpleImputer

from jisrc.estimators import ISRCImputer, ISRCRegressor, load, pool, save


def make_table(count, seed):
    """Given `cause`, `effect` is normal with deviation 0.5, and `flag` follows a logistic curve."""
    generator = np.random.default_rng(seed)
    cause, noise, other = generator.normal(size=(3, count))
    return pd.DataFrame(
        {
            "cause": cause,
            "effect": cause + 0.5 * noise,
            "flag": pd.array(generator.random(count) < expit(2 * cause), "boolean"),
            "dose": pd.array(2 ** np.digitize(other, [-1, 0, 1]), "Int64"),
            "site": pd.Categorical.from_codes(np.digitize(other, [-0.5, 0.5]), ["n", "e", "s"]),
        }
    )


def with_holes(table, seed=0):
    hidden = np.random.default_rng(seed).random(table.shape) < 0.3
    return table.mask(hidden & (table.columns != "cause"))


FULL, NEW = make_table(600, 0), make_table(2000, 1)
HOLED, NEW_HOLED = with_holes(FULL), with_holes(NEW)


@pytest.fixture(scope="module")
def imputer():
    return ISRCImputer().fit(HOLED)


def test_a_fill_and_its_interval_are_near_the_true_ones(imputer):
    holes, (low, high) = NEW_HOLED["effect"].isna(), imputer.interval(NEW_HOLED)
    filled = imputer.transform(NEW_HOLED)
    assert (filled["effect"] - NEW["cause"])[holes].std() < 0.15
    assert NEW["effect"].between(low["effect"], high["effect"])[holes].mean() == pytest.approx(
        0.9, abs=0.05
    )
    assert (high["effect"] - low["effect"])[holes].mean() == pytest.approx(1.645, rel=0.15)
    assert imputer.errors_[1] == pytest.approx(0.5, rel=0.15)
    assert imputer.baseline_errors_[1] == pytest.approx(1.25**0.5, rel=0.15)
    for result in filled, low, high:
        assert result.dtypes.equals(NEW.dtypes)
        assert result.notna().all(axis=None)
        assert result.mask(NEW_HOLED.isna()).equals(NEW_HOLED)
    for name in "effect", "dose", "flag":
        assert ((low[name] <= filled[name]) & (filled[name] <= high[name])).all()


def test_probabilities_are_near_the_true_ones(imputer):
    holes, chances = NEW_HOLED["flag"].isna(), imputer.probabilities(NEW_HOLED, "flag")
    assert np.abs(chances[True] - expit(2 * NEW["cause"]))[holes].mean() < 0.07
    assert (chances[True] == NEW["flag"])[~holes].all()
    sites = imputer.probabilities(NEW_HOLED, "site")
    np.testing.assert_allclose(sites.sum(axis=1), 1)
    assert (sites.idxmax(axis=1) == imputer.transform(NEW_HOLED)["site"]).all()
    with pytest.raises(ValueError, match="'effect' is continuous and has no levels"):
        imputer.probabilities(NEW_HOLED, "effect")


def test_draws_are_valid_vary_as_the_data_do_and_fit_together(imputer):
    draws = imputer.sample(NEW_HOLED, n_draws=2)
    holes, table = NEW_HOLED.isna(), draws[0]
    assert table.dtypes.equals(NEW.dtypes)
    assert table.mask(holes).equals(NEW_HOLED)
    assert set(table["dose"]) == {1, 2, 4, 8}
    assert (table["effect"] - NEW["cause"])[holes["effect"]].std() == pytest.approx(0.5, rel=0.15)
    # Drawn apart, a fifth of these would be a low dose in the south or a high one in the north.
    both = table[holes["dose"] & holes["site"]]
    assert ((both["site"] == "s") & (both["dose"] < 4)).mean() < 0.05
    assert not table.equals(draws[1])
    assert imputer.sample(NEW_HOLED, n_draws=2)[1].equals(draws[1])
    assert not imputer.sample(NEW_HOLED, 2, random_state=1)[1].equals(draws[1])


def test_pooled_draws_recover_a_slope_that_a_single_fill_distorts():
    generator = np.random.default_rng(0)
    x = generator.normal(size=1500)
    rows = np.c_[x, 0.5 * x + generator.normal(size=1500)]
    rows[generator.random(1500) < expit(rows[:, 1] - 0.5), 0] = np.nan
    fitted = ISRCImputer().fit(rows)
    fits = [np.polyfit(*table.T, 1, cov=True) for table in fitted.sample(rows, 10)]
    pooled = pool([fit[0] for fit, _ in fits], [covariance[0, 0] for _, covariance in fits])
    assert pooled.low < 0.5 < pooled.high < pooled.low + 0.25
    assert np.polyfit(*fitted.transform(rows).T, 1)[0] > pooled.high


def test_draws_carry_the_uncertainty_of_the_model():
    """With 40 values known of 2,040, a mean is as uncertain as one of 40 values."""
    rows = np.random.default_rng(0).normal(size=(2040, 2))
    rows[40:, 0] = np.nan
    means = [table[:, 0].mean() for table in ISRCImputer().fit(rows).sample(rows, 30)]
    assert 0.6 < np.std(means) * 40**0.5 < 1.6


def test_a_saved_imputer_gives_the_same_answers_and_learns_the_same_later(imputer, tmp_path):
    save(imputer, tmp_path / "model")
    loaded, rows = load(tmp_path / "model"), NEW_HOLED[:50].assign(cause=np.nan)
    assert np.isnan(loaded.errors_[0])
    assert loaded.transform(rows).equals(imputer.transform(rows))
    assert loaded.sample(rows, 1)[0].equals(imputer.sample(rows, 1)[0])


@settings(max_examples=4)
@given(st.floats(-2, 1), st.floats(0.1, 2))
def test_no_fill_interval_or_draw_crosses_a_bound(low, width):
    rows = HOLED[["cause", "effect"]][:80].to_numpy()
    fitted, holes = ISRCImputer(bounds={1: (low, low + width)}).fit(rows), np.isnan(rows)
    for result in fitted.transform(rows), *fitted.interval(rows), *fitted.sample(rows, 2):
        assert low <= result[holes].min() <= result[holes].max() <= low + width
        np.testing.assert_array_equal(result[~holes], rows[~holes])


def test_raw_fills_are_expectations_and_indicators_are_those_of_scikit_learn():
    rows = HOLED[["cause", "flag", "dose"]][:100].astype(float)
    fitted = ISRCImputer(raw=True, add_indicator=True).set_output(transform="pandas").fit(rows)
    filled, holes = fitted.transform(rows), rows["flag"].isna()
    peer = SimpleImputer(add_indicator=True).set_output(transform="pandas").fit_transform(rows)
    assert filled.columns.equals(peer.columns)
    assert filled.iloc[:, 3:].equals(peer.iloc[:, 3:])
    np.testing.assert_allclose(filled["flag"], fitted.probabilities(rows, "flag")[True])
    assert filled["flag"][holes].between(0, 1, inclusive="neither").all()
    assert (filled["dose"] % 1).any()
    low, _ = fitted.set_output(transform="polars").interval(pl.from_pandas(rows))
    assert low.columns == peer.columns.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"site": (0, 1)}}, "bounds are for numbers"),
        ({"bounds": {"dose": (1.2, 1.8)}}, "room for a value"),
        ({"bounds": {"effect": 3}}, "a low and a high number"),
        ({"bounds": {"age": (0, 1)}}, "bounds names 'age'"),
        ({"time": "site"}, "time must name dates or numbers"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ISRCImputer(**options).fit(HOLED)


def test_an_outage_is_filled_from_its_own_series_in_any_order_of_the_rows():
    generator, hours = np.random.default_rng(0), np.tile(np.arange(300), 2)
    station = np.repeat(["a", "b"], 300)
    truth = np.sin(hours * 2 * np.pi / 24) * np.where(station == "a", 1, -1)
    truth += 0.05 * generator.normal(size=600)
    table = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "level": np.where(hours % 70 >= 60, np.nan, truth),
        }
    )
    holes, line = table["level"].isna(), table["level"].interpolate()
    order = generator.permutation(600)
    fitted = ISRCImputer(time="when").fit(shuffled := table.iloc[order], groups=station[order])
    filled, drawn = (
        own.sort_index() for own in (fitted.transform(shuffled), *fitted.sample(shuffled, 1))
    )
    for own in filled, drawn:
        assert (own["level"] - truth)[holes].std() < 0.5 * (line - truth)[holes].std()
    with pytest.raises(ValueError, match="new rows need groups"):
        fitted.transform(table)


def test_intervals_cover_real_cells_and_fills_beat_the_means():
    rows = load_diabetes(scaled=False).data
    hidden = np.random.default_rng(0).random(rows.shape) < 0.2
    hidden[:, [0, 1, 7, 9]] = False
    fitted = ISRCImputer().fit(holed := np.where(hidden, np.nan, rows))
    low, high = fitted.interval(holed)
    assert np.mean(((low <= rows) & (rows <= high))[hidden]) == pytest.approx(0.9, abs=0.04)
    errors = ((fitted.transform(holed) - rows) / rows.std(axis=0))[hidden]
    assert np.sqrt(np.mean(errors**2)) < 0.8


def test_a_regressor_completes_a_table_as_well_as_the_imputer():
    rows = HOLED[:200].drop(columns="flag")
    filled = (
        ISRCRegressor(n_steps=1, cv=2)
        .fit(rows, FULL["cause"][:200])
        .complete(NEW_HOLED[rows.columns])
    )
    assert (filled["effect"] - NEW["cause"])[NEW_HOLED["effect"].isna()].std() < 0.2
    assert (filled["site"] == NEW["site"])[NEW_HOLED["dose"].notna()].mean() > 0.85


@pytest.mark.slow
def test_images_get_intervals_and_draws():
    rows = load_digits().data[:400] / 16 + np.random.default_rng(0).normal(0, 0.02, (400, 64))
    hidden = np.random.default_rng(1).random((100, 64)) < 0.3
    fitted, truth = ISRCImputer().fit(rows[::2]), rows[1::4]
    assert fitted.recipe_ is not None
    low, high = fitted.interval(holed := np.where(hidden, np.nan, truth))
    assert np.mean(((low <= truth) & (truth <= high))[hidden]) == pytest.approx(0.9, abs=0.04)
    [drawn], filled = fitted.sample(holed, 1), fitted.transform(holed)
    assert 0.8 < (drawn - filled)[hidden].std() / (truth - filled)[hidden].std() < 1.5


def test_years_of_two_digits_stay_in_one_run_across_1969():
    days = pd.Timestamp("1966-01-01") + pd.to_timedelta(np.arange(60) * 17 % 60 * 40, "D")
    table = pd.DataFrame({"age": (days - days[0]).days / 365, "seen": days.strftime("%d.%m.%y")})
    holed = table.assign(seen=table["seen"].mask(np.arange(60) % 7 == 3))
    fitted = ISRCImputer().fit(holed)
    assert fitted.transform(holed).equals(table)
    assert fitted.transform(holed[:4]).equals(table[:4])


def test_zeros_and_ones_with_a_decimal_comma_are_filled_in_that_spelling():
    table = pd.DataFrame(
        {"size": FULL["cause"][:60], "big": np.where(FULL["cause"][:60] > 0, "1,0", "0,0")}
    )
    filled = ISRCImputer().fit_transform(
        table.assign(big=table["big"].mask(table["size"].abs() > 1))
    )
    assert (filled["big"] == table["big"]).all()
