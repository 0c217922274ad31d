"""The absolute and Huber losses, for entries that are grossly wrong at unknown places.

Divided by 2τ, as in `problem`, both make an observed entry with the residual r cost

    the most that θ r − curvature θ² / 2 reaches for |θ| ≤ slope,

so that any such θ with ‖atoms @ θ‖∞ ≤ penalty proves a minimum of at least
θ·sample − curvature ‖θ‖² / 2.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from jisrc.core.arrays import Array, namespace
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.lasso.problem import Estimate, Problem, Robust, relative_gap

# Each loss with its τ for rows of unit norm.
DEFAULT_TAUS = {"squared": 1e3, "huber": 1e3, "absolute": 1.0}


def check_loss(loss: Any, delta: Any) -> None:
    """Raise unless `loss` is known, and has a use for a `delta` that is given."""
    if not isinstance(loss, str) or loss not in DEFAULT_TAUS:
        raise ValueError(f"loss must be one of {', '.join(DEFAULT_TAUS)}, got {loss!r}")
    if delta is not None and loss != "huber":
        raise ValueError(f"delta belongs to the loss 'huber', but loss is {loss!r}")


def default_delta(features: int) -> float:
    """A tenth of a typical entry in a row of unit norm."""
    return 0.1 / features**0.5


def robust_loss(loss: str, delta: Array) -> Robust | None:
    """The shape of `loss` for samples with the given `delta`, or None for the squared loss."""
    ones = namespace(delta).ones_like(delta)
    return {"huber": Robust(delta, ones), "absolute": Robust(ones / 2, 0 * ones)}.get(loss)


def gradient(loss: Robust, residual: Array) -> Array:
    """The derivative of each entry's cost, which is the θ at which that cost is reached."""
    inner = jnp.abs(residual) < loss.slope * loss.curvature
    return jnp.where(inner, safe_ratio(residual, loss.curvature), loss.slope * jnp.sign(residual))


def cost(loss: Robust, residual: Array) -> Array:
    """Each entry's part of the objective."""
    best = gradient(loss, residual)
    return best * (residual - loss.curvature * best / 2)


def certifier(columns: Array, problem: Problem) -> Callable[[Array, Array], Estimate]:
    """A function that bounds how far codes are above the minimum, from any θ, feasible or not.

    `columns` is the atoms transposed, with zeros at the hidden entries.
    """
    loss, penalty, values = problem.robust, problem.penalty, problem.sample.values
    assert loss is not None
    spacing = jnp.maximum(problem.rounding, jnp.finfo(columns.dtype).eps)
    rounding = spacing / 2 * jnp.abs(columns).max(axis=1)
    # The zero code's own θ, scaled to be feasible, gives a positive floor.
    feasible = safe_ratio(
        penalty, row_norms(gradient(loss, values)) * row_norms(columns.T).max(), 1
    )
    floor = jnp.where(values.any(), jnp.minimum(feasible, 1) * cost(loss, values).sum(), jnp.inf)

    def certify(codes: Array, theta: Array) -> Estimate:
        residual, theta = values - columns @ codes, jnp.clip(theta, -loss.slope, loss.slope)
        correlations, total = theta @ columns, jnp.abs(codes).sum()
        scale = penalty / jnp.maximum(jnp.abs(correlations).max(), penalty)
        # Unlike a square, these losses feel the rounding of a small residual in the first order.
        residuals = residual + jnp.array([[1], [-1]]) * total * rounding
        best = gradient(loss, residuals)
        apart = (best - scale * theta) * (residuals - loss.curvature * (best + scale * theta) / 2)
        excess = apart.max(axis=0).sum()
        excess += (penalty * jnp.abs(codes) - scale * correlations * codes).sum()
        objective = cost(loss, residual).sum() + penalty * total
        return relative_gap(codes, objective, jnp.maximum(excess, 0), floor)

    return certify
