"""ADMM's settings for each of its first steps."""

from typing import Any

from jisrc.core.arrays import Array, check_count, check_positive, check_shape, namespace, real_array
from jisrc.core.compilation import pytree


@pytree
class Schedule:
    """One value of each setting for each step. A solver uses those that it has.

    Attributes:
        rho: (steps,): the penalty parameter, in the units of the solver that follows it.
        relaxation: (steps, iterations in a step): `ADMM`'s relaxation. Single values may exceed 2.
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
        check_count("steps", steps)
        return cls(namespace(rho).full(steps, rho, float))

    @property
    def steps(self) -> int:
        return len(self.rho)


def read_schedule(schedule: Schedule) -> dict[str, Array]:
    """The settings that `schedule` gives, checked, as arrays with one row for each step."""
    if not isinstance(schedule, Schedule):
        raise TypeError(f"schedule must be a Schedule, got {type(schedule).__name__}")
    given = {name: value for name, value in vars(schedule).items() if value is not None}
    arrays = {name: real_array(name, value) for name, value in given.items() if name != "history"}
    check_shape("rho", arrays["rho"], [(None,)], "a schedule needs one value for each step")
    check_count("steps", steps := schedule.steps)
    for name, array in arrays.items():
        shapes = [(steps,), (steps, None)][: 1 + (name == "relaxation")]
        check_shape(name, array, shapes, f"the schedule has {steps} steps")
        check_positive(name, array)
    return arrays
