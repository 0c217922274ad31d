"""Pursuits that propose atoms, fit by least squares, and keep the best few."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.recovery.derivative import Condition, least_squares_condition
from jisrc.recovery.method import (
    DEFAULT_TOL,
    Atoms,
    Method,
    Outcome,
    Recovery,
    Sparsity,
    Task,
    pursue,
)
from jisrc.recovery.supports import largest, least_squares, without_dust

# CoSaMP and HTP need not descend, and often go on to a better support after a worse one.
PATIENCE = 5


class State(NamedTuple):
    codes: Array
    residual: Array
    best: Array
    lowest: Array  # the norm of the best's residual
    stalls: Array
    gap: Array


@pytree
class Pruning(Method):
    """`rule` makes the next codes from the last and the atoms' correlations with their residual.

    The answer is the best least-squares fit on any of their supports. `refit` is for a rule whose
    codes are not that fit, and may be further from the sample than zero is.
    """

    sparsity: Sparsity
    tol: Any
    max_steps: Any
    slots: int = static(0)
    rule: Callable[["Pruning", Atoms, Task, Array, Array], Array] = static(None)
    refit: bool = static(False)

    def numbers(self, atoms: int, features: int) -> int:
        return max(atoms, 3 * self.slots * max(features, 3 * self.slots))

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return least_squares_condition(samples)

    def start(self, atoms: Atoms, task: Task) -> State:
        zeros, size = jnp.zeros_like(task.scale), row_norms(task.sample.values)
        return State(zeros, task.sample.values, zeros, size, jnp.int32(0), jnp.sign(size))

    def step(self, atoms: Atoms, task: Task, state: State) -> State:
        codes = self.rule(self, atoms, task, state.codes, task.correlate(atoms, state.residual))
        residual = task.residual(atoms, codes)
        fit = least_squares(atoms, task, self.keep(task, codes)) if self.refit else codes
        size = row_norms(task.residual(atoms, fit) if self.refit else residual)
        whole = row_norms(task.sample.values)
        gained = size < state.lowest * (1 - self.tol)
        stalls = jnp.where(gained, 0, state.stalls + 1)
        moved = jnp.minimum(row_norms(residual - state.residual), size) / whole
        best = select(gained, (fit, size), (state.best, state.lowest))
        return State(codes, residual, *best, stalls, jnp.where(stalls < PATIENCE, moved, 0))

    def finish(self, atoms: Atoms, task: Task, state: State) -> Outcome:
        return Outcome(task.scale * without_dust(state.best), state.gap)

    def keep(self, task: Task, values: Array) -> Any:
        return largest(values, self.slots, self.sparsity.budget(task))

    def fit_with_more(
        self, atoms: Atoms, task: Task, codes: Array, pull: Array, times: int
    ) -> Array:
        """Least squares on the support, with `times` as many of the most correlated atoms."""
        scores = jnp.where(codes != 0, 2, safe_ratio(jnp.abs(pull), jnp.abs(pull).max()))
        count = jnp.count_nonzero(codes) + times * self.sparsity.budget(task)
        slots = min((1 + times) * self.slots, len(codes))
        return least_squares(atoms, task, largest(scores, slots, count))


def cosamp_rule(method: Pruning, atoms: Atoms, task: Task, codes: Array, pull: Array) -> Array:
    wide = method.fit_with_more(atoms, task, codes, pull, 2)
    return method.keep(task, wide).keep(wide)


def subspace_rule(method: Pruning, atoms: Atoms, task: Task, codes: Array, pull: Array) -> Array:
    wide = method.fit_with_more(atoms, task, codes, pull, 1)
    return least_squares(atoms, task, method.keep(task, wide))


def htp_rule(method: Pruning, atoms: Atoms, task: Task, codes: Array, pull: Array) -> Array:
    return least_squares(atoms, task, method.keep(task, codes + pull))


def _prune(rule: Callable, arguments: tuple, count: Any, tol: Any, max_steps: Any) -> Recovery:
    return pursue(functools.partial(Pruning, rule=rule), arguments, count, tol, max_steps)


def cosamp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 100,
) -> Recovery:
    """Compressive sampling matching pursuit (Needell and Tropp, 2009).

    It needs about three observed entries for each non-zero. The codes are the least-squares fit
    on the best support that it has met.
    """
    kind = functools.partial(Pruning, rule=cosamp_rule, refit=True)
    return pursue(kind, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


def subspace_pursuit(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 100,
) -> Recovery:
    """Subspace pursuit (Dai and Milenkovic, 2009), which fits again after it prunes."""
    return _prune(subspace_rule, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


def htp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 100,
) -> Recovery:
    """Hard thresholding pursuit (Foucart, 2011): least squares after each step of `iht`."""
    return _prune(htp_rule, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)
