"""The squared loss, lowered exactly in one component or one factor at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.batching import map_traced
from jisrc.core.compilation import pytree
from jisrc.core.linalg import sweep_rows
from jisrc.core.loops import iterate
from jisrc.lowrank.nonnegative.model import Elastic, Factors, Model, Shrinkage, Weighted


def clipped(row: Array, _: Array) -> Array:
    return jnp.maximum(row, 0)


def sweep(
    factor: Array, gram: Array, cross: Array, penalty: Elastic, prox: Callable = clipped
) -> Array:
    gram = gram + penalty.l2 * jnp.eye(len(gram), dtype=gram.dtype)
    return sweep_rows(factor, gram, (cross.T - penalty.l1).T, prox)


def least_squares(
    data: Weighted, atoms: Array, codes: Array, penalty: Elastic, tol: Any, max_steps: Any
) -> Array:
    """The non-negative `codes` that fit each row best, by sweeps from those given.

    Each row has its own Gram matrix if there are weights, and its own test of convergence.
    """

    def solve(gram: Array, cross: Array, codes: Array) -> Array:
        def step(pair: tuple[Array, Array]) -> tuple[Array, Array]:
            return sweep(pair[0], gram, cross, penalty), pair[0]

        def moving(pair: tuple[Array, Array]) -> Array:
            return jnp.any(jnp.sum((pair[0] - pair[1]) ** 2, 0) > tol**2 * jnp.sum(pair[0] ** 2, 0))

        return iterate(step, (codes, codes + jnp.inf), moving, max_steps)[0][0]

    cross = atoms @ data.weigh(data.values).T
    if data.weights is None:
        return solve(atoms @ atoms.T, cross, codes)

    def some(rows: tuple[Array, Array, Array]) -> Array:
        grams = jax.lax.map(lambda weights: atoms * weights @ atoms.T, rows[0], batch_size=few)
        return jax.vmap(solve)(grams, *rows[1:])

    few = max(1, min(2**18 // atoms.size, 256, codes.shape[1]))
    size = max(1, min(256, 2**20 // len(atoms) ** 2))
    return map_traced(some, (data.weights, cross.T, codes.T), size).T


@pytree
class Hals(Model):
    """Hierarchical alternating least squares (Cichocki and Phan, 2009).

    A hole takes the last fit's value, which bounds the weighted loss from above. So all rows share
    one Gram matrix, and a step costs just one more product than on complete data.
    """

    data: Weighted
    on_codes: Elastic
    on_atoms: Elastic
    shrinkage: Shrinkage | None = None

    def penalty(self, factors: Factors) -> Array:
        elastic = self.on_codes.value(factors.codes) + self.on_atoms.value(factors.atoms)
        return elastic if self.shrinkage is None else elastic + self.shrinkage.value(factors)

    def code_penalty(self, codes: Array, atoms: Array) -> Elastic:
        """A bound on the penalty while `atoms` stay, which is exact at `codes`."""
        if self.shrinkage is None:
            return self.on_codes
        return self.on_codes.towards(codes.mean(axis=1), self.shrinkage.on_codes(atoms))

    def atom_penalty(self, codes: Array) -> Elastic:
        """The penalty while `codes` stay."""
        if self.shrinkage is None:
            return self.on_atoms
        return self.on_atoms.towards(0, self.shrinkage.on_atoms(codes))

    def objective(self, factors: Factors) -> Array:
        misfit = self.data.weigh((self.data.values - factors.codes.T @ factors.atoms) ** 2)
        return misfit.sum() / 2 + self.penalty(factors)

    def step(self, factors: Factors) -> Factors:
        return self.advance(factors)[0]

    def advance(self, factors: Factors) -> tuple[Factors, Array]:
        (codes, atoms), (target, weights), rest = (
            factors,
            self.data,
            jnp.zeros((), factors.codes.dtype),
        )
        if weights is not None:
            residual = target - codes.T @ atoms
            target = target - (residual - self.data.weigh(residual))
            if weights.dtype != bool:
                rest = jnp.sum(weights * (1 - weights) * residual**2)
        codes = sweep(codes, atoms @ atoms.T, atoms @ target.T, self.code_penalty(codes, atoms))
        gram, cross = codes @ codes.T, codes @ target
        prox = (lambda row, _: row) if self.signed_atoms else clipped
        new = Factors(codes, sweep(atoms, gram, cross, self.atom_penalty(codes), prox))
        misfit = jnp.sum(target**2) + jnp.sum(new.atoms * (gram @ new.atoms - 2 * cross))
        return new, (misfit + rest) / 2 + self.penalty(new)


@pytree
class Semi(Hals):
    """The atoms, and so the data, may have either sign (Ding, Li and Jordan, 2010)."""

    signed_atoms = True


@pytree
class Anls(Hals):
    """Alternating non-negative least squares, the survey's (38). Few observed entries suit it."""

    advance = Model.advance

    def step(self, factors: Factors) -> Factors:
        solve = functools.partial(least_squares, tol=1e-3, max_steps=8)
        codes = solve(self.data, factors.atoms, factors.codes, self.code_penalty(*factors))
        atoms = solve(self.data.transposed(), codes, factors.atoms, self.atom_penalty(codes))
        return Factors(codes, atoms)
