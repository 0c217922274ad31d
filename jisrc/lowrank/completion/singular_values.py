"""Complete a dense matrix by penalising or limiting its singular values."""

from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_count, check_finite, namespace, real_array
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.parameters import Data, Mask, as_float, public
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.spectral import run
from jisrc.lowrank.spectral.admm import Admm
from jisrc.lowrank.spectral.fista import Fista, HuberLoss, LogisticLoss, SquaredLoss
from jisrc.lowrank.spectral.uzawa import Uzawa


@public
def nuclear_norm(
    matrix: Data, mask: Mask = None, *, noise: Scalar = 0, tol: Scalar = 1e-6, max_steps: int = 5000
) -> LowRank:
    """Find the matrix of least nuclear norm that agrees with the observed entries.

    It minimises ‖low‖* subject to ‖mask ⊙ (matrix − low)‖ ≤ noise, by ADMM.

    Parameters
    ----------
    $matrix
    $mask
    noise : float, default=0
        The Frobenius norm that the misfit on the observed entries may have.
    $admm_tol
    $max_steps

    Returns
    -------
    $completed
        Its `criterion` is "residual".

    References
    ----------
    Candès and Recht (2009); with noise, Candès and Plan (2010).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import nuclear_norm
    >>> np.allclose(nuclear_norm(matrix).matrix, truth, atol=1e-3)
    True
    """
    data = observe_matrix(matrix, mask, "matrix")
    method = Admm(data, noise=as_float("noise", noise, or_zero=True))
    return run(method, data.mask.shape, tol, max_steps).low


@public
def truncated_nuclear_norm(
    matrix: Data, mask: Mask = None, *, rank: int, tol: Scalar = 1e-6, max_steps: int = 5000
) -> LowRank:
    """Keep the observed entries, and minimise the sum of all but the largest singular values.

    The problem is not convex, so the iteration starts from the answer of `nuclear_norm`.

    Parameters
    ----------
    $matrix
    $mask
    rank : int
        The number of singular values that cost nothing.
    $admm_tol
    $max_steps

    Returns
    -------
    $completed
        Its `criterion` is "residual".

    References
    ----------
    Hu, Zhang, Ye, Li and He (2013).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import truncated_nuclear_norm
    >>> np.allclose(truncated_nuclear_norm(matrix, rank=3).matrix, truth, atol=1e-3)
    True
    """
    data = observe_matrix(matrix, mask, "matrix")
    check_count("rank", rank)
    return run(Admm(data, n_free=rank), data.mask.shape, tol, max_steps).low


@public
def svt(
    matrix: Data,
    mask: Mask = None,
    *,
    threshold: Scalar | None = None,
    step: Scalar | None = None,
    tol: Scalar = 1e-4,
    max_steps: int = 20_000,
) -> LowRank:
    """Complete a matrix by singular value thresholding.

    It minimises threshold ‖low‖* + ½ ‖low‖² subject to keeping the observed entries. The larger
    the threshold, the nearer the answer is to that of `nuclear_norm`.

    Parameters
    ----------
    $matrix
    $mask
    threshold : float, default=None
        The amount by which each step lowers the singular values. By default it is five times the
        Frobenius norm that the observed entries suggest for the whole matrix.
    step : float, default=None
        The size of the first steps. By default it is 1.2 over the fraction that is observed.
    tol : float, default=1e-4
        Stop when the misfit on the observed entries is this small, relative to their norm.
    max_steps : int, default=20000
        The most steps to take.

    Returns
    -------
    $completed
        Its `criterion` is "residual".

    References
    ----------
    Cai, Candès and Shen (2010).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import svt
    >>> np.allclose(svt(matrix).matrix, truth, atol=0.01)
    True
    """
    data = observe_matrix(matrix, mask, "matrix")
    count = data.mask.size
    threshold = 5 * count**0.5 * data.typical_size() if threshold is None else threshold
    step = 1.2 * count / data.mask.sum().clip(min=1) if step is None else step
    method = Uzawa(data, as_float("threshold", threshold), as_float("step", step))
    return run(method, data.mask.shape, tol, max_steps).low


