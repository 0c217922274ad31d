"""Robust PCA beside huge entries, in mixed units, and with dense noise."""

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_wine

from jisrc.core.observed import observe
from jisrc.estimators import RobustPCA
from jisrc.features.images import looks_like_images
from jisrc.lowrank import godec, pcp
from tests.lowrank.planted import LARGE, SMALL, errors, plant, relative

HUGE = (1e9, -1e20, 9.96921e36)
METHODS = [{}, {"method": "godec", "rank": 3}]


def with_entries(matrix, value):
    spoiled = matrix.copy()
    spoiled[4, 5] = spoiled[-1, 7] = value
    return spoiled


@pytest.mark.parametrize(
    "method", [pcp, lambda matrix: godec(matrix, rank=3)], ids=["pcp", "godec"]
)
def test_the_size_of_an_error_changes_nothing(method):
    matrix = plant(LARGE, 3)[0]
    for value in HUGE:
        low, sparse = method(with_entries(matrix, value))
        assert low.converged
        assert low.rank == 3
        np.testing.assert_allclose(low.matrix, matrix, atol=1e-3)
        np.testing.assert_allclose(sparse[4, 5], value, 1e-6)


def test_a_fill_value_whose_square_overflows_float32_under_jit():
    matrix = np.outer(np.linspace(1, 2, SMALL[0]), np.linspace(1, 2, SMALL[1]))
    low = jax.jit(lambda rows: pcp(rows, tol=1e-4).low)(with_entries(matrix, HUGE[-1]))
    assert low.converged
    assert relative(low.matrix, matrix) < 1e-3


def test_columns_in_a_huge_unit_are_not_taken_for_errors():
    matrix = np.outer(np.linspace(1, 2, SMALL[0]), np.where(np.arange(SMALL[1]) < 4, 1e12, 1))
    assert relative(pcp(matrix).low.matrix, matrix) < 1e-4


@pytest.mark.parametrize("scale", ["auto", False])
@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_fill_values_in_training_rows_and_in_new_ones(settings, scale):
    matrix = plant((98, LARGE[1]), 3)[0]
    for value in HUGE[1:]:
        model = RobustPCA(**settings, scale=scale).fit(with_entries(matrix[:90], value))
        assert model.rank_ == 3
        np.testing.assert_allclose(model.low_rank_, matrix[:90], atol=1e-3)
        codes = model.transform(with_entries(matrix[90:], value))
        np.testing.assert_allclose(model.inverse_transform(codes), matrix[90:], atol=1e-2)


@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_typos_lead_in_a_real_table_whatever_its_units(settings):
    rows, generator = load_wine().data, np.random.default_rng(0)
    rows[generator.random(rows.shape) < 0.1] = np.nan
    # A slipped decimal point, in columns whose values are all within a factor of 3.
    typos = [generator.choice(np.flatnonzero(rows[:, column] > 0)) for column in (0, 2, 3, 4)]
    typos = np.ravel_multi_index((typos, [0, 2, 3, 4]), rows.shape)
    rows.flat[typos] *= 10
    units = np.geomspace(1e-5, 1e5, 13) * (-1) ** np.arange(13)
    model, other = (RobustPCA(**settings).fit(table) for table in (rows, rows * units))
    assert set(np.argsort(-abs(model.sparse_ / model.scale_).ravel())[:4]) == set(typos)
    assert np.mean(model.sparse_ != 0) < 0.02
    np.testing.assert_allclose(other.sparse_ / units, model.sparse_, 1e-6)
    np.testing.assert_allclose(other.low_rank_ / units, model.low_rank_, 1e-6)
    np.testing.assert_allclose(other.complete(rows * units) / units, model.complete(rows), 1e-6)
    assert model.rank_ == np.linalg.matrix_rank(model.low_rank_) == len(model.components_)
    values = np.linalg.svd(model.low_rank_, compute_uv=False)
    np.testing.assert_allclose(model.singular_values_, values[: model.rank_])
    spanned = model.low_rank_ @ model.components_.T @ model.components_
    np.testing.assert_allclose(spanned, model.low_rank_, 1e-8)


@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_dense_noise_is_measured_and_not_called_errors(settings):
    (matrix, mask), wrong = plant(LARGE, 3), errors(LARGE, 0.03)
    noisy = np.where(mask, matrix + wrong + np.random.default_rng(2).normal(0, 0.1, LARGE), np.nan)
    model = RobustPCA(**settings).fit(noisy)
    assert (model.sparse_ != 0)[mask & (wrong != 0)].all()
    assert np.mean(model.sparse_[wrong == 0] != 0) < 1e-3
    assert model.rank_ == 3
    assert np.std(model.low_rank_ - matrix) < 0.1
    assert 0.1 / 1.5 < np.median(model.noise_) < 0.1 * 1.5


def test_without_scaling_the_estimator_is_the_function():
    matrix, mask = plant()
    model = RobustPCA(scale=False).fit(np.where(mask, matrix, np.nan))
    np.testing.assert_array_equal(model.sparse_, pcp(matrix, mask).sparse)
    with pytest.raises(ValueError, match="data's units"):
        RobustPCA(scale=True, noise=1.0).fit(matrix)


def test_images_are_told_from_wide_tables():
    generator = np.random.default_rng(0)
    frames = gaussian_filter(generator.random((20, 24, 32)), (0, 2, 2)).reshape(20, -1)
    assert looks_like_images(observe(frames))
    units = np.where(np.arange(768) == 5, 1000, 1)
    for table in generator.permutation(frames, axis=1), frames * units, frames[:, :100]:
        assert not looks_like_images(observe(table))


@pytest.mark.parametrize(
    "method", [pcp, lambda matrix: godec(matrix, rank=2)], ids=["pcp", "godec"]
)
def test_a_derivative_is_refused(method):
    matrix = plant()[0]
    with pytest.raises(NotImplementedError, match="derivative"):
        jax.jvp(lambda rows: method(rows).sparse, (matrix,), (matrix,))
