"""A training table whose rows may follow each other in time, in one series or in several."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jisrc.features.column import Column
from jisrc.features.encoding import MOST_INDICATORS
from jisrc.features.kinds.categories import Category
from jisrc.features.kinds.identifier import Identifier
from jisrc.features.kinds.numbers import Continuous, Whole
from jisrc.features.kinds.times import Timed
from jisrc.features.parsing import Parser
from jisrc.features.schema import Schema
from jisrc.features.sequence import FEWEST_ROWS, is_sorted
from jisrc.features.spelling.base import Conventions
from jisrc.features.spelling.cells import text
from jisrc.files.columns import Roles
from jisrc.files.training import TrainingTable
from jisrc.imputation.cells.filler import MOST_COLUMNS, MOST_FEATURES

# A series may repeat a time, or step back in it, at one row in so many, as when clocks change.
RARELY = 20
TIMES = Timed, Whole, Continuous


def steps_within(times: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The changes in time from each row to the next one of its group."""
    order = np.argsort(groups, kind="stable")
    order = order[np.isfinite(times[order])]
    return np.diff(times[order])[np.diff(groups[order]) == 0]


def runs_one_way(times: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the times rise within the groups, or fall, with few exceptions."""
    steps = steps_within(times, groups)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(more >= FEWEST_ROWS - 1 and RARELY * fewer <= more)


def count_repeats(times: np.ndarray, groups: np.ndarray) -> int:
    """How many rows have the time of another row of their group."""
    order = np.argsort(times)
    return int(np.count_nonzero(steps_within(times[order], groups[order]) == 0))


def are_stacked(times: np.ndarray, groups: np.ndarray) -> bool:
    """Whether a group seems to hold several series, since its times repeat or begin anew."""
    if RARELY * count_repeats(times, groups) > len(times):
        return True
    return not groups.any() and runs_one_way(times, groups) and not is_sorted(times[times == times])


def find_groups(times: np.ndarray, columns: Sequence[Column], in_order: bool) -> int | None:
    """The column with the fewest values that splits the rows into series with distinct times.

    They must also be `in_order` if that is asked for.
    """
    repeats, found = count_repeats(times, np.zeros(len(times))), {}
    at_once = np.unique(times[times == times], return_counts=True)[1].max()
    for at, column in enumerate(columns):
        if not (column.sense == "text" or column.is_whole) or np.isnan(column.numbers).any():
            continue
        groups, names = pd.factorize(column.numbers)
        if not 1 < len(names) <= len(groups) / 2:
            continue
        # A measurement with many values would tell the rows of one time apart as well.
        in_blocks = np.count_nonzero(np.diff(groups)) < len(names)
        if not (in_blocks or len(names) <= 2 * at_once or Identifier.matches(column)):
            continue
        distinct = count_repeats(times, groups) <= repeats / 100
        if distinct and (runs_one_way(times, groups) if in_order else repeats):
            found[at] = len(names)
    return min(found, key=found.__getitem__, default=None)


def may_be_series(schema: Schema) -> bool:
    """Whether the table is narrow enough to be filled along time, however its levels are coded."""
    kinds = [schema[at] for at in np.flatnonzero(schema.usable)]
    widths = (
        min(len(kind.levels), MOST_INDICATORS) if isinstance(kind, Category) else 1
        for kind in kinds
    )
    return len(kinds) < MOST_COLUMNS and sum(widths) < MOST_FEATURES


class SeriesTable(TrainingTable):
    """It finds the column of times as it is read, and any that tells several series apart.

    The time is a feature, even if it names the rows too.
    """

    notes: Sequence[str] = ()

    def first_roles(self) -> Roles:
        roles = super().first_roles()
        self.time = wanted = self.finder.chosen(self.choices.time, "--time")
        if wanted is None and roles.identifier is not None and self.holds_dates(roles.identifier):
            wanted = roles.identifier
        elif wanted is None or wanted in roles.features:
            return roles
        elif wanted != roles.identifier or wanted == roles.groups:
            raise ValueError("the column for --time cannot also be named by --groups or --ignore")
        free = sorted([*roles.features, wanted])
        return roles._replace(features=free, present=[True] * len(free))

    def holds_dates(self, place: int) -> bool:
        """Whether a column's first cells are dates."""
        cells, given = self.head.cells[[place]], Conventions(day_first=self.choices.day_first)
        try:
            parser = Parser(cells, [self.request(place)], given, given, bool(self.table.separator))
            parser.parse(cells)
        except ValueError:
            return False
        return parser.spellings[0].sense == "date"

    def infer(self, columns: list[Column]) -> Schema:
        free, schema = self.roles.features, super().infer(columns)
        if self.time is not None:
            self.check_time(column := columns[free.index(self.time)])
            self.follow(self.time, column.numbers, columns)
        for place, column in zip(free, columns, strict=True) if may_be_series(schema) else ():
            if self.time is None and column.sense == "date" and len(column.observed) > 1:
                self.follow(place, column.numbers, columns)
        kinds = dict(self.kinds)
        if self.roles.identifier in free and self.roles.identifier != self.time:
            self.kinds[self.roles.identifier] = Identifier.name
        if self.time is not None and not isinstance(schema[at := free.index(self.time)], TIMES):
            # A count or an index would be left out as an identifier.
            number = Whole.name if columns[at].is_whole else Continuous.name
            self.kinds[self.time] = number if columns[at].sense == "number" else columns[at].sense
        return schema if kinds == self.kinds else super().infer(columns)

    def check_time(self, column: Column) -> None:
        if column.sense in ("text", "boolean") or not len(column.observed):
            raise ValueError(
                f"{self.path}: column {self.choices.time!r} is read as neither dates nor numbers, "
                "so it cannot be the --time"
            )

    def follow(self, place: int, times: np.ndarray, columns: list[Column]) -> None:
        """Take a column as the time if it was asked for or is in order, and note what was found."""
        name, asked = self.name_of(place), place == self.time
        groups, found = pd.factorize(np.array(self.groups, object))[0], None
        in_order = runs_one_way(times, groups)
        ordered = in_order and (groups.any() or is_sorted(times[times == times]))
        if self.roles.groups is None and (are_stacked(times, groups) or not (ordered or asked)):
            found = find_groups(times, columns, in_order=not asked)
        if found is not None:
            self.take_groups(self.roles.features[found])
            each = self.name_of(self.roles.features[found])
            self.notes = [
                f"The rows are taken as a series in {name} for each {each}; "
                f"--groups{', --time or --no-time' * (not asked)} says otherwise."
            ]
        elif not (asked or ordered):
            if in_order:
                self.notes = [
                    f"The dates in {name} begin anew, as in several series. To fill holes from "
                    "the rows before and after, name the column that tells them apart "
                    "with --groups."
                ]
            return
        else:
            taken = f"The rows are taken as a series in {name}; --time or --no-time says otherwise."
            shared = (
                f"Rows share their time in {name}. If they belong to several series, "
                "name the column that tells those apart with --groups."
            )
            self.notes = [taken] * (not asked) + [shared] * are_stacked(times, groups)
        self.time = place

    def take_groups(self, place: int) -> None:
        self.groups = [text(cell) for cells, _ in self.table.chunks() for cell in cells[place]]
        self.roles = self.roles._replace(groups=place)

    def name_of(self, place: int) -> str:
        name = self.table.names[place]
        return repr(name) if name and self.table.named else f"column {place + 1}"

    def cell_remarks(self) -> Iterator[str]:
        yield from super().cell_remarks()
        yield from self.notes

    def keep(self, kept: list[int]) -> None:
        super().keep(kept)
        if self.time is not None and self.roles.groups is not None:
            name = self.table.names[self.roles.groups]
            self.layout = dataclasses.replace(self.layout, groups=name)

    def takes_blank_rows(self) -> bool:
        """A blank row has no time, and so no place in a series."""
        return self.time is None and super().takes_blank_rows()
