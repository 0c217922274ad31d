"""The steps of alternating least squares and of ScaledGD, on the objective in `factoring`.

After each step the factors are turned and scaled so that UᵀU = VᵀV is diagonal. That lowers the
penalty, and makes a diagonal preconditioner as good as a full one.

For `complete`, the same steps also fit an offset to each row and column, and weight the penalty on
each row of U and V by how often it is seen (Salakhutdinov and Srebro, 2010).
"""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, namespace
from jisrc.core.compilation import pytree
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import count_up
from jisrc.lowrank.offsets import FIXED

CG_STEPS = 3


class State(NamedTuple):
    """The singular value decomposition is that of the product of the weighted factors."""

    left: Array
    values: Array
    right: Array  # as columns
    offsets: Any  # a column for each side, or None
    level: Array  # the penalty, which comes down to `alpha` in stages, past poor local minima
    length: Array
    slope: Array
    gap: Array


class Side(NamedTuple):
    """The rows of the matrix, or its columns."""

    entries: Any
    weights: Array  # of each one's penalty
    offset_penalty: Array


class Regression(NamedTuple):
    """One side's ridge regressions on the other side's factor, for the unknowns `own`."""

    entries: Any
    own: Array
    other: Array
    penalties: Array
    scales: Array  # the preconditioner, which is zero for an unknown that is held fixed

    def pull(self) -> Array:
        return self.entries.pull(self.own, self.other) - self.penalties * self.own


def with_offsets(factors: tuple, offsets: Any, side: int = 0) -> tuple[Array, Array]:
    """That side's factor and the other's, widened so that their product adds the offsets."""
    own, other = factors[side], factors[1 - side]
    if offsets is None:
        return own, other
    own = jnp.hstack([own, offsets[side], jnp.ones_like(offsets[side])])
    return own, jnp.hstack([other, jnp.ones_like(offsets[1 - side]), offsets[1 - side]])


def offset_penalty(penalty: Array, alpha: Array, noise_alpha: Array) -> Array:
    """An `alpha` under `noise_alpha` implies less noise, so the offsets are shrunk less."""
    ratio = namespace(alpha).minimum(alpha / noise_alpha, 1)
    return namespace(alpha).where(penalty < FIXED, penalty * ratio**2, penalty)


