"""Accelerated proximal gradient steps on a smooth loss, with a rule on the singular values."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar, check_shape
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.lowrank.spectral import Method
from jisrc.lowrank.spectral.shrinkage import Shrunk, keep_largest, shrink, warm_up

# These are rules of thumb. The penalty is multiplied by the first number once the relative residual
# is under the second. Such continuation keeps the rank low on the way to `alpha`.
CONTINUATION, NEARLY_SOLVED = 0.6, 0.01
# After a good step the curvature's estimate decays by the first factor, but stays above the second
# times the curvature met. After a step that was too long, it is the third times the curvature met.
DECAY, MARGIN, BACKTRACK = 0.9, 1.1, 1.5


@pytree
class SquaredLoss:
    """½ ‖mask ⊙ (data − matrix)‖². Each loss has a `zero` matrix and a `gradient`."""

    data: Observed

    def zero(self) -> Array:
        return jnp.zeros_like(self.data.values)

    def gradient(self, matrix: Array) -> Array:
        return self.data.restrict(matrix - self.data.values)


@pytree
class LogisticLoss(SquaredLoss):
    """Σ log(1 + exp(−data · (matrix + centre))) over the observed entries, which are ±1."""

    centre: Scalar = 0.0

    def gradient(self, matrix: Array) -> Array:
        return -self.data.values * jax.nn.sigmoid(-self.data.values * (matrix + self.centre))


@pytree
class HuberLoss:
    """Huber's loss of measurements − operator(matrix). `operator` is a `jax.tree_util.Partial`."""

    operator: Callable[[Array], Array]
    measurements: Array
    delta: Array
    shape: tuple[int, ...] = static(())

    def zero(self) -> Array:
        return jnp.zeros(self.shape, self.measurements.dtype)

    def gradient(self, matrix: Array) -> Array:
        fit, transpose = jax.vjp(self.operator, matrix)
        # A trace of its own for this check might be in another precision, which JAX 0.10 confuses.
        reason = f"the operator gives {fit.shape}"
        check_shape("measurements", self.measurements, [fit.shape], reason)
        return transpose(jnp.clip(fit - self.measurements, -self.delta, self.delta))[0]


class State(NamedTuple):
    low: Shrunk
    previous: Array
    momentum: Array
    curvature: Array  # one over the step size
    penalty: Array  # it comes down to `alpha` in stages
    floor: Array  # the least norm of the gradient that a residual is compared with
    gap: Array


@pytree
class Fista(Method[State]):
    """Minimise loss + alpha ‖matrix‖* at up to `rank`, by FISTA with restarts.

    The step size follows the curvature met on the way, which is about the observed fraction.
    """

    loss: SquaredLoss | HuberLoss
    alpha: Scalar = 0.0
    rank: int = 2**30

    def start(self, basis: Array) -> State:
        gradient = self.loss.gradient(self.loss.zero())
        low, size = warm_up(-gradient, basis), norm(gradient)
        change = self.loss.gradient(-1e-3 * gradient) - gradient
        curvature, penalty = safe_ratio(norm(change), 1e-3 * size, 1), low.values[0] / 2
        return State(low, low.matrix, size**0, curvature, penalty, 0.01 * size, jnp.sign(size))

    def step(self, state: State) -> State:
        old, curvature, arrived = state.low.matrix, state.curvature, state.penalty <= self.alpha
        momentum = (1 + jnp.sqrt(1 + 4 * state.momentum**2)) / 2
        ahead = old + (state.momentum - 1) / momentum * (old - state.previous)
        gradient = self.loss.gradient(ahead)
        penalty = jnp.where(state.penalty < 1e-3 * state.floor, 0, state.penalty).clip(self.alpha)
        rule = keep_largest(self.rank, penalty / curvature)
        low = shrink(ahead - gradient / curvature, state.low.basis, rule)
        move, change = low.matrix - ahead, self.loss.gradient(low.matrix) - gradient
        met = safe_ratio(jnp.vdot(move, change), jnp.vdot(move, move))
        good, residual = met <= curvature * 1.0001, curvature * norm(move)
        gap = safe_ratio(residual, jnp.maximum(norm(gradient), state.floor))
        solved = good & (residual < NEARLY_SOLVED * norm(gradient))
        return State(
            select(good, low, state.low._replace(values=low.values)),
            old,
            jnp.where(good & (jnp.vdot(move, low.matrix - old) > 0), momentum, 1),
            jnp.where(good, jnp.maximum(DECAY * curvature, MARGIN * met), BACKTRACK * met),
            jnp.where(solved, CONTINUATION * penalty, penalty),
            state.floor,
            jnp.where(good & arrived, gap, jnp.maximum(gap, 1)),
        )
