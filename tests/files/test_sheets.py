"""Filling a workbook changes its holes and nothing else. openpyxl is the independent reader."""

import io
import re
import zipfile

import openpyxl
import pytest
import xlsxwriter

from jisrc.files.sheets import write_numbers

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


def edit(path, changes):
    old = parts(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in old.items():
            archive.writestr(name, changes.get(name, str)(content))


def filled(path, changes, title="data & more"):
    write_numbers(path, title, changes.items(), file := io.BytesIO())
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
    with pytest.warns(UserWarning, match="1 holes, such as D2, hold formulas"):
        out = filled(path, {2: {0: 5.0, 3: 7.0}})
    assert values(out)[1] == (5, 2, "NA", "=B2*2")


def test_cells_need_no_names(path):
    edit(path, {SHEET: lambda sheet: re.sub(' r="([CD]\\d|[12])"', "", sheet)})
    assert values(filled(path, {2: {0: 5.0, 2: 6.0}}))[1] == (5, 2, 6, "=B2*2")


def test_a_value_is_not_hidden_in_a_merged_cell(path):
    with pytest.raises(ValueError, match="B1 is in a merged cell"):
        filled(path, {1: {1: 1.0}}, "notes")
