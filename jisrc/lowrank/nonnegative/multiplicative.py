"""Multiplicative updates for the β-divergences, and the variants that add a term to them.

Each entry is multiplied by (what pulls it up / what pulls it down) to a power. The power that makes
this a descent is one over the range of the terms' degrees (Yang and Oja, 2011).
"""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.special import xlogy

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import safe_ratio, safe_sqrt
from jisrc.lowrank.nonnegative.model import Elastic, Factors, Model, Shrinkage, Weighted

# The data has entries of about 1. A fit is kept above this, so that its powers stay finite.
SMALLEST = 1e-9


def multiply(factor: Array, up: Array, down: Array, power: float, lift: Array = None) -> Array:
    """An entry that nothing pulls down has no part in the objective, and stays.

    An entry near zero would take too many steps to come back. With `lift`, one that is pulled up
    also gains up to that much.
    """
    factor *= safe_ratio(up, down, 1) ** power
    return factor if lift is None else factor + lift * (1 - safe_ratio(down, up, 1)).clip(min=0)


def divergence(values: Array, fit: Array, beta: float) -> Array:
    """Of each entry: half the square for β = 2, Kullback-Leibler for 1, Itakura-Saito for 0."""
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


def pulls(data: Weighted, own: Array, other: Array, beta: float) -> tuple[Array, Array]:
    """The negative and the positive part of the divergence's gradient in `own`."""
    if beta == 2 and data.weights is None:
        return other @ data.values.T, other @ other.T @ own
    fit = own.T @ other + SMALLEST
    up = data.weigh(data.values * fit ** (beta - 2))
    if beta == 1 and data.weights is None:
        return other @ up.T, other.sum(axis=1, keepdims=True)
    return other @ up.T, other @ data.weigh(fit ** (beta - 1)).T


@pytree
class Multiplicative(Model):
    """Lee and Seung's (2001) rule, the survey's (35), for any β (Févotte and Idier, 2011).

    `degree` is the highest in a penalty. With `lifting`, entries near zero are helped back up.
    """

    data: Weighted
    on_codes: Elastic
    on_atoms: Elastic
    beta: float = static(2.0)
    degree: int = static(1)
    extra: Any = None
    shrinkage: Shrinkage | None = None
    lifting: bool = static(False)

    @property
    def power(self) -> float:
        return 1 / (max(self.beta, self.degree) - min(self.beta - 1, 1))

    def loss(self, fit: Array) -> Array:
        return self.data.weigh(divergence(self.data.values, fit, self.beta)).sum()

    def objective(self, factors: Factors) -> Array:
        codes, atoms = factors
        value = self.loss(codes.T @ atoms) + self.on_codes.value(codes) + self.on_atoms.value(atoms)
        return value if self.shrinkage is None else value + self.shrinkage.value(factors)

    def weighted(self, factors: Factors) -> Weighted:
        """The data for this step."""
        return self.data

    def adjust(self, codes: Array, up: Array, down: Array) -> tuple[Array, Array]:
        """The pulls on the codes, with those of a variant's own term."""
        return up, down

    def lift(self, own: Array, other: Array) -> Array:
        """For each entry of `own`, what adds a thousandth to the fit."""
        if not self.lifting:
            return None
        sizes = other.mean(axis=1, keepdims=True)
        return 1e-3 * safe_ratio(sizes.T @ own, sizes + 1e-3 * sizes.max())

    def code_step(self, data: Weighted, codes: Array, atoms: Array, lift: Array = None) -> Array:
        up, down = pulls(data, codes, atoms, self.beta)
        down = down + self.on_codes.l1 + self.on_codes.l2 * codes
        if self.shrinkage is not None:
            weights = self.shrinkage.on_codes(atoms)[:, None]
            up, down = up + weights * codes.mean(axis=1, keepdims=True), down + weights * codes
        return multiply(codes, *self.adjust(codes, up, down), self.power, lift)

    def step(self, factors: Factors) -> Factors:
        data, atoms = self.weighted(factors), factors.atoms
        codes = self.code_step(data, *factors, self.lift(*factors))
        up, down = pulls(data.transposed(), atoms, codes, self.beta)
        down = down + self.on_atoms.l1 + self.on_atoms.l2 * atoms
        if self.shrinkage is not None:
            down += self.shrinkage.on_atoms(codes)[:, None] * self.shrinkage.curvature * atoms
        return Factors(codes, multiply(atoms, up, down, self.power, self.lift(atoms, codes)))


