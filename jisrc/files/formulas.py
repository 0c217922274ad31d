"""Remove the stored results of the formulas that depend on changed cells.

LibreOffice shows a stored result without calculating it again, and pandas and jisrc cannot
calculate. So a result that may have changed must go, and every other one must stay.
"""

import bisect
import collections
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.utils import range_boundaries

from jisrc.files.packages import Package, cell_name, numbered

LAST_ROW, LAST_COLUMN = 2**20, 2**14
# This matches the functions whose cells are known only when they run: INDIRECT, OFFSET, and any
# function at the end of a range, as in A2:INDEX(...).
COMPUTED_RANGE = re.compile(r"(?i)(INDIRECT|OFFSET)\(|.*:")
# One of these is raised if a formula's text does not show which cells it reads.
UNTRACEABLE = (IndexError, RecursionError, TokenizerError, TranslatorError, ValueError)


class Area(NamedTuple):
    """A rectangle of cells, with both ends included. The sheet's title is in lower case."""

    sheet: str
    columns: range
    top: int
    bottom: int


class Formula(NamedTuple):
    """A formula, in the cell at `place` on the sheet `title`.

    `reads` is None if it may read any cell. `writes` is its own cell, or an array formula's range.
    """

    title: str
    place: tuple[int, int]
    reads: list[Area] | None
    writes: Area


class Changed:
    """The changed cells of all sheets, as sorted rows for each column."""

    def __init__(self) -> None:
        self.rows = collections.defaultdict[str, dict[int, list[int]]](dict)

    def add(self, sheet: str, places: Iterable[tuple[int, int]]) -> None:
        for row, column in places:
            bisect.insort(self.rows[sheet].setdefault(column, []), row)

    def touches(self, area: Area) -> bool:
        columns = self.rows[area.sheet]
        return any(
            bisect.bisect_left(rows, area.top) < bisect.bisect_right(rows, area.bottom)
            for column in min(columns, area.columns, key=len)
            if column in area.columns and (rows := columns.get(column))
        )


def drop_stale_results(package: Package, title: str, filled: list[tuple[int, int]]) -> list[str]:
    """Remove the results that depend on a sheet's `filled` cells, directly or through others.

    Returns the addresses of their formulas, such as "data!C2".
    """
    changed, stale = Changed(), list[Formula]()
    changed.add(title.lower(), filled)
    pending = list(References(package).formulas()) if filled else []
    while True:
        count, fresh = len(stale), []
        for formula in pending:
            if formula.reads is None or any(map(changed.touches, formula.reads)):
                changed.add(formula.writes.sheet, places_in(formula.writes))
                stale.append(formula)
            else:
                fresh.append(formula)
        if len(stale) == count:
            break
        # Reversing the order on each pass follows a chain of formulas quickly in either direction.
        pending = fresh[::-1]
    for sheet in {formula.title for formula in stale}:
        data = package.edit(package.sheets[sheet]).find("{*}sheetData")
        rows = {number: numbered(row) for number, row in numbered(data).items()}
        for formula in stale:
            for row, column in places_in(formula.writes) if formula.title == sheet else ():
                if (cell := rows.get(row, {}).get(column)) is not None:
                    cell.attrib.pop("t", None)
                    cell[:] = cell.findall("{*}f")
    return [f"{formula.title}!{cell_name(*formula.place)}" for formula in stale]


def places_in(area: Area) -> Iterator[tuple[int, int]]:
    return ((row, column) for row in range(area.top, area.bottom + 1) for column in area.columns)


def area_of(sheet: str, reference: str) -> Area:
    """The area of a reference such as B5, A1:C9, A:C or 2:3."""
    left, top, right, bottom = range_boundaries(reference)
    columns = sorted([left or 1, right or LAST_COLUMN])
    top, bottom = sorted([top or 1, bottom or LAST_ROW])
    return Area(sheet.lower(), range(columns[0], columns[1] + 1), top, bottom)


class References:
    """Finds the cells that formulas read: directly, by a defined name or by a table's name."""

    def __init__(self, package: Package) -> None:
        self.package, self.names = package, collections.defaultdict[str, list[str]](list)
        self.titles = {title.lower() for title in package.sheets}
        for name in package[package.book].iterfind("{*}definedNames/{*}definedName"):
            self.names[name.get("name").lower()].append(name.text or "")
        self.tables = {
            table.get("displayName").lower(): area_of(title, table.get("ref"))
            for title in package.sheets
            for table in package.tables(title)
        }

    def formulas(self) -> Iterator[Formula]:
        for title in self.package.sheets:
            shared: dict[str, Any] = {}
            for (row, column), cell in self.package.formulas(title).items():
                formula = cell.find("{*}f")
                text, top, left = formula.text, row, column
                if formula.get("t") == "shared":
                    # Only the first of the cells that share a formula has its text.
                    text, top, left = shared.setdefault(formula.get("si"), (text, row, column))
                try:
                    moved = (
                        Translator.translate_range(operand, row - top, column - left)
                        for operand in operands(text)
                    )
                    reads = [area for one in moved for area in self.areas(one, title, row)]
                except UNTRACEABLE:
                    reads = None
                spread = formula.get("t") in ("array", "dataTable") and formula.get("ref")
                writes = area_of(title, spread or cell_name(row, column))
                yield Formula(title, (row, column), reads, writes)

    def areas(self, operand: str, title: str, row: int) -> list[Area]:
        """The areas that an operand covers, for a formula in this `row` of the sheet `title`."""
        if table := self.tables.get(operand.partition("[")[0].lower()):
            return [table._replace(top=row, bottom=row) if "#This Row" in operand else table]
        sheet, _, reference = operand.rpartition("!")
        sheet = sheet.removeprefix("'").removesuffix("'").replace("''", "'") or title
        if sheet.startswith("[") or reference.startswith("_xlpm."):
            return []  # It lies in another workbook, or is a variable of the formula itself.
        if texts := self.names.get(reference.lower()):
            parts = [part for text in texts for part in operands(text)]
            # A name that is not anchored by dollar signs moves with the cell that uses it.
            if any(re.search(r"[!:]\w|\$[A-Z]+\d", part) for part in parts):
                raise ValueError(f"{operand} is a relative name")
            return [area for part in parts for area in self.areas(part, title, row)]
        if sheet.lower() not in self.titles or not re.search(r"[\d:]", reference):
            raise ValueError(f"{operand} is not a known name or range")
        return [area_of(sheet, reference)]


def operands(text: str | None) -> list[str]:
    """The references and names in a formula."""
    tokens = Tokenizer(f"={text or ''}").items
    functions = [token.value for token in tokens if token.type == Token.FUNC]
    if not text or any(map(COMPUTED_RANGE.match, functions)):
        raise ValueError("the formula's cells are known only when it runs")
    return [token.value for token in tokens if token.subtype == Token.RANGE]
