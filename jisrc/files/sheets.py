"""Write numbers into one sheet of an .xlsx file, and copy all else.

A workbook that is loaded and saved loses its charts and its formulas' values, so the XML is edited.
"""

import posixpath
import shutil
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from lxml import etree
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

    def save(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy:
            for name in self.archive.namelist():
                if name not in self.trees:
                    with self.archive.open(name) as old, copy.open(name, "w") as new:
                        shutil.copyfileobj(old, new)
                else:
                    copy.writestr(
                        name, etree.tostring(self[name], encoding="UTF-8", standalone=True)
                    )


def write_numbers(path: Path, title: str, changes: Changes, file: IO[bytes]) -> None:
    """`changes` has row numbers from 1, each with its new values by column from 0."""
    with zipfile.ZipFile(path) as archive:
        package = Package(archive)
        book = next(to for link, to in package.links("") if link.get("Type").endswith("Document"))
        entry = next(one for one in package[book].iter("{*}sheet") if one.get("name") == title)
        identifier = entry.xpath("string(@*[local-name()='id'])")
        part = next(to for link, to in package.links(book) if link.get("Id") == identifier)
        fill_sheet(package[part], changes, path)
        for settings in package[book].iter("{*}calcPr"):
            settings.set("fullCalcOnLoad", "1")
        package.save(file)


def fill_sheet(sheet: Any, changes: Changes, path: Path) -> None:
    data = sheet.find("{*}sheetData")
    prefix, rows = data.tag.removesuffix("sheetData"), numbered(data)
    blocks = [CellRange(block.get("ref")) for block in sheet.iterfind(".//{*}mergeCell")]
    merged = {place for block in blocks for place in list(block.cells)[1:]}
    spans = [CellRange(formula.get("ref")) for formula in data.iterfind(".//{*}f[@t='array']")]
    in_arrays, formulas = {place for span in spans for place in span.cells}, []
    styles = {
        column: group.get("style")
        for group in sheet.iterfind("{*}cols/{*}col[@style]")
        for column in range(int(group.get("min")), int(group.get("max")) + 1)
    }
    for number, values in changes:
        row = rows.setdefault(number, etree.Element(f"{prefix}row", r=str(number)))
        cells = numbered(row)
        for index, value in values.items():
            name, old = f"{get_column_letter(column := index + 1)}{number}", cells.get(column)
            if (number, column) in merged:
                raise ValueError(f"{path}: {name} is in a merged cell; unmerge it")
            if (number, column) in in_arrays or (old is not None and old.findall("{*}f")):
                formulas.append(name)
                continue
            style = row.get("s", styles.get(column)) if old is None else old.get("s")
            cells[column] = etree.Element(f"{prefix}c", r=name, s=style or "0")
            etree.SubElement(cells[column], f"{prefix}v").text = repr(value)
        row[:] = [cells[column] for column in sorted(cells)]
        row.attrib.pop("spans", None)
    data[:] = [rows[number] for number in sorted(rows)]
    if formulas:
        message = (
            f"{len(formulas):,} holes, such as {formulas[0]}, hold formulas and stay as they are."
        )
        warnings.warn(message, stacklevel=1)


def numbered(parent: Any) -> dict[int, Any]:
    """Rows by their numbers, or cells by their columns. One that has none follows the last."""
    found, place = {}, 0
    for child in parent.iterchildren("{*}row", "{*}c"):
        name = child.get("r", str(place + 1))
        place = int(name) if name.isdigit() else coordinate_to_tuple(name)[1]
        found[place] = child
    return found
