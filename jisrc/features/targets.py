"""Labels as people type them: classes that may have several spellings, or quantities."""

import collections
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from jisrc.features.parsing import Parser
from jisrc.features.settling import Request
from jisrc.features.spelling.base import Conventions
from jisrc.features.spelling.cells import HOLES, key, loosely
from jisrc.features.spelling.numbers import NumberEvidence

# Labels with no more distinct values than these are classes. Both are rules of thumb.
FEWEST_FRACTIONS, FEWEST_WHOLE = 10, 20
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


def as_numbers(labels: pd.Series, title: str, conventions: Conventions) -> np.ndarray:
    """The labels as numbers in any spelling, with NaN for a hole. It raises if one is neither."""
    frame = labels.astype(object).to_frame()
    return Parser(frame, [Request(title, "number")], conventions, conventions).parse(frame)[:, 0]


def are_quantities(labels: Sequence[str], conventions: Conventions) -> bool:
    """Whether the labels measure something, and do not name classes.

    They must be numbers, with fractions, with many values or with hardly a repeat. Many whole
    numbers are still classes if they are about equally common, or count from 0 or 1 and all repeat.
    """
    counts = collections.Counter(label for label in labels if key(label) not in HOLES)
    evidence = NumberEvidence(list(counts), counts.total())
    if not evidence.fits:
        return False
    spelling = evidence.spelling(
        conventions._replace(semicolons=False, decimal=conventions.decimal or ".")
    )
    found = collections.Counter[float]()
    for label, count in counts.items():
        if (value := spelling.read(label)) is not None:
            found[value] += count
    values, sizes = np.array([*found]), np.array([*found.values()])
    if 3 < counts.total() < 1.25 * len(values):
        return True
    if (values % 1).any() or spelling.unit:
        return len(values) > FEWEST_FRACTIONS
    numbered = (
        values.min() in (0, 1) and np.ptp(values) < len(values) and sizes.max() <= 20 * sizes.min()
    )
    classes = sizes.min() > 1 and (numbered or sizes.max() <= 2 * sizes.min())
    return len(values) > FEWEST_WHOLE and not classes
