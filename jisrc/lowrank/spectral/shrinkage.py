"""Change a matrix's singular values without a full SVD.

A method keeps a basis on the matrix's shorter side. Each time that the matrix moves, the basis
follows it by one step of subspace iteration.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.linalg import safe_ratio, safe_sqrt
from jisrc.core.loops import repeat
from jisrc.core.proximal import soft_threshold

# A rule maps the singular values, largest first, to their new sizes.
Rule = Callable[[Array], Array]
# A random basis gets this many steps of subspace iteration before it is used: a rule of thumb.
WARM_UP_STEPS = 4


class Shrunk(NamedTuple):
    """A matrix after a rule was applied to it. `values` are its singular values before that."""

    matrix: Array
    basis: Array
    values: Array
    rank: Array


def shrink(matrix: Array, basis: Array, rule: Rule, centred: bool = False) -> Shrunk:
    """Apply `rule` to the singular values that `basis` follows, and drop the others.

    If `centred`, the column means are set aside first, and so are not shrunk.
    """
    if centred:
        found = shrink(matrix - (means := matrix.mean(axis=0)), basis, rule)
        return found._replace(matrix=found.matrix + means)
    if len(matrix) > matrix.shape[1]:
        found = shrink(matrix.T, basis, rule)
        return found._replace(matrix=found.matrix.T)
    square = basis.shape[1] == len(basis)
    if not square:
        basis = jnp.linalg.qr(matrix @ (basis.T @ matrix).T)[0]
    projected = matrix if square else basis.T @ matrix
    eigenvalues, rotation = jnp.linalg.eigh(projected @ projected.T)
    values, rotation = safe_sqrt(eigenvalues[::-1]), rotation[:, ::-1]
    basis, gains = rotation if square else basis @ rotation, safe_ratio(rule(values), values)
    rank = jnp.count_nonzero(gains).astype(jnp.int32)
    return Shrunk(basis * gains @ rotation.T @ projected, basis, values, rank)


def warm_up(matrix: Array, basis: Array) -> Shrunk:
    """The zero matrix, with the leading singular values of `matrix` and a basis for them."""

    def step(found: Shrunk, _: Array) -> Shrunk:
        return shrink(matrix, found.basis, jnp.zeros_like)._replace(matrix=found.matrix)

    start = Shrunk(jnp.zeros_like(matrix), basis, basis[0], jnp.int32(0))
    return repeat(step, start, jnp.zeros(1 if basis.shape[1] == len(basis) else WARM_UP_STEPS))


def keep_largest(count: int, threshold: Scalar) -> Rule:
    """The rule that keeps `count` values, each lowered by `threshold`."""
    return lambda values: soft_threshold(values, threshold) * (jnp.arange(len(values)) < count)
