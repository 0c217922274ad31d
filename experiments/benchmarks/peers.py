"""Other solvers. Each function does its set-up and returns the call to time, which gives codes."""

import jax
import jax.numpy as jnp
import numpy as np

from experiments.benchmarks.problems import ACCURACY
from jisrc.core.batching import worker_count
from jisrc.core.compilation import compiled
from jisrc.core.hardware import hardware
from jisrc.core.proximal import soft_threshold


def spams_lasso(cell):
    """`spams.lassoMask` in float64 on all cores, given the layout that it wants for free.

    It multiplies the penalty by each sample's observed fraction, so each count takes one call.
    """
    import spams

    atoms, seen = np.asfortranarray(cell.atoms.T), cell.mask.sum(axis=1)
    groups = [np.flatnonzero(seen == count) for count in np.unique(seen[seen > 0])]
    inputs = [[np.asfortranarray(part[rows].T) for part in cell[1:3]] for rows in groups]
    penalties = [1 / (2 * cell.tau * mask.mean()) for _, mask in inputs]
    threads = worker_count() if hardware().sequential else -1

    def run():
        codes = np.zeros((len(seen), len(cell.atoms)))
        for rows, (samples, mask), penalty in zip(groups, inputs, penalties, strict=True):
            found = spams.lassoMask(
                samples, atoms, mask, lambda1=penalty, mode=2, numThreads=threads
            )
            codes[rows] = found.toarray().T
        return codes

    return run


def estimator_loop(cell, make, scale=1.0):
    """Fit `make(alpha)`, a scikit-learn regressor, to each sample's observed entries.

    The sample and the penalty are multiplied by `scale`, as LARS has a fixed tolerance on both.
    """

    def fit(sample, seen):
        model = make(scale / (2 * cell.tau * seen.sum()))
        return model.fit(cell.atoms[:, seen].T, scale * sample[seen]).coef_ / scale

    return lambda: np.array(list(map(fit, cell.samples, cell.mask)))


def fista(cell, judge, most_steps=2**16):
    """FISTA with gradient restarts under `vmap`, told for free how many steps it needs."""
    lipschitz = cell.mask.mean(axis=1) * 1.2 * np.linalg.norm(cell.atoms, 2) ** 2

    def solve_one(atoms, sample, mask, rate, steps):
        def step(_, state):
            codes, ahead, age = state
            pull = atoms @ (mask * (sample - ahead @ atoms))
            new = soft_threshold(ahead + rate * pull, rate / (2 * cell.tau))
            age = jnp.where((ahead - new) @ (new - codes) > 0, 0, age + 1)
            return new, new + age / (age + 3) * (new - codes), age

        zero = jnp.zeros(len(atoms))
        return jax.lax.fori_loop(0, steps, step, (zero, zero, 0.0))[0]

    solve = compiled(jax.vmap(solve_one, (None, 0, 0, 0, None)))

    def with_steps(steps):
        return lambda: np.asarray(solve(*cell[:3], 1 / lipschitz, steps))

    steps = 64
    while steps < most_steps and not judge.excess(with_steps(steps)()).max() <= ACCURACY:
        steps = int(steps * 1.25)
    return with_steps(steps)
