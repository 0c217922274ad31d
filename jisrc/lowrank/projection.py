"""Give new rows their codes on factors that are already known, which is called folding in."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.batching import map_chunks, map_rows
from jisrc.core.compilation import compiled, place, pytree, static
from jisrc.core.linalg import norm, positive_inverse, principal_factors
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed
from jisrc.core.padding import padded

# A loss is given by its step of iteratively reweighted least squares (IRLS): from a row's values
# and its fit to the weights and targets of the next least-squares problem.
Reweight = Callable[[Array, Array], tuple[Array, Array]]

# All of these are rules of thumb. IRLS stops at this relative change, or after so many steps.
IRLS_TOL, IRLS_STEPS = 1e-6, 60
# Rows are coded together under `vmap` if the atoms have at most so many numbers, and so many rows.
SMALL_SIZE, SMALL_RANK = 2**12, 16
# A prior keeps about so many numbers, within these limits on its rows, and uses so many components.
PRIOR_NUMBERS, FEWEST_ROWS, MOST_ROWS, PRIOR_RANK = 2**19, 128, 1024, 48
# Its spreads are at least this fraction of the median one, and its noise is at least this.
LEAST_SPREAD, LEAST_NOISE = 0.1, 0.01


def absolute(values: Array, fit: Array) -> tuple[Array, Array]:
    """The IRLS step for the loss Σ |value − fit|."""
    return 1 / (jnp.abs(values - fit) + 1e-7 * jnp.abs(values).mean() + 1e-150), values


def huber(values: Array, fit: Array) -> tuple[Array, Array]:
    """The IRLS step for the loss that is ½ (value − fit)² up to a difference of 1, then linear."""
    return 1 / jnp.maximum(jnp.abs(values - fit), 1), values


def logistic(values: Array, fit: Array) -> tuple[Array, Array]:
    """The IRLS step for Σ log(1 + exp(−value · fit)), after Jaakkola and Jordan (2000)."""
    sizes = jnp.abs(fit) + 1e-6
    weights = jnp.tanh(sizes / 2) / (2 * sizes)
    return weights, values / (2 * weights)


@pytree
class Regression:
    atoms: Array
    centre: Array
    reweight: Reweight | None = static(None)

    def code(self, problem: tuple[Observed, Array]) -> Array:
        row, penalty = problem

        def solve(weights: Array, targets: Array) -> Array:
            weighted = self.atoms * row.restrict(weights)
            gram = weighted @ self.atoms.T
            ridge = penalty + 1e-12 * jnp.trace(gram) + 1e-150
            return positive_inverse(gram + jnp.diag(ridge)) @ (weighted @ (targets - self.centre))

        if (reweight := self.reweight) is None:
            return solve(jnp.ones_like(row.values), row.values)

        def step(pair: tuple) -> tuple:
            return solve(*reweight(row.values, self.centre + pair[0] @ self.atoms)), pair[0]

        def moving(pair: tuple) -> Array:
            return norm(pair[0] - pair[1]) > IRLS_TOL * norm(pair[0])

        return iterate(step, (0 * penalty, penalty + jnp.inf), moving, IRLS_STEPS)[0][0]


@compiled
def _code_rows(regression: Regression, rows: tuple[Observed, Array]) -> Array:
    small = regression.atoms.size <= SMALL_SIZE and len(regression.atoms) <= SMALL_RANK
    return jax.vmap(regression.code)(rows) if small else map_rows(regression.code, rows)


def fold_in(
    atoms: Array, rows: Observed, penalty: Scalar, loss: Reweight | None = None, centre: Scalar = 0
) -> np.ndarray:
    """Each row's codes that minimise ½ ‖mask ⊙ (row − fit)‖² + ½ Σ penalty · codes².

    The fit is `centre + codes @ atoms`. `penalty` may differ by atom and by row, and `loss` takes
    the place of the squares.
    """
    (rank, width), direct = atoms.shape, np.array(rows.mask.all(axis=1) & (loss is None))
    codes, centre = np.zeros((len(direct), rank)), np.zeros(width) + centre
    penalties = codes + penalty
    # Complete rows with one penalty share a pseudo-inverse, and need nothing to be compiled.
    direct &= (penalties == penalties[direct][:1]).all(axis=1) if direct.any() else False
    if rank and direct.any():
        stacked = np.hstack([atoms, np.diag(np.sqrt(penalties[direct.argmax()]))])
        codes[direct] = (rows.values[direct] - centre) @ np.linalg.pinv(stacked, 1e-9)[:width]
    if rank and not direct.all():
        # Ranks that are padded to a multiple of 8 share their compiled programs.
        room = 8 * -(-rank // 8)
        regression = Regression(padded(np.asarray(atoms), room, width), centre, loss)
        function = functools.partial(_code_rows, place(regression, float))
        problems = rows.take(~direct), padded(penalties, len(direct), room)[~direct]
        codes[~direct] = map_chunks(function, problems, room * width, float)[:, :rank]
    return codes


class Gaussian(NamedTuple):
    """(row − centre) / spreads is standard normal codes @ factors, plus noise of that variance."""

    centre: Array
    spreads: Array
    factors: Array
    noise: float

    def scores(self, rows: Observed) -> Observed:
        return Observed(rows.restrict((rows.values - self.centre) / self.spreads), rows.mask)

    def conditional_means(self, rows: Observed) -> Array:
        codes = fold_in(self.factors, self.scores(rows), self.noise)
        return codes @ self.factors * self.spreads + self.centre


class Prior(NamedTuple):
    """A sample of complete rows, whose principal components fill the holes of other rows."""

    rows: np.ndarray
    # The fills keep this fraction of their distance from the mean. It is less if `rows` had holes.
    weight: float = 1.0

    @classmethod
    def of(cls, rows: np.ndarray) -> "Prior":
        count = np.clip(PRIOR_NUMBERS // rows.shape[1], FEWEST_ROWS, MOST_ROWS)
        return cls(rows[np.random.default_rng(0).permutation(len(rows))[:count]])

    def fill(self, samples: Observed) -> np.ndarray:
        """Give each hole its conditional mean, by probabilistic PCA on standard scores."""
        if samples.mask.all():
            return np.asarray(samples.values)
        centre, spreads = self.rows.mean(axis=0, dtype=float), self.rows.std(axis=0, dtype=float)
        # A feature that barely varies must not make a new value in it look huge.
        spreads = np.maximum(spreads, LEAST_SPREAD * np.median(spreads)) + (spreads == 0)
        scores = (self.rows - centre) / (spreads * len(self.rows) ** 0.5)
        factors = principal_factors(scores, min(PRIOR_RANK, max(len(scores) // 3, 1)))
        noise = max(2 * (np.sum(scores**2) - np.sum(factors**2)) / len(centre), LEAST_NOISE)
        means = Gaussian(centre, spreads, factors, noise).conditional_means(samples)
        means = means if self.weight == 1 else centre + self.weight * (means - centre)
        return np.where(samples.mask, samples.values, means)