@pytree
class Robust(Multiplicative):
    """The sum of the rows' residual norms, which wild rows cannot rule (Kong et al., 2011)."""

    def norms(self, fit: Array) -> Array:
        return safe_sqrt(self.data.weigh((self.data.values - fit) ** 2).sum(axis=1) + 1e-6)

    def loss(self, fit: Array) -> Array:
        return self.norms(fit).sum()

    def weighted(self, factors: Factors) -> Weighted:
        weights = self.data.weigh(1 / self.norms(factors.codes.T @ factors.atoms)[:, None])
        return Weighted(self.data.values, weights)


class Edges(NamedTuple):
    """Each edge is listed in both directions."""

    starts: Array
    ends: Array
    weights: Array


@pytree
class Graph(Multiplicative):
    """Adds ½ Σ weight ‖the codes' difference‖² over the `extra` edges (Cai et al., 2011)."""

    def objective(self, factors: Factors) -> Array:
        starts, ends, weights = self.extra
        apart = jnp.sum((factors.codes[:, starts] - factors.codes[:, ends]) ** 2, axis=0)
        return super().objective(factors) + weights @ apart / 4

    def adjust(self, codes: Array, up: Array, down: Array) -> tuple[Array, Array]:
        starts, ends, weights = self.extra
        degrees = jnp.zeros_like(codes[0]).at[starts].add(weights)
        return up.T.at[starts].add(weights[:, None] * codes.T[ends]).T, down + degrees * codes


@pytree
class Orthogonal(Multiplicative):
    """Adds `extra` / 4 ‖codes codesᵀ − I‖², which leaves each row one component: (40) and (41).

    Such codes cannot be drawn to their mean. So shrinkage here puts the column means into the
    holes, with the weight strength / (1 + strength).
    """

    def with_means(self, strength: Array) -> "Orthogonal":
        if self.data.weights is None:
            return dataclasses.replace(self, shrinkage=None)
        rows = self.data.observed()
        weights = jnp.where(rows.mask, self.data.weights, strength / (1 + strength))
        data = Weighted(rows.fill(rows.column_means()), weights)
        return dataclasses.replace(self, data=data, shrinkage=None)

    def step(self, factors: Factors) -> Factors:
        if self.shrinkage is not None:
            return self.with_means(self.shrinkage.strength).step(factors)
        return super().step(factors)

    def objective(self, factors: Factors) -> Array:
        if self.shrinkage is not None:
            return self.with_means(self.shrinkage.strength).objective(factors)
        apart = factors.codes @ factors.codes.T - jnp.eye(
            len(factors.codes), dtype=self.extra.dtype
        )
        return super().objective(factors) + self.extra / 4 * jnp.sum(apart**2)

    def adjust(self, codes: Array, up: Array, down: Array) -> tuple[Array, Array]:
        return up + self.extra * codes, down + self.extra * (codes @ codes.T) @ codes


@pytree
class Tied(Multiplicative):
    """Rows with the same number in `extra` start with one code, and keep it (Liu et al., 2012)."""

    def adjust(self, codes: Array, up: Array, down: Array) -> tuple[Array, Array]:
        up, down = (jnp.zeros_like(codes).at[:, self.extra].add(part) for part in (up, down))
        return up[:, self.extra], down[:, self.extra]
