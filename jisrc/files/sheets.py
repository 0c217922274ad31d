"""Write numbers into one sheet of an .xlsx file, and copy all else.

A workbook that is loaded and saved loses its charts and its formulas' values, so the XML is edited.
"""

import posixpath
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from lxml import etree
from openpyxl.formula.translate import Translator
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

Changes = Iterable[tuple[int, dict[int, float]]]


class Package:
    """The zip file's parts. One that has been parsed is written from its tree."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.trees = archive, dict[str, Any]()

    def __getitem__(self, name: str) -> Any:
        if name not in self.trees:
            self.trees[name] = etree.fromstring(self.archive.read(name))
        return self.trees[name]

    def links(self, name: str) -> Iterator[tuple[Any, str]]:
        """Each relationship of a part, and the part that it leads to."""
        folder, file = posixpath.split(name)
        for link in self[posixpath.join(folder, "_rels", f"{file}.rels")].findall("{*}*"):
            yield link, posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")

    def drop(self, link: Any, name: str) -> None:
        for element in [link, *self["[Content_Types].xml"].findall(f"*[@PartName='/{name}']")]:
            element.getparent().remove(element)
        self.trees[name] = None

    def save(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy:
            for name in self.archive.namelist():
                if name not in self.trees:
                    with self.archive.open(name) as old, copy.open(name, "w") as new:
                        shutil.copyfileobj(old, new)
                elif (tree := self.trees[name]) is not None:
                    copy.writestr(name, etree.tostring(tree, encoding="UTF-8", standalone=True))


def write_numbers(path: Path, title: str, changes: Changes, file: IO[bytes]) -> None:
    """`changes` has row numbers from 1, each with its new values by column from 0."""
    with zipfile.ZipFile(path) as archive:
        package = Package(archive)
        book = next(to for link, to in package.links("") if link.get("Type").endswith("Document"))
        entry = next(one for one in package[book].iter("{*}sheet") if one.get("name") == title)
        identifier = entry.xpath("string(@*[local-name()='id'])")
        for link, part in package.links(book):
            if link.get("Id") == identifier:
                fill_sheet(package[part], changes, path)
            elif link.get("Type").endswith("calcChain"):
                # It may list a formula that is now a number, and a spreadsheet program rebuilds it.
                package.drop(link, part)
        for settings in package[book].iter("{*}calcPr"):
            settings.set("fullCalcOnLoad", "1")
        package.save(file)


def fill_sheet(sheet: Any, changes: Changes, path: Path) -> None:
    data = sheet.find("{*}sheetData")
    prefix, rows = data.tag.removesuffix("sheetData"), numbered(data)
    blocks = [CellRange(block.get("ref")) for block in sheet.iterfind(".//{*}mergeCell")]
    hidden = {place for block in blocks for place in list(block.cells)[1:]}
    arrays = [one for one in data.iterfind(".//{*}f[@t='array']") if ":" in one.get("ref")]
    tied = hidden.union(*(CellRange(formula.get("ref")).cells for formula in arrays))
    unshare_formulas(data)
    for number, values in changes:
        row = rows.setdefault(number, etree.Element(f"{prefix}row", r=str(number)))
        cells = numbered(row)
        for column, value in values.items():
            name = f"{get_column_letter(column + 1)}{number}"
            if (number, column + 1) in tied:
                raise ValueError(f"{path}: {name} is in a merged cell or an array; split that")
            style = cells[column + 1].get("s", "0") if column + 1 in cells else "0"
            cells[column + 1] = cell = etree.Element(f"{prefix}c", r=name, s=style)
            etree.SubElement(cell, f"{prefix}v").text = repr(value)
        row[:] = [cells[column] for column in sorted(cells)]
        row.attrib.pop("spans", None)
    data[:] = [rows[number] for number in sorted(rows)]


def numbered(parent: Any) -> dict[int, Any]:
    """Rows by their numbers, or cells by their columns. One that has none follows the last."""
    found, place = {}, 0
    for child in parent.iterchildren("{*}row", "{*}c"):
        name = child.get("r", str(place + 1))
        place = int(name) if name.isdigit() else coordinate_to_tuple(name)[1]
        found[place] = child
    return found


def unshare_formulas(data: Any) -> None:
    """Give each cell its own formula, as the one that holds it for others may be filled."""
    sources: dict[str, Translator] = {}
    for formula in data.findall(".//{*}f[@t='shared']"):
        name, index = formula.getparent().get("r"), formula.get("si")
        if formula.text:
            sources[index] = Translator(f"={formula.text}", name)
        formula.text = sources[index].translate_formula(name)[1:]
        for key in "t", "si", "ref":
            formula.attrib.pop(key, None)
