"""The loop that runs any variant of NMF, accelerated by extrapolation (Ang and Gillis, 2019)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import compiled
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import iterate, select
from jisrc.lowrank.nonnegative.model import Factors, Model

# All of these are rules of thumb. Progress is judged over so many steps.
WINDOW = 10
# A good step takes the momentum a fraction GROWTH of the way to its limit. A bad one cuts it down.
FIRST_MOMENTUM, MOST_MOMENTUM, GROWTH, BACKTRACK = 0.3, 0.97, 0.15, 0.7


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
