"""The derivative of the optimal codes, from the optimality condition and not from the steps.

On its support S an optimal code has atoms_S @ residual = penalty × sign(code_S). While S stays the
same, differentiating that gives one linear system in the masked Gram matrix of S. Under a robust
loss the residual is clipped, and only the entries that it leaves as they are count in that matrix.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.coding.lasso import Robust
from jisrc.core.arrays import Array
from jisrc.core.batching import absorbing_vmap, map_traced
from jisrc.core.compilation import compiled, on_cpu
from jisrc.core.linalg import positive_inverse, safe_ratio, safe_sqrt
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed

REFINEMENTS = 6


@jax.custom_jvp
def as_optimum(
    codes: Array, atoms: Array, samples: Observed, penalty: Array, robust: Robust | None
) -> Array:
    """A batch of `codes` unchanged, with the derivative that the optimum has in the others."""
    return codes


@as_optimum.defjvp
def _as_optimum_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    codes, (_, of_atoms, of_samples, of_penalty, of_robust) = as_optimum(*primals), tangents
    changes = of_atoms, of_samples.values, of_penalty, of_robust
    return codes, _tangent(codes, *primals[1:3], primals[4], changes)


@compiled
def _tangent(
    codes: Array, atoms: Array, samples: Observed, robust: Robust | None, changes: tuple
) -> Array:
    of_atoms, of_values, of_penalty, of_robust = changes
    support, residuals = codes != 0, samples.restrict(samples.values - codes @ atoms)
    moves = of_values - codes @ of_atoms
    if robust is None:
        moves = samples.restrict(moves)
    else:
        corner = (robust.slope * robust.curvature)[:, None]
        samples = samples._replace(mask=_inliers(samples, residuals, corner, support))
        beyond = (of_robust.slope * robust.curvature)[:, None] * jnp.sign(residuals)
        moves = jnp.where(samples.mask, moves, beyond)
        residuals, of_penalty = jnp.clip(residuals, -corner, corner), of_penalty * robust.curvature
    pull = residuals @ of_atoms.T + moves @ atoms.T - of_penalty[:, None] * jnp.sign(codes)

    def masked_gram(vectors: Array) -> Array:
        return support * (samples.restrict((support * vectors) @ atoms) @ atoms.T)

    def solve(_: object, targets: Array) -> Array:
        return absorbing_vmap(_solve_on_supports)(atoms, (samples.mask, support, targets))

    return support * lax.custom_linear_solve(masked_gram, support * pull, solve, symmetric=True)


def _inliers(samples: Observed, residuals: Array, corner: Array, support: Array) -> Array:
    """The entries short of the loss's corner. The absolute loss fits one exactly for each atom."""
    sizes = jnp.where(samples.mask, jnp.abs(residuals), jnp.inf)
    last = jnp.maximum(support.sum(axis=1, keepdims=True) - 1, 0)
    exact = jnp.take_along_axis(jnp.sort(sizes), last, axis=1, mode="clip")
    return samples.mask & (sizes <= jnp.where(corner > 0, corner, exact))


def _solve_on_supports(atoms: Array, rows: tuple[Array, Array, Array]) -> Array:
    """A few samples at a time, in the least of a few sizes that holds their supports."""
    sizes = [size for size in (32, 128, 512) if 1.5 * size < len(atoms)] + [len(atoms)]
    branches = [jax.vmap(functools.partial(_solve_on_support, atoms, size)) for size in sizes]

    def solve_chunk(chunk: tuple[Array, Array, Array]) -> Array:
        return lax.switch(jnp.sum(chunk[1].sum(axis=1).max() > jnp.array(sizes)), branches, *chunk)

    return map_traced(solve_chunk, rows, 2 if on_cpu() else 32)


def _solve_on_support(atoms: Array, size: int, mask: Array, support: Array, target: Array) -> Array:
    used, chosen = lax.top_k(support.astype(jnp.float32), size)
    rows = atoms[chosen] * mask
    gram = rows @ rows.T
    scales = used * safe_ratio(1.0, safe_sqrt(jnp.diagonal(gram)))
    gram, goal = gram * scales * scales[:, None], scales * target[chosen]

    # Repeated atoms make the matrix singular. A ridge keeps the answer finite, and refinement
    # takes its bias out again wherever the precision can resolve the matrix.
    def invert(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        ridge = 30 * state[0]
        matrix = gram + jnp.diag(jnp.where(used > 0, ridge, 1))
        inverse = positive_inverse(matrix)
        return ridge, inverse, jnp.abs(inverse @ matrix - jnp.eye(size)).max() < 0.1

    start = (
        jnp.full_like(goal[0], size**0.5 * jnp.finfo(gram.dtype).eps / 15),
        gram,
        jnp.bool_(False),
    )
    (_, inverse, _), _ = iterate(invert, start, lambda state: ~state[2], 4)
    answer = lax.fori_loop(0, REFINEMENTS, lambda _, x: x + inverse @ (goal - gram @ x), 0 * goal)
    return jnp.zeros_like(target).at[chosen].set(scales * answer)
