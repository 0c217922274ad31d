"""The parts of a page about a table's cells: its holes, their fills, and the suspects."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from jisrc.report.charts import MARKED, OBSERVED
from jisrc.report.page import bar, cells, figure, image_element, shortened, table

# The page shows at most so many columns, sets of missing columns, and suspects.
MOST_COLUMNS, MOST_PATTERNS, MOST_SUSPECTS = 60, 8, 100
# Of a set of missing columns, so many are named.
MOST_NAMES = 6
# The rows of a long table are drawn in so many bins.
STRIP_BINS = 500


class Card(NamedTuple):
    """One column's chart, under its name and a line of text."""

    name: str
    note: str
    chart: str  # from `charts`


def foremost(counts: np.ndarray) -> np.ndarray:
    """The positions of the columns that the page has room for: those with the largest `counts`."""
    return np.sort(
        np.argsort(-counts, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(counts))]
    )


def some_of(shown: int, total: int | np.integer, which: str) -> str:
    """A sentence that says so if not all columns are shown."""
    return f" Of {total:,} such columns, these are the {shown} with {which}." * bool(shown < total)


def key(colour: str, text: str) -> str:
    return f'<span class="key" style="background:{colour}"></span>{escape(text)}'


def hole_pattern(names: Sequence[str], holes: np.ndarray) -> str:
    """Where each column has its holes, and which columns are missing together."""
    heading, counts = "<h2>The pattern of holes</h2>", holes.sum(axis=0)
    if not counts.any():
        return heading + "<p>The table has no holes.</p>"
    shown, n_rows = foremost(counts), len(holes)
    rows = (
        [
            *cells(shortened(names[at]), f"{counts[at]:,}", f"{counts[at] / n_rows:.1%}"),
            f"<td>{strip(holes[:, at])}</td>",
        ]
        for at in shown
    )
    note = (
        f"<p>{holes.any(axis=1).sum():,} of {n_rows:,} rows have holes, and so have "
        f"{np.count_nonzero(counts):,} of {len(names):,} columns."
        f"{some_of(len(shown), np.count_nonzero(counts), 'the most')} "
        f"Each strip runs from the first row to the last, and marks the {key(MARKED, 'holes')}.</p>"
    )
    header = ["Column", "Holes", "Share", f"Rows 1 to {n_rows:,}"]
    return heading + note + table(header, rows, "figures") + missing_together(names, holes)


def strip(holes: np.ndarray) -> str:
    """A bin of rows is the darker the more holes it has, and even one hole shows."""
    bins = np.arange(len(holes)) * min(STRIP_BINS, len(holes)) // len(holes)
    fractions = np.bincount(bins, holes) / np.bincount(bins)
    shade = np.where(fractions > 0, 0.25 + 0.75 * fractions, 0)[None, :, None]
    colours = shade * np.divide(ImageColor.getrgb(MARKED), 255) + (1 - shade) * 0.94
    return image_element(colours, "strip", "The rows that have a hole")


def missing_together(names: Sequence[str], holes: np.ndarray) -> str:
    """The commonest sets of columns that a row lacks, unless no two rows lack the same."""
    packed, counts = np.unique(np.packbits(holes[holes.any(axis=1)], 1), axis=0, return_counts=True)
    order = [at for at in np.argsort(-counts, kind="stable")[:MOST_PATTERNS] if counts[at] > 1]

    def row(at: int) -> list[str]:
        places = np.flatnonzero(np.unpackbits(packed[at]))
        more = f" and {len(places) - MOST_NAMES:,} more" * (len(places) > MOST_NAMES)
        lacking = ", ".join(shortened(names[place], 20) for place in places[:MOST_NAMES]) + more
        return [*cells(lacking, f"{counts[at]:,}"), bar(counts[at] / counts.max())]

    listing = table(["The row lacks exactly", "Rows", ""], map(row, order), "figures")
    return f"<h3>The commonest sets of holes</h3>{listing}" * bool(order)


def grid(heading: str, note: str, cards: Iterable[Card]) -> str:
    """`note` is HTML."""
    parts = "".join(
        f"<div><h3>{escape(shortened(name))}</h3><p>{escape(own)}</p>{chart}</div>"
        for name, own, chart in cards
    )
    return f'<h2>{heading}</h2><p>{note}</p><div class="cards">{parts}</div>' * bool(parts)


def filled_columns(cards: Sequence[Card], total: int | np.integer, drawn: bool) -> str:
    """The cards compare the observed values with a single fill, or with one that was `drawn`."""
    spread = (
        "These are from the first draw, so they should vary about as much as observed values do."
        if drawn
        else "A single fill is a best guess, so fills vary less than observed values do."
    )
    note = (
        f"The bars are shares of the {key(OBSERVED, 'observed')} and of the "
        f"{key(MARKED, 'filled')} cells. {spread} The two may also differ because the rows with "
        "holes are unlike the others. An error is the RMSE on held-out cells, or the share of "
        "wrong levels, and the baseline is that of the mean or the commonest level."
        f"{some_of(len(cards), total, 'the most holes')}"
    )
    return grid("Filled against observed values", note, cards)


def suspect_columns(cards: Sequence[Card], total: int) -> str:
    note = (
        f"The {key(MARKED, 'suspects')} among the {key(OBSERVED, 'other cells')}. For numbers, "
        "a cell's value runs from left to right and its expected value from bottom to top, so the "
        f"two are equal on the line.{some_of(len(cards), total, 'the most suspects')}"
    )
    return grid("Observed against expected values", note, cards)


def suspects_table(header: Sequence[str], lines: Sequence[Sequence[Any]], total: int) -> str:
    """`lines` are the first of a `total` of suspects, and each ends in its score."""
    heading = "<h2>Suspect cells</h2>"
    if not total:
        return heading + "<p>No cell is suspect.</p>"
    note = (
        "<p>The worst come first. A score of 1 means odds of about 10 to 1 that the cell is wrong, "
        "and 2 means 100 to 1."
        + f" These are the first {len(lines):,} of {total:,}." * (len(lines) < total)
        + "</p>"
    )
    rows = (cells(*map(shortened, line)) for line in lines)
    return heading + note + table(map(shortened, header), rows, "figures")


def skipped_suspects() -> str:
    return "<h2>Suspect cells</h2><p>The table is large, so they are left to jisrc clean.</p>"


def gallery(heading: str, names: Sequence[str], pairs: Sequence[Sequence[np.ndarray]]) -> str:
    """Some images, each before and after its change. Their values are from 0 to 1, or NaN."""
    parts = "".join(
        f"<div><h3>{escape(shortened(name))}</h3>"
        f"{''.join(map(figure, pair, ['before', 'after']))}</div>"
        for name, pair in zip(names, pairs, strict=True)
    )
    note = "<p>Missing pixels are pale blue.</p>"
    return f'<h2>{escape(heading)}</h2>{note}<div class="cards">{parts}</div>' * bool(parts)