@public
def soft_impute(
    matrix: Data, mask: Mask = None, *, alpha: Scalar, tol: Scalar = 1e-5, max_steps: int = 5000
) -> LowRank:
    """Complete a noisy matrix under a penalty on its nuclear norm.

    It minimises ½ ‖mask ⊙ (matrix − low)‖² + alpha ‖low‖*, by FISTA. `complete` can choose `alpha`.

    Parameters
    ----------
    $matrix
    $mask
    $alpha
    $fista_tol
    $max_steps

    Returns
    -------
    $completed
        Its `criterion` is "residual".

    References
    ----------
    Mazumder, Hastie and Tibshirani (2010); for the acceleration, Toh and Yun (2010).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import soft_impute
    >>> low = soft_impute(matrix, alpha=0.1)
    >>> int(low.rank), np.allclose(low.matrix, truth, atol=0.1)
    (3, True)
    """
    return next(soft_impute_path(matrix, mask, alphas=[alpha], tol=tol, max_steps=max_steps))


@public
def soft_impute_path(
    matrix: Data, mask: Mask = None, *, alphas: Iterable, tol: Scalar = 1e-5, max_steps: int = 5000
) -> Iterator[LowRank]:
    """Run `soft_impute` for a sequence of penalties, each from the answer for the one before.

    Parameters
    ----------
    $matrix
    $mask
    alphas : iterable of float
        The weights of the nuclear norm, from the largest to the smallest.
    $fista_tol
    max_steps : int, default=5000
        The most steps to take for each penalty.

    Yields
    ------
    LowRank
        The answer for each penalty, found only when it is asked for. Its `criterion` is "residual".

    References
    ----------
    Mazumder, Hastie and Tibshirani (2010).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import soft_impute_path
    >>> [int(low.rank) for low in soft_impute_path(matrix, alphas=[100, 20, 1])]
    [0, 1, 3]
    """
    return fista_path(SquaredLoss(observe_matrix(matrix, mask, "matrix")), alphas, tol, max_steps)


@public
def one_bit(
    matrix: Data, mask: Mask = None, *, alpha: Scalar, tol: Scalar = 1e-5, max_steps: int = 5000
) -> LowRank:
    """Estimate the log odds that each entry is positive, from the signs of the observed ones.

    It minimises the logistic loss plus alpha ‖low‖*. An entry of zero counts as negative.

    Parameters
    ----------
    $matrix
    $mask
    $alpha
    $fista_tol
    $max_steps

    Returns
    -------
    LowRank
        `matrix` holds the log odds of all entries. Its `criterion` is "residual".

    References
    ----------
    Davenport, Plan, van den Berg and Wootters (2014).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import one_bit
    >>> log_odds = one_bit(np.sign(matrix - 0.7), alpha=1.0).matrix
    >>> right = (log_odds > 0) == (truth > 0.7)
    >>> bool(right[np.isnan(matrix)].mean() > 0.9)
    True
    """
    return next(fista_path(logistic_loss(matrix, mask), [alpha], tol, max_steps))


def logistic_loss(matrix: Data, mask: Mask = None, centre: Scalar = 0.0) -> LogisticLoss:
    """The loss of `one_bit`, for a matrix that is added to the log odds `centre`."""
    data = observe_matrix(matrix, mask, "matrix")
    signs = data.restrict(2 * (data.values > 0).astype(data.values.dtype) - 1)
    # An observed infinity, which only a trace lets through, must still spoil the answer.
    return LogisticLoss(Observed(signs + 0 * data.values, data.mask), centre)


def fista_path(
    loss: SquaredLoss, alphas: Iterable, tol: Scalar = 1e-5, max_steps: int = 5000
) -> Iterator[LowRank]:
    """Minimise loss + alpha ‖low‖* for each of the `alphas`, each from the answer before."""
    state = None
    for alpha in alphas:
        method = Fista(loss, as_float("alpha", alpha))
        low, _, state = run(method, loss.data.mask.shape, tol, max_steps, state=state)
        yield low


