"""ADMM's settings for each of its first steps."""

from typing import Any

from jisrc.core.arrays import (
    Array,
    check_count,
    check_positive,
    check_shape,
    namespace,
    real_array,
)
from jisrc.core.compilation import pytree


@pytree
class Schedule:
    """ADMM's settings for each of its first steps. A solver uses those that it has.

    Pass one to `solve` or `unroll`. `learn_schedule` finds one by gradient descent.

    Parameters
    ----------
    rho : array of shape (n_steps,)
        The penalty parameter ρ, in the units of the solver that follows the schedule.
    relaxation : array of shape (n_steps,) or (n_steps, n_iterations), default=None
        `ADMM`'s over-relaxation in each step, or in each iteration of each step. Single values may
        exceed 2. By default the solver keeps its own.
    curvature : array of shape (n_steps,), default=None
        A factor on the Gram matrix that `ADMM` shares among masks when atoms are few. By default
        it is 1.
    shrinkage : array of shape (n_steps,), default=None
        A factor on the threshold of `ADMM`'s soft thresholding. By default it is 1.
    history : History, default=None
        The losses that `learn_schedule` saw on its way to this schedule.

    References
    ----------
    Shi, Zheng and Yang (2015) let ρ grow geometrically. Learning the settings of unrolled steps
    goes back to Gregor and LeCun (2010).

    Examples
    --------
    >>> from jisrc.tuning import Schedule
    >>> Schedule(0.1 * 2.0 ** np.arange(4)).steps
    4
    >>> Schedule.constant(0.5, steps=3).rho
    array([0.5, 0.5, 0.5])
    """

    rho: Array
    relaxation: Array | None = None
    curvature: Array | None = None
    shrinkage: Array | None = None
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
