"""The drivers that run a method's pure `step`."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array, Scalar
from jisrc.core.settings import varying

State = TypeVar("State")


def iterate(
    step: Callable[[State], State],
    state: State,
    unfinished: Callable[[State], Array],
    max_steps: Scalar,
) -> tuple[State, jax.Array]:
    """Step while `unfinished`, at most `max_steps` times. Returns the state and the count."""
    return lax.while_loop(
        lambda carry: unfinished(carry[0]) & (carry[1] < max_steps),
        lambda carry: varying((step(carry[0]), carry[1] + 1)),
        varying((state, jnp.zeros_like(max_steps, jnp.int32))),
    )


def iterate_batch(
    step: Callable[[Any, State], State],
    rows: Any,
    states: State,
    urgency: Callable[[Any, State, Array], Array],
    lanes: int,
    counts: Scalar = 0,
) -> tuple[State, Array]:
    """Step each row's state until its `urgency(row, state, count)` is zero.

    A plain `vmap` of a loop makes every row pay for the slowest. Here each pass takes the `lanes`
    most urgent rows and steps them under `vmap`, so a row that has finished gives up its lane.
    Returns the states and each row's count of steps, which starts from `counts`.
    """
    size = len(jax.tree.leaves(states)[0])
    counts = jnp.zeros(size, jnp.int32) + counts

    def advance(row: Any, state: State, count: Array, need: Array) -> tuple[State, Array, Array]:
        new = step(row, state)
        new_need = urgency(row, new, count + 1).astype(need.dtype)
        return select(need > 0, (new, count + 1, new_need), (state, count, need))

    def one_pass(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        if 1 < size <= lanes:
            return jax.vmap(advance)(rows, *carry)
        # One lane runs with no `vmap`, which would slow down the loops inside `step`.
        chosen = jnp.argmax(carry[2]) if lanes == 1 or size == 1 else lax.top_k(carry[2], lanes)[1]
        taken = jax.tree.map(lambda leaf: leaf[chosen], (rows, *carry))
        stepped = jax.vmap(advance)(*taken) if chosen.ndim else advance(*taken)
        return jax.tree.map(lambda leaf, new: leaf.at[chosen].set(new), carry, stepped)

    needs = jax.vmap(urgency)(rows, states, counts).astype(jnp.float32)
    start: tuple[State, Array, Array] = varying((states, counts, needs))
    return lax.while_loop(lambda carry: (carry[2] > 0).any(), one_pass, start)[:2]


def repeat(step: Callable[[State, Any], State], state: State, settings: Any) -> State:
    """Step once for each leading entry of `settings`. Differentiable."""
    return lax.scan(lambda *pair: (varying(step(*pair)), None), varying(state), settings)[0]


def count_up(count: Scalar, step: Callable[[Array, State], State], state: State) -> State:
    """Call `step(index, state)` for each index below `count`. Differentiable if that is static."""
    return lax.fori_loop(0, count, lambda *pair: varying(step(*pair)), varying(state))


def select(condition: Array, if_true: State, if_false: State) -> State:
    """One of two states of the same structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
