"""Complete a matrix as a product of two thin factors. A sparse matrix is never made dense.

Both methods minimise the survey's (23), halved, in which `alpha` acts as on the nuclear norm:

    ½ ‖mask ⊙ (matrix − U Vᵀ)‖² + ½ alpha (‖U‖² + ‖V‖²)
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, check_number, check_shape, is_traced, namespace
from jisrc.core.compilation import as_floats, compiled, eagerly, small_lapack
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.loops import iterate
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import complete_rows
from jisrc.lowrank.alternating import Alternating, Scaled, Side, State, offset_penalty
from jisrc.lowrank.entries import both_sides
from jisrc.lowrank.offsets import FIXED, Offsets
from jisrc.lowrank.spectral import NO_DERIVATIVE, LowRank, as_float

_start = compiled(lambda method, right, offsets: method.start(right, offsets))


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
    weights: tuple = (1.0, 1.0),
    offsets: Offsets | None = None,
    tol: Any = 1e-6,
    max_steps: Any = 2000,
) -> Iterator[tuple[LowRank, Offsets | None]]:
    """`als`, or `scaled_gd`, for each of the falling `alphas`, each started from the last.

    `weights` holds a column of the penalty's weights for the rows, and one for the columns. Each
    answer's singular vectors are then orthonormal in those weights. `offsets` are refitted along
    with the factors, and their centre must have been removed from the matrix.
    """
    check_count("rank", rank)
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    entries = both_sides(matrix, mask)
    shape, span = [len(each.counts) for each in entries], None
    if side is not None:
        side = complete_rows(side, "side")
        check_shape(
            "side", side, [(shape[1], None)], f"it needs a row for each of {shape[1]} columns"
        )
        span, sizes, _ = namespace(side).linalg.svd(side, full_matrices=False)
        span = span * (sizes > np.finfo(side.dtype).eps * len(side) * sizes[0])
    start, penalties, noise_norm, noise_alpha = None, (FIXED, FIXED), 0.0, 1.0
    if offsets is not None:
        start, penalties = (offsets.rows[:, None], offsets.columns[:, None]), offsets.penalties
        noise_norm = offsets.noise * np.prod(shape) ** 0.5
        # Noise alone has a spectral norm of about four times this.
        noise_alpha = offsets.noise * sum(each.counts.mean() ** 0.5 for each in entries) / 4 or 1.0
    rows, columns = map(Side, entries, weights, penalties)
    method = (Scaled if scaled else Alternating)(
        (rows, columns), 0.0, noise_norm, noise_alpha, span
    )
    right = np.random.default_rng(0).normal(size=(shape[1], min(rank, *shape)))
    state = None
    for alpha in alphas:
        method = dataclasses.replace(method, alpha=as_float("alpha", alpha, or_zero=True))
        traced = is_traced(method, tol, max_steps)
        with contextlib.nullcontext() if traced else eagerly(float), small_lapack():
            method = as_floats(method, jnp.result_type(entries[0].counts) if traced else float)
            method, tol = refuse_derivative(NO_DERIVATIVE, (method, tol))
            state = state or _start(method, jnp.asarray(right, method.alpha.dtype), start)
            found, state = _advance(method, state, tol, max_steps)
            found = found.trimmed()
        left, right = found.left / weights[0] ** 0.5, (found.right.T / weights[1] ** 0.5).T
        if offsets is not None:
            moved = [np.asarray(part)[:, 0] for part in state.offsets]
            lowered = tuple(offset_penalty(np.array(penalties), alpha, noise_alpha).tolist())
            offsets = offsets._replace(rows=moved[0], columns=moved[1], penalties=lowered)
        yield found._replace(left=left, right=right), offsets


@default_settings()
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
    return next(factor_path(matrix, mask, rank=rank, alphas=[alpha], **options))[0]


@default_settings()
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
    return next(factor_path(matrix, mask, rank=rank, alphas=[alpha], **options))[0]
