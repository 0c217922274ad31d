"""Gradient descent on the logs of positive parameters, which keeps the best that it sees."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jisrc.core.arrays import Array
from jisrc.core.loops import select

Parameters = dict[str, Array]


class History(NamedTuple):
    """One row for each time that the loss was measured on all validation samples.

    `parameters` maps each learned name, such as "tau" or "rho", to its values.
    """

    iteration: np.ndarray
    loss: np.ndarray
    parameters: Parameters


def descend(
    start: Parameters,
    gradient: Callable[[Parameters], tuple[Array, Parameters]],
    measure: Callable[[Parameters], Array] | None,
    optimizer: optax.GradientTransformation,
    iterations: int,
    progress: Callable[[int, int], Any] | None,
) -> tuple[Parameters, History]:
    """The best parameters seen, and the history.

    `gradient` gives a loss and its gradient. If that is a minibatch's, `measure` gives the whole
    loss, and is called for every tenth iteration and the last.
    """
    logs = jax.tree.map(np.log, start)
    state, seen = optimizer.init(logs), []
    for iteration in range(iterations + 1):
        values = jax.tree.map(np.exp, jax.device_get(logs))
        loss, slopes = gradient(values)
        if measure is None or iteration % 10 == 0 or iteration == iterations:
            seen.append((iteration, float(loss if measure is None else measure(values)), values))
        logs, state = _update(optimizer, logs, state, loss, slopes)
        if progress:
            progress(iteration, iterations)
    history = History(*jax.tree.map(lambda *leaves: np.stack(leaves), *seen))
    if not np.isfinite(history.loss).any():
        raise ValueError("the validation loss was never finite")
    return seen[np.nanargmin(history.loss)][2], history


@functools.partial(jax.jit, static_argnums=0)
def _update(
    optimizer: optax.GradientTransformation, logs: Parameters, state: Any, loss: Array, slopes: Any
) -> tuple[Parameters, Any]:
    slopes = jax.tree.map(lambda slope, log: slope * jnp.exp(log), slopes, logs)
    changes, new_state = optax.with_extra_args_support(optimizer).update(
        slopes, state, logs, value=loss
    )
    # One minibatch that overflowed must not spoil the parameters.
    new = optax.apply_updates(logs, changes), new_state
    return select(jnp.isfinite(optax.tree.norm(slopes)), new, (logs, state))
