"""Write rows of results as they come, in the format that the file's extension names."""

import csv
import datetime
import io
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from jisrc.core.atomic import replacing
from jisrc.features.spelling.cells import number, spell, text
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.files.table import native
from jisrc.files.workbooks import as_cell, write_workbook

FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", "")
# A spreadsheet would run text that matches this as a formula.
FORMULA = re.compile(r"[-+=@].*[\w(]", re.DOTALL)

Rows = Iterable[Sequence[Any]]
# Arrow's name for each column's type, such as "string", "int64" or "double".
Types = Sequence[str] | None


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(FORMATS[:-1])}")


def write_results(path: Path, header: Sequence[str], rows: Rows, types: Types = None) -> None:
    """None is an empty cell. Parquet needs the columns' `types` unless the first rows show them."""
    kind = path.suffix.lower()
    with replacing(path) as file:
        if kind == ".xlsx":
            cells = (list(map(for_workbook, row)) for row in rows)
            write_workbook(file, {"results": itertools.chain([header], cells)})
        elif kind == ".parquet":
            write_parquet(file, header, rows, types)
        else:
            write_delimited(file, header, rows, "\t" if kind == ".tsv" else ",")


def as_text(cell: Any) -> str:
    """A cell of any format as text, in which a day has no time and text is left as it is."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, pd.Timestamp) and not cell.tz and cell == cell.normalize():
        cell = cell.date()
    if isinstance(cell, datetime.timedelta):
        cell = pd.Timedelta(cell)
    return spell(cell) if isinstance(cell, float) and cell == cell else text(cell)


def plain_number(cell: Any) -> Any:
    """A number for text that spells one as a spreadsheet would, which 007 and 1e5 do not."""
    value = number(cell) if isinstance(cell, str) and len(cell) < 16 else None
    if value is None or not math.isfinite(value):
        return cell
    return (
        value if spell(value) == (cell.rstrip("0").rstrip(".") if "." in cell else cell) else cell
    )


def for_workbook(cell: Any) -> Any:
    """The cell itself if a sheet can hold it, or else its text."""
    cell = native(cell)
    if isinstance(cell, int | float | Decimal):
        fits = abs(cell) < 2**53 if isinstance(cell, int) else math.isfinite(cell)
        return cell if fits else text(cell)
    timed = isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
    return as_cell(cell) if timed and not getattr(cell, "tzinfo", None) else as_text(cell)


def guarded(cell: Any) -> Any:
    """The cell, with an apostrophe before text that a spreadsheet would run."""
    dangerous = isinstance(cell, str) and FORMULA.match(cell) and not looks_numeric(cell)
    return f"'{cell}" if dangerous else cell


def write_delimited(
    file: BinaryIO, header: Sequence[str], rows: Rows, separator: str = ",", guard: bool = True
) -> None:
    """Write CSV or TSV. Only a copy of text that was in such a file may do without the `guard`."""
    # Nothing is written until there is a first result, so that bad input leaves no bare header.
    rows, line = iter(rows), io.StringIO()
    writer = csv.writer(line, delimiter=separator)
    for row in itertools.chain([header], list(itertools.islice(rows, 1)), rows):
        writer.writerow(map(guarded, row) if guard else row)
        # The writer quotes a carriage return only if lines end in one, so it is cut off here.
        file.write(line.getvalue()[:-2].encode() + b"\n")
        line.truncate(line.seek(0))


def write_parquet(file: BinaryIO, header: Sequence[str], rows: Rows, types: Types) -> None:
    """Write the rows in blocks, so that they need not all be in memory."""
    import pyarrow as pa  # slow to import, and most commands write no Parquet
    from pyarrow import parquet

    rows = iter(rows)
    blocks = iter(lambda: list(itertools.islice(rows, 2**16)), [])
    schema = types and pa.schema(zip(header, map(pa.type_for_alias, types), strict=True))
    naming = {"schema": schema} if schema else {"names": list(header)}
    tables = (pa.table(list(zip(*block, strict=True)), **naming) for block in blocks)
    first = next(tables, None) or pa.schema(schema or []).empty_table()
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
