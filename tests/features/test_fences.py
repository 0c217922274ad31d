"""Mistakes and codes are far, and real tails, zeros and caps are not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jisrc.features.fences import fit_fences

GENERATOR = np.random.default_rng(0)
NORMAL, LEVELS = GENERATOR.normal(size=300), GENERATOR.integers(5, size=300)


def far(values, new=None):
    values = np.array(values, float)[:, None]
    tried = values if new is None else np.array(new, float)[:, None]
    return sorted(set(tried[fit_fences(values, False).far(tried)].tolist()))


@pytest.mark.parametrize(
    ("real", "wrong"),
    [
        (13 + NORMAL, [1423]),
        (13 + NORMAL, [-999] * 400),
        ((80 + 10 * NORMAL[:27]).round(), [255] * 7),
        (1 + LEVELS, [9] * 5),
        (LEVELS % 2, [98, 99, 99]),
        (np.exp(10 + NORMAL), [-99, -99]),
        (np.exp(10 + NORMAL), [9999999] * 3),
    ],
)
def test_mistakes_and_codes_are_far(real, wrong):
    assert far([*real, *wrong]) == sorted(set(wrong))


@pytest.mark.parametrize(
    "values",
    [
        np.exp(2 * NORMAL),
        np.where(LEVELS, 1000 + NORMAL, 0),
        np.where(LEVELS, 0, np.exp(8 + NORMAL)),
        np.exp(10 + NORMAL).clip(max=99999),
        LEVELS % 3 - 1,
        10.0**LEVELS,
        [*NORMAL, *(50 + NORMAL[:60])],
        [*range(18, 91), 99, 99],
    ],
    ids=["tail", "zeros", "mostly zeros", "cap", "signs", "doses", "two modes", "ages"],
)
def test_real_values_stay_data(values):
    assert far(values) == []


def test_new_values_are_judged_by_the_training_values():
    assert far(100 + 10 * NORMAL, [0.1, 50, 150, 1e5]) == [0.1, 1e5]
    assert far(np.exp(7 + NORMAL), [-999, 0, 999, 5e4]) == [-999]


@given(st.integers(0, 999), st.sampled_from(["normal", "exponential", "lognormal", "uniform"]))
def test_few_new_values_of_the_same_distribution_are_far(seed, name):
    """One in 101 lies beyond the largest of 100, and a fence must do three times better."""
    values = getattr(np.random.default_rng(seed), name)(size=3100)
    assert len(far(values[:100], values[100:])) < 3000 / 303


def test_a_lone_value_is_clipped_and_a_row_that_is_extreme_throughout_is_not():
    fences = fit_fences(np.tile(np.linspace(0, 1, 20), (3, 1)).T, False)
    rows = np.array([[2.0, 0.5, np.nan], [2.0, 1.8, np.nan], [0.5, 1.02, 0.0]])
    np.testing.assert_allclose(fences.winsorised(rows), [[1.05, 0.5, np.nan], *rows[1:]])
