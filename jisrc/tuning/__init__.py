"""Learn τ and ADMM's schedule by gradient descent, and measure accuracy as entries are hidden."""

from jisrc.core.descent import History
from jisrc.lasso.schedule import Schedule
from jisrc.tuning.holdout import Validation, hold_out
from jisrc.tuning.learning import Learned, learn, learn_schedule, learn_tau
from jisrc.tuning.sweeps import sweep
from jisrc.tuning.unrolling import unroll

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
