"""Learn τ and ADMM's schedule by gradient descent, and sweep accuracy over the observed share."""

from jisrc.core.descent import History
from jisrc.lasso.schedule import Schedule
from jisrc.tuning.learning import Learned, learn, learn_schedule, learn_tau
from jisrc.tuning.sweeps import sweep
from jisrc.tuning.unrolling import unroll
from jisrc.tuning.validation import Validation, hold_out

__all__ = [
    "History",
    "Learned",
    "Schedule",
    "Validation",
    "hold_out",
    "learn",
    "learn_schedule",
    "learn_tau",
    "sweep",
    "unroll",
]
