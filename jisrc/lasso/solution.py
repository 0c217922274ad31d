"""What `solve` returns."""

import functools
from typing import Any

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree


class _OnFirstUse:
    """A field that may be given as a `functools.partial`, which is called when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value

    def __get__(self, instance: Any, owner: type) -> Array:
        if instance is None:
            raise AttributeError(self.name)  # tells `dataclass` that there is no default
        if isinstance(value := vars(instance)[self.name], functools.partial):
            value = vars(instance)[self.name] = value()
        return value


@pytree
class Solution:
    """The answer for each sample: NumPy arrays from a concrete call, JAX arrays from a traced one.

    Attributes:
        codes: (samples, atoms), with exact zeros.
        gap: A proven bound on (objective − minimum) / minimum.
        steps: The solver's steps on this sample.
        converged: Whether `gap <= tol`.
        completed: The observed entries as given, and the others from `codes @ atoms`.
        noise: sample − codes @ atoms where observed, else 0.

    `completed` and `noise` take time and memory only if they are read.
    """

    codes: Array
    gap: Array
    steps: Array
    converged: Array
    completed: Array = _OnFirstUse()
    noise: Array = _OnFirstUse()
