"""The Lasso's minimisers for all penalties at once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, check_count, check_number, is_traced
from jisrc.core.batching import map_samples
from jisrc.core.compilation import as_floats, compiled
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import Dictionary
from jisrc.recovery.convex import homotopy_limits
from jisrc.recovery.homotopy import Homotopy, Knot
from jisrc.recovery.method import Atoms, Task, read
from jisrc.recovery.penalties import Penalty, read_penalty


class Path(NamedTuple):
    """The Lasso's minimiser is linear between these knots. A short path repeats its last one.

    Attributes:
        alphas: (samples, knots), falling.
        codes: (samples, knots, atoms).
        converged: Whether the path reached its end within the steps.
    """

    alphas: Array
    codes: Array
    converged: Array


@default_settings()
def lasso_path(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = 0.0,
    weights: Any = None,
    positive: bool = False,
    max_steps: int | None = None,
) -> Path:
    """Every minimiser of the `lasso`, from the zero code down to `alpha`.

    `max_steps` sets the memory, and is by default three times the smaller side of `atoms`.
    """
    dictionary, observed = read(atoms, samples, mask)
    count, most = len(dictionary.atoms), min(dictionary.atoms.shape)
    max_steps = 3 * most + 1 if max_steps is None else max_steps
    check_count("max_steps", max_steps)
    check_number("alpha", alpha, or_zero=True)
    rest = read_penalty(count, None, weights, positive)
    penalty = Penalty(alpha * 1.0, rest.weights, None, positive)
    method = Homotopy(penalty, *homotopy_limits(dictionary, observed, 0.0, max_steps), slots=most)
    steps = np.zeros(max_steps, bool)
    if is_traced(dictionary, observed, method):
        inputs = refuse_derivative("lasso_path has no derivative.", (method, dictionary, observed))
        return jax.jit(_follow)(*inputs, steps)
    return _follow(method, dictionary, observed, steps)


def _follow(method: Homotopy, dictionary: Dictionary, observed: Observed, steps: Array) -> Path:
    """The arguments are all concrete, or all traced."""
    dtype: Any = np.dtype(float)
    if traced := is_traced(observed):
        dtype = jnp.result_type(dictionary.atoms.dtype, observed.values.dtype)
        observed = as_floats(observed, dtype)
    trace = functools.partial(_trace, method, method.share(dictionary, observed, dtype), steps)
    numbers = len(steps) * len(dictionary.atoms)
    alphas, codes, taken, converged = map_samples(trace, observed, numbers, dtype)
    knots = None if traced else max(taken.max(initial=0), 1)
    return Path(alphas[..., :knots], codes[..., :knots, :], converged)


@compiled
def _trace(method: Homotopy, atoms: Atoms, steps: Array, samples: Observed) -> tuple:
    method = as_floats(method, samples.values.dtype)
    tasks = jax.vmap(method.pose, (None, 0))(atoms, samples)

    def advance(task: Task, knot: Knot) -> Knot:
        return select(knot.going, method.step(atoms, task, knot), knot)

    def walk(advance: Callable, task: Task, start: Knot) -> tuple:
        """For one sample, or for a batch if `advance` takes one."""

        def step(knot: Knot, _: Array) -> tuple[Knot, tuple]:
            new = lax.cond(knot.going.any(), advance, lambda _, same: same, task, knot)
            return new, (new.level, task.scale * new.codes, knot.going)

        end, (alphas, codes, going) = lax.scan(step, start, steps)
        return alphas.T, codes.swapaxes(0, -2), going.sum(axis=0), ~end.going & ~end.crowded

    if method.lanes(len(atoms.rows)) == 1:
        one = functools.partial(method.step, atoms)
        return lax.map(lambda task: walk(one, task, method.start(atoms, task)), tasks)
    return walk(jax.vmap(advance), tasks, jax.vmap(method.start, (None, 0))(atoms, tasks))
