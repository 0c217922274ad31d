"""Excel workbooks."""

import itertools
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from jisrc.core.atomic import replacing
from jisrc.files.cells import key
from jisrc.files.grids import Grid, Row, changes
from jisrc.files.table import Clues, Patch, check_bytes, unreadable

MOST_ROWS = 2**20


class Workbook(Grid):
    """The named sheet, or the first with a table, and by preference with a wanted column."""

    def __init__(self, path: Path, clues: Clues) -> None:
        sheet = clues.sheet
        self.path, self.zipped = path, zipfile.is_zipfile(path)
        self.outputs = (".xlsm" if path.suffix.lower() == ".xlsm" else ".xlsx",)
        try:
            check_bytes(path, unpacked_size(path))
            self.book = CalamineWorkbook.from_path(path)
            names = [
                name for name in self.book.sheet_names if sheet is None or key(name) == key(sheet)
            ]
            if not names:
                raise ValueError(f"{path} has no sheet {sheet!r}, only {self.book.sheet_names}")
            keys, tables = set(map(key, clues.names)), []
            for name in names:
                if self.turn_to(name, clues):
                    tables.append(name)
                    several = len(list(itertools.islice(self.data_rows(), 2))) > 1
                    if keys & set(map(key, self.names)) if keys else several:
                        return
            if not tables:
                raise ValueError(f"{path} has no sheet with rows of numbers")
            self.turn_to(tables[0], clues)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise unreadable(path, "a workbook", error) from None

    def turn_to(self, sheet: str, clues: Clues) -> bool:
        self.sheet, self.cells = sheet, self.read(sheet)
        return self.find_header(clues)

    def read(self, sheet: str) -> list[list]:
        return self.book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False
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
            new_workbook(sheets).save(file)


def unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def new_workbook(sheets: Mapping[str, Iterable[Sequence[Any]]]) -> Any:
    """An openpyxl workbook in which text stays text, even if it looks like a formula."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for number, cells in enumerate(rows, 1):
            if number > MOST_ROWS:
                raise ValueError(f"a sheet holds at most {MOST_ROWS:,} rows; write CSV or Parquet")
            for column, value in enumerate(cells, 1):
                if not isinstance(value, str):
                    sheet.cell(number, column, value)
                elif value:
                    sheet.cell(
                        number, column, ILLEGAL_CHARACTERS_RE.sub("�", value)
                    ).data_type = "s"
    return book
