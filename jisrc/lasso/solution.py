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
    """What `solve` found for each sample.

    The fields are NumPy arrays after a concrete call, and JAX arrays after a traced one.
    `completed` and `noise` take time and memory only if they are read.

    Attributes
    ----------
    codes : array of shape (n_samples, n_atoms)
        The weight of each atom. Those of unused atoms are exactly zero.
    gap : array of shape (n_samples,)
        The relative duality gap, which is a proven bound on (objective − minimum) / minimum.
    steps : array of shape (n_samples,)
        How many steps the solver took.
    converged : boolean array of shape (n_samples,)
        Whether `gap` is at most `tol`.
    completed : array of shape (n_samples, n_features)
        The observed entries as they were given, and the missing ones from `codes @ atoms`.
    noise : array of shape (n_samples, n_features)
        The residual `sample − codes @ atoms` at the observed entries, and zero elsewhere.
    """

    codes: Array
    gap: Array
    steps: Array
    converged: Array
    completed: _OnFirstUse = _OnFirstUse()
    noise: _OnFirstUse = _OnFirstUse()