@pytree
class Alternating:
    """The problem, and the steps of alternating least squares on it.

    Attributes:
        noise_norm: The norm of the whole matrix of what the offsets leave unexplained, or 0.
        noise_alpha: The penalty that would suit the data if all of that were noise.
        span: An orthonormal basis that the right factor must lie in, or None.
    """

    sides: tuple[Side, Side]
    alpha: Any
    noise_norm: Any
    noise_alpha: Any
    span: Array = None

    def within(self, factor: Array) -> Array:
        return factor if self.span is None else self.span @ (self.span.T @ factor)

    def start(self, right: Array, offsets: Any) -> State:
        """The leading singular vectors of what the offsets leave, with zeros in the holes."""
        roots, rank = [side.weights**0.5 for side in self.sides], right.shape[1]
        offsets = offsets and (offsets[0], self.within(offsets[1]))

        def times(side: int, other: Array) -> Array:
            entries = self.sides[side].entries
            pair = jnp.zeros((len(entries.counts), rank), other.dtype), other / roots[1 - side]
            factors = with_offsets(pair[::-1] if side else pair, offsets, side)
            return entries.pull(*factors)[:, :rank] / roots[side]

        def power(_: Array, right: Array) -> Array:
            return jnp.linalg.qr(self.within(times(1, times(0, right))))[0]

        right = count_up(4, power, right)
        left, values, right = svd_of_product(times(0, right), right)
        one, level = values[0] ** 0, 0.3 * values[0]
        return State(left, values, right, offsets, level, one / 2, one * jnp.inf, jnp.sign(level))

    def regression(self, side: int, factors: tuple, state: State) -> Regression:
        """The preconditioner is one over the curvature that typical entries would give."""
        (entries, weights, penalty), rank = self.sides[side], factors[0].shape[1]
        own, other = with_offsets(factors, state.offsets, side)
        penalties, free = state.level * weights, 1
        if state.offsets is not None:
            places = jnp.arange(rank + 2)
            penalty = offset_penalty(penalty, state.level, self.noise_alpha)
            penalties = jnp.where(places < rank, penalties, jnp.where(places == rank, penalty, 0))
            free = ((places <= rank) & (penalties < FIXED)).astype(own.dtype)
        counts = entries.counts.mean() if side and self.span is not None else entries.counts
        met = self.sides[1 - side].entries.counts
        curvature = counts * safe_ratio(jnp.sum(met * other**2, axis=0), met.sum()) + penalties
        return Regression(entries, own, other, penalties, safe_ratio(free, curvature))

    def improve(self, problem: Regression, tied: bool) -> Array:
        """A few conjugate gradients on each row's ridge regression, or on all if `tied`."""
        entries, own, other, penalties, scales = problem
        confine = self.within if tied else lambda factor: factor

        def dot(first: Array, second: Array) -> Array:
            return jnp.sum(first * second, axis=None if tied else 1, keepdims=True)

        def step(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            own, pull, direction = carry
            change = confine(penalties * direction - entries.pull(direction, other, 0))
            size = dot(pull, scales * pull)
            length = safe_ratio(size, dot(direction, change))
            pull -= length * change
            turned = scales * pull + safe_ratio(dot(pull, scales * pull), size) * direction
            return own + length * direction, pull, turned

        pull = confine(problem.pull())
        return count_up(CG_STEPS, step, (own, pull, scales * pull))[0]

    def move(self, factors: tuple, state: State) -> tuple[tuple, State]:
        for side, tied in (0, False), (1, self.span is not None):
            solved = self.improve(self.regression(side, factors, state), tied)
            factors, state = take_up(side, solved, factors, state)
        return factors, state

    def step(self, state: State) -> State:
        arrived, weights = state.level <= self.alpha, [side.weights**0.5 for side in self.sides]
        # A component that a higher penalty has shrunk away must be able to come back.
        roots = jnp.sqrt(jnp.maximum(state.values, jnp.where(arrived, 0, 0.1 * state.level)))
        factors = state.left * roots / weights[0], state.right * roots / weights[1]
        old = with_offsets(factors, state.offsets)
        state = state._replace(level=jnp.maximum(0.4 * state.level, self.alpha))
        factors, state = self.move(factors, state)
        left, right = with_offsets(factors, state.offsets)
        # The change of the product, to first order, with no cancellation.
        moves = [left - old[0], right - old[1]]
        square = sum(
            jnp.vdot(m.T @ m, f.T @ f) for m, f in zip(moves, (right, old[0]), strict=True)
        )
        square += 2 * jnp.vdot(moves[0].T @ old[0], right.T @ moves[1])
        # A change that is small beside the noise is of no account, even if the factors are too.
        floor = self.noise_norm * jnp.minimum(state.level / self.noise_alpha, 1)
        floor = jnp.maximum(floor + state.level, 1e-6 * norm(left) * norm(right))
        left, values, right = svd_of_product(factors[0] * weights[0], factors[1] * weights[1])
        gap = safe_ratio(jnp.sqrt(abs(square)), jnp.maximum(norm(values), floor))
        level = jnp.where(state.level < 1e-6 * values[0], self.alpha, state.level)
        state = state._replace(left=left, values=values, right=right, level=level)
        return state._replace(gap=jnp.where(arrived, gap, jnp.maximum(gap, 1)))


@pytree
class Scaled(Alternating):
    """One preconditioned gradient step on both factors at once, shortened if the slope grows."""

    def move(self, factors: tuple, state: State) -> tuple[tuple, State]:
        problems = [self.regression(side, factors, state) for side in (0, 1)]
        pulls = [(problem, problem.pull()) for problem in problems]
        slope = sum(jnp.vdot(pull, problem.scales * pull) for problem, pull in pulls)
        length = state.length * jnp.where(slope > 1.2 * state.slope, 0.6, 1.03)
        state = state._replace(length=jnp.clip(length, 0.02, 0.5), slope=slope)
        for side, (problem, pull) in enumerate(pulls):
            moved = problem.own + state.length * problem.scales * pull
            factors, state = take_up(side, moved, factors, state)
        return factors, state


def take_up(side: int, unknowns: Array, factors: tuple, state: State) -> tuple[tuple, State]:
    """The factors and the state, with one side's factor and offsets read from its `unknowns`."""

    def replaced(pair: tuple, new: Array) -> tuple:
        return (pair[0], new) if side else (new, pair[1])

    rank = factors[0].shape[1]
    offsets = state.offsets and replaced(state.offsets, unknowns[:, rank : rank + 1])
    return replaced(factors, unknowns[:, :rank]), state._replace(offsets=offsets)


def svd_of_product(left: Array, right: Array) -> tuple[Array, Array, Array]:
    (left, first), (right, second) = jnp.linalg.qr(left), jnp.linalg.qr(right)
    turn, values, other_turn = jnp.linalg.svd(first @ second.T)
    return left @ turn, values, right @ other_turn.T
