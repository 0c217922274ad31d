"""Small charts in SVG, which compare some cells of a column with its others."""

from collections.abc import Callable, Sequence
from html import escape

import numpy as np

from jisrc.report.page import shortened

# The colours of the observed cells, and of those that are compared with them.
OBSERVED, MARKED = "#a9b4c0", "#d95f02"
WIDTH, HEIGHT, LINE = 260, 110, 18
N_BINS, MOST_LEVELS, MOST_POINTS = 24, 6, 250

# It gives a value as the page shows it.
Describe = Callable[[float], str]


def svg(height: float, parts: Sequence[str], description: str) -> str:
    box = f'viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(description)}"'
    return f"<svg {box}>{''.join(parts)}</svg>"


def rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>' if width and height else ""


def label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def axis(low: str, high: str) -> list[str]:
    """The line under a chart, with the values at its ends."""
    ends = [label(0, HEIGHT + 13, low), label(WIDTH, HEIGHT + 13, high, "end")]
    return [rectangle(0, HEIGHT, WIDTH, 1, "#555"), *ends]


def bulk(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, less a tail that would squeeze all others into one corner."""
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    reach = (high - low) / 2 or np.inf
    least, most = values.min(), values.max()
    return (least if least >= low - reach else low), (most if most <= high + reach else high)


def ends(values: np.ndarray, low: float, high: float, describe: Describe) -> tuple[str, str]:
    """The labels of an axis, whose ends also hold the `values` beyond them."""
    under, over = bool(values.min() < low), bool(values.max() > high)
    return "≤ " * under + describe(low), "≥ " * over + describe(high)


def histograms(observed: np.ndarray, marked: np.ndarray, describe: Describe) -> str:
    """The fraction of each set of numbers in each bin, side by side."""
    low, high = bulk(both := np.concatenate([observed, marked]))
    span, count = (high - low) or 1.0, N_BINS
    if not (both % 1).any():
        # Each bin takes the same count of whole numbers, or else every few would stand out.
        step = np.ceil((high - low + 1) / N_BINS)
        count = int(np.ceil((high - low + 1) / step))
        span = count * step
    bins = (
        ((own.clip(low, high) - low) * count / span).astype(int).clip(max=count - 1)
        for own in (observed, marked)
    )
    fractions = np.array([np.bincount(own, minlength=count) / max(len(own), 1) for own in bins])
    heights, width = (HEIGHT - 4) * fractions / fractions.max(), WIDTH / count
    bars = [
        rectangle((at + 0.06 + 0.44 * side) * width, HEIGHT - height, 0.44 * width, height, colour)
        for side, colour in enumerate((OBSERVED, MARKED))
        for at, height in enumerate(heights[side])
    ]
    return svg(HEIGHT + LINE, [*bars, *axis(*ends(both, low, high, describe))], "Two histograms")


def level_bars(observed: np.ndarray, marked: np.ndarray, describe: Describe) -> str:
    """The fraction of each set that has each of the commonest levels."""
    levels, positions = np.unique(np.concatenate([observed, marked]), return_inverse=True)
    sets = np.split(positions, [len(observed)])
    fractions = np.array(
        [np.bincount(own, minlength=len(levels)) / (len(own) or 1) for own in sets]
    )
    shown = np.sort(np.argsort(-fractions.max(axis=0), kind="stable")[:MOST_LEVELS])
    names, parts = [shortened(describe(level), 14) for level in levels[shown]], []
    if others := len(levels) - len(shown):
        names.append(f"{others:,} more")
    lengths = np.column_stack([fractions[:, shown], np.delete(fractions, shown, 1).sum(axis=1)])
    lengths, start = 0.6 * WIDTH * lengths / lengths.max(), 0.39 * WIDTH
    for at, name in enumerate(names):
        parts.append(label(round(start - 5), LINE * at + 14, name, "end"))
        for side, colour in enumerate((OBSERVED, MARKED)):
            parts.append(rectangle(start, LINE * at + 3 + 7 * side, lengths[side, at], 7, colour))
    return svg(LINE * len(names) + 4, parts, "The fraction of each level")


def scatter(
    values: np.ndarray, expected: np.ndarray, marked: np.ndarray, describe: Describe
) -> str:
    """Each value, from left to right, against the expected one, from bottom to top."""
    low, high = bulk(both := np.concatenate([values, expected]))
    # A margin keeps the farthest values apart from the tail.
    low, high = np.clip([both.min(), both.max()], 1.3 * low - 0.3 * high, 1.3 * high - 0.3 * low)
    x, y = ((own.clip(low, high) - low) / ((high - low) or 1) for own in (values, expected))
    x, y = 4 + (WIDTH - 8) * x, HEIGHT - 4 - (HEIGHT - 8) * y
    parts = [f'<path d="M4 {HEIGHT - 4}L{WIDTH - 4} 4" stroke="#ddd"/>']
    for rows, colour, size in (~marked, OBSERVED, 3.5), (marked, MARKED, 6):
        some = np.flatnonzero(rows)[:: -(-np.count_nonzero(rows) // MOST_POINTS) or 1]
        dots = "".join(f"M{x[row]:.0f} {y[row]:.0f}h0" for row in some)
        parts.append(
            f'<path d="{dots}" stroke="{colour}" stroke-width="{size}" stroke-linecap="round"/>'
        )
    parts += axis(*ends(both, low, high, describe))
    return svg(HEIGHT + LINE, parts, "Values against expected values")
