"""One ADMM for data = low rank + errors, in which the errors' penalty sets the problem."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed
from jisrc.core.proximal import into_ball, soft_threshold
from jisrc.lowrank.spectral import Method, Shrunk, settle, shrink
from jisrc.lowrank.winsorising import without_huge

GROWTH = 1.5


class State(NamedTuple):
    low: Shrunk
    clean: Array  # the data less the errors, as the errors themselves may be too huge to subtract
    dual: Array
    rho: Array
    age: Array
    softness: Array  # the noise is this times the dual
    spare: Array  # none until the convex problem is nearly solved, which is the best start
    residual: Array
    gap: Array
    floor: Array  # the least norm beside which a residual is measured

    def restarted(self) -> "State":
        """To go on from, on concrete data, with other settings."""
        return self._replace(age=np.float64(1), residual=np.float64(1), gap=np.float64(1))


def shrink_about(matrix: Array, basis: Array, rule: Callable, centred: bool) -> Shrunk:
    """`shrink`, which if `centred` leaves the column means as they are."""
    if not centred:
        return shrink(matrix, basis, rule)
    means = matrix.mean(axis=0)
    low = shrink(matrix - means, basis, rule)
    return low._replace(matrix=low.matrix + means)


def first_gap(data: Observed, size: Array) -> Array:
    """0 if `size` is, else 1. An infinity, which traced data may hold, makes the run fail."""
    return jnp.where(jnp.isfinite(data.values).all(), jnp.sign(size), jnp.nan)


def balance(rho: Array, age: Array, primal: Array, dual: Array) -> tuple[Array, Array]:
    """The next ρ, and the gap, from the two relative residuals.

    The objective feels the dual residual only in its square. A ρ that grew regardless, as in the
    inexact augmented Lagrangian method, would stop at a feasible point that is not the optimum.
    Its changes die down after some dozens of steps, as ADMM may cycle while they go on.
    """
    dual = 10 * dual**2
    factor = jnp.where(primal > dual, GROWTH, jnp.where(dual > 30 * primal, 1 / 1.1, 1))
    return rho * factor ** jnp.minimum(1, (60 / age) ** 1.5), jnp.maximum(primal, dual)


@pytree
class Splitting(Method):
    """Minimise ‖low‖* + alpha ‖sparse‖₁ where the observed data is low + sparse + noise.

    With no `alpha` there is no sparse part. The noise costs ‖noise‖² / (2 softness), or is free up
    to the norm `noise`, or is zero. The largest `spare` singular values are free, and if
    `centred` so are the column means, for data that is scaled to deviations of about 1.
    """

    data: Observed
    alpha: Any = None
    noise: Any = None
    softness: Any = None
    spare: Any = 0
    centred: bool = static(False)

    def start(self, basis: Array) -> State:
        values = self.data.values
        clean = values if self.alpha is None else without_huge(values, self.alpha)
        low, floor = settle(clean, basis), 1e3 * jnp.finfo(clean.dtype).eps * norm(clean)
        floor += 0.1 * clean.size**0.5 * self.centred
        rho, softness = safe_ratio(1.25, low.values[0], 1), 0 * low.values[0]
        softness += low.values[0] if self.noise is not None else 0
        gap = first_gap(self.data, low.values[0])
        return State(low, clean, low.matrix, rho, rho**0, softness, 0 * gap, gap, gap, floor)

    def dual_at(self, point: Array, rho: Array, softness: Array) -> Array:
        """What the errors leave of `point`, times ρ."""
        return jnp.clip(point * (rho / (1 + rho * softness)), -self.alpha, self.alpha)

    def fit_softness(self, point: Array, state: State) -> Array:
        """The softness at which the noise has its allowed norm."""
        if self.noise is None:
            return state.softness if self.softness is None else self.softness

        def step(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            size = norm(self.dual_at(point, state.rho, carry[0]))
            return jnp.minimum(safe_ratio(self.noise, size, jnp.inf), 1e12 / state.rho), carry[0]

        start = state.softness, -state.softness
        return iterate(step, start, lambda pair: abs(pair[0] - pair[1]) > 1e-9 * pair[0], 8)[0][0]

    def step(self, state: State) -> State:
        rho, values = state.rho, self.data.values

        def rule(sizes: Array) -> Array:
            return jnp.where(
                jnp.arange(len(sizes)) < state.spare, sizes, soft_threshold(sizes, 1 / rho)
            )

        low = shrink_about(state.clean + state.dual / rho, state.low.basis, rule, self.centred)
        point = values - low.matrix + state.dual / rho
        seen, softness = self.data.restrict(point), state.softness
        if self.alpha is not None:
            softness = self.fit_softness(seen, state)
            dual = self.dual_at(seen, rho, softness)
        else:
            dual = rho * (seen if self.noise is None else seen - into_ball(seen, self.noise))
        # Beside the data's own norm, one huge error would make any residual look small.
        size = norm(values) if self.alpha is None else jnp.maximum(norm(low.matrix), state.floor)
        clean = low.matrix + (dual - state.dual) / rho
        primal = norm(dual - state.dual) / (rho * size)
        primal = jnp.maximum(primal, abs(softness - state.softness) * norm(dual) / size)
        moved = rho * norm(clean - state.clean) / jnp.maximum(norm(dual), 1)
        rho, residual = balance(rho, state.age, primal, moved)
        residual = jnp.where(state.spare > 0, primal + norm(clean - state.clean) / size, residual)
        # While the residuals fall fast, one more digit costs only a few steps.
        gap = jnp.maximum(residual, 10 * jnp.minimum(state.residual - residual, residual))
        # Without convexity, only a ρ that keeps growing ends the cycles.
        rho = jnp.where(state.spare > 0, jnp.maximum(rho, 1.005 * state.rho), rho)
        spare = jnp.where(residual < 1e-3, self.spare, state.spare)
        gap = jnp.where(state.spare == self.spare, gap, jnp.maximum(gap, 1))
        return State(
            low, clean, dual, rho, state.age + 1, softness, spare, residual, gap, state.floor
        )

    def sparse(self, state: State) -> Array:
        """The sparse part, with exact zeros."""
        gross = abs(state.dual) >= self.alpha
        errors = self.data.values - state.clean - state.softness * state.dual
        return self.data.restrict(gross * errors)
