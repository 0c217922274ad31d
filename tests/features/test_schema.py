"""Which kind a column is."""

import numpy as np
import pytest

from jisrc.features.column import Cells, Column
from jisrc.features.kinds import identifier, number
from jisrc.features.schema import kind_of

COUNT = np.arange(12.0)


@pytest.mark.parametrize(
    ("name", "leading", "values", "kind"),
    [
        ("patientID", False, COUNT // 2, identifier),
        ("patientID", False, COUNT / 2, number),
        ("row", False, 7 * COUNT, identifier),
        ("row", False, COUNT // 2, number),
        ("year", True, COUNT, identifier),
        ("year", True, COUNT[:9], number),
        ("year", False, COUNT, number),
        (None, True, COUNT, number),
    ],
)
def test_an_identifier_is_told_by_its_name_place_and_values(name, leading, values, kind):
    cells = Cells(list(map(str, values)), values, True)
    assert kind_of(Column(name, leading, False, lambda: cells.texts[0], lambda: cells)) is kind


def test_the_cells_of_an_ordinary_column_are_not_read():
    def cells():
        pytest.fail("a kind must rule this column out by its name, place or first text")

    assert kind_of(Column("height", False, False, lambda: "1.82", cells)) is number
