"""The matching pursuits. All rank atoms by their cosine on the observed entries."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, check_count, check_number, is_traced
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import argmax, row_norms, safe_ratio
from jisrc.recovery.greedy import Blocks, Generalised, Greedy, LeastSquares
from jisrc.recovery.method import (
    DEFAULT_TOL,
    Atoms,
    Method,
    Outcome,
    Recovery,
    Sparsity,
    Task,
    read,
    read_groups,
    read_sparsity,
    recover,
)
from jisrc.recovery.supports import largest, leap_if_due, least_squares, without_dust

# The steps after which `mp` gets the help of least squares.
SLOW = 1000


def _stops(dictionary: Any, count: Any, noise: Any, tol: Any, max_steps: Any) -> dict[str, Any]:
    if noise is not None:
        check_number("noise", noise, or_zero=True)
    unlimited = count is None and noise is not None
    sparsity, slots = (
        (None, min(dictionary.atoms.shape)) if unlimited else read_sparsity(count, dictionary)
    )
    return {
        "sparsity": sparsity,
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
            default a tenth of the features, but at most an eighth of the sample's observed entries,
            rounded up. There is no default limit if `noise` is given.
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
    age: Array


@pytree
class Matching(Method):
    sparsity: Sparsity | None
    noise: Any
    tol: Any
    max_steps: Any
    slots: int = static(0)

    def numbers(self, atoms: int, features: int) -> int:
        return max(atoms, features * (1 if self.sparsity is None else self.slots))

    def start(self, atoms: Atoms, task: Task) -> Matched:
        size = row_norms(task.sample.values)
        gap = jnp.sign(size) * (size > self.noise)
        return Matched(0 * task.scale, task.sample.values, gap, jnp.int32(0))

    def full(self, task: Task, codes: Array) -> Array:
        return jnp.count_nonzero(codes) >= (self.sparsity or Sparsity(len(codes))).budget(task)

    def leap(self, atoms: Atoms, task: Task, state: Matched) -> Matched:
        """Go where more steps among the same atoms would lead: to their least-squares fit."""
        support = largest(state.codes, self.slots, self.slots)
        codes = without_dust(least_squares(atoms, task, support))
        return state._replace(codes=codes, residual=task.residual(atoms, codes))

    def step(self, atoms: Atoms, task: Task, state: Matched) -> Matched:
        if self.sparsity is not None:
            state = leap_if_due(functools.partial(self.leap, atoms, task), state, SLOW)
        allowed = (state.codes != 0) | ~self.full(task, state.codes)
        correlations = jnp.where(allowed, task.correlate(atoms, state.residual), 0)
        index = argmax(jnp.abs(correlations))
        code = correlations[index]
        residual = state.residual - code * task.take(atoms, index)
        moved = safe_ratio(jnp.abs(code), row_norms(task.sample.values))
        codes = state.codes + jnp.where(jnp.arange(len(correlations)) == index, code, 0)
        done = self.full(task, codes) & (self.sparsity is not None)
        gap = moved * (~done & (row_norms(residual) > self.noise))
        return Matched(codes, residual, gap, state.age + 1)

    def finish(self, atoms: Atoms, task: Task, state: Matched) -> Outcome:
        codes = state.codes
        if self.sparsity is not None:
            unfitted = self.full(task, codes) & (row_norms(state.residual) > self.noise)
            codes = jnp.where(unfitted, self.leap(atoms, task, state).codes, codes)
        return Outcome(task.scale * codes, state.gap)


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

    Once it has taken `n_nonzero_coefs` atoms, it ends with their least-squares fit.
    """
    dictionary, observed = read(atoms, samples, mask)
    stops = _stops(dictionary, n_nonzero_coefs, noise, tol, max_steps)
    return recover(Matching(**stops), dictionary, observed)
