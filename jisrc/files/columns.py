"""Which of a table's columns are features, labels, groups and identifiers."""

import collections
import difflib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.column import Column
from jisrc.features.kinds.identifier import Identifier
from jisrc.features.names import may_name_an_identifier, names_an_identifier
from jisrc.features.spelling.cells import key, listed, number, text
from jisrc.files.source import Layout, Tell
from jisrc.files.table import Table

ENDS = {"first": "1", "last": "-1"}


class Choices(NamedTuple):
    """The options that name a table's columns, and say how to read it."""

    label: str | None = None
    identifier: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()
    kinds: Sequence[str] = ()  # each as COLUMN=KIND
    missing: Sequence[str] = ()  # each as CODES or COLUMN=CODES
    sheet: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    task: str | None = None  # "classes" or "numbers", or None if the labels are to show it
    time: str | None = None
    seeks_time: bool = False  # whether the rows may be a series, in `time` or in ordered dates
    cleans: bool = False  # whether odd cells are listed as suspects, in place of remarks on them


class Roles(NamedTuple):
    """The position of the column that has each role.

    `features` has the positions in the model's order, and `present` says for each of the model's
    features whether the table has it.
    """

    features: list[int]
    present: list[bool]
    label: int | None = None
    identifier: int | None = None
    groups: int | None = None


class Names:
    """Finds a column by its exact name, or else by that name in any letter case and spacing."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table, self.places = table, collections.defaultdict[str, list[int]](list)
        self.names = names
        for place, name in enumerate(names):
            self.places[key(name)].append(place)

    def get(self, name: str | None) -> int | None:
        """The position of the column, or None if there is none. Several are an error."""
        similar = [] if name is None else self.places[key(name)]
        places = [place for place in similar if self.names[place] == text(name)] or similar
        if len(places) > 1:
            raise ValueError(
                f"{self.table.path} has {len(places)} columns named {name!r}; rename them"
            )
        return places[0] if places else None

    def chosen(self, name: str | None, option: str) -> int | None:
        """The column that an option gives by name, as "first" or "last", or by number.

        Numbers count from 1 at the left, or from −1 at the right.
        """
        if (place := self.get(name)) is not None or name is None:
            return place
        names = self.table.columns
        places = [place for place in range(len(self.table.names)) if place not in self.table.index]
        position = ENDS.get(key(name), key(name))
        if re.fullmatch(r"-?[1-9]\d*", position) and abs(int(position)) <= len(names):
            return places[int(position) - (int(position) > 0)]
        hint = f"it has no header, so give a number from 1 to {len(names)}, or 'last'"
        if self.table.named:
            hint = f"it has {listed(difflib.get_close_matches(name, names) or names)}"
        raise ValueError(f"{self.table.path} has no column {name!r} for {option}; {hint}")

    def several(self, names: str, option: str) -> list[int]:
        """The columns in a list with commas, unless a column has that very name."""
        parts = names.split(",") if self.get(names) is None else [names]
        return [place for part in parts if (place := self.chosen(part, option)) is not None]

    def kinds(self, settings: Sequence[str]) -> dict[int, str | list[str]]:
        """The kind, or the ordered levels, that --kind gives each column."""
        found: dict[int, str | list[str]] = {}
        for setting in settings:
            names, equals, kind = setting.rpartition("=")
            if not equals:
                raise ValueError(
                    f"--kind must be like zip=category or 'size=S<M<L', got {setting!r}"
                )
            override = [*map(text, kind.split("<"))] if "<" in kind else key(kind)
            found |= dict.fromkeys(self.several(names, "--kind"), override)
        return found

    def codes(self, settings: Sequence[str]) -> dict[int | None, list[str]]:
        """The codes that --missing gives each column. Those for all columns are under None."""
        found = collections.defaultdict[int | None, list[str]](list)
        for setting in settings:
            names, _, codes = setting.rpartition("=")
            for place in self.several(names, "--missing") if names else [None]:
                found[place] += map(text, codes.split(","))
        return found


def training_roles(finder: Names, choices: Choices) -> Roles:
    """Every column may be a feature unless an option gives it another role."""
    label = finder.chosen(choices.label or finder.table.label, "--label")
    identifier = finder.chosen(choices.identifier, "--id")
    groups = finder.chosen(choices.groups, "--groups")
    taken = {label, identifier, groups}.union(
        *(finder.several(names, "--ignore") for names in choices.ignore)
    )
    free = [place for place in range(len(finder.names)) if place not in taken]
    return Roles(free, [True] * len(free), label, identifier, groups)


def find_identifier(table: Table, head: pd.DataFrame, taken: set[int | None]) -> int | None:
    """The first column that is not `taken` and names the rows, judged from the `head` alone."""
    first = next((place for place in head if any(map(text, head[place]))), None)
    for place in dict.fromkeys([*table.index, *range(len(table.names))]):
        name = table.names[place] if table.named else None
        if place in taken or not (
            place in (first, *table.index)
            or names_an_identifier(name)
            or may_name_an_identifier(name)
        ):
            continue
        positions, texts = pd.factorize(
            np.array([text(cell) or None for cell in head[place]], object)
        )
        numbers = [number(cell) for cell in texts]
        own = np.array([*(range(len(texts)) if None in numbers else numbers), np.nan])[positions]
        facts: dict[str, Any] = {"leading": place == first, "is_index": place in table.index}
        column = Column(name, "text" if None in numbers else "number", own, list(texts), **facts)
        if Identifier.matches(column):
            return place
    return None


def matching_names(table: Table, layout: Layout, tell: Tell) -> Names:
    """The model's name for each column: its own, or by position if either table has no header."""
    if table.named and layout.named:
        return Names(table, table.names)
    fitting = [[*layout.features, layout.label or ""]] if table.label else layout.orders()
    if not (fitting := [option for option in fitting if len(option) == len(table.columns)]):
        raise ValueError(
            f"{table.path} has {len(table.columns)} columns, but with no header to match them by "
            f"it needs the model's {len(layout.features)} features, "
            f"or all {len(layout.columns)} training columns"
        )
    if table.named or layout.named:
        tell("Columns are matched by position, since one of the two tables has no header.")
    names = iter(fitting[0])
    return Names(
        table, ["" if at in table.index else next(names) for at in range(len(table.names))]
    )


