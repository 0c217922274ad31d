"""Learn τ and a schedule, together or apart, from a validation loss."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import optax

from jisrc.core.arrays import check_count, check_number
from jisrc.core.descent import History, Parameters, descend
from jisrc.core.settings import default_settings
from jisrc.lasso.schedule import Schedule, read_schedule
from jisrc.lasso.solve import DEFAULT_TAU
from jisrc.lasso.solver import Solver
from jisrc.tuning import losses
from jisrc.tuning.losses import LOSSES, Loss
from jisrc.tuning.objective import Objective
from jisrc.tuning.validation import Validation, hold_out

# As τ grows the loss flattens and the solver slows. So τ is pushed down as if each factor of e in
# it cost this share of the loss.
THRIFT = 0.01


class Learned(NamedTuple):
    """The best parameters that learning saw.

    Attributes:
        tau: τ.
        schedule: The schedule, or None if the solver ran to convergence.
        temperature: Of the softmax over class residuals, for the classification loss.
        loss: The validation loss with these parameters.
        converged_loss: The same with the solver run to convergence. If it is much higher, τ was
            rewarded for the schedule's stopping early; learn τ with no schedule then.
        history: The loss and the parameters along the way.
    """

    tau: float
    schedule: Schedule | None
    temperature: float
    loss: float
    converged_loss: float
    history: History


@default_settings()
def learn(
    validation: Validation | Sequence[Validation],
    loss: str | Loss = "classification",
    *,
    tau: float = DEFAULT_TAU,
    schedule: Schedule | int | None = None,
    parameters: Collection[str] = ("tau", "schedule"),
    solver: Solver | None = None,
    optimizer: optax.GradientTransformation | None = None,
    iterations: int | None = None,
    batch_size: int = 32,
    seed: int = 0,
    progress: Callable[[int, int], Any] | None = None,
) -> Learned:
    """Lower a validation loss by gradient descent on the logs of τ and of a schedule's settings.

    Args:
        validation: The folds from `hold_out`, or one or more of the caller's own.
        loss: "classification", "completion", "optimum" or a function `(codes, batch, model)`.
        tau: Where τ starts, or stays.
        schedule: Where the schedule starts, or its number of steps. These steps are unrolled. With
            None the solver converges, and τ's gradient comes from implicit differentiation.
        parameters: What to learn: "tau", and "schedule" or single settings such as "rho".
        solver: Whose steps are unrolled: `ADMM()` by default, or `PaperADMM()`.
        optimizer: One of optax's, which may have a line search as `optax.lbfgs()` does. The default
            is Adam, with a cosine decay.
        iterations: By default 100 with a schedule, and 15 without.
        batch_size: The samples in each iteration, with a schedule. Without, each has them all.
        seed: Of the minibatches.
        progress: Called with the iterations done and their total.
    """
    check_number("tau", tau)
    check_count("batch_size", batch_size)
    if not callable(loss) and loss not in LOSSES:
        raise ValueError(f"loss must be a function or one of {', '.join(LOSSES)}, got {loss!r}")
    loss = loss if callable(loss) else LOSSES[loss]
    names = {parameters} if isinstance(parameters, str) else set(parameters)
    if loss is losses.optimum and ("tau" in names or schedule is None):
        raise ValueError("the loss 'optimum' is for a schedule at a fixed τ; see learn_schedule")
    objective = Objective(validation, loss, solver, tau)
    start = starting_point(objective, tau, schedule, "tau" in names)
    free = free_names(names, start) | ({"temperature"} if loss is losses.classification else set())
    fixed = {name: value for name, value in start.items() if name not in free}

    generator = np.random.default_rng(seed)
    if iterations is None:
        iterations = 15 if schedule is None else 100
    check_count("iterations", iterations)

    # An iteration's minibatch, or its τ. A line search must see one loss, so it keeps to these.
    current: dict[str, Any] = {}

    def gradient(values: Parameters) -> Any:
        if schedule is not None:
            current["minibatch"] = objective.minibatch(batch_size, generator)
        current["tau"] = values.get("tau")
        return nearby(values)

    def nearby(values: Parameters) -> Any:
        if schedule is not None:
            return current["minibatch"](values, fixed)
        value, slopes = objective.converged(values, fixed, gradient=True)
        if "tau" not in slopes:
            return value, slopes
        slopes["tau"] += THRIFT * abs(value) / values["tau"]
        # With this factor, which is 1 where the iteration starts, that is the value's gradient.
        factor = (values["tau"] / current["tau"]) ** (THRIFT * np.sign(value))
        return factor * value, {name: factor * slope for name, slope in slopes.items()}

    best, history = descend(
        {name: start[name] for name in free},
        gradient,
        None if schedule is None else lambda values: objective.unrolled(values, fixed),
        optimizer or default_optimizer(free, iterations, schedule is None),
        iterations,
        progress,
        nearby,
    )
    settings, lowest = fixed | best, float(np.nanmin(history.loss))
    scalars = {name: settings.pop(name) for name in ("tau", "temperature")}
    converged = lowest if schedule is None else float(objective.converged({}, scalars))
    learned = None if schedule is None else Schedule(**settings)
    return Learned(
        float(scalars["tau"]), learned, float(scalars["temperature"]), lowest, converged, history
    )


def learn_schedule(
    dictionary: Any,
    samples: Any,
    mask: Any = None,
    tau: float = DEFAULT_TAU,
    steps: int = 8,
    **options: Any,
) -> Schedule:
    """The schedule of `steps` steps that brings samples like these nearest to their optimum.

    The samples must not be atoms of the dictionary. `options` are those of `learn`.
    """
    options = {"parameters": "schedule"} | options
    learned = learn(
        Validation(dictionary, samples, mask), "optimum", tau=tau, schedule=steps, **options
    )
    assert learned.schedule is not None
    return dataclasses.replace(learned.schedule, history=learned.history)


def learn_tau(
    rows: Any,
    labels: Any = None,
    p: float | Sequence[float] = (0.1, 0.3, 0.5, 0.7),
    *,
    seed: int = 0,
    **options: Any,
) -> Learned:
    """τ for samples with the share `p` observed, from complete training `rows` alone.

    With `labels` it is learned for classification, else for completion. `options` are those of
    `learn`.
    """
    options = {"loss": "completion" if labels is None else "classification"} | options
    return learn(hold_out(rows, labels, p, seed=seed), seed=seed, **options)


def starting_point(
    objective: Objective, tau: float, schedule: Schedule | int | None, moves: bool
) -> Parameters:
    """Every parameter's first value. `moves` says whether τ is to be learned."""
    least = objective.least_tau() if moves else 0.0
    start: Parameters = {"tau": np.float64(max(tau, least)), "temperature": np.float64(1)}
    if objective.loss is losses.classification or least:
        start, loss = objective.at_best_temperature(start["tau"])
    # Far out, gradients are dear and say little, so τ first comes down in decades while that pays.
    while least and start["tau"] > 1000 * least:
        lower, lower_loss = objective.at_best_temperature(start["tau"] / 10)
        if not lower_loss < loss + THRIFT * np.log(10) * abs(loss):
            break
        start, loss = lower, lower_loss
    if schedule is None:
        return start
    steps = schedule.steps if isinstance(schedule, Schedule) else schedule
    check_count("steps", steps)
    start |= {
        name: np.array([value] * steps, float)
        for name, value in objective.folds[0].engine.defaults().items()
    }
    if isinstance(schedule, Schedule):
        return start | {
            name: value
            for name, value in read_schedule(schedule).items()
            if name in {*start, "rho"}
        }
    # The best of a few constant ρ, from a range that covers both solvers' units.
    options = [{"rho": np.full(steps, rho)} for rho in np.geomspace(1e-3, 1e3, 9)]
    return start | options[np.nanargmin([objective.unrolled(rho, start) for rho in options])]


def free_names(names: set[str], start: Parameters) -> set[str]:
    """The parameters of `start` that `names` asks to learn."""
    settings = set(start) - {"tau", "temperature"}
    free = (names - {"schedule"}) | (settings if "schedule" in names else set())
    if not free or free - set(start):
        known = ", ".join(sorted({"tau", *settings} | ({"schedule"} if settings else set())))
        raise ValueError(f"parameters must be some of {known}, got {sorted(names)}")
    return free


def default_optimizer(
    names: set[str], iterations: int, exact: bool
) -> optax.GradientTransformation:
    """Adam, at a rate for each parameter. On `exact` gradients it forgets sooner and is bolder."""
    rates = {"tau": 0.3, "temperature": 0.1, "rho": 0.2, "relaxation": 0.02}
    rates = {"tau": 1.2, "temperature": 0.3} if exact else rates
    memory = (0.4, 0.7) if exact else (0.8, 0.95)
    adams = {
        name: optax.adam(
            optax.cosine_decay_schedule(rates.get(name, 0.04), iterations, 0.05), *memory
        )
        for name in names
    }
    return optax.partition(adams, {name: name for name in names})
