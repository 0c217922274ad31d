"""Tables as people save them give the values that they hold, or a message that names the cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io

from jisrc.files import source
from jisrc.files.results import write_results
from tests.files.sources import open_source

CLEAN = "id,height,weight,kind\na,1.5,20,007\nb,?,-30.25,NA\nc,2.5,,éclair\nd,NaN,N/A,007\n"
VALUES = [[1.5, 20], [np.nan, -30.25], [2.5, np.nan], [np.nan, np.nan]]
LABELS = ["007", "NA", "éclair", "007"]
CELLS = [line.split(",") for line in CLEAN.splitlines()]


def read(path, content=None, training=None, notes=None, **choices):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_source(path, training, notes, **choices)


def joined(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


VARIANTS = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": joined([[f'"{cell}"' for cell in row] for row in CELLS]),
    "title": "Kind\nExported by,me\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nb", "\n\n,,,\nb") + ",,,\n\n",
    "margins": joined([["", *row, ""] for row in CELLS]),
    "letter case": CLEAN.replace("height", "HEIGHT").replace("kind", "Kind "),
    "Windows-1252": CLEAN.encode("cp1252"),
    "signs": CLEAN.replace(".5,", ".5%,").replace("-30.25", "($30.25)").replace("?", "."),
    "separate accents": CLEAN.replace("é", "e\u0301").replace("-", "−"),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_a_variant_reads_as_the_clean_file_for_training_and_for_testing(tmp_path, content):
    training = read(tmp_path / "clean.csv", CLEAN, label="kind")[0]
    for options in ({"label": "kind"}, {"training": training}):
        _, batch = read(tmp_path / "variant.CSV", content, **options)
        np.testing.assert_array_equal(batch.values, VALUES)
        assert (batch.labels, batch.identifiers) == (LABELS, list("abcd"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,height,weight,kind\n", "no rows of data"),
        (CLEAN.replace("20", "inf"), "row 2, column 'weight': 'inf' is infinite"),
        (CLEAN.replace("20", "2_0"), "row 2, column 'weight': '2_0' is not a number"),
        (
            CLEAN.replace(",", ";").replace("1.5", "1,5").replace("NaN", "3,5"),
            "'2.5' is not written like the column's other numbers, as in -1234,5",
        ),
        (CLEAN.replace("20", "2,0"), "row 2: it has 5 cells"),
        (CLEAN.replace(",NA\n", ',"NA\n'), "check the quotes from line 3"),
        (CLEAN + "e,1", "row 6: it has 2 cells"),
        (CLEAN + "Total,4,-10.25,\n", "row 6: it looks like a row of totals"),
        (CLEAN.replace("\na", "\nunit,m,kg,none\na"), "if the row holds units"),
        (CLEAN.replace("weight", "height"), "2 columns named 'height'"),
        (CLEAN.replace("kind", "kinds"), "no column 'kind' for --label; it has 'kinds'"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "table.csv", content, label="kind")


def test_a_column_with_no_value_is_not_counted_as_holes(tmp_path):
    _, batch = read(tmp_path / "a.csv", "a,b,c\n1.5,,\n2.5,,3\n")
    assert (batch.holes.tolist(), batch.sizes.tolist()) == ([1, 0], [2, 2])


def test_columns_are_matched_by_name_and_one_that_is_lacking_is_missing(tmp_path):
    training, notes = read(tmp_path / "train.csv", CLEAN, label="kind")[0], []
    _, batch = read(tmp_path / "test.csv", "note,Weight\nx,3\nx,4\n", training, notes)
    np.testing.assert_array_equal(batch.values, [[np.nan, 3], [np.nan, 4]])
    assert batch.identifiers == ["1", "2"]
    assert "lacks 'height'" in notes[0]


def test_a_file_with_no_header_keeps_its_first_row_and_is_matched_by_position(tmp_path):
    table, batch = read(tmp_path / "a.data", "5,?,x\n6,7,y\n8,9,x\n", label="last")
    np.testing.assert_array_equal(batch.values, [[5, np.nan], [6, 7], [8, 9]])
    assert read(tmp_path / "b.data", "1 2\n", table)[1].values.tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="has 4 columns"):
        read(tmp_path / "c.data", "1,2,3,4\n", table)


def test_a_header_of_numbers_is_found_by_the_names_that_are_wanted(tmp_path):
    table, batch = read(tmp_path / "a.csv", "400,410,420,kind\n1,2,3,1\n4,5,6,2\n", label="kind")
    assert len(batch.values) == 2
    assert read(tmp_path / "b.csv", "420,400,410\n9,7,8\n", table)[1].values.tolist() == [[7, 8, 9]]


@pytest.mark.parametrize(
    ("first", "rows"),
    [("2019,2020,2021", 4), ("0,1,2", 5), ("?,NA,nan", 5), ("x,y,z", 4)],
)
def test_a_first_row_is_a_header_only_if_it_is_unlike_the_data(tmp_path, first, rows):
    content = first + "\n" + "1,0,2\n2,2,0\n" * 2
    assert len(read(tmp_path / "a.csv", content)[1].values) == rows
    assert len(read(tmp_path / "a.csv", header=True)[1].values) == 4


def test_empty_cells_shift_no_row_and_no_column(tmp_path):
    training = read(tmp_path / "a.csv", "1,5.5,6.5\n2,7.5,8.5\n", label="1")[0]
    np.testing.assert_array_equal(
        read(tmp_path / "b.csv", "1,5.5,\n", training)[1].values, [[5.5, np.nan]]
    )
    batch = read(tmp_path / "c.csv", "3,4\n,\n\n5,6\n,\n", training)[1]
    np.testing.assert_array_equal(
        batch.values, [[3, 4], [np.nan, np.nan], [5, 6], [np.nan, np.nan]]
    )


def test_identifiers_are_no_features_and_measurements_are(tmp_path):
    rows = "".join(f'{n},{n // 2},{n}.5,"a; b",{n % 2}\n' for n in range(10))
    content = "Sample,patient_id,NO,note,kind\n" + rows
    table, _ = read(tmp_path / "a.csv", content, label="kind", ignore=["note"])
    assert (table.identifier, table.layout.features) == ("Sample", ["NO"])


def test_groups_come_from_what_distinct_names_share(tmp_path):
    content = "mouse,x,y,z,kind\n" + "".join(
        f"{n // 2}_{n % 2},{n},1,a,{n % 2}\n" for n in range(4)
    )
    table, batch = read(tmp_path / "a.csv", content, label="kind", groups="mouse", ignore=["y,z"])
    assert (batch.groups, table.layout.features) == (list("0011"), ["x"])


def test_a_table_far_past_the_limit_is_refused_from_its_first_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MOST_TRAINING_CELLS", 10_000)
    with pytest.raises(ValueError, match=r"about 40,0\d\d values, over the limit of 10,000"):
        read(tmp_path / "a.csv", "5,6\n" * 19_999 + "5,x\n")


def fill_with_nines(table, out):
    table.complete(out, lambda batch: np.full(batch.values.shape, 9.5))


@pytest.mark.parametrize("name", ["Windows", "title", "empty rows", "decimal commas", "margins"])
def test_completing_text_changes_the_holes_alone(tmp_path, name):
    fill_with_nines(
        read(tmp_path / "in.csv", VARIANTS[name], label="kind")[0], tmp_path / "out.csv"
    )
    mark, nine = (";", "9,5") if name == "decimal commas" else (",", "9.5")
    expected = VARIANTS[name].replace("?", nine).replace(f"NaN{mark}N/A", nine + mark + nine)
    expected = expected.replace(f"{mark}{mark}é", f"{mark}{nine}{mark}é")
    assert (tmp_path / "out.csv").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    "row",
    [
        '1.5,{},"x, y",  left ',
        '1.5, {},"x, ""y""\n    indented  \r\n",  "q"',
        '"1.5",{},5" nail,' + "long" * 35_000,
        '1.5   {}  "x  y"    z',
        '1,5;{};"x; y";  left',
    ],
    ids=["quoted comma", "several lines", "long", "spaces", "decimal comma"],
)
def test_the_other_cells_of_a_filled_row_keep_every_character(tmp_path, row):
    mark = ";" if ";" in row else "," if "," in row else " "
    head = joined([list("abcd"), *[["2", "3", "p", "q"]] * 3], mark)
    table, _ = read(tmp_path / "in.csv", head + row.format("NA") + "\r\n", ignore=["c", "d"])
    fill_with_nines(table, tmp_path / "out.csv")
    expected = head + row.format("9,5" if mark == ";" else "9.5") + "\r\n"
    assert (tmp_path / "out.csv").read_bytes().decode() == expected


@pytest.mark.parametrize("digits", ["1700000000144", "1700000000144123", "0.1234567890123"])
def test_a_filled_in_number_has_all_its_digits(tmp_path, digits):
    table, _ = read(tmp_path / "in.csv", "a,b\n1.5,\n2,3\n", kinds=["b=continuous"])
    table.complete(tmp_path / "out.csv", lambda batch: np.full((2, 2), float(digits)))
    assert (tmp_path / "out.csv").read_text() == f"a,b\n1.5,{digits}\n2,3\n"


def test_a_sheet_with_one_row_gives_way_to_a_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        pd.DataFrame({"note": ["hi"]}).to_excel(book, sheet_name="notes")
        pd.DataFrame(VALUES[:3], columns=["a", "b"]).to_excel(book, sheet_name="data", index=False)
    np.testing.assert_array_equal(read(tmp_path / "in.xlsx")[1].values, VALUES[:3])


def test_a_workbook_is_found_on_its_sheet_and_completed_in_place(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "=1+1"])
    sheet = book.create_sheet("data")
    for row in [
        ["A title"],
        [],
        CELLS[0],
        ["a", 1.5, 20, "007"],
        ["b", None, -30.25, 7],
        ["c", 1, "NA", 7],
    ]:
        sheet.append([None, *row])
    book.save(tmp_path / "in.xlsx")
    table, batch = read(tmp_path / "in.xlsx", label="kind")
    assert batch.labels == ["007", "7", "7"]
    fill_with_nines(table, tmp_path / "out.xlsx")
    sheet["C5"], sheet["D6"] = 9.5, 9.5
    for new, old in zip(openpyxl.load_workbook(tmp_path / "out.xlsx"), book, strict=True):
        assert list(new.values) == list(old.values)


@pytest.mark.parametrize("kind", ["parquet", "npy", "npz", "mat"])
def test_binary_formats_are_read_and_completed(tmp_path, kind):
    path, out, values = (
        tmp_path / f"in.{kind}",
        tmp_path / f"out.{kind}",
        np.array(VALUES, order="F"),
    )
    {
        "parquet": lambda: (
            pd.DataFrame(values, columns=["a", "b"]).assign(kind=[1, 2, 1, 2]).to_parquet(path)
        ),
        "npy": lambda: np.save(path, values.astype(np.float32)),
        "npz": lambda: np.savez(path, X=values, y=[1, 2, 1, 2]),
        "mat": lambda: io.savemat(path, {"fea": values, "gnd": [[1.0], [2], [1], [2]]}),
    }[kind]()
    choices = {"label": "kind"} if kind == "parquet" else {}
    table, batch = read(path, **choices)
    np.testing.assert_array_equal(batch.values, VALUES)
    fill_with_nines(table, out)
    filled = read(out, **choices)[1]
    np.testing.assert_array_equal(filled.values, np.nan_to_num(VALUES, nan=9.5))
    assert filled.labels == batch.labels == ([""] * 4 if kind == "npy" else list("1212"))
    with pytest.raises(ValueError, match="cannot be read"):
        read(out, path.read_bytes()[:60])


@given(st.lists(st.floats(allow_infinity=False), min_size=4, max_size=40), st.sampled_from(",;\t"))
def test_any_numbers_that_pandas_writes_come_back_exactly(tmp_path_factory, numbers, separator):
    path, frame = (
        tmp_path_factory.mktemp("any") / "a.csv",
        pd.DataFrame({"x": numbers, "y": 0.25, "kind": "a"}),
    )
    frame.to_csv(path, sep=separator, decimal="," if separator == ";" else ".")
    np.testing.assert_array_equal(
        read(path, label="kind")[1].values[:, 0], numbers if frame.x.count() else 0.25
    )


def test_results_keep_text_as_text(tmp_path):
    rows = [["=1+1", "007", 0.5], ["-1", "a\rb", 1.0]]
    for kind in ("csv", "xlsx", "parquet"):
        write_results(tmp_path / f"a.{kind}", ["id", "label", "confidence"], rows)
    assert (
        tmp_path / "a.csv"
    ).read_bytes() == b'id,label,confidence\n\'=1+1,007,0.5\n-1,"a\rb",1.0\n'
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        ("=1+1", "s"),
        ("007", "s"),
        (0.5, "n"),
    ]
    assert pd.read_parquet(tmp_path / "a.parquet").to_numpy().tolist() == rows
