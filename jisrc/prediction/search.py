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
from jisrc.core.compilation import compiled, eagerly, place, pytree, static
from jisrc.core.descent import History, Parameters, descend
from jisrc.core.observed import Observed
from jisrc.core.padding import padded, room_for
from jisrc.imputation.filling import by_gaussian, fill_from, has_holes
from jisrc.imputation.model import ImputerConfig
from jisrc.imputation.training import TrainingRows
from jisrc.kernels.coder import Atoms, Limits
from jisrc.kernels.kernel import GROUP_SIZE, KernelCoder, Task, code_group, on_device
from jisrc.kernels.metric import FEWEST_FOR_OUTLIERS, Space
from jisrc.prediction.classify import nearest_on_host
from jisrc.prediction.head import Head
from jisrc.prediction.model import Member, Predictor, Robustness
from jisrc.validation.folds import Plan
from jisrc.validation.splits import Split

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

    model: Predictor
    histories: list[History]  # one for each coder that was learned, kept or not
    score: float  # the mean of what the head's `evaluate` gives the model
    validation: dict[str, np.ndarray]  # that mean and the baselines', for each fraction "p"


class Fold:
    """Atoms and a head for one split's training rows, and its held-out rows, in unit ranges."""

    def __init__(self, rows: Observed, head: Head, split: Split, room: int) -> None:
        self.head = head.take(split.train)
        test = split.test[self.head.strata.sizes[head.strata.of_row[split.test]] > 0]
        self.held, self.targets = rows.take(test), head.targets[test]
        # Holes are filled anew, or the held-out rows would be known through the fills.
        self.atoms = Atoms(by_gaussian(rows.take(split.train)).rows, self.head.strata, room)
        self.loss, self.filled = place(self.head.loss(room_for(room)), np.float32), self.held.values
        if has_holes(self.held, rows).any():
            self.filled = fill_from(self.atoms.rows, self.held, ImputerConfig(tau=0), room=0)


class Validator:
    """The folds, and for each a fixed batch of held-out `samples` under simulated masks."""

    def __init__(self, training: TrainingRows, head: Head, plan: Plan) -> None:
        scaling, room = training.scaling, max(len(split.train) for split in plan.splits)
        rows, self.usable = scaling.apply(training.warped), scaling.usable
        self.head, self.plan, self.smoothing = head, plan, 1 / (len(rows.mask) + 2)
        folds = (Fold(rows, head, split, room) for split in plan.splits)
        self.folds = [fold for fold in folds if len(fold.targets)]
        if not self.folds:
            raise ValueError("no class is in two of the folds, so no label can be validated")
        self.samples, self.targets, simulated = list[Observed](), list[np.ndarray](), []
        for fold in self.folds:
            masks, chosen = self.draw(fold, 2 * MASKS_A_STEP, min(GROUP_SIZE, len(fold.targets)))
            masks, chosen = masks.repeat(chosen.shape[1], axis=0), chosen.ravel()
            self.samples.append(fold.held.take(chosen).keep(masks))
            self.targets.append(fold.targets[chosen])
            simulated.append(masks[:, self.usable].mean(axis=1))
        self.simulated = np.concatenate(simulated)

    def draw(self, fold: Fold, n_masks: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """So many masks, and the positions of `size` held-out rows for each."""
        chosen = np.resize(self.plan.generator.permutation(len(fold.targets)), (n_masks, size))
        return self.plan.masks.draw(n_masks, self.usable, self.plan.generator), chosen

    def learn(
        self, normalize: bool, n_steps: int, progress: Callable[[int, int], Any]
    ) -> tuple[KernelCoder, History]:
        """Filled rows stand in for complete ones here, so that a mask's rows share its metric."""
        folds, start = itertools.cycle(self.folds), START | self.head.start

        def gradient(values: Parameters) -> tuple[np.ndarray, Parameters]:
            masks, rows = self.draw(fold := next(folds), MASKS_A_STEP, GROUP_SIZE)
            space = fold.atoms.derived(on_device, normalize, np.float32)[0]
            width = space.atoms.shape[1]
            samples = padded(np.asarray(fold.filled[rows]), *rows.shape, width)
            groups = padded(masks, len(masks), width), samples, fold.targets[rows]
            objective = Objective(space, fold.loss, self.smoothing, tuple(start.items()))
            function = functools.partial(_gradients, objective, jax.tree.map(np.float32, values))
            found = map_chunks(function, groups, space.atoms.size, np.float32, 1)
            return jax.tree.map(lambda leaf: leaf.mean(axis=0), found)

        with eagerly(np.float32):
            first = jax.tree.map(np.float32, start)
            _, history = descend(first, gradient, None, _adam(n_steps), n_steps, progress)
        # Each loss is a minibatch's, so the last values are a better bet than the lowest loss's.
        last: dict[str, Any] = {name: float(history.parameters[name][-1]) for name in START}
        return KernelCoder(**last, normalize=normalize), history

    def scores(self, coder: KernelCoder, limits: Limits) -> tuple[np.ndarray, float]:
        """The head's scores for all samples, and an outlier score that lies well above theirs."""
        scores, outlying = [], list[float]()
        for fold, samples in zip(self.folds, self.samples, strict=True):
            coded = coder.encode(fold.atoms, samples, limits)
            scores.append(fold.head.scores(coded))
            judged = samples.mask.sum(axis=1) >= FEWEST_FOR_OUTLIERS
            outlying.extend(np.extract(judged, coded.outlier_scores))
        threshold = 2 * np.quantile(outlying, 0.99) if outlying else np.finfo(float).max
        return np.concatenate(scores), float(threshold)

    def fit_weights(self, scores: np.ndarray) -> np.ndarray:
        """The `Member.weights` for a stack of several coders' `scores`."""
        fractions = np.concatenate([samples.mask.mean(axis=1) for samples in self.samples])
        distinct = sum(min(len(fold.targets), 2 * MASKS_A_STEP * GROUP_SIZE) for fold in self.folds)
        targets = np.concatenate(self.targets)
        return self.head.fit_weights(scores, fractions, targets, 1 / (distinct + 2))

    def evaluate(self, members: list[Member], scores: np.ndarray) -> tuple[float, dict]:
        """The `score` and the `validation` of `TunedPredictor`, from each member's `scores`."""
        ends, found = np.cumsum([*map(len, self.targets)])[:-1], []
        parts = self.folds, self.samples, self.targets, np.split(scores, ends, axis=1)
        for fold, samples, targets, own in zip(*parts, strict=True):
            total = np.sum([member.weight(samples) for member in members] * own, axis=0)
            nearest = np.asarray(nearest_on_host(fold.atoms.rows, samples))
            found.append(fold.head.evaluate(total, nearest, targets))
        merits = {name: np.concatenate([each[name] for each in found]) for name in found[0]}
        fractions = self.plan.masks.fractions
        nominal = np.abs(self.simulated[:, None] - fractions).argmin(axis=1)
        used, bins, counts = np.unique(nominal, return_inverse=True, return_counts=True)
        means = {name: np.bincount(bins, values) / counts for name, values in merits.items()}
        return float(next(iter(merits.values())).mean()), {"p": fractions[used], **means}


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
        validator.learn(normalize, n_steps, lambda *_: plan.progress(next(counter), total))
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
    score, validation = validator.evaluate(members, scores[kept])
    members.sort(key=lambda member: -sum(member.weights))
    plan.progress(total, total)
    model = Predictor.of(training, head, members, Robustness(loss))
    return TunedPredictor(model, [history for _, history in learned], score, validation)
