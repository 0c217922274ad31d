"""Variants in which one factor is made of the data, or of the other factor."""

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.lowrank.nonnegative.model import Factors, Model
from jisrc.lowrank.nonnegative.multiplicative import multiply


@pytree
class Projective(Model):
    """data ≈ data @ atomsᵀ @ atoms (Yang and Oja, 2010)."""

    def finish(self, factors: Factors) -> Factors:
        return Factors(factors.atoms @ self.data.values.T, factors.atoms)

    def step(self, factors: Factors) -> Factors:
        codes, atoms = self.finish(factors)
        cross = codes @ self.data.values
        positive = codes @ codes.T @ atoms + atoms @ atoms.T @ cross
        return Factors(codes, multiply(atoms, 2 * cross, positive, 1 / 3))


@pytree
class Convex(Model):
    """The atoms are non-negative mixtures of the rows, whose weights stand in their place.

    On non-negative data this is concept factorisation (Xu and Gong, 2004). With `negative_gram`,
    the negative part of the rows' Gram matrix, it is convex NMF (Ding, Li and Jordan, 2010).
    """

    negative_gram: Array | None = None

    def finish(self, factors: Factors) -> Factors:
        return Factors(factors.codes, factors.atoms @ self.data.values)

    def parts(self, weights: Array) -> tuple[Array, Array]:
        """`weights` times the Gram matrix's positive part, and times its negative part."""
        both = weights @ self.data.values @ self.data.values.T
        minus = 0 * both if self.negative_gram is None else weights @ self.negative_gram
        return jnp.maximum(both + minus, 0), minus

    def step(self, factors: Factors) -> Factors:
        (codes, mix), power = factors, 1 if self.negative_gram is None else 1 / 2
        plus, minus = self.parts(mix)
        codes = multiply(codes, plus + minus @ mix.T @ codes, minus + plus @ mix.T @ codes, power)
        (negative, positive), gram = self.parts(codes), codes @ codes.T
        return Factors(codes, multiply(mix, negative + gram @ minus, positive + gram @ plus, power))


@pytree
class Symmetric(Model):
    """data ≈ codesᵀ @ core @ codes, where the core is the identity unless it is `free`."""

    free: bool = static(False)

    def finish(self, factors: Factors) -> Factors:
        return Factors(factors.codes, factors.atoms @ factors.codes)

    def step(self, factors: Factors) -> Factors:
        (codes, core), seen = factors, self.data.weigh(self.data.values)
        atoms = core @ codes
        negative, positive = atoms @ seen, atoms @ self.data.weigh(codes.T @ atoms)
        if self.shrinkage is not None:
            # The codes are in the loss twice, so the parts above are halves of its gradient.
            weights = self.shrinkage.on_codes(atoms)[:, None] / 2
            negative += weights * codes.mean(axis=1, keepdims=True)
            positive += weights * codes + core * self.shrinkage.on_atoms(codes) @ atoms / 2
        codes = multiply(codes, negative, positive, 1 / 3)
        if self.free:
            positive = codes @ self.data.weigh(codes.T @ core @ codes) @ codes.T
            if self.shrinkage is not None:
                more = self.shrinkage.on_atoms(codes)[:, None] * core @ codes @ codes.T
                positive += (more + more.T) / 2
            core = multiply(core, codes @ seen @ codes.T, positive, 1)
        return Factors(codes, (core + core.T) / 2)
