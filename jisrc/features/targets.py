"""Labels as people type them, in which one class may have several spellings."""

import re
from collections.abc import Iterable

from jisrc.features.spelling.cells import loosely

NUMERAL = re.compile(r"[-+−]?(0|[1-9]\d*)?(\.\d*)?")


def one_spelling_each(labels: Iterable[str]) -> dict[str, str]:
    """The class of each label. Equal numbers, such as 1 and 1.0, get their shortest spelling.

    A code with leading zeros is text, so 007 is not 7.
    """
    shortest: dict[str | float, str] = {}
    return {
        label: shortest.setdefault(loosely(label), label) if NUMERAL.fullmatch(label) else label
        for label in sorted(set(labels), key=lambda label: (len(label), label))
    }
