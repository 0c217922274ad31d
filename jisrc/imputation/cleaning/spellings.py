"""Find the levels of a category that are misspellings of others, such as Femal beside Female."""

import difflib
import re

import numpy as np

# The constants of this module are rules of thumb.
# A misspelling is so many times rarer than its level, and at least so much like it.
RARER, LIKENESS = 10, 0.75
# The odds that such a level is a mistake, in a column that has no other rare level.
ODDS = 100
# Only the commonest levels can have been meant.
MOST_MEANT = 200


def misspellings(levels: tuple[str, ...], known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each level, the log odds that it is misspelt, or −∞, and the level that was meant.

    `known` are the training values. Where rare levels abound, as among towns, a likeness is more
    often chance.
    """
    counts = np.bincount(known.astype(int), minlength=len(levels))
    meant, common = np.arange(len(levels)), np.argsort(-counts, kind="stable")[:MOST_MEANT]
    rare = np.flatnonzero(RARER * counts.clip(min=1) <= counts.max())
    for at in rare:
        rivals = common[counts[common] >= RARER * max(counts[at], 1)]
        alike = (other for other in rivals if _is_slip(levels[at], levels[other]))
        meant[at] = next(alike, at)
    slips = meant != np.arange(len(levels))
    odds = ODDS / (1 + np.count_nonzero(~slips[rare] & (counts[rare] <= 2)))
    return np.where(slips, np.log(odds), -np.inf), meant


def _is_slip(first: str, second: str) -> bool:
    """Whether they differ slightly within one long word. Digits, signs and prefixes mean a lot."""
    words = [re.split(r"([^\W\d]+)", text.casefold()) for text in (first, second)]
    pairs = [pair for pair in zip(*words, strict=False) if pair[0] != pair[1]]
    if len(words[0]) != len(words[1]) or len(pairs) != 1:
        return False
    [(own, other)] = pairs
    if (
        len(other) < 4
        or not other.isalpha()
        or own[:1] != other[:1]
        or abs(len(own) - len(other)) > 1
    ):
        return False
    matched = difflib.SequenceMatcher(None, own, other).ratio() * (len(own) + len(other)) / 2
    return matched >= max(len(own), len(other)) - 1.01 and matched >= LIKENESS * len(other)
