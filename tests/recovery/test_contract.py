"""What every recovery method promises. A new one is tested as soon as `METHODS` names it."""

import functools
import inspect
import pickle

import jax
import numpy as np
import pytest

from jisrc import recovery
from jisrc.recovery import METHODS
from tests.examples import RECOVERY_MODULES, check_examples
from tests.recovery.planted import SPARSITY, plant


def takes(name, setting):
    return setting in inspect.signature(METHODS[name]).parameters


def configured(name):
    settings = {"n_nonzero_coefs": SPARSITY} if takes(name, "n_nonzero_coefs") else {}
    # Some 50 signs are too few for `biht` to get all of them right.
    return functools.partial(METHODS[name], **settings, **({"tol": 0.1} if name == "biht" else {}))


def methods(names):
    return pytest.mark.parametrize("method", [*map(configured, names)], ids=names)


every_method = methods(list(METHODS))
pursuits = methods([name for name in METHODS if takes(name, "n_nonzero_coefs")])
# Each of these shares its engine with one that is left.
ALIKE = {"ista", "group_lasso", "elastic_net", "sqrt_lasso", "ols", "htp", "subspace_pursuit"}
ALIKE |= {"iht", "half_thresholding", "biht", "block_omp", "basis_pursuit", "lasso"}
engines = methods([name for name in METHODS if name not in ALIKE])


@every_method
def test_jitted_in_float32_equals_eager_and_a_new_tol_does_not_retrace(method):
    problem, traces = plant()[:3], []

    @jax.jit
    def jitted(tol, *problem):
        traces.append(1)
        return method(*problem, tol=tol)

    tol = method.keywords.get("tol", 1e-3)
    jitted(10 * tol, *problem)
    traced, eager = jitted(tol, *problem), method(*problem)
    assert len(traces) == 1
    assert traced.converged.all()
    assert traced.criterion == eager.criterion
    np.testing.assert_allclose(traced.codes, eager.codes, atol=0.02)


@every_method
def test_the_criterion_is_the_documented_one(method):
    found, function = method(*plant()[:3]), method.func
    assert f'The criterion is "{found.criterion}"' in function.__doc__
    assert f'- "{found.criterion}":' in recovery.Recovery.__doc__


@pytest.mark.parametrize("module", RECOVERY_MODULES)
def test_the_docstring_examples(module):
    """They have the planted problems' shape, so here they compile nothing."""
    check_examples(module)


@pytest.mark.parametrize("name", ["cosamp", "irls"])
def test_a_function_is_not_hidden_by_the_module_of_its_name(name):
    assert pickle.loads(pickle.dumps(getattr(recovery, name))) is METHODS[name]


def test_a_result_is_a_tuple_of_five_arrays_that_keeps_its_criterion():
    found = recovery.iht(*plant()[:3], n_nonzero_coefs=SPARSITY)
    codes, _, _, _, feasible = found
    assert codes is found.codes
    assert feasible is found.feasible
    for copy in jax.vmap(lambda same: same)(found), pickle.loads(pickle.dumps(found)):
        assert copy._replace(gap=0).criterion == "relative change"


@every_method
def test_hidden_values_change_nothing_and_nothing_compiles_anew(method, compilations):
    atoms, samples, mask, _ = plant()
    found = method(atoms, samples, mask)
    assert found.converged.all()
    for hidden in 1e9, np.nan, np.inf:
        changed = method(atoms, np.where(mask, samples, hidden), mask)
        jax.tree.map(np.testing.assert_array_equal, changed, found)
    compilations.clear()
    method(atoms, samples[::-1], mask[::-1], max_steps=3000)
    assert not compilations


@engines
def test_a_full_mask_equals_none(method):
    atoms, samples, mask, _ = plant()
    np.testing.assert_array_equal(*(method(atoms, samples, m).codes for m in (None, mask | True)))


@every_method
def test_blank_samples_and_atoms_get_zero_codes(method):
    atoms, samples, mask, _ = plant()
    samples[0], mask[1], mask[:, :5], atoms[7, 5:], atoms[8] = 0, False, False, 0, 0
    found = method(atoms, samples, mask)
    assert not found.codes[:2].any()
    assert not found.codes[:, 7:9].any()
    assert not found.gap[:2].any()
    assert found.converged[:2].all()
    assert np.isfinite(found.codes).all()


@every_method
def test_too_few_steps_says_so(method):
    found = method(*plant(noise=0.05)[:3], max_steps=1)
    assert not found.converged.any()
    assert found.feasible.all()
    assert np.isfinite(found.codes).all()


@every_method
def test_a_sample_is_coded_the_same_among_others(method):
    atoms, samples, mask, _ = plant()
    others = plant(seed=1)[1]
    others[5] = samples[2]
    mixed = method(atoms, others, np.roll(mask, 3, axis=0))
    np.testing.assert_allclose(mixed.codes[5], method(atoms, samples, mask).codes[2], atol=1e-5)


@methods([name for name in METHODS if name != "biht"])  # which fits signs alone
def test_repeated_and_nearly_repeated_atoms_give_finite_codes_that_fit(method):
    atoms, samples, mask, codes = plant()
    unused = np.flatnonzero(~codes.any(axis=0))
    first, second = np.flatnonzero(codes[0])[::2]
    atoms[unused[0]], atoms[unused[1]] = atoms[first], atoms[second] + 1e-9
    found = method(atoms, samples, mask)
    assert np.isfinite(found.codes).all()
    fits = (found.codes @ atoms * mask)[found.converged]
    cosines = np.sum(fits * samples[found.converged], axis=1) / np.linalg.norm(fits, axis=1)
    assert found.converged[1:].all()
    assert (cosines > 0.8 * np.linalg.norm(samples * mask, axis=1)[found.converged]).all()


@pursuits
def test_the_atoms_norms_change_no_support(method):
    atoms, samples, mask, _ = plant(fraction=0.5, noise=0.01)
    scaled = atoms * np.geomspace(0.01, 100, len(atoms))[:, None]
    np.testing.assert_array_equal(*(method(a, samples, mask).codes != 0 for a in (atoms, scaled)))


@pursuits
def test_two_observed_entries_get_two_atoms_at_the_most(method):
    atoms, samples, mask, _ = plant()
    codes = method(atoms, samples, np.broadcast_to(np.arange(64) < 2, mask.shape)).codes
    assert np.isfinite(codes).all()
    assert set(np.count_nonzero(codes, axis=1)) <= {1, 2}


@methods(["omp", "lars"])
def test_batch_axes_may_be_none_or_empty(method):
    atoms, samples, mask, _ = plant()
    assert method(atoms, samples[:0], mask[:0]).codes.shape == (0, len(atoms))
    np.testing.assert_allclose(
        method(atoms, samples[0], mask[0]).codes, method(atoms, samples, mask).codes[0], atol=1e-9
    )


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("omp", {"n_nonzero_coefs": 0}, "n_nonzero_coefs must be a positive integer"),
        ("omp", {"noise": -1.0}, "noise must be finite"),
        ("lars", {"alpha": 0}, "alpha must be finite and positive"),
        ("fista", {"weights": [1.0]}, r"weights has shape \(1,\), but there are 96 atoms"),
        ("group_lasso", {"groups": [0, 1]}, r"groups has shape \(2,\)"),
        ("irls", {"p": 1}, "basis_pursuit"),
    ],
)
def test_a_wrong_setting_is_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        METHODS[name](*plant()[:3], **settings)
