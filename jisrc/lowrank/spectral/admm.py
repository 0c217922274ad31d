"""One ADMM for data = low rank + errors, in which the errors' penalty sets the problem."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed
from jisrc.core.proximal import into_ball, soft_threshold
from jisrc.lowrank.spectral import Method
from jisrc.lowrank.spectral.shrinkage import Shrunk, shrink, warm_up

# The first ρ is this over the largest singular value, as in Lin, Chen and Ma (2010).
FIRST_RHO = 1.25
# These are rules of thumb. ρ grows by the first factor while the primal residual is the larger, and
# falls by the second while the dual one is larger by the third. The changes fade after the fourth
# number of steps, as ADMM may cycle while they go on.
RHO_GROWTH, RHO_DECAY, IMBALANCE, ADAPTIVE_STEPS = 1.5, 1.1, 30, 60
# The truncated nuclear norm takes over from the convex problem at this residual. From then on ρ
# grows by this factor at least, since nothing else ends the cycles. Both are rules of thumb.
NEARLY_SOLVED, LEAST_GROWTH = 1e-3, 1.005

# These are rules of thumb. Huge entries are over 2**EMPTY_OCTAVES times as large as all others, and
# are clipped to 2**KEPT_OCTAVES times. At most MOST_GROUPS groups of unlike sizes are clipped.
EMPTY_OCTAVES, KEPT_OCTAVES, MOST_GROUPS = 16, 8, 8


class State(NamedTuple):
    low: Shrunk
    clean: Array  # the data less the errors, as the errors themselves may be too huge to subtract
    dual: Array
    rho: Array
    step: Array  # the number of the next step, from 1
    noise_penalty: Scalar  # the noise is this times the dual
    n_free: Array  # zero until the convex problem is nearly solved, which is the best start
    residual: Array
    gap: Array
    floor: Array  # the least norm that a residual is compared with

    def restarted(self) -> "State":
        """A concrete state from which to go on with other settings."""
        return self._replace(step=np.ones(()), residual=np.ones(()), gap=np.ones(()))


def first_gap(data: Observed, size: Array) -> Array:
    """0 if `size` is, else 1. An infinity, which traced data may hold, makes the run fail."""
    return jnp.where(jnp.isfinite(data.values).all(), jnp.sign(size), jnp.nan)


def balance_residuals(rho: Array, count: Array, primal: Array, dual: Array) -> tuple[Array, Array]:
    """The next ρ, and the gap, from the two relative residuals.

    The objective feels the dual residual only in its square. A ρ that grew regardless, as in the
    inexact augmented Lagrangian method, would stop at a feasible point that is not the optimum.
    """
    dual, fading = 10 * dual**2, jnp.minimum(1, (ADAPTIVE_STEPS / count) ** 1.5)
    decay = jnp.where(dual > IMBALANCE * primal, 1 / RHO_DECAY, 1)
    return rho * jnp.where(primal > dual, RHO_GROWTH, decay) ** fading, jnp.maximum(primal, dual)


@pytree
class Admm(Method[State]):
    """Minimise ‖low‖* + alpha ‖sparse‖₁ where the observed data is low + sparse + noise.

    With no `alpha` there is no sparse part. The noise costs ‖noise‖² / (2 noise_penalty), or is
    free up to the norm `noise`, or is zero. The largest `n_free` singular values cost nothing. If
    `centred`, neither do the column means, and the data must have deviations of about 1.
    """

    data: Observed
    alpha: Scalar | None = None
    noise: Scalar | None = None
    noise_penalty: Scalar | None = None
    n_free: int = 0
    centred: bool = static(False)

    def start(self, basis: Array) -> State:
        values = self.data.values
        clean = values if self.alpha is None else winsorise_huge(values, self.alpha)
        low, floor = warm_up(clean, basis), 1e3 * jnp.finfo(clean.dtype).eps * norm(clean)
        floor += 0.1 * clean.size**0.5 * self.centred
        rho, gap = safe_ratio(FIRST_RHO, low.values[0], 1), first_gap(self.data, low.values[0])
        noise_penalty = low.values[0] * (self.noise is not None)
        return State(low, clean, low.matrix, rho, rho**0, noise_penalty, 0 * gap, gap, gap, floor)

    def update_dual(self, point: Array, state: State) -> tuple[Array, Scalar]:
        """ρ times what the errors leave of `point`, and the noise penalty in force."""
        rho, alpha, noise = state.rho, self.alpha, self.noise
        penalty = state.noise_penalty if self.noise_penalty is None else self.noise_penalty
        if alpha is None:
            return rho * (point if noise is None else point - into_ball(point, noise)), penalty

        def dual(penalty: Scalar) -> Array:
            return jnp.clip(point * (rho / (1 + rho * penalty)), -alpha, alpha)

        if noise is not None:
            # A fixed-point iteration finds the penalty at which the noise has its allowed norm.
            def step(pair: tuple) -> tuple:
                wanted = safe_ratio(noise, norm(dual(pair[0])), jnp.inf)
                return jnp.minimum(wanted, 1e12 / rho), pair[0]

            start = penalty, -penalty
            penalty = iterate(step, start, lambda p: jnp.abs(p[0] - p[1]) > 1e-9 * p[0], 8)[0][0]
        return dual(penalty), penalty

    def step(self, state: State) -> State:
        rho, values, truncated = state.rho, self.data.values, state.n_free > 0

        def rule(sizes: Array) -> Array:
            free = jnp.arange(len(sizes)) < state.n_free
            return jnp.where(free, sizes, soft_threshold(sizes, 1 / rho))

        low = shrink(state.clean + state.dual / rho, state.low.basis, rule, self.centred)
        point = self.data.restrict(values - low.matrix + state.dual / rho)
        dual, penalty = self.update_dual(point, state)
        # Beside the data's own norm, one huge error would make any residual look small.
        size = norm(values) if self.alpha is None else jnp.maximum(norm(low.matrix), state.floor)
        clean = low.matrix + (dual - state.dual) / rho
        primal, moved = norm(dual - state.dual) / (rho * size), norm(clean - state.clean)
        primal = jnp.maximum(primal, jnp.abs(penalty - state.noise_penalty) * norm(dual) / size)
        dual_residual = rho * moved / jnp.maximum(norm(dual), 1)
        rho, residual = balance_residuals(rho, state.step, primal, dual_residual)
        residual = jnp.where(truncated, primal + moved / size, residual)
        rho = jnp.where(truncated, jnp.maximum(rho, LEAST_GROWTH * state.rho), rho)
        # While the residuals fall fast, one more digit costs only a few steps.
        gap = jnp.maximum(residual, 10 * jnp.minimum(state.residual - residual, residual))
        gap = jnp.where(state.n_free == self.n_free, gap, jnp.maximum(gap, 1))
        n_free, count = jnp.where(residual < NEARLY_SOLVED, self.n_free, state.n_free), state.step
        return State(low, clean, dual, rho, count + 1, penalty, n_free, residual, gap, state.floor)

    def sparse(self, state: State) -> Array | None:
        if self.alpha is None:
            return None
        errors = self.data.values - state.clean - state.noise_penalty * state.dual
        return self.data.restrict((jnp.abs(state.dual) >= self.alpha) * errors)


def winsorise_huge(values: Array, alpha: Scalar) -> Array:
    """`values` with those entries clipped that are both huge and sure to be gross errors.

    Under the costs ‖low‖* + alpha ‖sparse‖₁, growing entries end up in the sparse part if their
    pattern has a spectral norm under 1 / alpha. A whole column in a larger unit does not.
    """
    lowest, highest = jnp.finfo(values.dtype).minexp, jnp.finfo(values.dtype).maxexp
    exponents = jnp.frexp(values)[1].clip(lowest, highest) - lowest
    octaves = jnp.arange(highest - lowest + EMPTY_OCTAVES + 1)
    occupied = jnp.zeros(len(octaves), bool).at[exponents].max(values != 0)
    above = jnp.roll(jnp.cumsum(occupied[::-1].astype(jnp.int32))[::-1], -1)
    # An edge is an occupied octave that has a long empty stretch above it, and then more entries.
    edges = occupied & (above > 0) & (above == jnp.roll(above, -EMPTY_OCTAVES))

    def next_edge(edge: Array) -> Array:
        return jnp.max(jnp.where(edges & (octaves < edge), octaves, -1))

    def can_lower(edge: Array) -> Array:
        pattern = ((exponents > next_edge(edge)) & (values != 0)).astype(values.dtype)
        # The power method understates the spectral norm, so the bound has a margin.
        vector = pattern.T @ (pattern @ pattern.sum(axis=0))
        spectral_norm = safe_ratio(norm(pattern @ vector), norm(vector))
        return (next_edge(edge) >= 0) & (alpha * spectral_norm < 0.95)

    top: Array = octaves[-1]
    edge = iterate(next_edge, top, can_lower, np.array(MOST_GROUPS, np.int32))[0]
    bound = jnp.exp2((edge + lowest + KEPT_OCTAVES).astype(values.dtype))
    return values.clip(-bound, bound)
