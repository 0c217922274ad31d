"""Variants in which one factor is made of the data, or of the other factor."""

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.lowrank.nonnegative.model import Factors, Model, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.multiplicative import multiply


@pytree
class Structured(Model):
    data: Weighted

    def objective(self, factors: Factors) -> Array:
        codes, atoms = self.finish(factors)
        return self.data.weigh((self.data.values - codes.T @ atoms) ** 2).sum() / 2


@pytree
class Projective(Structured):
    """data ≈ data @ atomsᵀ @ atoms: the survey's (39), after Yang and Oja (2010)."""

    def finish(self, factors: Factors) -> Factors:
        return Factors(factors.atoms @ self.data.values.T, factors.atoms)

    def step(self, factors: Factors) -> Factors:
        codes, atoms = self.finish(factors)
        up = codes @ self.data.values
        down = codes @ codes.T @ atoms + atoms @ atoms.T @ up
        return Factors(codes, multiply(atoms, 2 * up, down, 1 / 3))


@pytree
class Mixing(Structured):
    """The atoms are non-negative mixtures of the rows, whose weights stand in their place.

    On non-negative data this is concept factorisation, the survey's (46). With `opposed`, the
    negative part of the rows' Gram matrix, it is convex NMF (Ding, Li and Jordan, 2010).
    """

    opposed: Array = None

    def finish(self, factors: Factors) -> Factors:
        return Factors(factors.codes, factors.atoms @ self.data.values)

    def parts(self, weights: Array) -> tuple[Array, Array]:
        """`weights` times the Gram matrix's positive part, and times its negative part."""
        whole = weights @ self.data.values @ self.data.values.T
        minus = 0 * whole if self.opposed is None else weights @ self.opposed
        return jnp.maximum(whole + minus, 0), minus

    def step(self, factors: Factors) -> Factors:
        (codes, mix), power = factors, 1 if self.opposed is None else 1 / 2
        plus, minus = self.parts(mix)
        codes = multiply(codes, plus + minus @ mix.T @ codes, minus + plus @ mix.T @ codes, power)
        (up, down), gram = self.parts(codes), codes @ codes.T
        return Factors(codes, multiply(mix, up + gram @ minus, down + gram @ plus, power))


@pytree
class Symmetric(Structured):
    """data ≈ codesᵀ @ core @ codes: the survey's (42), and if the core is `free` its (43)."""

    free: bool = static(False)
    shrinkage: Shrinkage | None = None

    def objective(self, factors: Factors) -> Array:
        value = super().objective(factors)
        return value + (0 if self.shrinkage is None else self.shrinkage.value(self.finish(factors)))

    def finish(self, factors: Factors) -> Factors:
        return Factors(factors.codes, factors.atoms @ factors.codes)

    def step(self, factors: Factors) -> Factors:
        (codes, core), seen = factors, self.data.weigh(self.data.values)
        atoms = core @ codes
        up, down = atoms @ seen, atoms @ self.data.weigh(codes.T @ atoms)
        if self.shrinkage is not None:
            # The codes are in the loss twice, so its pulls above are halves.
            weights = self.shrinkage.on_codes(atoms)[:, None] / 2
            up += weights * codes.mean(axis=1, keepdims=True)
            down += weights * codes + core * self.shrinkage.on_atoms(codes) @ atoms / 2
        codes = multiply(codes, up, down, 1 / 3)
        if self.free:
            down = codes @ self.data.weigh(codes.T @ core @ codes) @ codes.T
            if self.shrinkage is not None:
                more = self.shrinkage.on_atoms(codes)[:, None] * core @ codes @ codes.T
                down += (more + more.T) / 2
            core = multiply(core, codes @ seen @ codes.T, down, 1)
        return Factors(codes, (core + core.T) / 2)
