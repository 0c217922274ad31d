"""Change a matrix's singular values with no full SVD, and drive the methods that do so each step.

A method keeps a basis on the matrix's shorter side, and moves it by one step of subspace iteration
as the matrix moves. When the rank comes near the basis's width, the driver widens it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, check_number, is_traced, namespace
from jisrc.core.compilation import as_floats, compiled, eagerly, small_lapack
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.linalg import product, safe_ratio, safe_sqrt
from jisrc.core.loops import iterate, repeat
from jisrc.core.proximal import soft_threshold

NO_DERIVATIVE = "This method of jisrc.lowrank iterates until it converges, and has no derivative."


class LowRank(NamedTuple):
    """The matrix `left * values @ right`, with orthonormal columns and rows, and how it was found.

    Attributes:
        values: Falling. A concrete call leaves out those that are zero.
        gap: The method's relative distance from its condition of optimality.
        converged: Whether `gap <= tol`.
    """

    left: Array
    values: Array
    right: Array
    gap: Array = 0.0
    steps: Array = 0
    converged: Array = True

    @property
    def matrix(self) -> Array:
        return product(self.left * self.values[None], self.right)

    @property
    def rank(self) -> Array:
        return (self.values > 0).sum()

    def at(self, rows: Array, columns: Array) -> Array:
        """Some entries, with no dense matrix."""
        return (self.left[rows] * self.right.T[columns]) @ self.values

    def trimmed(self) -> "LowRank":
        """As NumPy arrays, without the values that are only rounding. A traced one stays."""
        if is_traced(self):
            return self
        left, values, right, *status = jax.device_get(tuple(self))
        kept = np.argsort(-values)[: np.sum(values > 1e-9 * values.max(initial=0))]
        return LowRank(left[:, kept], values[kept], right[kept], *status)


class Shrunk(NamedTuple):
    matrix: Array
    basis: Array
    values: Array  # before the rule
    rank: Array


def shrink(matrix: Array, basis: Array, rule: Callable[[Array], Array]) -> Shrunk:
    """Apply `rule` to the falling singular values that `basis` follows, and drop the others."""
    if len(matrix) > matrix.shape[1]:
        found = shrink(matrix.T, basis, rule)
        return found._replace(matrix=found.matrix.T)
    whole = basis.shape[1] == len(basis)
    if not whole:
        basis = jnp.linalg.qr(matrix @ (basis.T @ matrix).T)[0]
    inside = matrix if whole else basis.T @ matrix
    squares, turn = jnp.linalg.eigh(inside @ inside.T)
    values, turn = safe_sqrt(squares[::-1]), turn[:, ::-1]
    basis, gains = turn if whole else basis @ turn, safe_ratio(rule(values), values)
    rank = jnp.count_nonzero(gains).astype(jnp.int32)
    return Shrunk(basis * gains @ turn.T @ inside, basis, values, rank)


def settle(matrix: Array, basis: Array) -> Shrunk:
    """The zero matrix, with a basis that has followed `matrix` for a few steps."""

    def step(found: Shrunk, _: Array) -> Shrunk:
        return shrink(matrix, found.basis, jnp.zeros_like)._replace(matrix=found.matrix)

    start = Shrunk(jnp.zeros_like(matrix), basis, basis[0], jnp.int32(0))
    return repeat(step, start, jnp.zeros(1 if basis.shape[1] == len(basis) else 4))


def keep_largest(count: Array, threshold: Array) -> Callable[[Array], Array]:
    """The rule that keeps `count` values, each lowered by `threshold`."""
    return lambda values: soft_threshold(values, threshold) * (jnp.arange(len(values)) < count)


class Method:
    """A `pytree` with the data. Its state has a `low` from `shrink`, and a `gap`."""

    def start(self, basis: Array) -> Any:
        raise NotImplementedError

    def step(self, state: Any) -> Any:
        raise NotImplementedError


def widths(side: int, rank: Any) -> list[int]:
    """The widths to try in turn for a matrix with that shorter side. `rank` is a guess, or None."""
    ladder = [width for width in (32, 96, 256, 640, 1536) if 2 * width < side]
    return [*(width for width in ladder if rank is None or 8 * rank <= 7 * width), side]


def run(
    method: Method, shape: tuple, tol: Any, max_steps: Any, rank: Any = None, state: Any = None
) -> tuple[LowRank, Any]:
    """The answer, and the last state, from which a later run may go on.

    Concrete data is worked on in float64. A traced call has one width: all, unless `rank` is known.
    """
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    side, generator = min(shape), np.random.default_rng(0)
    if is_traced(method, tol, max_steps):
        method, tol = refuse_derivative(NO_DERIVATIVE, (method, tol))
        dtype = jnp.result_type(*jax.tree.leaves(method))
        width = side if rank is None or is_traced(rank) else widths(side, rank)[0]
        method, basis = as_floats((method, generator.normal(size=(side, width))), dtype)
        state, steps = _advance(method, _start(method, basis), tol, max_steps, side + 1)
        return _factorise(state, steps, tol), state
    with eagerly(float), small_lapack():
        method, steps = as_floats(method, float), 0
        for width in widths(side, rank if state is None else state.low.rank):
            fresh = generator.normal(size=(side, width))
            if state is None:
                state = _start(method, fresh)
            else:
                basis = np.hstack([state.low.basis, fresh])[:, :width]
                state = state._replace(low=state.low._replace(basis=basis, values=fresh[0]))
                state = state._replace(gap=np.float64(np.inf))
            limit = side + 1 if width == side else width - width // 8
            state, taken = _advance(method, state, float(tol), int(max_steps - steps), limit)
            steps += int(taken)
            if state.low.rank <= limit or steps >= max_steps:
                break
        if state.low.rank > limit:
            state = state._replace(gap=np.float64(np.inf))
        return _factorise(state, steps, float(tol)).trimmed(), state


@compiled
def _start(method: Method, basis: Array) -> Any:
    return method.start(basis)


@compiled
def _advance(method: Method, state: Any, tol: Array, max_steps: Array, limit: Array) -> tuple:
    def unfinished(state: Any) -> Array:
        return (state.gap > tol) & (state.low.rank <= limit)

    return iterate(method.step, state, unfinished, max_steps)


@compiled
def _factorise(state: Any, steps: Array, tol: Array) -> LowRank:
    matrix, basis, _, rank = state.low
    tall = len(matrix) > matrix.shape[1]
    other = matrix @ basis if tall else matrix.T @ basis
    values = jnp.linalg.norm(other, axis=0) * (jnp.arange(basis.shape[1]) < rank)
    sound = jnp.isfinite(values).all()
    other, basis = (jnp.where(sound, part, 0) for part in (safe_ratio(other, values), basis))
    gap = jnp.where(sound & (state.gap >= 0), state.gap, jnp.inf)
    left, right = (other, basis) if tall else (basis, other)
    return LowRank(left, jnp.where(sound, values, 0), right.T, gap, steps, gap <= tol)


def as_float(name: str, value: Any, *, or_zero: bool = False) -> Any:
    """A checked number, as the float that a method's field must be."""
    check_number(name, value, or_zero=or_zero)
    return value * 1.0 if namespace(value) is jnp else float(value)
