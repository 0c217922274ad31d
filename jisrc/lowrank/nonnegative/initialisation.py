"""The factors from which NMF starts."""

import numpy as np

from jisrc.core.arrays import Array, namespace
from jisrc.core.observed import Observed
from jisrc.lowrank.nonnegative.model import Factors
from jisrc.lowrank.sketching.svd import randomized_svd

# NNDSVD adds this fraction of a random start: a rule of thumb.
JITTER = 0.05


def random_start(data: Observed, rank: int, generator: np.random.Generator) -> Factors:
    """Uniform factors whose product has entries of about 1."""
    draws = (generator.uniform(0.1, 1.9, (rank, size)) / rank**0.5 for size in data.mask.shape)
    return Factors(*(draw.astype(data.values.dtype) for draw in draws))


def nndsvd(data: Observed, rank: int, generator: np.random.Generator) -> Factors:
    """The larger non-negative half of each singular pair (Boutsidis and Gallopoulos, 2008).

    Holes take their columns' means. A little noise lets multiplicative steps move the zeros, and
    starts any components past the rank.
    """
    xp, noise = namespace(data), random_start(data, rank, generator)
    found = randomized_svd(data.fill(data.column_means()), rank=rank, steps=2, seed=generator)

    def halves(vectors: Array) -> tuple[Array, Array]:
        both = xp.maximum(xp.stack([vectors, -vectors]), 0)
        return both, xp.linalg.norm(both, axis=2, keepdims=True)

    sides = halves(found.left.T), halves(found.right)
    masses = sides[0][1] * sides[1][1]
    sizes, rest = xp.sqrt(found.values[:, None] * masses), [(0, rank - len(found.values)), (0, 0)]
    scaled = (both * sizes / xp.maximum(norms, 1e-15) for both, norms in sides)
    chosen = (xp.pad(xp.where(masses[0] >= masses[1], *both), rest) for both in scaled)
    return Factors(*(part + JITTER * more for part, more in zip(chosen, noise, strict=True)))


INITS = {"nndsvd": nndsvd, "random": random_start}
