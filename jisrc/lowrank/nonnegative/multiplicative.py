"""Multiplicative updates for the β-divergences, and the variants that build on them.

The gradient is split as `positive − negative`, and each entry is multiplied by a power of
`negative / positive`. The power that makes this a descent is one over the range of the terms'
degrees (Yang and Oja, 2011).

Some variants add a term to the objective. In the last three, one factor is made of the data, or of
the other factor.
"""

from dataclasses import field, replace

import jax.numpy as jnp
from jax.scipy.special import xlogy

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import safe_ratio, safe_sqrt
from jisrc.lowrank.nonnegative.model import Factors, Model, Weighted

# The data has entries of about 1. A fit is kept above this, so that its powers stay finite.
SMALLEST = 1e-9


def multiply(
    factor: Array, negative: Array, positive: Array, power: float, lift: Array | None = None
) -> Array:
    """An entry whose gradient has no positive part is not in the objective, and stays.

    An entry near zero would take too many steps to come back. With `lift`, one whose gradient is
    negative also gains up to that much.
    """
    factor *= safe_ratio(negative, positive, 1) ** power
    if lift is None:
        return factor
    return factor + lift * (1 - safe_ratio(positive, negative, 1)).clip(min=0)


def divergence(values: Array, fit: Array, beta: float) -> Array:
    """Each entry's loss: half the square for β = 2, Kullback-Leibler for 1, Itakura-Saito for 0."""
    if beta == 2:
        return (values - fit) ** 2 / 2
    fit = fit + SMALLEST
    if beta == 1:
        return xlogy(values, values / fit) - values + fit
    values = values + SMALLEST
    if beta == 0:
        return values / fit - jnp.log(values / fit) - 1
    mixed = values**beta + (beta - 1) * fit**beta - beta * values * fit ** (beta - 1)
    return mixed / (beta * (beta - 1))


def gradient_parts(data: Weighted, own: Array, other: Array, beta: float) -> tuple[Array, Array]:
    """The negative and the positive part of the divergence's gradient in `own`."""
    if beta == 2 and data.weights is None:
        return other @ data.values.T, other @ other.T @ own
    fit = own.T @ other + SMALLEST
    negative = other @ data.weigh(data.values * fit ** (beta - 2)).T
    if beta == 1 and data.weights is None:
        return negative, other.sum(axis=1, keepdims=True)
    return negative, other @ data.weigh(fit ** (beta - 1)).T


@pytree
class Multiplicative(Model):
    """Lee and Seung's (2001) rule, for any β (Févotte and Idier, 2011).

    `degree` is the highest in a penalty. With `lifting`, entries near zero are helped back up.
    """

    beta: float = static(2.0)
    degree: int = static(1)
    lifting: bool = static(False)

    @property
    def power(self) -> float:
        return 1 / (max(self.beta, self.degree) - min(self.beta - 1, 1))

    def loss(self, fit: Array) -> Array:
        return self.data.weigh(divergence(self.data.values, fit, self.beta)).sum()

    def adjust(self, codes: Array, negative: Array, positive: Array) -> tuple[Array, Array]:
        """The parts of the gradient in the codes, with those of a variant's own term."""
        return negative, positive

    def lift(self, own: Array, other: Array) -> Array | None:
        """For each entry of `own`, what adds a thousandth to the fit."""
        if not self.lifting:
            return None
        sizes = other.mean(axis=1, keepdims=True)
        return 1e-3 * safe_ratio(sizes.T @ own, sizes + 1e-3 * sizes.max())

    def code_step(self, data: Weighted, codes: Array, atoms: Array) -> Array:
        negative, positive = gradient_parts(data, codes, atoms, self.beta)
        positive = positive + self.on_codes.l1 + self.on_codes.l2 * codes
        if self.shrinkage is not None:
            weights = self.shrinkage.on_codes(atoms)[:, None]
            negative += weights * codes.mean(axis=1, keepdims=True)
            positive += weights * codes
        parts = self.adjust(codes, negative, positive)
        return multiply(codes, *parts, self.power, self.lift(codes, atoms))

    def step(self, factors: Factors) -> Factors:
        codes, atoms = self.code_step(self.data, *factors), factors.atoms
        negative, positive = gradient_parts(self.data.transposed(), atoms, codes, self.beta)
        positive = positive + self.on_atoms.l1 + self.on_atoms.l2 * atoms
        if self.shrinkage is not None:
            positive += self.shrinkage.on_atoms(codes)[:, None] * self.shrinkage.curvature * atoms
        atoms = multiply(atoms, negative, positive, self.power, self.lift(atoms, codes))
        return Factors(codes, atoms)


