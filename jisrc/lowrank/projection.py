"""Give new rows their codes on factors that are already known."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.batching import map_chunks, map_rows
from jisrc.core.compilation import compiled, place, pytree, static
from jisrc.core.linalg import norm, positive_inverse, principal_factors
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed
from jisrc.core.padding import padded

# From a row's values and its fit to the weights and targets of the next least-squares problem.
Reweigh = Callable[[Array, Array], tuple[Array, Array]]


def absolute(values: Array, fit: Array) -> tuple[Array, Array]:
    """For the loss Σ |value − fit|."""
    return 1 / (abs(values - fit) + 1e-7 * abs(values).mean() + 1e-150), values


def huber(values: Array, fit: Array) -> tuple[Array, Array]:
    """For the loss that is ½ (value − fit)² up to a difference of 1, and linear beyond."""
    return 1 / jnp.maximum(abs(values - fit), 1), values


def logistic(values: Array, fit: Array) -> tuple[Array, Array]:
    """For Σ log(1 + exp(−value · fit)), by the bound of Jaakkola and Jordan (2000)."""
    weights = jnp.tanh((abs(fit) + 1e-6) / 2) / (2 * (abs(fit) + 1e-6))
    return weights, values / (2 * weights)


@pytree
class Folding:
    atoms: Array
    centre: Array
    reweigh: Reweigh | None = static(None)

    def code(self, problem: tuple[Observed, Array]) -> Array:
        row, penalty = problem

        def solve(weights: Array, targets: Array) -> Array:
            weighted = self.atoms * row.restrict(weights)
            gram = weighted @ self.atoms.T
            ridge = penalty + 1e-12 * jnp.trace(gram) + 1e-150
            return positive_inverse(gram + jnp.diag(ridge)) @ (weighted @ (targets - self.centre))

        if (reweigh := self.reweigh) is None:
            return solve(jnp.ones_like(row.values), row.values)

        def step(pair: tuple[Array, Array]) -> tuple[Array, Array]:
            return solve(*reweigh(row.values, self.centre + pair[0] @ self.atoms)), pair[0]

        start = 0 * penalty, jnp.full_like(penalty, jnp.inf)
        return iterate(step, start, lambda p: norm(p[0] - p[1]) > 1e-6 * norm(p[0]), 60)[0][0]


@compiled
def _fold(folding: Folding, rows: tuple[Observed, Array]) -> Array:
    small = folding.atoms.size <= 2**12 and len(folding.atoms) <= 16
    return jax.vmap(folding.code)(rows) if small else map_rows(folding.code, rows)


def fold_in(
    atoms: np.ndarray,
    rows: Observed,
    penalty: Any,
    reweigh: Reweigh | None = None,
    centre: Any = 0.0,
) -> np.ndarray:
    """Each row's codes that minimise ½ ‖mask ⊙ (row − fit)‖² + ½ Σ penalty · codes².

    The fit is `centre + codes @ atoms`. `penalty` may differ by atom and by row, and `reweigh` puts
    another loss in place of the squares.
    """
    (count, width), plain = atoms.shape, rows.mask.all(axis=1) & (reweigh is None)
    codes, centre = np.zeros((len(plain), count)), centre + np.zeros(width)
    penalty = penalty + codes
    plain &= (penalty == penalty[plain][:1]).all(axis=1) if plain.any() else False
    if count and plain.any():
        stacked = np.hstack([atoms, np.diag(np.sqrt(penalty[plain.argmax()]))])
        codes[plain] = (rows.values[plain] - centre) @ np.linalg.pinv(stacked, 1e-9)[:width]
    if count and not plain.all():
        room = 8 * -(-count // 8)
        folding = Folding(padded(atoms, room, width), centre, reweigh)
        function = functools.partial(_fold, place(folding, float))
        problems = rows.take(~plain), padded(penalty, len(plain), room)[~plain]
        codes[~plain] = map_chunks(function, problems, folding.atoms.size, float)[:, :count]
    return codes


class Prior(NamedTuple):
    """From 128 to 1,024 complete rows, whose principal components fill the holes of others."""

    rows: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Prior":
        return cls(
            rows[
                np.random.default_rng(0).permutation(len(rows))[
                    : max(min(2**19 // rows.shape[1], 1024), 128)
                ]
            ]
        )

    def fill(self, samples: Observed) -> np.ndarray:
        """The mean given the observed entries, by probabilistic PCA on standard scores."""
        if samples.mask.all():
            return samples.values
        centre, spreads = self.rows.mean(axis=0, dtype=float), self.rows.std(axis=0, dtype=float)
        # A feature that barely varies must not make a new value in it look huge.
        spreads = np.maximum(spreads, 0.1 * np.median(spreads)) + (spreads == 0)
        scores = (self.rows - centre) / (spreads * len(self.rows) ** 0.5)
        factors = principal_factors(scores, min(48, max(len(scores) // 3, 1)))
        noise = max(2 * (np.sum(scores**2) - np.sum(factors**2)) / len(centre), 0.01)
        scaled = Observed(samples.restrict((samples.values - centre) / spreads), samples.mask)
        return samples.fill(fold_in(factors, scaled, noise) @ factors * spreads + centre)
