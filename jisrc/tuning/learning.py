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
from jisrc.tuning.holdout import Validation, hold_out
from jisrc.tuning.losses import LOSSES, Loss
from jisrc.tuning.objective import Objective
from jisrc.tuning.parameters import documented

# As τ grows the loss flattens and the solver slows. So τ is pushed down as if each factor of e in
# it cost this fraction of the loss, which is a rule of thumb.
TAU_PENALTY = 0.01
# A schedule starts from the best of these constant ρ, whose range covers both solvers' units.
RHOS = np.geomspace(1e-3, 1e3, 9)


class Learned(NamedTuple):
    """The best parameters that `learn` saw.

    Attributes
    ----------
    tau : float
        The weight of the misfit.
    schedule : Schedule or None
        The schedule, or None if the solver ran to convergence.
    temperature : float
        The temperature of the softmax over the class residuals. Only the classification loss
        learns it.
    loss : float
        The validation loss with these parameters.
    converged_loss : float
        The same loss with the solver run to convergence. If it is much higher, τ was rewarded for
        the schedule's stopping early, and is better learned with no schedule.
    history : History
        The loss and the parameters along the way.
    """

    tau: float
    schedule: Schedule | None
    temperature: float
    loss: float
    converged_loss: float
    history: History


@documented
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

    Parameters
    ----------
    validation : Validation or list of Validation
        The folds from `hold_out`, or one or more of your own.
    loss : {"classification", "completion", "optimum"} or callable, default="classification"
        What to lower: the cross-entropy of a softmax over the class residuals, the squared error on
        the hidden entries, or the objective's excess over its minimum. A function gets
        `(codes, batch, model)`, as those in `jisrc.tuning.losses` do.
    tau : float, default=1000.0
        Where τ starts, or where it stays if it is not learned.
    schedule : Schedule, int or None, default=None
        Where the schedule starts, or its number of steps. These steps are unrolled. With None the
        solver converges, and τ's gradient comes from implicit differentiation.
    parameters : collection of str, default=("tau", "schedule")
        What to learn: "tau", and "schedule" or some of its settings, such as "rho".
    $solver
    optimizer : optax.GradientTransformation, default=None
        It may have a line search, as `optax.lbfgs()` does. By default it is Adam, with a cosine
        decay of its learning rate.
    iterations : int, default=None
        The number of updates. By default it is 100 with a schedule, and 15 without.
    batch_size : int, default=32
        With a schedule, the number of samples in each update. Without one, each has them all.
    $seed
    $progress

    Returns
    -------
    Learned
        The parameters that had the lowest loss, and the history.

    References
    ----------
    Bertrand et al. (2020) for the implicit gradient, and Gregor and LeCun (2010) for unrolling.

    Examples
    --------
    >>> from jisrc import tuning
    >>> generator, labels = np.random.default_rng(0), np.arange(50) % 5
    >>> rows = generator.normal(size=(5, 20))[labels] + generator.normal(size=(50, 20))
    >>> rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    >>> learned = tuning.learn(tuning.hold_out(rows, labels, p=0.6), iterations=3)
    >>> bool(learned.loss < learned.history.loss[0] < np.log(5))  # the loss of a blind guess
    True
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
        value, gradients = objective.converged(values, fixed, gradient=True)
        if "tau" not in gradients:
            return value, gradients
        gradients["tau"] += TAU_PENALTY * abs(value) / values["tau"]
        # With this factor, which is 1 where the iteration starts, that is the value's gradient.
        factor = (values["tau"] / current["tau"]) ** (TAU_PENALTY * np.sign(value))
        return factor * value, {name: factor * each for name, each in gradients.items()}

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
    tau, temperature = map(float, scalars.values())
    return Learned(tau, learned, temperature, lowest, converged, history)


