"""Real rows are far more alike than planted atoms, which is where these methods have gone wrong."""

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LassoLars

from jisrc import recovery
from tests.recovery.planted import SHAPE, SPARSITY, plant


def digits(fraction=0.8, mixed_units=False):
    """In the planted problems' shape, so that their compiled programs serve."""
    generator, rows = np.random.default_rng(0), load_digits().data
    rows = rows * 10 ** (mixed_units * generator.uniform(-3, 3, SHAPE[1]))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    atoms, samples = rows[: SHAPE[0]], rows[500:508]
    return atoms, samples, (generator.random(samples.shape) < fraction) & atoms.any(axis=0)


def tumours():
    """Columns from 0.001 to 1,000 in size, some of them nearly proportional, and blank ones."""
    rows = np.pad(load_breast_cancer().data, [(0, 0), (0, SHAPE[1] - 30)])
    mask = np.random.default_rng(0).random((8, SHAPE[1])) < 0.8
    return rows[: SHAPE[0]], rows[500:508], mask & rows.any(axis=0)


@pytest.mark.parametrize("problem", [digits(0.6), digits(0.6, mixed_units=True), tumours()])
def test_basis_pursuit_certifies_the_linear_programs_minimum(problem):
    atoms, found = problem[0], recovery.basis_pursuit(*problem)
    assert found.converged.all()
    for codes, sample, seen in zip(found.codes, *problem[1:], strict=True):
        units = abs(atoms[:, seen]).max(axis=0)
        matrix = np.vstack([atoms, -atoms])[:, seen] / units
        known = linprog(np.ones(len(matrix)), A_eq=matrix.T, b_eq=sample[seen] / units)
        assert abs(codes).sum() == pytest.approx(known.fun, rel=1e-6)


@pytest.mark.parametrize("name", ["cosamp", "subspace_pursuit", "htp", "mp", "niht", "iht"])
@pytest.mark.parametrize("problem", [digits(), tumours()], ids=["digits", "tumours"])
def test_a_pursuit_settles_on_a_code_that_fits(name, problem):
    atoms, samples, mask = problem
    found = recovery.METHODS[name](*problem, n_nonzero_coefs=SPARSITY)
    assert found.converged.all()
    for codes, sample, seen in zip(found.codes, samples, mask, strict=True):
        assert codes.any()
        rows, whole = atoms[codes != 0][:, seen], np.linalg.norm(sample[seen])
        least = np.linalg.norm(sample[seen] - np.linalg.lstsq(rows.T, sample[seen])[0] @ rows)
        assert np.linalg.norm((sample - codes @ atoms)[seen]) <= least + 0.01 * whole


@pytest.mark.parametrize("name", ["ista", "amp"])
def test_first_order_methods_reach_the_lassos_minimiser_unless_their_steps_are_limited(name):
    atoms, samples, mask = tumours()
    found = recovery.METHODS[name](atoms, samples, mask, alpha=1.0)
    assert found.converged.all()
    for codes, sample, seen in zip(found.codes, samples, mask, strict=True):
        known = LassoLars(1 / seen.sum(), fit_intercept=False).fit(atoms[:, seen].T, sample[seen])
        np.testing.assert_allclose(codes, known.coef_, atol=1e-4)
    assert not recovery.METHODS[name](atoms, samples, mask, alpha=1.0, max_steps=99).converged.any()


def test_by_default_a_pursuit_takes_one_atom_for_eight_observed_entries():
    atoms, samples, *_ = plant(noise=0.1)
    mask = np.arange(SHAPE[1]) < np.array([0, 1, 8, 9, 16, 40, 41, 64])[:, None]
    counts = np.count_nonzero(recovery.omp(atoms, samples, mask).codes, axis=1)
    assert counts.tolist() == [0, 1, 1, 2, 2, 5, 6, 6]


def test_biht_settles_where_no_code_has_all_signs_right():
    problem = plant(noise=0.3)[:3]
    assert recovery.biht(*problem, n_nonzero_coefs=SPARSITY).converged.all()
    assert not recovery.biht(*problem, n_nonzero_coefs=SPARSITY, tol=0.0).converged.any()
