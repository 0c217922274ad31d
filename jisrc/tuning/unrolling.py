"""A fixed number of a solver's own steps, differentiable through every one of them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, is_traced
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import compiled
from jisrc.core.loops import repeat
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.engine import SteppedEngine
from jisrc.lasso.problem import Estimate, Problem
from jisrc.lasso.schedule import Schedule, read_schedule
from jisrc.lasso.solution import Solution
from jisrc.lasso.solve import DEFAULT_TAU, DEFAULT_TOL, choose_solver, on_device, pose, present
from jisrc.lasso.solver import Solver
from jisrc.tuning.parameters import documented


@documented
@default_settings()
def unroll(
    dictionary: Any,
    samples: Any,
    mask: Any = None,
    tau: Any = DEFAULT_TAU,
    *,
    schedule: Schedule,
    solver: Solver | None = None,
    tol: Any = DEFAULT_TOL,
) -> Solution:
    """Take exactly the ADMM steps of a schedule, whether or not they converge.

    Gradients reach τ, the schedule, the samples and the atoms through the steps themselves. Only
    the state between steps is stored for them, and the rest is computed again.

    Parameters
    ----------
    $dictionary
    $samples
    $tau
    schedule : Schedule
        The settings of each step.
    $solver
    tol : float, default=1e-05
        The relative duality gap under which a sample is reported as converged.

    Returns
    -------
    Solution
        As from `solve`. Its `gap` says how near the steps came to the optimum.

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
    >>> good, bad = (
    ...     tuning.unroll(atoms, samples, mask, 50, schedule=tuning.Schedule.constant(rho, 2))
    ...     for rho in (0.1, 1000.0)
    ... )
    >>> good.codes.shape, bool(good.gap.mean() < bad.gap.mean())
    ((8, 40), True)
    """
    dictionary, solver = prepare(dictionary), choose_solver(solver)
    observed, settings = dictionary.observe(samples, mask), read_schedule(schedule)
    problems = pose(dictionary, observed, tau, tol, schedule.steps)
    solver.check(problems)
    engine = solver.unrolled(*dictionary.atoms.shape)
    if traced := is_traced(dictionary, problems, settings, solver):
        atoms, problems = on_device(dictionary, problems)
        dtype, derived = atoms.dtype, compiled(engine.derive)(atoms)
    else:
        # As JAX would, this keeps float64 only where the caller has turned it on.
        dtype = jax.dtypes.canonicalize_dtype(problems.sample.values.dtype)
        atoms, derived = dictionary.on_device(dtype), dictionary.derived(engine.derive, dtype)
    steps = functools.partial(unrolled, engine, atoms, derived, settings)
    if traced and not is_traced(problems):
        best = steps(problems)
    else:
        best = map_chunks(steps, problems, max(atoms.shape), dtype)
    taken = np.full(len(best.gap), schedule.steps, np.int32)
    return present(dictionary.atoms, observed, problems, best.codes, best.gap, taken)


@compiled
def unrolled(
    engine: SteppedEngine, atoms: Array, derived: Any, settings: dict[str, Array], problems: Problem
) -> Estimate:
    """The estimates of a batch after one step for each row of `settings`."""
    shared = engine.prepare_batch(atoms, derived, problems)
    zeros = jnp.zeros((len(problems.penalty), len(atoms)), atoms.dtype)
    states = jax.vmap(engine.start, (None, 0, 0))(shared, problems, zeros)
    step = jax.checkpoint(
        functools.partial(engine.scheduled_step, atoms, derived, problems), prevent_cse=False
    )
    return jax.vmap(engine.finish, (None, 0, 0))(shared, problems, repeat(step, states, settings))
