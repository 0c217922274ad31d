"""Cells as people write them are read as what they mean, and a fill is written like them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jisrc.features.parsing import Parser
from jisrc.features.settling import Request
from jisrc.features.spelling.base import Conventions


def parse(*columns, given=None, usual=None):
    frame = pd.DataFrame(dict(enumerate(columns)), dtype=object)
    requests = [Request(f"c{place}") for place in frame]
    parser = Parser(frame, requests, given or Conventions(), usual or Conventions())
    return parser, parser.parse(frame)[:, 0]


def seconds(*moments):
    return [pd.Timestamp(moment).timestamp() for moment in moments]


DAYS = seconds("2024-01-31", "2023-12-05")
# Each column's last value is written as its last cell.
COLUMNS = {
    "1,234.5|12|1,234,567.25": [1234.5, 12, 1234567.25],
    "12|0,5|1.234,5": [12, 0.5, 1234.5],
    "1 234|12 345 678": [1234, 12345678],
    "5|12,34,567|1,204": [5, 1234567, 1204],
    "$12.50|-$1,000.00": [12.5, -1000],
    "-$12.50|($1,000.00)": [-12.5, -1000],
    "12,5|481,25-": [12.5, -481.25],
    "7.38E+04|1.20E-03": [73800, 0.0012],
    "17|90+|45": [17, 90, 45],
    "3,50 €|−1,25 €|1'200,00 €": [3.5, -1.25, 1200],
    "14.5%|3|100%": [14.5, 3, 100],
    "36 months|60 months": [36, 60],
    "<0.65|0.7|1e-3|1.5": [0.65, 0.7, 0.001, 1.5],
    "41.0|.|NA|7.0": [41, np.nan, np.nan, 7],
    "Yes|no|YES|no": [1, 0, 1, 0],
    "T|F": [1, 0],
    "2024-01-31|2023-12-05": DAYS,
    "31.01.2024|05.12.2023": DAYS,
    "31/01/2024|05/12/2023": DAYS,
    "1/31/24|12/5/23": DAYS,
    "31-Jan-2024|05-Dec-2023": DAYS,
    "January 31, 2024|December 5, 2023": DAYS,
    "20240131|20231205": DAYS,
    "2024-01|2023-12": seconds("2024-01-01", "2023-12-01"),
    "2024-01-31T06:00:00Z|2023-12-05T23:59:01Z": seconds("2024-01-31 06:00", "2023-12-05 23:59:01"),
    "2024-01-31 06:00-03:30|2023-12-05 23:00-03:30": seconds(
        "2024-01-31 09:30", "2023-12-06 02:30"
    ),
    "1/31/2024 12:05 AM|12/5/2023 1:30 PM": seconds("2024-01-31 00:05", "2023-12-05 13:30"),
    "0:30|13:45": [1800, 49500],
    "-1 days +23:00:00|2 days 04:00:01": [-3600, 187201],
}


@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_is_read_and_written_in_its_own_spelling(column):
    parser, values = parse(cells := column.split("|"))
    np.testing.assert_array_equal(values, COLUMNS[column])
    assert parser.write(0, values[-1]) == cells[-1]


@pytest.mark.parametrize(
    "column",
    [
        "02139|10001",
        "5 kg|300 g|2 lb|1 oz",
        "<5|5-10|>10",
        "F|F",
        "2000-1|2000-2",
        "2019-20|2020-21",
        "1|2|4+|" * 4,
        "A1|B2|7",
    ],
)
def test_codes_and_ranges_stay_text(column):
    assert parse(column.split("|"))[0].spellings[0].sense == "text"


@pytest.mark.parametrize(
    ("cells", "neighbour", "options", "first"),
    [
        (["1.937", "987"], ["0,5", "1"], {}, 1937),
        (["1.937", "987"], ["0.5", "1"], {}, 1.937),
        (["1.937", "987"], ["0.5", "1"], {"given": Conventions(",")}, 1937),
        (["1.937", "987"], ["5", "1"], {"usual": Conventions(",")}, 1937),
        (["1.937", "2"], ["5", "1"], {}, 1.937),
        (["1,937", "987"], ["5", "1"], {}, 1937),
        (["01/02/2024"], ["13/02/2024"], {}, *seconds("2024-02-01")),
        (
            ["01/02/2024"],
            ["02/13/2024"],
            {"usual": Conventions(None, True)},
            *seconds("2024-01-02"),
        ),
    ],
)
def test_two_readings_are_settled_from_outside_the_column(cells, neighbour, options, first):
    assert parse(cells, neighbour, **options)[1][0] == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.937", "987"], "'1.937' could be 1937 or 1.937; .* --decimal"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (
            [*map(str, range(20)), "n.d."],
            "row 20, column 'c0': 'n.d.' is not a number; .* --missing",
        ),
        (["$1", "$2", "€3"], "'€3' is not written like the column's other numbers"),
        ([f"2023-02-{day}" for day in range(10, 30)], "'2023-02-29' is not a date"),
    ],
)
def test_a_doubtful_cell_is_named(cells, message):
    with pytest.raises(ValueError, match=message):
        parse(cells)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from(["{:,.2f}", "{:.2f}%", "{:,.2f} EUR"]),
    st.booleans(),
)
def test_amounts_that_python_formats_come_back_as_they_were(cents, form, swapped):
    amounts = [amount / 100 for amount in [123456789, *cents]]
    marks = str.maketrans(".,", ",." if swapped else ".,")
    parser, values = parse(cells := [form.format(amount).translate(marks) for amount in amounts])
    assert values.tolist() == amounts
    assert [parser.write(0, amount) for amount in amounts] == cells


@given(
    st.lists(
        st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2099, 1, 1)), max_size=8
    ),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"]),
)
def test_moments_that_python_formats_come_back_as_they_were(moments, form):
    moments = [
        moment.replace(microsecond=0) for moment in [datetime.datetime(2024, 1, 31, 1), *moments]
    ]
    parser, values = parse(cells := [moment.strftime(form) for moment in moments])
    assert values.tolist() == seconds(*moments)
    assert [parser.write(0, value) for value in values] == cells