@pytree
class Robust(Multiplicative):
    """The sum of the rows' residual norms, which outliers cannot rule (Kong et al., 2011)."""

    def norms(self, fit: Array) -> Array:
        return safe_sqrt(self.data.weigh((self.data.values - fit) ** 2).sum(axis=1) + 1e-6)

    def loss(self, fit: Array) -> Array:
        return self.norms(fit).sum()

    def step(self, factors: Factors) -> Factors:
        weights = self.data.weigh(1 / self.norms(factors.codes.T @ factors.atoms)[:, None])
        return Multiplicative.step(replace(self, data=Weighted(self.data.values, weights)), factors)


@pytree
class Graph(Multiplicative):
    """Adds ½ Σ weight ‖the codes' difference‖² over the `edges` (Cai et al., 2011)."""

    # The start, the end and the weight of each edge, which is listed in both directions.
    edges: tuple[Array, Array, Array] = field(kw_only=True)

    def objective(self, factors: Factors) -> Array:
        starts, ends, weights = self.edges
        distances = jnp.sum((factors.codes[:, starts] - factors.codes[:, ends]) ** 2, axis=0)
        return super().objective(factors) + weights @ distances / 4

    def adjust(self, codes: Array, negative: Array, positive: Array) -> tuple[Array, Array]:
        starts, ends, weights = self.edges
        degrees = jnp.zeros_like(codes[0]).at[starts].add(weights)
        negative = jnp.transpose(negative).at[starts].add(weights[:, None] * codes.T[ends]).T
        return negative, positive + degrees * codes


@pytree
class Orthogonal(Multiplicative):
    """Adds `weight` / 4 ‖codes codesᵀ − I‖², which leaves each row about one component.

    Such codes cannot be drawn to their mean. So shrinkage here puts the column means into the
    holes, with the weight strength / (1 + strength).
    """

    weight: Scalar = 0.0

    def with_means(self) -> "Orthogonal":
        """The same problem, with the column means in its data in place of the shrinkage."""
        data, rows = self.data, self.data.observed()
        if self.shrinkage is not None and data.weights is not None:
            strength = self.shrinkage.strength
            weights = jnp.where(rows.mask, data.weights, strength / (1 + strength))
            data = Weighted(rows.fill(rows.column_means()), weights)
        return replace(self, data=data, shrinkage=None)

    def step(self, factors: Factors) -> Factors:
        return Multiplicative.step(self.with_means(), factors)

    def objective(self, factors: Factors) -> Array:
        gram = factors.codes @ factors.codes.T
        distance = jnp.sum((gram - jnp.eye(len(gram), dtype=gram.dtype)) ** 2)
        return Multiplicative.objective(self.with_means(), factors) + self.weight / 4 * distance

    def adjust(self, codes: Array, negative: Array, positive: Array) -> tuple[Array, Array]:
        return negative + self.weight * codes, positive + self.weight * (codes @ codes.T) @ codes


@pytree
class Constrained(Multiplicative):
    """Rows with the same number in `groups` start with one code, and keep it (Liu et al., 2012)."""

    groups: Array = field(kw_only=True)

    def adjust(self, codes: Array, negative: Array, positive: Array) -> tuple[Array, Array]:
        totals = [jnp.zeros_like(codes).at[:, self.groups].add(x) for x in (negative, positive)]
        return totals[0][:, self.groups], totals[1][:, self.groups]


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
