"""Tell a column that follows the order in which rows were recorded from one that measures them.

Later rows lie beyond all that a model has seen of such a column. The thresholds are rules of thumb.
"""

import numpy as np

from jisrc.features.names import names_a_time

# In fewer rows, a pattern may be chance.
FEWEST_ROWS = 10
# The seconds from 1970 to about 2000 and 2040, and to the end of ten years.
EPOCHS, DECADE = (0.95e9, 2.2e9), 3.2e8
YEARS = 1700, 2100


def is_sorted(values: np.ndarray) -> bool:
    """Whether the values rise or fall from the first row to the last, with few exceptions.

    Those of a panel, which begin anew for each subject, do not.
    """
    steps = np.diff(values)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    if not more or 20 * fewer > more:
        return False
    ranks = np.unique(values, return_inverse=True)[1]
    return bool(abs(np.corrcoef(ranks, np.arange(len(values)))[0, 1]) > 0.8)


def is_even(values: np.ndarray) -> bool:
    """Whether the values are spread evenly over their range, as a clock's readings are.

    Kolmogorov's distance must be under its 5% point or 0.05, plus one step between the values.
    """
    ordered = np.sort(values)
    fractions = (ordered - ordered[0]) / (np.ptp(ordered) or 1)
    distance = np.abs(fractions - np.linspace(0, 1, len(ordered))).max()
    return bool(distance <= max(1.36 / len(ordered) ** 0.5, 0.05) + 1 / len(np.unique(ordered)))


def are_years(values: np.ndarray) -> bool:
    """Whether the values are in order, and could all be years."""
    return bool(YEARS[0] <= values.min() and values.max() <= YEARS[1]) and is_sorted(values)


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
    epoch = not is_date and is_epoch(values)
    if not (is_date or epoch):
        timed = names_a_time(name) and is_sorted(values)
        # A table may be sorted by a time to an event, but such times are not spread evenly.
        steady = timed and len(distinct := np.unique(values)) > 2 and is_even(distinct)
        return steady or (
            are_years(values) and (timed or bool((np.abs(np.diff(values)) == 1).all()))
        )
    moments = epoch or ((values - values[0]) % 3600).any()
    return is_sorted(values) or bool(moments and len(np.unique(values)) > 0.9 * len(values))


def follows_the_rows(values: np.ndarray) -> bool:
    """Whether the observed `values` rise or fall evenly, as a count or in equal steps."""
    if len(values) < FEWEST_ROWS or not is_sorted(values):
        return False
    # A sheet that is sorted by a measurement has steps of all sizes.
    steps = np.diff(np.unique(values))
    counted = not (values % 1).any() or steps.std() < 0.5 * steps.mean()
    return len(steps) >= FEWEST_ROWS - 1 and bool(counted) and is_even(values)
