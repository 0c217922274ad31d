"""The derivative of codes that solve a Lasso on their support, whichever method found them.

A least-squares fit on a few atoms is such a code too, with a penalty of zero.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jisrc.coding.derivative import as_optimum
from jisrc.core.arrays import Array
from jisrc.core.observed import Observed

NO_DERIVATIVE = (
    "This method of jisrc.recovery has no derivative. lasso, lars, fista, ista and amp have one, "
    "and so have omp, ols, gomp, block_omp, cosamp, subspace_pursuit and htp."
)


class Condition(NamedTuple):
    """Each atom in a code has the correlation alpha · weight · sign(code) with the residual."""

    alpha: Array  # for each sample
    weights: Array = None

    def attach(self, codes: Array, atoms: Array, samples: Observed) -> Array:
        """The same `codes`, with the derivative that keeps the condition true."""
        if self.weights is None:
            return as_optimum(codes, atoms, samples, self.alpha, None)
        scaled = codes * self.weights, atoms / self.weights[:, None]
        return as_optimum(*scaled, samples, self.alpha, None) / self.weights


def least_squares_condition(samples: Observed) -> Condition:
    return Condition(jnp.zeros_like(samples.values[:, 0]))
