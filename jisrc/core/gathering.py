"""Keep only a sample's observed entries, in one of a few widths, where that saves work."""

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import on_cpu


def gather_width(masks: np.ndarray) -> int | None:
    """One, three or four eighths of the features, if that holds each row's observed entries."""
    seen = masks.sum(axis=1, dtype=np.int32).max(initial=0)
    widths = (16 * -(-count * masks.shape[1] // 128) for count in (1, 3, 4))
    return next((width for width in widths if seen <= width), None) if on_cpu() else None


def observed_places(mask: Array, width: int) -> tuple[Array, Array]:
    """The places of at most `width` observed entries, and a mask that is false for the rest."""
    ranks = jnp.cumsum(mask, dtype=jnp.int32)
    goals, places = jnp.where(mask, ranks - 1, width), jnp.arange(len(mask), dtype=jnp.int32)
    found = jnp.zeros(width, jnp.int32).at[goals].set(places, mode="drop")
    return found, jnp.arange(width) < ranks[-1]
