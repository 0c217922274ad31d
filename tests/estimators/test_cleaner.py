"""Wrong cells are found, and right ones are left alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import average_precision_score

from jisrc.estimators import CellCleaner, load, save
from jisrc.imputation.cleaning.spellings import misspellings

IRIS = load_iris(as_frame=True)
TABLE = IRIS.data.set_axis(["sepal", "width", "petal", "breadth"], axis=1).assign(
    species=IRIS.target_names[IRIS.target], tag=[f"plant {row}" for row in range(150)]
)
TABLE.loc[40:44, "width"] = np.nan
# A value of another species, a slipped point, a code for missing, and the wrong species.
TYPOS = {(3, "petal"): 5.1, (70, "sepal"): 59.0, (120, "width"): -999, (10, "species"): "virginica"}
SPOILED = TABLE.copy()
for cell, value in TYPOS.items():
    SPOILED.loc[cell] = value


@pytest.fixture(scope="module")
def cleaner():
    return CellCleaner().fit(SPOILED)


def test_the_typos_lead_the_list_with_values_near_the_true_ones(cleaner):
    found = cleaner.suspects(SPOILED).set_index(["row", "column"])
    assert set(found.index[:4]) == set(TYPOS)
    assert found["score"].is_monotonic_decreasing
    assert len(found) <= 4 + 0.005 * 750
    for cell, value in TYPOS.items():
        assert found.loc[cell, "value"] == value
        truth = TABLE.loc[cell]
        near = truth if isinstance(truth, str) else pytest.approx(truth, rel=0.2)
        assert found.loc[cell, "expected"] == near


def test_only_flagged_cells_change_and_holes_stay(cleaner):
    flags, mended = cleaner.flag(SPOILED), cleaner.transform(SPOILED)
    assert mended.dtypes.equals(SPOILED.dtypes)
    assert mended.mask(flags).equals(SPOILED.mask(flags))
    assert (mended != SPOILED).to_numpy()[flags].all()
    scores = cleaner.score_cells(SPOILED)
    assert not scores.to_numpy()[SPOILED.isna()].any()
    assert not scores["tag"].any()


def test_new_rows_are_judged_after_saving(cleaner, tmp_path):
    save(cleaner, tmp_path / "model")
    rows = [[5.05, 3.35, 1.45, 0.25, "setosa", "a"], [5.05, 3.35, 1.45, 2.05, "setosa", "b"]]
    new = pd.DataFrame([*rows, [6.55, 3.05, 5.55, 2.05, "verginica", "c"]], columns=TABLE.columns)
    found = load(tmp_path / "model").suspects(new)
    assert set(zip(found["row"], found["column"], strict=True)) == {(1, "breadth"), (2, "species")}
    assert "virginica" in found["expected"].tolist()


def test_rare_but_usual_values_and_units_raise_no_flags():
    generator = np.random.default_rng(0)
    rain = np.where(generator.random(400) < 0.9, 0, generator.exponential(5, 400).round(1))
    rows = np.c_[rain, generator.lognormal(0, 1.5, 400) * 1e6, generator.poisson(0.3, 400)]
    assert CellCleaner().fit(rows).flag(rows).mean() < 0.005


@pytest.mark.slow
def test_specks_in_images_are_found_far_better_than_by_z_scores():
    generator = np.random.default_rng(0)
    rows = load_digits().data[:300] / 16 + generator.normal(0, 0.02, (300, 64))
    wrong = (generator.random(rows.shape) < 0.03) & (np.abs(rows - 0.5) > 0.35)
    spoiled = np.where(wrong, 1 - rows, rows)
    scores = CellCleaner().fit(spoiled).score_cells(spoiled)
    plain = np.abs(spoiled - np.median(spoiled, axis=0)) / spoiled.std(axis=0)
    own, peer = (average_precision_score(wrong.ravel(), each.ravel()) for each in (scores, plain))
    assert own > peer + 0.1
    assert np.mean(scores[~wrong] > 1) < 0.005


def test_a_misspelt_level_and_a_far_year_are_found_but_later_rows_are_not():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(150) * 37 % 700, "D")
    table = TABLE[["petal", "species"]].assign(seen=days)
    table.loc[5, "species"], table.loc[6, "seen"] = "setsoa", pd.Timestamp("2102-03-04")
    fitted = CellCleaner().fit(table)
    assert fitted.flag(table).loc[6, "seen"]
    assert fitted.transform(table).loc[5, "species"] == "setosa"
    assert not fitted.flag(table.assign(seen=days + pd.Timedelta(days=3000)))["seen"].any()


@pytest.mark.parametrize(
    ("rare", "is_slip"),
    [("Femal", True), ("Feamle", True), ("Male", False), ("type B", False), ("dose 20", False)],
)
def test_only_a_slip_within_a_word_is_a_misspelling(rare, is_slip):
    known = np.repeat(np.arange(4), [30, 30, 30, 1])
    log_odds, meant = misspellings(("Female", "type A", "dose 10", rare), known)
    assert (log_odds > 0).tolist() == [False, False, False, is_slip]
    assert meant[3] == (0 if is_slip else 3)
