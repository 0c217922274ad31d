"""Which of a table's columns are features, labels, groups and identifiers."""

import collections
import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from jisrc.files.cells import key, looks_numeric, number, text
from jisrc.files.source import MOST_FEATURES, Layout, Tell
from jisrc.files.table import Table

IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|index|row|no\.?|nr\.?|#|unnamed: 0|__index_level_0__|)|.*[a-z]I[Dd]"
)


class Choices(NamedTuple):
    """Columns as the user named them."""

    label: str | None = None
    identifier: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()


class Roles(NamedTuple):
    """Columns by position. A feature that the table lacks has None."""

    features: list[int | None]
    label: int | None = None
    identifier: int | None = None
    groups: int | None = None


class Names:
    """Finds a column by its name as it is, or else in any letter case and spacing."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table, self.places = table, collections.defaultdict[tuple, list[int]](list)
        for place, name in enumerate(names):
            self.places[name,].append(place)
            self.places[key(name), "loosely"].append(place)

    def get(self, name: str | None) -> int | None:
        places = (
            [] if name is None else self.places[text(name),] or self.places[key(name), "loosely"]
        )
        if len(places) > 1:
            raise ValueError(
                f"{self.table.path} has {len(places)} columns named {name!r}; rename them"
            )
        return places[0] if places else None

    def chosen(self, name: str, option: str) -> int:
        """A name, or a position: "first", "last", 1 for the first or −1 for the last."""
        if (place := self.get(name)) is not None:
            return place
        names, position = self.table.names, {"first": "1", "last": "-1"}.get(key(name), key(name))
        if re.fullmatch(r"-?[1-9]\d*", position) and abs(int(position)) <= len(names):
            return int(position) - 1 if int(position) > 0 else int(position) + len(names)
        hint = f"it has no header, so give a number from 1 to {len(names)}, or 'last'"
        if self.table.named:
            hint = f"it has {listed(difflib.get_close_matches(name, names) or names)}"
        raise ValueError(f"{self.table.path} has no column {name!r} for {option}; {hint}")


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def training_roles(
    table: Table, head: pd.DataFrame, choices: Choices, tell: Tell
) -> tuple[Roles, Layout]:
    """Every column is a feature unless it is chosen for something else, or plainly names the rows."""
    finder, names = Names(table, table.names), table.names
    label, identifier, groups = (
        None if name is None else finder.chosen(name, option)
        for name, option in [
            (choices.label or table.label, "--label"),
            (choices.identifier, "--id"),
            (choices.groups, "--groups"),
        ]
    )
    parts = (
        part
        for name in choices.ignore
        for part in ([name] if finder.get(name) is not None else name.split(","))
    )
    taken = {label, identifier, groups, *(finder.chosen(part, "--ignore") for part in parts)}
    if identifier is None and (identifier := likely_identifier(table, head, {label})) is not None:
        tell(f"Column {names[identifier] or identifier + 1!r} names the rows, and is no feature.")
    # A nameless column is a margin, or an index that was written along with the table.
    features = [
        place for place, name in enumerate(names) if name and place not in {*taken, identifier}
    ]
    nameless = [
        place for place, name in enumerate(names) if not name and place not in {*taken, identifier}
    ]
    if used := [place for place in nameless if any(map(text, head[place]))]:
        raise ValueError(
            f"{table.path}: column {used[0] + 1} has no name; name it, or pass --ignore {used[0] + 1}"
        )
    if not 0 < len(features) <= MOST_FEATURES:
        raise ValueError(
            f"{table.path} has {len(features):,} feature columns; the limits are 1 and {MOST_FEATURES:,}"
        )
    feature_names = [names[place] for place in features]
    named = (None if place is None else names[place] for place in (label, identifier))
    roles = Roles([finder.get(name) for name in feature_names], label, identifier, groups)
    return roles, Layout(feature_names, names, table.named, *named)


def likely_identifier(table: Table, head: pd.DataFrame, taken: set[int | None]) -> int | None:
    """A column that is named like an identifier, or a first column of distinct texts."""
    first = next((place for place in head if any(map(text, head[place]))), None)
    for place, name in enumerate(table.names):
        named = table.named and IDENTIFIER.fullmatch(name)
        if place not in taken and (named or place == first):
            cells = [text(cell) for cell in head[place]]
            words = all(number(cell) is None and not looks_numeric(cell) for cell in cells)
            if all(cells) and len(set(cells)) == len(cells) and (named or words):
                return place
    return None


def matching_roles(
    table: Table, head: pd.DataFrame, layout: Layout, choices: Choices, tell: Tell
) -> Roles:
    """Find a model's columns in another table: by name, or by position if either has no header."""
    names = table.names
    if not (table.named and layout.named):
        unlabelled = [name for name in layout.columns if name != layout.label]
        own = [layout.label or ""] if table.label else []
        fitting = [[*layout.features, *own], layout.columns, unlabelled]
        if not (fitting := [option for option in fitting if len(option) == len(names)]):
            raise ValueError(
                f"{table.path} has {len(names)} columns, but with no header to match them by it needs "
                f"the model's {len(layout.features)} features, or all {len(layout.columns)} training columns"
            )
        names = fitting[0]
        if table.named or layout.named:
            tell("Columns are matched by position, since one of the two tables has no header.")
    finder = Names(table, names)
    features = [finder.get(name) for name in layout.features]
    # A loose match must not take a column that another feature has by its very name.
    exact = set(layout.features)
    features = [
        None if place is None or (names[place] != name and names[place] in exact) else place
        for name, place in zip(layout.features, features, strict=True)
    ]
    lacking = [name for name, place in zip(layout.features, features, strict=True) if place is None]
    if len(lacking) == len(features):
        raise ValueError(
            f"{table.path} has none of the model's columns, which are {listed(lacking)}"
        )
    if lacking:
        tell(f"{table.path} lacks {listed(lacking)}; that counts as missing in every row.")
    label = finder.chosen(choices.label, "--label") if choices.label else finder.get(layout.label)
    identifier = finder.get(layout.identifier or None)
    if choices.identifier:
        identifier = finder.chosen(choices.identifier, "--id")
    elif identifier is None:
        identifier = likely_identifier(table, head, {label, *features})
    return Roles(features, label, identifier)
