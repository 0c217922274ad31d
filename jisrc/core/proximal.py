"""Proximal maps."""

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.linalg import norm, safe_ratio


def soft_threshold(values: Array, threshold: Scalar) -> Array:
    """The proximal map of `threshold` ‖·‖₁. What it thresholds away is exactly zero."""
    return values - jnp.clip(values, -threshold, threshold)


def shrink_norms(values: Array, norms: Array, threshold: Scalar) -> Array:
    """Soft-threshold the `norms` of the groups of `values`, and keep their directions."""
    return values * safe_ratio(soft_threshold(norms, threshold), norms)


def group_totals(values: Array, groups: Array) -> Array:
    """For each entry of a vector, the sum over its group. Groups are numbers from 0."""
    return jnp.zeros_like(values).at[groups].add(values)[groups]


def half_threshold(values: Array, threshold: Scalar) -> Array:
    """The proximal map of Σ √|·|, with the weight at which it is zero up to `threshold`."""
    sizes = jnp.abs(values)
    angle = jnp.arccos(jnp.minimum(safe_ratio(threshold, sizes), 1) ** 1.5 / 2**0.5)
    shrunk = 2 / 3 * values * (1 + jnp.cos(2 / 3 * (jnp.pi - angle)))
    return jnp.where(sizes >= threshold, shrunk, 0)


def into_ball(values: Array, radius: Scalar = 1.0) -> Array:
    """The nearest array whose norm is at most `radius`."""
    return values * jnp.minimum(safe_ratio(radius, norm(values), 1), 1)
