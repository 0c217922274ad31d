"""Separate a matrix into a part of low rank and sparse gross errors."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, check_count, is_traced
from jisrc.core.compilation import compiled, eagerly, pytree, static
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import count_up
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.settings import default_settings
from jisrc.lowrank.spectral import (
    LowRank,
    Method,
    Shrunk,
    as_float,
    keep_largest,
    run,
    settle,
)
from jisrc.lowrank.splitting import Splitting, first_gap, shrink_about

DEFAULT_SHARE = 0.05


class Separation(NamedTuple):
    """`low.matrix` fills the missing entries too. `sparse` has exact zeros, also there."""

    low: LowRank
    sparse: Array


def default_alpha(data: Observed) -> Array:
    """1 / √(the longer side × the observed share)."""
    return (min(data.mask.shape) / data.mask.sum().clip(min=1)) ** 0.5


@default_settings()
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
    return separate(Splitting(data, alpha, noise, softness), tol, max_steps, None)[0]


class Alternation(NamedTuple):
    low: Shrunk
    wrong: Array  # the entries that are set aside
    gap: Array
    ahead: Array  # the matrix with momentum, from which the next step starts
    age: Array  # steps since the momentum was last dropped


@pytree
class GoDec(Method):
    data: Observed
    rank: Any
    share: Any
    guess: Array  # of the low rank. From a poor one, good entries would be set aside for ever.
    threshold: Any = 0.0  # by which the singular values are lowered
    centred: bool = static(False)

    def target(self, fit: Array, wrong: Array) -> Array:
        return jnp.where(self.data.mask & ~wrong, self.data.values, fit)

    def errors(self, fit: Array) -> Array:
        """The largest `share` of the residuals. Halving finds their edge sooner than XLA sorts."""
        residual = self.data.restrict(self.data.values - fit)
        sizes = abs(residual) * safe_ratio(1, norm(self.guess), 1)
        sizes = lax.bitcast_convert_type(sizes.astype("f"), "i4")
        count = self.share * self.data.mask.sum().astype(residual.dtype) + 0.5

        def decide(bit: Array, edge: Array) -> Array:
            higher = edge | (2**30 >> bit).astype("i4")
            return jnp.where(jnp.count_nonzero(sizes >= higher) > count, higher, edge)

        return jnp.where(sizes > count_up(31, decide, jnp.int32(0)), residual, 0)

    def start(self, basis: Array) -> Alternation:
        wrong = self.errors(self.guess) != 0
        low = settle(self.target(self.guess, wrong), basis)._replace(matrix=self.guess)
        gap = first_gap(self.data, abs(self.data.values).max())
        return Alternation(low, wrong, gap, self.guess, 0 * gap)

    def step(self, state: Alternation) -> Alternation:
        target, rule = (
            self.target(state.ahead, state.wrong),
            keep_largest(self.rank, self.threshold),
        )
        low = shrink_about(target, state.low.basis, rule, self.centred)
        pull, move = low.matrix - state.ahead, low.matrix - state.low.matrix
        age = jnp.where(jnp.vdot(pull, move) > 0, state.age + 1, 0)
        ahead = low.matrix + age / (age + 3) * move
        wrong = self.errors(ahead) != 0
        return Alternation(low, wrong, safe_ratio(norm(pull), norm(target)), ahead, age)

    def sparse(self, state: Alternation) -> Array:
        return self.errors(state.low.matrix)


@default_settings()
def godec(
    matrix: Any,
    mask: Any = None,
    *,
    rank: Any,
    share: Any = DEFAULT_SHARE,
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
    return separate(GoDec(data, rank, share, guess), tol, max_steps, rank)[0]


_sparse = compiled(lambda method, state: jnp.nan_to_num(method.sparse(state), posinf=0, neginf=0))


def separate(method: Any, tol: Any, max_steps: Any, rank: Any) -> tuple[Separation, Any]:
    """The two parts that a `Splitting` or a `GoDec` finds, and its last state."""
    low, state = run(method, method.data.mask.shape, tol, max_steps, rank)
    if is_traced(state):
        return Separation(low, _sparse(method, state)), state
    with eagerly(float):
        return Separation(low, np.array(_sparse(method, state))), state
