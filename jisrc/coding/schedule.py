"""ADMM's settings for each of its first steps."""

import dataclasses
from typing import Any

import numpy as np

from jisrc.core.arrays import Array, check_positive, check_shape, namespace, real_array
from jisrc.core.compilation import pytree


@pytree
class Schedule:
    """One value of each setting for each step. A solver uses those that it has.

    Attributes:
        rho: (steps,): the penalty parameter, in the units of the solver that follows it.
        relaxation: (steps, iterations in a step): `ADMM`'s relaxation.
        curvature: (steps,): a factor on the Gram matrix of `ADMM`'s model, for few atoms.
        shrinkage: (steps,): a factor on `ADMM`'s threshold.
        history: What `tuning.learn_schedule` saw on its way here.
    """

    rho: Array
    relaxation: Array = None
    curvature: Array = None
    shrinkage: Array = None
    history: Any = None

    @classmethod
    def constant(cls, rho: Array, steps: int) -> "Schedule":
        """The same ρ in each step."""
        check_positive("steps", steps)
        return cls(namespace(rho).full(steps, rho, float))

    @classmethod
    def geometric(cls, first: float, last: float, steps: int) -> "Schedule":
        """A ρ that goes from `first` to `last` by a constant factor, as the paper's does."""
        check_positive("steps", steps)
        return cls(np.geomspace(first, last, steps))

    @property
    def steps(self) -> int:
        return len(self.rho)

    def settings(self) -> dict[str, Array]:
        """The settings that are given, checked, as arrays with one row for each step."""
        names = [field.name for field in dataclasses.fields(self) if field.name != "history"]
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        arrays = {name: real_array(name, value) for name, value in given.items()}
        check_shape("rho", arrays["rho"], [(None,)], "a schedule needs one value for each step")
        check_positive("steps", self.steps)
        for name, array in arrays.items():
            shapes = [(self.steps,), (self.steps, None)][: 1 + (name == "relaxation")]
            check_shape(name, array, shapes, f"the schedule has {self.steps} steps")
            check_positive(name, array)
        return arrays
