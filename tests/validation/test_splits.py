"""Splits, folds and masks keep their promises for any classes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jisrc.validation.folds import plan_search
from jisrc.validation.masks import Masks
from jisrc.validation.splits import draw_by_class

labellings = st.lists(st.integers(0, 3), min_size=5, max_size=60).map(np.array)


@given(labellings)
def test_folds_hold_each_row_out_once_and_divide_each_class_evenly(labels):
    splits = plan_search(labels, None, 5, Masks(np.ones(1)), seed=0, progress=None).splits
    assert sorted(np.concatenate([test for _, test in splits])) == [*range(len(labels))]
    assert all(sorted([*train, *test]) == [*range(len(labels))] for train, test in splits)
    counts = [np.bincount(labels[test], minlength=4) for _, test in splits]
    assert np.ptp(counts, axis=0).max() <= 1


def test_each_turn_draws_other_rows_and_leaves_each_class_one():
    labels = np.repeat([0, 1, 2], [10, 5, 1])
    turns = draw_by_class(labels, 0.2, np.random.default_rng(0), turns=5)
    assert [labels[drawn].tolist() for drawn in turns] == [[0, 0, 1]] * 5
    assert sorted(np.concatenate(turns)) == [*range(15)]


def test_a_mask_has_a_usable_feature_and_no_other():
    usable = np.arange(6) < 3
    masks = Masks(np.array([0.01])).draw(50, usable, np.random.default_rng(0))
    assert masks[:, usable].any(axis=1).all()
    assert not masks[:, ~usable].any()
