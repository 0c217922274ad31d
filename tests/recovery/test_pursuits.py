import itertools

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

from jisrc import recovery
from tests.recovery.planted import SPARSITY, plant

SPARSE = [
    "mp",
    "omp",
    "ols",
    "gomp",
    "block_omp",
    "cosamp",
    "subspace_pursuit",
    "iht",
    "niht",
    "htp",
    "half_thresholding",
]


@pytest.mark.parametrize("name", [*SPARSE, "basis_pursuit", "reweighted_l1", "irls"])
def test_a_planted_signal_is_recovered(name):
    atoms, samples, mask, codes = plant()
    settings = {"n_nonzero_coefs": SPARSITY} if name in SPARSE else {}
    found = recovery.METHODS[name](atoms, samples, mask, **settings)
    np.testing.assert_array_equal(found.codes != 0, codes != 0)
    np.testing.assert_allclose(found.codes, codes, atol=1e-4)


@pytest.mark.parametrize("name", ["reweighted_l1", "irls"])
def test_reweighting_goes_beyond_basis_pursuit(name):
    def recovered(method):
        trials = (plant(sparsity=24, seed=seed) for seed in range(6))
        return sum(
            (np.abs(method(*trial[:3]).codes - trial[3]).max(axis=1) < 1e-3).sum()
            for trial in trials
        )

    assert recovered(recovery.METHODS[name]) >= recovered(recovery.basis_pursuit) + 3


def test_one_bit_measurements_give_the_direction():
    atoms, samples, mask, codes = plant(shape=(32, 600))
    found = recovery.biht(atoms, np.sign(samples), mask, n_nonzero_coefs=SPARSITY)
    assert found.converged.all()
    assert (np.sum(found.codes * codes, axis=1) / np.linalg.norm(codes, axis=1)).min() > 0.995


@pytest.mark.parametrize("count", [8, 200], ids=["entries", "Gram matrix"])
def test_omp_is_scikit_learns(count):
    atoms, samples, *_ = plant(count, noise=0.1)
    for ours, theirs in [({"n_nonzero_coefs": 11},) * 2, ({"noise": 0.3}, {"tol": 0.09})]:
        known = orthogonal_mp(atoms.T, samples.T, **theirs).T
        found = recovery.omp(atoms, samples, **ours)
        assert found.converged.all()
        np.testing.assert_array_equal(found.codes != 0, known != 0)
        np.testing.assert_allclose(found.codes, known, atol=1e-9)


def test_ols_takes_the_atom_that_lowers_the_residual_most():
    atoms, samples, mask, _ = plant(noise=0.3)
    atoms += 0.2
    found = recovery.ols(atoms, samples, mask, n_nonzero_coefs=SPARSITY).codes
    for sample, seen, codes in zip(samples[:3], mask, found, strict=False):
        chosen = []
        for _ in range(SPARSITY):
            misfits = {
                atom: np.linalg.lstsq(atoms[[*chosen, atom]][:, seen].T, sample[seen])[1][0]
                for atom in set(range(len(atoms))) - set(chosen)
            }
            chosen.append(min(misfits, key=misfits.get))
        assert set(np.flatnonzero(codes)) == set(chosen)


@pytest.mark.parametrize("name", ["omp", "niht", "cosamp"])
def test_float32_atoms_that_are_a_millionth_apart(name):
    atoms, samples, mask, _ = plant()
    atoms = (atoms[0] + 1e-6 * atoms).astype("f")
    found = recovery.METHODS[name](atoms, samples.astype("f"), mask, n_nonzero_coefs=SPARSITY)
    misfits = np.linalg.norm(mask * (samples - found.codes @ atoms), axis=1)
    assert (misfits <= 1.001 * np.linalg.norm(mask * samples, axis=1)).all()


def test_coherence_of_spikes_and_a_hadamard_basis():
    hadamard = np.array(list(itertools.product([0, 1], repeat=6)))
    atoms = np.vstack([np.eye(64), (-1.0) ** (hadamard @ hadamard.T)])
    assert recovery.mutual_coherence(atoms) == pytest.approx(1 / 8)
    assert recovery.guaranteed_sparsity(atoms) == 4
    assert recovery.guaranteed_sparsity(atoms, np.arange(64) > 0) == 0
    assert recovery.exact_recovery_coefficient(atoms, range(7)) == pytest.approx(7 / 8)
    assert recovery.exact_recovery_coefficient(atoms, range(65)) == np.inf
    # For two atoms the constant is the coherence.
    assert recovery.restricted_isometry_bound(atoms, 2) == pytest.approx(1 / 8)


def test_the_effective_noise_is_under_the_penalty_as_often_as_asked():
    atoms, _, mask, _ = plant()
    alpha = recovery.effective_noise_penalty(atoms, 0.3, mask[0], confidence=0.9)
    noise = 0.3 * np.random.default_rng(5).normal(size=(4000, 64)) * mask[0]
    assert np.mean(np.abs(noise @ atoms.T).max(axis=1) < alpha) == pytest.approx(0.9, abs=0.03)
