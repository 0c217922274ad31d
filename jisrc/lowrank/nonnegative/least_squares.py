"""The squared loss, lowered exactly in one component or one factor at a time."""

import functools

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.batching import map_traced
from jisrc.core.compilation import pytree
from jisrc.core.linalg import sweep_rows
from jisrc.core.loops import iterate
from jisrc.lowrank.nonnegative.model import ElasticNet, Factors, Model, Weighted

# All of these are rules of thumb. At most so many rows are coded together. Their Gram matrices may
# have the second count of numbers, and the weighted atoms from which those are formed the third.
CHUNK_ROWS, GRAM_NUMBERS, ATOM_NUMBERS = 256, 2**20, 2**18
# Each half-step of ANLS is solved only so far.
ANLS_TOL, ANLS_STEPS = 1e-3, 8


def coordinate_pass(
    factor: Array, gram: Array, cross: Array, penalty: ElasticNet, signed: bool = False
) -> Array:
    """Minimise ½ ⟨factor, gram @ factor⟩ − ⟨cross, factor⟩ + penalty in each row in turn."""
    gram = gram + penalty.l2 * jnp.eye(len(gram), dtype=gram.dtype)
    cross = (cross.T - penalty.l1).T
    return sweep_rows(factor, gram, cross, lambda row, _: row if signed else jnp.maximum(row, 0))


def nnls(
    data: Weighted, atoms: Array, codes: Array, penalty: ElasticNet, tol: Scalar, max_steps: int
) -> Array:
    """The non-negative `codes` that fit each row best, by coordinate descent from those given.

    Each row has its own Gram matrix if there are weights, and its own test of convergence.
    """

    def solve(gram: Array, cross: Array, codes: Array) -> Array:
        def step(pair: tuple) -> tuple:
            return coordinate_pass(pair[0], gram, cross, penalty), pair[0]

        def moving(pair: tuple) -> Array:
            return jnp.any(jnp.sum((pair[0] - pair[1]) ** 2, 0) > tol**2 * jnp.sum(pair[0] ** 2, 0))

        return iterate(step, (codes, codes + jnp.inf), moving, max_steps)[0][0]

    cross = atoms @ data.weigh(data.values).T
    if data.weights is None:
        return solve(atoms @ atoms.T, cross, codes)

    def solve_chunk(rows: tuple[Array, Array, Array]) -> Array:
        batch = max(1, min(ATOM_NUMBERS // atoms.size, CHUNK_ROWS, codes.shape[1]))
        grams = jax.lax.map(lambda weights: atoms * weights @ atoms.T, rows[0], batch_size=batch)
        return jax.vmap(solve)(grams, *rows[1:])

    size = max(1, min(CHUNK_ROWS, GRAM_NUMBERS // len(atoms) ** 2))
    return map_traced(solve_chunk, (data.weights, cross.T, codes.T), size).T


@pytree
class Hals(Model):
    """Hierarchical alternating least squares (Cichocki and Phan, 2009).

    A hole takes the last fit's value, which bounds the weighted loss from above. So all rows share
    one Gram matrix, and a step costs just one more product than on complete data.
    """

    def advance(self, factors: Factors) -> tuple[Factors, Array]:
        (codes, atoms), (target, weights) = factors, self.data
        constant = jnp.zeros((), codes.dtype)
        if weights is not None:
            residual = target - codes.T @ atoms
            target = target - (residual - self.data.weigh(residual))
            if weights.dtype != bool:
                constant = jnp.sum(weights * (1 - weights) * residual**2)
        gram, cross = atoms @ atoms.T, atoms @ target.T
        codes = coordinate_pass(codes, gram, cross, self.code_penalty(codes, atoms))
        gram, cross = codes @ codes.T, codes @ target
        atoms = coordinate_pass(atoms, gram, cross, self.atom_penalty(codes), self.signed_atoms)
        misfit = jnp.sum(target**2) + jnp.sum(atoms * (gram @ atoms - 2 * cross))
        return Factors(codes, atoms), (misfit + constant) / 2 + self.penalty(codes, atoms)


@pytree
class Semi(Hals):
    """The atoms, and so the data, may have either sign (Ding, Li and Jordan, 2010)."""

    signed_atoms = True


@pytree
class Anls(Model):
    """Alternating non-negative least squares (Kim and Park, 2008), which suits few entries."""

    def step(self, factors: Factors) -> Factors:
        solve = functools.partial(nnls, tol=ANLS_TOL, max_steps=ANLS_STEPS)
        codes = solve(self.data, factors.atoms, factors.codes, self.code_penalty(*factors))
        atoms = solve(self.data.transposed(), codes, factors.atoms, self.atom_penalty(codes))
        return Factors(codes, atoms)
