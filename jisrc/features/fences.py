"""Tell which values lie so far from the rest of their column that they must be mistakes or codes.

All rules look at a column's distinct values, so a value that is often repeated, as a zero, a cap or
a code for missing is, counts once. The thresholds are rules of thumb.
"""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Scalar

# A value is far if it lies so many spans beyond the others. A span is the distance from their
# median to their last value, or their interquartile range if that is more. A Gaussian's fence is
# then at about ten standard deviations. A code for missing need not lie as far.
SPANS, SPANS_FOR_A_CODE = 3, 2
# A value stands apart if it has come this fraction of the way to being far. One that is alone in
# its row counts as if it lay no further outside the others' range than `MARGIN` of that range.
APART, MARGIN = 0.25, 0.05
# With fewer distinct values, such as a design's doses, one that many rows have is never a mistake.
FEWEST_DISTINCT = 8
# In fewer rows, only a code for missing can be told.
FEWEST_ROWS = 10


def _codes() -> np.ndarray:
    nines = [
        float("9" * count + end) for count in range(1, 11) for end in ("", "8", "7", ".9", ".99")
    ]
    alike = [float(digit * count) for digit in "678" for count in range(2, 9)]
    limits = [255, 32767, 32768, 65535, 2**31 - 1, 2**31]
    return np.array([-1, -7, -8, *nines, *alike, *limits, *(-np.array([*nines, *alike, *limits]))])


# The values that people and programs commonly write for "missing".
CODES = _codes()
# A code that is smaller than this is an ordinary number too, so it must repeat to be told.
PLAIN_CODE = 90


class Fences(NamedTuple):
    """Bounds for each column, from its training values that are not far."""

    lowest: np.ndarray
    highest: np.ndarray
    low: np.ndarray  # values under this are far
    high: np.ndarray
    low_code: np.ndarray  # a value under this is far if it is one of the plain `CODES`
    high_code: np.ndarray
    tiny: np.ndarray  # positive values under this are far, as on a log scale
    floor: np.ndarray  # `lowest`, or the next value if that one stands apart
    ceiling: np.ndarray

    @classmethod
    def none(cls, count: int) -> "Fences":
        """With which no value of so many columns is far."""
        return cls(
            *np.repeat([[-np.inf], [np.inf]] * 3 + [[0], [-np.inf], [np.inf]], count, axis=1)
        )

    def far(self, values: np.ndarray) -> np.ndarray:
        """Whether each of the values is far. A hole is not."""
        far = np.zeros(values.shape, bool)
        rows, at = np.nonzero((values < self.lowest) | (values > self.highest))
        value = values[rows, at]
        beyond = (value < self.low_code[at]) | (value > self.high_code[at])
        is_code = beyond & (np.abs(value) > PLAIN_CODE) & np.isin(value, CODES)
        tiny = (value > 0) & (value < self.tiny[at])
        far[rows, at] = (value < self.low[at]) | (value > self.high[at]) | is_code | tiny
        return far

    def winsorised(self, values: np.ndarray) -> np.ndarray:
        """The values, with none much further outside its column's range than another in its row.

        A row that is extreme in several columns stays as it is, but one cell alone can then pull
        an answer no further than an ordinary extreme value does.
        """
        rows = np.flatnonzero(((values < self.floor) | (values > self.ceiling)).any(axis=1))
        if not len(rows):
            return values
        own, ranges = values[rows], np.nan_to_num(self.ceiling - self.floor, posinf=1)
        outside = np.fmax(np.fmax(self.floor - own, own - self.ceiling), 0) / ranges
        second = np.sort(np.pad(outside, [(0, 0), (1, 0)]), axis=1)[:, -2, None]
        allowed, values = (MARGIN + 2 * second) * ranges, values.copy()
        values[rows] = own.clip(self.floor - allowed, self.ceiling + allowed)
        return values

    def unclipped(self) -> "Fences":
        """With which no value is winsorised."""
        none = Fences.none(len(self.floor))
        return self._replace(floor=none.floor, ceiling=none.ceiling)

    def without(self, columns: np.ndarray) -> "Fences":
        """With no value far in the flagged columns."""
        pairs = zip(Fences.none(len(columns)), self, strict=True)
        return Fences(*(np.where(columns, none, own) for none, own in pairs))

    def tight(self, columns: np.ndarray) -> "Fences":
        """With all values far that lie outside the training range of the flagged columns."""
        low, high = np.where(columns, [self.lowest, self.highest], [self.low, self.high])
        return self._replace(low=low, high=high)


