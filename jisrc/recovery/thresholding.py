"""A gradient step, and then all but the largest codes are set to zero."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.loops import select
from jisrc.core.proximal import half_threshold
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
from jisrc.recovery.supports import Support, largest, leap_if_due, least_squares

# `biht` has settled when so many steps in a row have found no code with fewer wrong signs.
PATIENCE = 500


class State(NamedTuple):
    codes: Array
    residual: Array
    caution: Array  # the share of its length that the next step takes
    gap: Array
    age: Array
    resting: Array  # whether the last step was too short to count


@pytree
class Thresholding(Method):
    """Steps of length 1, which suits atoms of unit norm, halved whenever one overshoots."""

    sparsity: Sparsity
    tol: Any
    max_steps: Any
    slots: int = static(0)

    # The steps after which a sample gets the help of `leap`.
    slow: ClassVar[int] = 10_000

    def numbers(self, atoms: int, features: int) -> int:
        return max(atoms, features, self.slots * features // 8)

    def start(self, atoms: Atoms, task: Task) -> State:
        size = row_norms(task.sample.values)
        zeros = jnp.zeros_like(task.scale)
        progress = jnp.sign(size), jnp.int32(0), jnp.bool_(False)
        return State(zeros, task.sample.values, jnp.ones_like(size), *progress)

    def support(self, task: Task, values: Array) -> Support:
        return largest(values, self.slots, self.sparsity.budget(task))

    def shrink(self, task: Task, values: Array) -> Array:
        return self.support(task, values).keep(values)

    def length(self, atoms: Atoms, task: Task, codes: Array, pull: Array) -> Array:
        return 1.0

    def after_a_good_step(self, caution: Array) -> Array:
        return caution

    def overshot(self, length: Array, move: Array, change: Array, same: Array) -> Array:
        """Whether the curvature along the `move`, which made that `change`, was too great."""
        return length * (change @ change) > 1.9 * (move @ move)

    def leap(self, atoms: Atoms, task: Task, state: State) -> State:
        """Go where the steps would lead if the support and the shrinkage stayed as they are."""
        values = state.codes + state.caution * task.correlate(atoms, state.residual)
        kept = jnp.abs(self.shrink(task, values))
        ridge = safe_ratio(jnp.abs(values) - kept, state.caution * kept)
        codes = least_squares(atoms, task, self.support(task, state.codes), ridge)
        return state._replace(codes=codes, residual=task.residual(atoms, codes))

    def step(self, atoms: Atoms, task: Task, state: State) -> State:
        leap = functools.partial(self.leap, atoms, task)
        state = leap_if_due(leap, state, self.slow, state.resting)
        return self.descend(atoms, task, state._replace(age=state.age + 1))

    def descend(self, atoms: Atoms, task: Task, state: State) -> State:
        pull = task.correlate(atoms, state.residual)
        length = state.caution * self.length(atoms, task, state.codes, pull)
        codes = self.shrink(task, state.codes + length * pull)
        move = codes - state.codes
        change = task.combine(atoms, move)
        same = ((codes != 0) == (state.codes != 0)).all()
        moved = row_norms(change) / row_norms(task.sample.values)
        caution = self.after_a_good_step(state.caution)
        # A short step may only be a slow one, so it ends the run only if it follows a leap.
        resting = (moved <= self.tol) & ~state.resting
        gap = jnp.where(resting, state.gap, moved)
        taken = State(codes, state.residual - change, caution, gap, state.age, resting)
        refused = state._replace(caution=state.caution / 2)
        # Swapping atoms back and forth ends only with shorter steps.
        worse = ~same & (row_norms(taken.residual) >= row_norms(state.residual))
        taken = taken._replace(caution=jnp.where(worse, 0.95, 1) * taken.caution)
        return select(self.overshot(length, move, change, same), refused, taken)


@pytree
class Normalised(Thresholding):
    """The length that is best while the support stays, and a safe one when it changes."""

    slow = 1000

    def length(self, atoms: Atoms, task: Task, codes: Array, pull: Array) -> Array:
        along = jnp.where(codes.any(), pull * (codes != 0), self.shrink(task, pull))
        change = task.combine(atoms, along)
        return safe_ratio(along @ along, change @ change, 1)

    def after_a_good_step(self, caution: Array) -> Array:
        return jnp.ones_like(caution)

    def overshot(self, length: Array, move: Array, change: Array, same: Array) -> Array:
        return ~same & (length * (change @ change) > 0.99 * (move @ move))


@pytree
class Half(Thresholding):
    """The proximal map of the L½ penalty, with the weight at which just enough codes are left."""

    def shrink(self, task: Task, values: Array) -> Array:
        kept = super().shrink(task, values)
        return half_threshold(kept, jnp.abs(values - kept).max())


class Signs(NamedTuple):
    running: Array
    codes: Array  # those with the fewest wrong signs so far
    gap: Array
    stalls: Array


@pytree
class Binary(Thresholding):
    """The residual is that of the signs, and the gap is the share of them that is wrong."""

    patience: Any = PATIENCE

    def start(self, atoms: Atoms, task: Task) -> Any:
        zeros = jnp.zeros_like(task.scale)
        gap = jnp.where(task.sample.values.any(), 2, 0 * zeros[0])
        return Signs(zeros, zeros, gap, jnp.int32(0))

    def step(self, atoms: Atoms, task: Task, state: Any) -> Any:
        signs = jnp.sign(task.sample.values)
        wrong = jnp.abs(signs) * (signs - jnp.sign(task.combine(atoms, state.running)))
        share = jnp.mean(wrong != 0, where=signs != 0, dtype=wrong.dtype)
        share = jnp.where(state.running.any(), share, 2)
        codes, gap, stalls = select(
            share < state.gap, (state.running, share, 0), (state.codes, state.gap, state.stalls + 1)
        )
        running = self.shrink(task, state.running + task.correlate(atoms, wrong))
        return Signs(running, codes, jnp.where(stalls < self.patience, gap, 0), stalls)

    def finish(self, atoms: Atoms, task: Task, state: Any) -> Outcome:
        codes = task.scale * state.codes
        return Outcome(safe_ratio(codes, row_norms(codes)), state.gap)


def iht(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 20_000,
) -> Recovery:
    """Iterative hard thresholding (Blumensath and Davies, 2009), for the survey's (7)."""
    return pursue(Thresholding, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


def niht(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 20_000,
) -> Recovery:
    """Normalised `iht` (Blumensath and Davies, 2010), which never raises the residual."""
    return pursue(Normalised, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


def half_thresholding(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 20_000,
) -> Recovery:
    """Iterative half thresholding (Xu, Chang, Xu and Zhang, 2012), for the L½ penalty."""
    return pursue(Half, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


def biht(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Any = None,
    tol: Any = None,
    max_steps: Any = 10_000,
) -> Recovery:
    """Binary `iht` (Jacques et al., 2013), from the signs of the samples' entries alone.

    Signs carry no size, so the codes have unit norm. An entry that is 0 says nothing. `tol` is the
    share of the signs that the codes may get wrong. Real signs seldom all fit, so by default the
    method also ends, converged, when 500 steps in a row have found no better code.
    """
    kind = functools.partial(Binary, patience=PATIENCE if tol is None else 2**30)
    tol = 0.0 if tol is None else tol
    return pursue(kind, (atoms, samples, mask), n_nonzero_coefs, tol, max_steps)
