"""A table that a model learns from, and whose schema is inferred as it is read."""

import collections
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jisrc.features.column import Column
from jisrc.features.encoding import Encoder, fit_encoder
from jisrc.features.kinds.identifier import Identifier
from jisrc.features.kinds.times import Date
from jisrc.features.remarks import training_remarks
from jisrc.features.schema import Schema, Typed, infer_schema, sense_of
from jisrc.features.settling import Request
from jisrc.features.spelling.base import Conventions
from jisrc.features.spelling.cells import HOLES, key, listed, plural, text
from jisrc.features.targets import are_quantities, one_spelling_each
from jisrc.files.columns import Choices, Names, Roles, training_roles
from jisrc.files.source import MOST_FEATURES, Batch, Layout, Tell
from jisrc.files.tables import TableSource

# A table may have so many more columns than a model may have features, since some are left out.
SPARE_COLUMNS = 16


class Survey(NamedTuple):
    """All columns that no option has taken, before those that are left out were dropped."""

    encoder: Encoder
    holes: np.ndarray  # the fraction of each column's cells
    repeated: list[str]  # the identifiers that several rows share
    remarks: list[str]  # on cells that are not used as they stand


class TrainingTable(TableSource):
    """Until `read_all` has run, its batches hold the parser's numbers for all free columns."""

    survey: Survey
    row_numbers: list[int]
    groups: list[str]
    time: int | None = None  # the position in the table of the column that orders the rows
    copied: bool = False  # whether `as_written` will follow, and tell of the blank rows itself

    def __init__(self, path: Path, choices: Choices, tell: Tell) -> None:
        super().__init__(path, None, choices, tell)
        table = self.table
        self.finder = Names(table, table.names)
        self.codes, self.kinds = (
            self.finder.codes(choices.missing),
            self.finder.kinds(choices.kinds),
        )
        self.take_roles(self.first_roles())
        self.layout, self.inferred, self.prepared = Layout(), False, False
        if not 0 < (count := len(self.roles.features)) <= MOST_FEATURES + SPARE_COLUMNS:
            raise self.wrong_width(count)
        self.settle([*map(self.request, self.roles.features)], Conventions())

    def first_roles(self) -> Roles:
        """The roles that the options give."""
        return training_roles(self.finder, self.choices)

    def request(self, place: int) -> Request:
        title = self.table.names[place] if self.table.named else place + 1
        return Request(title, sense_of(self.kinds.get(place)), self.codes_of(place))

    def wrong_width(self, count: int) -> ValueError:
        return ValueError(
            f"{self.path} has {count:,} feature columns; the limits are 1 and {MOST_FEATURES:,}"
        )

    def values(self, numbers: np.ndarray) -> np.ndarray:
        return super().values(numbers) if self.inferred else numbers

    def remarks(self) -> Iterator[str]:
        return super().remarks() if self.inferred else iter(())

    def cell_remarks(self) -> Iterator[str]:
        return iter(()) if self.choices.cleans else super().cell_remarks()

    def read_all(self, progress: Callable[[float], Any]) -> Batch:
        """Read all rows, infer the kinds, and keep the columns that a model can use."""
        batch, free = super().read_all(progress), self.roles.features
        index = [at for at, place in enumerate(free) if place in self.table.index]
        columns = self.parser.columns(batch.values, index)
        self.groups = self.regroup(batch.groups)
        self.schema = self.infer(columns)
        self.check_names()
        batch = batch._replace(identifiers=self.name_rows(columns) or batch.identifiers)
        values = self.schema.values(self.parser, batch.values, np.arange(len(free)))
        self.inferred = True
        encoder = fit_encoder(Typed(self.schema, values), for_filling=not self.labelled)
        repeated = [
            str(self.schema.title(at))
            for at in np.flatnonzero(self.schema.where(Identifier))
            if len(np.unique(values[:, at])) < len(values)
        ]
        judged = values[:0] if self.choices.cleans else values
        remarks = [*self.cell_remarks(), *training_remarks(encoder, judged)]
        self.survey = Survey(encoder, np.isnan(values).mean(axis=0), repeated, remarks)
        labels = self.targets(batch.labels)
        self.keep(np.flatnonzero(encoder.used).tolist())
        if not (self.copied and self.takes_blank_rows()):
            remarks += self.row_remarks()
        values = values if encoder.used.all() else values[:, encoder.used]
        holes, sizes = np.isnan(values).sum(axis=1), np.full(len(values), values.shape[1])
        return Batch(values, batch.identifiers, labels, self.groups, holes, sizes, 1)

    def infer(self, columns: list[Column]) -> Schema:
        """The schema of the free columns."""
        free = self.roles.features
        overrides = {at: self.kinds[place] for at, place in enumerate(free) if place in self.kinds}
        return infer_schema(self.parser, columns, overrides, True, bool(self.choices.identifier))

    def check_names(self) -> None:
        """A column that is used must have a name, unless it is the time."""
        for place in np.array(self.roles.features)[self.schema.usable]:
            if not self.table.names[place] and place != self.time:
                raise ValueError(
                    f"{self.path}: column {place + 1} has no name; "
                    f"name it, or pass --ignore {place + 1}"
                )

    def name_rows(self, columns: list[Column]) -> list[str]:
        """Unless --id is given, take an index, an identifier, leading dates or the time."""
        found = sorted(
            np.flatnonzero(self.schema.where(Identifier)), key=lambda at: not columns[at].is_index
        )
        found += [
            at
            for at in np.flatnonzero(self.schema.where(Date))
            if columns[at].leading
            and len(np.unique(columns[at].observed)) == len(columns[at].numbers)
        ]
        found += list(np.flatnonzero([place == self.time for place in self.roles.features]))
        if self.roles.identifier is not None or not found:
            return []
        column = columns[at := int(found[0])]
        self.take_roles(self.roles._replace(identifier=self.roles.features[at]))
        return [
            ""
            if value != value
            else column.texts[int(value)]
            if column.sense == "text"
            else text(self.parser.write(at, value))
            for value in column.numbers.tolist()
        ]

    def keep(self, kept: list[int]) -> None:
        """Make these of the free columns the features, and set the `layout`."""
        table, roles = self.table, self.roles
        if not kept:
            kinds = listed([f"{name}: {kind}" for name, kind in self.schema.kinds.items()])
            raise ValueError(
                f"{self.path} has no values to learn from, in {kinds}; --kind sets a column's kind"
            )
        if len(kept) > MOST_FEATURES:
            raise self.wrong_width(len(kept))
        features = [roles.features[at] for at in kept]
        titles = [table.names[place] for place in features]
        for title in titles:
            self.finder.get(title)  # This refuses two columns of the same name.
        label, identifier = (
            None if at is None else table.names[at] for at in (roles.label, roles.identifier)
        )
        self.layout = Layout(titles, table.columns, table.named, label, identifier)
        self.roles = roles._replace(features=features, present=[True] * len(kept))
        self.schema = self.schema.take(kept)

    def parameters(self) -> dict[str, Any]:
        """The `kinds` and `missing_values` that the options amount to."""
        pairs = list(zip(self.layout.features, self.roles.features, strict=True))
        kinds = {title: self.kinds[place] for title, place in pairs if place in self.kinds}
        missing = {title: list(codes) for title, place in pairs if (codes := self.codes_of(place))}
        return {"kinds": kinds or None, "missing_values": missing or None}

    def takes_blank_rows(self) -> bool:
        """Whether a row of empty cells is a sample to be filled."""
        return len(self.roles.features) == len(self.table.names)

    def prepare_to_write(self) -> None:
        """Have all later passes read the rows by the schema."""
        if not self.prepared:
            self.prepared, self.table.only_features = True, self.takes_blank_rows()
            requests = self.schema.requests([*map(self.codes_of, self.roles.features)])
            self.settle(requests, self.schema.conventions)

    def as_written(self, batch: Batch) -> Batch:
        """The rows that a copy of the table has, given the `batch` from `read_all`.

        They may include blank rows, which that has passed over.
        """
        self.prepare_to_write()
        again = self.table.only_features and self.table.skipped
        return Batch.joined(self.batches()) if again else batch

    def save(self, out: Path, new: Callable[[Batch], np.ndarray]) -> None:
        self.prepare_to_write()
        super().save(out, new)

    def cells(self) -> np.ndarray:
        """All cells of all columns, as the file has them."""
        return np.vstack([chunk.cells.to_numpy(object) for chunk in self.table.chunks()])

    def cells_at(self, rows: np.ndarray, places: np.ndarray) -> list[Any]:
        """The cells that the file has for these features, in these rows of samples."""
        found, start = np.full(len(rows), None, object), 0
        columns = np.array(self.roles.features)[places]
        for cells, _ in self.table.chunks():
            if (here := (start <= rows) & (rows < start + len(cells))).any():
                found[here] = cells.to_numpy(object)[rows[here] - start, columns[here]]
            start += len(cells)
        return found.tolist()

    def targets(self, labels: list[str]) -> list[str]:
        """Each row's class or quantity, or "" if it has none. It sets `numeric`."""
        task, conventions = self.choices.task, self.parser.conventions
        self.numeric = self.labelled and (
            task == "numbers" if task else are_quantities(labels, conventions)
        )
        return self.quantities(labels, self.row_numbers) if self.numeric else self.classes(labels)

    def batches(self) -> Iterator[Batch]:
        self.row_numbers = []
        for rows, batch in self.read():
            self.row_numbers.extend(rows.tolist())
            yield batch

    def classes(self, labels: list[str]) -> list[str]:
        """Each row's class, or "" if it has none.

        A word such as NA is no class if the table's other columns mark their holes with it.
        """
        distinct, marks = set(labels), set(self.parser.marks)
        for at, texts in self.parser.texts.items():
            levels = getattr(self.schema[at], "levels", None)
            marks |= {key(name) for name in texts if levels and name not in levels}
        spelling = one_spelling_each(distinct)
        for label in sorted(label for label in distinct if label and key(label) in HOLES):
            if key(label) in marks:
                spelling[label] = ""
            else:
                self.tell(
                    f"The label {label!r} ({plural(labels.count(label), 'row')}) is taken for a "
                    "class, since no other column marks a hole so. If it means unknown, pass "
                    f"--missing {label}."
                )
        cases = collections.defaultdict(list)
        for label in dict.fromkeys(spelling[label] for label in labels):
            cases[label.casefold()].append(label)
        if alike := [label for same in cases.values() if len(same) > 1 for label in same]:
            self.tell(
                f"The labels {listed(alike)} differ only in letter case, and stay separate classes."
            )
        return [spelling[label] for label in labels]
