"""Learn the weights of several column kernels by their marginal likelihood, a batch at a time.

A feature's log weight is a sum of terms for its kind, column, block and itself. Each term has a
Student prior whose width grows with the kernel's `freedom`, so a weight leaves those of its
relatives only as far as the rows demand.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jisrc.core.arrays import Array, namespace
from jisrc.core.batching import map_chunks, map_rows
from jisrc.core.compilation import compiled, eagerly, place
from jisrc.core.descent import History, Parameters, descend
from jisrc.core.linalg import positive_inverse
from jisrc.core.padding import padded
from jisrc.kernels.columns.features import Features, Hierarchy
from jisrc.kernels.columns.kernel import ColumnKernel

# The constants of this module are rules of thumb.
# The start of `near` and `additive`, for all columns together, and of the two single numbers.
START, START_OF_SINGLES = (0.15, 0.1), (0.5, 0.4)
LEAST_NOISE = 3e-4
# The rows of the parameters. Both weights have a term for the kind, the column, the block and the
# feature. Then comes a term for the column that they share, and last the single numbers.
SHARED, SINGLES = 8, 9
# The widths of the priors are the first numbers plus `freedom` times the second.
FIXED_WIDTHS = np.array([2, 0, 0, 0, 2, 0, 0, 0, 0, 2])
FREE_WIDTHS = np.array([0, 1.5, 1, 0.7, 0, 1.5, 1, 0.7, 1.5, 0])
DEGREES_OF_FREEDOM = 3
# The rows in a batch, for tables of up to so many rows. A step takes the cube of the first.
BATCH_ROWS = (128, 160), (256, 1000), (384, 8000), (512, np.inf)
# After so many steps, every other batch is the neighbourhood of a random row. It shows the fine
# detail that a random sample of a long table is too sparse for.
RANDOM_STEPS = 8


class Job(NamedTuple):
    """One kernel to learn."""

    rows: np.ndarray  # the positions of those that it may see
    freedom: float
    # If given, the rows of each of these groups share one target, and a batch has one of them.
    groups: np.ndarray | None = None

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """The rows that tell something each, in a random order."""
        rows = generator.permutation(self.rows)
        if self.groups is None:
            return rows
        return rows[np.sort(np.unique(self.groups[rows], return_index=True)[1])]


class Examples(NamedTuple):
    """Training rows with what is to be predicted of them."""

    features: Features
    targets: Array  # centred, with a mean variance of 1
    weights: Array  # with a mean of 1

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.features.take(rows), *(part[rows] for part in self[1:]))


class Layout(NamedTuple):
    """What all jobs share."""

    hierarchy: Hierarchy
    real: Array  # whether each feature is one, and not padding
    n_columns: Array
    n_targets: Array


def kernel_of(logs: Array, layout: Layout) -> ColumnKernel:
    """The kernel that some log weights stand for."""
    xp, (kinds, columns, blocks) = namespace(logs), layout.hierarchy

    def weights(terms: Array, start: float) -> Array:
        total = terms[0][kinds] + terms[1][columns] + terms[2][blocks] + terms[3]
        return start / layout.n_columns * xp.exp(total + logs[SHARED][columns]) * layout.real

    height, noise = (
        start * xp.exp(log) for start, log in zip(START_OF_SINGLES, logs[SINGLES][:2], strict=True)
    )
    near, additive = weights(logs[:4], START[0]), weights(logs[4:8], START[1])
    return ColumnKernel(near, additive, height, noise + LEAST_NOISE)


def _objective(layout: Layout, steps: Array, job: tuple) -> tuple[jax.Array, jax.Array]:
    """A function with the gradient of the negative log posterior, and that posterior's data term.

    The second leaves out the determinant, which the gradient does not need.
    """
    widths, ratio, (features, targets, weights) = job
    logs = steps * jnp.minimum(widths, 1)
    kernel, means = kernel_of(logs, layout), features.means
    present, diagonal = weights > 0, jnp.eye(len(weights), dtype=bool)
    gram = jnp.where(diagonal, kernel.height, kernel.local(features, features))
    gram += (kernel.additive * means) @ means.T + 1
    noise = kernel.noise / jnp.where(present, weights, 1) + features.variances @ kernel.additive
    gram = jnp.where(present[:, None] & present, gram + diagonal * noise, diagonal)
    inverse = positive_inverse(lax.stop_gradient(gram))
    duals = inverse @ targets
    misfit = ratio / 2 * jnp.sum((layout.n_targets * inverse - duals @ duals.T) * gram)
    prior = (DEGREES_OF_FREEDOM + 1) / 2 * jnp.log1p((logs / widths) ** 2 / DEGREES_OF_FREEDOM)
    left_out = duals / jnp.diagonal(inverse)[:, None]
    return misfit + prior.sum(), jnp.sum(left_out**2) / (present.sum() * layout.n_targets)


@compiled
def _gradients(layout: Layout, jobs: tuple) -> tuple:
    def one(job: tuple) -> tuple:
        return jax.grad(functools.partial(_objective, layout), has_aux=True)(job[0], job[1:])

    return map_rows(one, jobs)


@functools.cache
def _adam(n_steps: int) -> optax.GradientTransformation:
    """Each new optimizer would be compiled anew."""
    return optax.adam(optax.cosine_decay_schedule(0.3, n_steps, 0.1), 0.8, 0.97)


def learn_kernels(
    examples: Examples,
    hierarchy: Hierarchy,
    jobs: Sequence[Job],
    n_steps: int,
    generator: np.random.Generator,
    progress: Callable[[int, int], Any],
    batch_rows: Sequence[tuple[int, float]] = BATCH_ROWS,
) -> tuple[list[ColumnKernel], list[History]]:
    """Each job's kernel, and its history, whose loss is a batch's leave-one-out squared error.

    The jobs take their steps together, each on a core or device.
    """
    (count, width), n_targets = examples.features.means.shape, examples.targets.shape[1]
    lengths = np.array([len(job.draw(generator)) for job in jobs])
    size = next(size for size, most in batch_rows if lengths.max() <= most)
    real = np.arange(width) < len(hierarchy.kinds)
    counts = np.float32(hierarchy.columns.max() + 1), np.float32(n_targets)
    layout = Layout(
        Hierarchy(*(padded(part, width).astype(np.int32) for part in hierarchy)),
        real,
        *map(np.asarray, counts),
    )
    on_device = place(layout, np.float32)
    freedoms = np.array([job.freedom for job in jobs])[:, None]
    widths = (FIXED_WIDTHS + freedoms * FREE_WIDTHS)[..., None].astype(np.float32)
    ratios = np.maximum(lengths / size, 1).astype(np.float32)
    examples = examples._replace(
        targets=padded(np.asarray(examples.targets), count, -(-n_targets // 8) * 8)
    )
    losses, found = list[np.ndarray](), list[list[ColumnKernel]]()

    def batch(job: Job, kernel: ColumnKernel) -> Examples:
        rows = job.draw(generator)[: 16 * size]
        if len(rows) > 1.5 * size and len(losses) > RANDOM_STEPS and len(losses) % 2:
            means = np.asarray(examples.features.means[rows])
            rows = rows[np.argsort((means - means[0]) ** 2 @ kernel.near)]
        return jax.tree.map(
            lambda part: padded(part, size, *part.shape[1:]), examples.take(rows[:size])
        )

    def gradient(values: Parameters) -> tuple[np.ndarray, Parameters]:
        steps = np.log(values["steps"])
        found.append([kernel_of(logs, layout) for logs in steps * np.minimum(widths, 1)])
        batches = jax.tree.map(lambda *parts: np.stack(parts), *map(batch, jobs, found[-1]))
        function = functools.partial(_gradients, on_device)
        slopes, loss = map_chunks(
            function, (steps, widths, ratios, batches), size**2, np.float32, 1
        )
        losses.append(loss)
        # A job whose batch has overflowed waits for the next, and the others go on.
        slopes = np.where(np.isfinite(slopes).all(axis=(1, 2), keepdims=True), slopes, 0)
        return np.nan_to_num(loss).mean(), {"steps": slopes / values["steps"]}

    with eagerly(np.float32):
        start: Parameters = {"steps": np.ones((len(jobs), len(FIXED_WIDTHS), width), np.float32)}
        descend(start, gradient, None, _adam(n_steps), n_steps, progress)
    histories = [
        History(
            np.arange(len(found)),
            np.array(losses)[:, at],
            jax.tree.map(lambda *steps: np.array(steps), *(summary(own[at]) for own in found)),
        )
        for at in range(len(jobs))
    ]
    # Each loss is a batch's, so the last weights are a better bet than the lowest loss's.
    return found[-1], histories


def summary(kernel: ColumnKernel) -> dict[str, float]:
    """A kernel's weights as three numbers: τ, and the mean weight in each of its terms."""
    real = np.asarray(kernel.near) > 0
    near, additive = (float(np.mean(weights[real])) for weights in kernel[:2])
    return {"tau": 1 / float(kernel.noise), "gamma": near, "additive": additive}
