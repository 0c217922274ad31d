"""What a variant of NMF is, and the accelerated loop that runs any of them."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import compiled
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import iterate, select
from jisrc.core.observed import Observed

# Progress is judged over so many steps.
SPAN = 10


class Factors(NamedTuple):
    """Both factors have a row for each component, so data ≈ codes.T @ atoms."""

    codes: Array
    atoms: Array


class Weighted(NamedTuple):
    """Values with zeros where hidden, and weights from 0 to 1, or None if all are 1."""

    values: Array
    weights: Array

    def weigh(self, array: Array) -> Array:
        return array if self.weights is None else self.weights * array

    def observed(self) -> Observed:
        return Observed(self.values, self.weigh(np.ones(self.values.shape, bool)) > 0)

    def transposed(self) -> "Weighted":
        return Weighted(self.values.T, None if self.weights is None else self.weights.T)


class Elastic(NamedTuple):
    """The penalty l1 Σ factor + ½ l2 Σ factor². In a sweep, each component may have its own."""

    l1: Any = 0.0
    l2: Any = 0.0

    def value(self, factor: Array) -> Array:
        return jnp.sum(factor * (self.l1 + self.l2 / 2 * factor))

    def towards(self, centre: Array, weights: Array) -> "Elastic":
        """With ½ Σ weights · (factor − centre)² added, up to a constant."""
        return Elastic(self.l1 - weights * centre, self.l2 + weights)


class Shrinkage(NamedTuple):
    """The penalty ½ strength Σ ‖a component's codes − their mean‖² ‖its atom‖².

    It draws the fit towards the column means, where a ridge penalty would draw it to zero. Moving
    a factor from a component's codes to its atom does not change it, so `strength` has no unit.
    `curvature` weighs each column of an atom as the loss does.
    """

    strength: Any
    curvature: Any = 1.0

    def on_codes(self, atoms: Array) -> Array:
        """For each component, the weight of its codes' squared distance from their mean."""
        return self.strength * (self.curvature * atoms**2).sum(axis=1)

    def on_atoms(self, codes: Array) -> Array:
        """For each component, the weight of its atom's squared norm."""
        return self.strength * codes.shape[1] * codes.var(axis=1)

    def value(self, factors: Factors) -> Array:
        codes, atoms = factors
        return codes.shape[1] * codes.var(axis=1) @ self.on_codes(atoms) / 2


class Model:
    """A `pytree` with the data, whose pure `step` never raises its `objective`."""

    signed_atoms: ClassVar[bool] = False

    def objective(self, factors: Factors) -> Array:
        raise NotImplementedError

    def step(self, factors: Factors) -> Factors:
        raise NotImplementedError

    def advance(self, factors: Factors) -> tuple[Factors, Array]:
        """The next factors, and their objective or a bound on it that costs less."""
        factors = self.step(factors)
        return factors, self.objective(factors)

    def finish(self, factors: Factors) -> Factors:
        """The codes and atoms that a model's own unknowns stand for."""
        return factors


class State(NamedTuple):
    factors: Factors
    before: Factors
    momentum: Array
    recent: Array  # the last objectives, newest first


def gap_of(state: State, floor: Array) -> Array:
    """The objective's mean relative fall in a step."""
    return safe_ratio(
        state.recent[-1] - state.recent[0], SPAN * jnp.maximum(state.recent[0], floor)
    )


@compiled
def descend(model: Model, factors: Factors, tol: Array, max_steps: Array, size: Array) -> tuple:
    """Step from a point ahead of the last (Ang and Gillis, 2019), and drop a step that goes uphill.

    An objective that is within rounding of the first, or of `size`, counts as zero. Returns the
    model's unknowns, the gap and the steps.
    """

    def step(state: State) -> State:
        now, momentum = state.factors, state.momentum
        ahead = [new + momentum * (new - old) for new, old in zip(now, state.before, strict=True)]
        # A multiplicative step could never leave zero.
        atoms = ahead[1] if model.signed_atoms else jnp.maximum(ahead[1], now.atoms / 4)
        new, value = model.advance(Factors(jnp.maximum(ahead[0], now.codes / 4), atoms))
        good = value <= state.recent[0]
        recent = jnp.concatenate([jnp.where(good, value, state.recent[0])[None], state.recent[:-1]])
        momentum = jnp.where(good, momentum + 0.15 * (0.97 - momentum), 0.7 * momentum)
        return State(select(good, new, now), now, momentum, recent)

    first = model.objective(factors)
    floor = jnp.finfo(first.dtype).eps ** 0.75 * jnp.maximum(first, size)
    start = State(factors, factors, 0 * first + 0.3, jnp.full(SPAN + 1, jnp.inf, first.dtype))
    end, steps = iterate(step, start, lambda state: ~(gap_of(state, floor) <= tol), max_steps)
    gap = jnp.nan_to_num(gap_of(end, floor), nan=jnp.inf, posinf=jnp.inf)
    return end.factors, jnp.where(jnp.isfinite(end.recent[0]), gap, jnp.inf), steps


@compiled
def finish(model: Model, factors: Factors) -> tuple[Factors, Array]:
    """The codes and atoms that the model's unknowns stand for, and the objective."""
    return model.finish(factors), model.objective(factors)
