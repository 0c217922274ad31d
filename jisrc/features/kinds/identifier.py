"""A column that names the rows, and would let a model learn them by heart."""

import dataclasses
import re

import numpy as np

from jisrc.features import names
from jisrc.features.column import Column
from jisrc.features.kinds.base import Kind
from jisrc.features.kinds.categories import level_counts, mean_words
from jisrc.features.sequence import FEWEST_ROWS, are_years, is_epoch, is_even, is_sorted

# A measured column in which chance should repeat so many values repeats none once in 3,000 times.
SURE_REPEATS = 8
# A serial number has at least so many digits.
SERIAL_DIGITS = 6
# Distinct texts that have more words than this on average are free text.
MOST_WORDS = 3


@dataclasses.dataclass(frozen=True)
class Identifier(Kind):
    """An index, or texts or whole numbers that are told by their name or their pattern."""

    name, sense, why_left_out = "identifier", "text", "it names the rows"

    @classmethod
    def matches(cls, column: Column) -> bool:
        if column.is_index or names.names_the_index(column.name):
            return True
        if not (column.is_whole or column.sense == "text"):
            return False
        if names.names_an_identifier(column.name):
            return column.is_whole or not _are_a_few_words(column)
        return _numbers_the_rows(column) if column.is_whole else _names_the_rows(column)


def _are_a_few_words(column: Column) -> bool:
    """Whether the texts are categories, such as a league's letters, despite the column's name."""
    counts = level_counts(column)
    return all(map(str.isalpha, counts)) and 50 * len(counts) <= sum(counts.values())


def _names_the_rows(column: Column) -> bool:
    """Whether each row has a short text of its own."""
    counts, n_rows = level_counts(column), len(column.numbers)
    n_texts = sum(map(bool, counts.values()))
    # Filling in another's number or address would be worse than leaving a hole.
    addresses = all(re.fullmatch(r"\S+@\S+\.\w+|https?://\S+", name) for name in counts)
    # A subject whose texts have no digit is more likely a topic than a person.
    numbered = all(re.search(r"\d", name) for name in counts)
    if n_texts >= FEWEST_ROWS and (addresses or (numbered and names.names_a_person(column.name))):
        return True
    if n_texts == n_rows and (column.leading or names.may_name_an_identifier(column.name)):
        return True
    return n_rows >= FEWEST_ROWS and n_texts >= 0.98 * n_rows and mean_words(counts) <= MOST_WORDS


def _numbers_the_rows(column: Column) -> bool:
    """Whether the whole numbers were handed out, and not measured."""
    values, name = column.observed, column.name
    if names.names_a_person(name) and len(np.unique(values)) >= FEWEST_ROWS and values.min() > 0:
        return True
    if len(values) < 0.98 * len(column.numbers):
        return False
    n_distinct = len(np.unique(values))
    repeats, suggested = len(values) - n_distinct, names.may_name_an_identifier(name)
    if suggested and (
        not repeats or (n_distinct >= FEWEST_ROWS and is_sorted(values) and is_even(values))
    ):
        return True
    if len(values) < FEWEST_ROWS or 50 * repeats > len(values):
        return False
    if (
        names.names_a_time(name)
        or names.names_a_rank(name)
        or is_epoch(values)
        or are_years(values)
    ):
        return False
    if names.ends_in_number(name):
        return True
    lowest, low, high, highest = np.quantile(values, [0, 0.25, 0.75, 1])
    # Counting leaves no repeats, where so many measurements in so narrow a range would have some.
    counted = len(values) ** 2 / (4 * (high - low + 1)) >= SURE_REPEATS + 10 * repeats
    running = np.mean(np.diff(values) == 1) >= 0.9
    # Serial numbers have one length, and are spread evenly over much of what it allows.
    digits = len(f"{highest:.0f}")
    serial = digits >= SERIAL_DIGITS and lowest >= 10.0 ** (digits - 1) and highest > 4 * lowest
    return bool(counted or running or (serial and len(values) >= 50 and is_even(values)))


def may_be_data(column: Column) -> bool:
    """Whether only the pattern of its numbers, and not its name, has made it an identifier."""
    tests = (
        names.names_an_identifier,
        names.may_name_an_identifier,
        names.ends_in_number,
        names.names_a_person,
        names.is_placeholder,
    )
    return column.is_whole and not column.is_index and not any(test(column.name) for test in tests)
