"""Initialise the atoms, and replace those that turn out to be of no use."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, namespace
from jisrc.core.linalg import row_norms
from jisrc.core.observed import Observed

Rows = TypeVar("Rows", np.ndarray, jax.Array, Array)

# The constants here are rules of thumb.
# Each first atom gets random noise of this norm, so that no two are equal.
JITTER = 0.01
# An atom is replaced if its cosine with a more used one is over MAX_COSINE, or its usage is at most
# MIN_USAGE times the median. A residual whose norm is under MIN_RESIDUAL makes no new atom.
MAX_COSINE, MIN_USAGE, MIN_RESIDUAL = 0.99, 0.03, 1e-3


def unit_rows(rows: Rows) -> Rows:
    """Each row divided by its norm. A zero row stays."""
    xp = namespace(rows)
    norms = xp.linalg.norm(rows, axis=1, keepdims=True)
    return rows / xp.where(norms > 0, norms, 1)


def first_atoms(
    rows: Observed, count: int, generator: np.random.Generator, positive: bool = False
) -> np.ndarray:
    """Random rows at unit norm, with the columns' means in their holes and a little noise."""
    some = rows.take(np.resize(generator.permutation(len(rows.mask)), count))
    atoms = unit_rows(some.fill(some.column_means()) / some.typical_size())
    atoms = atoms + JITTER * unit_rows(generator.normal(size=atoms.shape))
    return unit_rows(np.abs(atoms) if positive else atoms)


def replace_unused(
    atoms: Array, usage: Array, residuals: Array, positive: Array | bool = False
) -> tuple[Array, Array]:
    """Put the largest `residuals` in place of atoms that are barely used or repeat a better one.

    `usage` is each atom's sum of squared codes. Also returns which atoms are new.
    """
    order = jnp.argsort(jnp.argsort(usage))
    repeats = ((jnp.abs(atoms @ atoms.T) > MAX_COSINE) & (order[:, None] < order)).any(axis=1)
    unused = repeats | (usage <= MIN_USAGE * jnp.median(usage))
    sizes, worst = lax.top_k(row_norms(residuals), min(len(atoms), len(residuals)))
    rank = jnp.cumsum(unused) - 1
    fresh = residuals[worst[rank]]
    fresh = unit_rows(jnp.where(positive, jnp.maximum(fresh, 0), fresh))
    unused &= (rank < len(worst)) & (sizes[rank] > MIN_RESIDUAL) & fresh.any(axis=1)
    return jnp.where(unused[:, None], fresh, atoms), unused
