"""A table of any format as a source of samples."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jisrc.features.fences import PLAIN_CODE
from jisrc.features.frames import codes_by_column
from jisrc.features.kinds.categories import Category
from jisrc.features.parsing import CellError, Parser
from jisrc.features.settling import Request
from jisrc.features.spelling.base import Conventions
from jisrc.features.spelling.cells import HOLES, key, loosely, plural, spell, text
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.features.targets import as_numbers
from jisrc.files.columns import ENDS, Choices, Roles, matching_names, matching_roles
from jisrc.files.formats import open_table
from jisrc.files.grids import Grid
from jisrc.files.source import Batch, Fitted, Layout, Source, Tell, in_turn
from jisrc.files.table import Clues
from jisrc.files.workbooks import Workbook

# The spellings are settled from about so many cells at the top.
SAMPLE_CELLS = 2**19


class TableSource(Source):
    """What is common to a training table and to one that a model is applied to.

    Attributes:
        codes: The codes for a hole that the user has declared, by column or under None for all.
        parser: It reads the columns in `roles.features`.
        rounded: Whether a new value is written with its column's decimals.
    """

    roles: Roles
    codes: Mapping[int | None, Sequence[Any]]
    parser: Parser
    rounded: bool = True

    def __init__(self, path: Path, layout: Layout | None, choices: Choices, tell: Tell) -> None:
        given = [choices.label, choices.identifier, choices.groups, choices.time, *choices.ignore]
        names = [name for name in given if name and not looks_numeric(name) and name not in ENDS]
        if layout and layout.named:
            names += filter(None, [*layout.features, layout.label])
        widths = list(map(len, layout.orders())) if layout and not layout.named else []
        self.path, self.choices, self.tell = path, choices, tell
        clues = Clues(names, widths, choices.header, choices.sheet, choices.encoding)
        self.table = table = open_table(path, clues)
        if isinstance(table, Grid) and not table.named and choices.header is None:
            tell(f"{path} seems to have no header, so all rows are data; --header says otherwise.")
        if table.encoding == "cp1252" and not choices.encoding:
            tell(f"{path} is not UTF-8, and is read as Windows-1252; --encoding says otherwise.")
        if (head := next(table.chunks(), None)) is None:
            raise ValueError(f"{path} has no rows of data")
        if isinstance(table, Workbook) and len(table.book.sheet_names) > 1 and not choices.sheet:
            tell(f"Reading the sheet {table.sheet!r}; --sheet chooses another.")
        self.head = head

    def take_roles(self, roles: Roles) -> None:
        self.roles, self.labelled, table = roles, roles.label is not None, self.table
        place = roles.identifier
        self.identifier = "row" if place is None else (table.named and table.names[place]) or "id"

    def codes_of(self, place: int) -> tuple:
        return (*self.codes.get(None, ()), *self.codes.get(place, ()))

    def settle(self, requests: Sequence[Request], usual: Conventions) -> None:
        """Make the `parser` for the features."""
        given = Conventions(
            self.choices.decimal, self.choices.day_first, self.table.separator == ";"
        )
        sample = self.sample()
        # The parser has no place for a feature that the table lacks.
        self.parsed_as: list[int] = (np.cumsum(self.roles.present) - 1).tolist()
        try:
            self.parser = Parser(sample, requests, given, usual, bool(self.table.separator))
        except ValueError as error:
            raise ValueError(f"{self.path}, {error}") from None

    def sample(self) -> pd.DataFrame:
        """The features of the first rows, and of later ones for a column that those leave empty."""
        parts, empty = [self.head.cells], self.roles.features
        if self.head.done < 1:
            empty = [place for place in empty if not has_values(parts[0][place])]
            chunks = itertools.islice(self.table.chunks(), 1, None)
            while (early := len(parts) * parts[0].size < SAMPLE_CELLS) or empty:
                if not (chunk := next(chunks, None)):
                    break
                filled = {place for place in empty if has_values(chunk.cells[place])}
                parts += [chunk.cells] * (early or bool(filled))
                empty = [place for place in empty if place not in filled]
        return pd.concat(parts)[self.roles.features]

    def values(self, numbers: np.ndarray) -> np.ndarray:
        """A batch's values, from what the parser gives."""
        return self.schema.values(self.parser, numbers, np.flatnonzero(self.roles.present))

    def remarks(self) -> Iterator[str]:
        """What the user should know once all rows have been read."""
        yield from self.cell_remarks()
        yield from self.row_remarks()

    def cell_remarks(self) -> Iterator[str]:
        return self.schema.remarks(self.parser, np.flatnonzero(self.roles.present))

    def row_remarks(self) -> Iterator[str]:
        if self.table.skipped:
            yield f"Passed over {plural(self.table.skipped, 'empty row')}."

    def batches(self) -> Iterator[Batch]:
        return (batch for _, batch in self.read())

    def read(self) -> Iterator[tuple[pd.Index, Batch]]:
        """Yield each batch after the numbers that its rows have in the file."""
        roles, counter = self.roles, itertools.count(1)
        for cells, done in self.table.chunks():
            try:
                values = self.values(self.parser.parse(cells[roles.features]))
            except CellError as error:
                raise ValueError(f"{self.path}, {error}") from None
            labels, identifiers, groups = (
                [""] * len(cells) if place is None else [text(cell) for cell in cells[place]]
                for place in (roles.label, roles.identifier, roles.groups)
            )
            if roles.identifier is None:
                identifiers = [str(next(counter)) for _ in identifiers]
            unknown = self.unknown_labels(set(labels))
            labels = ["" if label in unknown else label for label in labels]
            labels = self.quantities(labels, cells.index) if self.numeric else labels
            holes, sizes = np.isnan(values).sum(axis=1), np.full(len(cells), values.shape[1])
            yield cells.index, Batch(values, identifiers, labels, groups, holes, sizes, done)
        for remark in self.remarks():
            self.tell(remark)

    def quantities(self, labels: list[str], rows: Sequence[int]) -> list[str]:
        """The labels in these `rows` of the file as plain numbers, and "" for a hole."""
        place = self.roles.label
        if place is None:
            return labels
        try:
            values = as_numbers(
                pd.Series(labels, rows), self.table.names[place], self.parser.conventions
            )
        except ValueError as error:
            raise ValueError(f"{self.path}, {error}") from None
        return [spell(value) if value == value else "" for value in values.tolist()]

    def unknown_labels(self, labels: set[str]) -> set[str]:
        """Those that are ? or a declared code. A small number is one only if the label is named."""
        codes = [
            code
            for code in map(loosely, self.codes.get(None, ()))
            if isinstance(code, str) or abs(code) > PLAIN_CODE
        ]
        codes += map(loosely, self.codes.get(self.roles.label, ()) if self.labelled else ())
        return {label for label in labels if label == "?" or loosely(label) in codes}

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

    def read_series(self) -> Batch:
        """All rows at once, for a model that fills from those before and after a hole."""
        self.table.only_features = False  # A blank row has no time.
        batch = Batch.joined(self.batches())
        return batch._replace(groups=self.regroup(batch.groups))

    def check_output(self, out: Path) -> None:
        self.table.check_output(out)

    def title(self, place: int) -> str:
        return self.layout.features[place]

    def cell(self, place: int, value: float) -> Any:
        kind = self.schema[place]
        value = float(kind.nearest(np.array(value))) if isinstance(kind, Category) else value
        return self.parser.write(self.parsed_as[place], kind.shown(value, self.rounded))

    def patch(self, values: np.ndarray, rows: pd.Index) -> pd.DataFrame:
        """The cells for the `values` that are not NaN, as `Table.rewrite` takes them."""
        places = np.flatnonzero(self.roles.present)
        new = values[:, places]
        cells, (lines, columns) = np.full(new.shape, None, object), np.nonzero(new == new)
        cells[lines, columns] = list(
            map(self.cell, places[columns].tolist(), new[lines, columns].tolist())
        )
        return pd.DataFrame(cells, rows, self.roles.features, dtype=object)

    def save(self, out: Path, new: Callable[[Batch], np.ndarray]) -> None:
        """Write a copy of the table with the values of `new(batch)` that are not NaN."""
        self.table.save(out, (self.patch(new(batch), rows) for rows, batch in self.read()))

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        self.save(out, lambda batch: np.where(np.isnan(batch.values), fill(batch), np.nan))

    def correct(self, out: Path, values: np.ndarray, wrong: np.ndarray) -> None:
        self.save(out, in_turn(np.where(wrong, values, np.nan)))


class NewTable(TableSource):
    """A table that has the columns of a `fitted` model."""

    def __init__(self, path: Path, fitted: Fitted, choices: Choices, tell: Tell) -> None:
        super().__init__(path, fitted.layout, choices, tell)
        self.layout, self.schema, self.numeric = fitted.layout, fitted.schema, fitted.numeric
        finder = matching_names(self.table, self.layout, tell)
        self.take_roles(
            roles := matching_roles(finder, self.head.cells, self.layout, choices, tell)
        )
        self.codes = finder.codes(choices.missing)
        self.table.only_features = len(roles.features) == len(self.table.names)
        stored = codes_by_column(fitted.missing, pd.Index(self.layout.features))
        requests = itertools.compress(self.schema.requests(stored), roles.present)
        titles = itertools.compress(self.layout.features, roles.present)
        self.settle(
            [
                request._replace(title=title, codes=(*request.codes, *self.codes_of(place)))
                for request, title, place in zip(requests, titles, roles.features, strict=True)
            ],
            self.schema.conventions,
        )


def has_values(column: pd.Series) -> bool:
    return any(key(cell) not in HOLES for cell in column)
