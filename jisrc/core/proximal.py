"""Proximal maps."""

import jax.numpy as jnp

from jisrc.core.arrays import Array


def soft_threshold(values: Array, threshold: Array) -> Array:
    """The proximal map of `threshold` ‖·‖₁. What it thresholds away is exactly zero."""
    return values - jnp.clip(values, -threshold, threshold)
