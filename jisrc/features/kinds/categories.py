"""Categories, with or without an order."""

import collections
import dataclasses
import re
from collections.abc import Collection
from typing import Self

import numpy as np

from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.names import names_free_text
from jisrc.features.parsing import UNKNOWN
from jisrc.features.spelling.cells import HOLES, key, loosely

# A column with more distinct texts than this is a category only if they repeat.
FEW_LEVELS = 20
# Texts that have more words than this on average are sentences.
MOST_WORDS = 8


def level_counts(column: Column) -> dict[str, int]:
    """How often each text occurs that is no word for a hole.

    NA is a text, such as North America or Namibia, among codes in capitals, unless the table's
    numbers mark their holes so. A categorical type has holes of its own, and needs no words.
    """
    counts = dict(zip(column.texts, column.counts.tolist(), strict=True))
    if column.declared:
        return counts
    kept = {name: count for name, count in counts.items() if key(name) not in HOLES}
    codes = all(re.fullmatch("[A-Z]{2,5}", name) for name in kept) and set(kept) != {"YES", "NO"}
    if "NA" in counts and "na" not in column.marks and codes and 2 in map(len, kept):
        kept["NA"] = counts["NA"]
    return kept


def mean_words(texts: Collection[str]) -> float:
    """How many words the texts have on average."""
    return sum(name.count(" ") + 1 for name in texts) / max(len(texts), 1)


def _same(name: str) -> str | float:
    """What the spellings of one level share. Aa and AA may differ, and so do 007 and 7."""
    exact = (len(name) <= 2 and name.isalpha()) or re.fullmatch(r"0\d+", name)
    return name if exact else loosely(name)


def _in_order(name: str) -> tuple[bool, str | float, str]:
    return isinstance(loosely(name), str), loosely(name), name


@dataclasses.dataclass(frozen=True)
class Category(Kind):
    """One of the `levels`, each in its commonest spelling. Its value is its position there."""

    name, sense, has_levels = "category", "text", True
    levels: tuple[str, ...] = ()

    @property
    def converts(self) -> bool:
        return True

    @classmethod
    def matches(cls, column: Column) -> bool:
        if column.sense != "text" or column.declared:
            return column.sense == "text"
        counts = level_counts(column)
        if column.nested or (names_free_text(column.name) and mean_words(counts) > 1):
            return False
        words = mean_words(counts)
        repeated = 2 * len(counts) <= sum(counts.values()) and words <= MOST_WORDS
        few = len(counts) <= FEW_LEVELS and (words <= MOST_WORDS or max(counts.values()) > 2)
        return repeated or (few and (len(counts) <= 5 or max(counts.values()) > 1))

    @classmethod
    def fit(cls, column: Column) -> Self:
        counts, levels = level_counts(column), dict[str | float, str]()
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            if counts[name]:
                levels.setdefault(name if column.declared else _same(name), name)
        return cls(tuple(sorted(levels.values(), key=_in_order)))

    def values(self, column: Column) -> np.ndarray:
        """A text that is no level may be one in other letters, or with its zeros dropped."""
        exact = {name: place for place, name in enumerate(self.levels)}
        alike = collections.defaultdict(list)
        for name, place in exact.items():
            alike[loosely(name)].append(place)

        def find(name: str) -> float:
            if name in exact or key(name) in HOLES:
                return exact.get(name, np.nan)
            places = alike[loosely(name)]
            return places[0] if len(places) == 1 else UNKNOWN

        positions = np.nan_to_num(column.numbers, nan=-1).astype(int)
        return np.array([*map(find, column.texts), np.nan])[positions]

    def indicators(self, values: np.ndarray, most: int, fewest: int) -> np.ndarray:
        """The commonest levels get one each. Two levels need none, as their value is 0 or 1."""
        counts = np.bincount(values[np.isfinite(values)].astype(int))
        commonest = np.argsort(-counts, kind="stable")[: most * (len(self.levels) > 2)]
        enough = np.where(np.arange(len(commonest)) < FEW_LEVELS // 2, 1, fewest)
        return np.sort(commonest[counts[commonest] >= enough])

    def nearest(self, estimates: np.ndarray) -> np.ndarray:
        return estimates.round().clip(0, len(self.levels) - 1)

    def shown(self, value: float, rounded: bool) -> str:
        return self.levels[int(value)]

    def described(self, value: float) -> str:
        return self.levels[int(value)]

    def __str__(self) -> str:
        return f"{self.name} of {len(self.levels):,}"


@dataclasses.dataclass(frozen=True)
class Ordered(Category):
    """A category whose `levels` are in order, so that its value is one feature."""

    name = "ordered"

    @classmethod
    def matches(cls, column: Column) -> bool:
        return column.sense == "text" and column.ordered

    @classmethod
    def fit(cls, column: Column) -> Self:
        """The order is that of the column's type, or else that of its numbers."""
        if column.declared:
            return cls(tuple(column.texts))
        kind = super().fit(column)
        if any(isinstance(loosely(name), str) for name in kind.levels):
            raise ValueError(
                f"the levels of {column.name!r} have no order of their own; list them in order, "
                f"as in --kind '{column.name}=low<mid<high' or kinds={{{column.name!r}: [...]}}"
            )
        return kind

    def indicators(self, values: np.ndarray, most: int, fewest: int) -> np.ndarray:
        return np.zeros(0, int)
