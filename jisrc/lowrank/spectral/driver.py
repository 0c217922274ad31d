"""Run a method that shrinks singular values, and widen its basis when the rank comes near it."""

from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, is_traced
from jisrc.core.compilation import as_floats, compiled, eagerly, small_lapack
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import iterate
from jisrc.lowrank.parameters import check_limits
from jisrc.lowrank.results import LowRank, Status

NO_DERIVATIVE = "This method of jisrc.lowrank iterates until it converges, and has no derivative."
# The widths of the basis, a rule of thumb. There are few because each one is compiled.
WIDTHS = 32, 96, 256, 640, 1536

State = TypeVar("State")


class Method(Generic[State]):
    """A `pytree` with a problem's data. Its state has a `low` from `shrink`, and a `gap`."""

    # What `gap` measures; see `LowRank`.
    criterion: ClassVar[str] = "residual"

    def start(self, basis: Array) -> State:
        raise NotImplementedError

    def step(self, state: State) -> State:
        raise NotImplementedError

    def sparse(self, state: State) -> Array | None:
        """The gross errors, if the problem has any."""
        return None


class Outcome(NamedTuple):
    """The answer, the method's `sparse` part, and its last state, from which a run can go on."""

    low: LowRank
    sparse: Any
    state: Any


def widths(side: int, rank: int | None) -> list[int]:
    """The widths to try in turn for a matrix with that shorter side. `rank` is a guess, or None."""
    partial = [width for width in WIDTHS if 2 * width < side]
    return [*(width for width in partial if rank is None or rank <= most_rank(width, side)), side]


def most_rank(width: int, side: int) -> int:
    """The last eighth of a partial basis is too inexact to be part of the answer."""
    return side + 1 if width == side else width - width // 8


def run(
    method: Method,
    shape: tuple[int, ...],
    tol: Scalar,
    max_steps: int,
    rank: int | None = None,
    state: Any = None,
) -> Outcome:
    """Step until the gap is at most `tol`, from the start or from an earlier run's `state`.

    Concrete data is worked on in float64. A traced call keeps the caller's precision and cannot
    widen its basis, so that is square unless the `rank` is known.
    """
    check_limits(tol, max_steps)
    side, generator = min(shape), np.random.default_rng(0)
    if is_traced(method, tol, max_steps):
        method, tol = refuse_derivative(NO_DERIVATIVE, (method, tol))
        width = side if rank is None or is_traced(rank) else widths(side, rank)[0]
        dtype = jnp.result_type(*jax.tree.leaves(method))
        method, basis = as_floats((method, generator.normal(size=(side, width))), dtype)
        state, steps = _advance(method, _start(method, basis), tol, max_steps, side + 1)
        return Outcome(*_finish(method, state, steps, tol), state)
    with eagerly(float), small_lapack():
        method, steps = as_floats(method, float), 0
        for width in widths(side, rank if state is None else state.low.rank):
            fresh, limit = generator.normal(size=(side, width)), most_rank(width, side)
            state = _start(method, fresh) if state is None else _widened(state, fresh)
            state, taken = _advance(method, state, float(tol), int(max_steps - steps), limit)
            steps += int(taken)
            if state.low.rank <= limit or steps >= max_steps:
                break
        if state.low.rank > limit:
            state = state._replace(gap=np.float64(np.inf))
        low, sparse = _finish(method, state, steps, float(tol))
        return Outcome(low.trimmed(), jax.tree.map(np.array, sparse), state)


def _widened(state: Any, fresh: np.ndarray) -> Any:
    """The state with its basis filled up from the random one, to the same width."""
    basis = np.hstack([state.low.basis, fresh])[:, : fresh.shape[1]]
    low = state.low._replace(basis=basis, values=fresh[0])
    return state._replace(low=low, gap=np.float64(np.inf))


_start = compiled(lambda method, basis: method.start(basis))


@compiled
def _advance(method: Method, state: Any, tol: Array, max_steps: Array, limit: Array) -> tuple:
    def unfinished(state: Any) -> Array:
        return (state.gap > tol) & (state.low.rank <= limit)

    return iterate(method.step, state, unfinished, max_steps)


@compiled
def _finish(method: Method, state: Any, steps: Array, tol: Array) -> tuple[LowRank, Array | None]:
    """The SVD of the last matrix, and the sparse part."""
    matrix, basis, _, rank = state.low
    tall = len(matrix) > matrix.shape[1]
    other = matrix @ basis if tall else matrix.T @ basis
    values = jnp.linalg.norm(other, axis=0) * (jnp.arange(basis.shape[1]) < rank)
    other = safe_ratio(other, values)
    left, right = (other, basis) if tall else (basis, other)
    sparse = jax.tree.map(lambda a: jnp.nan_to_num(a, posinf=0, neginf=0), method.sparse(state))
    return checked_result((left, values, right.T), state.gap, steps, tol, method.criterion), sparse


def checked_result(svd: tuple, gap: Array, steps: Array, tol: Array, criterion: str) -> LowRank:
    """The result of an iteration. One that failed gives zeros and an infinite gap."""
    finite = jnp.isfinite(svd[1]).all()
    left, values, right = (jnp.where(finite, part, 0) for part in svd)
    gap = jnp.where(finite & (gap >= 0), gap, jnp.inf)
    return LowRank.of(left, values, right, Status(gap, steps, gap <= tol, criterion))
