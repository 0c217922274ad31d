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
Gradient = Callable[[Parameters], tuple[Array, Parameters]]
# A line search may change a parameter by at most this factor, as a huge τ takes long to solve.
REACH = 1e3


class History(NamedTuple):
    """The course of a gradient descent, with a row for each time that the whole loss was measured.

    Attributes
    ----------
    iteration : array of shape (n_measurements,)
        How many updates had been made.
    loss : array of shape (n_measurements,)
        The loss on all validation samples.
    parameters : dict of arrays of shape (n_measurements, ...)
        The values of each learned parameter, under a name such as "tau" or "rho".
    """

    iteration: np.ndarray
    loss: np.ndarray
    parameters: Parameters


def descend(
    start: Parameters,
    gradient: Gradient,
    measure: Callable[[Parameters], Array] | None,
    optimizer: optax.GradientTransformation,
    iterations: int,
    progress: Callable[[int, int], Any] | None,
    nearby: Gradient | None = None,
) -> tuple[Parameters, History]:
    """The best parameters seen, and the history.

    `gradient` gives a loss and its gradient. If that is a minibatch's, `measure` gives the whole
    loss, and is called for every tenth iteration and the last. An optimizer that tries other points
    within an iteration, as a line search does, gets them from `nearby`, or else from `gradient`.
    """
    logs = jax.tree.map(np.log, start)
    state, seen = optimizer.init(jax.tree.map(jnp.asarray, logs)), []
    for iteration in range(iterations + 1):
        values = jax.tree.map(np.exp, jax.device_get(logs))
        loss, gradients = gradient(values)
        if measure is None or iteration % 10 == 0 or iteration == iterations:
            seen.append((iteration, float(loss if measure is None else measure(values)), values))
        if iteration < iterations:
            logs, state = _step(optimizer, logs, state, loss, gradients, nearby or gradient)
        if progress:
            progress(iteration, iterations)
    history = History(*jax.tree.map(lambda *leaves: np.stack(leaves), *seen))
    if not np.isfinite(history.loss).any():
        raise ValueError("the validation loss was never finite")
    return seen[np.nanargmin(history.loss)][2], history


class _AsksForTheLoss(Exception):
    """The optimizer calls the loss, which runs on the host and cannot be compiled into its step."""


def _refuse(*_: Any, **__: Any) -> None:
    raise _AsksForTheLoss


def _step(
    optimizer: optax.GradientTransformation,
    logs: Parameters,
    state: Any,
    loss: Array,
    gradients: Parameters,
    nearby: Gradient,
) -> tuple[Parameters, Any]:
    """One update: compiled if it can be, else with the optimizer's loops run by Python."""
    try:
        return _compiled_update(optimizer, logs, state, loss, gradients)
    except _AsksForTheLoss:
        logs, loss, gradients = jax.tree.map(jnp.asarray, (logs, loss, gradients))
        with jax.disable_jit():
            return _update(optimizer, logs, state, loss, gradients, _loss_of_logs(nearby, logs))


def _update(
    optimizer: optax.GradientTransformation,
    logs: Parameters,
    state: Any,
    loss: Array,
    gradients: Parameters,
    value_fn: Callable = _refuse,
) -> tuple[Parameters, Any]:
    gradients = jax.tree.map(lambda each, log: each * jnp.exp(log), gradients, logs)

    update = functools.partial(
        optax.with_extra_args_support(optimizer).update, gradients, state, logs
    )
    try:
        changes, new_state = update(value=loss, grad=gradients, value_fn=value_fn)
    except (TypeError, ValueError) as error:
        if "obj_fn" in str(error):
            raise ValueError(
                "this optimizer needs the loss's second derivative, which learning does not compute"
            ) from error
        if "unexpected keyword argument" not in str(error):
            raise
        # SAM takes this argument and no other, while the line searches refuse it.
        changes, new_state = update(grad_fn=lambda point, _: jax.grad(value_fn)(point))
    # One minibatch that overflowed must not spoil the parameters.
    new = optax.apply_updates(logs, changes), new_state
    return select(jnp.isfinite(optax.tree.norm(gradients)), new, (logs, state))


_compiled_update = jax.jit(_update, static_argnums=0)


def _loss_of_logs(gradient: Gradient, origin: Parameters) -> Callable[[Parameters], Array]:
    """The loss as a function of concrete logs, which JAX can differentiate once."""

    def evaluate(logs: Parameters) -> tuple[Array, Parameters]:
        logs = jax.tree.map(lambda log: np.asarray(log, float), logs)
        if not all(np.abs(logs[name] - origin[name]).max() <= np.log(REACH) for name in logs):
            return jnp.asarray(np.inf, float), jax.tree.map(np.zeros_like, logs)
        values = jax.tree.map(np.exp, logs)
        with jax.core.eval_context(), jax.disable_jit(False):
            loss, gradients = gradient(values)
        return jnp.asarray(loss, float), jax.tree.map(np.multiply, gradients, values)

    @jax.custom_jvp
    def value_fn(logs: Parameters) -> Array:
        return evaluate(logs)[0]

    @value_fn.defjvp
    def value_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        loss, gradients = evaluate(*primals)
        return loss, optax.tree.vdot(gradients, tangents[0])

    return lambda logs: value_fn(logs)
