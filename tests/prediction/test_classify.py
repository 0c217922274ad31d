import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import nan_euclidean_distances

import jisrc
from jisrc.prediction.labels import read_labels
from tests.reference import assert_certified, make_problem

ATOMS, SAMPLES, MASK = make_problem()
LABELS = np.random.default_rng(0).permutation(["ant"] * 3 + ["bee"] * 30 + ["cat"] * 6 + ["doe"])


def test_the_rule_and_the_concentration_index_follow_their_definitions():
    result = jisrc.classify(ATOMS, LABELS, SAMPLES, MASK, 50.0)
    parts = np.stack([result.solution.codes * (name == LABELS) for name in result.classes])
    residuals = np.linalg.norm(MASK * (SAMPLES - parts @ ATOMS), axis=-1).T
    largest = np.abs(parts).sum(-1).max(0) / np.abs(result.solution.codes).sum(-1)
    assert result.classes.tolist() == ["ant", "bee", "cat", "doe"]
    np.testing.assert_allclose(result.residuals, residuals)
    np.testing.assert_array_equal(result.labels, result.classes[residuals.argmin(1)])
    np.testing.assert_allclose(result.concentration, (4 * largest - 1) / 3)


def test_known_classes_are_found_and_strangers_stand_out():
    generator, labels = np.random.default_rng(0), np.arange(40) % 10
    centres = generator.normal(size=(14, 20))
    atoms = centres[labels] + 0.1 * generator.normal(size=(40, 20))
    samples = centres[6:] + 0.1 * generator.normal(size=(8, 20))
    result = jisrc.classify(atoms, labels, samples, MASK, 1.0)
    assert result.labels[:4].tolist() == [6, 7, 8, 9]
    assert result.concentration[:4].min() > 0.8 > 0.5 > result.concentration[4:].max()


def test_an_empty_sample_is_flagged_and_gets_the_largest_class():
    mask = MASK & (np.arange(8) != 2)[:, None]
    result = jisrc.classify(ATOMS, LABELS, SAMPLES, mask, 50.0)
    assert np.flatnonzero(result.empty).tolist() == [2]
    assert result.labels[2] == jisrc.nearest_neighbour(ATOMS, LABELS, SAMPLES, mask)[2] == "bee"
    assert result.concentration[2] == 0


@pytest.mark.parametrize("rows", [0, slice(0)], ids=["one", "none"])
def test_one_sample_or_none(rows):
    whole = jisrc.classify(ATOMS, LABELS, SAMPLES, MASK, 50.0)
    part = jisrc.classify(ATOMS, LABELS, SAMPLES[rows], MASK[rows], 50.0)
    np.testing.assert_array_equal(part.labels, whole.labels[rows], strict=False)
    assert part.residuals.shape == whole.residuals[rows].shape


def test_jitted_equals_eager():
    labels = np.unique(LABELS, return_inverse=True)[1]

    def both(*problem):
        return jisrc.classify(ATOMS, labels, *problem, 50.0).labels, jisrc.nearest_neighbour(
            ATOMS, labels, *problem
        )

    np.testing.assert_array_equal(jax.jit(both)(SAMPLES, MASK), both(SAMPLES, MASK))


@pytest.mark.parametrize("offset", [0, 1e8])
def test_nearest_neighbour_matches_scikit_learn(offset):
    nearest = nan_euclidean_distances(np.where(MASK, SAMPLES, np.nan), ATOMS).argmin(1)
    found = jisrc.nearest_neighbour(ATOMS + offset, np.arange(40), SAMPLES + offset, MASK)
    np.testing.assert_array_equal(found, nearest)


def test_zero_filled_src_takes_the_zeros_as_data():
    solution = jisrc.zero_filled_src(ATOMS, LABELS, SAMPLES, MASK, 50.0).solution
    assert_certified(solution, ATOMS, SAMPLES * MASK, MASK | True, 50.0)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[:39], r"labels has shape \(39,\).*\(40, 20\)"),
        ([np.nan] + [1] * 39, "one is missing"),
        ([None] + ["a"] * 39, "labels must be all numbers or all text"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        jisrc.classify(ATOMS, labels, SAMPLES)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=60))
def test_blocks_hold_each_class_once_with_bounded_padding(labels):
    classes = read_labels(labels, np.zeros((len(labels), 1)))
    rows, ends = classes.strata.blocks()
    for name, block in zip(classes.names, np.split(rows, ends[:-1] + 1), strict=True):
        assert block[block >= 0].tolist() == np.flatnonzero(np.array(labels) == name).tolist()
    assert rows.size <= 2 * len(labels) + len(classes.names)
