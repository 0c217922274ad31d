"""Tune a model for any head: learn two kernel coders by gradient descent, then weigh them."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial

from jisrc.core.arrays import Scalar
from jisrc.core.batching import map_chunks, map_rows
from jisrc.core.compilation import compiled, eagerly, pytree, static
from jisrc.core.descent import History, Parameters, descend
from jisrc.core.padding import padded
from jisrc.imputation.training import TrainingRows
from jisrc.kernels.coder import Limits
from jisrc.kernels.kernel import GROUP_SIZE, KernelCoder, Task, code_group, on_device
from jisrc.kernels.metric import Space
from jisrc.prediction.head import Head
from jisrc.prediction.model import Member, Predictor, Robustness
from jisrc.prediction.validator import Validator
from jisrc.validation.folds import Plan

# The constants of this module are rules of thumb.
# Where the descent starts for each hyperparameter of `KernelCoder`.
START = {
    "tau": 30.0,
    "gamma": 2.0,
    "offset": 0.3,
    "shrinkage": 3.0,
    "relevance": 0.7,
    "spread": 0.5,
    "separation": 1.0,
}
# The weight of a penalty that draws the parameters' logs to their start, over the number of rows.
PRIOR = 0.3
# Each step draws so many masks, with `GROUP_SIZE` held-out rows under each.
MASKS_A_STEP = 6
# A coder is dropped if its weight is under this fraction of the largest.
LEAST_WEIGHT = 0.2


class TunedPredictor(NamedTuple):
    """What `tune_predictor` finds."""

    model: Any  # a `Predictor`, or a `column_model.ColumnPredictor`
    histories: list[History]  # one for each coder that was learned, kept or not
    score: float  # the mean over the plan's fractions of what the head's `evaluate` gives first
    validation: dict[str, np.ndarray]  # all that it gives, for each fraction "p"
    held_out: tuple[
        np.ndarray, np.ndarray
    ]  # the outputs for rows with their own holes; the targets


def learn(
    validator: Validator, normalize: bool, n_steps: int, progress: Callable[[int, int], Any]
) -> tuple[KernelCoder, History]:
    """Filled rows stand in for complete ones here, so that a mask's rows share its metric."""
    folds = itertools.cycle([fold for fold in validator.folds if len(fold.learnable)])
    start, generator = START | validator.head.start, validator.plan.generator

    def gradient(values: Parameters) -> tuple[np.ndarray, Parameters]:
        fold = next(folds)
        rows = np.resize(generator.permutation(fold.learnable), (MASKS_A_STEP, GROUP_SIZE))
        masks = validator.plan.masks.draw(MASKS_A_STEP, validator.usable, generator)
        space = fold.atoms.derived(on_device, normalize, np.float32)[0]
        width = space.atoms.shape[1]
        samples = padded(np.asarray(fold.filled[rows]), *rows.shape, width)
        groups = padded(masks, len(masks), width), samples, fold.targets[rows]
        objective = Objective(space, fold.loss, validator.smoothing, tuple(start.items()))
        function = functools.partial(_gradients, objective, jax.tree.map(np.float32, values))
        found = map_chunks(function, groups, space.atoms.size, np.float32, 1)
        return jax.tree.map(lambda leaf: leaf.mean(axis=0), found)

    with eagerly(np.float32):
        first = jax.tree.map(np.float32, start)
        _, history = descend(first, gradient, None, _adam(n_steps), n_steps, progress)
    # Each loss is a minibatch's, so the last values are a better bet than the lowest loss's.
    last: dict[str, Any] = {name: float(history.parameters[name][-1]) for name in START}
    return KernelCoder(**last, normalize=normalize), history


@functools.cache
def _adam(n_steps: int) -> optax.GradientTransformation:
    """Each new optimizer would be compiled anew."""
    return optax.adam(optax.cosine_decay_schedule(0.3, n_steps, 0.05), 0.7, 0.95)


@pytree
class Objective:
    """The head's `loss` on one fold, plus a prior that draws the parameters to their `start`."""

    space: Space
    loss: Partial
    smoothing: Scalar
    start: tuple[tuple[str, float], ...] = static(())

    def __call__(self, values: dict[str, Any], group: tuple) -> jax.Array:
        """The value on held-out rows that share a mask."""
        mask, samples, targets = group
        coder = KernelCoder(**{name: values[name] for name in START})
        near, codes, _ = code_group(self.space, Task(coder), mask, samples)
        moved = sum(jnp.log(values[name] / first) ** 2 for name, first in self.start)
        misfit = self.loss(values, self.smoothing, near.atoms, codes * near.fading, targets)
        return misfit + PRIOR * self.smoothing * moved


@compiled
def _gradients(objective: Objective, values: Parameters, groups: tuple) -> tuple:
    return map_rows(functools.partial(jax.value_and_grad(objective), values), groups)


def tune_predictor(
    training: TrainingRows, head: Head, plan: Plan, n_steps: int, loss: str, limits: Limits
) -> TunedPredictor:
    """Learn a coder with and without normalising the rows, and keep those that carry weight."""
    validator, counter, total = Validator(training, head, plan), itertools.count(1), 2 * n_steps + 3
    learned = [
        learn(validator, normalize, n_steps, lambda *_: plan.progress(next(counter), total))
        for normalize in (False, True)
    ]
    found = [validator.scores(coder, limits) for coder, _ in learned]
    scores = np.stack([scores for scores, _ in found])
    sums = validator.fit_weights(scores).sum(axis=1)
    kept = np.flatnonzero(sums >= LEAST_WEIGHT * sums.max())
    members = [
        Member(learned[at][0], tuple(weights), found[at][1])
        for at, weights in zip(kept, validator.fit_weights(scores[kept]).tolist(), strict=True)
    ]
    score, validation, held_out = validator.evaluate(members, scores[kept])
    members.sort(key=lambda member: -sum(member.weights))
    plan.progress(total, total)
    model = Predictor.of(training, head, members, Robustness(loss))
    return TunedPredictor(model, [history for _, history in learned], score, validation, held_out)
