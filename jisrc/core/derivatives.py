"""A method that has no derivative says so, instead of handing out a wrong one."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array, is_traced
from jisrc.core.compilation import compiled
from jisrc.core.settings import varying

T = TypeVar("T")


def refuse_derivative(message: str, inputs: T) -> T:
    """Return `inputs` unchanged, and raise `NotImplementedError` if JAX differentiates them.

    Pass all of a method's inputs through this before using them. The method can then still run
    under `grad` on inputs that do not depend on what is being differentiated.
    """

    @jax.custom_jvp
    def guard(leaf: Any) -> Any:
        return leaf

    @guard.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError(f"{message} Pass its inputs through jax.lax.stop_gradient.")

    return jax.tree.map(lambda a: guard(a) if isinstance(a, jax.core.Tracer) else a, inputs)


def defined_where(
    defined: Array, tangents: Array, is_smooth: Callable[[Array], Array] | None = None
) -> jax.Array:
    """A matrix of `tangents`, with NaN in the rows that are not `defined`.

    In reverse mode such a row gives NaN only if the loss depends on it, so a loss can leave it out.
    Forward mode knows the direction, and also wants `is_smooth(tangents)` of each row.
    """

    def forward(_: Any, tangents: Array) -> jax.Array:
        good = defined if is_smooth is None else defined & is_smooth(tangents)
        return jnp.where(good[:, None], tangents, jnp.nan)

    def reverse(_: Any, cotangents: Array) -> jax.Array:
        return jnp.where((defined | ~cotangents.any(axis=1))[:, None], cotangents, jnp.nan)

    # JAX lets the two modes of a linear solve look at their values. This one solves the identity.
    return lax.custom_linear_solve(lambda same: same, tangents, forward, reverse)


@jax.custom_jvp
def without_derivative(values: Array, causes: Array) -> Array:
    """A vector of `values` whose derivative is NaN in all that its row of `causes` depends on."""
    return values


@without_derivative.defjvp
def _without_derivative_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return without_derivative(*primals), _undefined(tangents[1])


@compiled
def _undefined(tangents: Array) -> jax.Array:
    return defined_where(varying(jnp.zeros(len(tangents), bool)), tangents)[:, 0]


def require_concrete(subject: str, *inputs: Any) -> None:
    """Raise if any of the `inputs` belongs to a running `jit`, `vmap` or `grad`."""
    if is_traced(inputs):
        refuse_derivative(f"{subject} has no derivative.", inputs)
        raise ValueError(f"{subject} needs concrete arrays; call it outside jit and vmap")
