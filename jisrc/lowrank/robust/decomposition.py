"""Principal component pursuit and GoDec, on a matrix as it is."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array, Scalar, check_count
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import norm, safe_ratio
from jisrc.core.loops import count_up
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.parameters import Data, Mask, as_float, public
from jisrc.lowrank.results import Separation
from jisrc.lowrank.spectral import Method, run
from jisrc.lowrank.spectral.admm import Admm, first_gap
from jisrc.lowrank.spectral.shrinkage import Shrunk, keep_largest, shrink, warm_up

# These are rules of thumb: the fraction of the entries that GoDec sets aside by default, and how
# far the convex problem is solved from which it starts.
DEFAULT_FRACTION = 0.05
START: dict = {"tol": 1e-4, "max_steps": 500}


def default_alpha(data: Observed) -> Array:
    """1 / √(the longer side × the observed fraction)."""
    return (min(data.mask.shape) / data.mask.sum().clip(min=1)) ** 0.5


@public
def pcp(
    matrix: Data,
    mask: Mask = None,
    *,
    alpha: Scalar | None = None,
    noise: Scalar | None = None,
    softness: Scalar | None = None,
    tol: Scalar = 1e-6,
    max_steps: int = 10_000,
) -> Separation:
    """Separate a matrix into low rank and sparse gross errors, by principal component pursuit.

    It minimises ‖low‖* + alpha ‖sparse‖₁, where the two parts add up to the observed entries. For
    data that also has small dense noise, give `noise` or `softness`. The size of a gross error does
    not matter.

    Parameters
    ----------
    $matrix
    $mask
    alpha : float, default=None
        The weight of the errors. By default it is 1 / √(the longer side × the observed fraction).
    noise : float, default=None
        The Frobenius norm of what the two parts may leave unexplained. By default it is zero.
    softness : float, default=None
        The noise penalty: what the parts leave unexplained costs its squared norm over 2 softness.
    $admm_tol
    max_steps : int, default=10000
        The most steps to take.

    Returns
    -------
    Separation
        The parts `low` and `sparse`. `low.criterion` is "residual".

    References
    ----------
    Candès, Li, Ma and Wright (2011); with noise, Zhou, Li, Wright, Candès and Ma (2010).

    Examples
    --------
    $corrupted
    >>> from jisrc.lowrank import pcp
    >>> low, sparse = pcp(truth + errors)
    >>> int(low.rank), np.allclose(sparse, errors, atol=1e-3)
    (3, True)
    """
    data = observe_matrix(matrix, mask, "matrix")
    if noise is not None and softness is not None:
        raise ValueError("give noise or softness, not both")
    alpha = as_float("alpha", default_alpha(data) if alpha is None else alpha)
    noise = None if noise is None else as_float("noise", noise, or_zero=True)
    penalty = None if softness is None else as_float("softness", softness, or_zero=True)
    return Separation(*run(Admm(data, alpha, noise, penalty), data.mask.shape, tol, max_steps)[:2])


class State(NamedTuple):
    low: Shrunk
    outliers: Array  # true at the entries that are set aside
    gap: Array
    ahead: Array  # the matrix with momentum, from which the next step starts
    streak: Array  # the steps since the momentum was restarted


@pytree
class GoDec(Method[State]):
    """Set the largest `fraction` of the residuals aside, and fit the other entries at `rank`."""

    criterion = "relative change"

    data: Observed
    rank: int
    fraction: Scalar
    guess: Array  # of the low rank. From a poor one, good entries would be set aside for ever.
    threshold: Scalar = 0.0  # by which the singular values are lowered
    centred: bool = static(False)

    def target(self, fit: Array, outliers: Array) -> Array:
        return jnp.where(self.data.mask & ~outliers, self.data.values, fit)

    def errors(self, fit: Array) -> Array:
        """The largest residuals. Bisecting their bits finds the cutoff sooner than XLA sorts."""
        residual = self.data.restrict(self.data.values - fit)
        sizes = jnp.abs(residual) * safe_ratio(1, norm(self.guess), 1)
        sizes = lax.bitcast_convert_type(sizes.astype("f"), "i4")
        count = self.fraction * self.data.mask.sum().astype(residual.dtype) + 0.5

        def decide(bit: Array, cutoff: Array) -> Array:
            higher = cutoff | (2**30 >> bit).astype("i4")
            return jnp.where(jnp.count_nonzero(sizes >= higher) > count, higher, cutoff)

        return jnp.where(sizes > count_up(31, decide, jnp.int32(0)), residual, 0)

    def start(self, basis: Array) -> State:
        outliers = self.errors(self.guess) != 0
        low = warm_up(self.target(self.guess, outliers), basis)._replace(matrix=self.guess)
        gap = first_gap(self.data, jnp.abs(self.data.values).max())
        return State(low, outliers, gap, self.guess, 0 * gap)

    def step(self, state: State) -> State:
        target = self.target(state.ahead, state.outliers)
        low = shrink(target, state.low.basis, keep_largest(self.rank, self.threshold), self.centred)
        change, move = low.matrix - state.ahead, low.matrix - state.low.matrix
        streak = jnp.where(jnp.vdot(change, move) > 0, state.streak + 1, 0)
        ahead = low.matrix + streak / (streak + 3) * move
        gap = safe_ratio(norm(change), norm(target))
        return State(low, self.errors(ahead) != 0, gap, ahead, streak)

    def sparse(self, state: State) -> Array:
        return self.errors(state.low.matrix)


@public
def godec(
    matrix: Data,
    mask: Mask = None,
    *,
    rank: int,
    share: Scalar = DEFAULT_FRACTION,
    tol: Scalar = 1e-6,
    max_steps: int = 10_000,
) -> Separation:
    """Fit a matrix at a given rank, with a given fraction of its entries set aside as errors.

    This is GoDec with momentum. The problem is not convex, so it starts from a rough `pcp`, whose
    steps are not counted.

    Parameters
    ----------
    $matrix
    $mask
    rank : int
        The rank of `low`.
    share : float, default=0.05
        The fraction of the observed entries that are set aside. It must be under 1.
    tol : float, default=1e-6
        Stop when the relative change of `low` in a step is this small.
    max_steps : int, default=10000
        The most steps to take.

    Returns
    -------
    Separation
        The parts `low` and `sparse`. `low.criterion` is "relative change".

    References
    ----------
    Zhou and Tao (2011).

    Examples
    --------
    $corrupted
    >>> from jisrc.lowrank import godec
    >>> low, sparse = godec(truth + errors, rank=3)
    >>> np.allclose(low.matrix, truth, atol=1e-3)
    True
    """
    data = observe_matrix(matrix, mask, "matrix")
    check_count("rank", rank)
    fraction = as_float("share", share, or_zero=True)
    if isinstance(fraction, float) and fraction >= 1:
        raise ValueError(f"share must be under 1, got {fraction}")
    method = GoDec(data, rank, fraction, pcp(*data, **START).low.matrix)
    return Separation(*run(method, data.mask.shape, tol, max_steps, rank)[:2])
