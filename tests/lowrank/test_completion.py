import numpy as np
import pytest
from scipy import sparse

from jisrc import lowrank
from tests.lowrank.planted import LARGE, errors, plant, relative


@pytest.mark.parametrize("name", ["svp", "als", "scaled_gd"])
def test_a_planted_matrix_is_completed(name):
    matrix, mask = plant(LARGE, 4, 0.35)
    found = getattr(lowrank, name)(matrix, mask, rank=4)
    assert found.converged
    assert relative(found.matrix, matrix) < 1e-4


@pytest.mark.parametrize("method", [lowrank.als, lowrank.scaled_gd])
def test_a_sparse_matrix_lists_the_observed_entries_and_its_zeros_are_data(method):
    matrix, mask = plant(LARGE, 4, 0.35)
    matrix[0] = 0
    entries = sparse.coo_array((matrix[mask], np.nonzero(mask)), LARGE)
    found = method(entries, rank=4, alpha=1.0)
    assert relative(found.matrix, method(matrix, mask, rank=4, alpha=1.0).matrix) < 1e-4
    twice = sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1])), LARGE)
    with pytest.raises(ValueError, match="twice"):
        method(twice, rank=4)


def test_side_information_completes_a_column_that_was_never_observed():
    generator = np.random.default_rng(0)
    side = generator.normal(size=(LARGE[1], 8))
    matrix = plant((LARGE[0], 8), 4)[0] @ side.T
    mask = (generator.random(LARGE) < 0.2) & (np.arange(LARGE[1]) > 0)
    assert relative(lowrank.als(matrix, mask, rank=4, side=side).matrix[:, 0], matrix[:, 0]) < 1e-4


def test_the_basis_widens_for_a_high_rank():
    matrix = plant(LARGE, 40)[0]
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    found = lowrank.soft_impute(matrix, alpha=5.0)
    assert found.rank == 40
    assert relative(found.matrix, left * (values - 5).clip(min=0) @ right) < 1e-5


@pytest.mark.parametrize("name", ["pcp", "godec"])
def test_gross_errors_are_separated_under_a_mask(name):
    (matrix, mask), wrong = plant(LARGE, 3), errors(LARGE)
    settings = {"rank": 3, "share": np.mean(wrong[mask] != 0)} if name == "godec" else {}
    found = getattr(lowrank, name)(matrix + wrong, mask, **settings)
    assert found.low.rank == 3
    assert relative(found.low.matrix, matrix) < 1e-5
    np.testing.assert_array_equal(np.abs(found.sparse) > 1e-3, mask & (wrong != 0))


@pytest.mark.parametrize("method", ["soft_impute", "svp", "als"])
def test_what_is_chosen_on_held_out_entries_beats_the_noise(method):
    matrix, mask = plant(LARGE, 4, 0.5)
    noisy = matrix + 0.5 * np.random.default_rng(1).normal(size=LARGE)
    found = lowrank.complete(noisy, mask, method=method)
    assert np.std(found.low.matrix - matrix) < 0.33
    assert 0.5 < found.error < 0.65
    assert method != "svp" or found.settings == {"rank": 4}


def test_incoherence_is_least_for_flat_vectors_and_most_for_a_spike():
    spike = np.zeros((6, 8))
    spike[0, 0] = 1
    assert lowrank.incoherence(spike) == pytest.approx((8, 48))
    assert lowrank.incoherence(spike * 0 + 3) == pytest.approx((1, 1))
