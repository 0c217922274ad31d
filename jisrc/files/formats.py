"""Choose the reader for a table's file, or say which format it is in that jisrc does not read."""

import re
from pathlib import Path
from typing import NamedTuple

from jisrc.files.decoding import opening
from jisrc.files.delimited import Delimited
from jisrc.files.table import Clues, Table
from jisrc.files.workbooks import Workbook

WORKBOOKS, ARRAYS = (".xlsx", ".xlsm", ".xls"), (".npy", ".npz", ".mat")
EXPORT, UNPACK = "export the table as CSV", "unpack it first"


class Foreign(NamedTuple):
    """A format that is not read. `signature` is a pattern for the first bytes of its files."""

    description: str
    remedy: str
    extensions: str = ""
    signature: bytes = b""


def with_pandas(reader: str) -> str:
    return f"convert it, as with pandas.{reader}(...).to_parquet(...)"


FOREIGN = [
    Foreign("an SPSS file", with_pandas("read_spss"), ".sav .zsav", rb"\$FL[23]"),
    Foreign("a Stata file", with_pandas("read_stata"), ".dta", b"<stata_dta>"),
    Foreign(
        "a SAS file",
        with_pandas("read_sas"),
        ".sas7bdat .xpt",
        rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    ),
    Foreign(
        "an R data file",
        "save the table in R with write.csv()",
        ".rds .rdata .rda",
        rb"RDX[23]\n|X\n\0\0\0",
    ),
    Foreign(
        "JSON",
        with_pandas("read_json"),
        ".json .jsonl .ndjson",
        rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"]*"\s*:',
    ),
    Foreign(
        "an OpenDocument spreadsheet",
        "save it as .xlsx or CSV",
        ".ods",
        rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis",
    ),
    Foreign("a binary Excel workbook", "save it as .xlsx or CSV", ".xlsb"),
    Foreign("a Numbers spreadsheet", EXPORT, ".numbers"),
    Foreign("a Feather file", with_pandas("read_feather"), ".feather .arrow", rb"ARROW1\0|FEA1\0"),
    Foreign("a Python pickle", with_pandas("read_pickle"), ".pkl .pickle"),
    Foreign("an archive", UNPACK, ".zip .tar .tgz .7z .rar", rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar\0"),
    Foreign("compressed with bzip2", UNPACK, ".bz2", rb"BZh\d1AY&SY"),
    Foreign("compressed with xz", UNPACK, ".xz", rb"\xfd7zXZ"),
    Foreign("compressed with Zstandard", UNPACK, ".zst", rb"\x28\xb5\x2f\xfd"),
    Foreign("a PDF document", f"{EXPORT} from the program that made it", ".pdf", b"%PDF-"),
    Foreign("an HDF5 file", "save the table as Parquet or .npy", ".h5 .hdf5 .hdf", rb"\x89HDF"),
    Foreign("a database", EXPORT, ".sqlite .sqlite3 .db .mdb .accdb", rb"SQLite format 3\0"),
    Foreign(
        "a web page or XML",
        "open it in a spreadsheet program and save it as .xlsx or CSV",
        ".html .htm .xml",
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)",
    ),
]
# These formats are read, but only under their own extensions and with no gzip around them.
MISNAMED = {
    rb"PK\x03\x04": "a zip file; unpack it, or if it is a workbook, make its name end in .xlsx",
    rb"\xd0\xcf\x11\xe0": "an Office file; if it is a workbook, make its name end in .xls",
    rb"PAR1\x15": "a Parquet file; make its name end in .parquet",
    rb"\x93NUMPY": "a NumPy array; make its name end in .npy",
    rb"MATLAB \d\.\d MAT": "a MATLAB file; make its name end in .mat",
}


def open_table(path: Path, clues: Clues) -> Table:
    """Choose the reader by the extension. A file with an unknown extension is read as text.

    The readers that are slow to import are imported only when they are needed.
    """
    kind, start = path.suffix.lower(), opening(path)
    refuse_foreign(path, start)
    if kind in WORKBOOKS:
        return Workbook(path, clues)
    if kind == ".parquet":
        from jisrc.files.parquet import Parquet

        return Parquet(path)
    if kind in ARRAYS:
        from jisrc.files.arrays import Arrays

        return Arrays(path)
    for signature, cause in MISNAMED.items():
        if re.match(signature, start):
            gzipped = f"{path} holds a binary file in gzip; {UNPACK}"
            raise ValueError(gzipped if kind == ".gz" else f"{path} is {cause}")
    return Delimited(path, clues)


def refuse_foreign(path: Path, start: bytes) -> None:
    """Refuse a file whose extension or first bytes are those of a format that is not read."""
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    named = [one for one in FOREIGN if extension in one.extensions.split()]
    signed = [one for one in FOREIGN if one.signature and re.match(one.signature, start, re.DOTALL)]
    if found := signed or named:
        raise ValueError(
            f"{path} is {found[0].description}, which jisrc does not read; {found[0].remedy}"
        )
