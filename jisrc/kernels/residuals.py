"""How well each stratum's part of a code rebuilds the sample by itself."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.batching import map_samples
from jisrc.core.compilation import compiled
from jisrc.core.linalg import row_norms
from jisrc.core.observed import Observed
from jisrc.kernels.strata import Strata
from jisrc.lasso.dictionary import Dictionary


def stratum_residuals(
    dictionary: Dictionary, strata: Strata, samples: Observed, codes: Array
) -> tuple[Array, Array]:
    """`block_residuals` for any number of samples."""
    atoms = dictionary.on_device(codes.dtype, samples, codes)
    function = functools.partial(block_residuals, atoms, strata.blocks())
    return map_samples(function, (samples, codes), max(atoms.shape), codes.dtype)


@compiled
def block_residuals(
    atoms: jax.Array, layout: tuple[jax.Array, jax.Array], batch: tuple[Observed, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Each stratum's residual ‖mask ⊙ (sample − its part of the fit)‖, and its part of ‖codes‖₁.

    `layout` is `Strata.blocks()`. Both results have shape (n_samples, n_strata).
    """
    (blocks, ends), (samples, codes) = layout, batch
    # Gathering inside the loop would double its time.
    parts = jnp.where(blocks >= 0, codes[:, blocks], 0).swapaxes(0, 1)
    masses = jnp.abs(parts).sum(axis=-1)

    def add_block(carry: tuple, block: tuple) -> tuple:
        part, members, own_mass, carries_on = block
        fit, mass = (jnp.where(carries_on, so_far, 0) for so_far in carry)
        fit, mass = fit + part @ members, mass + own_mass
        return (fit, mass), (row_norms(samples.restrict(samples.values - fit)), mass)

    each = parts, atoms[blocks], masses
    if len(blocks) == len(ends):
        # Each stratum is one block, so no fit needs to be kept.
        return lax.map(lambda block: add_block((0, 0), (*block, False))[1][0], each).T, masses.T
    carries_on = jnp.ones(len(blocks), bool).at[ends + 1].set(False, mode="drop")
    start = jnp.zeros(samples.values.shape, codes.dtype), jnp.zeros(len(codes), codes.dtype)
    running: tuple = lax.scan(add_block, start, (*each, carries_on))[1]
    return running[0][ends].T, running[1][ends].T
