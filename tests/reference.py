"""Test problems, and NumPy answers to them that share no code with the product."""

from collections import namedtuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

# Compiling takes longer than solving, so tests keep to these two dictionaries where they can.
WIDE, TALL = (40, 20), (12, 80)

Table = namedtuple("Table", "rows labels holed truth answers")


def make_problem(shape=WIDE, count=8, fraction=0.7, seed=0, coherence=1.0):
    """Unit-norm atoms with a common component, as images have, and noisy mixtures of three."""
    generator = np.random.default_rng(seed)
    atoms = generator.normal(size=shape) + coherence
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = generator.random((count, shape[0])) * (
        generator.random((count, shape[0])).argsort() < 3
    )
    samples = codes @ atoms + 0.2 * generator.normal(size=(count, shape[1])) / shape[1] ** 0.5
    samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    return atoms, samples, generator.random(samples.shape) < fraction


def objective(atoms, samples, mask, tau, codes):
    codes = np.asarray(codes, float)
    residual = np.where(mask, samples - codes @ atoms, 0)
    return np.abs(codes).sum(-1) + tau * (residual**2).sum(-1)


def minimum(atoms, samples, mask, tau):
    """A proven lower bound on each minimum, and within 1e-7 of it.

    The dual is a projection onto a polytope, which Lawson and Hanson reduce to non-negative least
    squares. The bound holds for any feasible dual point, so SciPy's answer is not taken on trust.
    """
    bounds = []
    for sample, seen, t in zip(samples, mask, np.broadcast_to(tau, len(samples)), strict=True):
        y, signed = sample[seen], np.vstack([atoms[:, seen], -atoms[:, seen]])
        if not y.any():
            bounds.append(0.0)
            continue
        penalty, slack = 0.5 / t, signed @ y - 0.5 / t
        weights = nnls(np.vstack([-signed.T, slack]), np.eye(len(y) + 1)[-1], maxiter=10**6)[0]
        weights /= 1 - slack @ weights
        point = y - weights @ signed
        upper = weights.sum() + t * point @ point
        used = signed[weights > 0]
        if len(used):
            point -= np.linalg.lstsq(used, used @ point - penalty)[0]
        point *= penalty / max(penalty, (signed @ point).max())
        bounds.append(2 * t * (point @ y - point @ point / 2))
        assert upper <= bounds[-1] * (1 + 1e-7)
    return np.array(bounds)


def excess(atoms, samples, mask, tau, codes):
    """How far each objective is above the minimum, as a fraction of it."""
    lowest = minimum(atoms, samples, mask, tau)
    return (objective(atoms, samples, mask, tau, codes) - lowest) / np.where(lowest > 0, lowest, 1)


def assert_certified(solution, atoms, samples, mask, tau, tol=1e-5):
    true = excess(atoms, samples, mask, tau, solution.codes)
    assert np.all(solution.converged), solution.gap
    assert np.all(solution.gap <= tol)
    assert np.all(true <= tol), true
    assert_gap_is_a_bound(solution, true)


def assert_gap_is_a_bound(solution, true):
    # The allowance is two float32 roundings of the objective.
    assert np.all(true <= np.asarray(solution.gap) * (1 + 1e-4) + 2.4e-7), (true, solution.gap)


def make_table(count=90, features=20, classes=3, seed=0, noise=0.3):
    """Labelled rows of rank 4 within each class, and the same number of new ones with holes."""
    generator = np.random.default_rng(seed)
    labels = np.arange(2 * count) % classes
    rows = 5 + generator.normal(size=(classes, features))[labels]
    rows += generator.normal(size=(2 * count, 4)) @ generator.normal(size=(4, features)) / 2
    rows += noise * generator.normal(size=rows.shape)
    holed = np.where(generator.random((count, features)) < 0.6, rows[count:], np.nan)
    return Table(rows[:count], labels[:count], holed, rows[count:], labels[count:])


def make_mixed_table(count=180):
    """A frame with a column of each usable kind, all of which follow the class; and the classes."""
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=count)
    levels = labels + 0.25 * generator.normal(size=(7, count))
    steps = levels.round().clip(0, 2).astype(int)
    frame = {
        "weight": (60 + 10 * levels[0]).round(1),
        "visits": pd.array((10 + 4 * levels[1]).round(), "Int64"),
        "smoker": pd.array(levels[2] > 0.5, "boolean"),
        "colour": np.array(["red", "green", "blue"])[steps[3]],
        "size": pd.Categorical.from_codes(steps[4], ["S", "M", "L"], ordered=True),
        "born": pd.Timestamp("1990-01-01")
        + pd.to_timedelta((900 * levels[5]).clip(0, 1800).round(), "D"),
        "stay": pd.to_timedelta((200 + 60 * levels[6]).round(), "min"),
    }
    return pd.DataFrame(frame), np.array(["ant", "bee", "cat"])[labels]
