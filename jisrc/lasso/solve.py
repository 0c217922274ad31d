"""The entry point: check the arguments, run a solver, and shape its answer."""

import functools
from typing import Any

import jax
import numpy as np

from jisrc.core.arrays import (
    Array,
    check_count,
    check_positive,
    check_shape,
    is_traced,
    namespace,
    real_array,
)
from jisrc.core.compilation import as_floats
from jisrc.core.derivatives import without_derivative
from jisrc.core.linalg import product
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.derivative import run_differentiable
from jisrc.lasso.dictionary import Dictionary, prepare
from jisrc.lasso.engines.interior_point import InteriorPoint
from jisrc.lasso.parameters import documented
from jisrc.lasso.problem import Problem
from jisrc.lasso.robust import DEFAULT_TAUS, check_loss, default_delta, robust_loss
from jisrc.lasso.routing import Automatic
from jisrc.lasso.runs import HostRun
from jisrc.lasso.schedule import Schedule, read_schedule
from jisrc.lasso.solution import Solution
from jisrc.lasso.solver import Solver

DEFAULT_TAU, DEFAULT_TOL = DEFAULT_TAUS["squared"], 1e-5


@documented
@default_settings()
def solve(
    dictionary: Any,
    samples: Any,
    mask: Any = None,
    tau: Any = None,
    *,
    loss: str = "squared",
    delta: Any = None,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
    solver: Solver | None = None,
    schedule: Schedule | None = None,
) -> Solution:
    """Code each sample by the Lasso on its observed entries, and prove that the code is optimal.

    For each sample this minimises ‖w‖₁ + τ ‖mask ⊙ (sample − w @ atoms)‖². Nothing is rescaled.

    It works under `jax.jit` and `jax.vmap`. `jax.grad` and `jax.jvp` give the optimum's derivative
    in τ, `delta`, the samples and the atoms. A differentiated call goes on past `tol`, until it
    knows which atoms the optimum uses. The derivative is NaN for a sample where it cannot show
    that, and for `gap`.

    Parameters
    ----------
    $dictionary
    $samples
    tau : float or array of shape (n_samples,), default=None
        The weight τ of the residual. A larger one gives a closer fit with more atoms. By default it
        is 1000, or 1 for the absolute loss, which suits rows of unit norm.
    loss : {"squared", "huber", "absolute"}, default="squared"
        The cost of each residual r. "absolute" is |r|. "huber" is r² up to `delta`, and
        2 delta |r| − delta² beyond it. Both withstand grossly wrong entries.
    delta : float or array of shape (n_samples,), default=None
        Where the Huber loss turns from quadratic to linear. By default it is 0.1 / √n_features, a
        tenth of a typical entry in a row of unit norm.
    tol : float or array of shape (n_samples,), default=1e-5
        The relative duality gap at which a sample has converged.
    max_steps : int or array of shape (n_samples,), default=None
        The most steps for one sample. By default the solver sets a limit that it seldom reaches.
    solver : ADMM, PaperADMM or TwoBlockADMM, default=None
        The method, for the squared loss. The default combines ADMM with active-set pivoting.
    schedule : Schedule, default=None
        Settings for the first steps of ADMM, such as `tuning.learn_schedule` gives. The solver then
        carries on as usual. It is for the squared loss.

    Returns
    -------
    Solution
        `codes` has shape (n_samples, n_atoms), and `converged` says which are within `tol`.

    Raises
    ------
    ValueError
        For a wrong shape, an observed infinity or τ ≤ 0. Traced values cannot be checked, so there
        the last two give the sample a zero code and an infinite gap.

    References
    ----------
    Shi, Zheng and Yang (2015), equation (7).

    Examples
    --------
    On orthonormal atoms the Lasso shrinks each observed entry by 1 / (2τ).

    >>> import jisrc
    >>> solution = jisrc.solve(np.eye(3), [1.0, 1.0, np.nan], tau=5.0)
    >>> solution.codes.round(4), bool(solution.converged)
    (array([0.9, 0.9, 0. ]), True)
    """
    dictionary = prepare(dictionary)
    observed = dictionary.observe(samples, mask)
    check_loss(loss, delta)
    if loss != "squared" and (solver is not None or schedule is not None):
        raise ValueError(f"the loss {loss!r} has its own solver; leave out solver and schedule")
    solver = choose_solver(solver) if loss == "squared" else InteriorPoint()
    shape, scheduled = (len(dictionary.atoms), dictionary.atoms.shape[1]), 0
    stages = solver.stages(*shape)
    if schedule is not None:
        stages, scheduled = solver.scheduled_stages(*shape, read_schedule(schedule)), schedule.steps
    if max_steps is None:
        max_steps = solver.default_max_steps(*shape) + scheduled
    tau = DEFAULT_TAUS[loss] if tau is None else tau
    problems = pose(dictionary, observed, tau, tol, max_steps, loss, delta)
    solver.check(problems)
    if is_traced(dictionary, problems, stages):
        codes, gap, steps = run_differentiable(stages, *on_device(dictionary, problems))
    else:
        dtype = solver.precision(dictionary.atoms, problems) if len(problems.tol) else np.float32
        run = HostRun(dictionary, problems, dtype)
        if len(problems.tol):
            solver.solve_on_host(run, stages)
        (codes, _, gap, _), steps = run.progress
    return present(dictionary.atoms, observed, problems, codes, gap, steps)


