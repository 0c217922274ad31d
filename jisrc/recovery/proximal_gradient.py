"""First-order methods for the Lasso and the group Lasso. Each step is two products."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, is_traced, namespace
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.core.proximal import soft_threshold
from jisrc.lasso.dictionary import Dictionary
from jisrc.recovery.convex import homotopy_limits
from jisrc.recovery.derivative import Condition
from jisrc.recovery.homotopy import Homotopy
from jisrc.recovery.method import (
    DEFAULT_TOL,
    Atoms,
    Method,
    Outcome,
    Recovery,
    Task,
    read,
    read_groups,
    recover,
)
from jisrc.recovery.penalties import Fit, Penalty, read_penalty

# With no `max_steps`, a sample that needs more steps than these is handed to the homotopy.
GRADIENT_STEPS, MESSAGE_STEPS = 5000, 1000


def fit_of(atoms: Atoms, task: Task, codes: Array) -> Fit:
    residual = task.residual(atoms, codes)
    return Fit(codes, residual @ residual, task.correlate(atoms, residual))


class State(NamedTuple):
    fit: Fit
    ahead: Fit  # where the next gradient is taken; its misfit is not used
    momentum: Array
    curvature: Array
    gap: Array


@pytree
class ProximalGradient(Method):
    """The step's length follows the curvature met on the way, which is far under its bound."""

    penalty: Penalty
    tol: Any
    max_steps: Any
    accelerated: bool = static(True)

    needs_float64 = True

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        return self.penalty.pose(atoms, sample)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return self.penalty.condition(atoms, samples)

    def start(self, atoms: Atoms, task: Task) -> State:
        fit = fit_of(atoms, task, jnp.zeros_like(task.scale))
        curvature = jnp.max(task.scale * atoms.norms(task.sample.mask)) ** 2
        return State(fit, fit, jnp.ones_like(curvature), curvature, self.penalty.gap(task, fit))

    def step(self, atoms: Atoms, task: Task, state: State) -> State:
        old, ahead, length = state.fit, state.ahead, safe_ratio(1, state.curvature)
        codes = self.penalty.shrink(ahead.codes + length * ahead.correlations, length * task.alpha)
        fit, move = fit_of(atoms, task, codes), codes - ahead.codes
        met = safe_ratio(move @ (ahead.correlations - fit.correlations), move @ move)
        # O'Donoghue and Candès (2015): start anew when the momentum leads uphill.
        before = jnp.where(self.accelerated & (move @ (codes - old.codes) > 0), state.momentum, 1)
        momentum = (1 + jnp.sqrt(1 + 4 * before**2)) / 2
        beyond = Fit(
            *(a + (before - 1) / momentum * (a - b) for a, b in zip(fit, old, strict=True))
        )
        taken = State(fit, beyond, momentum, 0.95 * state.curvature, self.penalty.gap(task, fit))
        refused = state._replace(curvature=2 * state.curvature)
        return select(met <= state.curvature, taken, refused)

    def finish(self, atoms: Atoms, task: Task, state: State) -> Outcome:
        return Outcome(task.scale * state.fit.codes, state.gap)


class Messages(NamedTuple):
    fit: Fit
    field: Array  # the correlations with the residual that carries Onsager's term
    threshold: Array
    level: Array
    codes: Array  # the best so far
    gap: Array


