"""What a variant of NMF is, and the loop that runs any of them.

A variant has weighted data, penalties, an objective, and a step that lowers it. The loop speeds it
up by extrapolation (Ang and Gillis, 2019).
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import compiled, pytree
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import iterate, select
from jisrc.core.observed import Observed

# All of these are rules of thumb. Progress is judged over so many steps.
WINDOW = 10
# A good step takes the momentum a fraction GROWTH of the way to its limit. A bad one cuts it down.
FIRST_MOMENTUM, MOST_MOMENTUM, GROWTH, BACKTRACK = 0.3, 0.97, 0.15, 0.7


class Factors(NamedTuple):
    """Both factors have a row for each component, so data ≈ codes.T @ atoms."""

    codes: Array
    atoms: Array


class Weighted(NamedTuple):
    """Values with zeros where hidden, and weights from 0 to 1, or None if all are 1."""

    values: Array
    weights: Array | None

    def weigh(self, array: Array) -> Array:
        return array if self.weights is None else self.weights * array

    def observed(self) -> Observed:
        return Observed(self.values, self.weigh(np.ones(self.values.shape, bool)) > 0)

    def transposed(self) -> "Weighted":
        return Weighted(self.values.T, None if self.weights is None else self.weights.T)


class ElasticNet(NamedTuple):
    """The penalty l1 Σ factor + ½ l2 Σ factor². In a step, each component may have its own."""

    l1: Scalar = 0.0
    l2: Scalar = 0.0

    @classmethod
    def of(cls, alpha: Scalar, l1_ratio: Scalar, unit: Scalar, beta: float) -> "ElasticNet":
        """scikit-learn's penalty, for data divided by `unit` and factors by its square root."""
        alpha = alpha * unit ** (1 - beta)
        return cls(alpha * l1_ratio / unit**0.5, alpha * (1 - l1_ratio))

    def value(self, factor: Array) -> Array:
        return jnp.sum(factor * (self.l1 + self.l2 / 2 * factor))

    def towards(self, centre: Scalar, weights: Scalar) -> "ElasticNet":
        """The penalty with ½ Σ weights · (factor − centre)² added, up to a constant."""
        return ElasticNet(self.l1 - weights * centre, self.l2 + weights)


class Shrinkage(NamedTuple):
    """The penalty ½ strength Σ ‖a component's codes − their mean‖² ‖its atom‖².

    It draws the fit towards the column means, where a ridge penalty would draw it to zero. Moving
    a factor from a component's codes to its atom does not change it, so `strength` has no unit.
    `curvature` weighs each column of an atom as the loss does.
    """

    strength: Scalar
    curvature: Scalar = 1.0

    def on_codes(self, atoms: Array) -> Array:
        """For each component, the weight of its codes' squared distance from their mean."""
        return self.strength * (self.curvature * atoms**2).sum(axis=1)

    def on_atoms(self, codes: Array) -> Array:
        """For each component, the weight of its atom's squared norm."""
        return self.strength * codes.shape[1] * codes.var(axis=1)

    def value(self, codes: Array, atoms: Array) -> Array:
        return codes.shape[1] * codes.var(axis=1) @ self.on_codes(atoms) / 2


@pytree
class Model:
    """The data and the penalties.

    A subclass has a pure `step`, or an `advance` of its own, which never raises the `objective`.
    """

    signed_atoms: ClassVar[bool] = False

    data: Weighted
    on_codes: ElasticNet
    on_atoms: ElasticNet
    shrinkage: Shrinkage | None = None

    def loss(self, fit: Array) -> Array:
        return self.data.weigh((self.data.values - fit) ** 2).sum() / 2

    def penalty(self, codes: Array, atoms: Array) -> Array:
        elastic = self.on_codes.value(codes) + self.on_atoms.value(atoms)
        return elastic if self.shrinkage is None else elastic + self.shrinkage.value(codes, atoms)

    def code_penalty(self, codes: Array, atoms: Array) -> ElasticNet:
        """A bound on the penalty while `atoms` stay, which is exact at `codes`."""
        if self.shrinkage is None:
            return self.on_codes
        return self.on_codes.towards(codes.mean(axis=1), self.shrinkage.on_codes(atoms))

    def atom_penalty(self, codes: Array) -> ElasticNet:
        """The penalty while `codes` stay."""
        if self.shrinkage is None:
            return self.on_atoms
        return self.on_atoms.towards(0, self.shrinkage.on_atoms(codes))

    def objective(self, factors: Factors) -> Array:
        codes, atoms = self.finish(factors)
        return self.loss(codes.T @ atoms) + self.penalty(codes, atoms)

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
    previous: Factors
    momentum: Array
    objectives: Array  # the latest first


@compiled
def minimise(model: Model, factors: Factors, tol: Array, max_steps: Array, size: Array) -> tuple:
    """Step from a point ahead of the last, and drop any step that raises the objective.

    An objective that is within rounding of the first, or of `size`, counts as zero. Returns the
    model's unknowns, the objective's mean relative decrease in the last steps, and their number.
    """

    def step(state: State) -> State:
        now, previous, momentum, objectives = state
        codes, atoms = jax.tree.map(lambda new, old: new + momentum * (new - old), now, previous)
        # A multiplicative step could never leave zero.
        atoms = atoms if model.signed_atoms else jnp.maximum(atoms, now.atoms / 4)
        new, value = model.advance(Factors(jnp.maximum(codes, now.codes / 4), atoms))
        good, grown = value <= objectives[0], momentum + GROWTH * (MOST_MOMENTUM - momentum)
        objectives = jnp.append(jnp.where(good, value, objectives[0]), objectives[:-1])
        momentum = jnp.where(good, grown, BACKTRACK * momentum)
        return State(select(good, new, now), now, momentum, objectives)

    def decrease(state: State) -> Array:
        latest = state.objectives[0]
        return safe_ratio(state.objectives[-1] - latest, WINDOW * jnp.maximum(latest, floor))

    first = model.objective(factors)
    floor = jnp.finfo(first.dtype).eps ** 0.75 * jnp.maximum(first, size)
    unknown = jnp.full(WINDOW + 1, jnp.inf, first.dtype)
    start = State(factors, factors, 0 * first + FIRST_MOMENTUM, unknown)
    end, steps = iterate(step, start, lambda state: ~(decrease(state) <= tol), max_steps)
    gap = jnp.nan_to_num(decrease(end), nan=jnp.inf, posinf=jnp.inf)
    return end.factors, jnp.where(jnp.isfinite(end.objectives[0]), gap, jnp.inf), steps


@compiled
def finish(model: Model, factors: Factors) -> tuple[Factors, Array]:
    """The codes and atoms that the model's unknowns stand for, and the objective."""
    return model.finish(factors), model.objective(factors)