def choose_solver(solver: Solver | None) -> Solver:
    """The user's solver, or the default."""
    if solver is not None and not isinstance(solver, Solver):
        raise TypeError(f"solver must be an instance such as jisrc.ADMM(), got {solver!r}")
    return Automatic() if solver is None else solver


def pose(
    dictionary: Dictionary,
    observed: Observed,
    tau: Any,
    tol: Any,
    max_steps: Any,
    loss: str = "squared",
    delta: Any = None,
) -> Problem:
    """One problem for each sample, along a single batch axis."""
    check_positive("tau", tau)
    check_positive("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    *batch, features = shape = observed.values.shape
    delta = default_delta(features) if delta is None else delta
    check_positive("delta", delta)
    dtype = np.result_type(dictionary.atoms.dtype, observed.values.dtype)

    def for_each(name: str, setting: Any) -> Array:
        array = real_array(name, setting)
        check_shape(
            name, array, [(), tuple(batch)], f"samples has shape {shape}; give one, or one for each"
        )
        return namespace(array).broadcast_to(array, batch).reshape(-1)

    steps = for_each("max_steps", max_steps).clip(max=2**30)
    values, mask = (array.reshape(-1, features) for array in observed)
    return Problem(
        Observed(values if values.dtype == dtype else values.astype(float), mask),
        0.5 / for_each("tau", tau).astype(float),
        for_each("tol", tol),
        steps.astype(np.int32),
        np.full(len(values), np.finfo(dtype).eps),
        robust_loss(loss, for_each("delta", delta)),
    )


def on_device(dictionary: Dictionary, problems: Problem) -> tuple[Array, Problem]:
    """The atoms and problems as JAX arrays in the caller's precision."""
    dtype = np.result_type(dictionary.atoms.dtype, problems.sample.values.dtype)
    return as_floats((dictionary.atoms, problems), jax.dtypes.canonicalize_dtype(dtype))


def present(
    atoms: Array, observed: Observed, problems: Problem, codes: Array, gap: Array, steps: Array
) -> Solution:
    """The solution, with the batch axes that the samples had."""
    batch = observed.values.shape[:-1]
    converged = (gap <= problems.tol).reshape(batch)
    gap = without_derivative(gap, codes) if is_traced(codes) else gap
    codes, gap = codes.reshape(*batch, len(atoms)), gap.reshape(batch)
    parts: list[Any] = [
        functools.partial(part, atoms, observed, codes) for part in (_completed, _noise)
    ]
    if is_traced(codes):
        parts = [part() for part in parts]
    return Solution(codes, gap, steps.reshape(batch), converged, *parts)


def _completed(atoms: Array, observed: Observed, codes: Array) -> Array:
    return observed.fill(product(codes, atoms))


def _noise(atoms: Array, observed: Observed, codes: Array) -> Array:
    return observed.restrict(observed.values - product(codes, atoms))
