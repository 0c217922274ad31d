"""The tables that the commands print: the kinds of the columns, and a validation."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from rich.table import Table

from jisrc.cli.fillers import Errors
from jisrc.cli.session import Session
from jisrc.features.kinds.base import Kind
from jisrc.features.kinds.numbers import Boolean, Continuous, Whole
from jisrc.features.kinds.times import Timed
from jisrc.features.schema import Schema
from jisrc.files.training import Survey
from jisrc.report.page import shortened

# Of more columns, the plain numbers are only counted. Of more classes, the worst are named.
MOST_COLUMNS, MOST_CLASSES = 100, 12
# Of more columns with holes, the errors are summed up.
MOST_ERRORS = 40
TIME_UNITS = {"days": 86400, "h": 3600, "min": 60, "s": 1}


def describe_columns(survey: Survey, session: Session) -> None:
    """Print each column's kind and its fraction of holes, and why any is left out."""
    encoder, holes, _, remarks = survey
    schema, fences = encoder.schema, encoder.fences
    plain = schema.where(Continuous, Whole, Boolean) & encoder.used & (len(schema) > MOST_COLUMNS)
    shown = np.flatnonzero(~plain)[:MOST_COLUMNS]
    lines = [("Column", "Kind", "Holes", "")]
    for place in shown:
        name, reason = str(schema.title(place)), encoder.why_left_out(place)
        bounded = fences.high[place] == fences.highest[place] < np.inf
        note = f"left out: {reason}" if reason else "used within its range" * bool(bounded)
        if name or holes[place] < 1:
            lines.append(
                (name[:40] or "(no name)", str(schema[place]), percent(holes[place]), note)
            )
    if (rest := np.setdiff1d(np.arange(len(schema)), shown)).size:
        kinds = collections.defaultdict(list)
        for place in rest:
            kinds[schema[place].name].append(holes[place])
        lines += [
            (f"{len(own):,} more", kind, percent(np.mean(own)), "") for kind, own in kinds.items()
        ]
    tell_table(lines, "<<><", session)
    for remark in remarks:
        session.tell(remark)


def tell_table(lines: Sequence[Sequence[str]], alignments: str, session: Session) -> None:
    """Print the lines in columns, each of which is aligned to the left (<) or the right (>)."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, alignments, widths, strict=True)
        session.tell("".join(f"  {cell:{side}{width}}" for cell, side, width in cells).rstrip())


def describe_errors(schema: Schema, holes: np.ndarray, errors: Errors, session: Session) -> None:
    """Print the error of each column that has `holes`, or of the hardest if they are many."""
    own, baseline = errors.own, errors.baseline
    ratios = own / np.where(baseline > 0, baseline, np.nan)
    shown = holed = np.flatnonzero(holes)
    if len(holed) > MOST_ERRORS:
        shown = holed[np.argsort(-ratios[holed], kind="stable")[:MOST_CLASSES]]
        if len(known := ratios[holed][~np.isnan(ratios[holed])]):
            low, middle, high = np.quantile(known, [0.25, 0.5, 0.75])
            session.tell(
                f"In the {len(holed):,} columns with holes, the median error is {middle:.0%} of "
                f"the baseline's, and half lie from {low:.0%} to {high:.0%}. The hardest follow."
            )
    session.tell("Held-out error, as RMSE or share wrong, beside the mean's or commonest level's:")
    lines = [
        (
            shortened(schema.title(place)),
            f"{holes[place]:,}",
            *(error_figure(schema[place], array[place]) for array in (own, baseline)),
            f"{ratios[place]:.0%}" if ratios[place] >= 0 else "",
        )
        for place in shown
    ]
    tell_table([("Column", "Holes", "Error", "Baseline", "Ratio"), *lines], "<>>>>", session)


def error_figure(kind: Kind, error: float) -> str:
    """A column's error in its own terms, or a dash if it was not measured."""
    if np.isnan(error):
        return "-"
    if kind.has_levels:
        return percent(error)
    if isinstance(kind, Timed):
        unit = next((name for name, size in TIME_UNITS.items() if error >= 2 * size), "s")
        return f"{figure(error / TIME_UNITS[unit], 3)} {unit}"
    return figure(error, 3)


def percent(fraction: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def accuracy_table(accuracies: pd.DataFrame) -> Table:
    """From a DataFrame with the observed fraction as its index, and a column for each method."""
    table = Table("Observed", *accuracies.columns)
    for fraction, row in accuracies.iterrows():
        table.add_row(f"{fraction:.0%}", *(f"{accuracy:.1%}" for accuracy in row))
    return table


def validation_table(validation: Mapping[str, np.ndarray]) -> Table:
    """From a classifier's `validation_`. The line with the table's own holes comes first."""
    scores = ["Balanced", *["AUC"] * ("AUC" in validation), "Nearest neighbour", "Largest class"]
    headings = "Known cells", "Accuracy", "95% interval", *scores
    table = Table(*(heading.replace(" ", "\n") for heading in headings), box=None)
    for line in pd.DataFrame(validation).to_dict("records")[::-1]:
        kept = kept_cells(line["p"])
        interval = f"{100 * line['low']:.1f}-{line['high']:.1%}"
        figures = (f"{line[name]:.3f}" if name == "AUC" else f"{line[name]:.1%}" for name in scores)
        table.add_row(kept, f"{line['ISRC']:.1%}", interval, *figures)
    return table


def recall_sentence(names: Sequence[str], recalls: np.ndarray, sizes: np.ndarray) -> str:
    """The recall of each class that has samples, or of the worst if they are many."""
    judged = np.flatnonzero(~np.isnan(recalls))
    worst = judged[np.argsort(recalls[judged], kind="stable")[:MOST_CLASSES]]
    shown = judged if len(judged) <= MOST_CLASSES else worst
    parts = (f"{names[at]!r} {recalls[at]:.0%} of {sizes[at]:,}" for at in shown)
    return f"{'Recall by class' if shown is judged else 'Lowest recalls'}: {', '.join(parts)}."


def error_table(validation: Mapping[str, np.ndarray]) -> Table:
    """From a regressor's `validation_`. The baselines' figures are root mean square errors too."""
    headings = (
        "Known\ncells",
        "RMSE",
        "95%\ninterval",
        "R²",
        "MAE",
        "RMSE of\nnearest",
        "RMSE of\nthe mean",
    )
    table = Table(*headings, box=None)
    for line in pd.DataFrame(validation).to_dict("records")[::-1]:
        own, low, high, *rest = (
            figure(line[name])
            for name in ("ISRC", "low", "high", "MAE", "Nearest neighbour", "Mean")
        )
        table.add_row(kept_cells(line["p"]), own, f"{low}-{high}", f"{line['R2']:.3f}", *rest)
    return table


def kept_cells(fraction: float) -> str:
    return "as they are" if fraction == 1 else f"{fraction:.0%} kept"


def figure(value: float, digits: int = 4) -> str:
    """A number to so many digits, with no exponent if it is of everyday size."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def importance_sentence(names: Sequence[str], importances: np.ndarray) -> str:
    """The columns that matter most."""
    order = np.argsort(-importances, kind="stable")[:MOST_CLASSES]
    return f"Importance: {', '.join(f'{names[at]!r} {percent(importances[at])}' for at in order)}."
