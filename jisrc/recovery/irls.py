"""The Lp problem by iteratively reweighted least squares."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, check_number, is_traced
from jisrc.core.batching import map_rows
from jisrc.core.compilation import pytree
from jisrc.core.linalg import row_norms, safe_ratio, shifted_inverse
from jisrc.core.loops import iterate, repeat
from jisrc.core.observed import Observed
from jisrc.recovery.method import DEFAULT_TOL, Atoms, Method, Outcome, Recovery, Task, read, recover


class State(NamedTuple):
    codes: Array
    smoothing: Array  # as a share of the largest code
    gap: Array


def least_norm(rows: Array, sample: Array) -> Array:
    """The codes of least norm among those that fit best, by a system of the smaller side."""
    few = len(rows) < len(sample)
    gram = rows @ rows.T if few else rows.T @ rows
    ridge = jnp.finfo(rows.dtype).eps ** 0.85 * jnp.trace(gram)
    inverse = shifted_inverse(gram, jnp.where(ridge > 0, ridge, 1))

    def refine(codes: Array, _: Array) -> Array:
        residual = sample - codes @ rows
        return codes + (inverse @ (rows @ residual) if few else rows @ (inverse @ residual))

    return repeat(refine, 0 * rows[:, 0], jnp.zeros(4))


@pytree
class Reweighting(Method):
    """Minimise Σ (codes² + smoothing²)^(p/2), with a smoothing that falls as the codes settle."""

    p: Any
    tol: Any
    max_steps: Any

    needs_float64, chunk = True, 4

    def numbers(self, atoms: int, features: int) -> int:
        return atoms * features // 4

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        return Task(sample, jnp.ones_like(atoms.rows[:, 0]))

    def refit(self, atoms: Atoms, task: Task, freedom: Array) -> Array:
        rows = task.sample.restrict(freedom[:, None] * atoms.rows)
        return freedom * least_norm(rows, task.sample.values)

    def step(self, atoms: Atoms, task: Task, state: State) -> State:
        shares = safe_ratio(state.codes, jnp.abs(state.codes).max())
        codes = self.refit(atoms, task, (shares**2 + state.smoothing**2) ** (0.5 - self.p / 4))
        moved = safe_ratio(row_norms(codes - state.codes), row_norms(codes))
        smoothing = jnp.where(moved < state.smoothing / 30, 0.3, 0.85) * state.smoothing
        smoothing = jnp.maximum(smoothing, self.tol / 2)
        return State(codes, smoothing, jnp.maximum(moved, smoothing) * codes.any())

    def finish(self, atoms: Atoms, task: Task, state: State) -> Outcome:
        sizes, whole = jnp.abs(state.codes), row_norms(task.sample.values)
        kept = sizes > 10 * jnp.minimum(state.smoothing, 1e-3) * sizes.max()
        codes = self.refit(atoms, task, kept.astype(sizes.dtype))
        slack = jnp.maximum(10 * self.tol, jnp.finfo(sizes.dtype).eps ** 0.5) * whole
        # Each step fits as well as any code can, so what it leaves shows the problem infeasible.
        feasible = row_norms(task.residual(atoms, state.codes)) <= slack
        return Outcome(codes, state.gap, feasible)

    def run(self, atoms: Atoms, samples: Observed) -> tuple[Outcome, Array]:
        def one(sample: Observed) -> tuple[Outcome, Array]:
            task = self.pose(atoms, sample)
            start = State(0 * task.scale, task.scale[0], jnp.sign(row_norms(sample.values)))
            end, steps = iterate(
                lambda state: self.step(atoms, task, state), start, self.unfinished, self.max_steps
            )
            return self.finish(atoms, task, end), steps

        return map_rows(one, samples)


def irls(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    p: Any = 0.5,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 500,
) -> Recovery:
    """Minimise Σ |codes|^p where the residual is zero: the survey's (10), for 0 ≤ p < 1.

    After Chartrand and Yin (2008). It recovers more non-zeros than `basis_pursuit`, but a step
    costs a matrix inverse.
    """
    check_number("p", p, or_zero=True)
    if not is_traced(p) and p >= 1:
        raise ValueError(f"p must be under 1, got {p}; basis_pursuit solves the problem for 1")
    return recover(Reweighting(p * 1.0, tol, max_steps), *read(atoms, samples, mask))
