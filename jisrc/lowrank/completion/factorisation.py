"""Complete a matrix as a product of two thin factors. A sparse matrix is never made dense.

Alternating least squares and ScaledGD both minimise this objective, in which `alpha` acts as it
does on the nuclear norm:

    ½ ‖mask ⊙ (matrix − U Vᵀ)‖² + ½ alpha (‖U‖² + ‖V‖²)

After each step the factors are rotated and scaled so that UᵀU = VᵀV is diagonal. That lowers the
penalty, and makes a diagonal preconditioner as good as a full one.

For `complete`, the same steps also fit an offset to each row and column, and weight the penalty on
each row of U and V by how often it is observed (Salakhutdinov and Srebro, 2010).
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_count, check_shape, is_traced, namespace
from jisrc.core.compilation import as_floats, compiled, eagerly, pytree, small_lapack
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import count_up, iterate
from jisrc.lasso.dictionary import complete_rows
from jisrc.lowrank.completion.entries import Entries, both_sides
from jisrc.lowrank.completion.fits import FIXED, Offsets
from jisrc.lowrank.parameters import Data, Mask, as_float, check_limits, public
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.spectral.driver import NO_DERIVATIVE, checked_result

# All of these are rules of thumb. The start takes so many steps of subspace iteration, and each
# half-step of ALS takes so many conjugate gradients.
POWER_STEPS, CG_STEPS = 4, 3
# The penalty starts at the first fraction of the largest singular value, and each step multiplies
# it by the second until it is `alpha`. Such continuation leads past poor local minima.
FIRST_PENALTY, CONTINUATION = 0.3, 0.4
# ScaledGD's step size is multiplied by the first factor when the gradient's squared norm grows by
# more than the second, and otherwise by the third.
BACKTRACK, DIVERGING, RECOVERY = 0.6, 1.2, 1.03
LEAST_STEP, MOST_STEP = 0.02, 0.5

# One array for the rows of the matrix, and one for its columns.
Pair: TypeAlias = tuple[Array, Array]


class State(NamedTuple):
    """The singular value decomposition is that of the product of the weighted factors."""

    left: Array
    values: Array
    right: Array  # as columns
    offsets: Pair | None  # as columns
    penalty: Array
    step_size: Array
    squared_gradient: Array
    gap: Array


class Side(NamedTuple):
    """The rows of the matrix, or its columns."""

    entries: Entries
    weights: Scalar  # of each one's penalty
    offset_penalty: Scalar


class Regression(NamedTuple):
    """One side's ridge regressions on the other side's factor, for the unknowns `own`."""

    entries: Entries
    own: Array
    other: Array
    penalties: Array
    preconditioner: Array  # it is zero for an unknown that is held fixed

    def gradient(self) -> Array:
        return self.entries.gradient(self.own, self.other) + self.penalties * self.own


def with_offsets(factors: Pair, offsets: Pair | None, side: int = 0) -> Pair:
    """That side's factor and the other's, widened so that their product adds the offsets."""
    own, other = factors[side], factors[1 - side]
    if offsets is None:
        return own, other
    own = jnp.hstack([own, offsets[side], jnp.ones_like(offsets[side])])
    return own, jnp.hstack([other, jnp.ones_like(offsets[1 - side]), offsets[1 - side]])


def offset_penalty(penalty: Scalar, alpha: Scalar, noise_alpha: Scalar) -> Array:
    """An `alpha` under `noise_alpha` implies less noise, so the offsets are shrunk less."""
    xp = namespace(alpha)
    return xp.where(penalty < FIXED, penalty * xp.minimum(alpha / noise_alpha, 1) ** 2, penalty)


@pytree
class Als:
    """The problem, and the steps of alternating least squares on it.

    `noise_norm` is the norm of all that the offsets leave unexplained, or 0, and `noise_alpha` is
    the penalty that would suit the data if all of that were noise. `span` is an orthonormal basis
    in which the right factor must lie.
    """

    sides: tuple[Side, ...]
    alpha: Scalar
    noise_norm: Scalar
    noise_alpha: Scalar
    span: Array | None = None

    def project(self, factor: Array) -> Array:
        return factor if self.span is None else self.span @ (self.span.T @ factor)

    def start(self, right: Array, offsets: Pair | None) -> State:
        """The leading singular vectors of what the offsets leave, with zeros in the holes."""
        roots, rank = [side.weights**0.5 for side in self.sides], right.shape[1]
        offsets = offsets and (offsets[0], self.project(offsets[1]))

        def times(side: int, other: Array) -> Array:
            entries = self.sides[side].entries
            pair = jnp.zeros((len(entries.counts), rank), other.dtype), other / roots[1 - side]
            factors = with_offsets(pair[::-1] if side else pair, offsets, side)
            return -entries.gradient(*factors)[:, :rank] / roots[side]

        def power_step(_: Array, right: Array) -> Array:
            return jnp.linalg.qr(self.project(times(1, times(0, right))))[0]

        right = count_up(POWER_STEPS, power_step, right)
        left, values, right = svd_of_product(times(0, right), right)
        one, penalty = values[0] ** 0, FIRST_PENALTY * values[0]
        gap = jnp.sign(penalty)
        return State(left, values, right, offsets, penalty, one * MOST_STEP, one * jnp.inf, gap)

    def regression(self, side: int, factors: Pair, state: State) -> Regression:
        """The preconditioner is one over the curvature that typical entries would give."""
        (entries, weights, penalty), rank = self.sides[side], factors[0].shape[1]
        own, other = with_offsets(factors, state.offsets, side)
        penalties, free = state.penalty * weights, jnp.ones((), own.dtype)
        if state.offsets is not None:
            places = jnp.arange(rank + 2)
            penalty = offset_penalty(penalty, state.penalty, self.noise_alpha)
            penalties = jnp.where(places < rank, penalties, jnp.where(places == rank, penalty, 0))
            free = ((places <= rank) & (penalties < FIXED)).astype(own.dtype)
        counts = entries.counts.mean() if side and self.span is not None else entries.counts
        uses = self.sides[1 - side].entries.counts
        curvature = counts * safe_ratio(jnp.sum(uses * other**2, axis=0), uses.sum()) + penalties
        return Regression(entries, own, other, penalties, safe_ratio(free, curvature))

    def conjugate_gradients(self, problem: Regression, coupled: bool) -> Array:
        """A few steps on each row's regression, or on all as one if `span` has `coupled` them."""
        entries, own, other, penalties, scales = problem
        project = self.project if coupled else lambda factor: factor

        def dot(first: Array, second: Array) -> Array:
            return jnp.sum(first * second, axis=None if coupled else 1, keepdims=True)

        def step(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            own, residual, direction = carry
            change = project(penalties * direction + entries.gradient(direction, other, 0))
            size = dot(residual, scales * residual)
            length = safe_ratio(size, dot(direction, change))
            residual -= length * change
            beta = safe_ratio(dot(residual, scales * residual), size)
            return own + length * direction, residual, scales * residual + beta * direction

        residual = project(-problem.gradient())
        return count_up(CG_STEPS, step, (own, residual, scales * residual))[0]

    def update(self, factors: Pair, state: State) -> tuple[Pair, State]:
        for side, coupled in (0, False), (1, self.span is not None):
            solved = self.conjugate_gradients(self.regression(side, factors, state), coupled)
            factors, state = store_side(side, solved, factors, state)
        return factors, state

    def step(self, state: State) -> State:
        arrived, weights = state.penalty <= self.alpha, [side.weights**0.5 for side in self.sides]
        # A component that a higher penalty has shrunk away must be able to come back.
        roots = jnp.sqrt(jnp.maximum(state.values, jnp.where(arrived, 0, 0.1 * state.penalty)))
        factors: Pair = state.left * roots / weights[0], state.right * roots / weights[1]
        old = with_offsets(factors, state.offsets)
        penalty = jnp.maximum(CONTINUATION * state.penalty, self.alpha)
        factors, state = self.update(factors, state._replace(penalty=penalty))
        new = with_offsets(factors, state.offsets)
        # A change that is small beside the noise is of no account, even if the factors are too.
        floor = self.noise_norm * jnp.minimum(penalty / self.noise_alpha, 1)
        floor = jnp.maximum(floor + penalty, 1e-6 * norm(new[0]) * norm(new[1]))
        left, values, right = svd_of_product(factors[0] * weights[0], factors[1] * weights[1])
        gap = safe_ratio(product_distance(old, new), jnp.maximum(norm(values), floor))
        gap = jnp.where(arrived, gap, jnp.maximum(gap, 1))
        penalty = jnp.where(penalty < 1e-6 * values[0], self.alpha, penalty)
        return state._replace(left=left, values=values, right=right, penalty=penalty, gap=gap)


@pytree
class ScaledGd(Als):
    """One preconditioned gradient step on both factors at once, shortened if the gradient grows."""

    def update(self, factors: Pair, state: State) -> tuple[Pair, State]:
        problems = [self.regression(side, factors, state) for side in (0, 1)]
        pairs = [(problem, problem.gradient()) for problem in problems]
        squared = sum(jnp.vdot(each, problem.preconditioner * each) for problem, each in pairs)
        factor = jnp.where(squared > DIVERGING * state.squared_gradient, BACKTRACK, RECOVERY)
        size = jnp.clip(state.step_size * factor, LEAST_STEP, MOST_STEP)
        for side, (problem, gradient) in enumerate(pairs):
            moved = problem.own - size * problem.preconditioner * gradient
            factors, state = store_side(side, moved, factors, state)
        return factors, state._replace(step_size=size, squared_gradient=jnp.asarray(squared))


def store_side(side: int, unknowns: Array, factors: Pair, state: State) -> tuple[Pair, State]:
    """The factors and the state, with one side's factor and offsets read from its `unknowns`."""

    def replaced(pair: Pair, new: Array) -> Pair:
        return (pair[0], new) if side else (new, pair[1])

    rank = factors[0].shape[1]
    offsets = state.offsets and replaced(state.offsets, unknowns[:, rank : rank + 1])
    return replaced(factors, unknowns[:, :rank]), state._replace(offsets=offsets)


def product_distance(old: Pair, new: Pair) -> Array:
    """‖new₀ new₁ᵀ − old₀ old₁ᵀ‖, from the factors' changes, so that no large terms cancel."""
    left, right = new[0] - old[0], new[1] - old[1]
    square = jnp.vdot(left.T @ left, new[1].T @ new[1])
    square += jnp.vdot(right.T @ right, old[0].T @ old[0])
    return jnp.sqrt(abs(square + 2 * jnp.vdot(left.T @ old[0], new[1].T @ right)))


def svd_of_product(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """The thin SVD of `left @ right.T`, with the singular vectors of both sides as columns."""
    linalg = namespace(left, right).linalg
    (left, first), (right, second) = linalg.qr(left), linalg.qr(right)
    rotation, values, other_rotation = linalg.svd(first @ second.T, full_matrices=False)
    return left @ rotation, values, right @ other_rotation.T


@compiled
def _advance(method: Als, state: State, tol: Array, max_steps: Array) -> tuple[LowRank, State]:
    state = state._replace(gap=jnp.sign(state.values[0] + state.penalty))
    state, steps = iterate(method.step, state, lambda state: state.gap > tol, max_steps)
    # What the penalty drives to zero gets there only in the limit.
    vanishing = state.values <= jnp.minimum(100 * tol, 1e-3) * method.alpha
    svd = state.left, jnp.where(vanishing, 0, state.values), state.right.T
    return checked_result(svd, state.gap, steps, tol, "relative change"), state


_start = compiled(Als.start)


def _span_of(side: Data, count: int) -> Array:
    """An orthonormal basis of the side information, with zero columns beyond its rank."""
    side = complete_rows(side, "side")
    check_shape("side", side, [(count, None)], f"it needs a row for each of {count} columns")
    span, values, _ = namespace(side).linalg.svd(side, full_matrices=False)
    return span * (values > np.finfo(side.dtype).eps * len(side) * values[0])


def factor_path(
    kind: type[Als],
    matrix: Data,
    mask: Mask,
    alphas: Iterable,
    rank: int,
    tol: Scalar,
    max_steps: int,
    side: Data | None = None,
    weights: tuple = (1.0, 1.0),
    offsets: Offsets | None = None,
) -> Iterator[tuple[LowRank, Offsets | None]]:
    """Run `Als` or `ScaledGd` for each of the decreasing `alphas`, each from the answer before.

    `weights` holds a column of the penalty's weights for the rows, and one for the columns. Each
    answer's singular vectors are then orthonormal in those weights. `offsets` are refitted along
    with the factors, and their centre must have been removed from the matrix.
    """
    check_count("rank", rank)
    check_limits(tol, max_steps)
    entries = both_sides(matrix, mask)
    shape = [len(each.counts) for each in entries]
    start = offsets and (offsets.rows[:, None], offsets.columns[:, None])
    penalties, noise = (offsets.penalties, offsets.noise) if offsets else ((FIXED, FIXED), 0.0)
    # Noise alone has a spectral norm of about four times `noise_alpha`.
    noise_alpha = noise * sum(each.counts.mean() ** 0.5 for each in entries) / 4 if noise else 1.0
    noise_norm = noise * (shape[0] * shape[1]) ** 0.5
    span = None if side is None else _span_of(side, shape[1])
    method = kind(tuple(map(Side, entries, weights, penalties)), 0.0, noise_norm, noise_alpha, span)
    right, state = np.random.default_rng(0).normal(size=(shape[1], min(rank, *shape))), None
    for alpha in alphas:
        method = replace(method, alpha=as_float("alpha", alpha, or_zero=True))
        traced = is_traced(method, tol, max_steps)
        with nullcontext() if traced else eagerly(float), small_lapack():
            dtype = jnp.result_type(entries[0].counts) if traced else float
            method, tol = refuse_derivative(NO_DERIVATIVE, (as_floats(method, dtype), tol))
            state = state or _start(method, jnp.asarray(right, dtype), start)
            low, state = _advance(method, state, tol, max_steps)
            low = low if traced else low.trimmed()
        if offsets is not None and state.offsets is not None:
            rows, columns = (np.asarray(part)[:, 0] for part in state.offsets)
            lowered = tuple(offset_penalty(np.array(penalties), alpha, noise_alpha).tolist())
            offsets = offsets._replace(rows=rows, columns=columns, penalties=lowered)
        roots = [each**0.5 for each in weights]
        yield low._replace(left=low.left / roots[0], right=(low.right.T / roots[1]).T), offsets


@public
def als(
    matrix: Data,
    mask: Mask = None,
    *,
    rank: int,
    alpha: Scalar = 0.0,
    side: Data | None = None,
    tol: Scalar = 1e-6,
    max_steps: int = 2000,
) -> LowRank:
    """Complete a dense or sparse matrix at a given rank, by alternating least squares.

    It minimises ½ ‖mask ⊙ (matrix − U Vᵀ)‖² + ½ alpha (‖U‖² + ‖V‖²) over U and V in turn.

    Parameters
    ----------
    $dense_or_sparse
    $mask
    rank : int
        The number of columns of U and V.
    alpha : float, default=0.0
        The weight of the penalty, which acts as on the nuclear norm. Noisy data needs one.
    side : array of shape (n_columns, n_side_features), default=None
        Features of the columns. Each row of the answer is a linear function of them, so a column
        with no observed entry is completed too.
    tol : float, default=1e-6
        Stop when the relative change of U Vᵀ in a step is this small.
    max_steps : int, default=2000
        The most steps to take.

    Returns
    -------
    LowRank
        `at(rows, columns)` gives entries of the fit, and `matrix` gives all of them. Its
        `criterion` is "relative change".

    References
    ----------
    Hastie, Mazumder, Lee and Zadeh (2015); with `side`, Jain and Dhillon (2013).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import als
    >>> np.allclose(als(matrix, rank=3).matrix, truth, atol=1e-3)
    True
    """
    return next(factor_path(Als, matrix, mask, [alpha], rank, tol, max_steps, side))[0]


@public
def scaled_gd(
    matrix: Data,
    mask: Mask = None,
    *,
    rank: int,
    alpha: Scalar = 0.0,
    tol: Scalar = 1e-6,
    max_steps: int = 10_000,
) -> LowRank:
    """Complete a dense or sparse matrix at a given rank, by scaled gradient descent.

    The objective is that of `als`. The steps are cheaper and more numerous, and their number does
    not depend on the matrix's condition number.

    Parameters
    ----------
    $dense_or_sparse
    $mask
    $rank
    alpha : float, default=0.0
        The weight of the penalty, which acts as on the nuclear norm. Noisy data needs one.
    tol : float, default=1e-6
        Stop when the relative change of the fit in a step is this small.
    max_steps : int, default=10000
        The most steps to take.

    Returns
    -------
    LowRank
        `at(rows, columns)` gives entries of the fit, and `matrix` gives all of them. Its
        `criterion` is "relative change".

    References
    ----------
    Tong, Ma and Chi (2021).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import scaled_gd
    >>> np.allclose(scaled_gd(matrix, rank=3).matrix, truth, atol=1e-3)
    True
    """
    return next(factor_path(ScaledGd, matrix, mask, [alpha], rank, tol, max_steps))[0]
