"""Choose how to complete rows, by the error on entries that are hidden from held-out rows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.outliers import within_reach
from jisrc.recognition.classes import Classes
from jisrc.recognition.completion import NOISES, Completer, Recipe, fill_training_rows, recipe_for
from jisrc.recognition.decision import Limits
from jisrc.recognition.kernel import TOGETHER
from jisrc.validation.masks import Masks
from jisrc.validation.splits import Split

# The settings in the order in which they are searched, each with the values that it may take.
LADDERS: list[tuple[str, Sequence[Any]]] = [
    ("taper", (0.0, 0.002, 0.03, 0.2, 0.6)),
    ("noise", NOISES),
    ("tau", (0.0, 0.5, 3.0, 20.0, 200.0)),
    ("gamma", (0.3, 1.0, 3.0, 9.0, 27.0)),
    ("supervised", (False, True)),
    ("reach", (1.0, 1.5, 5.0)),
]
# Errors are only compared, so rough solves do.
ROUGH = Limits(tol=1e-2)
# On fewer entries than this, in rows that are mostly holes, a search would follow chance.
FEWEST_TO_SEARCH = 1000


class Trial:
    """One split's held-out rows with some of their known entries hidden, in unit ranges."""

    def __init__(self, completer: Completer, rows: Observed, masks: np.ndarray) -> None:
        self.completer, self.truth = completer, completer.scaling.apply(rows)
        seen = self.truth.mask & masks
        self.samples, self.hidden = (
            Observed(self.truth.values * seen, seen),
            self.truth.mask & ~seen,
        )
        self.coded_fit = functools.cache(
            lambda recipe: completer.coded_fit(self.samples, recipe, ROUGH)
        )
        self.fit = functools.cache(self._fit)

    def _fit(self, recipe: Recipe) -> np.ndarray:
        coding = Recipe(tau=recipe.tau, gamma=recipe.gamma, supervised=recipe.supervised)
        return self.completer.correct(self.samples, self.coded_fit(coding), recipe, ROUGH)[0]

    def errors(self, recipe: Recipe) -> np.ndarray:
        """Each sample's squared error, and that of the training means, over its hidden entries."""
        fit = self.fit(dataclasses.replace(recipe, reach=1.0))
        fits = within_reach(fit, self.samples, recipe.reach), self.completer.gaussian.centre
        return np.array([np.sum((self.hidden * (fit - self.truth.values)) ** 2, 1) for fit in fits])


def select_recipe(
    rows: Observed,
    classes: Classes | None,
    splits: Sequence[Split],
    masks: Masks,
    usable: np.ndarray,
    generator: np.random.Generator,
    progress: Callable[[int, int], Any],
) -> tuple[Recipe, float]:
    """The best recipe that a walk along each ladder finds, and its error over that of the means."""
    # A row of many features tells more, and costs more.
    wanted = min(int(np.clip(2**17 // rows.mask.shape[1], 64, 640)), 4 * len(rows.mask))
    splits = splits[: max(2, -(-wanted // (3 * len(splits[0].test))))]
    count, room = -(-wanted // (len(splits) * TOGETHER)), max(len(split.train) for split in splits)
    drawn, trials = masks.draw(count * len(splits), usable, generator).repeat(TOGETHER, axis=0), []
    for (kept, held), own in zip(splits, np.split(drawn, len(splits)), strict=True):
        # Holes are filled anew, or the held-out rows would be known through the fillings.
        completer = Completer(
            fill_training_rows(rows.take(kept)), classes and classes.among(kept), room
        )
        trials.append(
            Trial(completer, rows.take(np.resize(generator.permutation(held), len(own))), own)
        )
    bins = np.concatenate([np.round(5 * trial.samples.mask.mean(axis=1)) for trial in trials])

    @functools.cache
    def error(recipe: Recipe) -> float:
        """The mean over the observed shares, so that the emptiest rows do not decide alone."""
        errors = np.hstack([trial.errors(recipe) for trial in trials])
        own, plain = (np.bincount(bins.astype(int), part) for part in errors)
        return np.sqrt(own[plain > 0] / plain[plain > 0]).mean() if plain.any() else 1.0

    best, walks = recipe_for(rows), 2 * LADDERS
    if not best.tau and rows.mask.sum() < FEWEST_TO_SEARCH:
        return best, float(error(best))
    for done, (name, ladder) in enumerate(walks):
        for direction in (-1, 1) if classes or name != "supervised" else ():
            for value in ladder[ladder.index(getattr(best, name)) :: direction][1:]:
                other = dataclasses.replace(best, **{name: value})
                # Less noise takes several times the steps, so it must gain more.
                if not error(other) < (0.98 if other.noise < best.noise else 0.998) * error(best):
                    break
                best = other
        progress(done + 1, len(walks))
    return best, float(error(best))