@np.errstate(over="ignore", invalid="ignore")
def fit_fences(values: np.ndarray, one_unit: bool) -> Fences:
    """The fences of training `values` with NaN, among which some may be far.

    If the columns share `one_unit`, as pixels do, each may vary as much as the liveliest do.
    """
    ordered = np.sort(values, axis=0)
    distinct = ordered.copy()
    distinct[1:][ordered[1:] == ordered[:-1]] = np.nan
    distinct.sort(axis=0)
    counts = np.count_nonzero(distinct == distinct, axis=0)
    marks = _quantiles(distinct, counts)
    quartiles = np.nan_to_num(marks[3] - marks[1])
    least_span = np.quantile(quartiles, 0.9) if one_unit else 0.0
    gaps = np.fmax.reduce(np.diff(distinct, axis=0), initial=0)
    few = (counts < 2 * FEWEST_DISTINCT) & (gaps > least_span)
    suspect = (
        (gaps > np.maximum(quartiles, least_span)) | few | np.isin(distinct[0], CODES[CODES < 0])
    )
    inner = marks[[0, -1]]
    below, above = np.full((2, len(counts)), [[-np.inf], [np.inf]])
    for at in np.flatnonzero(suspect & (counts > 2)):
        own, repeats = np.unique(
            ordered[:, at][ordered[:, at] == ordered[:, at]], return_counts=True
        )
        first, end = _bulk(own, repeats, least_span)
        kept, times = own[first:end], repeats[first:end]
        inner[:, at] = [
            side[-1 - _n_apart(side, times[::step])] for step in (-1, 1) for side in [kept[::step]]
        ]
        if end - first < len(own):
            below[at] = (own[first - 1] + own[first]) / 2 if first else -np.inf
            above[at] = (own[end - 1] + own[end]) / 2 if end < len(own) else np.inf
            counts[at] = end - first
            marks[:, at] = np.quantile(own[first:end], [0, 0.25, 0.5, 0.75, 1])
    fences = _around(marks, counts, least_span, below, above, inner, one_unit)
    return fences.unclipped() if one_unit else fences


