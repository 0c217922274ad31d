"""A metric that depends on the mask: whiten the observed entries by how a stratum's rows vary.

With S the covariance of the weighted features within the strata, the inner product of two rows is

    a[seen] (S[seen, seen] + shrinkage I)⁻¹ b[seen]

A mask does not commute with that inverse, so no transformer ahead of the classifier can apply it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree
from jisrc.core.linalg import matvec, principal_factors, safe_ratio, shifted_inverse
from jisrc.core.padding import padded, room_for
from jisrc.kernels.coder import Atoms

# S keeps so many directions. More made no classifier more accurate.
RANK = 64
# With more strata than this their means span too much for `separation` to single anything out.
MOST_SEPARATED = 128
# With fewer observed entries, too little lies outside those directions to give an outlier score.
FEWEST_FOR_OUTLIERS = 256


@pytree
class Metric:
    """The hyperparameters of the metric. By default it is the Euclidean one."""

    # What is added to S's diagonal, in units of its mean. With None the rows are not whitened.
    shrinkage: Scalar | None = None
    # How much more the directions between the strata's means count, if they do.
    separation: Scalar | None = None
    # Each feature is weighted by these powers of the two ratios that `Space` has for it.
    relevance: Scalar = 0.0
    spread: Scalar = 0.0


class Space(NamedTuple):
    """Training rows made ready for the metric, and padded to shapes that many data sets share."""

    atoms: Array  # less `centre`
    squares: Array  # of `atoms`
    factors: Array  # S = factorsᵀ factors, before the weights
    means: Array  # of the strata, less `centre`
    centre: Array
    within: Array  # each feature's variance within the strata
    log_ratio: Array  # of its standard deviation between the strata to that within them
    log_peak: Array  # of its range to its standard deviation
    present: Array  # whether each atom is a row, and not padding
    normalize: Array

    def at(self, places: Array) -> "Space":
        """With only these features."""
        names = "atoms", "factors", "means", "centre", "within", "log_ratio", "log_peak"
        parts = {name: getattr(self, name)[..., places] for name in names}
        return self._replace(squares=parts["atoms"] ** 2, **parts)


class Products(NamedTuple):
    """Inner products in one mask's metric: those of the weighted entries, plus left · right."""

    cross: Array  # (samples, atoms)
    own: Array  # of each sample with itself
    energies: Array  # of each atom with itself
    weights: Array  # squared, and zero where hidden
    stretches: Array  # by which normalising multiplies each atom
    left: Array
    right: Array
    outlier_scores: Array  # each sample's mean square outside the factors and the strata's means

    def among(self, space: Space, chosen: Array) -> Array:
        """The Gram matrix of the `chosen` atoms, or one for each row of `chosen`."""
        stretches = self.stretches[chosen][..., None]
        rows = stretches * space.atoms[chosen] + (stretches - 1) * space.centre
        return (rows * self.weights) @ rows.mT + self.left[chosen] @ self.right[chosen].mT


def fit_space(atoms: Atoms, normalize: bool) -> Space:
    """The statistics of the atoms. With `normalize`, each row is first given the same norm."""
    rows, strata, (count, width) = atoms.rows, atoms.strata, atoms.rows.shape
    if normalize:
        sizes = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
        rows = rows / np.where(sizes > 0, sizes, 1)
    means, filled = strata.means(rows), strata.sizes > 0
    deviations, total = rows - means[strata.of_row], rows.var(axis=0)
    if not deviations.any():
        deviations = rows - rows.mean(axis=0)
    within = np.mean(deviations**2, axis=0)
    varies = total > 1e-12 * total.max()

    # Chance alone separates the strata by this much, which a useless feature must not be paid for.
    n_strata = filled.sum()
    between = np.maximum(total - within - within * (n_strata - 1) / max(count - n_strata, 1), 0)
    ratio = between / np.where(varies, within + 0.1 * total, 1)
    ratio = (ratio + 0.1 * ratio.mean() + 1e-9) / (ratio.max() + 1e-9)
    peak = np.where(varies, np.ptp(rows, axis=0), 1) / np.where(varies, total, 1) ** 0.5
    weights = (ratio * peak) ** 0.5
    factors = principal_factors(deviations * weights, RANK) / weights / count**0.5

    room, width, centre = room_for(max(count, atoms.room)), max(width, 32), rows.mean(axis=0)
    centred, means = padded(rows - centre, room, width), (means - centre) * filled[:, None]
    return Space(
        centred,
        centred**2,
        padded(factors, min(RANK, width), width),
        padded(means, max(len(means), 8), width)[: None if len(means) <= MOST_SEPARATED else 0],
        padded(centre, width),
        padded(within, width),
        padded(np.log(ratio) / 2, width),
        padded(np.log(peak), width),
        np.arange(room) < count,
        np.array(normalize),
    )


