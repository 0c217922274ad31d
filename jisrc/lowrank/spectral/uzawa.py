"""Singular value thresholding (Cai, Candès and Shen, 2010): gradient ascent on the dual problem."""

from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.observed import Observed
from jisrc.core.proximal import soft_threshold
from jisrc.lowrank.spectral import Method
from jisrc.lowrank.spectral.shrinkage import Shrunk, shrink, warm_up

# The paper's own test problems take under half as many steps as this.
PLAIN_STEPS = 300
# Only a step size under 2 is sure to converge. If the misfit grows by the second factor, a larger
# step size is multiplied by the third. Those two are rules of thumb.
SAFE_STEP, DIVERGING, BACKTRACK = 1.9, 1.2, 0.7


class State(NamedTuple):
    low: Shrunk
    dual: Array
    previous: Array  # the last dual point, without its momentum
    streak: Array  # the steps since the momentum was restarted; negative before it is first used
    step_size: Array
    lowest_gap: Array
    gap: Array


@pytree
class Uzawa(Method[State]):
    """Minimise threshold ‖matrix‖* + ½ ‖matrix‖² where the matrix equals the observed data.

    Long steps soon recover a matrix of low rank. Any other takes thousands of them, so after
    `PLAIN_STEPS` the steps get the safe size of 1, and Nesterov's momentum with restarts.
    """

    data: Observed
    threshold: Scalar
    step_size: Scalar

    def start(self, basis: Array) -> State:
        low = warm_up(self.data.values, basis)
        # The first steps would leave the matrix zero, and are taken at once.
        skipped = jnp.ceil(safe_ratio(self.threshold, self.step_size * low.values[0]))
        gap, dual = jnp.sign(low.values[0]), skipped * self.step_size * self.data.values
        return State(low, dual, dual, -PLAIN_STEPS * gap, self.step_size * gap, gap, gap)

    def step(self, state: State) -> State:
        _, dual, previous, streak, size, lowest, _ = state
        low = shrink(dual, state.low.basis, lambda values: soft_threshold(values, self.threshold))
        residual = self.data.restrict(self.data.values - low.matrix)
        gap = norm(residual) / norm(self.data.values)
        unstable = (gap > DIVERGING * lowest) & (size > SAFE_STEP)
        size = jnp.where(unstable, jnp.maximum(BACKTRACK * size, SAFE_STEP), size)
        size = jnp.where(streak < 0, size, jnp.minimum(size, 1))
        lowest = jnp.where(unstable, gap, jnp.minimum(gap, lowest))
        dual += size * residual
        streak = jnp.where((streak > 0) & (jnp.vdot(residual, dual - previous) < 0), 0, streak)
        momentum = streak.clip(min=0) / (streak.clip(min=0) + 3)
        return State(low, dual + momentum * (dual - previous), dual, streak + 1, size, lowest, gap)
