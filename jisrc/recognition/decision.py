"""What a code says about each class."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, namespace
from jisrc.core.compilation import compiled
from jisrc.core.linalg import row_norms
from jisrc.core.observed import Observed
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.recognition.classes import Classes


class Limits(NamedTuple):
    """When a coder stops; as for `solve`."""

    tol: float = DEFAULT_TOL
    max_steps: int | None = None


class Coded(NamedTuple):
    """What any coder gives for a batch."""

    codes: np.ndarray  # (samples, atoms)
    gap: np.ndarray
    residuals: Callable[[], np.ndarray]  # of each class, as a share of the sample's norm
    strangeness: Array = None  # see `metric.Products`


def by_residual(coded: Coded, classes: Classes) -> np.ndarray:
    """The paper's rule: the class that rebuilds the sample best."""
    return -coded.residuals()


def by_sum(coded: Coded, classes: Classes) -> np.ndarray:
    """The class with the largest sum of codes."""
    return with_priors(classes.totals(coded.codes), classes.sizes)


def by_ratio(coded: Coded, classes: Classes) -> np.ndarray:
    """CRC's rule (Zhang, Yang and Feng, 2011): the least residual for the size of its codes."""
    sizes = np.sqrt(classes.totals(coded.codes**2))
    return sizes / np.maximum(sizes + coded.residuals(), 1e-300)


# Each gives a score for each sample and class. The highest wins.
RULES = {"residual": by_residual, "sum": by_sum, "ratio": by_ratio}


def with_priors(sums: Array, sizes: Array) -> Array:
    """What the classes' sums of codes leave of 1 is shared out by the classes' `sizes`."""
    return sums + (1 - sums.sum(axis=-1, keepdims=True)).clip(min=0) * sizes / sizes.sum()


@compiled
def class_evidence(
    atoms: Array, blocks: Array, ends: Array, samples: Observed, codes: Array
) -> tuple[Array, Array]:
    """Each class's residual ‖mask ⊙ (sample − its part of the fit)‖, and its part of ‖codes‖₁.

    `blocks` and `ends` come from `Classes.blocks`. Both results have shape (samples, classes).
    """
    # Gathering inside the loop would double its time.
    parts = jnp.where(blocks >= 0, codes[:, blocks], 0).swapaxes(0, 1)
    masses = jnp.abs(parts).sum(axis=-1)

    def add_block(carry: tuple[Array, Array], block: tuple) -> tuple:
        part, members, own_mass, carries_on = block
        fit, mass = (jnp.where(carries_on, so_far, 0) for so_far in carry)
        fit, mass = fit + part @ members, mass + own_mass
        return (fit, mass), (row_norms(samples.restrict(samples.values - fit)), mass)

    each = parts, atoms[blocks], masses
    if len(blocks) == len(ends):
        # Each class is one block, so no fit needs to be kept.
        return lax.map(lambda block: add_block((0, 0), (*block, False))[1][0], each).T, masses.T
    carries_on = jnp.ones(len(blocks), bool).at[ends + 1].set(False, mode="drop")
    start = jnp.zeros(samples.values.shape, codes.dtype), jnp.zeros(len(codes), codes.dtype)
    running: tuple = lax.scan(add_block, start, (*each, carries_on))[1]
    return running[0][ends].T, running[1][ends].T


def concentration_index(masses: Array) -> Array:
    """The sparsity concentration index of Wright et al. (2009), from each class's part of ‖codes‖₁.

    It is 1 when one class has all of the code, and 0 when all have the same or the code is zero.
    """
    xp, classes, total = namespace(masses), masses.shape[-1], masses.sum(axis=-1)
    share = masses.max(axis=-1) / xp.where(total > 0, total, 1)
    return share if classes == 1 else xp.clip((classes * share - 1) / (classes - 1), 0, 1)
