"""Each format takes new cells without any other change."""

import csv
import datetime
import gzip
import io
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from pyarrow import parquet

from tests.files.sources import cells_of, opened, saved, workbook

QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def with_holes(data, columns):
    """Draw full rows, and holes in all rows but the first. Returns rows, holed rows and fills."""
    rows = data.draw(st.lists(st.tuples(*columns).map(list), min_size=3, max_size=6))
    places = st.tuples(st.integers(1, len(rows) - 1), st.integers(0, len(columns) - 1))
    fills = {(row, at): rows[row][at] for row, at in data.draw(st.sets(places, min_size=1))}
    holed = [
        [None if (row, at) in fills else cell for at, cell in enumerate(cells)]
        for row, cells in enumerate(rows)
    ]
    return rows, holed, fills


WORDS = st.text("ab é€=,;|\t\"'\n<&", max_size=6).map("w{}z".format)
NUMBERS = st.integers(-(10**6), 10**6).map(lambda count: count / 8)


@QUICK
@given(
    data=st.data(),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    name=st.sampled_from(["a.csv", "a.csv.gz"]),
)
def test_filled_text_is_the_file_that_would_have_been_written_without_holes(
    tmp_path_factory, data, separator, ending, quoting, encoding, name
):
    def content(rows):
        options = {"delimiter": separator, "lineterminator": ending, "quoting": quoting}
        csv.writer(file := io.StringIO(), **options).writerows(
            [["p", "q", "r", "s"], ["x", 1, "y", "k"], *([*row, "k"] for row in rows)]
        )
        return file.getvalue().encode(encoding)

    rows, holed, fills = with_holes(data, [WORDS, st.integers(), WORDS])
    pack, unpack = (gzip.compress, gzip.decompress) if "gz" in name else (bytes, bytes)
    table = opened(tmp_path_factory.mktemp("text") / name, pack(content(holed)))
    out = saved(table, {(row + 1, at): str(value) for (row, at), value in fills.items()})
    assert unpack(out.read_bytes()) == content(rows)
    assert cells_of(opened(out))[1:] == [[*map(str, row), "k"] for row in rows]


SECONDS = st.integers(0, 86_399).map(lambda count: pd.Timedelta(seconds=count))
DAYS = st.dates(datetime.date(1950, 1, 1), datetime.date(2100, 1, 1)).map(pd.Timestamp)
MOMENTS = st.builds(pd.Timestamp.__add__, DAYS, SECONDS)
TIMES = MOMENTS.map(pd.Timestamp.time)
SHOWN = [
    (WORDS | st.sampled_from(["=1+1", " 007 "]), "General"),
    (st.booleans(), "General"),
    (NUMBERS, "0.0%"),
    (st.integers(-999, 999), '#,##0 "€"'),
    (DAYS, "dd.mm.yyyy"),
    (MOMENTS, "d mmm yy hh:mm:ss"),
    (TIMES, "h:mm:ss"),
    (SECONDS.map(lambda span: 3 * span), "[h]:mm:ss"),
]


@settings(QUICK, max_examples=15)
@given(data=st.data(), epoch=st.sampled_from([WINDOWS_EPOCH, MAC_EPOCH]))
def test_a_filled_sheet_shows_as_one_that_never_had_holes(tmp_path_factory, data, epoch):
    def write(path, rows):
        book = openpyxl.Workbook()
        book.epoch = epoch
        book.active.append(list("abcdefghi"))
        for number, row in enumerate(rows, 2):
            book.active.cell(number, 9, "k")
            for column, (value, (_, code)) in enumerate(zip(row, SHOWN, strict=True), 1):
                cell = book.active.cell(number, column, value)
                if number == 3:
                    cell.font = openpyxl.styles.Font(bold=True)
                if value is not None:
                    cell.number_format = code
                if isinstance(value, str):
                    cell.data_type = "s"
        book.save(path)
        return path

    def shown(path):
        cells = (cell for row in openpyxl.load_workbook(path).active for cell in row)
        return [(it.value, it.data_type, it.number_format, it.font.bold) for it in cells]

    rows, holed, fills = with_holes(data, [values for values, _ in SHOWN])
    folder = tmp_path_factory.mktemp("sheet")
    out = saved(opened(write(folder / "a.xlsx", holed)), fills)
    assert shown(out) == shown(whole := write(folder / "b.xlsx", rows))
    assert cells_of(opened(out)) == cells_of(opened(whole))


def test_a_hole_keeps_a_number_format_of_its_own(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1, 0.5], [2]]))
    book.active["B2"].number_format, book.active["B3"].number_format = "0%", "0.000"
    book.save(tmp_path / "a.xlsx")
    cell = openpyxl.load_workbook(saved(opened(tmp_path / "a.xlsx"), {(1, 1): 0.25})).active["B3"]
    assert (cell.value, cell.number_format) == (0.25, "0.000")


def test_text_that_xml_cannot_hold_comes_back_from_a_sheet(tmp_path):
    table = opened(workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1, "x"], [2]]))
    assert cells_of(opened(saved(table, {(1, 1): "a\x0b_x0041_"})))[1][1] == "a\x0b_x0041_"


LEVELS = ["low", "unused", "high"]
TYPED = [
    (WORDS, pa.string()),
    (WORDS, pa.large_string()),
    (st.binary(max_size=3), pa.binary()),
    (st.booleans(), pa.bool_()),
    (st.integers(-(2**63), 2**63 - 1), pa.int64()),
    (NUMBERS, pa.float32()),
    (st.integers(-999, 999).map(lambda count: Decimal(count) / 100), pa.decimal128(5, 2)),
    (DAYS, pa.date32()),
    (MOMENTS, pa.timestamp("ns")),
    (MOMENTS, pa.timestamp("ms", "Asia/Tokyo")),
    (TIMES, pa.time64("us")),
    (SECONDS, pa.duration("s")),
    (st.sampled_from(["low", "high"]), None),
]


@settings(QUICK, max_examples=15)
@given(data=st.data(), group=st.integers(1, 6))
def test_filled_parquet_equals_a_file_that_never_had_holes(tmp_path_factory, data, group):
    def write(path, rows):
        arrays = [
            pa.array(column, kind) if kind else pa.array(pd.Categorical(column, LEVELS, True))
            for column, (_, kind) in zip(zip(*rows, strict=True), TYPED, strict=True)
        ]
        parquet.write_table(pa.table(arrays, list("abcdefghijklm")), path, row_group_size=group)
        return path

    rows, holed, fills = with_holes(data, [values for values, _ in TYPED])
    folder = tmp_path_factory.mktemp("parquet")
    table = opened(write(folder / "a.parquet", holed))
    out, whole = saved(table, fills), write(folder / "b.parquet", rows)
    found, expected = parquet.read_table(out), parquet.read_table(whole)
    assert (found.schema, found.to_pylist()) == (expected.schema, expected.to_pylist())
    for cells, _ in [*table.chunks(), *opened(out).chunks()]:
        assert cells[12].dtype == pd.CategoricalDtype(LEVELS, ordered=True)
