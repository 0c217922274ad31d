"""The published iterations against plain transcriptions, in the paper's notation."""

import jax
import numpy as np
import pytest

import jisrc
from tests.reference import TALL, WIDE, assert_gap_is_a_bound, excess, make_problem, objective


def shrink(x, threshold):
    return np.maximum(np.abs(x) - threshold, 0) * np.sign(x)


def algorithm_1(A, y0, omega, tau=1e3, rho=1e-8, rho_bar=1e10, mu=1.1, epsilon=1e-8):
    d, N = A.shape
    inverse = np.linalg.inv(A.T @ A + np.eye(N))
    y, z, u, l1, l2, l3 = y0, np.zeros(d), np.zeros(N), np.zeros(d), np.zeros(N), np.zeros(d)
    for step in range(1, 2000):
        w = shrink(u - l2 / rho, 1 / rho)
        e = rho / (2 * tau + rho) * (z - A @ u + l1 / rho)
        u = inverse @ (A.T @ (z - e + l1 / rho) + w + l2 / rho)
        z = (A @ u + e + y - (l1 + l3) / rho) / 2
        y = y0 + ~omega * (z + l3 / rho)
        l1, l2, l3 = l1 + rho * (z - A @ u - e), l2 + rho * (w - u), l3 + rho * (z - y)
        rho = min(mu * rho, rho_bar)
        if max(map(np.linalg.norm, (z - A @ u - e, w - u, z - y))) < epsilon:
            return w, step
    raise AssertionError("Algorithm 1 did not stop")


def theorem_1(A, y, tau, rho, steps):
    d, N = A.shape
    u, e, l1, l2, l3 = np.zeros(N), np.zeros(d), np.zeros(d), np.zeros(N), np.zeros(d)
    hessian = np.block([[A.T @ A + np.eye(N), A.T], [A, (1 + 2 * tau / rho) * np.eye(d)]])
    for _ in range(steps):
        w, z = shrink(u - l2 / rho, 1 / rho), (A @ u + e + y - (l1 + l3) / rho) / 2
        v = z + l1 / rho
        u, e = np.split(np.linalg.solve(hessian, np.r_[A.T @ v + w + l2 / rho, v]), [N])
        l1, l2, l3 = l1 + rho * (z - A @ u - e), l2 + rho * (w - u), l3 + rho * (z - y)
    return w


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_algorithm_1_matches_in_codes_and_in_each_samples_steps(shape):
    atoms, samples, mask = make_problem(shape)
    solution = jisrc.solve(atoms, samples, mask, solver=jisrc.PaperADMM())
    codes, steps = zip(
        *(algorithm_1(atoms.T, y * m, m) for y, m in zip(samples, mask, strict=True)), strict=True
    )
    np.testing.assert_allclose(solution.codes, codes, atol=1e-10)
    np.testing.assert_array_equal(solution.steps, steps)
    assert len(set(steps)) > 1


def test_algorithm_1_stops_short_of_the_optimum_and_says_so():
    problem = *make_problem(), 1e3
    solution = jisrc.solve(*problem, solver=jisrc.PaperADMM())
    true = excess(*problem, solution.codes)
    assert true.max() > 1e-3
    assert not solution.converged[true > 1e-5].any()
    assert_gap_is_a_bound(solution, true)


def test_algorithm_1_stops_in_float32_near_its_float64_answer():
    problem = *make_problem(), 1e3
    traced = jax.jit(jisrc.solve)(*problem, solver=jisrc.PaperADMM())
    exact = jisrc.solve(*problem, solver=jisrc.PaperADMM())
    assert (traced.steps <= exact.steps).all()
    np.testing.assert_allclose(
        objective(*problem, traced.codes), objective(*problem, exact.codes), 1e-3
    )


def test_the_two_block_form_matches():
    atoms, samples, _ = make_problem()
    solution = jisrc.solve(atoms, samples, tol=0, max_steps=30, solver=jisrc.TwoBlockADMM(rho=7.0))
    codes = [theorem_1(atoms.T, sample, 1e3, 7.0, 30) for sample in samples]
    np.testing.assert_allclose(solution.codes, codes, atol=1e-10)
