"""Which kind a column is, and which columns a model uses."""

import numpy as np
import pandas as pd
import pytest

from jisrc.features.encoding import fit_encoder
from jisrc.features.frames import read_frame, read_training_frame

GENERATOR, COUNT = np.random.default_rng(0), np.arange(120)
SHUFFLED, NOISE = GENERATOR.permutation(COUNT), GENERATOR.normal(size=120)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(COUNT, "D")


def read(name, cells, kinds=None):
    return read_training_frame(pd.DataFrame({"x": NOISE, name: cells}), True, kinds, None).rows


def cycle(*cells):
    return list(cells) * (120 // len(cells))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("Sample", np.delete(np.arange(121), 40), "identifier"),
        ("run", GENERATOR.permutation(170)[:120], "identifier"),
        ("chart", GENERATOR.integers(10**6, 10**7, 120), "identifier"),
        ("Unnamed: 0.1", 7 * SHUFFLED**2, "identifier"),
        ("patientID", COUNT // 2, "identifier"),
        ("tag", [f"A{n}" for n in SHUFFLED], "identifier"),
        ("patientID", COUNT / 2, "continuous"),
        ("Uric acid", SHUFFLED // 3, "whole"),
        ("rank", SHUFFLED, "whole"),
        ("season", 1900 + COUNT, "whole"),
        ("population", np.sort(np.exp(12 + NOISE).round()), "whole"),
        ("northing", GENERATOR.integers(5_400_000, 5_500_000, 120), "whole"),
        ("league_id", cycle("AL", "NL"), "category"),
        ("zip", cycle(2139, 10001), "category"),
        ("colour", cycle("red", "Red", "blue", None), "category"),
        ("size", pd.cut(NOISE, 3), "ordered"),
        ("smoker", cycle(0.0, 1.0, np.nan), "boolean"),
        ("smoker", cycle(True, False, None), "boolean"),
        ("visit", cycle(20200131, 20200215), "date"),
        ("Visit date", 45000 + SHUFFLED, "date"),
        ("salary", 45000 + 7 * (SHUFFLED // 2), "whole"),
        ("visit", DAYS.date, "date"),
        ("stay", DAYS - DAYS[0], "duration"),
        ("note", [f"Seen again after {n} days, and much better" for n in SHUFFLED], "text"),
        ("note", cycle(None), "empty"),
        ("comment", cycle("Great service", "Too slow", None), "text"),
        ("tags", cycle(["a"], ["b"]), "text"),
        ("mail", [f"{n // 3}@example.org" for n in SHUFFLED], "identifier"),
        ("Kundennr", 1000 + SHUFFLED // 3, "identifier"),
        ("rownames", 1978 + COUNT / 10, "identifier"),
        ("opt in", cycle(1, None), "tick"),
        ("brand", cycle("x", None, None), "tick"),
    ],
)
def test_a_kind_is_told_by_the_values_and_the_name(name, cells, kind):
    assert read(name, cells).schema.kinds[name] == kind


def test_any_kind_can_be_given():
    assert read("n", COUNT, {"n": "whole"}).schema.usable.all()
    assert read("n", COUNT % 12, {"n": "ordered"}).schema[1].levels == tuple(map(str, range(12)))
    rows = read("n", cycle("S", "l", "M", "XL"), {"n": ["S", "M", "L"]})
    assert rows.values[:4, 1].tolist() == [0, 2, 1, np.inf]
    with pytest.raises(ValueError, match="no order of their own"):
        read("n", cycle("S", "M"), {"n": "ordered"})


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (cycle("red", "red", "RED. ", "NA"), ("red",)),
        (cycle("AA", "Aa", "aa"), ("AA", "Aa", "aa")),
        (cycle("EU", "NA", "APAC"), ("APAC", "EU", "NA")),
        (cycle("007", "7", "7.0"), ("007", "7")),
    ],
)
def test_spellings_of_one_level_are_merged_and_others_are_not(cells, levels):
    assert read("c", cells).schema[1].levels == levels


def test_a_new_table_may_spell_levels_otherwise_and_unseen_ones_are_named():
    schema = read("code", cycle("02139", "Boston", "Lyon")).schema
    frame = pd.DataFrame({"x": 0.5, "code": [2139, " LYON", "Oslo", "n/a"]})
    reading = read_frame(frame, schema, None)
    np.testing.assert_array_equal(reading.rows.values[:, 1], [0, 2, np.inf, np.nan])
    assert ["'code' has 'Oslo'" in remark for remark in reading.remarks()] == [True]


@pytest.mark.parametrize(
    ("name", "cells", "used", "bounded"),
    [
        ("visit", DAYS, False, True),
        ("visit", DAYS[SHUFFLED] + pd.to_timedelta(COUNT, "s"), False, True),
        ("t0", 1.7e9 + 1000.0 * SHUFFLED, False, True),
        ("year", 2000 + COUNT // 20, False, True),
        ("born", DAYS[SHUFFLED], True, True),
        ("depth", COUNT / 7, True, True),
        ("week", COUNT % 30, True, False),
        ("income", np.sort(np.exp(NOISE)), True, False),
    ],
)
def test_a_column_that_dates_the_rows_cannot_decide_later_ones(name, cells, used, bounded):
    rows = read(name, cells)
    assert fit_encoder(rows).used[1] == used
    later = [[0, rows.values[:, 1].max() + 1]]
    assert fit_encoder(rows, for_filling=True).ignored(np.array(later))[0, 1] == bounded


def test_a_category_becomes_indicators_that_are_hidden_together_and_come_back():
    rows = read("c", cycle("a", "b", "c", None))
    features = (encoder := fit_encoder(rows)).encode(rows.values)
    expected = pd.get_dummies(cycle("a", "b", "c", None)).to_numpy(float)
    np.testing.assert_array_equal(features.values[:, 1:], expected)
    np.testing.assert_array_equal(features.mask[:, 1:], np.tile(COUNT % 4 < 3, (3, 1)).T)
    assert encoder.expected(features.values)[:3, 1].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "estimates", "fills"),
    [
        (400 + 10 * np.exp(NOISE), [-250, 1e4], [pytest.approx(200, abs=1), 1e4]),
        ((70 + 35 * NOISE).clip(0, 100), [-3, 100.14], [0, 100]),
        (100 * (COUNT % 24) + 7 * COUNT % 60, [2280, 1361], [2300, 1359]),
    ],
    ids=["a sign", "percentages", "times as 1345"],
)
def test_a_fill_is_a_value_that_its_column_can_hold(cells, estimates, fills):
    encoder, holes = fit_encoder(read("c", cells)), np.full((2, 2), np.nan)
    assert encoder.fill(holes, np.c_[[0, 0], estimates])[:, 1].tolist() == fills


def test_a_new_column_is_brought_to_the_training_unit_or_refused():
    def new(trained, cells):
        frame = pd.DataFrame({"x": 0.5, "c": cells})
        return read_frame(frame, read("c", cycle(*trained)).schema, None).rows.values[:, 1].tolist()

    assert new(["10%", "25%"], [0.125]) == new(["10%", "25%"], [12.5]) == [12.5]
    assert new([0.1, 0.25], ["12.5%"]) == [0.125]
    assert new([10, 25], ["12.5%"]) == [12.5]
    with pytest.raises(ValueError, match="'c': it is in lb, but was in kg"):
        new(["80 kg", "55 kg"], ["121 lb"])
