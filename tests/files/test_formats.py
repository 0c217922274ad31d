"""Each format gives its cells as they are, however the table is laid out and encoded."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import zipfile

import numpy as np
import pandas as pd
import pytest

from jisrc.files.decoding import BLOCK
from tests.files.sources import cells_of, opened, saved, workbook


@pytest.mark.parametrize("word", ["rosé", "€5", "ÉÉ", "°C", "“µ”", "Ærø", "a\xa0b"])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("cp1252", ""), *[(f"utf-{it}", "\ufeff") for it in ("8", "16-le", "16-be")]],
)
def test_a_short_file_is_read_and_written_in_its_encoding(tmp_path, word, encoding, mark):
    content = f"{mark}a,b\r\n1,{word}\r\n2,{{}}\r\n"
    table = opened(tmp_path / "a.csv", content.format("").encode(encoding))
    assert (table.encoding, table.names, cells_of(table)[0]) == (encoding, ["a", "b"], ["1", word])
    assert saved(table, {(1, 1): word}).read_bytes() == content.format(word).encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [-3, -2, -1, 0])
def test_the_only_accent_may_come_late_and_on_the_edge_of_a_block(tmp_path, encoding, offset):
    start = ("a,b\n" + ("1," + "x" * 1000 + "\n") * 190 + "2,").ljust(3 * BLOCK + offset, "y")
    table = opened(tmp_path / "a.csv", f"{start}€\n".encode(encoding))
    assert (table.encoding, cells_of(table)[-1][1][-2:]) == (encoding, "y€")


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf-16-be", "utf-32", "utf-8-sig"])
def test_a_given_encoding_overrules_the_detected_one(tmp_path, encoding):
    table = opened(tmp_path / "a.csv", "a,b\n1,да\n2,\n".encode(encoding), encoding=encoding)
    assert (table.names, cells_of(table)[0]) == (["a", "b"], ["1", "да"])
    assert saved(table, {(1, 1): "да"}).read_bytes() == "a,b\n1,да\n2,да\n".encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("klingon", "--encoding klingon is not known"),
        ("hex", "--encoding hex is not known"),
        ("UTF8", "bytes that are not utf-8 text; name its encoding with --encoding"),
        (None, "row 3: a fill has 'ж', which the file's encoding, cp1252, cannot hold"),
    ],
)
def test_an_encoding_that_does_not_fit_is_named(tmp_path, encoding, message):
    with pytest.raises(ValueError, match=message):
        saved(opened(tmp_path / "a.csv", b"a,b\n1,\xe9\n2,\n", encoding=encoding), {(1, 1): "ж"})
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_the_output_is_compressed_if_its_own_name_says_so(tmp_path):
    packed = opened(tmp_path / "a.tsv.gz", gzip.compress(b"a\tb\n1\t\n"))
    assert saved(packed, {(0, 1): 2.5}, "b.tsv").read_bytes() == b"a\tb\n1\t2.5\n"
    out = saved(opened(tmp_path / "b.tsv"), {(0, 0): 3.0}, "c.TSV.GZ")
    assert gzip.decompress(out.read_bytes()) == b"a\tb\n3\t2.5\n"
    for name in "c.xlsx", "c.xlsx.gz":
        with pytest.raises(ValueError, match=r"must end in \.tsv"):
            saved(packed, {}, name)


def test_gzip_is_streamed_to_its_end_or_to_where_it_is_cut_short(tmp_path):
    digits = np.random.default_rng(0).bytes(2**20).hex()
    lines = "".join(f"1,x{digits[at : at + 128]}\n" for at in range(0, len(digits), 128))
    content = gzip.compress(f"a,b\n{lines}".encode(), 1)
    done = [chunk.done for chunk in opened(tmp_path / "a.csv.gz", content).chunks()]
    np.testing.assert_allclose(done, [0.25, 0.5, 0.75, 1], atol=0.13)
    with pytest.raises(ValueError, match="cannot be read as gzip: it is cut short"):
        cells_of(opened(tmp_path / "a.csv.gz", content[:-1000]))


@pytest.mark.parametrize(
    ("content", "new"),
    [
        ('"a" "b c"\n"1" 5 "x, y"\n"2" NA {}\n"3" 6 "z"\n', '"z"'),
        ("a\tb c\n1\t3+\tx\n2\t1\t{}\n3\t2\tz\n", "z"),
        ("a\tb c\ng1\t5\tx, y\ng2\tNA\t{}\ng3\t6\tz\n", "z"),
        ('"a";"b c"\n"1";5,5;"x"\n"2";1,5;{}\n"3";6,5;"z"\n', '"z"'),
        ('"a" "b c"\n"1" 5,5 "x"\n"2" 1,5 {}\n"3" 6,5 "z"\n', '"z"'),
    ],
)
def test_a_header_that_is_one_cell_short_leaves_a_column_to_name_the_rows(tmp_path, content, new):
    table = opened(tmp_path / "a.txt", content.format("NA"))
    assert (table.names, list(table.index)) == (["", "a", "b c"], [0])
    assert saved(table, {(1, 2): "z"}).read_text() == content.format(new)


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ("Title\na,b\n1,2\n3,4\n", ["a", "b"], ["1", "2"]),
        ("Title\na,b\np,q\nr,s\n", ["a", "b"], ["p", "q"]),
        ("Title\na, b\n1, 2\n3, 4\n", ["a", "b"], ["1", "2"]),
        ("a,b\n1,2,\n3,4,\n", ["a", "b"], ["1", "2"]),
        ("a;b\nx, y, z;1\nu, v, w;2\n", ["a", "b"], ["x, y, z", "1"]),
        ("a,b\nx;y;z,1\nu;v;w,2\n", ["a", "b"], ["x;y;z", "1"]),
        ('a,b\n1,"x;\ny;\nz;\nw;\nv"\n', ["a", "b"], ["1", "x;\ny;\nz;\nw;\nv"]),
        ("a b\n1 x,y\n2 u,v\n", ["a", "b"], ["1", "x,y"]),
        ("  1.5   2\n 10.5   3\n", ["1", "2"], ["1.5", "2"]),
        ("sep=;\na, b;c\n1,5;2\n", ["a, b", "c"], ["1,5", "2"]),
        ("\ufeffsep=,\r\n1,2\r\n3,4\r\n", ["1", "2"], ["1", "2"]),
        ("city\nNew York\nSan Diego\n", ["city"], ["New York"]),
        ("full name\nAda King\nAlan Turing\n", ["full name"], ["Ada King"]),
        ("name\nKing, Ada\nTuring, Alan\n", ["name"], ["King, Ada"]),
        ("street\n12 High Street\n5 Mill Lane\n", ["street"], ["12 High Street"]),
        ('dose\n5 mg\n10 mg\n""\n2 mg\n', ["dose"], ["5 mg"]),
        ("level\n1,5\n2,25e-05\nNA\n3,5\n", ["level"], ["1,5"]),
        ("start time\n2020-01-02 10:00\n2020-01-03 11:30\n", ["start time"], ["2020-01-02 10:00"]),
        (
            "at,b\n2020-01-02 10:00,x y\n2020-01-03 11:30,z z\n",
            ["at", "b"],
            ["2020-01-02 10:00", "x y"],
        ),
    ],
)
def test_marks_within_cells_do_not_separate_them(tmp_path, content, names, first):
    table = opened(tmp_path / "a.csv", content)
    assert (table.names, list(table.index), cells_of(table)[0]) == (names, [], first)


PEOPLE = [["Ada", "red", "yes"], ["Alan", "blue", "no"], ["Emmy", "red", "yes"], ["Kurt", "", "no"]]
LAYOUTS = {
    "plain": ([], ["name", "colour", "member"], PEOPLE),
    "titles": ([["Members", "", ""], ["Made by", "me", ""], [""] * 3], list("abc"), PEOPLE),
    "sparse end": ([["Title", ""]], list("ab"), [["p", "note"], *[[it, ""] for it in "qrstu"]]),
    "row names": ([], ["", "a", "b"], [[str(n), *row[:2]] for n, row in enumerate(PEOPLE, 1)]),
    "row names of one column": ([], ["", "a"], [["1", "p"], ["2", "q"], ["3", "p"]]),
    "row names and a word": ([], ["", "a"], [["1", "low"], ["2", "5"], ["3", "6"], ["4", "7"]]),
    "row names and little else": ([], ["", "a"], [["1", "p"], ["2", ""], ["3", ""], ["4", ""]]),
    "years": ([], ["a", "2000", "2001", "2002"], [["p", *[str(9**n)] * 3] for n in range(5)]),
    "dates": ([], ["day", "b"], [["2020-01-02", "p"], ["2020-01-03", "q"]]),
    "total as a category": ([], list("abc"), [["Part", "knee", "5"], ["Total", "hip", "7"]]),
    "sum among words": ([], ["a"], [["mean"], ["sum"]]),
    "no header": ([], None, [row[1:] for row in PEOPLE]),
    "dates and no header": ([], None, [["2020-01-02", "p"], ["2020-01-03", "q"]]),
}


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(("titles", "header", "rows"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_table_of_text_is_found_below_its_titles(tmp_path, kind, titles, header, rows):
    every = [*titles, *filter(None, [header]), *rows]
    (tmp_path / "a.csv").write_text("".join(",".join(row) + "\n" for row in every))
    workbook(tmp_path / "a.xlsx", data=every)
    table = opened(tmp_path / f"a.{kind}")
    assert (table.names if table.named else None, cells_of(table)) == (header, rows)


@pytest.mark.parametrize("last", ["Total,,12", "Total,all,12", "Sum:,-,12\n,,"])
def test_a_row_of_totals_is_refused(tmp_path, last):
    table = opened(tmp_path / "a.csv", f"a,b,c\np,knee,5\nq,hip,7\n{last}\n")
    table.only_features = table.keeps_last_blanks = True
    with pytest.raises(ValueError, match="row 4: it looks like a row of totals"):
        cells_of(table)


@pytest.mark.parametrize("names", [[], ["b"]])
def test_the_table_is_preferred_to_notes_on_it_and_to_a_summary(tmp_path, names):
    notes = [["column", "meaning"], ["a", "height"], ["b", "weight"]]
    numbers, words = [list("ab"), *[[1, 2]] * 5], [list("abc"), *PEOPLE]
    for data in numbers, words:
        path = workbook(tmp_path / "a.xlsx", notes=notes, data=data, sums=[["n"], [4], [5]])
        assert opened(path, names=names).sheet == "data"


@pytest.mark.parametrize(
    ("content", "only_features", "keeps_last", "rows", "skipped"),
    [
        ("a,b\n,\n1,2\n\n3,4\n", True, False, [2, 3, 5], 0),
        (",\n1,2\n3,4\n", True, False, [1, 2, 3], 0),
        ("a,b\n1,2\n,\n,\n", True, False, [2], 2),
        ("a,b\n1,2\n,\n,\n\n", True, True, [2, 3, 4], 0),
        ("a,b\n1,2\n,\n3,4\n,\n", True, False, [2, 3, 4, 5], 0),
        ("a,b\n1,2\n,\n\n3,4\n,\n", False, True, [2, 5], 2),
        ("a\n\n1\n\n2\n", True, False, [2, 3, 4, 5], 0),
        ("a\n1\n2\n\n", True, False, [2, 3], 1),
    ],
)
def test_blank_rows_are_samples_or_are_counted(
    tmp_path, content, only_features, keeps_last, rows, skipped
):
    table = opened(tmp_path / "a.csv", content)
    table.only_features, table.keeps_last_blanks = only_features, keeps_last
    (chunk,) = table.chunks()
    assert (chunk.cells.index.tolist(), table.skipped) == (rows, skipped)


def test_a_late_short_row_is_named_while_saving(tmp_path):
    table = opened(tmp_path / "a.csv", "a,b\n" + "1,\n" * 200 + "2\n")
    with pytest.raises(ValueError, match="row 202: it has 1 cells"):
        saved(table, {})


def test_an_empty_line_of_one_column_is_filled(tmp_path):
    table = opened(tmp_path / "a.csv", "a\r\n1\r\n\r\n2\r\n")
    table.only_features = True
    assert saved(table, {(1, 0): 1.5}).read_bytes() == b"a\r\n1\r\n1.5\r\n2\r\n"


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", "a,b\n1,2\n")


def database():
    (connection := sqlite3.connect(":memory:")).execute("create table t (a)")
    content = connection.serialize()
    connection.close()
    return content


FRAME = pd.DataFrame({"a": [1.5, 2.5]})
NOT_READ = [
    *[(f"a.{it}", b"a,b\n1,2\n", cause) for it, cause in [("sav", "SPSS"), ("RData", "write.csv")]],
    ("a.rds", gzip.compress(b"X\n\0\0\0\3"), "R data file"),
    ("a.xlsb", written(zipped), "save it as .xlsx"),
    ("a.zip", written(zipped), "unpack it"),
    ("a.pkl", pickle.dumps(FRAME), "pickle"),
    ("a.csv", written(zipped), "zip file"),
    ("a.csv", written(lambda file: FRAME.to_stata(file, version=118)), "Stata"),
    ("a.csv", written(FRAME.to_parquet), "end in .parquet"),
    ("a.csv", written(FRAME.to_feather), "Feather"),
    ("a.txt", FRAME.to_json(orient="records").encode(), "JSON"),
    ("a.jsonl.gz", gzip.compress(b"[1]\n"), "JSON"),
    ("a.parquet.gz", gzip.compress(written(FRAME.to_parquet)), "unpack it"),
    ("a.csv", bz2.compress(b"a,b\n"), "bzip2"),
    ("a.csv", lzma.compress(b"a,b\n"), "xz"),
    ("a.dat", database(), "database"),
    ("a.xls", b"<html><table></table></html>", "web page"),
    ("a.xls", b"a\tb\n1\t2\n", "if it is text, make its name end in .csv"),
    ("a.csv", np.random.default_rng(0).bytes(3000), "binary file"),
    ("a.csv", np.arange(50).tobytes(), "binary file"),
    ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
]


@pytest.mark.parametrize(("name", "content", "cause"), NOT_READ, ids=[it[2] for it in NOT_READ])
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=cause):
        opened(tmp_path / name, content)
