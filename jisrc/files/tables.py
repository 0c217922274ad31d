"""A table of any format as a source of samples."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jisrc.features.fences import PLAIN_CODE
from jisrc.features.frames import codes_by_column
from jisrc.features.parsing import CellError, Parser
from jisrc.features.settling import Request
from jisrc.features.spelling.base import Conventions
from jisrc.features.spelling.cells import HOLES, key, loosely, plural, spell, text
from jisrc.features.spelling.numbers import looks_numeric
from jisrc.features.targets import as_numbers
from jisrc.files.columns import ENDS, Choices, Roles, matching_names, matching_roles
from jisrc.files.formats import open_table
from jisrc.files.grids import Grid
from jisrc.files.source import Batch, Fitted, Layout, Source, Tell
from jisrc.files.table import Clues
from jisrc.files.workbooks import Workbook

# The spellings are settled from about so many cells at the top.
SAMPLE_CELLS = 2**19


class TableSource(Source):
    """What is common to a training table and to one that a model is applied to.

    Attributes:
        codes: The codes for a hole that the user has declared, by column or under None for all.
        parser: It reads the columns in `roles.features`.
    """

    roles: Roles
    codes: Mapping[int | None, Sequence[Any]]
    parser: Parser

    def __init__(self, path: Path, layout: Layout | None, choices: Choices, tell: Tell) -> None:
        given = [choices.label, choices.identifier, choices.groups, *choices.ignore]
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
        yield from self.schema.remarks(self.parser, np.flatnonzero(self.roles.present))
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

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        places = np.flatnonzero(self.roles.present)

        def patch(rows: pd.Index, batch: Batch) -> pd.DataFrame:
            new = np.where(np.isnan(batch.values), fill(batch), np.nan)[:, places]
            cells, (lines, columns) = np.full(new.shape, None, object), np.nonzero(new == new)
            cells[lines, columns] = [
                self.parser.write(at, self.schema[places[at]].shown(value, rounded=True))
                for at, value in zip(columns.tolist(), new[lines, columns].tolist(), strict=True)
            ]
            return pd.DataFrame(cells, rows, self.roles.features, dtype=object)

        self.table.save(out, itertools.starmap(patch, self.read()))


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
