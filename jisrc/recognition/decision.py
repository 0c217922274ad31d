"""What a code says about each class."""

import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array, namespace
from jisrc.core.compilation import compiled
from jisrc.core.linalg import row_norms
from jisrc.core.observed import Observed


@compiled
def class_evidence(
    atoms: Array, blocks: Array, ends: Array, samples: Observed, codes: Array
) -> tuple[Array, Array]:
    """Each class's residual ‖mask ⊙ (sample − its part of the fit)‖, and its part of ‖codes‖₁.

    `blocks` and `ends` come from `Classes.blocks`. Both results have shape (samples, classes).
    """

    def add_block(carry: tuple[Array, Array], block: tuple[Array, Array]) -> tuple:
        (fit, mass), (members, carries_on) = carry, block
        part = jnp.where(members >= 0, codes[:, members], 0)
        fit = jnp.where(carries_on, fit, 0) + part @ atoms[members]
        mass = jnp.where(carries_on, mass, 0) + jnp.abs(part).sum(axis=1)
        return (fit, mass), (row_norms(samples.restrict(samples.values - fit)), mass)

    carries_on = jnp.ones(len(blocks), bool).at[ends + 1].set(False, mode="drop")
    start = jnp.zeros(samples.values.shape, codes.dtype), jnp.zeros(len(codes), codes.dtype)
    running: tuple = lax.scan(add_block, start, (blocks, carries_on))[1]
    return running[0][ends].T, running[1][ends].T


def concentration_index(masses: Array) -> Array:
    """The sparsity concentration index of Wright et al. (2009), from each class's part of ‖codes‖₁.

    It is 1 when one class has all of the code, and 0 when all have the same or the code is zero.
    """
    xp, classes, total = namespace(masses), masses.shape[-1], masses.sum(axis=-1)
    share = masses.max(axis=-1) / xp.where(total > 0, total, 1)
    return share if classes == 1 else xp.clip((classes * share - 1) / (classes - 1), 0, 1)
