"""Which column a table's rows are taken to follow in time, and which tells its series apart."""

import numpy as np
import pandas as pd
import pytest

from jisrc.files.columns import Choices
from jisrc.files.series import SeriesTable

GENERATOR = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=30)
ONE = pd.DataFrame({"day": DAYS, "level": GENERATOR.normal(size=30).round(2)})
STACKED = pd.concat([ONE.assign(station=name) for name in ("north", "east", "south")]).assign(
    wind=GENERATOR.integers(0, 40, 90), wet=GENERATOR.choice(["yes", "no"], 90)
)
WOVEN = STACKED.sort_values("day", kind="stable")
NUMBERED = {"north": 1, "east": 2, "south": 3}


def read(path, frame=None, **choices):
    """The source, its rows, and what it says of them."""
    if frame is not None:
        frame.to_csv(path, index=False)
    source = SeriesTable(path, Choices(**choices), lambda _: None)
    return source, source.read_all(lambda _: None), " ".join(source.survey.remarks)


CASES = {
    "rising": (ONE, {}, "day", None, "a series in 'day'"),
    "falling": (ONE[::-1], {}, "day", None, "a series in 'day'"),
    "with holes": (ONE.assign(day=DAYS.where(DAYS.day % 7 > 0)), {}, "day", None, "series"),
    "naming the rows": (ONE, {"identifier": "day"}, "day", None, "a series in 'day'"),
    "with no name": (ONE.rename(columns={"day": ""}), {}, "", None, "a series in column 1"),
    "shuffled": (ONE.sample(frac=1, random_state=0), {}, None, None, ""),
    "shuffled and given": (ONE.sample(frac=1, random_state=0), {"time": "day"}, "day", None, ""),
    "a counter": (ONE.assign(day=range(30)), {"time": "day"}, "day", None, ""),
    "an id": (ONE.assign(id=range(30)), {"time": "id", "identifier": "id"}, "id", None, ""),
    "too wide": (ONE.join(pd.DataFrame(np.eye(30, 150) / 2).add_prefix("x")), {}, None, None, ""),
    "stacked": (STACKED, {}, "day", "station", "for each 'station'"),
    "woven": (WOVEN, {}, "day", "station", "for each 'station'"),
    "numbered": (
        WOVEN.assign(station=WOVEN["station"].map(NUMBERED)),
        {},
        "day",
        "station",
        "for each 'station'",
    ),
    "stacked in a given time": (STACKED, {"time": "day"}, "day", "station", "for each 'station'"),
    "given groups": (STACKED, {"groups": "station"}, "day", "station", "a series in 'day'"),
    "stacked with no names": (STACKED, {"ignore": ["station"]}, None, None, "with --groups"),
    "woven with no names": (WOVEN, {"ignore": ["station"]}, "day", None, "with --groups"),
}


@pytest.mark.parametrize(("frame", "choices", "time", "groups", "said"), CASES.values(), ids=CASES)
def test_the_time_and_the_groups_are_found(tmp_path, frame, choices, time, groups, said):
    source, batch, remarks = read(tmp_path / "a.csv", frame, **choices)
    assert (None if source.time is None else source.table.names[source.time]) == time
    assert time is None or time in source.layout.features
    assert source.layout.groups == groups
    assert batch.groups == (frame[groups].astype(str).tolist() if groups else [""] * len(frame))
    assert said in remarks if said else not remarks


def test_dates_in_no_order_that_name_the_rows_are_no_feature(tmp_path):
    source = read(tmp_path / "a.csv", ONE.sample(frac=1, random_state=0), identifier="day")[0]
    assert source.layout.features == ["level"]


def test_the_index_of_a_parquet_file_may_be_the_time(tmp_path):
    STACKED.set_index(["station", "day"]).to_parquet(tmp_path / "a.parquet")
    source, batch, _ = read(tmp_path / "a.parquet")
    assert (source.table.names[source.time], source.layout.groups) == ("day", "station")
    assert batch.values[0, source.layout.features.index("day")] == DAYS[0].timestamp()


def test_a_blank_row_is_no_part_of_a_series(tmp_path):
    lines = ONE.to_csv(index=False).splitlines()
    (tmp_path / "a.csv").write_text("\n".join([*lines[:9], ",", *lines[9:]]))
    source, batch, _ = read(tmp_path / "a.csv")
    assert len(source.as_written(batch).values) == 30


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"time": "station"}, "neither dates nor numbers"),
        ({"time": "day", "groups": "day"}, "cannot also be named"),
        ({"time": "day", "ignore": ["day"]}, "cannot also be named"),
        ({"time": "date"}, "no column 'date' for --time"),
    ],
)
def test_a_column_that_cannot_be_the_time_is_refused(tmp_path, choices, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.csv", STACKED, **choices)
