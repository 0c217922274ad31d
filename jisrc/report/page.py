"""The frame and the parts that all self-contained HTML pages share. All user's text is escaped."""

import io
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from jisrc.core.atomic import replacing

HIDDEN_COLOUR = "#9ecae1"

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
.figures td, .figures th { white-space: nowrap; vertical-align: middle; padding: .2em .7em }
.figures { font-size: 14px; font-variant-numeric: tabular-nums }
.strip { width: 36em; height: 1.2em; max-width: none }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(16em, 1fr));
  gap: .4em 1.6em }
.cards h3 { margin-top: 1em; overflow-wrap: anywhere }
.cards p { margin: 0; font-size: 13px; color: #555; white-space: pre-line }
svg { width: 100%; max-width: 22em; font-size: 11px }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
"""


def write_page(path: Path, title: str, summary: Sequence[str], body: str) -> None:
    """`body` is HTML from the functions of this package."""
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{STYLE}</style></head><body>
<h1>{escape(title)}</h1>{"".join(f"<p>{escape(line)}</p>" for line in summary)}
{body}
</body></html>
"""
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def table(header: Iterable[str], rows: Iterable[Iterable[str]], kind: str = "") -> str:
    """`header` is text, and each row has its cells as HTML elements."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    parts = f"<thead><tr>{head}</tr></thead><tbody>\n{body}</tbody>"
    return f'<div class="wide"><table class="{kind}">{parts}</table></div>'


def cells(*texts: object) -> list[str]:
    return [f"<td>{escape(str(text))}</td>" for text in texts]


def bar(fraction: float) -> str:
    """A table's cell with a bar of this `fraction` of the full length."""
    return f'<td><div class="bar" style="width:{20 * fraction:.1f}em"></div></td>'


def plotted(title: str, plot: Any) -> str:
    """A Matplotlib figure under a heading."""
    plot.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return f"<h2>{escape(title)}</h2>{embedded(buffer.getvalue(), 'plot', title)}"


def figure(picture: np.ndarray | None, caption: str) -> str:
    image = "" if picture is None else image_element(picture)
    lines = "<br>".join(map(escape, caption.splitlines()))
    return f"<figure>{image}<figcaption>{lines}</figcaption></figure>"


def image_element(picture: np.ndarray, kind: str = "", description: str = "") -> str:
    """The `picture` is grey or RGB, with values from 0 to 1, or NaN for a hole."""
    pixels = np.where(np.isnan(picture), ImageColor.getrgb(HIDDEN_COLOUR), 255 * picture.clip(0, 1))
    Image.fromarray(pixels.round().astype(np.uint8)).save(buffer := io.BytesIO(), "PNG")
    return embedded(buffer.getvalue(), kind, description)


def embedded(png: bytes, kind: str, description: str) -> str:
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    return f'<img class="{kind}" alt="{escape(description)}" src="{source}">'


def shortened(text: object, most: int = 40) -> str:
    """Text of at most so many letters. Its end is kept, as long names often differ only there."""
    own, end = str(text), most // 3
    return own if len(own) <= most else f"{own[: most - end - 1]}…{own[-end:]}"
