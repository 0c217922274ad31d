"""Complete a dense matrix through its singular values. NaN is missing, as is a false `mask`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from jisrc.core.arrays import Array, check_count, check_finite, namespace, real_array
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.settings import default_settings
from jisrc.lowrank.descent import Descent, Logistic, Measured, Squares, Uzawa
from jisrc.lowrank.spectral import LowRank, as_float, run
from jisrc.lowrank.splitting import Splitting


@default_settings()
def nuclear_norm(
    matrix: Any, mask: Any = None, *, noise: Any = 0.0, tol: Any = 1e-6, max_steps: Any = 5000
) -> LowRank:
    """The least nuclear norm whose misfit has a norm of at most `noise`: the survey's (16), (17).

    >>> nuclear_norm([[1.0, 1.0, 1.0], [1.0, 1.0, 1.0], [1.0, 1.0, np.nan]]).matrix.round(2)[2]
    array([1., 1., 1.])
    """
    data = observe_matrix(matrix, mask, "matrix")
    method = Splitting(data, noise=as_float("noise", noise, or_zero=True))
    return run(method, data.mask.shape, tol, max_steps)[0]


@default_settings()
def truncated_nuclear_norm(
    matrix: Any, mask: Any = None, *, rank: Any, tol: Any = 1e-6, max_steps: Any = 5000
) -> LowRank:
    """As `nuclear_norm`, but the largest `rank` singular values are free: (21), not convex."""
    data = observe_matrix(matrix, mask, "matrix")
    check_count("rank", rank)
    return run(Splitting(data, spare=rank), data.mask.shape, tol, max_steps)[0]


@default_settings()
def svt(
    matrix: Any,
    mask: Any = None,
    *,
    threshold: Any = None,
    step: Any = None,
    tol: Any = 1e-4,
    max_steps: Any = 20_000,
) -> LowRank:
    """Minimise threshold ‖low‖* + ½ ‖low‖² with the observed entries kept: (19).

    This is singular value thresholding (Cai, Candès and Shen, 2010). By default `threshold` is five
    times the whole matrix's estimated norm, and `step` is 1.2 over the observed share. `gap` is the
    relative misfit.
    """
    data = observe_matrix(matrix, mask, "matrix")
    count = data.mask.size
    threshold = 5 * count**0.5 * data.typical_size() if threshold is None else threshold
    step = 1.2 * count / data.mask.sum().clip(min=1) if step is None else step
    method = Uzawa(data, as_float("threshold", threshold), as_float("step", step))
    return run(method, data.mask.shape, tol, max_steps)[0]


@default_settings()
def soft_impute(
    matrix: Any, mask: Any = None, *, alpha: Any, tol: Any = 1e-5, max_steps: Any = 5000
) -> LowRank:
    """Minimise ½ ‖mask ⊙ (matrix − low)‖² + alpha ‖low‖*, with acceleration: (20)."""
    return next(soft_impute_path(matrix, mask, alphas=[alpha], tol=tol, max_steps=max_steps))


def soft_impute_path(
    matrix: Any, mask: Any = None, *, alphas: Iterable, tol: Any = 1e-5, max_steps: Any = 5000
) -> Iterator[LowRank]:
    """`soft_impute` for each of the falling `alphas` in turn, each started from the last."""
    return _path(Squares(observe_matrix(matrix, mask, "matrix")), alphas, tol, max_steps)


@default_settings()
def one_bit(
    matrix: Any, mask: Any = None, *, alpha: Any, tol: Any = 1e-5, max_steps: Any = 5000
) -> LowRank:
    """The log odds that each entry is positive, by logistic loss + alpha ‖low‖*.

    Only whether an observed entry is above zero is read. After Davenport et al. (2014).
    """
    return next(one_bit_path(matrix, mask, alphas=[alpha], tol=tol, max_steps=max_steps))


def one_bit_path(
    matrix: Any,
    mask: Any = None,
    *,
    alphas: Iterable,
    centre: Any = 0.0,
    tol: Any = 1e-5,
    max_steps: Any = 5000,
) -> Iterator[LowRank]:
    """`one_bit` for each of the falling `alphas` in turn, as a change to the log odds `centre`."""
    data = observe_matrix(matrix, mask, "matrix")
    signs = data.restrict(2 * (data.values > 0).astype(data.values.dtype) - 1)
    # An observed infinity, which only a trace lets through, must still spoil the answer.
    signs += 0 * data.values
    return _path(Logistic(Observed(signs, data.mask), centre), alphas, tol, max_steps)


def _path(loss: Squares, alphas: Iterable, tol: Any, max_steps: Any) -> Iterator[LowRank]:
    state = None
    for alpha in alphas:
        method = Descent(loss, as_float("alpha", alpha))
        found, state = run(method, loss.data.mask.shape, tol, max_steps, state=state)
        yield found


@default_settings()
def svp(
    matrix: Any, mask: Any = None, *, rank: Any, tol: Any = 1e-5, max_steps: Any = 5000
) -> LowRank:
    """The least misfit at `rank`, by singular value projection (Jain, Meka and Dhillon, 2010)."""
    data = observe_matrix(matrix, mask, "matrix")
    check_count("rank", rank)
    return run(Descent(Squares(data), rank=rank), data.mask.shape, tol, max_steps, rank)[0]


@default_settings()
def recover_matrix(
    operator: Callable[[Array], Array],
    measurements: Any,
    shape: tuple[int, int],
    *,
    alpha: Any = None,
    rank: Any = None,
    corner: Any = None,
    tol: Any = 1e-5,
    max_steps: Any = 5000,
) -> LowRank:
    """A matrix of that `shape` from `measurements ≈ operator(matrix)`: the survey's (14), relaxed.

    Args:
        operator: A linear function that JAX can trace.
        measurements: NaN is missing.
        shape: Of the matrix.
        alpha: Minimise ½ ‖misfit‖² + alpha ‖low‖*.
        rank: Or minimise the misfit at this rank.
        corner: A misfit beyond this is a sparse gross error, and costs only in proportion.
        tol: The gap at which to stop.
        max_steps: The most steps.
    """
    if (alpha is None) == (rank is None):
        raise ValueError("give one of alpha and rank")
    values = real_array("measurements", measurements)
    found = jax.eval_shape(operator, jax.ShapeDtypeStruct(shape, np.float32)).shape
    if found != values.shape:
        raise ValueError(f"measurements has shape {values.shape}, but the operator gives {found}")
    xp, corner = namespace(values, corner), np.inf if corner is None else as_float("corner", corner)
    values, corner = (
        xp.nan_to_num(values, posinf=np.inf, neginf=-np.inf),
        xp.where(values == values, corner, 0),
    )
    check_finite("measurements", values, "hide it with NaN if it is not data")
    if rank is not None:
        check_count("rank", rank)
    loss = Measured(jax.tree_util.Partial(operator), values, corner, tuple(shape))
    method = Descent(loss, rank=rank) if alpha is None else Descent(loss, as_float("alpha", alpha))
    return run(method, shape, tol, max_steps, rank)[0]


def incoherence(matrix: Any, rank: int | None = None) -> tuple[float, float]:
    """The least μ and μ₁ for which the survey's (25) and (26) hold. Small ones complete easily.

    `matrix` is complete, or a `LowRank`. By default `rank` is its numerical rank.

    >>> np.round(incoherence(np.ones((4, 6))), 6)
    array([1., 1.])
    """
    if not isinstance(matrix, LowRank):
        array = real_array("matrix", matrix)
        check_finite("matrix", array, "complete it first")
        matrix = LowRank(*np.linalg.svd(array, full_matrices=False))
        rank = rank or int(np.linalg.matrix_rank(array))
    left, right = matrix.left[:, :rank], matrix.right[:rank]
    if not left.size:
        raise ValueError("the zero matrix has no singular vectors, and so no incoherence")
    standard = max(len(side) * (side**2).sum(axis=1).max() for side in (left, right.T))
    joint = len(left) * right.shape[1] * np.abs(left @ right).max() ** 2
    return float(standard / len(right)), float(joint / len(right))
