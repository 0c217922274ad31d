"""Separate a matrix into a part of low rank and sparse gross errors."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, check_count, is_traced
from jisrc.core.compilation import compiled, eagerly, pytree
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.spectral import (
    LowRank,
    Method,
    Shrunk,
    as_float,
    keep_largest,
    run,
    settle,
    shrink,
)
from jisrc.lowrank.splitting import Splitting


class Separation(NamedTuple):
    """`low.matrix` fills the missing entries too. `sparse` has exact zeros, also there."""

    low: LowRank
    sparse: Array


def default_alpha(data: Observed) -> Array:
    """1 / √(the longer side × the observed share)."""
    return (min(data.mask.shape) / data.mask.sum().clip(min=1)) ** 0.5


def pcp(
    matrix: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    noise: Any = None,
    softness: Any = None,
    tol: Any = 1e-6,
    max_steps: Any = 10_000,
) -> Separation:
    """Principal component pursuit: minimise ‖low‖* + alpha ‖sparse‖₁, the survey's (29) to (31).

    Args:
        matrix: NaN is missing.
        mask: True where an entry is observed.
        alpha: By default 1 / √(the longer side × the observed share), after Candès et al. (2011).
        noise: The norm of what the two parts may leave of the observed entries; by default 0.
        softness: Or let that cost its squared norm over 2 softness.
        tol: For the relative residuals of ADMM.
        max_steps: The most steps.
    """
    data = observe_matrix(matrix, mask, "matrix")
    if noise is not None and softness is not None:
        raise ValueError("give noise or softness, not both")
    alpha = as_float("alpha", default_alpha(data) if alpha is None else alpha)
    noise = None if noise is None else as_float("noise", noise, or_zero=True)
    softness = None if softness is None else as_float("softness", softness, or_zero=True)
    return _separate(Splitting(data, alpha, noise, softness), tol, max_steps, None)


class Alternation(NamedTuple):
    low: Shrunk
    sparse: Array
    gap: Array
    ahead: Array  # the matrix with momentum, from which the next step starts
    age: Array  # steps since the momentum was last dropped


@pytree
class GoDec(Method):
    data: Observed
    rank: Any
    count: Any
    guess: Array  # of the low rank. From a poor one, good entries would be set aside for ever.

    def errors(self, residual: Array) -> Array:
        """The `count` largest entries. Halving finds their edge sooner than XLA sorts."""
        sizes = lax.bitcast_convert_type((abs(residual) / norm(self.data.values)).astype("f"), "i4")

        def decide(bit: Array, edge: Array) -> Array:
            higher = edge | (2**30 >> bit).astype("i4")
            return jnp.where(jnp.count_nonzero(sizes >= higher) > self.count, higher, edge)

        return jnp.where(sizes > lax.fori_loop(0, 31, decide, jnp.int32(0)), residual, 0)

    def start(self, basis: Array) -> Alternation:
        sparse = self.errors(self.data.restrict(self.data.values - self.guess))
        low = settle(self.data.fill(self.guess) - sparse, basis)._replace(matrix=self.guess)
        gap = jnp.sign(norm(self.data.values))
        return Alternation(low, sparse, gap, self.guess, 0 * gap)

    def step(self, state: Alternation) -> Alternation:
        target = self.data.fill(state.ahead) - state.sparse
        low = shrink(target, state.low.basis, keep_largest(self.rank, 0))
        pull, move = low.matrix - state.ahead, low.matrix - state.low.matrix
        age = jnp.where(jnp.vdot(pull, move) > 0, state.age + 1, 0)
        ahead = low.matrix + age / (age + 3) * move
        sparse = self.errors(self.data.restrict(self.data.values - ahead))
        return Alternation(low, sparse, safe_ratio(norm(pull), norm(target)), ahead, age)

    def sparse(self, state: Alternation) -> Array:
        return self.errors(self.data.restrict(self.data.values - state.low.matrix))


def godec(
    matrix: Any,
    mask: Any = None,
    *,
    rank: Any,
    share: Any = 0.05,
    tol: Any = 1e-6,
    max_steps: Any = 10_000,
) -> Separation:
    """The least misfit at `rank`, with that `share` of the observed entries set aside as errors.

    This is GoDec (Zhou and Tao, 2011) with momentum. Not being convex, it starts from `pcp`.
    """
    data = observe_matrix(matrix, mask, "matrix")
    check_count("rank", rank)
    share = as_float("share", share, or_zero=True)
    if not is_traced(share) and share >= 1:
        raise ValueError(f"share must be under 1, got {share}")
    guess = pcp(*data, tol=1e-4, max_steps=500).low.matrix
    return _separate(GoDec(data, rank, share * data.mask.sum() + 0.5, guess), tol, max_steps, rank)


_sparse = compiled(lambda method, state: jnp.nan_to_num(method.sparse(state), posinf=0, neginf=0))


def _separate(method: Any, tol: Any, max_steps: Any, rank: Any) -> Separation:
    low, state = run(method, method.data.mask.shape, tol, max_steps, rank)
    if is_traced(state):
        return Separation(low, _sparse(method, state))
    with eagerly(float):
        return Separation(low, np.array(_sparse(method, state)))
