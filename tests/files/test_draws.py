"""The long layout has the table with its holes, and then each draw, with all other cells kept."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pyarrow import parquet

from jisrc.files.draws import LongTable
from tests.files.sources import open_source, workbook
from tests.reference import make_mixed_table

ROWS = [
    ["id", "dose", "result", "zip", "comment", "batch"],
    ["007", "-1.50", "+ve", "02139", "=1+1 is, as it were", "5"],
    ["008", "-999", "", "10001", "", "?"],
    ["009", "2.25", "-ve", "", 'a "word" or two', "7"],
]


def write(path, out, notes=None, **choices):
    """Write two draws, in which each hole has its column's least and its greatest value."""
    source, batch = open_source(path, notes=notes, **choices)
    values = source.as_written(batch).values
    draws = [np.where(np.isnan(values), pick(values, 0), values) for pick in (np.nanmin, np.nanmax)]
    LongTable(source, values, out, 2).write(draws)
    return out


def from_rows(path, out):
    if path.suffix == ".xlsx":
        workbook(path, data=[[cell.lstrip("=") for cell in row] for row in ROWS])
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(ROWS)
    return write(path, out, missing=["-999"], ignore=["batch"])


def test_text_is_copied_and_each_hole_is_na(tmp_path):
    lines = from_rows(tmp_path / "a.csv", tmp_path / "b.csv").read_text().splitlines()
    header, *rows = csv.reader(lines)
    assert header == [".imp", ".id", *ROWS[0]]
    assert [row[:2] for row in rows] == [[draw, row] for draw in "012" for row in "123"]
    assert [row[2:] for row in rows[::3]] == [ROWS[1]] * 3
    assert [row[2:] for row in rows[1::3]] == [
        ["008", dose, result, "10001", "NA", "NA"]
        for dose, result in [("NA", "NA"), ("-1.50", "+ve"), ("2.25", "-ve")]
    ]


def test_text_from_a_workbook_does_not_become_a_formula(tmp_path):
    lines = from_rows(tmp_path / "a.xlsx", tmp_path / "b.tsv").read_text().splitlines()
    assert lines[1].split("\t")[:5] == ["0", "1", "007", "-1.50", "'+ve"]


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_a_format_with_types_gets_numbers_as_numbers_and_text_as_text(tmp_path, kind):
    out = from_rows(tmp_path / "a.csv", tmp_path / f"b.{kind}")
    if kind == "xlsx":
        sheet = openpyxl.load_workbook(out).active
        rows = list(sheet.values)[1:]
        assert sheet["G2"].data_type == "s"
    else:
        rows = [tuple(row.values()) for row in parquet.read_table(out).to_pylist()]
    assert rows[0] == (0, 1, "007", -1.5, "+ve", "02139", ROWS[1][4], 5)
    assert rows[1] == (0, 2, "008", None, None, "10001", None, None)
    assert rows[7] == (2, 2, "008", 2.25, "-ve", "10001", None, None)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_each_type_of_a_parquet_file_is_written(tmp_path, kind):
    table = make_mixed_table(20)[0]
    table["seen"] = table["born"].dt.tz_localize("Asia/Tokyo")
    table = table.mask(np.eye(20, 8, dtype=bool)).assign(tick=["x", None] * 10, tags=[[1, 2]] * 20)
    table.to_parquet(tmp_path / "a.parquet")
    out = write(tmp_path / "a.parquet", tmp_path / f"b.{kind}")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet}
    long = readers[kind](out) if kind in readers else pd.read_excel(out, engine="openpyxl")
    holes = long.drop(columns="tick").isna().groupby(long[".imp"]).sum().sum(axis=1)
    assert holes.tolist() == [8, 0, 0]
    if kind == "parquet":
        before, after = (parquet.read_schema(path) for path in (tmp_path / "a.parquet", out))
        assert all(before.field(it).type == after.field(it).type for it in table if it != "size")


def test_semicolons_stay_and_blank_rows_are_drawn(tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n-1,5;3\n;\n2,5;4\n")
    lines = write(tmp_path / "a.csv", tmp_path / "b.csv").read_text().splitlines()
    assert lines[2::3] == ["0;2;NA;NA", "1;2;-1,5;3", "2;2;2,5;4"]


def test_a_level_that_r_would_take_for_a_hole_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("size,region\n1.5,EU\n2.5,NA\n,US\n3.5,EU\n")
    write(tmp_path / "a.csv", tmp_path / "b.csv", notes := [])
    assert "NA is a level of 'region'" in notes[-1]


def test_a_column_of_the_layouts_own_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(".imp,b\n1.5,3\n,4\n2.5,5\n")
    with pytest.raises(ValueError, match=r"'\.imp', which --draws adds"):
        write(tmp_path / "a.csv", tmp_path / "b.csv")
