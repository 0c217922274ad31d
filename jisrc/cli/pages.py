"""What the reports of `impute` and `clean` show of a table, or of a folder of images."""

import numpy as np

from jisrc.cli.cases import viewer
from jisrc.cli.fillers import Errors
from jisrc.cli.inputs import Own
from jisrc.cli.listings import Suspects
from jisrc.cli.summaries import error_figure
from jisrc.features.spelling.cells import plural
from jisrc.report import cells, charts

MOST_IMAGES = 12


def fills_page(
    own: Own, filled: np.ndarray, errors: Errors | None, suspects: Suspects | None, drawn: bool
) -> str:
    """The body of the report of `impute`. `filled` is a single fill, or one that was `drawn`."""
    values, source = own.batch.values, own.source
    counts = np.isnan(values).sum(axis=0) * own.known
    if source.layout.image:
        return gallery(own, filled, own.batch.holes, "The images with the most holes")

    def card(place: int) -> cells.Card:
        kind, column, note = source.schema[place], values[:, place], f"{counts[place]:,} filled"
        at, levelled = np.count_nonzero(own.known[:place]), kind.has_levels
        if errors and errors.own[at] >= 0:
            error, plain = (
                error_figure(kind, array[at]) for array in (errors.own, errors.baseline)
            )
            note += f"\nerror {error}, baseline {plain}"
        chart = charts.level_bars if levelled else charts.histograms
        observed, fills = column[np.isfinite(column)], filled[np.isnan(column), place]
        fills = kind.nearest(fills) if levelled else fills
        return cells.Card(source.title(place), note, chart(observed, fills, kind.described))

    cards = [*map(card, cells.foremost(counts))]
    fills = cells.filled_columns(cards, np.count_nonzero(counts), drawn)
    return pattern(own) + fills + (listed(suspects) if suspects else cells.skipped_suspects())


def suspects_page(own: Own, suspects: Suspects) -> str:
    """The body of the report of `clean`."""
    values, source, flagged = own.batch.values, own.source, suspects.flagged
    if source.layout.image:
        heading = "The images with the most suspects"
        return gallery(own, suspects.corrected(), flagged.sum(axis=1), heading) + listed(suspects)

    def card(place: int) -> cells.Card:
        kind, expected = source.schema[place], suspects.expected[:, place]
        rows = np.isfinite(values[:, place]) & np.isfinite(expected)
        column, marked = values[rows, place], flagged[rows, place]
        chart = (
            charts.level_bars(column[~marked], column[marked], kind.described)
            if kind.has_levels
            else charts.scatter(column, expected[rows], marked, kind.described)
        )
        note = f"{plural(flagged[:, place].sum(), 'suspect')} in {plural(len(column), 'value')}"
        return cells.Card(source.title(place), note, chart)

    checked = (np.isfinite(values) & np.isfinite(suspects.expected)).any(axis=0)
    cards = [*map(card, cells.foremost(checked * (1 + flagged.sum(axis=0))))]
    return listed(suspects) + cells.suspect_columns(cards, checked.sum()) + pattern(own)


def pattern(own: Own) -> str:
    return cells.hole_pattern(own.source.layout.features, np.isnan(own.batch.values))


def listed(suspects: Suspects) -> str:
    lines = list(suspects.lines(cells.MOST_SUSPECTS))
    return cells.suspects_table(suspects.header, lines, len(suspects.cells))


def gallery(own: Own, changed: np.ndarray, counts: np.ndarray, heading: str) -> str:
    """The images with the largest `counts`, as they were and as they are `changed`."""
    values = own.batch.values
    show = viewer(own.source.layout.image or [], values[~np.isnan(values)])
    rows = np.argsort(-counts, kind="stable")[: min(MOST_IMAGES, np.count_nonzero(counts))]
    names = [own.batch.identifiers[row] for row in rows]
    return cells.gallery(heading, names, [(show(values[row]), show(changed[row])) for row in rows])
