"""Tell the user which values a model does not use, and why."""

from collections.abc import Iterator

import numpy as np

from jisrc.features.encoding import Encoder
from jisrc.features.kinds.tick import Tick
from jisrc.features.kinds.times import Timed
from jisrc.features.spelling.cells import listed, plural, spell

# A column has shifted if more than this fraction of so many values lie on one side of its range.
SHIFTED, FEWEST_VALUES = 0.8, 10
# At most so many columns get a sentence each.
MOST_COLUMNS = 8


def left_out_remarks(encoder: Encoder) -> Iterator[str]:
    """A sentence on the columns that are no features, unless the user has asked for that."""
    schema, reasons = encoder.schema, dict[str | None, list]()
    for place in np.flatnonzero(~encoder.used & ~schema.given):
        reasons.setdefault(encoder.why_left_out(place), []).append(schema.title(place))
    if reasons:
        parts = "; ".join(f"{listed(names)} ({reason})" for reason, names in reasons.items())
        yield f"Neither used nor filled: {parts}. The parameter kinds overrules this."


def training_remarks(encoder: Encoder, values: np.ndarray) -> Iterator[str]:
    """Sentences on the tick boxes and the far values in the training rows."""
    far, schema = encoder.fences.far(values), encoder.schema
    if len(ticks := np.flatnonzero(schema.where(Tick) & ~schema.given)):
        names = listed([schema.title(place) for place in ticks])
        yield f"Taken for tick boxes, whose blanks are answers and are not filled: {names}."
    codes, others = dict[float, list](), []
    for place in np.flatnonzero(far.any(axis=0)):
        found, counts = np.unique(values[far[:, place], place], return_counts=True)
        for value, count in zip(found.tolist(), counts.tolist(), strict=True):
            codes.setdefault(value, []).append((place, count))
    for value, cells in codes.items():
        count, timed = sum(count for _, count in cells), isinstance(schema[cells[0][0]], Timed)
        if count == 1 or timed:
            others += [(place, count, "" if timed else f" ({value:g})") for place, count in cells]
            continue
        names = listed([schema.title(place) for place, _ in cells])
        # A small number may be real in another column.
        where = f"{schema.title(cells[0][0])}=" * (len(cells) == 1 and abs(value) < 200)
        yield (
            f"{spell(value)} is in {count:,} cells of {names}, far from all other values, and is "
            "likely a code for missing. Such cells count as missing, and are left as they are. "
            f"To have them filled, pass --missing {where}{spell(value)} "
            "(missing_values= in Python)."
        )
    if others:
        named = [
            f"column {schema.title(place)!r}{value}" for place, _, value in others[:MOST_COLUMNS]
        ]
        yield (
            f"Far from all others of their column, and so counted as missing: "
            f"{plural(sum(count for _, count, _ in others), 'value')}, in {', '.join(named)}"
            f"{', …' * (len(others) > MOST_COLUMNS)}. Such cells are left as they are."
        )


class Drift:
    """Counts, as new rows pass, the values that lie outside the training ranges."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.observed, self.under, self.over, self.far = np.zeros((4, len(encoder.schema)), int)

    def add(self, values: np.ndarray) -> None:
        fences, finite = self.encoder.fences, np.isfinite(values)
        self.observed += finite.sum(axis=0)
        self.under += np.sum(values < fences.lowest, axis=0)
        self.over += np.sum(finite & (values > fences.highest), axis=0)
        self.far += np.sum(finite & self.encoder.ignored(values), axis=0)

    def remarks(self) -> Iterator[str]:
        """Sentences on the columns that have shifted as a whole, and on far values in others."""
        schema, fences = self.encoder.schema, self.encoder.fences
        outside = np.maximum(self.under, self.over)
        shifted = (outside > SHIFTED * self.observed) & (self.observed >= FEWEST_VALUES)
        for place in np.flatnonzero(shifted)[:MOST_COLUMNS]:
            side = "under" if self.under[place] > self.over[place] else "over"
            ends = f" of {fences.lowest[place]:g} to {fences.highest[place]:g}"
            yield (
                f"Column {schema.title(place)!r} has shifted: {outside[place]:,} of its "
                f"{self.observed[place]:,} values lie {side} its training range"
                f"{ends * (not isinstance(schema[place], Timed))}, and "
                f"{self.far[place] or 'none'} of them count as missing."
                + " Check its unit."
                * bool(fences.high[place] > fences.highest[place])
            )
        rest = np.where(shifted & (np.cumsum(shifted) <= MOST_COLUMNS), 0, self.far)
        if rest.any():
            names = listed([schema.title(place) for place in np.flatnonzero(rest)])
            yield (
                f"Far outside the training values, and so counted as missing: "
                f"{plural(rest.sum(), 'value')} in {names}."
            )