@pytree
class MessagePassing(Method):
    """The threshold is tied to `alpha`, so that a fixed point is the Lasso's minimiser."""

    penalty: Penalty
    tol: Any
    max_steps: Any

    needs_float64 = True

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        task = self.penalty.pose(atoms, sample)
        common = safe_ratio(1, jnp.sqrt(jnp.mean(atoms.norms(sample.mask) ** 2)))
        return Task(sample, common * task.scale, common * task.alpha)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return self.penalty.condition(atoms, samples)

    def start(self, atoms: Atoms, task: Task) -> Messages:
        fit = fit_of(atoms, task, jnp.zeros_like(task.scale))
        level = jnp.abs(fit.correlations).max()
        return Messages(fit, fit.correlations, level, level, fit.codes, self.penalty.gap(task, fit))

    def step(self, atoms: Atoms, task: Task, state: Messages) -> Messages:
        codes = soft_threshold(state.fit.codes + state.field, state.threshold)
        fit, level = fit_of(atoms, task, codes), jnp.maximum(0.9 * state.level, task.alpha)
        onsager = jnp.minimum(jnp.count_nonzero(codes) / task.sample.mask.sum(), 0.95)
        gap = self.penalty.gap(task, fit)
        best = select(gap < state.gap, (codes, gap), (state.codes, state.gap))
        # Damping keeps a matrix of finite size from oscillating.
        field = 0.7 * fit.correlations + (0.3 + 0.7 * onsager) * state.field
        threshold = 0.7 * level + (0.3 + 0.7 * onsager) * state.threshold
        return Messages(fit, field, threshold, level, *best)


def _minimise(
    kind: Callable[..., Method],
    problem: tuple[Dictionary, Observed],
    penalty: Penalty,
    tol: Any,
    max_steps: Any,
    own_steps: int,
) -> Recovery:
    """With no `max_steps`, `lars` solves the samples that have not converged in `own_steps`."""
    dictionary, observed = problem
    found = recover(kind(penalty, tol, own_steps if max_steps is None else max_steps), *problem)
    if max_steps is not None or (not is_traced(found.converged) and found.converged.all()):
        return found
    xp, pending = namespace(found, observed), ~found.converged
    # A blank sample takes no step.
    left = observed._replace(values=xp.where(pending[..., None], observed.values, 0))
    method = Homotopy(penalty, *homotopy_limits(dictionary, observed, tol, None))
    exact = recover(method, dictionary, left)
    better = pending & (exact.gap < found.gap)
    return found._replace(
        codes=xp.where(better[..., None], exact.codes, found.codes),
        gap=xp.where(better, exact.gap, found.gap),
        steps=found.steps + exact.steps,
        converged=found.converged | exact.converged,
    )


def fista(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """The `lasso` by proximal gradient with momentum (Beck and Teboulle, 2009) and restarts.

    Atoms that are much alike can make it very slow. So unless `max_steps` is given, `lars` solves
    the samples that have not converged in 5,000 steps.
    """
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha, weights, positive)
    return _minimise(
        ProximalGradient, (dictionary, observed), penalty, tol, max_steps, GRADIENT_STEPS
    )


def ista(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """The `lasso` by iterative soft thresholding, which never raises the objective.

    Unless `max_steps` is given, `lars` solves the samples that have not converged in 5,000 steps.
    """
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha, weights, positive)
    kind = functools.partial(ProximalGradient, accelerated=False)
    return _minimise(kind, (dictionary, observed), penalty, tol, max_steps, GRADIENT_STEPS)


def group_lasso(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    groups: Any = 2,
    alpha: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 20_000,
) -> Recovery:
    """Minimise ½ ‖residual‖² + alpha Σ ‖a group's codes‖₂ (Yuan and Lin, 2006), by `fista`.

    `groups` has a label for each atom, or is the length of runs of neighbouring atoms.
    """
    dictionary, observed = read(atoms, samples, mask)
    count = len(dictionary.atoms)
    penalty = read_penalty(count, alpha, None, positive, read_groups(groups, count))
    return recover(ProximalGradient(penalty, tol, max_steps), dictionary, observed)


def amp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """The `lasso` by approximate message passing (Donoho, Maleki and Montanari, 2009).

    It is for atoms with independent entries of mean zero, and seldom converges on others. So
    unless `max_steps` is given, `lars` solves the samples that have not converged in 1,000 steps.
    """
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha)
    return _minimise(MessagePassing, (dictionary, observed), penalty, tol, max_steps, MESSAGE_STEPS)
