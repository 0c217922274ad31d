"""The derivative of codes that solve a Lasso on their support, whichever method found them.

A least-squares fit on a few atoms is such a code too, with a penalty of zero.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.derivatives import defined_where
from jisrc.core.observed import Observed
from jisrc.lasso.derivative import as_optimum

NO_DERIVATIVE = (
    "This method of jisrc.recovery has no derivative. lasso, lars, fista, ista and amp have one, "
    "and so have omp, ols, gomp, block_omp, cosamp, subspace_pursuit and htp."
)
# Above this gap, or the square root of the precision if that is larger, the support is too
# uncertain for a derivative. It is the methods' default tolerance.
MAX_GAP = 1e-6


class Condition(NamedTuple):
    """The optimality condition on the support, which is differentiated implicitly.

    Each atom in a code has the correlation alpha · weight · sign(code) with the residual.
    """

    alpha: Array  # for each sample
    weights: Array | None = None

    def attach(self, codes: Array, gap: Array, atoms: Array, samples: Observed) -> Array:
        """The same `codes`, with the derivative that keeps the condition true.

        It is NaN for a sample whose `gap` is too large to be sure of its Lasso's support.
        """
        if self.weights is None:
            codes = as_optimum(codes, atoms, samples, self.alpha, None)
        else:
            scaled = codes * self.weights, atoms / self.weights[:, None]
            codes = as_optimum(*scaled, samples, self.alpha, None) / self.weights
        near = gap <= max(MAX_GAP, jnp.finfo(gap.dtype).eps ** 0.5)
        return _defined_only(codes, near | ((self.alpha == 0) & (gap < jnp.inf)))


@jax.custom_jvp
def _defined_only(codes: Array, defined: Array) -> Array:
    return codes


@_defined_only.defjvp
def _defined_only_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _defined_only(*primals), defined_where(primals[1], tangents[0])
