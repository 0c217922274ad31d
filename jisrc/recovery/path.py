"""The Lasso's minimisers for all penalties at once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, Scalar, check_count, check_number, is_traced
from jisrc.core.batching import map_samples
from jisrc.core.compilation import as_floats, compiled
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.views import Atoms
from jisrc.recovery.homotopy import Homotopy, Knot
from jisrc.recovery.method import Task, on_tasks
from jisrc.recovery.parameters import documented
from jisrc.recovery.penalties import read_penalised


class Path(NamedTuple):
    """The knots of each sample's Lasso path. Between two knots the minimiser is linear in alpha.

    A sample whose path is shorter than the others repeats its last knot. Under `jit` there are
    always `max_steps` knots.

    Attributes
    ----------
    alphas : array of shape (n_samples, n_knots)
        The weight of the penalty at each knot, from the largest to the smallest.
    codes : array of shape (n_samples, n_knots, n_atoms)
        The minimiser at each knot. The first is zero.
    converged : boolean array of shape (n_samples,)
        Whether the path reached its end within `max_steps`.
    """

    alphas: Array
    codes: Array
    converged: Array


@documented
@default_settings()
def lasso_path(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar = 0.0,
    weights: Any = None,
    positive: bool = False,
    max_steps: int | None = None,
) -> Path:
    """Find each sample's minimisers of the `lasso` for all penalties down to `alpha`.

    Parameters
    ----------
    $atoms
    $samples
    alpha : float, default=0.0
        The weight of the penalty at which the path ends.
    $weights
    $positive
    max_steps : int, default=None
        The most knots on a path, which also sets the memory that is needed. The default is
        3 min(n_atoms, n_features) + 1.

    Returns
    -------
    Path
        `alphas` has shape (n_samples, n_knots), and `codes` has a code for each of those.

    References
    ----------
    Osborne, Presnell and Turlach (2000); Efron, Hastie, Johnstone and Tibshirani (2004).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import lasso_path
    >>> path = lasso_path(atoms, sample)
    >>> np.count_nonzero(path.codes.round(6), axis=1)  # one atom joins at each knot
    array([0, 1, 2, 3, 4])
    >>> codes = path.codes[-1]
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, None, weights, positive)
    (dictionary, observed), most = inputs, min(inputs.dictionary.atoms.shape)
    max_steps = 3 * most + 1 if max_steps is None else max_steps
    check_count("max_steps", max_steps)
    check_number("alpha", alpha, or_zero=True)
    penalty = dataclasses.replace(penalty, alpha=alpha * 1.0)
    method = Homotopy.of(inputs, penalty, 0.0, max_steps, capacity=most)
    # Only the length of this array is used: it makes the number of steps static.
    steps = np.zeros(max_steps, bool)
    if is_traced(inputs, method):
        traced = method, dictionary.atoms, observed
        return _follow_traced(*refuse_derivative("lasso_path has no derivative.", traced), steps)
    operator = method.cached_operator(dictionary, observed.mask, np.dtype(float))
    (alphas, codes, converged), taken = _follow(method, operator, observed, steps, np.dtype(float))
    knots = max(taken.max(initial=0), 1)
    return Path(alphas[..., :knots], codes[..., :knots, :], converged)


@jax.jit
def _follow_traced(method: Homotopy, rows: Array, samples: Observed, steps: Array) -> Path:
    rows, samples = as_floats((rows, samples), jnp.result_type(rows.dtype, samples.values.dtype))
    return _follow(method, method.operator(rows), samples, steps, rows.dtype)[0]


def _follow(method: Homotopy, atoms: Atoms, samples: Observed, steps: Array, dtype: Any) -> tuple:
    follow = functools.partial(_follow_chunk, method, atoms, steps)
    return map_samples(follow, samples, len(steps) * atoms.n_atoms, dtype)


@compiled
def _follow_chunk(method: Homotopy, atoms: Atoms, steps: Array, samples: Observed) -> tuple:
    """The paths, and the number of knots on each."""
    method = as_floats(method, samples.values.dtype)
    tasks = jax.vmap(method.pose, (None, 0))(atoms, samples)
    start, step = on_tasks(method.start, atoms), on_tasks(method.step, atoms)

    def step_if_running(task: Task, knot: Knot) -> Knot:
        return select(knot.running, step(task, knot), knot)

    def walk(start: Callable, step: Callable, task: Task) -> tuple[Path, Array]:
        """Follow one sample's path, or those of a batch if `start` and `step` take one."""

        def record(knot: Knot, _: Array) -> tuple[Knot, tuple]:
            new = lax.cond(knot.running.any(), step, lambda _, same: same, task, knot)
            return new, (new.alpha, task.scale * new.codes, knot.running)

        end, (alphas, codes, running) = lax.scan(record, start(task), steps)
        converged = ~end.running & ~end.overflow
        return Path(alphas.T, codes.swapaxes(0, -2), converged), running.sum(axis=0)

    if method.lanes(atoms.n_atoms) == 1:
        return lax.map(functools.partial(walk, start, step), tasks)
    return walk(jax.vmap(start), jax.vmap(step_if_running), tasks)
