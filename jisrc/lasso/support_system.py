"""Solve linear systems in the masked Gram matrix of each sample's support."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.batching import absorbing_vmap, map_traced
from jisrc.core.hardware import hardware
from jisrc.core.linalg import positive_inverse, safe_ratio, safe_sqrt
from jisrc.core.loops import count_up, iterate

REFINEMENTS = 6
# A system counts as solved if the last refinement changes its answer by less than this fraction.
ACCURACY = 1e-3


def solve_on_supports(
    atoms: Array, masks: Array, supports: Array, targets: Array
) -> tuple[Array, Array]:
    """Solve for `targets` of shape (samples, systems, atoms), with zeros off the supports.

    Repeated atoms share their part equally. Also says for which samples the precision resolves the
    matrix. For the others the answers are finite, but damped.
    """
    return absorbing_vmap(_solve_rows)(atoms, (masks, supports, targets))


def _solve_rows(atoms: Array, rows: tuple[Array, Array, Array]) -> tuple[Array, Array]:
    """A few samples at a time, in the least of a few sizes that holds their supports."""
    sizes = [size for size in (32, 128, 512) if 1.5 * size < len(atoms)] + [len(atoms)]
    branches = [jax.vmap(functools.partial(_solve_row, atoms, size)) for size in sizes]

    def solve_chunk(chunk: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        return lax.switch(jnp.sum(chunk[1].sum(axis=1).max() > jnp.array(sizes)), branches, *chunk)

    return map_traced(solve_chunk, rows, 2 if hardware().sequential else 32)


def _solve_row(
    atoms: Array, size: int, mask: Array, support: Array, targets: Array
) -> tuple[Array, Array]:
    used, chosen = lax.top_k(support.astype(jnp.float32), size)
    rows, identity = atoms[chosen] * mask, jnp.eye(size, dtype=atoms.dtype)
    scales = used * safe_ratio(1.0, safe_sqrt(jnp.sum(rows * rows, axis=1)))
    rows *= scales[:, None]
    gram = rows @ rows.T
    mean = _mean_over_copies(rows, gram)
    # This acts only on the unused places and on the differences of copies, which get no target.
    filler = identity - mean
    inverse = _ridge_inverse(gram + filler)
    # One more system, with a target in no special direction, shows whether the matrix is resolved.
    goals = jnp.vstack([scales * targets[:, chosen], _irregular(1, size, atoms.dtype)]) @ mean

    def refine(_: Array, pair: tuple) -> tuple:
        change = (goals - pair[0] @ rows @ rows.T - pair[0] @ filler) @ inverse
        return pair[0] + change, change

    answers, change = count_up(REFINEMENTS, refine, (jnp.zeros_like(goals),) * 2)
    resolved = jnp.abs(change[-1]).max() <= ACCURACY * jnp.abs(answers[-1]).max()
    resolved &= ((scales > 0) == (used > 0)).all()
    return jnp.zeros_like(targets).at[:, chosen].set(scales * answers[:-1]), resolved


def _irregular(count: int, size: int, dtype: jnp.dtype) -> Array:
    """`count` fixed vectors that no structure of the data is likely to be orthogonal to."""
    return jnp.asarray(np.random.default_rng(0).uniform(-1, 1, (count, size)), dtype)


def _mean_over_copies(rows: Array, gram: Array) -> Array:
    """The projection that averages over unit `rows` that are equal or opposite, to rounding."""
    eps, signs = jnp.finfo(rows.dtype).eps, jnp.sign(gram)
    alike = jnp.abs(gram) > 1 - 64 * eps
    # The Gram matrix resolves an angle only to the root of the precision; projections do better.
    for marks in _irregular(3, rows.shape[1], rows.dtype) @ rows.T:
        alike &= jnp.abs(signs * marks - marks[:, None]) <= 16 * eps
    first = jnp.argmax(alike | jnp.eye(len(gram), dtype=bool), axis=1)
    copies, turn = first == first[:, None], signs[jnp.arange(len(gram)), first]
    return copies * turn * turn[:, None] / copies.sum(axis=1, dtype=gram.dtype)


def _ridge_inverse(gram: Array) -> Array:
    """The inverse with the least ridge that keeps it sound. Refinement takes the bias out again."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)

    def invert(state: tuple) -> tuple:
        ridge = 30 * state[0]
        matrix = gram + ridge * identity
        inverse = positive_inverse(matrix)
        return ridge, inverse, jnp.abs(inverse @ matrix - identity).max() < 0.1

    least = jnp.full_like(gram[0, 0], len(gram) ** 0.5 * jnp.finfo(gram.dtype).eps / 15)
    return iterate(invert, (least, gram, jnp.bool_(False)), lambda state: ~state[2], 4)[0][1]
