"""The kernel form: code a sample on the atoms nearest to it, in the feature space of a kernel.

With cos the cosine in the mask's metric, the kernel is exp(gamma (cos − 1)), or cos itself. The
codes minimise ‖w‖₁ or ‖w‖², plus τ times the squared residual in that space.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.batching import equal_rows, map_chunks, map_rows
from jisrc.core.compilation import compiled, place, pytree, static
from jisrc.core.gathering import gather_width, observed_places
from jisrc.core.linalg import positive_inverse, safe_ratio
from jisrc.core.observed import Observed
from jisrc.core.padding import padded
from jisrc.lasso.engines.active_set import ActiveSet
from jisrc.lasso.forecast import FINEST_FLOAT32_TOL
from jisrc.lasso.problem import Problem
from jisrc.lasso.views import GramView
from jisrc.recognition.classes import Classes
from jisrc.recognition.decision import Coded, Limits
from jisrc.recognition.metric import Settings, Space, feature_weights, fit_space, inner_products

NEIGHBOURS, LARGEST_FLOAT32_TAU = 128, 300
# So many samples with one mask share its metric at once, if at least a fifth as many have it.
TOGETHER = 16
# With fewer features, gathering the observed ones costs more than it saves.
FEWEST_TO_GATHER = 2048


class Neighbourhood(NamedTuple):
    """A sample's problem on its nearest atoms. Its own kernel value is 1."""

    atoms: Array
    gram: Array
    products: Array
    fading: Array  # the factor by which each atom was shrunk
    strangeness: Array


class KernelCodes(NamedTuple):
    atoms: Array
    codes: Array
    gains: Array  # summed over a class, how much it lowers the squared residual by itself
    gap: Array
    strangeness: Array


@pytree
class Task:
    """How to code: `settings` has "tau", and what `neighbourhoods` and the metric read."""

    settings: Settings
    tol: Array = 0.0
    max_steps: Array = 1
    sparse: bool = static(False)
    neighbours: int = static(NEIGHBOURS)
    width: int | None = static(None)  # if given, only so many observed entries are worked on


def neighbourhoods(space: Space, task: Task, mask: Array, samples: Array) -> Neighbourhood:
    """For `samples` that share `mask`.

    The setting `offset` is a constant that is appended to every vector, in units of a typical
    atom's norm. As it grows from 0, the kernel looks at distances in place of angles.
    """
    weights, offset = feature_weights(space, task.settings), task.settings["offset"]
    if task.width:
        places, mask = observed_places(mask, task.width)
        space, weights, samples = space.at(places), weights[places], samples[:, places]
    products = inner_products(space, task.settings, weights * mask, samples)
    typical = jnp.mean(products.energies, where=space.of_atom >= 0)
    extra = offset**2 * typical
    scales, own = (lax.rsqrt(part + extra + 1e-18) for part in (products.energies, products.own))
    cosines = (products.cross + extra) * scales * own[:, None]

    chosen, fading = nearest(lax.stop_gradient(cosines), space.of_atom >= 0, task.neighbours)
    if len(scales) ** 2 < chosen.size * chosen.shape[1]:
        gram = products.among(space, jnp.arange(len(scales)))[chosen[:, :, None], chosen[:, None]]
    else:
        gram = products.among(space, chosen)

    def kernel(cosines: Array) -> Array:
        if "gamma" not in task.settings:
            return cosines
        return jnp.exp(task.settings["gamma"] * (1 + offset**2) * (cosines - 1))

    def outer(vectors: Array) -> Array:
        return vectors[:, :, None] * vectors[:, None]

    gram = kernel((gram + extra) * outer(scales[chosen])) * outer(fading)
    nearness = kernel(jnp.take_along_axis(cosines, chosen, axis=1)) * fading
    return Neighbourhood(chosen, gram, nearness, fading, products.strangeness)


