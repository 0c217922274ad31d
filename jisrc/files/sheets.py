"""Write numbers into one sheet of an .xlsx file, and copy all else.

A workbook that is loaded and saved loses its charts and its formulas' values, so the XML is edited.
"""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from lxml import etree
from openpyxl.worksheet.cell_range import CellRange

from jisrc.features.spelling.cells import counted
from jisrc.files.formulas import drop_stale_results
from jisrc.files.packages import Package, cell_name, numbered

Changes = Iterable[tuple[int, dict[int, float]]]
# The schema puts the settings for calculation after these parts of a workbook.
BEFORE_SETTINGS = ["{*}sheets", "{*}functionGroups", "{*}externalReferences", "{*}definedNames"]


def write_numbers(path: Path, title: str, changes: Changes, file: IO[bytes]) -> None:
    """Copy the workbook to `file`, with new numbers in the sheet `title`.

    `changes` has row numbers from 1, each with that row's new values by column position from 0.
    """
    package = Package(path)
    filled = fill_sheet(package.edit(package.sheets[title]), changes, path)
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


def fill_sheet(sheet: Any, changes: Changes, path: Path) -> list[tuple[int, int]]:
    """Write the values into a sheet's XML, and return each written cell's row and column from 1.

    A new cell takes the style of its row or else of its column. A formula is never overwritten.
    """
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
    filled = []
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
            cells[column] = etree.Element(f"{prefix}c", r=name, s=style or "0")
            etree.SubElement(cells[column], f"{prefix}v").text = repr(value)
            filled.append((number, column))
        row[:] = [cells[column] for column in sorted(cells)]
        row.attrib.pop("spans", None)
    data[:] = [rows[number] for number in sorted(rows)]
    if formulas:
        holes = counted("hole", formulas)
        warnings.warn(f"A formula stands in {holes}, which will not be filled.", stacklevel=1)
    return filled
