"""A table of any format as a source of samples."""

import collections
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from jisrc.core.atomic import replacing
from jisrc.features.spelling.cells import has_dates, looks_numeric, number, spell, text
from jisrc.files.columns import ENDS, Choices, listed, matching_roles, training_roles
from jisrc.files.delimited import Delimited
from jisrc.files.grids import Grid
from jisrc.files.source import Batch, Layout, Source, Tell
from jisrc.files.table import Clues, Table
from jisrc.files.workbooks import Workbook


def open_table(path: Path, clues: Clues) -> Table:
    """Choose the reader by the extension. A file with an unknown extension is read as text.

    The readers that are slow to import are imported only when they are needed.
    """
    kind = path.suffix.lower()
    if kind in (".xlsx", ".xlsm", ".xls"):
        return Workbook(path, clues)
    if kind == ".parquet":
        from jisrc.files.parquet import Parquet

        return Parquet(path)
    if kind in (".npy", ".npz", ".mat"):
        from jisrc.files.arrays import Arrays

        return Arrays(path)
    return Delimited(path, clues)


class TableSource(Source):
    """A table that has the columns of a model's `layout`, or is for training if that is None."""

    def __init__(self, path: Path, layout: Layout | None, choices: Choices, tell: Tell) -> None:
        given = [choices.label, choices.identifier, choices.groups, *choices.ignore]
        names = [name for name in given if name and not looks_numeric(name) and name not in ENDS]
        if layout and layout.named:
            names += filter(None, [*layout.features, layout.label])
        widths = list(map(len, layout.orders())) if layout and not layout.named else []
        self.path, self.training, self.tell = path, layout is None, tell
        self.table = table = open_table(path, Clues(names, widths, choices.header, choices.sheet))
        if isinstance(table, Grid) and not table.named and choices.header is None:
            tell(f"{path} seems to have no header, so all rows are data; --header says otherwise.")
        if (head := next(table.chunks(), None)) is None:
            raise ValueError(f"{path} has no rows of data")
        if isinstance(table, Workbook) and len(table.book.sheet_names) > 1 and not choices.sheet:
            tell(f"Reading the sheet {table.sheet!r}; --sheet chooses another.")
        if layout is None:
            self.roles, self.layout = training_roles(table, head.cells, choices, tell)
        else:
            self.roles = matching_roles(table, head.cells, layout, choices, tell)
            self.layout = layout
        self.labelled, place = self.roles.label is not None, self.roles.identifier
        self.identifier = "row" if place is None else (table.named and table.names[place]) or "id"
        table.only_features = not self.training and len(self.roles.features) == len(table.names)

    def batches(self) -> Iterator[Batch]:
        return (batch for _, batch in self.read())

    def read(self) -> Iterator[tuple[pd.Index, Batch]]:
        """Yield each batch after the numbers that its rows have in the file."""
        roles, counter = self.roles, itertools.count(1)
        for cells, done in self.table.chunks():
            values = np.full((len(cells), len(roles.present)), np.nan)
            values[:, roles.present] = self.numbers(cells[roles.features])
            labels, identifiers, groups = (
                [""] * len(cells) if place is None else [text(cell) for cell in cells[place]]
                for place in (roles.label, roles.identifier, roles.groups)
            )
            if roles.identifier is None:
                identifiers = [str(next(counter)) for _ in identifiers]
            labels = ["" if label == "?" else label for label in labels]
            if self.training and self.labelled and "" in labels:
                where = f"{self.path}, row {cells.index[labels.index('')]}"
                raise ValueError(f"{where}: it has no label; give it one or remove it")
            holes, sizes = np.isnan(values).sum(axis=1), np.full(len(cells), values.shape[1])
            yield cells.index, Batch(values, identifiers, labels, groups, holes, sizes, done)

    def numbers(self, cells: pd.DataFrame) -> np.ndarray:
        """The cells as floats, with NaN where they are missing. Text and infinity are refused."""
        if all(kind.kind in "biuf" for kind in set(cells.dtypes)):
            values = cells.to_numpy(float)
        else:
            found = [number(cell, self.table.comma) for cell in cells.to_numpy(object).flat]
            if None in found:
                self.refuse_text(cells, np.reshape([one is None for one in found], cells.shape))
            values = np.array(found, float).reshape(cells.shape)
        if np.isinf(values).any():
            where = self.locate(cells, np.isinf(values))
            raise ValueError(f"{where} is infinite; empty the cell if it is missing")
        return values

    def locate(self, cells: pd.DataFrame, flags: np.ndarray) -> str:
        """The file, row, column and content of the first flagged cell, for a message."""
        row, column = np.argwhere(flags)[0]
        name, cell = self.table.names[cells.columns[column]], text(cells.iat[row, column])
        return f"{self.path}, row {cells.index[row]}, column {name!r}: {cell[:40]!r}"

    def by_content(self, cells: pd.DataFrame) -> dict[str, str]:
        """The names of these non-numeric columns, listed under "text" or "dates or times"."""
        names = collections.defaultdict(list)
        for place, column in cells.items():
            names["dates or times" if has_dates(column) else "text"].append(self.table.names[place])
        return {content: listed(found) for content, found in names.items()}

    def refuse_text(self, cells: pd.DataFrame, flags: np.ndarray) -> NoReturn:
        """Name the columns that have no number at all, or else the first of the flagged cells."""
        suspects = cells.columns[flags.any(axis=0)]
        wordy = [place for place in suspects if not any(map(looks_numeric, cells[place]))]
        if wordy and self.training:
            found = " and ".join(map(" in ".join, self.by_content(cells[wordy]).items()))
            raise ValueError(
                f"{self.path} has {found}, but features must be numbers; "
                "name such a column with --label, --id or --ignore, or code it as numbers"
            )
        row, column = np.argwhere(flags)[0]
        remedy = "correct it, or empty the cell if it is missing"
        if looks_numeric(cells.iat[row, column]):
            example = spell(-1234.5, self.table.comma)
            remedy = f"write it like {example}, with no mark between thousands"
        elif len(cells.columns) > 1 and flags[row].mean() > 0.5:
            remedy = "if the row holds units or headings, remove it"
        raise ValueError(f"{self.locate(cells, flags)} is not a number; {remedy}")

    def read_all(self, progress: Callable[[float], None]) -> Batch:
        """Read all samples for training, and leave out the features that have no value."""
        batch = super().read_all(progress)
        if not (known := ~np.isnan(batch.values).all(axis=0)).all() and known.any():
            names = np.array(self.layout.features)
            self.tell(f"{listed(names[~known].tolist())}: no values, so left out.")
            self.layout.features[:] = names[known].tolist()
            holes, sizes = batch.holes - np.sum(~known), batch.sizes - np.sum(~known)
            batch = batch._replace(values=batch.values[:, known], holes=holes, sizes=sizes)
        spellings = collections.defaultdict(list)
        for label in dict.fromkeys(batch.labels):
            spellings[label.casefold()].append(label)
        if alike := [label for labels in spellings.values() if len(labels) > 1 for label in labels]:
            self.tell(
                f"The labels {listed(alike)} differ only in letter case, and stay separate classes."
            )
        return batch._replace(groups=self.regroup(batch.groups))

    def regroup(self, groups: list[str]) -> list[str]:
        """If all names of groups differ, as 309_1 and 309_2 do, cut off their last parts."""
        if self.roles.groups is None or len(set(groups)) < len(groups):
            return groups
        stems = [re.sub(r"(?<=.)[-_. /][^-_. /]*$", "", group) for group in groups]
        if not 1 < len(set(stems)) < len(groups):
            self.tell("No two rows have the same group, so --groups changes nothing.")
            return groups
        self.tell(
            f"{len(set(stems))} groups, from names such as {groups[0]!r} cut to {stems[0]!r}."
        )
        return stems

    def for_filling(self) -> None:
        """Prepare to fill the table from itself, which needs no labels.

        A column stops being a feature if over a quarter of its first values are not numbers.
        """

        def is_wordy(column: pd.Series) -> bool:
            others = [cell for cell in column if not looks_numeric(cell)]
            words = sum(number(cell, self.table.comma) is None for cell in others)
            return 3 * words > len(column) - len(others)

        cells = next(self.table.chunks()).cells
        wordy = [place for place in self.roles.features if is_wordy(cells[place])]
        for content, names in self.by_content(cells[wordy]).items():
            manner = "as it is" if content == "text" else "as they are"
            self.tell(f"{names}: {content}, left {manner}.")
        if not (features := [place for place in self.roles.features if place not in wordy]):
            raise ValueError(f"{self.path} has no column of numbers")
        self.roles = self.roles._replace(features=features, present=[True] * len(features))
        self.labelled, self.table.only_features = False, len(features) == len(self.table.names)

    def check_output(self, out: Path) -> None:
        if out.suffix.lower() not in self.table.outputs:
            raise ValueError(
                f"--out keeps the layout of {self.path}, so it must end in {self.table.outputs[-1]}"
            )

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        self.check_output(out)

        def patch(rows: pd.Index, batch: Batch) -> pd.DataFrame:
            new = np.where(np.isnan(batch.values), fill(batch), np.nan)
            return pd.DataFrame(new[:, self.roles.present], rows, self.roles.features)

        with replacing(out) as file:
            self.table.rewrite(file, itertools.starmap(patch, self.read()))
