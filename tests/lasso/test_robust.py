"""The absolute and Huber losses, against SciPy's solvers."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

import jisrc
from tests.reference import TALL, WIDE, make_problem

DELTA = 0.02
SETTINGS = {"absolute": {"tau": 1.0}, "huber": {"tau": 30.0, "delta": DELTA}}
both_losses = pytest.mark.parametrize("loss", SETTINGS)


def corrupted(shape, seed=0, fraction=0.7):
    atoms, samples, mask = make_problem(shape, seed=seed, fraction=fraction)
    generator = np.random.default_rng(seed)
    wrong = generator.random(samples.shape) < 0.15
    return atoms, samples + wrong * generator.choice([-1, 1], samples.shape), mask, wrong


def costs(residuals, loss):
    size = np.abs(residuals)
    return (
        size if loss == "absolute" else np.where(size <= DELTA, size**2, DELTA * (2 * size - DELTA))
    )


def objective(atoms, samples, mask, codes, loss, tau):
    codes = np.asarray(codes, float)
    return np.abs(codes).sum(-1) + tau * (mask * costs(samples - codes @ atoms, loss)).sum(-1)


def peer_codes(atoms, sample, loss, tau):
    """By HiGHS or L-BFGS-B, on the positive and negative parts of the codes."""
    signed, count = np.vstack([atoms, -atoms]), len(atoms)
    if loss == "absolute":
        errors = np.eye(len(sample))
        prices = np.r_[np.ones(2 * count), np.full(2 * len(sample), tau)]
        parts = linprog(prices, A_eq=np.hstack([signed.T, errors, -errors]), b_eq=sample).x
    else:

        def value_and_slope(parts):
            residual = sample - parts @ signed
            slope = 1 - 2 * tau * signed @ residual.clip(-DELTA, DELTA)
            return parts.sum() + tau * costs(residual, loss).sum(), slope

        options = {"ftol": 0, "gtol": 1e-10, "maxiter": 10**4}
        start, bounds = np.zeros(2 * count), [(0, None)] * 2 * count
        parts = minimize(value_and_slope, start, jac=True, bounds=bounds, options=options).x
    return parts[:count] - parts[count : 2 * count]


def excess(atoms, samples, mask, codes, loss, tau):
    """Over the peer's objective, which is no lower than the minimum."""
    peer = [
        peer_codes(atoms[:, seen], row[seen], loss, tau)
        for row, seen in zip(samples, mask, strict=True)
    ]
    own, other = (objective(atoms, samples, mask, found, loss, tau) for found in (codes, peer))
    return own / other - 1


@both_losses
@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_reaches_the_peers_objective_with_exact_zeros(loss, shape):
    *problem, _ = corrupted(shape)
    for tol in (1e-5, 1e-9):
        solution = jisrc.solve(*problem, loss=loss, tol=tol, **SETTINGS[loss])
        true = excess(*problem, solution.codes, loss, SETTINGS[loss]["tau"])
        assert solution.converged.all()
        assert (true <= solution.gap + 1e-12).all()
        assert (true > -1e-6).all()
        assert (solution.codes == 0).any(axis=1).all()


@given(st.integers(0, 999), st.floats(-2, 3), st.floats(0.2, 1), st.integers(1, 30))
def test_the_gap_is_a_bound_after_any_number_of_steps(seed, log_tau, fraction, steps):
    atoms, samples, mask, _ = corrupted(WIDE, seed, fraction)
    atoms[1], atoms[2], samples[0], mask[:, 0] = atoms[0], 0, atoms[5], True
    solution = jisrc.solve(atoms, samples, mask, 10**log_tau, loss="absolute", max_steps=steps)
    true = excess(atoms, samples, mask, solution.codes, "absolute", 10**log_tau)
    assert (true <= solution.gap + 1e-9).all()
    assert (solution.steps[~solution.converged] == steps).all()


@both_losses
def test_the_noise_shows_where_the_corruption_is(loss):
    atoms, samples, mask, wrong = corrupted(TALL)
    noise = jisrc.solve(atoms, samples, mask, loss=loss).noise
    np.testing.assert_array_equal(np.abs(noise) > 0.5, wrong & mask)


def test_huber_with_a_far_corner_is_the_squared_loss():
    problem = make_problem(TALL)
    huber = jisrc.solve(*problem, 50.0, loss="huber", delta=100.0, tol=1e-10)
    np.testing.assert_allclose(huber.codes, jisrc.solve(*problem, 50.0).codes, atol=1e-3)


@both_losses
def test_blank_samples_hidden_values_and_other_rows_change_nothing(loss):
    atoms, samples, mask, _ = corrupted(WIDE)
    whole = jisrc.solve(atoms, samples, mask, loss=loss)
    samples = np.where(mask, samples, 1e9)
    samples[0], mask[1] = 0, False
    changed = jisrc.solve(atoms, samples, mask, loss=loss)
    np.testing.assert_array_equal(changed.codes[2:], whole.codes[2:])
    assert not changed.codes[:2].any()
    assert not changed.gap[:2].any()


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_any_units_converge(unit):
    atoms, samples, mask, _ = corrupted(TALL)
    scaled = jisrc.solve(atoms * unit, samples * unit, mask, 1 / unit, loss="absolute")
    assert scaled.converged.all()
    assert excess(atoms, samples, mask, scaled.codes, "absolute", 1).max() <= 1e-5


def test_gathered_entries_and_a_few_slots_reach_the_same_optimum():
    atoms, samples, mask = make_problem((200, 1024), count=2, fraction=0.05)
    solution = jisrc.solve(atoms, samples, mask, 5.0, loss="absolute")
    assert np.abs(excess(atoms, samples, mask, solution.codes, "absolute", 5)).max() <= 1e-5


def test_traced_float32_has_a_true_gap():
    *problem, _ = corrupted(TALL)
    solution = jax.jit(lambda *problem: jisrc.solve(*problem, loss="absolute", tol=1e-4))(*problem)
    # Rounding decides where a path stalls, and differs with the compiler's options.
    assert solution.converged.mean() >= 0.75
    assert solution.gap.max() < 1e-2
    assert (excess(*problem, solution.codes, "absolute", 1) <= solution.gap + 2.4e-7).all()


@both_losses
def test_the_derivative_matches_finite_differences(loss, x64):
    atoms, samples, mask, _ = corrupted(TALL)
    point = {"dictionary": atoms, "samples": samples} | SETTINGS[loss]
    generator = np.random.default_rng(1)
    move = jax.tree.map(lambda leaf: leaf * generator.normal(size=np.shape(leaf)), point)

    def codes(point):
        return jisrc.solve(**point, mask=mask, loss=loss, tol=1e-12).codes

    up, down = (
        codes(jax.tree.map(lambda a, b, h=h: a + h * b, point, move)) for h in (1e-5, -1e-5)
    )
    slope = jax.jvp(codes, [point], [move])[1]
    np.testing.assert_allclose(slope, (up - down) / 2e-5, atol=1e-4 * np.abs(slope).max())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "l1"}, "loss must be one of squared, huber, absolute"),
        ({"delta": 1.0}, "delta belongs to the loss 'huber'"),
        ({"loss": "huber", "delta": 0}, "delta must be finite and positive"),
        ({"loss": "huber", "solver": jisrc.ADMM()}, "leave out solver"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jisrc.solve(*make_problem(), **options)
