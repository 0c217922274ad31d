"""A method that has no derivative says so, instead of handing out a wrong one."""

from typing import Any, TypeVar

import jax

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
