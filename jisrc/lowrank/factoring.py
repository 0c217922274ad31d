"""Complete a matrix as a product of two thin factors. A sparse matrix is never made dense.

Both methods minimise the survey's (23), halved, in which `alpha` acts as on the nuclear norm:

    ½ ‖mask ⊙ (matrix − U Vᵀ)‖² + ½ alpha (‖U‖² + ‖V‖²)

After each step the factors are turned and scaled so that UᵀU = VᵀV is diagonal. That lowers the
penalty, and makes a diagonal preconditioner as good as a full one.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.coding.dictionary import complete_rows
from jisrc.core.arrays import Array, check_count, check_number, check_shape, is_traced, namespace
from jisrc.core.compilation import as_floats, compiled, eagerly, pytree, small_lapack
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import iterate
from jisrc.lowrank.entries import both_sides
from jisrc.lowrank.spectral import LowRank, as_float

CG_STEPS = 3


class State(NamedTuple):
    left: Array
    values: Array
    right: Array  # as columns
    level: Array  # the penalty, which comes down to `alpha` in stages, past poor local minima
    length: Array
    slope: Array
    gap: Array


@pytree
class Alternating:
    """`span` is an orthonormal basis that the right factor must lie in, or None."""

    by_rows: Any
    by_columns: Any
    alpha: Any
    span: Array = None

    def within(self, factor: Array) -> Array:
        return factor if self.span is None else self.span @ (self.span.T @ factor)

    def start(self, right: Array) -> State:
        """The leading singular vectors of the data with zeros in its holes."""

        def power(_: Array, right: Array) -> Array:
            left = self.by_rows.pull(zeros, right)
            return jnp.linalg.qr(self.within(self.by_columns.pull(0 * right, left)))[0]

        zeros = jnp.zeros((len(self.by_rows.counts), right.shape[1]), right.dtype)
        right = lax.fori_loop(0, 4, power, right)
        left, values, right = svd_of_product(self.by_rows.pull(zeros, right), right)
        one = values[0] ** 0
        return State(
            left, values, right, 0.3 * values[0], one / 2, one * jnp.inf, jnp.sign(values[0])
        )

    def improve(self, entries: Any, own: Array, other: Array, level: Array, tied: bool) -> Array:
        """A few conjugate gradients on each row's ridge regression, or on all if `tied`."""
        scales = preconditioner(entries, other, level, tied)
        confine = self.within if tied else lambda factor: factor

        def dot(first: Array, second: Array) -> Array:
            return jnp.sum(first * second, axis=None if tied else 1, keepdims=True)

        def step(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            own, pull, direction = carry
            change = confine(level * direction - entries.pull(direction, other, 0))
            size = dot(pull, scales * pull)
            length = safe_ratio(size, dot(direction, change))
            pull -= length * change
            turned = scales * pull + safe_ratio(dot(pull, scales * pull), size) * direction
            return own + length * direction, pull, turned

        pull = confine(entries.pull(own, other) - level * own)
        return lax.fori_loop(0, CG_STEPS, step, (own, pull, scales * pull))[0]

    def move(self, state: State, left: Array, right: Array) -> tuple[Array, Array, State]:
        left = self.improve(self.by_rows, left, right, state.level, False)
        tied = self.span is not None
        return left, self.improve(self.by_columns, right, left, state.level, tied), state

    def step(self, state: State) -> State:
        arrived = state.level <= self.alpha
        # A component that a higher penalty has shrunk away must be able to come back.
        roots = jnp.sqrt(jnp.maximum(state.values, jnp.where(arrived, 0, 0.1 * state.level)))
        old = state.left * roots, state.right * roots
        state = state._replace(level=jnp.maximum(0.4 * state.level, self.alpha))
        left, right, state = self.move(state, *old)
        # The change of the product, to first order, with no cancellation.
        moves = [left - old[0], right - old[1]]
        square = sum(
            jnp.vdot(m.T @ m, f.T @ f) for m, f in zip(moves, (right, old[0]), strict=True)
        )
        square += 2 * jnp.vdot(moves[0].T @ old[0], right.T @ moves[1])
        left, values, right = svd_of_product(left, right)
        gap = safe_ratio(jnp.sqrt(abs(square)), jnp.maximum(norm(values), state.level))
        level = jnp.where(state.level < 1e-6 * values[0], self.alpha, state.level)
        state = state._replace(left=left, values=values, right=right, level=level)
        return state._replace(gap=jnp.where(arrived, gap, jnp.maximum(gap, 1)))


@pytree
class Scaled(Alternating):
    """One preconditioned gradient step on both factors at once, shortened if the slope grows."""

    def move(self, state: State, left: Array, right: Array) -> tuple[Array, Array, State]:
        moves, slope = [], 0 * state.level
        for entries, own, other in (self.by_rows, left, right), (self.by_columns, right, left):
            pull = entries.pull(own, other) - state.level * own
            moves.append(preconditioner(entries, other, state.level, False) * pull)
            slope += jnp.vdot(pull, moves[-1])
        length = state.length * jnp.where(slope > 1.2 * state.slope, 0.6, 1.03)
        state = state._replace(length=jnp.clip(length, 0.02, 0.5), slope=slope)
        return left + state.length * moves[0], right + state.length * moves[1], state


def preconditioner(entries: Any, other: Array, level: Array, tied: bool) -> Array:
    """One over the curvature that each row would have if its entries were typical ones."""
    counts = entries.counts.mean() if tied else entries.counts
    return safe_ratio(1, counts * jnp.mean(other**2, axis=0) + level)


def svd_of_product(left: Array, right: Array) -> tuple[Array, Array, Array]:
    (left, first), (right, second) = jnp.linalg.qr(left), jnp.linalg.qr(right)
    turn, values, other_turn = jnp.linalg.svd(first @ second.T)
    return left @ turn, values, right @ other_turn.T


_start = compiled(lambda method, right: method.start(right))


@compiled
def _advance(method: Alternating, state: State, tol: Array, max_steps: Array) -> tuple:
    state = state._replace(gap=jnp.sign(state.values[0] + state.level))
    state, steps = iterate(method.step, state, lambda state: state.gap > tol, max_steps)
    sound = jnp.isfinite(state.values).all()
    left, values, right = (jnp.where(sound, part, 0) for part in state[:3])
    # What the penalty drives to zero gets there only in the limit.
    values = jnp.where(values > jnp.minimum(100 * tol, 1e-3) * method.alpha, values, 0)
    gap = jnp.where(sound, state.gap, jnp.inf)
    return LowRank(left, values, right.T, gap, steps, gap <= tol), state


def factor_path(
    matrix: Any,
    mask: Any = None,
    *,
    rank: int,
    alphas: Iterable,
    side: Any = None,
    scaled: bool = False,
    tol: Any = 1e-6,
    max_steps: Any = 2000,
) -> Iterator[LowRank]:
    """`als`, or `scaled_gd`, for each of the falling `alphas`, each started from the last."""
    check_count("rank", rank)
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    sides = both_sides(matrix, mask)
    shape, span = [len(entries.counts) for entries in sides], None
    if side is not None:
        side = complete_rows(side, "side")
        check_shape(
            "side", side, [(shape[1], None)], f"it needs a row for each of {shape[1]} columns"
        )
        span, sizes, _ = namespace(side).linalg.svd(side, full_matrices=False)
        span = span * (sizes > np.finfo(side.dtype).eps * len(side) * sizes[0])
    method = (Scaled if scaled else Alternating)(*sides, 0.0, span)
    right = np.random.default_rng(0).normal(size=(shape[1], min(rank, *shape)))
    state = None
    for alpha in alphas:
        method = dataclasses.replace(method, alpha=as_float("alpha", alpha, or_zero=True))
        traced = is_traced(method, tol, max_steps)
        with contextlib.nullcontext() if traced else eagerly(float), small_lapack():
            method = as_floats(method, jnp.result_type(sides[0].counts) if traced else float)
            state = state or _start(method, jnp.asarray(right, method.alpha.dtype))
            found, state = _advance(method, state, tol, max_steps)
            found = found.trimmed()
        yield found


def als(
    matrix: Any,
    mask: Any = None,
    *,
    rank: int,
    alpha: Any = 0.0,
    side: Any = None,
    tol: Any = 1e-6,
    max_steps: Any = 2000,
) -> LowRank:
    """Alternating least squares for the survey's (23), or with `side` for (24).

    Args:
        matrix: Dense with NaN for missing, or a SciPy sparse matrix of the observed entries.
        mask: For a dense matrix, true where an entry is observed.
        rank: The factors' width.
        alpha: The weight of the penalty. Noisy data needs one.
        side: Features with a row for each column of `matrix`. Each row of the answer is a linear
            function of them, so a column with no observed entry is completed too.
        tol: The relative change of the product at which to stop.
        max_steps: The most steps.
    """
    options = {"side": side, "tol": tol, "max_steps": max_steps}
    return next(factor_path(matrix, mask, rank=rank, alphas=[alpha], **options))


def scaled_gd(
    matrix: Any,
    mask: Any = None,
    *,
    rank: int,
    alpha: Any = 0.0,
    tol: Any = 1e-6,
    max_steps: Any = 10_000,
) -> LowRank:
    """As `als`, by ScaledGD (Tong, Ma and Chi, 2021), whose rate ignores the condition number."""
    options = {"scaled": True, "tol": tol, "max_steps": max_steps}
    return next(factor_path(matrix, mask, rank=rank, alphas=[alpha], **options))
