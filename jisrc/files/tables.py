"""A table of any format as a source of samples."""

import collections
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from jisrc.files.cells import looks_numeric, number, spell, text
from jisrc.files.columns import ENDS, Choices, listed, matching_roles, training_roles
from jisrc.files.delimited import Delimited
from jisrc.files.grids import Grid
from jisrc.files.source import Batch, Layout, Source, Tell
from jisrc.files.table import Chunk, Clues, Patch, Table
from jisrc.files.workbooks import Workbook


def open_table(path: Path, clues: Clues) -> Table:
    """By extension; any other file is taken for text. Heavy readers are imported when needed."""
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
    """With a model's `layout` its columns are sought; without one, the table is for training."""

    def __init__(self, path: Path, layout: Layout | None, choices: Choices, tell: Tell) -> None:
        given = [choices.label, choices.identifier, choices.groups, *choices.ignore]
        names = [name for name in given if name and not looks_numeric(name) and name not in ENDS]
        names += (
            [*layout.features, *filter(None, [layout.label])] if layout and layout.named else []
        )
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
            self.roles, self.layout = (
                matching_roles(table, head.cells, layout, choices, tell),
                layout,
            )
        self.labelled, place = self.roles.label is not None, self.roles.identifier
        self.identifier = "row" if place is None else (table.named and table.names[place]) or "id"
        self.present = [
            index for index, place in enumerate(self.roles.features) if place is not None
        ]
        self.places = [place for place in self.roles.features if place is not None]
        table.only_features = not self.training and len(self.places) == len(table.names)

    def batches(self) -> Iterator[Batch]:
        return (batch for _, batch in self.read())

    def read(self) -> Iterator[tuple[Chunk, Batch]]:
        counter = itertools.count(1)
        for chunk in self.table.chunks():
            cells = chunk.cells
            values = np.full((len(cells), len(self.roles.features)), np.nan)
            values[:, self.present] = self.numbers(cells[self.places])
            labels, identifiers, groups = (
                [""] * len(cells) if place is None else [text(cell) for cell in cells[place]]
                for place in self.roles[1:]
            )
            if self.roles.identifier is None:
                identifiers = [str(next(counter)) for _ in identifiers]
            labels = ["" if label == "?" else label for label in labels]
            if self.training and self.labelled and "" in labels:
                row = cells.index[labels.index("")]
                raise ValueError(
                    f"{self.path}, row {row}: it has no label; give it one or remove it"
                )
            yield chunk, Batch(values, identifiers, labels, groups, chunk.done)

    def numbers(self, cells: pd.DataFrame) -> np.ndarray:
        if all(kind.kind in "biuf" for kind in set(cells.dtypes)):
            values = cells.to_numpy(float)
        else:
            flat = cells.to_numpy(object).ravel()
            found = list(map(number, flat, itertools.repeat(self.table.comma)))
            if None in found:
                self.refuse_text(
                    cells, np.equal(np.array(found, object), np.array(None)).reshape(cells.shape)
                )
            values = np.array(found, float).reshape(cells.shape)
        if (endless := np.isinf(values)).any():
            raise ValueError(
                f"{self.locate(cells, endless)} is infinite; empty the cell if it is missing"
            )
        return values

    def locate(self, cells: pd.DataFrame, flags: np.ndarray) -> str:
        row, column = np.argwhere(flags)[0]
        name, cell = self.table.names[cells.columns[column]], text(cells.iat[row, column])
        return f"{self.path}, row {cells.index[row]}, column {name!r}: {cell[:40]!r}"

    def refuse_text(self, cells: pd.DataFrame, flags: np.ndarray) -> NoReturn:
        wordy = [
            self.table.names[place]
            for place in cells.columns[flags.any(axis=0)]
            if not any(map(looks_numeric, cells[place]))
        ]
        if wordy and self.training:
            raise ValueError(
                f"{self.path} has text in {listed(wordy)}, but features must be numbers; "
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
        batch = super().read_all(progress)
        if not (known := ~np.isnan(batch.values).all(axis=0)).all() and known.any():
            names = np.array(self.layout.features)
            self.tell(f"{listed(names[~known].tolist())}: no values, so left out.")
            self.layout.features[:] = names[known].tolist()
            batch = batch._replace(values=batch.values[:, known])
        spellings = collections.defaultdict(list)
        for label in dict.fromkeys(batch.labels):
            spellings[label.casefold()].append(label)
        if alike := [label for labels in spellings.values() if len(labels) > 1 for label in labels]:
            self.tell(
                f"The labels {listed(alike)} differ only in letter case, and stay separate classes."
            )
        return (
            batch
            if self.roles.groups is None
            else batch._replace(groups=self.regroup(batch.groups))
        )

    def regroup(self, groups: list[str]) -> list[str]:
        """Names such as 309_1 and 309_2 are all distinct, and the group is what they share."""
        if len(set(groups)) < len(groups):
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
        """Read no labels, and no column that has text in over a quarter of its first cells."""

        def is_word(cell: object) -> bool:
            return number(cell, self.table.comma) is None and not looks_numeric(cell)

        cells = next(self.table.chunks()).cells
        wordy = [
            place
            for place in self.places
            if 3 * sum(is_word(cell) for cell in cells[place])
            > sum(map(looks_numeric, cells[place]))
        ]
        if wordy:
            self.tell(
                f"{listed([self.table.names[place] for place in wordy])}: text, left as it is."
            )
        self.places = [place for place in self.places if place not in wordy]
        self.roles = self.roles._replace(features=list(self.places))
        self.present = list(range(len(self.places)))
        self.labelled, self.table.only_features = False, len(self.places) == len(self.table.names)
        if not self.places:
            raise ValueError(f"{self.path} has no column of numbers")

    def check_output(self, out: Path) -> None:
        if out.suffix.lower() not in self.table.outputs:
            raise ValueError(
                f"--out keeps the layout of {self.path}, so it must end in {self.table.outputs[-1]}"
            )

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        self.check_output(out)

        def patch(chunk: Chunk, batch: Batch) -> Patch:
            new = np.where(np.isnan(batch.values), fill(batch), np.nan)
            return Patch(chunk, self.places, new[:, self.present])

        self.table.rewrite(out, itertools.starmap(patch, self.read()))
