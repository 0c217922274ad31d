"""Filling a workbook changes its holes and nothing else. openpyxl is the independent reader."""

import datetime
import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from jisrc.features.spelling.cells import number
from jisrc.files.formats import open_table
from jisrc.files.sheets import write_cells
from jisrc.files.table import Clues
from jisrc.files.workbooks import write_workbook

SHEET = "xl/worksheets/sheet2.xml"


def parts(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture
def path(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet("notes").merge_range("A1:B1", "title")
        sheet, chart = book.add_worksheet("data & more"), book.add_chart({"type": "line"})
        for row, value in [(0, 1), (1, 2), (3, 4)]:
            sheet.write_row(row, 1, [value, "NA"], book.add_format({"bold": True}))
            sheet.write_formula(row, 3, f"=B{row + 1}*2", None, 2 * value)
        sheet.set_column(0, 0, None, book.add_format({"num_format": "0.0%"}))
        chart.add_series({"values": ["data & more", 0, 1, 3, 1]})
        sheet.insert_chart("G1", chart)
    return tmp_path / "in.xlsx"


def edit(path, changes, rename=str):
    old = parts(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in old.items():
            archive.writestr(rename(name), changes.get(name, str)(content))


def filled(path, changes, title="data & more"):
    write_cells(path, title, changes.items(), file := io.BytesIO())
    return file


def values(file, **options):
    return list(openpyxl.load_workbook(file, **options)["data & more"].values)


def test_formulas_keep_their_values_and_charts_stay(path):
    out = filled(path, {1: {0: 0.1, 2: 1e-9}, 3: {1: 3.0}})
    assert values(out, data_only=True) == [
        (0.1, 1, 1e-9, 2),
        (None, 2, "NA", 4),
        (None, 3, None, None),
        (None, 4, "NA", 8),
    ]
    assert values(out)[1][3] == "=B2*2"
    sheet = openpyxl.load_workbook(out)["data & more"]
    assert (sheet["C1"].font.bold, sheet["A1"].number_format) == (True, "0.0%")
    old, new = parts(path), parts(out)
    assert {name for name in old if old[name] != new[name] and "rels" not in name} <= {
        SHEET,
        "xl/workbook.xml",
    }


def test_a_formula_with_no_value_stays_and_is_named(path):
    edit(path, {SHEET: lambda sheet: sheet.replace("</f><v>4</v>", "</f>")})
    with pytest.warns(UserWarning, match=r"A formula stands in 1 cell \(D2\)"):
        out = filled(path, {2: {0: 5.0, 3: 7.0}})
    assert values(out)[1] == (5, 2, "NA", "=B2*2")


def test_cells_need_no_names(path):
    edit(path, {SHEET: lambda sheet: re.sub(' r="([CD]\\d|[12])"', "", sheet)})
    assert values(filled(path, {2: {0: 5.0, 2: 6.0}}))[1] == (5, 2, 6, "=B2*2")


def test_a_value_is_not_hidden_in_a_merged_cell(path):
    with pytest.raises(ValueError, match="B1 is in a merged cell"):
        filled(path, {1: {1: 1.0}}, "notes")


# Each formula with whether it depends on data!B2, which is the hole.
FORMULAS = {
    "=COUNT(data!A2:B4)": True,
    "=SUM(data!B:B)": True,
    "=SUM(DATA!2:2)": True,
    "=A1+1": True,
    "=A6&A1": True,
    "=A7*2": True,
    "=SUM(weights)": True,
    "=SUM(measured[b])": True,
    '=INDIRECT("data!B"&2)': True,
    "=SUM(data!A2:INDEX(data!B3:B4,1))": True,
    "=SUM(data!A2:A4)+data!$B$3": False,
    "=SUM(heights)*rate": False,
    '="data!B2"&A11': False,
    "=B2": False,
}


def book_of_formulas(path):
    """Every stored result is 7."""
    with xlsxwriter.Workbook(path) as book:
        data, sums = book.add_worksheet("data"), book.add_worksheet("Tom's sums")
        columns = [{"header": name} for name in "abc"]
        data.add_table(
            "A1:C4", {"name": "measured", "columns": columns, "data": [[1, None], [2, 5], [3, 6]]}
        )
        for row in range(1, 4):
            data.write_formula(row, 2, "=measured[[#This Row],[b]]*2", None, 7)
            data.write_formula(row, 3, f"=B{row + 1}+1", None, 7)
        data.write_formula("E2", "='Tom''s sums'!A4", None, 7)
        data.write_formula("E3", "='Tom''s sums'!A11", None, 7)
        data.write_array_formula("F2:F3", "{=B2:B3*2}", None, 7)
        book.define_name("weights", "=data!$B$2:$B$4")
        book.define_name("heights", "=data!$A$2:$A$4")
        book.define_name("rate", "=0.2")
        for row, formula in enumerate(FORMULAS):
            sums.write_formula(row, 0, formula, None, 7)

    def share(sheet):
        """Excel stores a formula that was filled down only once."""
        sheet = sheet.replace("<f>B2+1", '<f t="shared" ref="D2:D4" si="0">B2+1')
        return re.sub("<f>B[34]\\+1</f>", '<f t="shared" si="0"/>', sheet)

    edit(path, {"xl/worksheets/sheet1.xml": share, "xl/workbook.xml": without_settings})
    return path


def without_settings(book):
    return re.sub("<calcPr[^>]*>", "", book)


def test_only_formulas_over_filled_cells_lose_their_stale_values(tmp_path):
    """LibreOffice calculates a formula on opening only if it has no stored value."""
    with pytest.warns(UserWarning, match=r"filled cells affect 14 formulas \(such as data!C2\)"):
        out = filled(book_of_formulas(tmp_path / "a.xlsx"), {2: {1: 4.0}}, "data")
    data, sums = openpyxl.load_workbook(out, data_only=True)
    assert [cell.value for cell in sums["A"]] == [None if it else 7 for it in FORMULAS.values()]
    assert list(data.values)[1:] == [
        (1, 4, None, None, None, None),
        (2, 5, 7, 7, 7, None),
        (3, 6, 7, 7, None, None),
    ]
    assert [cell.value for cell in openpyxl.load_workbook(out)[sums.title]["A"]] == list(FORMULAS)
    assert '</definedNames><calcPr fullCalcOnLoad="1"/>' in parts(out)["xl/workbook.xml"]


def small_book(path, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1.5, None], [2.5, 5], [3.5, 6]]:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


def read(path, **clues):
    table = open_table(path, Clues(**clues))
    return table, next(table.chunks()).cells.map(number).to_numpy(float)


SMALL = [[1.5, np.nan], [2.5, 5], [3.5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("=A2*50", r"no value is stored for 1 formula \(B2\), which jisrc reads as missing"),
        ("#REF!", r"an error shows in 1 cell \(#REF!\), which jisrc reads as missing"),
    ],
)
def test_a_cell_that_is_not_empty_is_never_silently_missing(tmp_path, content, message):
    path = small_book(tmp_path / "a.xlsx", lambda book: book.active.cell(2, 2, content))
    with pytest.warns(UserWarning, match=message):
        np.testing.assert_array_equal(read(path)[1], SMALL)


def test_formulas_that_a_library_left_at_zero_are_named(tmp_path):
    pd.DataFrame({"a": [1.5, 2.5], "b": ["=A2*2", "=A3*2"]}).to_excel(
        tmp_path / "a.xlsx", index=False, engine="xlsxwriter"
    )
    with pytest.warns(UserWarning, match="every formula reads as 0, so 2 formulas"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_on_request(tmp_path, state):
    def add_old(book):
        (old := book.create_sheet("old", 0)).sheet_state, book.active = state, 1
        for row in [["a", "b"], [7.5, 8], [9.5, 1]]:
            old.append(row)

    np.testing.assert_array_equal(read(small_book(tmp_path / "a.xlsx", add_old))[1], SMALL)
    assert read(tmp_path / "a.xlsx", sheet="old")[1].tolist() == [[7.5, 8], [9.5, 1]]


def test_the_totals_of_a_formatted_table_are_no_sample(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        columns = [{"header": name, "total_function": "sum", "total_value": 9} for name in "ab"]
        book.add_worksheet().add_table(
            "A1:B4", {"columns": columns, "data": SMALL[1:], "total_row": True}
        )
    table, cells = read(tmp_path / "a.xlsx")
    table.only_features = table.keeps_last_blanks = True
    assert cells.tolist() == next(table.chunks()).cells.to_numpy().tolist() == SMALL[1:]


@pytest.mark.parametrize(
    ("name", "rename"),
    [
        ("a.xlsx", lambda part: part.replace("sheet1", "Sheet1")),
        ("a.xlsx", lambda part: part.replace("/", "\\")),
        ("a.xls", str),
    ],
)
def test_a_workbook_is_filled_however_it_and_its_parts_are_named(tmp_path, name, rename):
    edit(small_book(tmp_path / name), {}, rename)
    table, _ = read(tmp_path / name)
    table.save(tmp_path / "b.xlsx", [pd.DataFrame({1: [4.0, np.nan, np.nan]}, [2, 3, 4])])
    np.testing.assert_array_equal(read(tmp_path / "b.xlsx")[1], np.nan_to_num(SMALL, nan=4))


def test_a_new_workbook_keeps_dates_and_hidden_sheets():
    day = datetime.datetime(2020, 1, 2, 3, 4, 5)
    write_workbook(file := io.BytesIO(), {"old": [[1]], "data": [[day, True, "", 0.1]]}, ["old"])
    old, data = openpyxl.load_workbook(file)
    assert (old.sheet_state, data.sheet_state) == ("hidden", "visible")
    assert list(data.values) == [(day, True, None, 0.1)]