@documented
def learn_schedule(
    dictionary: Any,
    samples: Any,
    mask: Any = None,
    tau: float = DEFAULT_TAU,
    steps: int = 8,
    **options: Any,
) -> Schedule:
    """Learn the few ADMM steps that bring samples like these nearest to their optimum.

    Parameters
    ----------
    $dictionary
    samples : array of shape (n_samples, n_features)
        Samples like those to be coded later, with NaN for missing. They must not be atoms.
    mask : boolean array of shape (n_samples, n_features), default=None
        True where an entry is observed. By default every entry that is not NaN is observed.
    $tau
    steps : int, default=8
        The number of steps in the schedule.
    $learn_options

    Returns
    -------
    Schedule
        The settings of each step, for `solve` or `unroll`. Its `history` has the losses.

    References
    ----------
    Gregor and LeCun (2010).

    Examples
    --------
    >>> from jisrc import tuning
    >>> generator, labels = np.random.default_rng(0), np.arange(50) % 5
    >>> rows = generator.normal(size=(5, 20))[labels] + generator.normal(size=(50, 20))
    >>> rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    >>> atoms, samples, mask = rows[:40], rows[40:48], generator.random((8, 20)) < 0.7
    >>> schedule = tuning.learn_schedule(atoms, samples, mask, tau=50, steps=2, iterations=10)
    >>> schedule.steps, bool(schedule.history.loss[-1] < schedule.history.loss[0])
    (2, True)
    """
    options = {"parameters": "schedule"} | options
    validation = Validation(dictionary, samples, mask)
    learned = learn(validation, "optimum", tau=tau, schedule=steps, **options)
    assert learned.schedule is not None
    return dataclasses.replace(learned.schedule, history=learned.history)


@documented
def learn_tau(
    rows: Any,
    labels: Any = None,
    p: float | Sequence[float] = (0.1, 0.3, 0.5, 0.7),
    *,
    seed: int = 0,
    **options: Any,
) -> Learned:
    """Learn τ for samples with a given fraction of observed entries, from training rows alone.

    It is `learn(hold_out(rows, labels, p))`, for classification if there are `labels`, and else for
    completion.

    Parameters
    ----------
    $training
    $seed
    $learn_options

    Returns
    -------
    Learned
        `tau` is the value that had the lowest validation loss.

    References
    ----------
    Bertrand et al. (2020).

    Examples
    --------
    These rows are noisy, so they call for far less than the default τ of 1000.

    >>> from jisrc import tuning
    >>> generator, labels = np.random.default_rng(0), np.arange(50) % 5
    >>> rows = generator.normal(size=(5, 20))[labels] + generator.normal(size=(50, 20))
    >>> rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    >>> tuning.learn_tau(rows, labels, p=0.6, iterations=3).tau < 100
    True
    """
    options = {"loss": "completion" if labels is None else "classification"} | options
    return learn(hold_out(rows, labels, p, seed=seed), seed=seed, **options)


def starting_point(
    objective: Objective, tau: float, schedule: Schedule | int | None, learns_tau: bool
) -> Parameters:
    """Every parameter's first value."""
    least = objective.least_tau() if learns_tau else 0.0
    start: Parameters = {"tau": np.array(max(tau, least), float), "temperature": np.ones(())}
    if objective.loss is losses.classification or least:
        start, loss = objective.at_best_temperature(float(start["tau"]))
    # Gradients at a huge τ are costly and say little, so it comes down in decades while that pays.
    while least and start["tau"] > 1000 * least:
        lower, lower_loss = objective.at_best_temperature(float(start["tau"]) / 10)
        if not lower_loss < loss + TAU_PENALTY * np.log(10) * abs(loss):
            break
        start, loss = lower, lower_loss
    if schedule is None:
        return start
    steps = schedule.steps if isinstance(schedule, Schedule) else schedule
    check_count("steps", steps)
    defaults = objective.folds[0].engine.defaults()
    start |= {name: np.array([value] * steps, float) for name, value in defaults.items()}
    if isinstance(schedule, Schedule):
        given = read_schedule(schedule)
        return start | {name: given[name] for name in given.keys() & {*start, "rho"}}
    options: list[Parameters] = [{"rho": np.full(steps, rho)} for rho in RHOS]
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
    """Adam, with a learning rate for each parameter. The numbers are rules of thumb.

    `exact` gradients have no minibatch noise, so they get larger rates and less momentum.
    """
    rates = {"tau": 0.3, "temperature": 0.1, "rho": 0.2, "relaxation": 0.02}
    rates = {"tau": 1.2, "temperature": 0.3} if exact else rates
    decays = (0.4, 0.7) if exact else (0.8, 0.95)

    def adam(name: str) -> optax.GradientTransformation:
        rate = optax.cosine_decay_schedule(rates.get(name, 0.04), iterations, 0.05)
        return optax.adam(rate, *decays)

    return optax.partition({name: adam(name) for name in names}, {name: name for name in names})
