"""Keep only a sample's observed entries, in one of a few widths, where that saves work."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.hardware import hardware

EIGHTHS = 1, 3, 4


def gather_width(masks: Array, eighths: Sequence[int] = EIGHTHS) -> int | None:
    """The fewest `eighths` of the features that hold each row's observed entries, if any do."""
    seen = masks.sum(axis=1, dtype=np.int32).max(initial=0)
    widths = (16 * -(-count * masks.shape[1] // 128) for count in eighths)
    return (
        next((width for width in widths if seen <= width), None) if hardware().sequential else None
    )


def observed_places(mask: Array, width: int) -> tuple[Array, Array]:
    """The places of at most `width` observed entries, and a mask that is false for the rest."""
    ranks = jnp.cumsum(mask, dtype=jnp.int32)
    goals, places = jnp.where(mask, ranks - 1, width), jnp.arange(len(mask), dtype=jnp.int32)
    found = jnp.zeros(width, jnp.int32).at[goals].set(places, mode="drop")
    return found, jnp.arange(width) < ranks[-1]
