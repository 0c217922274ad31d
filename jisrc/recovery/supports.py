"""Choose a few atoms, and fit a sample on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.linalg import safe_ratio, shifted_inverse
from jisrc.core.loops import iterate, repeat
from jisrc.recovery.method import BLOCK, Atoms, Task


class Support(NamedTuple):
    """The atom in each slot, and whether the slot is in use."""

    index: Array
    used: Array

    def spread(self, values: Array, like: Array) -> Array:
        """One value for each slot becomes one for each atom."""
        return jnp.zeros_like(like).at[self.index].add(jnp.where(self.used, values, 0))

    def keep(self, values: Array) -> Array:
        """`values` with zeros for the other atoms."""
        return self.spread(values[self.index], values)


def largest(values: Array, slots: int, count: Array) -> Support:
    """The `count` entries of largest size, without any zero."""
    sizes = jnp.abs(values)
    # XLA has a fast kernel for float32 alone.
    top, index = lax.top_k(safe_ratio(sizes, sizes.max()).astype(jnp.float32), slots)
    return Support(index, (jnp.arange(slots) < count) & (top > 0))


def least_squares(atoms: Atoms, task: Task, support: Support, ridge: Array = None) -> Array:
    """The codes on `support` that fit best; the smallest such, if its atoms are dependent.

    `ridge` has a penalty on the square of each atom's code.
    """
    rows = task.take(atoms, support.index) * support.used[:, None]
    eps = jnp.finfo(rows.dtype).eps
    penalties = 0 * rows[:, 0] if ridge is None else ridge[support.index]
    inverse = shifted_inverse(rows @ rows.T + jnp.diag(penalties), len(rows) * eps**0.85)

    def refine(codes: Array, _: Array) -> Array:
        return codes + inverse @ (rows @ (task.sample.values - codes @ rows) - penalties * codes)

    return support.spread(repeat(refine, 0 * rows[:, 0], jnp.zeros(3)), task.scale)


def leap_if_due(leap: Callable[[Any], Any], state: Any, slow: int, asked: Array = False) -> Any:
    """Apply `leap` if `asked`, and now and then once `state.age` has reached `slow` steps.

    Cheap steps crawl on atoms that are much alike, and a solve on the support goes where they lead.
    """
    due = asked | ((state.age >= slow) & (state.age % BLOCK == 0))
    # Unlike a `cond`, a loop of at most one pass costs nothing under `vmap` if no lane is due.
    return iterate(leap, state, lambda _: due, 1)[0]


def without_dust(codes: Array) -> Array:
    """Zero for what is only rounding beside the largest code."""
    sizes = jnp.abs(codes)
    return jnp.where(sizes > jnp.finfo(codes.dtype).eps ** 0.8 * sizes.max(), codes, 0)
