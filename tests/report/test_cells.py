"""The parts of a page about cells keep the user's text as text, and stay small."""

import numpy as np
import pytest
from lxml import etree

from jisrc.report import cells, charts

HOSTILE = '<b id="x">&' * 50


def test_a_long_and_wide_table_gives_a_small_page_with_no_markup_of_its_own():
    generator = np.random.default_rng(0)
    holes = generator.random((20_000, 200)) < 0.01
    values, levels = generator.normal(size=20_000), np.arange(20_000) % 3000
    drawings = [
        charts.histograms(values, values[:50], lambda _: HOSTILE[:11]),
        charts.level_bars(levels, levels[:50], lambda _: HOSTILE),
        charts.scatter(values, values / 2, values > 1, lambda _: HOSTILE[:11]),
    ]
    cards = [cells.Card(HOSTILE, HOSTILE[:11], drawing) for drawing in drawings]
    page = (
        cells.hole_pattern([HOSTILE] * 200, holes)
        + cells.filled_columns(cards, 200, drawn=False)
        + cells.suspects_table([HOSTILE], [[HOSTILE]], 5000)
    )
    assert "<b " not in page
    assert len(page) < 100_000
    assert "Of 200 such columns, these are the 60" in page


@pytest.mark.parametrize(
    "values", [[5.0], [0.0, 0.0], [1.0, 2.0, 3.0], [*np.linspace(0, 1, 200), 1e300]]
)
def test_any_column_can_be_drawn(values):
    values = np.array(values)
    for drawing in (
        charts.histograms(values, values[:0], str),
        charts.level_bars(values, values[:0], str),
        charts.scatter(values, values, values < 0, str),
    ):
        etree.fromstring(drawing)
        assert "nan" not in drawing
        assert "inf" not in drawing


def test_the_commonest_sets_of_holes_are_counted():
    holes = np.array([[1, 0, 1]] * 3 + [[0, 1, 0]] * 2 + [[0, 0, 0], [1, 1, 1]], bool)
    rows = etree.HTML(cells.missing_together("abc", holes)).iterfind(".//tbody/tr")
    assert [list(row.itertext()) for row in rows] == [["a, c", "3"], ["b", "2"]]
