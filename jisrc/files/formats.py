"""Choose the reader for a table's file."""

from pathlib import Path

from jisrc.files.delimited import Delimited
from jisrc.files.table import Clues, Table
from jisrc.files.workbooks import Workbook


def open_table(path: Path, clues: Clues) -> Table:
    """Choose the reader by the extension. A file with an unknown extension is read as text.

    The readers that are slow to import are imported only when they are needed.
    """
    kind = path.suffix.lower()
    if kind in (".xlsx", ".xlsm", ".xls"):
        return Workbook(path, clues)
    if kind == ".parquet":
        from jisrc.files.parquet import Parquet

        return Parquet(path)
    if kind in (".npy", ".npz", ".mat"):
        from jisrc.files.arrays import Arrays

        return Arrays(path)
    return Delimited(path, clues)
