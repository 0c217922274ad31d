"""Write values into one sheet of an .xlsx file, and copy all else.

A workbook that is loaded and saved loses its charts and its formulas' values, so the XML is edited.
"""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from lxml import etree
from openpyxl.worksheet.cell_range import CellRange

from jisrc.features.spelling.cells import counted
from jisrc.files.formulas import drop_stale_results
from jisrc.files.number_formats import NumberFormats
from jisrc.files.packages import Package, cell_name, numbered

Changes = Iterable[tuple[int, dict[int, Any]]]
# The schema puts the settings for calculation after these parts of a workbook.
BEFORE_SETTINGS = ["{*}sheets", "{*}functionGroups", "{*}externalReferences", "{*}definedNames"]
# This matches a character that XML cannot hold, and the start of text that looks like its escape.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_cells(path: Path, title: str, changes: Changes, file: IO[bytes]) -> None:
    """Copy the workbook to `file`, with new values in the sheet `title`.

    `changes` has row numbers from 1, each with that row's new values by column position from 0.
    """
    package = Package(path)
    filled = fill_sheet(package, title, changes)
    if stale := drop_stale_results(package, title, filled):
        warnings.warn(
            f"The filled cells affect {counted('formula', stale)}, which will have no value "
            "until a spreadsheet program opens the file and saves it.",
            stacklevel=1,
        )
    book = package.edit(package.book)
    if (settings := book.find("{*}calcPr")) is None:
        settings = etree.Element(book.tag.removesuffix("workbook") + "calcPr")
        list(book.iterchildren(*BEFORE_SETTINGS))[-1].addnext(settings)
    settings.set("fullCalcOnLoad", "1")
    package.save(file)


def fill_sheet(package: Package, title: str, changes: Changes) -> list[tuple[int, int]]:
    """Write the values into a sheet's XML, and return each written cell's row and column from 1.

    A new cell takes the style of its row or else of its column. A formula is never overwritten.
    """
    path, sheet = package.path, package.edit(package.sheets[title])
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
    filled, formats = [], NumberFormats(package, rows.values())
    for number, values in changes:
        row = rows.setdefault(number, etree.Element(f"{prefix}row", r=str(number)))
        cells = numbered(row)
        for index, value in values.items():
            name, old = cell_name(number, column := index + 1), cells.get(column)
            if (number, column) in merged:
                raise ValueError(f"{path}: {name} is in a merged cell; unmerge it")
            if (number, column) in in_arrays or (old is not None and old.findall("{*}f")):
                formulas.append(name)
                continue
            style = row.get("s", styles.get(column)) if old is None else old.get("s")
            cells[column] = new_cell(prefix, name, formats.stored(value))
            cells[column].set("s", formats.style(style or "0", column, value))
            filled.append((number, column))
        row[:] = [cells[column] for column in sorted(cells)]
        row.attrib.pop("spans", None)
    data[:] = [rows[number] for number in sorted(rows)]
    if formulas:
        kept = counted("cell", formulas)
        warnings.warn(f"A formula stands in {kept}, which will not be changed.", stacklevel=1)
    return filled


def new_cell(prefix: str, name: str, value: str | float) -> Any:
    """The XML of a cell. Text goes into the cell itself, where it is never taken for a formula."""
    cell = etree.Element(f"{prefix}c", r=name)
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        content = etree.SubElement(etree.SubElement(cell, f"{prefix}is"), f"{prefix}t")
        content.text = NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        content.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        return cell
    if isinstance(value, bool):
        cell.set("t", "b")
    etree.SubElement(cell, f"{prefix}v").text = repr(int(value) if cell.get("t") else value)
    return cell
