"""The XML parts of an .xlsx file, which show the formulas and tables that calamine does not."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from jisrc.features.spelling.cells import counted
from jisrc.files.table import unreadable

FORMULA_TAG = re.compile(rb"[<:]f[\s/>]")


class Package:
    """An .xlsx file as a zip file of XML parts. `package[name]` is a part's parsed tree.

    Parts go by their `comparable` names, since links may differ from them in case and in slashes.

    Attributes:
        book: The name of the workbook's own part.
        sheets: The name of each sheet's part, by the sheet's title.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.archive = path, zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        self.members = {comparable(name): name for name in self.archive.namelist()}
        self.trees, self.edited = dict[str, Any](), set[str]()
        self.book = next(iter(self.links("", "officeDocument").values()), "xl/workbook.xml")
        parts = self.links(self.book)
        self.sheets = {
            sheet.get("name"): parts.get(sheet.xpath("string(@*[local-name()='id'])"), "")
            for sheet in self[self.book].iterfind("{*}sheets/{*}sheet")
        }

    def __getitem__(self, name: str) -> Any:
        if name not in self.trees:
            try:
                self.trees[name] = etree.fromstring(self.read(name))
            except etree.XMLSyntaxError as error:
                raise unreadable(self.path, "a workbook", f"{name}: {error.msg}") from None
        return self.trees[name]

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise unreadable(self.path, "a workbook", f"it lacks the part {name}")
        return self.archive.read(self.members[name])

    def edit(self, name: str) -> Any:
        """A part's tree, for the caller to change. `save` writes the part from that tree."""
        self.edited.add(name)
        return self[name]

    def links(self, name: str, kind: str = "") -> dict[str, str]:
        """The names of the parts that a part links to, of one `kind` or of all, by link ID."""
        folder, file = posixpath.split(name)
        if (links := posixpath.join(folder, "_rels", f"{file}.rels")) not in self.members:
            return {}
        return {
            link.get("Id"): comparable(link.get("Target"), folder)
            for link in self[links].iterfind("{*}Relationship")
            if not kind or link.get("Type").endswith(f"/{kind}")
        }

    def tables(self, title: str) -> list[Any]:
        """The ranges of a sheet that are formatted as tables."""
        return [self[name] for name in self.links(self.sheets[title], "table").values()]

    def totals(self, title: str) -> Iterator[tuple[int, slice]]:
        """Yield each table's row of totals, as its number from 1 and its columns from 0."""
        for table in self.tables(title):
            if table.get("totalsRowCount", "0") != "0":
                (_, left), (row, right) = map(coordinates, table.get("ref").split(":"))
                yield row, slice(left - 1, right)

    def formulas(self, title: str) -> dict[tuple[int, int], Any]:
        """The cells that hold a formula, by row and column. A sheet with none is not parsed."""
        if not FORMULA_TAG.search(self.read(self.sheets[title])):
            return {}
        return {
            (number, column): cell
            for number, row in numbered(self[self.sheets[title]].find("{*}sheetData")).items()
            if row.find("{*}c/{*}f") is not None
            for column, cell in numbered(row).items()
            if cell.find("{*}f") is not None
        }

    def uncalculated(self, title: str) -> list[str]:
        """Remarks on formulas that no spreadsheet program has calculated."""
        remedy = "Open the file in a spreadsheet program and save it, which calculates them."
        cells = self.formulas(title)
        if blank := [cell_name(*place) for place, cell in cells.items() if not has_result(cell)]:
            formulas = counted("formula", blank)
            return [f"no value is stored for {formulas}, which jisrc reads as missing. {remedy}"]
        # Libraries that write formulas store 0 for each, and ask for a calculation on opening.
        asked = self[self.book].find("{*}calcPr[@fullCalcOnLoad]") is not None
        if asked and {cell.findtext("{*}v") for cell in cells.values()} == {"0"}:
            formulas = counted("formula", [cell_name(*place) for place in cells])
            return [f"every formula reads as 0, so {formulas} may be uncalculated. {remedy}"]
        return []

    def save(self, file: IO[bytes]) -> None:
        """Write the edited parts from their trees, and copy the others."""
        with zipfile.ZipFile(file, "w") as copy:
            for name, member in self.members.items():
                entry, content = zipfile.ZipInfo(member.replace("\\", "/")), self.read(name)
                if name in self.edited:
                    content = etree.tostring(self[name], encoding="UTF-8", standalone=True)
                copy.writestr(entry, content, zipfile.ZIP_DEFLATED)


def comparable(name: str, folder: str = "") -> str:
    """A part's name from the package's root, in the one spelling by which names are matched."""
    name = unquote(name).replace("\\", "/").lower()
    return posixpath.normpath(posixpath.join(folder, name)).lstrip("/")


def has_result(cell: Any) -> bool:
    """Whether a formula has a stored value. An empty one counts if the formula gives text."""
    value = cell.findtext("{*}v")
    return bool(value) or (value is not None and cell.get("t") == "str")


def numbered(parent: Any) -> dict[int, Any]:
    """A sheet's rows by their numbers, or a row's cells by their columns, counted from 1.

    An element that does not state its position follows the one before it.
    """
    found, place = {}, 0
    for child in () if parent is None else parent.iterchildren("{*}row", "{*}c"):
        name = child.get("r", str(place + 1))
        place = int(name) if name.isdigit() else coordinates(name)[1]
        found[place] = child
    return found


def coordinates(name: str) -> tuple[int, int]:
    """The row and column, from 1, of a cell such as B5."""
    row, column = xl_cell_to_rowcol(name.upper())
    return row + 1, column + 1


def cell_name(row: int, column: int) -> str:
    return xl_rowcol_to_cell(row - 1, column - 1)
