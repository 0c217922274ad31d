"""Excel workbooks."""

import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from jisrc.core.atomic import replacing
from jisrc.files.cells import key
from jisrc.files.grids import Grid, Row, changes
from jisrc.files.table import Clues, Patch, check_bytes, unreadable

MOST_ROWS = 2**20
TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class Workbook(Grid):
    """The named sheet, or the first with a table, and by preference with a wanted column.

    Hidden sheets come after all visible ones.
    """

    def __init__(self, path: Path, clues: Clues) -> None:
        self.path, self.zipped = path, zipfile.is_zipfile(path)
        self.outputs = (".xlsm" if path.suffix.lower() == ".xlsm" else ".xlsx",)
        self.remarks: dict[str, list[str]] = {}
        try:
            check_bytes(path, unpacked_size(path))
            # From a path the reader goes by the extension, but many an .xls is a renamed .xlsx.
            content = io.BytesIO(path.read_bytes()) if self.zipped else path
            self.book = CalamineWorkbook.from_object(content)
            self.hidden = [
                sheet.name
                for sheet in self.book.sheets_metadata
                if sheet.visible != SheetVisibleEnum.Visible
            ]
            found = self.find_sheet(clues)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise unreadable(path, "a workbook", error) from None
        for sheet in [self.sheet] if found else self.remarks:
            for remark in self.remarks[sheet]:
                warnings.warn(f"{path}, sheet {sheet!r}: {remark}", stacklevel=1)
        if not found:
            raise ValueError(f"{path} has no sheet with rows of numbers")

    def find_sheet(self, clues: Clues) -> bool:
        sheet, every = clues.sheet, self.book.sheet_names
        names = [name for name in every if sheet is None or key(name) == key(sheet)]
        if not names:
            raise ValueError(f"{self.path} has no sheet {sheet!r}, only {every}")
        keys, tables = set(map(key, clues.names)), []
        for name in sorted(names, key=self.hidden.__contains__):
            if self.turn_to(name, clues):
                tables.append(name)
                several = len(list(itertools.islice(self.data_rows(), 2))) > 1
                if keys & set(map(key, self.names)) if keys else several:
                    return True
        return bool(tables) and self.turn_to(tables[0], clues)

    def turn_to(self, sheet: str, clues: Clues) -> bool:
        """Read a sheet, and note the cells that count as missing though they are not empty."""
        self.sheet, self.cells, self.remarks[sheet] = sheet, self.read(sheet), []
        errors = []
        for row in self.cells:
            for column in [at for at, cell in enumerate(row) if isinstance(cell, CellError)]:
                errors.append(row[column].value)
                row[column] = ""
        if errors := [error for error in errors if error != "#N/A"]:
            self.remarks[sheet].append(
                f"{len(errors):,} cells with an error, such as {errors[0]}, count as missing."
            )
        if self.zipped:
            from jisrc.files.packages import Package  # slow to import

            with Package(self.path) as package:
                self.remarks[sheet] += package.uncalculated(sheet)
                for number, columns in package.totals(sheet):
                    for cells in self.cells[number - 1 : number]:
                        cells[columns] = [""] * len(cells[columns])
        return self.find_header(clues)

    def read(self, sheet: str) -> list[list]:
        return self.book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False, preserve_errors=True
        )

    def rows(self) -> Iterator[tuple[Row, float]]:
        for number, cells in enumerate(self.cells, 1):
            yield Row(number, cells), number / len(self.cells)

    def rewrite(self, out: Path, patches: Iterable[Patch]) -> None:
        from jisrc.files.sheets import write_numbers  # slow to import, and only writing needs it

        with replacing(out) as file:
            if self.zipped:
                return write_numbers(self.path, self.sheet, changes(patches), file)
            sheets = {name: self.read(name) for name in self.book.sheet_names}
            for row, values in changes(patches):
                for column, value in values.items():
                    sheets[self.sheet][row - 1][column] = value
            write_workbook(file, sheets, self.hidden)
        warnings.warn(
            f"Any formulas in {self.path} are written as the values that they had before the "
            "holes were filled. To keep them, save it as .xlsx first.",
            stacklevel=1,
        )


def unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def write_workbook(
    file: BinaryIO, sheets: Mapping[str, Iterable[Sequence[Any]]], hidden: Collection[str] = ()
) -> None:
    """Write an .xlsx file in which text stays text, even if it looks like a formula."""
    import xlsxwriter  # slow to import, and most commands write no workbook

    # Built in memory, so that a full disk is met in one plain write and not in temporary files.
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
