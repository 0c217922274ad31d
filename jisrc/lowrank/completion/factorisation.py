"""Complete a matrix as a product of two thin factors. A sparse matrix is never made dense.

Both methods minimise this objective, in which `alpha` acts as it does on the nuclear norm:

    ½ ‖mask ⊙ (matrix − U Vᵀ)‖² + ½ alpha (‖U‖² + ‖V‖²)
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_count, check_shape, is_traced, namespace
from jisrc.core.compilation import as_floats, compiled, eagerly, small_lapack
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.loops import iterate
from jisrc.lasso.dictionary import complete_rows
from jisrc.lowrank.completion.alternating import Als, ScaledGd, Side, State, offset_penalty
from jisrc.lowrank.completion.entries import both_sides
from jisrc.lowrank.completion.offsets import FIXED, Offsets
from jisrc.lowrank.parameters import Data, Mask, as_float, check_limits, public
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.spectral.driver import NO_DERIVATIVE, checked_result

_start = compiled(lambda method, right, offsets: method.start(right, offsets))


@compiled
def _advance(method: Als, state: State, tol: Array, max_steps: Array) -> tuple[LowRank, State]:
    state = state._replace(gap=jnp.sign(state.values[0] + state.penalty))
    state, steps = iterate(method.step, state, lambda state: state.gap > tol, max_steps)
    # What the penalty drives to zero gets there only in the limit.
    vanishing = state.values <= jnp.minimum(100 * tol, 1e-3) * method.alpha
    svd = state.left, jnp.where(vanishing, 0, state.values), state.right.T
    return checked_result(svd, state.gap, steps, tol, "relative change"), state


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
