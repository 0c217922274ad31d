"""`MatrixCompletion` on ratings, narrow tables and rows with few entries."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import RidgeCV

from jisrc import lowrank
from jisrc.estimators import MatrixCompletion
from tests.lowrank.planted import LARGE, plant, relative


def stored(matrix, mask):
    return sparse.coo_array((matrix[mask], np.nonzero(mask)), matrix.shape)


def with_offsets(matrix, generator, spread=1.0):
    rows, columns = (spread * generator.normal(size=size) for size in matrix.shape)
    return matrix + 3.5 + rows[:, None] + columns


@pytest.fixture(scope="module")
def ratings():
    """Stars, of which a few popular columns have most. Row 0 has none, and row 1 has one."""
    generator = np.random.default_rng(0)
    tastes = 0.5 * generator.normal(size=(LARGE[0], 2)) @ generator.normal(size=(2, LARGE[1]))
    stars = with_offsets(tastes, generator, 0.4) + 0.4 * generator.normal(size=LARGE)
    mask = generator.random(LARGE) < 0.9 * np.linspace(1, 0.1, LARGE[1]) ** 3
    mask[:2], mask[1, 0] = False, True
    return stars.round().clip(1, 5), mask


@pytest.mark.parametrize("form", ["sparse", "with a rank", "dense"])
def test_ratings_are_predicted_better_than_by_row_and_column_biases(ratings, form):
    stars, mask = ratings
    given = np.where(mask, stars, np.nan) if form == "dense" else stored(stars, mask)
    model = MatrixCompletion(rank=2 if form == "with a rank" else None).fit(given)
    fit = model.embedding_ @ model.components_
    np.testing.assert_allclose(model.reconstruct(given), fit, atol=0.05)
    rows, columns = np.indices(LARGE).reshape(2, -1)
    design = np.c_[np.eye(LARGE[0])[rows], np.eye(LARGE[1])[columns]]
    biases = RidgeCV([1, 3, 10]).fit(design[mask.ravel()], stars[mask]).predict(design)
    errors = [np.linalg.norm((guess - stars)[~mask]) for guess in (fit, biases.reshape(LARGE))]
    assert errors[0] < 0.99 * errors[1]
    np.testing.assert_allclose(fit[:2].mean(axis=1), stars[mask].mean(), atol=0.5)


def test_the_factors_meet_the_weighted_problems_conditions_of_optimality(ratings):
    stars, mask = ratings
    model = MatrixCompletion(rank=2, alpha=3.0, offsets=True, tol=1e-8).fit(stored(stars, mask))
    residuals = mask * (stars - model.embedding_ @ model.components_)
    codes, atoms = model.embedding_[:, :2], model.components_[:2].T
    for errors, seen, own, other in (
        (residuals, mask, codes, atoms),
        (residuals.T, mask.T, atoms, codes),
    ):
        counts = seen.sum(axis=1, keepdims=True)
        weights = (1 + counts / counts[counts > 0].mean()) / 2
        np.testing.assert_allclose(errors @ other, 3 * weights * own, atol=1e-4)


@pytest.mark.parametrize("offsets", [False, True])
def test_a_planted_matrix_is_exact_with_or_without_offsets(offsets):
    matrix, mask = plant(LARGE, 2, 0.4, positive=True)
    matrix = with_offsets(matrix, np.random.default_rng(1)) if offsets else matrix
    model = MatrixCompletion(rank=2).fit(stored(matrix, mask))
    assert relative(model.embedding_ @ model.components_, matrix) < 1e-3
    assert (model.rank_, len(model.components_)) == (2, 2 + 2 * offsets)
    assert relative(lowrank.complete(stored(matrix, mask), rank=2).low.matrix, matrix) < 1e-3


@pytest.mark.parametrize(
    "settings",
    [
        {"rank": 3},
        {"rank": 3, "method": "svp"},
        {"rank": 3, "method": "truncated_nuclear_norm", "scale": False},
        {"method": "nuclear_norm"},
        {"method": "svt"},
        {"alpha": 0.1},
    ],
    ids=str,
)
def test_a_row_with_no_entries_gets_the_column_means_and_not_zero(settings):
    matrix, mask = plant(LARGE, 3, positive=True)
    mask[0] = False
    model = MatrixCompletion(**settings).fit(holed := np.where(mask, matrix, np.nan))
    filled = model.transform(holed)
    assert relative(filled[0], matrix[1:].mean(axis=0)) < 0.1
    assert relative(filled[1:], matrix[1:]) < 0.01


def test_a_constant_column_or_one_seen_once_keeps_its_value_at_a_given_rank():
    matrix, mask = plant(LARGE, 2)
    matrix[:, 0], matrix[:, 1], mask[:, 1] = 0.1, 37.5, np.arange(LARGE[0]) == 7
    filled = MatrixCompletion(rank=2).fit_transform(np.where(mask, matrix, np.nan))
    np.testing.assert_allclose(filled[:, :2], matrix[:, :2])


def test_one_bit_gives_a_row_with_no_entries_each_columns_majority():
    generator = np.random.default_rng(0)
    usual = np.arange(LARGE[1]) % 2
    votes = np.where(generator.random(LARGE) < 0.85, usual, 1 - usual)
    model = MatrixCompletion("one_bit").fit(np.where(plant(LARGE)[1], votes, np.nan))
    np.testing.assert_array_equal(model.transform(np.full((1, LARGE[1]), np.nan))[0], usual)


@pytest.mark.parametrize("origin", [0, 500])
def test_two_columns_on_a_line_fill_each_other(origin):
    table = np.array([[2.1, 20], [4, np.nan], [6, 60], [np.nan, 80], [10, 100]])
    filled = MatrixCompletion().fit_transform(table + origin) - origin
    np.testing.assert_allclose(filled[np.isnan(table)], [40, 8], rtol=0.1)


@pytest.mark.filterwarnings("ignore:.*not needed to import enable_iterative_imputer")
def test_a_narrow_real_table_is_filled_as_well_as_by_chained_regressions():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    rows = load_iris().data
    holed = np.where(np.random.default_rng(0).random(rows.shape) < 0.8, rows, np.nan)
    models = MatrixCompletion(), IterativeImputer(max_iter=100)
    own, peer = (np.linalg.norm((m.fit_transform(holed) - rows) / rows.std(0)) for m in models)
    assert own < 1.05 * peer


def test_ppca_on_whole_rows_is_tipping_and_bishops_closed_form():
    rows = load_iris().data
    loadings = MatrixCompletion("ppca", alpha=0.1).fit(rows).components_[:-1]
    variances, axes = np.linalg.eigh(np.cov(rows.T, bias=True))
    np.testing.assert_allclose(
        loadings.T @ loadings, axes * (variances - 0.1).clip(min=0) @ axes.T, atol=1e-9
    )


def test_a_sparse_matrix_in_mixed_units_is_fitted_in_every_column():
    (matrix, mask), units = plant(LARGE, 2, 0.4), np.geomspace(1e-3, 1e3, LARGE[1])
    noisy = units * (matrix + 0.3 * np.random.default_rng(1).normal(size=LARGE))
    model = MatrixCompletion(rank=2).fit(stored(noisy, mask))
    for fit in model.embedding_ @ model.components_, model.reconstruct(stored(noisy, mask)):
        assert np.std(fit / units - matrix) < 0.3
    noisy[:, 0], mask[:, 0] = 1e6, True
    assert np.std((model.transform(stored(noisy, mask)) / units - matrix)[~mask]) < np.std(matrix)
