import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jisrc
from tests.reference import TALL, WIDE, assert_certified, make_problem

ATOMS, SAMPLES, MASK = make_problem()


def _with(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": SAMPLES[:, :19], "mask": None}, r"samples has shape \(8, 19\).*\(40, 20\)"),
        ({"samples": 1.0, "mask": None}, r"samples has shape \(\)"),
        ({"samples": [["a"] * 20], "mask": None}, "samples must be an array of real numbers"),
        ({"samples": SAMPLES * 1j}, "samples must be an array of real numbers"),
        (
            {"samples": _with(SAMPLES, (2, 3), np.inf), "mask": None},
            r"samples holds inf at \[2, 3\]",
        ),
        ({"mask": MASK[:7]}, r"mask has shape \(7, 20\).*\(8, 20\)"),
        ({"mask": MASK * 0.5}, "mask must hold only"),
        ({"dictionary": ATOMS[0]}, r"atoms has shape \(20,\)"),
        ({"dictionary": ATOMS[:0]}, r"atoms has shape \(0, 20\)"),
        ({"dictionary": _with(ATOMS, (1, 0), np.nan)}, r"atoms holds nan at \[1, 0\]"),
        ({"tau": 0}, "tau must be finite and positive"),
        ({"tau": -1.0}, "tau must be finite and positive"),
        ({"tau": np.nan}, "tau must be finite and positive"),
        ({"tau": [1.0, 2.0]}, r"tau has shape \(2,\)"),
        ({"tol": -1e-3}, "tol must be"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"max_steps": 0.5}, "max_steps must be"),
        ({"solver": jisrc.ADMM(rho=np.ones(4))}, "rho has shape"),
        ({"solver": jisrc.ADMM(rho=0.0)}, "rho must be"),
        ({"solver": jisrc.ADMM(relaxation=2.0)}, "relaxation must be below 2"),
        ({"solver": jisrc.TwoBlockADMM()}, "TwoBlockADMM needs complete"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        jisrc.solve(**{"dictionary": ATOMS, "samples": SAMPLES, "mask": MASK} | change)


def test_a_solver_class_is_not_a_solver():
    with pytest.raises(TypeError, match="instance"):
        jisrc.solve(ATOMS, SAMPLES, solver=jisrc.ADMM)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_traced_bad_values_fail_only_their_own_sample(shape):
    atoms, samples, mask = make_problem(shape)
    tau = np.array([0, -1, np.nan, 50, 50, 50, 50, 50])
    mask[3, 0], mask[4, 0], samples[3:5, 0] = True, False, np.inf
    solution = jax.jit(jisrc.solve)(atoms, samples, mask, tau)
    assert not solution.converged[:4].any()
    assert np.isposinf(solution.gap[:4]).all()
    assert not solution.codes[:4].any()
    rest = jax.tree.map(lambda leaf: leaf[4:], solution)
    assert_certified(rest, atoms, samples[4:], mask[4:], 50.0)


def test_completed_and_noise_follow_the_fit_and_not_later_changes_to_the_inputs():
    atoms, samples = ATOMS.copy(), SAMPLES.copy()
    solution = jisrc.solve(atoms, samples, MASK, 50.0)
    atoms[:], samples[:] = 0, 0
    fit = solution.codes @ ATOMS
    np.testing.assert_array_equal(solution.completed[MASK], SAMPLES[MASK])
    np.testing.assert_allclose(solution.completed[~MASK], fit[~MASK])
    np.testing.assert_allclose(solution.noise, (SAMPLES - fit) * MASK)


def test_batch_axes_and_types_are_kept():
    solution = jisrc.solve(ATOMS, SAMPLES.reshape(2, 4, 20), MASK.reshape(2, 4, 20), 50.0)
    assert (solution.codes.shape, solution.gap.shape) == ((2, 4, 40), (2, 4))
    assert solution.codes.dtype == np.float64
    one = jisrc.solve(np.float32(ATOMS), np.float32(SAMPLES[0]), MASK[0], 50.0)
    assert (one.codes.shape, one.gap.shape, one.noise.shape) == ((40,), (), (20,))
    assert one.codes.dtype == one.completed.dtype == np.float32


def test_dictionaries_and_solutions_pickle():
    dictionary = jisrc.prepare(ATOMS)
    solution = jisrc.solve(dictionary, SAMPLES, MASK, 50.0)
    dictionary, copy = pickle.loads(pickle.dumps((dictionary, solution)))
    jax.tree.map(np.testing.assert_array_equal, copy, jisrc.solve(dictionary, SAMPLES, MASK, 50.0))


def test_vmap_over_samples_masks_and_tau():
    dictionary, taus = jisrc.prepare(ATOMS), np.array([5.0, 500.0])
    each_sample = jax.vmap(lambda y, m, tau: jisrc.solve(dictionary, y, m, tau), (0, 0, None))
    solutions = jax.vmap(each_sample, (None, None, 0))(SAMPLES, MASK, taus)
    for index, tau in enumerate(taus):
        solution = jax.tree.map(lambda leaf, index=index: leaf[index], solutions)
        assert_certified(solution, ATOMS, SAMPLES, MASK, tau)


def test_vmap_over_dictionaries():
    stacked = np.stack([ATOMS, make_problem(seed=1)[0]])
    solutions = jax.vmap(lambda atoms: jisrc.solve(atoms, SAMPLES, MASK, 50.0))(stacked)
    for index, atoms in enumerate(stacked):
        solution = jax.tree.map(lambda leaf, index=index: leaf[index], solutions)
        assert_certified(solution, atoms, SAMPLES, MASK, 50.0)


def test_concrete_arguments_inside_a_trace():
    codes = jax.jit(lambda zero: zero + jisrc.solve(ATOMS, SAMPLES[0], MASK[0], 50.0).codes)(0.0)
    np.testing.assert_allclose(codes, jisrc.solve(ATOMS, SAMPLES[0], MASK[0], 50.0).codes, 1e-6)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize(
    ("solver", "shape"),
    [(None, (500, 400)), (None, TALL), (jisrc.PaperADMM(), WIDE)],
    ids=["wide", "tall", "paper"],
)
def test_lowers_for_accelerators_with_full_precision(platform, solver, shape):
    def classify(atoms, samples, mask, tau):
        return jisrc.classify(atoms, np.arange(shape[0]) % 4, samples, mask, tau, solver=solver)

    samples = jnp.zeros((8, shape[1]))
    arguments = jnp.zeros(shape), samples, samples > 0, 1e3
    leaves = jax.jit(lambda *arguments: jax.tree.leaves(classify(*arguments)))
    text = jax.export.export(leaves, platforms=[platform])(*arguments).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert len(products) > 5
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)


