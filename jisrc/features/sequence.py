"""Tell a column that follows the order in which rows were recorded from one that measures them.

Later rows lie beyond all that a model has seen of such a column. The thresholds are rules of thumb.
"""

import numpy as np

from jisrc.features.names import names_a_time

# In fewer rows, a pattern may be chance.
FEWEST_ROWS = 10
# The seconds from 1970 to about 2000 and 2040, and to the end of ten years.
EPOCHS, DECADE = (0.95e9, 2.2e9), 3.2e8


def is_sorted(values: np.ndarray) -> bool:
    """Whether the values rise or fall, with few exceptions, and are not all the same."""
    steps = np.diff(values)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return more > 0 and 20 * fewer <= more


def is_even(values: np.ndarray) -> bool:
    """Whether the values are spread evenly over their range, as a clock's readings are.

    The bound is the 5% point of Kolmogorov's distance, but no less than 0.05.
    """
    distinct = np.unique(values)
    fractions = (distinct - distinct[0]) / (np.ptp(distinct) or 1)
    distance = np.abs(fractions - np.linspace(0, 1, len(distinct))).max()
    return bool(distance <= max(1.36 / len(distinct) ** 0.5, 0.05))


def is_epoch(values: np.ndarray) -> bool:
    """Whether the values look like Unix times, in seconds or their thousandths."""
    unit = 1000.0 ** np.round(np.log(max(values[0], 1) / 1.5e9) / np.log(1000)).clip(0, 3)
    if not EPOCHS[0] < values[0] / unit < EPOCHS[1]:
        return False
    return bool(EPOCHS[0] < values.min() / unit and np.ptp(values) / unit < DECADE)


def dates_the_rows(name: str | None, values: np.ndarray, is_date: bool) -> bool:
    """Whether the observed `values` only say when each row was recorded.

    They do if they are times that follow the rows' order, or moments that hardly any rows share.
    """
    if len(values) < FEWEST_ROWS:
        return False
    epoch = is_epoch(values)
    if not (is_date or epoch or names_a_time(name)):
        return False
    n_distinct = len(np.unique(values))
    moments = epoch or (is_date and ((values - values[0]) % 3600).any())
    in_order = is_sorted(values) and (is_date or epoch or (n_distinct > 2 and is_even(values)))
    return bool(in_order or (moments and n_distinct > 0.9 * len(values)))


def follows_the_rows(values: np.ndarray) -> bool:
    """Whether the observed `values` rise or fall evenly from row to row, whatever they are."""
    if len(values) < FEWEST_ROWS or not is_sorted(values):
        return False
    return len(np.unique(values)) >= FEWEST_ROWS and is_even(values)
