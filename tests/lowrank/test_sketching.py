import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from jisrc import lowrank
from tests.lowrank.planted import LARGE, plant, relative

SELECTIONS = ["pivoted", "leverage", "uniform"]
shapes = st.tuples(st.integers(1, 60), st.integers(1, 60))


@given(shapes, st.integers(1, 6), st.sampled_from(SELECTIONS), st.integers(0, 999))
def test_sketches_are_exact_at_a_low_enough_rank(shape, rank, selection, seed):
    matrix, options = plant(shape, rank, seed=seed)[0], {"selection": selection, "seed": seed}
    found = lowrank.cur(matrix, n_rows=7, n_columns=8, **options)
    assert relative(found.matrix, matrix) < 1e-7
    np.testing.assert_array_equal(found.left, matrix[:, found.columns])
    np.testing.assert_array_equal(found.right, matrix[found.rows])
    assert len(set(found.rows)) == min(7, shape[0])
    assert relative(lowrank.randomized_svd(matrix, rank=6, seed=seed).matrix, matrix) < 1e-9
    landmarks = lowrank.nystroem(matrix, linear_kernel, n_landmarks=8, optimal=seed % 2, **options)
    features = landmarks.features(linear_kernel, matrix)
    assert relative(features @ features.T, matrix @ matrix.T) < 1e-7


def test_each_pivot_is_the_column_that_lowers_the_error_most():
    matrix, chosen = load_digits().data[:40, 1:25], []
    for _ in range(5):
        fits = [matrix[:, [*chosen, column]] for column in range(24)]
        chosen.append(
            np.argmin([relative(f @ np.linalg.lstsq(f, matrix)[0], matrix) for f in fits])
        )
    np.testing.assert_array_equal(lowrank.cx(matrix, n_columns=5).columns, chosen)


def test_the_randomised_svd_is_near_the_truncated_one_also_under_jit():
    rows = load_digits().data
    best = relative(lowrank.truncated_svd(rows, rank=10).matrix, rows)
    assert best == pytest.approx(np.linalg.norm(np.linalg.svd(rows)[1][10:]) / np.linalg.norm(rows))
    for run in (lambda f: f), jax.jit:
        found = run(lambda rows: lowrank.randomized_svd(rows, rank=10).matrix)(rows)
        assert relative(found, rows) < 1.001 * best


def test_pivoted_landmarks_and_the_optimal_core_beat_scikit_learns():
    rows, kernel = load_digits().data[:600], lowrank.rbf(1e-3)
    gram = rbf_kernel(rows, gamma=1e-3)

    def error(**options):
        features = lowrank.nystroem(rows, kernel, **{"n_landmarks": 40} | options).features(
            kernel, rows
        )
        return relative(features @ features.T, gram)

    peer = Nystroem(gamma=1e-3, n_components=40, random_state=0).fit_transform(rows)
    assert error(selection="pivoted") < 0.8 * relative(peer @ peer.T, gram)
    assert error(optimal=True) < error()
    assert error(n_landmarks=300, rank=40) < error()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("selection", SELECTIONS)
def test_repeated_landmarks_are_safe(dtype, selection):
    rows, kernel = np.tile(plant()[0][:3], (20, 1)).astype(dtype), lowrank.rbf(0.1)
    features = lowrank.nystroem(rows, kernel, n_landmarks=30, selection=selection).features(
        kernel, rows
    )
    np.testing.assert_allclose(features @ features.T, rbf_kernel(rows, gamma=0.1), atol=1e-4)


def test_holes_are_completed_first():
    matrix, mask = plant(LARGE, 4, 0.6)
    found = lowrank.cur(np.where(mask, matrix, 1e9), mask, n_rows=6, n_columns=6)
    assert relative(found.matrix, matrix) < 0.01
