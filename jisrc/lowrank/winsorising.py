"""Clip entries so huge that they would set the scale of a whole matrix."""

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import iterate

# Huge entries are over 2**GAP times as large as all others, and are clipped to 2**REACH times.
GAP, REACH = 16, 8


def without_huge(values: Array, alpha: Array) -> Array:
    """`values` with those entries clipped that are both huge and sure to be gross errors.

    Under the costs ‖low‖* + alpha ‖sparse‖₁, growing entries end up in the sparse part if their
    pattern has a spectral norm under 1 / alpha. A whole column in a larger unit does not.
    """
    lowest, highest = jnp.finfo(values.dtype).minexp, jnp.finfo(values.dtype).maxexp
    powers = jnp.frexp(values)[1].clip(lowest, highest) - lowest
    places = jnp.arange(highest - lowest + GAP + 1)
    taken = jnp.zeros(len(places), bool).at[powers].max(values != 0)
    above = jnp.cumsum(taken[::-1].astype(jnp.int32))[::-1]
    edges = taken & (jnp.roll(above, -1) > 0) & (jnp.roll(above, -1) == jnp.roll(above, -GAP - 1))

    def next_edge(edge: Array) -> Array:
        return jnp.max(jnp.where(edges & (places < edge), places, -1))

    def only_errors_above(edge: Array) -> Array:
        pattern = ((powers > edge) & (values != 0)).astype(values.dtype)
        vector = pattern.T @ (pattern @ pattern.sum(axis=0))
        return alpha * safe_ratio(norm(pattern @ vector), norm(vector)) < 0.95

    def can_lower(edge: Array) -> Array:
        return (next_edge(edge) >= 0) & only_errors_above(next_edge(edge))

    edge = iterate(next_edge, places[-1], can_lower, np.int32(8))[0]
    bound = jnp.exp2((edge + lowest + REACH).astype(values.dtype))
    return values.clip(-bound, bound)
