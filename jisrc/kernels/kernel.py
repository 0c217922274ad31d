"""The kernel form: code a sample on the atoms nearest to it, in the feature space of a kernel.

With cos the cosine in the mask's metric, the kernel is exp(gamma (cos − 1)), or cos itself. The
codes minimise ‖w‖₁ or ‖w‖², plus τ times the squared residual in that space.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, Scalar
from jisrc.core.batching import equal_rows, map_chunks, map_rows
from jisrc.core.compilation import as_floats, compiled, place, pytree, static
from jisrc.core.gathering import gather_width, observed_places
from jisrc.core.linalg import positive_inverse, safe_ratio
from jisrc.core.observed import Observed
from jisrc.core.padding import padded
from jisrc.kernels.coder import Atoms, Coded, Limits
from jisrc.kernels.metric import Metric, Space, feature_weights, fit_space, inner_products
from jisrc.lasso.engines.active_set import ActiveSet
from jisrc.lasso.forecast import FINEST_FLOAT32_TOL
from jisrc.lasso.problem import Problem
from jisrc.lasso.views import GramView

# The constants of this module are rules of thumb.
N_NEIGHBORS = 128
# With a larger τ the ridge systems are solved in float64.
LARGEST_FLOAT32_TAU = 300
# So many samples with one mask share its metric at once, if at least a fifth as many have it.
GROUP_SIZE = 16
# With fewer features, gathering the observed ones costs more than it saves.
FEWEST_TO_GATHER = 2048


@pytree
class KernelCoder(Metric):
    """A `Metric`, a kernel in it, and the penalty on the codes. Ridge codes have a gradient."""

    tau: Scalar = 100.0
    # With None the kernel is the cosine itself.
    gamma: Scalar | None = None
    # A constant that is appended to every vector, in units of a typical atom's norm. As it grows,
    # the kernel looks at distances in place of angles. The default only keeps a row at the centre
    # from having a direction by chance.
    offset: Scalar = 0.05
    normalize: bool = False
    sparse: bool = static(False)
    n_neighbors: int = static(N_NEIGHBORS)

    def encode(self, atoms: Atoms, samples: Observed, limits: Limits) -> Coded:
        """Samples with equal masks share the work on the metric."""
        delicate = self.sparse or limits.tol < FINEST_FLOAT32_TOL or self.tau > LARGEST_FLOAT32_TAU
        dtype = np.float64 if delicate else np.float32
        space, strata = atoms.derived(on_device, self.normalize, dtype)
        count, (room, features) = len(samples.mask), space.atoms.shape
        values, mask = (padded(np.asarray(part), count, features) for part in samples)
        codes, gains = np.zeros((2, count, room))
        gap, outlier_scores = np.zeros((2, count))
        steps = np.array(min(limits.max_steps or 50 * self.n_neighbors, 2**30), np.int32)
        width = gather_width(mask) if features >= FEWEST_TO_GATHER else None
        task = Task(self, float(limits.tol), steps, width)
        for rows in equal_rows(mask, GROUP_SIZE):
            neighbours, own_codes, own_gains, gap[rows], outlier_scores[rows] = map_chunks(
                functools.partial(_code_groups, space, strata, task),
                (mask[rows[:, 0]], values[rows]),
                rows.shape[1] * self.n_neighbors * max(features, self.n_neighbors),
                np.float64,
                max(1, 2**20 // max(room * features, 2**16) // rows.shape[1]),
            )
            places = rows[..., None], neighbours
            codes[places], gains[places] = own_codes, own_gains

        def residuals() -> np.ndarray:
            return np.sqrt(np.maximum(1 - atoms.strata.totals(gains[:, : len(atoms.rows)]), 0))

        return Coded(codes[:, : len(atoms.rows)], gap, residuals, outlier_scores)


def on_device(atoms: Atoms, normalize: bool, dtype: type) -> tuple[Space, np.ndarray]:
    """The atoms' space in `dtype`, and each one's stratum, which is −1 for padding."""
    space = atoms.derived(fit_space, normalize)
    return place((space, padded(atoms.strata.of_row + 1, len(space.atoms)) - 1), dtype)


@pytree
class Task:
    """A coder with the limits of its sparse codes."""

    coder: KernelCoder
    tol: Scalar = 0.0
    max_steps: Scalar = 1
    width: int | None = static(None)  # if given, only so many observed entries are worked on


class Neighbourhood(NamedTuple):
    """A sample's problem on its nearest atoms. Its own kernel value is 1."""

    atoms: Array  # their positions
    gram: Array
    products: Array
    fading: Array  # the factor by which each atom was shrunk
    outlier_scores: Array


