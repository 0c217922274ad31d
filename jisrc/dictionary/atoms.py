"""Where atoms come from: at the start, and in place of those that turn out to be of no use."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, namespace
from jisrc.core.linalg import row_norms
from jisrc.core.observed import Observed


def unit_rows(rows: Array) -> Array:
    xp = namespace(rows)
    norms = xp.linalg.norm(rows, axis=1, keepdims=True)
    return rows / xp.where(norms > 0, norms, 1)


def first_atoms(
    rows: Observed, count: int, generator: np.random.Generator, positive: bool = False
) -> np.ndarray:
    """Random rows with the columns' means in their holes, stirred so that no two are equal."""
    some = rows.take(np.resize(generator.permutation(len(rows.mask)), count))
    atoms = unit_rows(some.fill(some.column_means()) / some.typical_size())
    atoms = atoms + 0.01 * unit_rows(generator.normal(size=atoms.shape))
    return unit_rows(np.abs(atoms) if positive else atoms)


def renew(
    atoms: Array, usage: Array, residuals: Array, positive: Array = False
) -> tuple[Array, Array]:
    """Put the largest `residuals` in place of atoms that are barely used or repeat a better one.

    `usage` is each atom's sum of squared codes. Also says which atoms are new.
    """
    order = jnp.argsort(jnp.argsort(usage))
    repeats = ((jnp.abs(atoms @ atoms.T) > 0.99) & (order[:, None] < order)).any(axis=1)
    idle = repeats | (usage <= 0.03 * jnp.median(usage))
    sizes, worst = lax.top_k(row_norms(residuals), min(len(atoms), len(residuals)))
    turn = jnp.cumsum(idle) - 1
    fresh = residuals[worst[turn]]
    fresh = unit_rows(jnp.where(positive, jnp.maximum(fresh, 0), fresh))
    idle &= (turn < len(worst)) & (sizes[turn] > 1e-3) & fresh.any(axis=1)
    return jnp.where(idle[:, None], fresh, atoms), idle