def _quantiles(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ends and quartiles of each column, which is sorted and has `counts` values before NaN."""
    ranks = np.outer([0, 0.25, 0.5, 0.75, 1], (counts - 1).clip(min=0))
    low, high = (
        np.take_along_axis(distinct, end(ranks).astype(int), 0) for end in (np.floor, np.ceil)
    )
    return low + ranks % 1 * (high - low)


def _allowance(
    marks: np.ndarray, count: Scalar, least_span: float
) -> tuple[np.ndarray, np.ndarray]:
    """The span at the end where `marks` end, and how many spans beyond it a value may lie.

    Few values allow more, and so does a long tail, which is continued geometrically.
    """
    _, other, middle, near, edge = marks
    reach = np.abs(edge - middle)
    span = np.maximum(np.maximum(reach, np.abs(near - other)), least_span)
    tail = reach / np.maximum(np.abs(near - middle), 1e-3 * reach + 1e-300)
    return span, np.maximum(SPANS + 20 / np.maximum(count, 1), tail / 2)


def _bulk(distinct: np.ndarray, repeats: np.ndarray, least_span: float) -> tuple[int, int]:
    """The slice of a column's `distinct` values that are not far."""
    first, end = 0, len(distinct)
    # Negative codes in a column that has no other negative value are codes, however near they are.
    negative = np.count_nonzero(distinct < 0)
    sure = (distinct < -1) & ((repeats > 1) | (distinct < -PLAIN_CODE))
    if negative <= end - 2 and np.all(np.isin(distinct[:negative], CODES)) and sure[:1].all():
        first = int(np.count_nonzero(distinct < -1))
    for _ in range(2):
        end -= _n_far(distinct[first:end], repeats[first:end], least_span)
        first += _n_far(distinct[first:end][::-1], repeats[first:end][::-1], least_span)
    return first, end


def _gaps(distinct: np.ndarray, least_span: float) -> tuple[np.ndarray, ...]:
    """For each way to cut off the last values, a twentieth at most or three, with the most first:

    how many are left, their span, the gap after them in spans, and the spans that are allowed.
    """
    counts = len(distinct) - np.arange(min(max(3, len(distinct) // 20), len(distinct) - 2), 0, -1)
    ranks = np.outer([0, 0.25, 0.5, 0.75, 1], counts - 1)
    spans, allowed = _allowance(
        np.interp(ranks, np.arange(len(distinct)), distinct), counts, least_span
    )
    return counts, spans, np.abs(distinct[counts] - distinct[counts - 1]) / spans, allowed


def _n_apart(distinct: np.ndarray, repeats: np.ndarray) -> int:
    """How many of the last values stand apart, and occur only once."""
    counts, _, gaps, allowed = _gaps(distinct, 0)
    apart = counts[(gaps > APART * allowed) & (counts >= FEWEST_DISTINCT)]
    return next((len(distinct) - count for count in apart if repeats[count:].max() == 1), 0)


def _n_far(distinct: np.ndarray, repeats: np.ndarray, least_span: float) -> int:
    """How many of the last values are far. Repeated zeros are not."""
    (counts, spans, gaps, allowed), total = _gaps(distinct, least_span), repeats.sum()
    for at in np.flatnonzero(gaps >= SPANS_FOR_A_CODE):
        count = counts[at]
        beyond, cells = distinct[count:], repeats[count:]
        # Among few levels, one more step like theirs is no gap.
        step = np.median(np.abs(np.diff(distinct[:count])))
        if cells[beyond == 0].sum() > 1 or gaps[at] * spans[at] <= SPANS_FOR_A_CODE * step:
            continue
        coded = np.isin(beyond, CODES) & ((cells > 1) | (np.abs(beyond) > PLAIN_CODE))
        # Several values that repeat, and are no codes, are a cluster of real ones.
        cluster = np.count_nonzero((cells > 1) & ~coded) > 1
        rare = cells.sum() <= max(1, total // 50)
        mistaken = total >= FEWEST_ROWS and (rare or count >= FEWEST_DISTINCT) and not cluster
        if coded[0] or (mistaken and gaps[at] > allowed[at]):
            return len(beyond)
    return 0


def _around(
    marks: np.ndarray,
    counts: np.ndarray,
    least_span: float,
    below: np.ndarray,
    above: np.ndarray,
    inner: np.ndarray,
    one_unit: bool,
) -> Fences:
    """The fences around the bulk of each column. They lie no further than `below` and `above`."""
    lowest, _, middle, _, highest = marks
    (down, downs), (up, ups) = (
        _allowance(side, counts, least_span) for side in (marks[::-1], marks)
    )
    low, high = np.maximum(lowest - downs * down, below), np.minimum(highest + ups * up, above)
    low_code = np.where(lowest >= 0, 0, lowest - SPANS_FOR_A_CODE * down)
    ratio = np.divide(lowest, middle, out=0 * lowest, where=(lowest > 0) & (not one_unit))
    tiny = lowest * np.minimum(ratio**downs, 0.1)
    if one_unit:
        # One column of an image is not shifted just because some images are darker.
        lowest = np.maximum(low, np.nanmin(lowest))
        highest = np.minimum(high, np.nanmax(highest))
    fences = Fences(
        lowest, highest, low, high, low_code, highest + SPANS_FOR_A_CODE * up, tiny, *inner
    )
    return fences.without(~(up > 0))
