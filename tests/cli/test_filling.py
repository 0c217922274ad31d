"""What impute and complete say of their fills: the list of changes, draws, bounds and series."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.test_commands import run
from tests.reference import make_mixed_table

TRUTH = make_mixed_table()[0][:90].rename(columns={"weight": "<b>weight"})
HOLES = np.random.default_rng(1).random(TRUTH.shape) < 0.15
TABLE = TRUTH.mask(HOLES).assign(id=[f"{row:03}" for row in range(90)])


def as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("holed.csv", index=False)


def listed_fills(table, changes):
    """The list, once it is checked to have exactly the cells in which the `table` was filled."""
    before, after, lines = map(as_text, ("holed.csv", table, changes))
    expected = [
        [str(row + 1), before["id"][row], before.columns[at], after.iat[row, at]]
        for row, at in np.argwhere(before != after)
    ]
    assert len(expected) == HOLES.sum()
    assert lines[["row", "id", "column", "value"]].to_numpy().tolist() == expected
    return lines


def test_each_fill_is_listed_with_its_uncertainty_and_each_column_with_its_error():
    options = "--changes fills.csv --bounds visits=11:15 --report page.html"
    said = run(f"impute holed.csv --out whole.csv {options}").stderr
    lines = listed_fills("whole.csv", "fills.csv")
    assert said.count("--draws") == 1
    error, baseline = re.search(rf"weight +{HOLES[:, 0].sum()} +(\S+) +(\S+)", said).groups()
    assert float(error) < 0.7 * float(baseline)

    by_column = lines.set_index("column")
    assert by_column.loc["visits", "value"].astype(int).between(11, 15).all()
    weights = by_column.loc["<b>weight", ["low", "value", "high"]].astype(float)
    assert (np.diff(weights) >= 0).all()
    truth = TRUTH["<b>weight"][HOLES[:, 0]].to_numpy()
    assert np.mean((weights["low"] <= truth) & (truth <= weights["high"])) > 0.6
    levels = by_column.loc[["colour", "smoker"]]
    assert levels["probability"].astype(float).between(1 / 3, 1).all()
    assert set(levels["low"]) == set(by_column.loc["born", "probability"]) == {""}

    page = Path("page.html").read_text("utf-8")
    assert "<b>" not in page
    assert f"error {error}, baseline {baseline}" in page
    assert page.count("<svg") == 7


def test_a_model_keeps_its_options_and_lists_its_fills():
    run("fit holed.csv --raw --out model")
    run("complete model holed.csv --out whole.csv --changes fills.csv")
    lines = listed_fills("whole.csv", "fills.csv").set_index("column")
    assert (lines.loc["visits", "value"].astype(float) % 1).any()
    assert "" not in set(lines.loc["visits", "low"])
    assert "no time" in run("complete model holed.csv --out a.csv --groups id", 1).stderr


def test_low_rank_fills_are_listed_with_no_intervals_and_rounded_within_their_bounds():
    options = "--low-rank --changes fills.csv --bounds 1=65.04:69.96"
    assert "Baseline" in run(f"impute holed.csv --out whole.csv {options}").stderr
    lines = listed_fills("whole.csv", "fills.csv").set_index("column")
    assert set(lines[["low", "high", "probability"]].to_numpy().ravel()) == {""}
    assert lines.loc["<b>weight", "value"].agg(["min", "max"]).tolist() == ["65.1", "69.9"]


def test_draws_differ_in_the_holes_alone():
    assert "--draws" not in run("impute holed.csv --out long.csv --draws 3").stderr
    given, long = as_text("holed.csv"), as_text("long.csv")
    assert long.columns.tolist() == [".imp", ".id", *given.columns]
    original, *draws = long[given.columns].to_numpy().reshape(4, 90, -1)
    holes = (given == "").to_numpy()
    assert (original == np.where(holes, "NA", given)).all()
    assert all((draw[~holes] == original[~holes]).all() and "NA" not in draw for draw in draws)
    assert np.mean((draws[0] != draws[1])[holes]) > 0.3


@pytest.mark.parametrize("name", ["fills.csv", "fills.xlsx", "fills.parquet"])
def test_a_table_with_no_holes_has_an_empty_list(name):
    TRUTH.to_csv("full.csv", index=False)
    assert "--draws" not in run(f"impute full.csv --out same.csv --changes {name}").stderr
    assert Path("same.csv").read_bytes() == Path("full.csv").read_bytes()
    assert Path(name).exists()


def test_the_rows_of_a_list_count_the_blank_rows_that_are_filled():
    Path("blank.csv").write_text("a,b\n1.5,7\n,\n1.5,\n1.5,7\n")
    said = run("impute blank.csv --out whole.csv --changes fills.parquet --report page.html").stderr
    assert "Passed over" not in said
    lines = pd.read_parquet("fills.parquet")[["row", "column", "value"]]
    assert lines.to_numpy().tolist() == [[2, "a", "1.5"], [2, "b", "7"], [3, "b", "7"]]


def test_outages_in_stacked_series_are_filled_from_each_stations_own_rows():
    steps, outage = np.arange(120), np.arange(120) % 20 // 3 == 3
    curves = np.r_[np.sin(steps / 6), np.cos(steps / 8)].round(3)
    holes, days = np.tile(outage, 2), np.tile(pd.date_range("2024-01-01", periods=120), 2)
    table = pd.DataFrame({"day": days, "station": np.repeat(["a", "b"], 120), "level": curves})
    table.assign(level=table["level"].mask(holes)).to_csv("series.csv", index=False)

    def error(path):
        return np.abs(pd.read_csv(path)["level"] - curves).max()

    assert "series in 'day' for each 'station'" in run("impute series.csv --out a.csv").stderr
    assert error("a.csv") < 0.1
    run("fit series.csv --time day --groups station --out model")
    run("complete model series.csv --out b.csv")
    assert error("b.csv") < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--changes holed.csv", "over or into the input"),
        ("--report a.csv", "two outputs"),
        ("--report a.csv/page.html", "one would lie in the other"),
        ("--changes fills.json", "must end in one of"),
        ("--draws 2 --changes b.csv", "does not go with --draws"),
        ("--draws 2 --low-rank", "does not go with --low-rank"),
        ("--time born --no-time", "contradict"),
        ("--raw --bounds visits=0:9", "does not go with --bounds"),
        ("--bounds visits=9:0", "the lower end first"),
        ("--bounds visits=9", "must be like age=0:120"),
        ("--bounds colour=0:9", "features that are numbers"),
        ("--bounds visits=0.2:0.8", "room for a value"),
    ],
)
def test_bad_options_end_with_one_line_and_write_nothing(options, message):
    assert message in run(f"impute holed.csv --out a.csv {options}", 1).stderr.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["holed.csv"]