def neighbourhoods(space: Space, task: Task, mask: Array, samples: Array) -> Neighbourhood:
    """For `samples` that share `mask`."""
    coder, weights = task.coder, feature_weights(space, task.coder)
    if task.width:
        places, mask = observed_places(mask, task.width)
        space, weights, samples = space.at(places), weights[places], samples[:, places]
    products = inner_products(space, coder, weights * mask, samples)
    typical = jnp.mean(products.energies, where=space.present)
    extra = coder.offset**2 * typical
    scales, own = (lax.rsqrt(part + extra + 1e-18) for part in (products.energies, products.own))
    cosines = (products.cross + extra) * scales * own[:, None]

    chosen, fading = nearest(lax.stop_gradient(cosines), space.present, coder.n_neighbors)
    if len(scales) ** 2 < chosen.size * chosen.shape[1]:
        gram = products.among(space, jnp.arange(len(scales)))[chosen[:, :, None], chosen[:, None]]
    else:
        gram = products.among(space, chosen)

    def kernel(cosines: Array) -> Array:
        if coder.gamma is None:
            return cosines
        return jnp.exp(coder.gamma * (1 + coder.offset**2) * (cosines - 1))

    def outer(vectors: Array) -> Array:
        return vectors[:, :, None] * vectors[:, None]

    gram = kernel((gram + extra) * outer(scales[chosen])) * outer(fading)
    nearness = kernel(jnp.take_along_axis(cosines, chosen, axis=1)) * fading
    return Neighbourhood(chosen, gram, nearness, fading, products.outlier_scores)


def nearest(cosines: Array, present: Array, count: int) -> tuple[Array, Array]:
    """The nearest atoms, and a factor that fades the last of them out.

    So no code jumps when rounding swaps two atoms at the edge. Ties are broken by a fixed scatter,
    since the order of the training rows often follows their targets.
    """
    scatter = np.random.default_rng(0).random(len(present), np.float32)
    scores = jnp.where(present, cosines - 1e-4 * scatter, -2)
    # Merged with the slice below, `top_k` would become a sort of all atoms.
    found = lax.top_k(scores.astype(jnp.float32), min(count + 1, len(present)))
    chosen = lax.optimization_barrier(found[1])
    scores = jnp.take_along_axis(scores, chosen, axis=1)
    edge = scores[:, count:] if count < len(present) else -2
    fading = safe_ratio(scores - edge, 0.05 * (scores[:, :1] - edge))
    return chosen[:, :count], jnp.clip(fading[:, :count], 0, 1)


def ridge_codes(grams: Array, products: Array) -> jax.Array:
    """Solve a batch of positive definite systems. One inverse serves the derivative too."""
    inverses = map_rows(positive_inverse, lax.stop_gradient(grams))

    def times(matrices: Array, vectors: Array) -> Array:
        return jnp.einsum("sij,sj->si", matrices, vectors)

    def solve(_: object, targets: Array) -> Array:
        first = times(inverses, targets)
        return first + times(inverses, targets - times(lax.stop_gradient(grams), first))

    return lax.custom_linear_solve(functools.partial(times, grams), products, solve, symmetric=True)


def sparse_codes(task: Task, system: tuple[Array, Array]) -> tuple[Array, Array]:
    """One sample's Lasso codes and duality gap, by pivoting. It needs float64."""
    gram, products = system
    tau, tol, max_steps = map(jnp.asarray, (task.coder.tau, task.tol, task.max_steps))
    unit = Observed(jnp.ones(1), jnp.ones(1, bool))
    problem = Problem(unit, 0.5 / tau, tol, max_steps, jnp.zeros(()))
    view, size = GramView(gram, products, jnp.ones(())), len(gram)
    best = ActiveSet(size).solve(view, jnp.ones(size), problem, 0 * products, size).best
    return best.codes, best.gap


def code_group(
    space: Space, task: Task, mask: Array, samples: Array
) -> tuple[Neighbourhood, jax.Array, jax.Array]:
    """The neighbourhoods of `samples` that share `mask`, the codes on them, and their gaps."""
    dtype = space.atoms.dtype
    task = dataclasses.replace(task, coder=(coder := as_floats(task.coder, dtype)))
    near = neighbourhoods(space, task, mask, samples.astype(dtype))
    # Rounding can leave a Gram matrix this far from positive definite.
    size = near.atoms.shape[1]
    ridge = size * jnp.finfo(dtype).eps + (0 if coder.sparse else 1 / coder.tau)
    system = near.gram + ridge * jnp.eye(size, dtype=dtype), near.products
    if coder.sparse:
        codes, gap = map_rows(functools.partial(sparse_codes, task), system)
        return near, codes, gap
    codes = ridge_codes(*system)
    return near, codes, jnp.where(jnp.isfinite(codes).all(axis=1), 0, jnp.inf)


@compiled
def _code_groups(space: Space, strata: jax.Array, task: Task, groups: tuple) -> tuple:
    def code(group: tuple[jax.Array, jax.Array]) -> tuple:
        near, codes, gap = code_group(space, task, *group)
        own = strata[near.atoms]
        gram = jnp.where(own[:, :, None] == own[:, None], near.gram, 0)
        # Summed over a stratum, these are how much it lowers the squared residual by itself.
        gains = codes * (2 * near.products - jnp.sum(gram * codes[:, None], axis=-1))
        return near.atoms, codes * near.fading, gains, gap, near.outlier_scores

    return map_rows(code, groups)
