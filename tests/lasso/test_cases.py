"""Inputs that trip other solvers, with the right results."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LassoLars

import jisrc
from tests.reference import (
    TALL,
    WIDE,
    assert_certified,
    assert_gap_is_a_bound,
    excess,
    make_problem,
    objective,
)

jitted_solve = jax.jit(jisrc.solve)
both_shapes = pytest.mark.parametrize("shape", [WIDE, TALL])


@both_shapes
@given(
    seed=st.integers(0, 2**16),
    fraction=st.floats(0.05, 1),
    log_tau=st.floats(-1, 5),
    coherence=st.sampled_from([0, 1, 10]),
    spread=st.sampled_from([0, 1]),
)
def test_any_problem_is_solved_and_certified(shape, seed, fraction, log_tau, coherence, spread):
    atoms, samples, mask = make_problem(shape, fraction=fraction, seed=seed, coherence=coherence)
    atoms *= np.logspace(-spread, spread, len(atoms))[:, None]
    problem = atoms, samples, mask, 10**log_tau
    assert_certified(jisrc.solve(*problem), *problem)
    traced = jitted_solve(*problem)
    assert_gap_is_a_bound(traced, excess(*problem, traced.codes))


def test_codes_match_scikit_learn():
    atoms, samples, mask = make_problem()
    codes = jisrc.solve(atoms, samples, mask, 50.0, tol=1e-12).codes
    for code, sample, seen in zip(codes, samples, mask, strict=True):
        peer = LassoLars(1 / (2 * 50.0 * seen.sum()), fit_intercept=False)
        np.testing.assert_allclose(code, peer.fit(atoms[:, seen].T, sample[seen]).coef_, atol=1e-8)


@both_shapes
@pytest.mark.parametrize("solver", [None, jisrc.ADMM()], ids=["default", "ADMM"])
def test_float64_reaches_a_tight_tolerance(shape, solver):
    problem = *make_problem(shape), 50.0
    assert_certified(jisrc.solve(*problem, tol=1e-9, solver=solver), *problem, tol=1e-9)


@pytest.mark.parametrize("tau", [1e8, 1e12])
def test_a_huge_tau_gives_the_optimum_or_says_it_did_not(tau):
    atoms = make_problem(coherence=0)[0]
    planted = np.zeros((8, 40))
    for row, code in enumerate(planted):
        code[row : row + 3] = 1, -2, 0.5
    problem = atoms, planted @ atoms, np.ones((8, 20), bool), tau
    host = jisrc.solve(*problem)
    np.testing.assert_allclose(host.codes, planted, atol=1e-5)
    assert host.converged.all() or tau > 1e8
    # The planted code is the optimum to 1 / τ, as it is the least in L1 that fits exactly.
    for solution in host, jitted_solve(*problem):
        assert_gap_is_a_bound(solution, objective(*problem, solution.codes) / 3.5 - 1)


@both_shapes
def test_no_tolerance_returns_by_the_step_limit(shape):
    problem = *make_problem(shape), 50.0
    solution = jisrc.solve(*problem, tol=0, max_steps=300)
    assert solution.steps.max() <= 300
    assert excess(*problem, solution.codes).max() < 1e-9


@pytest.mark.parametrize("solver", [None, jisrc.ADMM()], ids=["default", "ADMM"])
def test_tied_correlations(solver):
    codes = jisrc.solve(np.eye(3), [1.0, 1.0, 0.0], tau=5, solver=solver).codes
    np.testing.assert_allclose(codes, [0.9, 0.9, 0], atol=1e-4)
    assert codes[2] == 0


def test_an_observed_zero_is_data():
    atoms, samples, mask = make_problem()
    zeroed = np.where(mask, samples, 0)
    assert_certified(jisrc.solve(atoms, zeroed, tau=50.0), atoms, zeroed, mask | True, 50.0)


@both_shapes
def test_float32_atoms_a_hair_apart(shape):
    atoms, samples, mask = make_problem(shape)
    atoms[1::2] = atoms[::2] + 1e-6 * np.random.default_rng(1).normal(size=atoms[::2].shape)
    atoms, samples = atoms.astype(np.float32), samples.astype(np.float32)
    exact = atoms.astype(float), samples.astype(float), mask, 1e3
    assert_certified(jisrc.solve(atoms, samples, mask), *exact)
    traced = jitted_solve(*exact)
    assert np.isfinite(traced.codes).all()
    assert_gap_is_a_bound(traced, excess(*exact, traced.codes))


@both_shapes
@pytest.mark.parametrize("scale", [1e-30, 1e-6, 255, 1e30])
def test_any_units(shape, scale):
    atoms, samples, mask = make_problem(shape)
    solution = jisrc.solve(scale * atoms, scale * samples, mask, 50 / scale**2)
    assert_certified(solution, atoms, samples, mask, 50.0)


def test_a_sample_past_the_range_of_float32_among_usual_ones():
    atoms, samples, mask = make_problem()
    scales = np.array([1, 1, 1, 1e-25, 1e25, 1, 1, 1])
    solution = jisrc.solve(atoms, samples * scales[:, None], mask, 50 / scales)
    assert solution.converged.all()
    assert excess(atoms, samples, mask, 50.0, solution.codes / scales[:, None]).max() <= 1e-5


def test_a_hard_sample_does_not_hold_up_the_rest():
    atoms, samples, mask = make_problem(count=64)
    tau = np.array([1e4] + [5.0] * 63)
    solution = jisrc.solve(atoms, samples, mask, tau, solver=jisrc.ADMM())
    assert_certified(solution, atoms, samples, mask, tau)
    assert solution.steps[0] > 4 * np.median(solution.steps)


def test_changing_batches_compile_a_handful_of_times(compilations):
    dictionary = jisrc.prepare(make_problem((41, 21))[0])
    for count in range(1, 41):
        _, samples, mask = make_problem((41, 21), count, fraction=0.3 + count / 60, seed=count)
        assert jisrc.classify(
            dictionary, np.arange(41) % 3, samples, mask, 10.0 + count
        ).solution.converged.all()
    assert 0 < len(compilations) <= 8


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


CONTAINERS = {
    "Fortran order": lambda data, mask: (np.asfortranarray(data), np.asfortranarray(mask)),
    "strided": lambda data, mask: (np.repeat(data, 2, axis=1)[:, ::2], mask),
    "read-only": lambda data, mask: (_read_only(data), _read_only(mask)),
    "uint8": lambda data, mask: (data.astype(np.uint8), mask.astype(np.uint8)),
    "big-endian": lambda data, mask: (data.astype(">f8"), mask),
    "lists": lambda data, mask: (data.tolist(), mask.tolist()),
    "lists with None": lambda data, mask: (np.where(mask, data, None).tolist(), None),
    "NaN": lambda data, mask: (np.where(mask, data, np.nan), None),
    "masked array": lambda data, mask: (np.ma.array(data.astype(int), mask=~mask), None),
    "pd.NA": lambda data, mask: (pd.DataFrame(data).astype("Int64").where(mask), None),
    "pd.NA in objects": lambda data, mask: (pd.DataFrame(np.where(mask, data, pd.NA)), None),
    "JAX": lambda data, mask: (jax.numpy.asarray(data.astype(int)), jax.numpy.asarray(mask)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_container_does_not_matter(container):
    atoms, samples, mask = make_problem()
    data = np.abs(200 * samples).round()
    solution = jisrc.solve(atoms, *CONTAINERS[container](data, mask), 0.1)
    jax.tree.map(np.testing.assert_array_equal, solution, jisrc.solve(atoms, data, mask, 0.1))


def test_admm_stays_at_the_optimum_however_long_it_runs():
    problem = *make_problem(TALL, coherence=0, fraction=0.4), 50.0
    solution = jisrc.solve(*problem, tol=0, solver=jisrc.ADMM())
    assert excess(*problem, solution.codes).max() < 1e-9
    assert solution.gap.max() < 1e-9


@pytest.mark.parametrize("tau", [1e5, 1e7])
def test_float32_stays_near_the_optimum_where_it_cannot_prove_it(tau):
    """Supports fill the rank, which blank features and repeats keep below the observed count."""
    atoms, samples, mask = make_problem(coherence=2)
    atoms[:, :3], samples[:, :3], atoms[30:] = 0, 0, atoms[:10]
    exact = jisrc.solve(atoms, samples, mask, tau)
    assert exact.converged.all()
    found, best = (
        objective(atoms, samples, mask, tau, s.codes)
        for s in (jitted_solve(atoms, samples, mask, tau), exact)
    )
    assert (found / best).max() < 1 + 1e-3


def test_float32_pixels_in_their_own_units_are_answered_in_float64():
    atoms, samples, mask = make_problem()
    solution = jisrc.solve(np.float32(1e4 * atoms), np.float32(1e4 * samples), mask)
    assert solution.converged.all()
    assert solution.codes.dtype == np.float64
