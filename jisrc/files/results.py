"""Write rows of results as they come, in the format that the file's extension names."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from jisrc.core.atomic import replacing
from jisrc.features.spelling.cells import number
from jisrc.files.workbooks import write_workbook

FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", "")
# A spreadsheet would run text that matches this as a formula.
FORMULA = re.compile(r"[-+=@].*[\w(]", re.DOTALL)

Rows = Iterable[Sequence[Any]]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(FORMATS[:-1])}")


def write_results(path: Path, header: Sequence[str], rows: Rows) -> None:
    kind = path.suffix.lower()
    with replacing(path) as file:
        if kind == ".xlsx":
            write_workbook(file, {"results": itertools.chain([header], rows)})
        elif kind == ".parquet":
            write_parquet(file, header, rows)
        else:
            write_delimited(file, header, rows, "\t" if kind == ".tsv" else ",")


def write_delimited(
    file: BinaryIO, header: Sequence[str], rows: Rows, separator: str = ","
) -> None:
    """Write CSV or TSV, with an apostrophe before text that a spreadsheet would run."""

    def guarded(cell: Any) -> Any:
        dangerous = isinstance(cell, str) and FORMULA.match(cell) and number(cell) is None
        return f"'{cell}" if dangerous else cell

    # Nothing is written until there is a first result, so that bad input leaves no bare header.
    rows, line = iter(rows), io.StringIO()
    writer = csv.writer(line, delimiter=separator)
    for row in itertools.chain([header], list(itertools.islice(rows, 1)), rows):
        writer.writerow(map(guarded, row))
        # The writer quotes a carriage return only if lines end in one, so it is cut off here.
        file.write(line.getvalue()[:-2].encode() + b"\n")
        line.truncate(line.seek(0))


def write_parquet(file: BinaryIO, header: Sequence[str], rows: Rows) -> None:
    """Write the rows in blocks, so that they need not all be in memory."""
    import pyarrow as pa  # slow to import, and most commands write no Parquet
    from pyarrow import parquet

    rows = iter(rows)
    blocks = iter(lambda: list(itertools.islice(rows, 2**16)), [])
    tables = (pa.table(list(zip(*block, strict=True)), list(header)) for block in blocks)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
