"""Make a table's file, open it as the commands do, and save it with new cells."""

import numpy as np
import openpyxl
import pandas as pd

from jisrc.files.columns import Choices
from jisrc.files.formats import open_table
from jisrc.files.source import Fitted
from jisrc.files.table import Clues
from jisrc.files.tables import NewTable
from jisrc.files.training import TrainingTable


def open_source(path, training=None, notes=None, **choices):
    """The source and its rows: for training, or for a model that was fitted to `training`."""
    tell = ([] if notes is None else notes).append
    if training:
        source = NewTable(path, Fitted(training.layout, training.schema), Choices(**choices), tell)
        return source, [*source.batches()][0]  # noqa: RUF015 (the remarks come after the last)
    source = TrainingTable(path, Choices(**choices), tell)
    batch = source.read_all(lambda _: None)
    for remark in source.survey.remarks:
        tell(remark)
    return source, batch


def opened(path, content=None, **clues):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_table(path, Clues(**clues))


def cells_of(table):
    return [row for chunk in table.chunks() for row in chunk.cells.to_numpy().tolist()]


def saved(table, fills, name=None):
    """Save the table with `fills`, which go by the positions of row and column among the data."""

    def patches():
        start = 0
        for cells, _ in table.chunks():
            new = np.full(cells.shape, None)
            for (row, column), value in fills.items():
                if start <= row < start + len(cells):
                    new[row - start, column] = value
            start += len(cells)
            yield pd.DataFrame(new, cells.index, dtype=object)

    table.save(out := table.path.with_name(name or f"out_{table.path.name}"), patches())
    return out


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
    book.save(path)
    return path
