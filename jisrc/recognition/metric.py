"""A metric that depends on the mask: whiten the observed entries by how a class's rows vary.

With S the pooled within-class covariance of weighted features, the inner product of two rows is

    a[seen] (S[seen, seen] + shrinkage I)⁻¹ b[seen]

A mask does not commute with that inverse, so no transformer ahead of the classifier can apply it.
"""

from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.linalg import matvec, principal_factors, safe_ratio, shifted_inverse
from jisrc.core.padding import padded, room_for
from jisrc.recognition.classes import Classes

# Positive numbers by name; see this module's functions and `neighbourhoods`. An absent one is off.
Settings: TypeAlias = dict[str, Array]

# S keeps so many directions. More made no classifier more accurate.
RANK = 64
# With more classes than this their means span too much for `separation` to single anything out.
MOST_SEPARATED = 128
# With fewer observed entries, too little lies outside those directions to show corruption.
FEWEST_TO_DOUBT = 256


class Space(NamedTuple):
    """Training rows made ready for the metric, and padded to shapes that many data sets share."""

    atoms: Array  # less `centre`
    squares: Array  # of `atoms`
    factors: Array  # S = factorsᵀ factors, before the weights
    means: Array  # of the classes, less `centre`
    centre: Array
    within: Array  # each feature's within-class variance
    log_ratio: Array  # of its between-class to its within-class standard deviation
    log_peak: Array  # of its range to its standard deviation
    of_atom: Array  # each atom's class; −1 for padding
    class_sizes: Array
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
    strangeness: Array  # each sample's mean square outside the factors and the class means

    def among(self, space: Space, chosen: Array) -> Array:
        """The Gram matrix of the `chosen` atoms, or one for each row of `chosen`."""
        stretches = self.stretches[chosen][..., None]
        rows = stretches * space.atoms[chosen] + (stretches - 1) * space.centre
        return (rows * self.weights) @ rows.mT + self.left[chosen] @ self.right[chosen].mT


def fit_space(rows: np.ndarray, classes: Classes, normalize: bool, room: int = 0) -> Space:
    """The statistics of complete `rows`, with `room` for at least that many."""
    count, width = rows.shape
    if normalize:
        sizes = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
        rows = rows / np.where(sizes > 0, sizes, 1)
    means = classes.totals(rows.T).T / np.maximum(classes.sizes, 1)[:, None]
    deviations, total = rows - means[classes.of_atom], rows.var(axis=0)
    if not deviations.any():
        deviations = rows - rows.mean(axis=0)
    within = np.mean(deviations**2, axis=0)
    varies = total > 1e-12 * total.max()

    # Chance alone separates the classes by this much, which a useless feature must not be paid for.
    groups = np.count_nonzero(classes.sizes)
    between = np.maximum(total - within - within * (groups - 1) / max(count - groups, 1), 0)
    ratio = between / np.where(varies, within + 0.1 * total, 1)
    ratio = (ratio + 0.1 * ratio.mean() + 1e-9) / (ratio.max() + 1e-9)
    peak = np.where(varies, np.ptp(rows, axis=0), 1) / np.where(varies, total, 1) ** 0.5
    weights = (ratio * peak) ** 0.5
    factors = principal_factors(deviations * weights, RANK) / weights / count**0.5

    atoms, width, centre = room_for(max(count, room)), max(width, 32), rows.mean(axis=0)
    centred, slots = padded(rows - centre, atoms, width), max(len(means), 8)
    means = (means - centre)[: slots * (slots <= MOST_SEPARATED)]
    return Space(
        centred,
        centred**2,
        padded(factors, min(RANK, width), width),
        padded(means * (classes.sizes > 0)[: len(means), None], slots * bool(len(means)), width),
        padded(centre, width),
        padded(within, width),
        padded(np.log(ratio) / 2, width),
        padded(np.log(peak), width),
        padded(classes.of_atom.astype(np.int32) + 1, atoms) - 1,
        padded(classes.sizes.astype(float), slots),
        np.bool_(normalize),
    )


def feature_weights(space: Space, settings: Settings) -> Array:
    """Squared. The settings `relevance` and `spread` are the powers of the ratios in `Space`."""
    powers = settings.get("relevance", 0) * space.log_ratio
    weights = jnp.exp(2 * (powers + settings.get("spread", 0) * space.log_peak))
    return safe_ratio(weights * jnp.sum(space.within > 0), weights @ space.within)


def inner_products(space: Space, settings: Settings, weights: Array, samples: Array) -> Products:
    """For `samples` with one mask, outside which `weights` are 0. No atom is copied. Settings:

    - `shrinkage`, in units of the mean of S's diagonal;
    - `separation`, how much more the directions between the classes' means count.
    """
    seen, present = jnp.sign(lax.stop_gradient(weights)), space.of_atom >= 0

    # A row's size is judged from the observed entries, of atoms just as of samples.
    centre = space.centre * seen
    sizes = space.squares @ seen + 2 * space.atoms @ centre + centre @ centre
    typical = jnp.mean(sizes, where=present)

    def stretch(sizes: Array) -> Array:
        factors = safe_ratio(1.001 * typical, sizes + 0.001 * typical, 1)
        return jnp.where(space.normalize, jnp.sqrt(factors), 1)[:, None]

    stretches = stretch(sizes)
    samples = samples * stretch(samples**2 @ seen) - centre
    factors = space.factors[: len(space.factors) * ("shrinkage" in settings)]
    means = space.means[: len(space.means) * ("separation" in settings)]
    probes = jnp.vstack([factors, means, samples, centre])
    weighted = probes * weights
    among, raw = probes @ weighted.T, matvec(space.atoms, weighted.T)
    of_atoms = stretches * raw + (stretches - 1) * among[-1]
    energies = stretches[:, 0] ** 2 * (space.squares @ weights)
    energies += (stretches[:, 0] - 1) * (stretches[:, 0] * raw[:, -1] + of_atoms[:, -1])

    table = jnp.vstack([among[:-1], of_atoms])
    left, right = corrections(table, len(factors), len(means), settings)
    own, atoms = slice(len(factors) + len(means), len(probes) - 1), slice(len(probes) - 1, None)
    diagonal, outside = jnp.sum(left * right, axis=1), jnp.diagonal(among)[own]
    if own.start and len(seen) >= FEWEST_TO_DOUBT:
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


def corrections(table: Array, rank: int, classes: int, settings: Settings) -> tuple[Array, Array]:
    """`left` and `right` for each row of `table`, which holds plain inner products.

    Its first rows and columns are those of `rank` factors, and the next those of the class means.
    """
    left = right = table[:, :rank]
    if rank:
        # Woodbury's formula for the inverse of the shrunk covariance.
        left = -right @ shifted_inverse(right[:rank], settings["shrinkage"])
    if classes:
        means = slice(rank, rank + classes)
        along = table[:, means] + left @ right[means].T
        inverse = shifted_inverse(
            along[means], 0.01 * jnp.abs(jnp.diagonal(along[means])).mean() + 1e-12
        )
        left = jnp.hstack([left, settings["separation"] * along @ inverse])
        right = jnp.hstack([right, along])
    return left, right
