"""Splits, folds and masks keep their promises for any classes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jisrc.validation.copies import originals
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


def test_the_features_of_one_column_are_hidden_together_and_a_series_is_nested():
    masks = Masks(np.array([0.3, 0.7]), None, np.array([0, 1, 1, 1, 2]))
    few, many = masks.series(50, np.ones(5, bool), np.random.default_rng(0)).values()
    assert (few[:, 1] == few[:, 1:4].T).all()
    assert (few <= many).all()
    assert few.mean() < many.mean() < 1


@given(labellings, st.booleans())
def test_copies_share_a_fold_but_rows_that_are_equal_by_chance_need_not(labels, grouped):
    rows = np.tile(np.random.default_rng(0).random((len(labels), 6)), (2, 1))
    labels, first_copies = np.tile(labels, 2), originals(rows)
    groups = np.arange(len(labels)) if grouped else None
    for train, test in plan_search(
        labels, groups, 2, Masks(np.ones(1)), 0, None, first_copies
    ).splits:
        assert not set(rows[train, 0]) & set(rows[test, 0])
    assert originals(rows[:, :2].round()).tolist() == [*range(len(rows))]
