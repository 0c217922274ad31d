"""The matching pursuits. All rank atoms by their cosine on the observed entries."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, check_count, check_number, is_traced
from jisrc.core.compilation import pytree
from jisrc.core.linalg import argmax, row_norms, safe_ratio
from jisrc.recovery.greedy import Blocks, Generalised, Greedy, LeastSquares
from jisrc.recovery.method import (
    DEFAULT_TOL,
    Atoms,
    Method,
    Recovery,
    Task,
    read,
    read_groups,
    read_sparsity,
    recover,
)
from jisrc.recovery.supports import budget


def _stops(dictionary: Any, count: Any, noise: Any, tol: Any, max_steps: Any) -> dict[str, Any]:
    if noise is not None:
        check_number("noise", noise, or_zero=True)
    unlimited = count is None and noise is not None
    count, slots = (
        (None, min(dictionary.atoms.shape)) if unlimited else read_sparsity(count, dictionary)
    )
    return {
        "count": count,
        "noise": 0.0 if noise is None else noise * 1.0,
        "tol": tol,
        "max_steps": 2**30 if max_steps is None else max_steps,
        "slots": slots,
    }


def omp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    noise: Any = None,
    tol: Any = 0.0,
    max_steps: Any = None,
) -> Recovery:
    """Orthogonal matching pursuit: add the most correlated atom, and fit all by least squares.

    Args:
        atoms: Rows, or what `jisrc.prepare` made of them. Their norms change no support.
        samples: (samples, features), or one sample. NaN is missing.
        mask: True where an entry is observed, for each sample or one row for all.
        n_nonzero_coefs: The most atoms to take; never more than a sample has observed entries. By
            default a tenth of the features, or no limit if `noise` is given.
        noise: Stop when the residual's norm is at most this.
        tol: Stop when no unit atom correlates by more than this share of the sample's norm.
        max_steps: A sample that needs more has not converged.

    >>> omp([[1.0, 0, 0], [0, 9, 9], [0, 0, 1]], [0.0, 18.0, np.nan], n_nonzero_coefs=1).codes
    array([0., 2., 0.])
    """
    dictionary, observed = read(atoms, samples, mask)
    method = Greedy(**_stops(dictionary, n_nonzero_coefs, noise, tol, max_steps))
    return recover(method, dictionary, observed)


def ols(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    noise: Any = None,
    tol: Any = 0.0,
    max_steps: Any = None,
) -> Recovery:
    """Orthogonal least squares: as `omp`, but add the atom that lowers the residual most."""
    dictionary, observed = read(atoms, samples, mask)
    method = LeastSquares(**_stops(dictionary, n_nonzero_coefs, noise, tol, max_steps))
    return recover(method, dictionary, observed)


def gomp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    width: int = 2,
    tol: Any = 0.0,
    max_steps: Any = None,
) -> Recovery:
    """Generalised `omp` (Wang, Kwon and Shim, 2012): `width` atoms a round, pruned at the end."""
    dictionary, observed = read(atoms, samples, mask)
    check_count("width", width)
    stops, most = _stops(dictionary, n_nonzero_coefs, None, tol, max_steps), dictionary.atoms.shape
    stops["slots"] = min(most) if is_traced(width) else min(int(width) * stops["slots"], *most)
    return recover(Generalised(**stops, width=width), dictionary, observed)


def block_omp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    groups: Any = 2,
    n_nonzero_coefs: Any = None,
    noise: Any = None,
    tol: Any = 0.0,
    max_steps: Any = None,
) -> Recovery:
    """Block `omp` (Eldar, Kuppinger and Bölcskei, 2010), with `groups` as in `group_lasso`.

    `n_nonzero_coefs` counts atoms, so the last group may be taken in part.
    """
    dictionary, observed = read(atoms, samples, mask)
    stops = _stops(dictionary, n_nonzero_coefs, noise, tol, max_steps)
    method = Blocks(**stops, groups=read_groups(groups, len(dictionary.atoms)))
    return recover(method, dictionary, observed)


class Matched(NamedTuple):
    codes: Array
    residual: Array
    gap: Array


@pytree
class Matching(Method):
    count: Any
    noise: Any
    tol: Any
    max_steps: Any

    def start(self, atoms: Atoms, task: Task) -> Matched:
        size = row_norms(task.sample.values)
        return Matched(0 * task.scale, task.sample.values, jnp.sign(size) * (size > self.noise))

    def step(self, atoms: Atoms, task: Task, state: Matched) -> Matched:
        count = len(task.scale) if self.count is None else self.count
        allowed = (state.codes != 0) | (jnp.count_nonzero(state.codes) < budget(task, count))
        correlations = jnp.where(allowed, task.correlate(atoms, state.residual), 0)
        index = argmax(jnp.abs(correlations))
        code = correlations[index]
        residual = state.residual - code * task.take(atoms, index)
        moved = safe_ratio(jnp.abs(code), row_norms(task.sample.values))
        codes = state.codes + jnp.where(jnp.arange(len(correlations)) == index, code, 0)
        return Matched(codes, residual, moved * (row_norms(residual) > self.noise))


def mp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    noise: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 20_000,
) -> Recovery:
    """Matching pursuit (Mallat and Zhang, 1993): as `omp`, but a step changes one code alone.

    With all its atoms taken, it goes on among them.
    """
    dictionary, observed = read(atoms, samples, mask)
    stops = _stops(dictionary, n_nonzero_coefs, noise, tol, max_steps)
    del stops["slots"]
    return recover(Matching(**stops), dictionary, observed)
