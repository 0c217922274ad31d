"""Choose a classifier's forms: learn each one's settings by gradient descent, then weigh them."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import minimize
from scipy.special import log_softmax

from jisrc.core.arrays import Array
from jisrc.core.batching import map_chunks, map_rows
from jisrc.core.compilation import compiled, eagerly
from jisrc.core.descent import History, Parameters, descend
from jisrc.core.observed import Observed
from jisrc.core.padding import padded
from jisrc.recognition.baselines import nearest_on_host
from jisrc.recognition.classes import Classes
from jisrc.recognition.completion import Completer, Recipe, fill_training_rows
from jisrc.recognition.decision import Limits, by_sum, with_priors
from jisrc.recognition.kernel import TOGETHER, KernelCoder, Task, code_together
from jisrc.recognition.metric import FEWEST_TO_DOUBT, Space
from jisrc.recognition.model import Form
from jisrc.validation.masks import Masks
from jisrc.validation.splits import Split

START = {
    "tau": 30.0,
    "gamma": 2.0,
    "offset": 0.3,
    "shrinkage": 3.0,
    "relevance": 0.7,
    "spread": 0.5,
    "separation": 1.0,
    "sharpness": 10.0,
}
# Each iteration draws so many masks, with `TOGETHER` held-out rows under each.
MASKS_A_STEP = 6


class Selection(NamedTuple):
    """The forms that were kept, the learning of all that were tried, and the validation."""

    forms: tuple[Form, ...]
    histories: Sequence[History]
    correct: np.ndarray  # for each validation sample


class Fold:
    """A split's two coders, fitted to the kept rows alone, and its held-out rows."""

    def __init__(self, rows: Observed, classes: Classes, split: Split, room: int) -> None:
        self.classes = classes.among(split.train)
        held = split.test[self.classes.sizes[classes.of_atom[split.test]] > 0]
        self.held, self.labels = rows.take(held), classes.of_atom[held]
        # Holes are filled anew, or the held-out rows would be known through the fillings.
        self.atoms, self.filled = fill_training_rows(rows.take(split.train)), self.held.values
        if (rows.mask.any(axis=0) & ~self.held.mask).any():
            fit, _ = Completer(self.atoms).estimate(self.held, Recipe(tau=0), Limits(tol=1e-3))
            self.filled = self.held.fill(fit)
        self.coders = [KernelCoder(self.atoms, self.classes, flag, room) for flag in (False, True)]


