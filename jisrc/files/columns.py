"""Which of a table's columns are features, labels, groups and identifiers."""

import collections
import difflib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jisrc.features.column import Cells, Column
from jisrc.features.kinds import identifier as identifier_kind
from jisrc.features.schema import kind_of
from jisrc.features.spelling.cells import key, looks_numeric, number, text
from jisrc.files.source import MOST_FEATURES, Layout, Tell
from jisrc.files.table import Table

ENDS = {"first": "1", "last": "-1"}


class Choices(NamedTuple):
    """The options that name a table's columns, its sheet, and whether it has a header."""

    label: str | None = None
    identifier: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()
    sheet: str | None = None
    header: bool | None = None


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
        position = ENDS.get(key(name), key(name))
        if re.fullmatch(r"-?[1-9]\d*", position) and abs(int(position)) <= len(names):
            return int(position) - 1 if int(position) > 0 else int(position) + len(names)
        hint = f"it has no header, so give a number from 1 to {len(names)}, or 'last'"
        if self.table.named:
            hint = f"it has {listed(difflib.get_close_matches(name, names) or names)}"
        raise ValueError(f"{self.table.path} has no column {name!r} for {option}; {hint}")


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few names in quotes, for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def training_roles(
    table: Table, head: pd.DataFrame, choices: Choices, tell: Tell
) -> tuple[Roles, Layout]:
    """Every column is a feature unless it has another role, or its kind leaves it out."""
    finder, names = Names(table, table.names), table.names
    label = finder.chosen(choices.label or table.label, "--label")
    identifier = finder.chosen(choices.identifier, "--id")
    groups = finder.chosen(choices.groups, "--groups")
    taken = {label, identifier, groups}
    for name in choices.ignore:
        # Commas separate several names, unless a column has that very name.
        parts = name.split(",") if finder.get(name) is None else [name]
        taken |= {finder.chosen(part, "--ignore") for part in parts}
    for place, column in columns_of(table, head, {label}):
        kind = kind_of(column)
        if identifier is None and kind is identifier_kind:
            identifier = place
        if place not in taken and (reason := kind.why_left_out(column)):
            taken.add(place)
            tell(f"Column {names[place] or place + 1!r} {reason}")
    # A nameless column is a margin, or an index that was written along with the table.
    free = [place for place in range(len(names)) if place not in taken]
    features = [place for place in free if names[place]]
    if used := [place for place in free if not names[place] and any(map(text, head[place]))]:
        raise ValueError(
            f"{table.path}: column {used[0] + 1} has no name; "
            f"name it, or pass --ignore {used[0] + 1}"
        )
    if not 0 < len(features) <= MOST_FEATURES:
        raise ValueError(
            f"{table.path} has {len(features):,} feature columns; "
            f"the limits are 1 and {MOST_FEATURES:,}"
        )
    feature_names = [names[place] for place in features]
    for name in feature_names:
        finder.get(name)  # This refuses two columns of the same name.
    label_name, id_name = (None if at is None else names[at] for at in (label, identifier))
    roles = Roles(features, [True] * len(features), label, identifier, groups)
    return roles, Layout(feature_names, table.columns, table.named, label_name, id_name)


def columns_of(
    table: Table, head: pd.DataFrame, taken: set[int | None]
) -> Iterator[tuple[int, Column]]:
    """Yield the position and description of each column that is not `taken`, any index first."""

    @functools.cache
    def cells(place: int) -> Cells:
        texts = [text(cell) for cell in head[place]]
        return Cells(texts, np.array([*map(number, texts)], float), any(map(looks_numeric, texts)))

    def first_text(place: int) -> str:
        return next(filter(None, map(text, head[place])), "")

    first = next(filter(first_text, head), None)
    names, index = table.names, table.index
    for place in dict.fromkeys([*index, *range(len(names))]):
        if place not in taken:
            readers = functools.partial(first_text, place), functools.partial(cells, place)
            name = names[place] if table.named else None
            yield place, Column(name, place == first, place in index, *readers)


def matching_roles(
    table: Table, head: pd.DataFrame, layout: Layout, choices: Choices, tell: Tell
) -> Roles:
    """Find a model's columns in another table: by name, or by position if either has no header."""
    names = table.names
    if not (table.named and layout.named):
        names = table.columns
        fitting = [[*layout.features, layout.label or ""]] if table.label else layout.orders()
        if not (fitting := [option for option in fitting if len(option) == len(names)]):
            raise ValueError(
                f"{table.path} has {len(names)} columns, but with no header to match them by "
                f"it needs the model's {len(layout.features)} features, "
                f"or all {len(layout.columns)} training columns"
            )
        names = fitting[0]
        if table.named or layout.named:
            tell("Columns are matched by position, since one of the two tables has no header.")
    finder, wanted, found = Names(table, names), set(layout.features), dict[str, int]()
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
        others = columns_of(table, head, {label, *features})
        identifier = next((at for at, column in others if kind_of(column) is identifier_kind), None)
    return Roles(features, [name in found for name in layout.features], label, identifier)
