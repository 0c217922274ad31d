"""A function that works in NumPy says so when JAX traces it."""

from typing import Any

from jisrc.core.arrays import is_traced
from jisrc.core.derivatives import refuse_derivative


def require_concrete(subject: str, *inputs: Any) -> None:
    """Raise if any of the `inputs` belongs to a running `jit`, `vmap` or `grad`."""
    if is_traced(inputs):
        refuse_derivative(f"{subject} has no derivative.", inputs)
        raise ValueError(f"{subject} needs concrete arrays; call it outside jit and vmap")