def total(atoms, samples, tau):
    return jisrc.solve(atoms, samples, tau=tau).completed.sum()


def unrolled(atoms, samples, tau):
    schedule = jisrc.tuning.Schedule.constant(rho=0.1, steps=2)
    return jisrc.tuning.unroll(atoms, samples, None, tau=tau, schedule=schedule).codes.sum()


TRANSFORMED = {
    "vmap over samples": jax.vmap(total, (None, 0, None)),
    "vmap over atoms": lambda atoms, *rest: jax.vmap(lambda a: total(a, *rest))(atoms[None]),
    "vmap of grad": jax.vmap(jax.grad(total, (0, 2)), (None, 0, None)),
    "unrolled grad": jax.grad(unrolled, (0, 2)),
}


@pytest.mark.parametrize("function", TRANSFORMED.values(), ids=TRANSFORMED)
def test_rules_that_are_traced_late_keep_full_precision(function):
    """A GPU's default rounds the factors, and no gap then falls under 1e-4."""
    lowered = jax.jit(function).trace(ATOMS, SAMPLES, 50.0).lower(lowering_platforms=("cuda",))
    products = re.findall(r"stablehlo\.dot_general.*", lowered.as_text())
    assert {"HIGHEST, HIGHEST" in product for product in products} == {True}
