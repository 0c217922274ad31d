"""Excel workbooks."""

import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from jisrc.features.spelling.cells import counted, key
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.files.decoding import opening
from jisrc.files.grids import HEAD, Grid, Row, changes
from jisrc.files.table import Clues, check_bytes, unreadable

MOST_ROWS = 2**20
TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class Workbook(Grid):
    """One sheet of an Excel workbook, which is read whole.

    Attributes:
        zipped: Whether the file is in the format of .xlsx, whatever its extension.
        remarks: For each sheet that was tried, the warnings on cells that are read as missing.
    """

    def __init__(self, path: Path, clues: Clues) -> None:
        self.path, self.zipped = path, zipfile.is_zipfile(path)
        self.outputs = (".xlsm" if path.suffix.lower() == ".xlsm" else ".xlsx",)
        self.remarks: dict[str, list[str]] = {}
        try:
            check_bytes(path, unpacked_size(path))
            # Given a path, calamine trusts the extension, but an .xls is often a renamed .xlsx.
            content = io.BytesIO(path.read_bytes()) if self.zipped else path
            self.book = CalamineWorkbook.from_object(content)
            sheets, visible = self.book.sheets_metadata, SheetVisibleEnum.Visible
            self.hidden = [sheet.name for sheet in sheets if sheet.visible != visible]
            found = self.find_sheet(clues)
        except (CalamineError, zipfile.BadZipFile) as error:
            hint = "" if b"\0" in opening(path) else "; if it is text, make its name end in .csv"
            raise unreadable(path, "a workbook", f"{error}{hint}") from None
        for sheet in [self.sheet] if found else self.remarks:
            for remark in self.remarks[sheet]:
                warnings.warn(f"{path}, sheet {sheet!r}: {remark}", stacklevel=1)
        if not found:
            raise ValueError(f"{path} has no sheet with a table")

    def find_sheet(self, clues: Clues) -> bool:
        """Turn to the best sheet, and return whether any has a table.

        The search ends at a sheet of numbers that has one of the expected columns or, if none is
        expected, several rows. A sheet of text before it may be the table or notes on it, so it
        wins only if it is larger. Hidden sheets come after visible ones.
        """
        sheet, every = clues.sheet, self.book.sheet_names
        names = [name for name in every if sheet is None or key(name) == key(sheet)]
        if not names:
            raise ValueError(f"{self.path} has no sheet {sheet!r}, only {every}")
        keys, ranks = set(map(key, clues.names)), {}
        for name in sorted(names, key=self.hidden.__contains__):
            if not self.turn_to(name, clues):
                continue
            head = list(itertools.islice(self.data_rows(), HEAD))
            numeric = any(looks_numeric(cell) for row in head for cell in row.cells)
            is_table = len(head) > 1 and (numeric or len(self.names) > 1)
            matches, size = len(keys & set(map(key, self.names))), len(self.cells) * len(self.names)
            ranks[name] = (matches, is_table, name not in self.hidden, size)
            if numeric and (matches if keys else is_table):
                break
        best = max(ranks, key=ranks.__getitem__, default=None)
        return best is not None and (best == self.sheet or self.turn_to(best, clues))

    def turn_to(self, sheet: str, clues: Clues) -> bool:
        """Read a sheet with its errors and totals blanked, and return whether it has a table."""
        self.sheet, self.cells, self.remarks[sheet] = sheet, self.read(sheet), []
        errors = []
        for row in self.cells:
            for column in [at for at, cell in enumerate(row) if isinstance(cell, CellError)]:
                errors.append(row[column].value)
                row[column] = ""
        if errors := [error for error in errors if error != "#N/A"]:
            remark = f"an error shows in {counted('cell', errors)}, which jisrc reads as missing."
            self.remarks[sheet].append(remark)
        if self.zipped:
            from jisrc.files.packages import Package  # slow to import

            package = Package(self.path)
            self.remarks[sheet] += package.uncalculated(sheet)
            for number, columns in package.totals(sheet):
                for row in self.cells[number - 1 : number]:
                    row[columns] = [""] * len(row[columns])
                    if set(row) == {""}:
                        row.clear()  # A row of empty cells could count as a sample.
        return self.find_header(clues)

    def read(self, sheet: str) -> list[list]:
        return self.book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False, preserve_errors=True
        )

    def rows(self) -> Iterator[Row]:
        for number, cells in enumerate(self.cells, 1):
            yield Row(number, cells, number / len(self.cells))

    def rewrite(self, file: BinaryIO, patches: Iterable[pd.DataFrame]) -> None:
        """An .xlsx file is edited, and the values of an .xls file go into a new .xlsx file."""
        from jisrc.files.sheets import write_cells  # slow to import, and only writing needs it

        new = (
            (row, {column: as_cell(value) for column, value in values.items()})
            for row, values in changes(patches)
        )
        if self.zipped:
            return write_cells(self.path, self.sheet, new, file)
        sheets = {name: self.read(name) for name in self.book.sheet_names}
        for row, values in new:
            for column, value in values.items():
                sheets[self.sheet][row - 1][column] = value
        write_workbook(file, sheets, self.hidden)
        warnings.warn(
            f"Any formulas in {self.path} are written as the values that they had before the "
            "holes were filled. To keep them, save it as .xlsx first.",
            stacklevel=1,
        )


def as_cell(value: Any) -> Any:
    """A value in the type that calamine reads it as, which is a date for a time at midnight."""
    if isinstance(value, pd.Timestamp):
        moment = value.round("ms").to_pydatetime()
        return moment.date() if moment.time() == datetime.time() else moment
    return value.round("ms").to_pytimedelta() if isinstance(value, pd.Timedelta) else value


def unpacked_size(path: Path) -> int:
    """The number of bytes in a zip file's members, or the size of any other file."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def write_workbook(
    file: BinaryIO, sheets: Mapping[str, Iterable[Sequence[Any]]], hidden: Collection[str] = ()
) -> None:
    """Write an .xlsx file in which text stays text, even if it looks like a formula."""
    import xlsxwriter  # slow to import, and most commands write no workbook

    # The book is built in memory, so that a full disk raises a plain OSError in the last write.
    book = xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True})
    styles = {kind: book.add_format({"num_format": code}) for kind, code in TIME_FORMATS.items()}
    for name, rows in sheets.items():
        sheet = book.add_worksheet(name)
        if name in hidden:
            sheet.hide()
        for row, cells in enumerate(rows):
            if row >= MOST_ROWS:
                raise ValueError(f"a sheet holds at most {MOST_ROWS:,} rows; write CSV or Parquet")
            for column, value in enumerate(cells):
                if isinstance(value, CellError):
                    sheet.write_formula(row, column, f"={value.value}", None, value.value)
                elif not isinstance(value, str):
                    sheet.write(row, column, value, styles.get(type(value)))
                elif value:
                    sheet.write_string(row, column, value)
    next((sheet for sheet in book.worksheets() if sheet.name not in hidden), sheet).activate()
    book.close()
    file.write(buffer.getbuffer())