def feature_weights(space: Space, metric: Metric) -> jax.Array:
    """The squared weights, scaled so that the mean of S's diagonal is 1."""
    weights = jnp.exp(2 * (metric.relevance * space.log_ratio + metric.spread * space.log_peak))
    return safe_ratio(weights * jnp.sum(space.within > 0), weights @ space.within)


def inner_products(space: Space, metric: Metric, weights: Array, samples: Array) -> Products:
    """For `samples` with one mask, outside which `weights` are 0. No atom is copied."""
    seen = jnp.sign(lax.stop_gradient(weights))

    # A row's size is judged from the observed entries, of atoms just as of samples.
    centre = space.centre * seen
    sizes = space.squares @ seen + 2 * space.atoms @ centre + centre @ centre
    typical = jnp.mean(sizes, where=space.present)

    def stretch(sizes: Array) -> Array:
        factors = safe_ratio(1.001 * typical, sizes + 0.001 * typical, 1)
        return jnp.where(space.normalize, jnp.sqrt(factors), 1)[:, None]

    stretches = stretch(sizes)
    samples = samples * stretch(samples**2 @ seen) - centre
    factors = space.factors[: len(space.factors) * (metric.shrinkage is not None)]
    means = space.means[: len(space.means) * (metric.separation is not None)]
    probes = jnp.vstack([factors, means, samples, centre])
    weighted = probes * weights
    among, raw = probes @ weighted.T, matvec(space.atoms, weighted.T)
    of_atoms = stretches * raw + (stretches - 1) * among[-1]
    energies = stretches[:, 0] ** 2 * (space.squares @ weights)
    energies += (stretches[:, 0] - 1) * (stretches[:, 0] * raw[:, -1] + of_atoms[:, -1])

    table = jnp.vstack([among[:-1], of_atoms])
    left, right = corrections(table, len(factors), len(means), metric)
    own, atoms = slice(len(factors) + len(means), len(probes) - 1), slice(len(probes) - 1, None)
    diagonal, outside = jnp.sum(left * right, axis=1), jnp.diagonal(among)[own]
    if own.start and len(seen) >= FEWEST_FOR_OUTLIERS:
        inside = among[own, : own.start]
        inverse = shifted_inverse(among[: own.start, : own.start], 1.0)
        outside -= jnp.sum(inside @ inverse * inside, axis=1)
    return Products(
        of_atoms[:, own].T + left[own] @ right[atoms].T,
        jnp.maximum(jnp.diagonal(among)[own] + diagonal[own], 0),
        jnp.maximum(energies + diagonal[atoms], 0),
        weights,
        stretches[:, 0],
        left[atoms],
        right[atoms],
        safe_ratio(outside, weights @ space.within),
    )


def corrections(table: Array, rank: int, n_means: int, metric: Metric) -> tuple[Array, Array]:
    """`left` and `right` for each row of `table`, which holds plain inner products.

    Its first rows and columns are those of `rank` factors, and the next those of `n_means` means.
    """
    left = right = table[:, :rank]
    if metric.shrinkage is not None:
        # Woodbury's formula for the inverse of the shrunk covariance.
        left = -right @ shifted_inverse(right[:rank], metric.shrinkage)
    if n_means and metric.separation is not None:
        means = slice(rank, rank + n_means)
        along = table[:, means] + left @ right[means].T
        shift = 0.01 * jnp.abs(jnp.diagonal(along[means])).mean() + 1e-12
        inverse = shifted_inverse(along[means], shift)
        left = jnp.hstack([left, metric.separation * along @ inverse])
        right = jnp.hstack([right, along])
    return left, right