class Validator:
    """Held-out rows, in unit ranges, under simulated masks."""

    def __init__(
        self,
        rows: Observed,
        classes: Classes,
        splits: Sequence[Split],
        masks: Masks,
        usable: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        self.masks, self.generator, self.doubt = masks, generator, 1 / (len(rows.mask) + 2)
        self.usable = usable
        room = max(len(split.train) for split in splits)
        folds = (Fold(rows, classes, split, room) for split in splits)
        self.folds = [fold for fold in folds if len(fold.labels)]
        if not self.folds:
            raise ValueError("no class is in two of the folds, so no label can be validated")
        self.trials, parts = [], []
        for fold in self.folds:
            drawn, chosen = self.draw(fold, 2 * MASKS_A_STEP, min(TOGETHER, len(fold.labels)))
            drawn, chosen = drawn.repeat(chosen.shape[1], axis=0), chosen.ravel()
            seen = drawn & fold.held.mask[chosen]
            self.trials.append(Observed(fold.held.values[chosen] * seen, seen))
            parts.append((fold.labels[chosen], seen, drawn[:, usable].mean(axis=1)))
        self.labels, self.seen, self.simulated = map(np.concatenate, zip(*parts, strict=True))
        self.distinct = sum(
            min(len(fold.labels), 2 * MASKS_A_STEP * TOGETHER) for fold in self.folds
        )

    def draw(self, fold: Fold, masks: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """So many masks, and `size` of the held-out rows for each."""
        chosen = np.resize(self.generator.permutation(len(fold.labels)), (masks, size))
        return self.masks.draw(masks, self.usable, self.generator), chosen

    def scores(self, form: Form, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """The validation samples' class scores, and their strangeness."""
        scores, strangeness = [], []
        for fold, samples in zip(self.folds, self.trials, strict=True):
            coded = fold.coders[form.normalize].code(samples, form.settings, limits, form.sparse)
            scores.append(by_sum(coded, fold.classes))
            strangeness.append(coded.strangeness)
        return np.concatenate(scores), np.concatenate(strangeness)

    def compare(self, correct: np.ndarray) -> dict[str, np.ndarray]:
        """The accuracy of `correct` and of two baselines, for each observed share "p"."""
        nearest, largest = [], []
        for fold, samples in zip(self.folds, self.trials, strict=True):
            nearest.append(fold.classes.of_atom[nearest_on_host(fold.atoms, samples)])
            largest.append(np.full(len(samples.mask), fold.classes.sizes.argmax()))
        hits = {"ISRC": correct}
        for name, found in [("Nearest neighbour", nearest), ("Largest class", largest)]:
            hits[name] = np.concatenate(found) == self.labels
        nominal = np.abs(self.simulated[:, None] - self.masks.fractions).argmin(axis=1)
        used, kinds, counts = np.unique(nominal, return_inverse=True, return_counts=True)
        means = {name: np.bincount(kinds, flags) / counts for name, flags in hits.items()}
        return {"p": self.masks.fractions[used], **means}

    def learn(
        self, normalize: bool, iterations: int, progress: Callable[[int, int], Any]
    ) -> tuple[Form, History]:
        """Filled rows stand in for complete ones here, so that a mask's rows share its metric."""
        turns = iter(range(iterations + 1))

        def gradient(values: Parameters) -> tuple[Array, Parameters]:
            fold = self.folds[next(turns) % len(self.folds)]
            masks, rows = self.draw(fold, MASKS_A_STEP, TOGETHER)
            space = fold.coders[normalize].on_device(np.float32)
            features = space.atoms.shape[1]
            groups = (
                padded(masks, len(masks), features),
                padded(fold.filled[rows], *rows.shape, features),
                fold.labels[rows].astype(np.int32),
            )
            slopes = functools.partial(_slopes, jax.tree.map(np.float32, values), space, doubt)
            found = map_chunks(slopes, groups, space.atoms.size, np.float32, 1)
            return jax.tree.map(lambda leaf: leaf.mean(axis=0), found)

        doubt = np.float32(self.doubt)
        with eagerly(np.float32):
            start = {name: np.float32(value) for name, value in START.items()}
            _, history = descend(start, gradient, None, _adam(iterations), iterations, progress)
        # Each loss is a minibatch's, so the last settings are a better bet than the lowest loss's.
        settings = {name: float(values[-1]) for name, values in history.parameters.items()}
        sharpness = settings.pop("sharpness")
        return Form(settings, (sharpness, sharpness), False, "sum", normalize), history


@functools.cache
def _adam(iterations: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(0.3, iterations, 0.05), 0.7, 0.95)


def _loss(values: Parameters, space: Space, doubt: Array, group: tuple) -> Array:
    """The cross-entropy, made cautious by `doubt`, which is about one over the number of rows.

    That share of each label is spread over all classes, and the settings are drawn to their start.
    """
    mask, samples, labels = group
    found = code_together(space, Task(values), mask, samples)
    members = space.of_atom[found.atoms][..., None] == jnp.arange(len(space.class_sizes))
    scores = with_priors(jnp.sum(members * found.codes[..., None], axis=1), space.class_sizes)
    present = space.class_sizes > 0
    logs = jax.nn.log_softmax(jnp.where(present, values["sharpness"] * scores, -1e9))
    own = jnp.take_along_axis(logs, labels[:, None], axis=1).mean()
    moved = sum(jnp.log(values[name] / START[name]) ** 2 for name in START)
    return doubt * (0.3 * moved - jnp.mean(logs, where=present)) - (1 - doubt) * own


@compiled
def _slopes(values: Parameters, space: Space, doubt: Array, groups: tuple) -> Any:
    return map_rows(functools.partial(jax.value_and_grad(_loss), values, space, doubt), groups)


def select_forms(
    validator: Validator, iterations: int, limits: Limits, progress: Callable[[int, int], Any]
) -> Selection:
    """Learn a kernel form with and without normalising, and weigh them."""
    counter, total = itertools.count(1), 2 * (iterations + 1) + 1
    forms, histories = zip(
        *(
            validator.learn(flag, iterations, lambda *_: progress(next(counter), total))
            for flag in (False, True)
        ),
        strict=True,
    )
    found = [validator.scores(form, limits) for form in forms]
    labels, shares = validator.labels, validator.seen.mean(axis=1)
    doubt = 1 / (validator.distinct + 2)
    scores = np.stack([scores for scores, _ in found])
    sharpness, logs = weigh(scores, shares, labels, doubt)
    kept = np.flatnonzero(sharpness.sum(axis=1) >= 0.2 * sharpness.sum(axis=1).max())
    sharpness, logs = weigh(scores[kept], shares, labels, doubt)

    def finish(index: int, pair: np.ndarray) -> Form:
        judged = found[index][1][validator.seen.sum(axis=1) >= FEWEST_TO_DOUBT]
        usual = 2 * np.quantile(judged, 0.99) if len(judged) else np.finfo(float).max
        return dataclasses.replace(forms[index], sharpness=tuple(pair.tolist()), usual=float(usual))

    chosen = sorted(map(finish, kept.tolist(), sharpness), key=lambda form: -sum(form.sharpness))
    progress(total, total)
    correct = logs.argmax(axis=1) == labels
    return Selection(tuple(chosen), histories, correct)


def weigh(
    scores: np.ndarray, shares: np.ndarray, labels: np.ndarray, doubt: float
) -> tuple[np.ndarray, np.ndarray]:
    """The head: each form's two sharpnesses that minimise the cross-entropy, a convex problem.

    `scores` is (forms, samples, classes). Also returns the samples' log probabilities.
    """
    blends = np.stack([1 - shares, shares], axis=1)
    goals = np.full(scores.shape[1:], doubt / scores.shape[2])
    goals[np.arange(len(labels)), labels] += 1 - doubt

    def log_probabilities(flat: np.ndarray) -> np.ndarray:
        weights = np.einsum("fe,se->fs", flat.reshape(-1, 2), blends)
        return log_softmax(np.einsum("fs,fsc->sc", weights, scores), axis=1)

    def value_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_probabilities(flat)
        pulls = np.einsum("sc,fsc->fs", np.exp(logs) - goals, scores)
        # A slight pull together decides an end that no validation mask is near.
        apart = 1e-5 * (flat - flat.reshape(-1, 2)[:, ::-1].ravel())
        slope = np.einsum("fs,se->fe", pulls, blends).ravel() / len(labels) + apart
        return -np.sum(goals * logs) / len(labels) + apart @ flat / 2, slope

    start = np.full(2 * len(scores), 10 / len(scores))
    best = minimize(value_and_slope, start, jac=True, bounds=[(1e-3, 1e3)] * len(start)).x
    return best.reshape(-1, 2), log_probabilities(best)