@public
def svp(
    matrix: Data, mask: Mask = None, *, rank: int, tol: Scalar = 1e-5, max_steps: int = 5000
) -> LowRank:
    """Fit the observed entries at a given rank, by singular value projection.

    Each gradient step on the squared misfit is followed by a truncated SVD.

    Parameters
    ----------
    $matrix
    $mask
    $rank
    $fista_tol
    $max_steps

    Returns
    -------
    $completed
        Its `criterion` is "residual".

    References
    ----------
    Jain, Meka and Dhillon (2010).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import svp
    >>> np.allclose(svp(matrix, rank=3).matrix, truth, atol=1e-3)
    True
    """
    data = observe_matrix(matrix, mask, "matrix")
    check_count("rank", rank)
    return run(Fista(SquaredLoss(data), rank=rank), data.mask.shape, tol, max_steps, rank).low


@public
def recover_matrix(
    operator: Callable[[Array], Array],
    measurements: Data,
    shape: tuple[int, int],
    *,
    alpha: Scalar | None = None,
    rank: int | None = None,
    corner: Scalar | None = None,
    tol: Scalar = 1e-5,
    max_steps: int = 5000,
) -> LowRank:
    """Recover a matrix of low rank from linear measurements of it.

    Give either `alpha` or `rank`.

    Parameters
    ----------
    operator : callable
        A linear function from the matrix to its measurements, which JAX can trace. Concrete data
        is worked on in float64, and JAX 0.10 cannot trace one int64 NumPy array in both precisions.
        So if the operator also runs under your own `jit`, give its indices as int32.
    measurements : array of the shape that `operator` returns
        The measured values, with NaN for each missing one.
    shape : tuple of two int
        The shape of the matrix.
    alpha : float, default=None
        Minimise ½ ‖measurements − operator(low)‖² + alpha ‖low‖*.
    rank : int, default=None
        Minimise the misfit among the matrices of this rank.
    corner : float, default=None
        Huber's delta. A misfit beyond it is taken for a gross error, and costs only in proportion
        to its size. By default all misfits are squared.
    $fista_tol
    $max_steps

    Returns
    -------
    LowRank
        `matrix` has the given shape. Its `criterion` is "residual".

    References
    ----------
    Recht, Fazel and Parrilo (2010); with `rank`, Jain, Meka and Dhillon (2010).

    Examples
    --------
    Measure only the sums of two random entries, half as many as the matrix has.

    $full
    >>> from jisrc.lowrank import recover_matrix
    >>> pairs = rng.permutation(matrix.size).reshape(2, -1)
    >>> def sums(matrix):
    ...     return matrix.ravel()[pairs].sum(axis=0)
    >>> low = recover_matrix(sums, sums(matrix), matrix.shape, rank=3)
    >>> np.allclose(low.matrix, matrix, atol=1e-3)
    True
    """
    values = real_array("measurements", measurements)
    xp, delta = namespace(values, corner), np.inf if corner is None else as_float("corner", corner)
    # With a delta of zero, a missing measurement has no gradient.
    deltas, values = (xp.where(values == values, part, 0) for part in (delta, values))
    check_finite("measurements", values, "hide it with NaN if it is not data")
    loss = HuberLoss(jax.tree_util.Partial(operator), values, deltas, tuple(shape))
    if rank is not None and alpha is None:
        check_count("rank", rank)
        return run(Fista(loss, rank=rank), shape, tol, max_steps, rank).low
    if alpha is not None and rank is None:
        return run(Fista(loss, as_float("alpha", alpha)), shape, tol, max_steps).low
    raise ValueError("give one of alpha and rank")


@public
def incoherence(matrix: Data | LowRank, rank: int | None = None) -> tuple[float, float]:
    """Measure how concentrated a matrix's singular vectors are, which makes it hard to complete.

    Parameters
    ----------
    matrix : array of shape (n_rows, n_columns), or LowRank
        A matrix with no missing entry.
    rank : int, default=None
        The number of singular vectors to look at. By default it is the matrix's numerical rank.

    Returns
    -------
    standard : float
        The largest leverage score of a row or a column, over the mean one. It is 1 at best.
    joint : float
        The largest squared entry of U Vᵀ over the mean one, for the singular vectors U and V.

    References
    ----------
    Candès and Recht (2009).

    Examples
    --------
    >>> from jisrc.lowrank import incoherence
    >>> np.round(incoherence(np.ones((4, 4))), 6)
    array([1., 1.])
    >>> np.round(incoherence(np.diag([1.0, 0, 0, 0])), 6)
    array([ 4., 16.])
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
