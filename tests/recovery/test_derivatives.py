"""Under `jvp` and `grad`, a function gives the derivative or one clear error, and nothing else."""

import inspect

import jax
import numpy as np
import pytest
from sklearn.metrics.pairwise import linear_kernel

from jisrc import dictionary, lowrank, recovery

pytestmark = pytest.mark.usefixtures("x64")

generator = np.random.default_rng(0)
ATOMS, ATOMS_CHANGE = generator.normal(size=(2, 16, 12))
SAMPLES, SAMPLES_CHANGE = generator.normal(size=(2, 2, 12))
MASK, WEIGHTS = generator.random(SAMPLES.shape) < 0.85, generator.uniform(0.5, 2, 16)
LOW = generator.normal(size=(16, 2)) @ generator.normal(size=(2, 12))
LEFT, RIGHT = (np.linalg.qr(generator.normal(size=(side, 3)))[0] for side in (16, 12))
LASSOS = "lasso", "lars", "fista", "ista", "amp"
FITS = "omp", "ols", "gomp", "block_omp", "cosamp", "subspace_pursuit", "htp"


def atoms(t):
    return ATOMS + t * ATOMS_CHANGE


def coder(name, **settings):
    """The atoms and the samples change together, and a default `alpha` with them."""
    settings |= {"n_nonzero_coefs": 3} if name in FITS else {"tol": 1e-12} if name in LASSOS else {}
    # `amp` alone is left to hand samples over to `lars`.
    settings |= {"max_steps": 10**5} if name in ("fista", "ista") else {}
    method = recovery.METHODS[name]
    return lambda t: method(atoms(t), SAMPLES + t * SAMPLES_CHANGE, MASK, **settings).codes


def svds(name, **settings):
    def sketch(matrix):
        return getattr(lowrank, name)(matrix, rank=3, **settings)

    return {
        name: lambda t: sketch(atoms(t)).matrix,
        f"{name}, values": lambda t: sketch(atoms(t)).values,
        f"{name}, left": lambda t: sketch(atoms(t)).left ** 2,
        f"{name}, right": lambda t: sketch(atoms(t)).right ** 2,
        f"{name}, low rank": lambda t: sketch(LEFT * [3, 2, 1] @ RIGHT.T + t * ATOMS).matrix,
        f"{name}, lower rank": lambda t: sketch(LOW + t * LOW @ ATOMS[:12]).matrix,
        f"{name}, equal values": lambda t: sketch(LEFT @ RIGHT.T + t * ATOMS).matrix,
    }


DIFFERENTIABLE = {name: coder(name) for name in LASSOS + FITS}
DIFFERENTIABLE |= svds("truncated_svd") | svds("randomized_svd", extra=2, steps=1)
DIFFERENTIABLE |= {
    "lasso, settings alone": lambda t: (
        recovery.lasso(
            ATOMS, SAMPLES, MASK, alpha=0.3 + t, weights=WEIGHTS + t, positive=True
        ).codes
    ),
    "sparse_representation": lambda t: lowrank.sparse_representation(atoms(t)).codes,
}
REFUSED = {name: coder(name) for name in recovery.METHODS if name not in DIFFERENTIABLE}
REFUSED |= {
    "basis_pursuit, noise": lambda t: recovery.basis_pursuit(ATOMS, SAMPLES, noise=1 + t).codes,
    "lasso_path": lambda t: recovery.lasso_path(ATOMS, SAMPLES, alpha=1 + t).codes,
    "mutual_coherence": lambda t: recovery.mutual_coherence(atoms(t)),
    "guaranteed_sparsity": lambda t: recovery.guaranteed_sparsity(atoms(t)),
    "exact_recovery_coefficient": lambda t: recovery.exact_recovery_coefficient(atoms(t), [0]),
    "restricted_isometry_bound": lambda t: recovery.restricted_isometry_bound(atoms(t), 2),
    "effective_noise_penalty": lambda t: recovery.effective_noise_penalty(ATOMS, 1 + t),
    "ksvd": lambda t: dictionary.ksvd(atoms(t), 4),
    "online_learning": lambda t: dictionary.online_learning(ATOMS, 4, alpha=1 + t).atoms,
    "sparse_pca": lambda t: dictionary.sparse_pca(atoms(t), 4).loadings,
    "truncated_svd, holes": lambda t: lowrank.truncated_svd(atoms(t), ATOMS > -1, rank=2).matrix,
    "cx": lambda t: lowrank.cx(atoms(t), n_columns=2).matrix,
    "cur": lambda t: lowrank.cur(atoms(t), n_rows=2, n_columns=2).matrix,
    "nystroem": lambda t: lowrank.nystroem(atoms(t), linear_kernel).mapping,
    "nystroem, gamma": lambda t: lowrank.nystroem(ATOMS, lowrank.rbf(1 + t)).mapping,
    "nystroem, kernel": lambda t: lowrank.nystroem(ATOMS, lambda a, b: a @ b.T + t).mapping,
    "nystroem, features": lambda t: lowrank.nystroem(ATOMS, linear_kernel).features(
        linear_kernel, atoms(t)
    ),
    "low_rank_representation": lambda t: lowrank.low_rank_representation(atoms(t)).matrix,
}


@pytest.mark.parametrize("name", DIFFERENTIABLE | REFUSED)
def test_the_derivative_is_that_of_finite_differences_or_is_refused(name):
    def measure(t):
        found = (DIFFERENTIABLE | REFUSED)[name](t)
        return (found * np.cos(np.arange(found.size)).reshape(found.shape)).sum()

    def forward(t):
        return jax.jvp(measure, (t,), (1.0,))

    if name in REFUSED:
        for derivative in forward, jax.grad(measure):
            with pytest.raises(NotImplementedError, match="has no derivative"):
                derivative(0.0)
        return
    # The values come from `jvp` too, which spares compiling the concrete call.
    expected = float(forward(1e-5)[0] - forward(-1e-5)[0]) / 2e-5
    assert abs(expected) > 1e-2
    assert float(forward(0.0)[1]) == pytest.approx(expected, rel=1e-4)
    assert float(jax.grad(measure)(0.0)) == pytest.approx(expected, rel=1e-4)


def test_every_function_is_in_that_test():
    named = {name.split(",")[0] for name in DIFFERENTIABLE | REFUSED} | {"by_name"}
    for package in recovery, dictionary:
        assert {n for n in package.__all__ if inspect.isfunction(getattr(package, n))} <= named


def test_the_gradient_of_a_low_rank_sketch_under_jit_in_float32():
    matrix = abs(np.outer(LOW[:, 0], LOW[0])).astype("f")
    gradient = jax.jit(jax.grad(lambda t: lowrank.randomized_svd(t * matrix, rank=2).matrix.sum()))
    assert float(gradient(np.float32(1))) == pytest.approx(matrix.sum(), rel=1e-4)


def test_a_function_that_works_in_numpy_says_so_under_jit():
    with pytest.raises(ValueError, match="ksvd needs concrete arrays"):
        jax.jit(REFUSED["ksvd"])(0.0)


def test_codes_short_of_the_minimum_have_no_derivative_and_a_blank_sample_has_zero():
    def codes(t):
        return recovery.fista(atoms(t), SAMPLES * [[1], [0]], MASK, tol=1e-12, max_steps=3).codes

    short, blank = jax.jvp(codes, (0.0,), (1.0,))[1]
    assert np.isnan(short).all()
    assert not blank.any()