def nearest(cosines: Array, present: Array, count: int) -> tuple[Array, Array]:
    """The nearest atoms, and a factor that fades the last of them out.

    So no code jumps when rounding swaps two atoms at the edge. Ties are broken by a fixed scatter,
    since the order of the training rows often follows their classes.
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


def ridge_codes(grams: Array, products: Array) -> Array:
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
    (gram, products), tau = system, task.settings["tau"]
    unit = Observed(jnp.ones(1), jnp.ones(1, bool))
    problem = Problem(unit, 0.5 / tau, task.tol, task.max_steps, jnp.zeros(()))
    view, size = GramView(gram, products, 1.0), len(gram)
    best = ActiveSet(size).solve(view, jnp.ones(size), problem, 0 * products, size).best
    return best.codes, best.gap


def code_together(space: Space, task: Task, mask: Array, samples: Array) -> KernelCodes:
    """Code `samples` that share `mask`. Differentiable in the settings, unless `task.sparse`."""
    dtype = space.atoms.dtype
    settings = {name: jnp.asarray(value, dtype) for name, value in task.settings.items()}
    task = dataclasses.replace(task, settings=settings)
    near = neighbourhoods(space, task, mask, samples.astype(dtype))
    # Rounding can leave a Gram matrix this far from positive definite.
    size = near.atoms.shape[1]
    ridge = size * jnp.finfo(dtype).eps + (0 if task.sparse else 1 / settings["tau"])
    system = near.gram + ridge * jnp.eye(size, dtype=dtype), near.products
    if task.sparse:
        codes, gap = map_rows(functools.partial(sparse_codes, task), system)
    else:
        codes = ridge_codes(*system)
        gap = jnp.where(jnp.isfinite(codes).all(axis=1), 0, jnp.inf)
    classes = space.of_atom[near.atoms]
    own_class = jnp.where(classes[:, :, None] == classes[:, None], near.gram, 0)
    gains = codes * (2 * near.products - jnp.sum(own_class * codes[:, None], axis=-1))
    return KernelCodes(near.atoms, codes * near.fading, gains, gap, near.strangeness)


@compiled
def _code_groups(space: Space, task: Task, groups: tuple[Array, Array]) -> KernelCodes:
    return map_rows(lambda group: code_together(space, task, *group), groups)


class KernelCoder:
    """Complete training rows, on which samples with any masks are coded."""

    def __init__(self, rows: np.ndarray, classes: Classes, normalize: bool, room: int = 0) -> None:
        self.classes, self.space = classes, fit_space(rows, classes, normalize, room)
        self._placed: dict[Any, Space] = {}

    def on_device(self, dtype: Any) -> Space:
        if dtype not in self._placed:
            self._placed[dtype] = place(self.space, dtype)
        return self._placed[dtype]

    def code(
        self,
        samples: Observed,
        settings: Settings,
        limits: Limits,
        sparse: bool = False,
        neighbours: int = NEIGHBOURS,
    ) -> Coded:
        """Samples with equal masks share the work on the metric."""
        delicate = (
            sparse or limits.tol < FINEST_FLOAT32_TOL or settings["tau"] > LARGEST_FLOAT32_TAU
        )
        space = self.on_device(np.float64 if delicate else np.float32)
        count, (room, features) = len(samples.mask), space.atoms.shape
        values, mask = (padded(part, count, features) for part in samples)
        codes, gains = np.zeros((2, count, room))
        gap, strangeness = np.zeros((2, count))
        steps = np.int32(min(limits.max_steps or 50 * neighbours, 2**30))
        width = gather_width(mask) if features >= FEWEST_TO_GATHER else None
        task = Task(settings, float(limits.tol), steps, sparse, neighbours, width)
        for rows in equal_rows(mask, TOGETHER):
            found = map_chunks(
                functools.partial(_code_groups, space, task),
                (mask[rows[:, 0]], values[rows]),
                rows.shape[1] * neighbours * max(features, neighbours),
                np.float64,
                max(1, 2**20 // max(room * features, 2**16) // rows.shape[1]),
            )
            codes[rows[..., None], found.atoms] = found.codes
            gains[rows[..., None], found.atoms] = found.gains
            gap[rows], strangeness[rows] = found.gap, found.strangeness
        atoms = len(self.classes.of_atom)

        def residuals() -> np.ndarray:
            return np.sqrt(np.maximum(1 - self.classes.totals(gains[:, :atoms]), 0))

        return Coded(codes[:, :atoms], gap, residuals, strangeness)
