"""One self-contained HTML page about a run of predictions. All of the user's text is escaped."""

import io
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor

HIDDEN_COLOUR = "#9ecae1"
# With more classes a matrix cannot be read, so its largest cells off the diagonal are listed.
MOST_IN_MATRIX = 60
MOST_BARS = 30
BAR = '<td><div class="bar" style="width:{:.1f}em"></div></td>'

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c;
  margin: 2em auto; max-width: 72em; padding: 0 1em }
.wide { overflow-x: auto }
table { border-collapse: collapse }
th, td { padding: .35em .7em; text-align: left; vertical-align: top; border-bottom: 1px solid #ddd }
.matrix { font-size: 12px }
.matrix th, .matrix td { padding: .1em .35em; text-align: center; border: 1px solid #eee }
.matrix thead th { writing-mode: vertical-rl; text-align: right; vertical-align: middle }
.matrix tbody th { text-align: right; white-space: nowrap }
.wrong { color: #b3261e; font-weight: 600 }
figure { display: inline-block; margin: 0 1em .3em 0; vertical-align: top; font-size: 13px;
  max-width: 12em; overflow-wrap: anywhere }
img { display: block; height: 96px; image-rendering: pixelated }
.plot { height: auto; max-width: 100%; image-rendering: auto }
.bar { height: 1.2em; background: #4c78a8 }
h3 { font-size: 15px; margin: 1.6em 0 .2em }
.values { font-size: 13px; white-space: nowrap }
.values tbody tr:first-child { background: #f1f5f9 }
.values .hole { color: #888 }
.values .ignored { color: #b3261e; text-decoration: line-through }
"""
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


def report_page(title: str, summary: Sequence[str], overview: str, cases: Sequence[Case]) -> str:
    """`overview` is HTML from the functions of this module."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{STYLE}</style></head><body>
<h1>{escape(title)}</h1>{"".join(f"<p>{escape(line)}</p>" for line in summary)}
{overview}
<h2>The {len(cases)} least certain samples</h2>
{cases_table(cases) if cases[0].pictures else VALUES_NOTE + "".join(map(values_table, cases))}
</body></html>
"""


def table(header: Iterable[str], rows: Iterable[Iterable[str]], kind: str = "") -> str:
    """`header` is text, and each row has its cells as HTML elements."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    parts = f"<thead><tr>{head}</tr></thead><tbody>\n{body}</tbody>"
    return f'<div class="wide"><table class="{kind}">{parts}</table></div>'


def cells(*texts: object) -> list[str]:
    return [f"<td>{escape(str(text))}</td>" for text in texts]


def importances(names: Sequence[str], fractions: np.ndarray) -> str:
    """A bar for each of the columns that matter most."""
    rows = (
        [
            *cells(names[at], f"{fractions[at]:.1%}"),
            BAR.format(20 * fractions[at] / (fractions.max() or 1)),
        ]
        for at in np.argsort(-fractions, kind="stable")[:MOST_BARS]
    )
    note = "<p>How far the predictions move if a column's values come from other rows.</p>"
    return "<h2>Importance of the columns</h2>" + note + table(["Column", "Importance", ""], rows)


def plotted(title: str, plot: Any) -> str:
    """A Matplotlib figure under a heading."""
    plot.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    source = f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
    return f'<h2>{escape(title)}</h2><img class="plot" alt="{escape(title)}" src="{source}">'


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


def figure(picture: np.ndarray | None, caption: str) -> str:
    image = "" if picture is None else image_element(picture)
    lines = "<br>".join(map(escape, caption.splitlines()))
    return f"<figure>{image}<figcaption>{lines}</figcaption></figure>"


def image_element(picture: np.ndarray) -> str:
    pixels = np.where(np.isnan(picture), ImageColor.getrgb(HIDDEN_COLOUR), 255 * picture.clip(0, 1))
    Image.fromarray(pixels.round().astype(np.uint8)).save(buffer := io.BytesIO(), "PNG")
    return f'<img alt="" src="data:image/png;base64,{b64encode(buffer.getvalue()).decode()}">'
