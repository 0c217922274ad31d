"""Gradient steps on a smooth loss, each followed by a rule on the singular values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.observed import Observed
from jisrc.core.proximal import soft_threshold
from jisrc.lowrank.spectral import Method, Shrunk, keep_largest, settle, shrink

PLAIN_STEPS = 300


@pytree
class Squares:
    """½ ‖mask ⊙ (data − matrix)‖². A loss has a `zero` matrix, and a `pull`: minus its gradient."""

    data: Observed

    def zero(self) -> Array:
        return jnp.zeros_like(self.data.values)

    def pull(self, matrix: Array) -> Array:
        return self.data.restrict(self.data.values - matrix)


@pytree
class Logistic(Squares):
    """Σ log(1 + exp(−data · (matrix + centre))) over the observed entries, which are ±1."""

    centre: Any = 0.0

    def pull(self, matrix: Array) -> Array:
        return self.data.values * jax.nn.sigmoid(-self.data.values * (matrix + self.centre))


@pytree
class Measured:
    """Huber's loss of measurements − operator(matrix). `operator` is a `jax.tree_util.Partial`."""

    operator: Callable[[Array], Array]
    measurements: Array
    corner: Any
    shape: tuple = static(())

    def zero(self) -> Array:
        return jnp.zeros(self.shape, self.measurements.dtype)

    def pull(self, matrix: Array) -> Array:
        fit, back = jax.vjp(self.operator, matrix)
        return back(jnp.clip(self.measurements - fit, -self.corner, self.corner))[0]


class State(NamedTuple):
    low: Shrunk
    before: Array
    momentum: Array
    curvature: Array
    level: Array  # the penalty, which comes down to `alpha` in stages to keep the rank low
    floor: Array
    gap: Array


@pytree
class Descent(Method):
    """Minimise loss + alpha ‖matrix‖* at up to `rank`, by FISTA.

    The step's length follows the curvature met on the way, which is about the observed share.
    """

    loss: Any
    alpha: Any = 0.0
    rank: Any = 2**30

    def start(self, basis: Array) -> State:
        pull = self.loss.pull(self.loss.zero())
        low, size = settle(pull, basis), norm(pull)
        curvature = safe_ratio(norm(self.loss.pull(1e-3 * pull) - pull), 1e-3 * size, 1)
        level = low.values[0] / 2
        return State(low, low.matrix, size**0, curvature, level, 0.01 * size, jnp.sign(size))

    def step(self, state: State) -> State:
        old, level = state.low.matrix, state.level
        momentum = (1 + jnp.sqrt(1 + 4 * state.momentum**2)) / 2
        ahead = old + (state.momentum - 1) / momentum * (old - state.before)
        pull = self.loss.pull(ahead)
        arrived = level <= self.alpha
        level = jnp.where(level < 1e-3 * state.floor, 0, level).clip(min=self.alpha)
        rule = keep_largest(self.rank, level / state.curvature)
        low = shrink(ahead + pull / state.curvature, state.low.basis, rule)
        move = low.matrix - ahead
        met = safe_ratio(jnp.vdot(move, pull - self.loss.pull(low.matrix)), jnp.vdot(move, move))
        good = met <= state.curvature * 1.0001
        gap = safe_ratio(state.curvature * norm(move), jnp.maximum(norm(pull), state.floor))
        onward = good & (jnp.vdot(move, low.matrix - old) > 0)
        kept = state.low._replace(values=low.values)
        return State(
            jax.tree.map(lambda new, same: jnp.where(good, new, same), low, kept),
            old,
            jnp.where(onward, momentum, 1),
            jnp.where(good, jnp.maximum(0.9 * state.curvature, 1.1 * met), 1.5 * met),
            jnp.where(
                good & (state.curvature * norm(move) < 0.01 * norm(pull)), 0.6 * level, level
            ),
            state.floor,
            jnp.where(good & arrived, gap, jnp.maximum(gap, 1)),
        )


class Ascent(NamedTuple):
    low: Shrunk
    dual: Array
    before: Array  # the last dual point, without its momentum
    age: Array  # the steps since the momentum was last restarted; negative before it is used
    length: Array
    lowest: Array
    gap: Array


@pytree
class Uzawa(Method):
    """Singular value thresholding: gradient ascent on the dual of the survey's (19).

    Long steps soon recover a matrix of low rank. Any other takes thousands of them, so after
    `PLAIN_STEPS` the steps get the safe length of 1, and Nesterov's momentum with restarts.
    """

    data: Observed
    threshold: Any
    length: Any

    def start(self, basis: Array) -> Ascent:
        low = settle(self.data.values, basis)
        # The first steps would leave the matrix zero, and are taken at once.
        skipped = jnp.ceil(safe_ratio(self.threshold, self.length * low.values[0]))
        gap, dual = jnp.sign(low.values[0]), skipped * self.length * self.data.values
        return Ascent(low, dual, dual, -PLAIN_STEPS * gap, self.length * gap, gap, gap)

    def step(self, state: Ascent) -> Ascent:
        low = shrink(
            state.dual, state.low.basis, lambda sizes: soft_threshold(sizes, self.threshold)
        )
        residual = Squares(self.data).pull(low.matrix)
        gap = norm(residual) / norm(self.data.values)
        # Only a length under 2 is sure to converge.
        unstable = (gap > 1.2 * state.lowest) & (state.length > 1.9)
        length = jnp.where(unstable, jnp.maximum(0.7 * state.length, 1.9), state.length)
        length = jnp.where(state.age < 0, length, jnp.minimum(length, 1))
        lowest = jnp.where(unstable, gap, jnp.minimum(gap, state.lowest))
        dual = state.dual + length * residual
        age = jnp.where(
            (state.age > 0) & (jnp.vdot(residual, dual - state.before) < 0), 0, state.age
        )
        momentum = age.clip(min=0) / (age.clip(min=0) + 3)
        return Ascent(
            low, dual + momentum * (dual - state.before), dual, age + 1, length, lowest, gap
        )
