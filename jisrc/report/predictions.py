"""The parts of a page about a run of predictions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from jisrc.report.page import bar, cells, figure, table

# With more classes a matrix cannot be read, so its largest cells off the diagonal are listed.
MOST_IN_MATRIX = 60
MOST_BARS = 30
VALUES_NOTE = """<p>Each sample is followed by the training rows that weigh most in its prediction.
A dash is a hole. A value that is struck out is far from the training values or an unseen category,
and counts as missing.</p>"""


class Neighbour(NamedTuple):
    """A training row that explains a prediction. Pictures have values from 0 to 1, or NaN."""

    identifier: str
    label: str
    weight: float
    picture: np.ndarray | None = None
    values: Sequence[str] = ()  # in a table, with "" for a hole


class Case(NamedTuple):
    """A prediction that the page shows. `truth` is "" if it is not known."""

    identifier: str
    label: str
    truth: str
    certainty: str
    wrong: bool
    observed: float
    neighbours: Sequence[Neighbour] = ()
    pictures: tuple[np.ndarray, ...] = ()  # before and after completion
    columns: Sequence[str] = ()  # the names of a table's columns that are shown
    values: Sequence[str] = ()
    ignored: Sequence[bool] = ()  # whether each value counts as missing


def least_certain(cases: Sequence[Case]) -> str:
    heading = f"<h2>The {len(cases)} least certain samples</h2>"
    if cases[0].pictures:
        return heading + cases_table(cases)
    return heading + VALUES_NOTE + "".join(map(values_table, cases))


def importances(names: Sequence[str], fractions: np.ndarray) -> str:
    """A bar for each of the columns that matter most."""
    rows = (
        [
            *cells(names[at], f"{fractions[at]:.1%}"),
            bar(fractions[at] / (fractions.max() or 1)),
        ]
        for at in np.argsort(-fractions, kind="stable")[:MOST_BARS]
    )
    note = "<p>How far the predictions move if a column's values come from other rows.</p>"
    return "<h2>Importance of the columns</h2>" + note + table(["Column", "Importance", ""], rows)


def confusions(pairs: Counter[tuple[str, str]]) -> str:
    """`pairs` counts each true label, or "", with each predicted one."""
    known = Counter({pair: count for pair, count in pairs.items() if pair[0]})
    if not known:
        rows = (cells(label, f"{count:,}") for (_, label), count in pairs.most_common())
        return "<h2>Predicted labels</h2>" + table(["Label", "Samples"], rows)
    names = sorted({name for pair in known for name in pair}, key=lambda name: (len(name), name))
    if len(names) > MOST_IN_MATRIX:
        wrong = [cells(*pair, count) for pair, count in known.most_common() if pair[0] != pair[1]]
        return "<h2>Commonest confusions</h2>" + table(["True", "Predicted", "Samples"], wrong[:50])

    def row(truth: str) -> Iterable[str]:
        total = sum(known[truth, label] for label in names)
        yield f"<th>{escape(truth)}</th>"
        for label in names:
            count, colour = known[truth, label], "46,125,50" if label == truth else "211,47,47"
            shade = f"background:rgba({colour},{0.15 + 0.45 * count / total:.2f})" if count else ""
            yield f'<td style="{shade}">{count or ""}</td>'

    note = "<h2>Confusion matrix</h2><p>Rows are true labels, and columns are predicted ones.</p>"
    return note + table(["", *names], map(row, names), "matrix")


def cases_table(cases: Sequence[Case]) -> str:
    labelled = any(case.truth for case in cases)

    def row(case: Case) -> Iterable[str]:
        wrong = ' class="wrong"' if case.wrong else ""
        yield from cells(case.identifier)
        yield f"<td{wrong}>{escape(case.label)}</td>"
        yield from cells(*[case.truth] * labelled, case.certainty, f"{case.observed:.0%}")
        yield f"<td>{''.join(map(figure, case.pictures, ['before', 'after']))}</td>"
        captions = (
            f"{near.identifier}\n{near.label}, weight {near.weight:.2f}" for near in case.neighbours
        )
        pictures = (near.picture for near in case.neighbours)
        yield f"<td>{''.join(map(figure, pictures, captions))}</td>"

    header = ["Sample", "Predicted", *["True"] * labelled, "Certainty", "Observed"]
    header += ["Missing pixels in blue", "Training rows that explain it"]
    return table(header, map(row, cases))


def values_table(case: Case) -> str:
    """A sample of a table, above the training rows that explain it."""

    def shown(value: str, ignored: bool = False) -> str:
        kind = ' class="ignored"' if ignored else "" if value else ' class="hole"'
        return f"<td{kind}>{escape(value) or '–'}</td>"

    rows = [[*cells(case.identifier, case.truth, ""), *map(shown, case.values, case.ignored)]]
    for near in case.neighbours:
        rows.append(
            [*cells(near.identifier, near.label, f"{near.weight:.2f}"), *map(shown, near.values)]
        )
    wrong = ' class="wrong"' if case.wrong else ""
    verdict = f"<span{wrong}>{escape(case.label)}</span>, with {escape(case.certainty)}"
    heading = f"<h3>{escape(case.identifier)}: predicted {verdict}</h3>"
    return heading + table(["Row", "True label", "Weight", *case.columns], rows, "values")
