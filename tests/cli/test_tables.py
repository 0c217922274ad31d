"""The commands on a table with text, dates, identifiers and bad cells."""

import io
import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from jisrc.estimators import load
from tests.cli.test_commands import run
from tests.reference import make_mixed_table

TRUTH, LABELS = make_mixed_table()
HOLED = TRUTH.mask(np.random.default_rng(1).random(TRUTH.shape) < 0.15)
TABLE = HOLED.assign(Sample=np.arange(180), kind=np.where(LABELS == "ant", "rare", "usual"))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    unknown = TABLE[:90].assign(kind=TABLE["kind"][:90].mask(np.arange(90) < 4))
    unknown.to_csv(folder / "train.csv", index=False, na_rep="NA")
    options = "--kind size=S<M<L --missing visits=0 --balanced"
    return folder, run(f"fit {folder}/train.csv --label kind {options} --out {folder}/model").stderr


@pytest.fixture(autouse=True)
def inside(fitted, monkeypatch):
    monkeypatch.chdir(fitted[0])


def test_fit_tells_each_columns_kind_and_holes_and_stores_its_options(fitted):
    holes = HOLED[:90].isna().mean()
    for name, kind in ("colour", "category of 3"), ("size", "ordered of 3"), ("born", "date"):
        assert re.search(f"{name} +{kind} +{holes[name]:.0%}", fitted[1])
    assert re.search("Sample +identifier +0% +left out: it names the rows", fitted[1])
    assert "want of a label: 4 rows of 90" in fitted[1]
    model = load("model")
    assert model.classes_.tolist() == ["rare", "usual"]
    assert (model.class_weight, model.missing_values) == ("balanced", {"visits": ["0"]})


def test_predict_prints_true_figures_and_names_the_ignored_cells():
    test = TABLE[90:].astype({"colour": object})
    test.loc[90, ["weight", "colour"]] = 7000.0, "<i>mauve"
    test.to_csv("test.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    result = run("predict model test.csv --report page.html")
    table = pd.read_csv(io.StringIO(result.stdout))
    assert table["Sample"].tolist() == [*range(90, 180)]
    assert table["ignored"].dropna().to_dict() == {0: "weight; colour"}
    assert "'colour' has '<i>mauve'" in result.stderr

    with pytest.warns(UserWarning, match="mauve|weight"):
        chances = load("model").predict_proba(test[TRUTH.columns])[:, 1]
    assert table["label"].tolist() == np.where(chances > 0.5, "usual", "rare").tolist()
    pair = test["kind"], table["label"]
    assert f"Balanced accuracy: {metrics.balanced_accuracy_score(*pair):.1%}" in result.stderr
    assert f"AUC: {metrics.roc_auc_score(test['kind'], chances):.3f}" in result.stderr
    assert f"'rare' {metrics.recall_score(*pair, pos_label='rare'):.0%}" in result.stderr

    page = pd.read_html("page.html", encoding="utf-8", na_values="–")[2].set_index("Row")
    for name in "weight", "colour":
        pd.testing.assert_series_equal(
            page[name], TABLE[name][page.index], check_dtype=False, check_names=False
        )


def test_a_column_in_other_units_is_named():
    TABLE[90:].assign(weight=1000 * TABLE["weight"]).to_parquet("grams.parquet")
    assert (
        "Column 'weight' has shifted" in run("complete model grams.parquet --out a.parquet").stderr
    )


@pytest.mark.parametrize("option", ["", "--low-rank"])
def test_impute_fills_categories_better_than_the_commonest_does(option):
    HOLED[:90].to_csv("holed.csv", index=False)
    run(f"impute holed.csv --out whole.csv {option}")
    holes, filled = HOLED["colour"][:90].isna(), pd.read_csv("whole.csv")
    assert filled.notna().all(axis=None)
    assert np.mean((filled["colour"] == TRUTH["colour"][:90])[holes]) > 2 / 3


def test_each_row_of_a_single_column_is_filled():
    Path("one.csv").write_text("level\n40\n\n44\n40\n\n44\n")
    assert "one column" in run("impute one.csv --out two.csv").stderr
    assert Path("two.csv").read_text().split() == ["level", "40", "42", "44", "40", "42", "44"]


def test_the_version_is_printed():
    assert run("--version").stdout == f"jisrc {version('jisrc')}\n"


def test_a_number_is_predicted_with_true_figures_intervals_and_a_report():
    table = HOLED.assign(weight=TRUTH["weight"].map("{} kg".format))
    table[:90].to_csv("weights.csv", index=False)
    table[90:].to_csv("later.csv", index=False)
    said = run("fit weights.csv --label weight --out scale").stderr
    assert "taken for a number" in said
    assert "Importance: " in said
    result = run("predict scale later.csv --report page.html")
    found, truth = pd.read_csv(io.StringIO(result.stdout)), TRUTH["weight"][90:].to_numpy()
    assert found.columns.tolist() == ["row", "prediction", "low", "high", "observed", "ignored"]
    explained = metrics.r2_score(truth, found["prediction"])
    assert float(re.search(r"R²: (\S+)\.", result.stderr)[1]) == pytest.approx(explained, abs=1e-3)
    assert explained > 0.7
    assert (
        f"hold {np.mean((found['low'] <= truth) & (truth <= found['high'])):.0%}" in result.stderr
    )
    assert "Importance of the columns" in Path("page.html").read_text("utf-8")
    assert (
        "not for numbers"
        in run("fit weights.csv --label weight --task numbers --tau 1 --out a", 1).stderr
    )