def matching_roles(
    finder: Names, head: pd.DataFrame, layout: Layout, choices: Choices, tell: Tell
) -> Roles:
    """Find a model's columns in another table."""
    table, names = finder.table, finder.names
    wanted, found = set(layout.features), dict[str, int]()
    for name in layout.features:
        # A loose match must not take a column that has the exact name of another feature.
        if (at := finder.get(name)) is not None and (names[at] == name or names[at] not in wanted):
            found[name] = at
    lacking = [name for name in layout.features if name not in found]
    if not found:
        raise ValueError(
            f"{table.path} has none of the model's columns, which are {listed(lacking)}"
        )
    if lacking:
        tell(f"{table.path} lacks {listed(lacking)}; that counts as missing in every row.")
    features = [found[name] for name in layout.features if name in found]
    label = finder.chosen(choices.label, "--label") if choices.label else finder.get(layout.label)
    identifier = finder.get(layout.identifier or None)
    if choices.identifier:
        identifier = finder.chosen(choices.identifier, "--id")
    elif identifier is None:
        identifier = find_identifier(table, head, {label, *features})
    groups = finder.chosen(choices.groups, "--groups") if choices.groups else None
    if groups is None and layout.groups and (groups := finder.get(layout.groups)) is None:
        tell(f"{table.path} lacks {layout.groups!r}, so its rows are one series; see --groups.")
    return Roles(features, [name in found for name in layout.features], label, identifier, groups)
