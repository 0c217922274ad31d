"""Clip entries so huge that they would set the scale of a whole matrix."""

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import iterate

# These are rules of thumb. Huge entries are over 2**EMPTY_OCTAVES times as large as all others, and
# are clipped to 2**KEPT_OCTAVES times. At most MOST_GROUPS groups of unlike sizes are clipped.
EMPTY_OCTAVES, KEPT_OCTAVES, MOST_GROUPS = 16, 8, 8


def winsorise_huge(values: Array, alpha: Scalar) -> Array:
    """`values` with those entries clipped that are both huge and sure to be gross errors.

    Under the costs ‖low‖* + alpha ‖sparse‖₁, growing entries end up in the sparse part if their
    pattern has a spectral norm under 1 / alpha. A whole column in a larger unit does not.
    """
    lowest, highest = jnp.finfo(values.dtype).minexp, jnp.finfo(values.dtype).maxexp
    exponents = jnp.frexp(values)[1].clip(lowest, highest) - lowest
    octaves = jnp.arange(highest - lowest + EMPTY_OCTAVES + 1)
    occupied = jnp.zeros(len(octaves), bool).at[exponents].max(values != 0)
    above = jnp.roll(jnp.cumsum(occupied[::-1].astype(jnp.int32))[::-1], -1)
    # An edge is an occupied octave that has a long empty stretch above it, and then more entries.
    edges = occupied & (above > 0) & (above == jnp.roll(above, -EMPTY_OCTAVES))

    def next_edge(edge: Array) -> Array:
        return jnp.max(jnp.where(edges & (octaves < edge), octaves, -1))

    def can_lower(edge: Array) -> Array:
        pattern = ((exponents > next_edge(edge)) & (values != 0)).astype(values.dtype)
        # The power method understates the spectral norm, so the bound has a margin.
        vector = pattern.T @ (pattern @ pattern.sum(axis=0))
        spectral_norm = safe_ratio(norm(pattern @ vector), norm(vector))
        return (next_edge(edge) >= 0) & (alpha * spectral_norm < 0.95)

    top: Array = octaves[-1]
    edge = iterate(next_edge, top, can_lower, np.array(MOST_GROUPS, np.int32))[0]
    bound = jnp.exp2((edge + lowest + KEPT_OCTAVES).astype(values.dtype))
    return values.clip(-bound, bound)
