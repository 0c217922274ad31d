"""A covariance over time: a non-negative mixture of fixed bases, weighted by marginal likelihood.

The bases are a nugget, a constant for each series, Matérn kernels of three orders at several
scales, and damped cosines at each period and its harmonics (Rasmussen and Williams, 2006, ch. 4).
"""

from typing import NamedTuple

import numpy as np

from jisrc.imputation.series.timeline import TICKS_PER_STEP

# The length scales, in steps, of the Matérn kernels of order 1/2, 3/2 and 5/2.
ROUGH, SMOOTH, SMOOTHER = (1, 4, 16, 64, 512), (2, 6, 18, 54, 162), (2, 5, 12)
# Harmonics share a weight within each of these bands, and fade over so many periods.
BANDS, MEMORIES = ((1, 1), (2, 2), (3, 4), (5, 12)), (2, 30)
# The nugget is at least this fraction of the variance, which keeps every solve well conditioned.
JITTER = 1e-8
ITERATIONS, MOMENTUM = 16, 0.6


class Kernel(NamedTuple):
    """`weights` are the variances of the nugget and then of each basis. `periods` are in steps."""

    periods: np.ndarray
    weights: np.ndarray

    @staticmethod
    def white() -> "Kernel":
        """The kernel of independent cells with unit variance."""
        periods = np.zeros(0)
        return Kernel(periods, np.append(1.0, np.zeros(len(bases(np.zeros(1), periods)))))

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariances, less the nugget, of two batches of ticks: (..., m, n)."""
        lags, index = distinct_lags(first, second)
        return (self.weights[1:] @ bases(lags, self.periods))[index]


def bases(lags: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """The correlation of each basis at each of `lags`, which are in steps: (n_bases, n_lags)."""
    rough = lags / np.array(ROUGH)[:, None]
    smooth = 3**0.5 * lags / np.array(SMOOTH)[:, None]
    smoother = 5**0.5 * lags / np.array(SMOOTHER)[:, None]
    parts = [
        np.ones((1, len(lags))),
        decay(rough),
        (1 + smooth) * decay(smooth),
        (1 + smoother + smoother**2 / 3) * decay(smoother),
    ]
    for period in periods:
        fading = decay(lags / (period * np.array(MEMORIES)[:, None]))
        # Harmonics faster than two steps cannot be told from slower ones.
        highest = max(1, int(period / 2 + 0.1))
        for low, high in BANDS:
            if low <= highest:
                harmonics = np.arange(low, min(high, highest) + 1)[:, None]
                parts.append(fading * np.cos(2 * np.pi / period * harmonics * lags).mean(axis=0))
    return np.concatenate(parts)


def decay(exponents: np.ndarray) -> np.ndarray:
    """exp(−x), kept clear of subnormal numbers, whose arithmetic is slow."""
    return np.exp(-np.minimum(exponents, 80))


def distinct_lags(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct lags in steps between two batches of ticks, and each pair's index among them."""
    origin = first[..., :1]
    first, second = first - origin, second - origin
    unit = max(1, np.gcd(np.gcd.reduce(first, axis=None), np.gcd.reduce(second, axis=None)))
    lags = np.abs((first // unit)[..., :, None] - (second // unit)[..., None, :])
    if lags.max() > 8 * lags.size:
        distinct, index = np.unique(lags, return_inverse=True)
        return distinct * (unit / TICKS_PER_STEP), index.reshape(lags.shape)
    present = np.zeros(lags.max() + 1, bool)
    present[lags] = True
    return np.flatnonzero(present) * (unit / TICKS_PER_STEP), (np.cumsum(present) - 1)[lags]


def add_nugget(covariances: np.ndarray, used: np.ndarray, nugget: float) -> np.ndarray:
    """Complete a batch of covariances in place, and make the entries not `used` independent."""
    if not used.all():
        covariances *= used[:, :, None] & used[:, None]
    diagonal = np.arange(used.shape[1])
    covariances[:, diagonal, diagonal] += np.where(used, nugget, 1)
    return covariances


def fit_kernel(
    ticks: np.ndarray, values: np.ndarray, used: np.ndarray, periods: np.ndarray
) -> Kernel:
    """Raise the likelihood of independent blocks of centred `values`, (n_blocks, size, k).

    At the optimum, αᵀBα = tr(K⁻¹B) for each basis B in use, where α = K⁻¹y. Each step multiplies a
    weight by the ratio of the two sides, with momentum on its logarithm.
    """
    lags, index = distinct_lags(ticks, ticks)
    table = bases(lags, periods)
    # Pairs with an unused entry point to a last lag, at which every basis is zero.
    index = np.where(used[:, :, None] & used[:, None], index, len(lags))
    table = np.pad(table, ((0, 0), (0, 1)))
    values = values * used[:, :, None] / values.shape[2] ** 0.5
    diagonal = np.arange(used.shape[1])

    def traces(matrices: np.ndarray) -> np.ndarray:
        by_lag = np.bincount(index.ravel(), matrices.ravel(), table.shape[1])
        return np.append(matrices[:, diagonal, diagonal][used].sum(), table @ by_lag)

    weights = np.append(0.2, np.full(len(table), 0.8 / len(table)))
    velocity = np.zeros(len(weights))
    for _ in range(ITERATIONS):
        covariances = (weights[1:] @ table)[index]
        covariances[:, diagonal, diagonal] += np.where(used, weights[0], 1)
        precisions = np.linalg.inv(covariances)
        duals = precisions @ values
        ratios = traces(duals @ duals.mT) / np.maximum(traces(precisions), 1e-300)
        gradient = np.log(ratios.clip(0.05, 20))
        # Momentum is dropped for a weight that has overshot.
        velocity = gradient + MOMENTUM * velocity * (velocity * gradient > 0)
        weights = np.maximum(weights * np.exp(velocity.clip(-3, 1.5)), 1e-12)
        weights[0] = max(weights[0], JITTER * weights.sum())
    return Kernel(periods, weights)
