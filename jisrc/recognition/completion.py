"""Complete rows: the coded fit of their neighbours, plus the Gaussian mean of what that leaves."""

import dataclasses
import functools

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.outliers import hide_far_values, within_reach
from jisrc.features.scaling import unit_ranges
from jisrc.features.warping import Warp
from jisrc.recognition.classes import Classes, one_class
from jisrc.recognition.decision import Limits
from jisrc.recognition.gaussian import Gaussian
from jisrc.recognition.kernel import KernelCoder

# Training rows are filled in so many parts, each from the others, so many times over.
PARTS, SWEEPS = 4, 3
# The values that `Recipe.noise` may take. The last leaves hardly more than the means.
NOISES = 1e-6, 1e-4, 0.003, 0.03, 0.3, 2.0, 20.0, 200.0


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to complete.

    Attributes:
        taper: See `gaussian`.
        noise: The share of a feature's variance that the others say nothing about.
        tau: Of the ridge codes on the neighbours. With 0 the Gaussian works alone.
        gamma: Of their kernel.
        supervised: Whether the classes shape the metric in which neighbours are sought.
        reach: See `within_reach`.
    """

    taper: float = 0.2
    noise: float = 0.03
    tau: float = 3.0
    gamma: float = 3.0
    supervised: bool = False
    reach: float = 1.5


class Completer:
    """Complete training rows in the user's units, and what they say about hidden entries."""

    def __init__(self, rows: np.ndarray, classes: Classes | None = None, room: int = 0) -> None:
        self.scaling = unit_ranges(rows)
        self.rows, self.classes, self.room = self.scaling.apply_to_rows(rows), classes, room
        self.gaussian = Gaussian(self.rows)

    @functools.cached_property
    def plain_coder(self) -> KernelCoder:
        return KernelCoder(self.rows, one_class(len(self.rows)), False, self.room)

    @functools.cached_property
    def supervised_coder(self) -> KernelCoder:
        assert self.classes is not None
        return KernelCoder(self.rows, self.classes, False, self.room)

    def estimate(
        self, samples: Observed, recipe: Recipe, limits: Limits
    ) -> tuple[np.ndarray, np.ndarray]:
        """All entries as the model sees them, in the user's units, and each sample's gap."""
        samples = hide_far_values(self.scaling.apply(samples))
        fit, gap = self.correct(samples, self.coded_fit(samples, recipe, limits), recipe, limits)
        return self.scaling.undo(within_reach(fit, samples, recipe.reach)), gap

    def coded_fit(self, samples: Observed, recipe: Recipe, limits: Limits) -> np.ndarray:
        """The first stage, in unit ranges."""
        centre = self.gaussian.centre
        if not recipe.tau:
            return np.broadcast_to(centre, samples.mask.shape)
        supervised = recipe.supervised and self.classes is not None
        coder = self.supervised_coder if supervised else self.plain_coder
        settings = {"tau": recipe.tau, "gamma": recipe.gamma, "offset": 3.0, "spread": 0.5}
        settings |= {"shrinkage": 10.0, "relevance": 0.5 * supervised}
        codes = coder.code(samples, settings, limits).codes * samples.mask.any(axis=1)[:, None]
        return codes @ self.rows + (1 - codes.sum(axis=1, keepdims=True)) * centre

    def correct(
        self, samples: Observed, fit: np.ndarray, recipe: Recipe, limits: Limits
    ) -> tuple[np.ndarray, np.ndarray]:
        """The second stage."""
        left = Observed(samples.restrict(samples.values - fit), samples.mask)
        correction, gap = self.gaussian.expect(left, recipe.taper, recipe.noise, limits)
        return fit + correction, gap


def recipe_for(rows: Observed) -> Recipe:
    """The settings to start from. They trust the training rows less, the more holes those have.

    Two features are seen together in a fraction p² of the rows, and the sampling variance of their
    correlation is about one over that count. The noise grows with the part of it that holes cause.
    """
    p = max(rows.mask.sum() / max(len(rows.mask) * rows.mask.any(axis=0).sum(), 1), 1e-3)
    wanted = max(10 * (1 - p) ** 2 / (len(rows.mask) * p**2), Recipe.noise)
    noise = min(NOISES, key=lambda noise: abs(np.log(noise / wanted)))
    return Recipe(noise=noise, tau=Recipe.tau if noise < 1 else 0.0)


def fill_training_rows(rows: Observed) -> np.ndarray:
    """The rows with their holes filled. A feature that is never observed becomes 0.

    Labels have no part in it, so that none can leak into a validation through a filled entry.
    """
    filled, noise = rows.fill(rows.column_means()), recipe_for(rows).noise
    for _ in range(SWEEPS):
        filled = refill(rows, filled, Recipe(tau=0, noise=noise))
    return filled


def warp_for_filling(rows: Observed, warp: Warp) -> Warp:
    """`warp` or none, whichever fills hidden entries with less absolute error.

    Logs suit features that multiply, but break the tie between features and their sum.
    """
    if not warp.columns:
        return warp
    generator = np.random.default_rng(0)
    rows = rows.take(generator.permutation(len(rows.mask))[: max(64, 2**16 // rows.mask.shape[1])])
    seen = rows.mask & (generator.random(rows.mask.shape) > 0.15)
    holed, spreads = Observed(rows.values * seen, seen), rows.centred().column_sizes()

    def error(option: Warp) -> float:
        filled = option.undo(fill_training_rows(warped := option.apply(holed)), warped)
        return np.sum(np.abs(rows.restrict(filled - rows.values)) / (spreads + (spreads == 0)))

    return min(Warp(), warp, key=error)


def refill(rows: Observed, filled: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Fill each part of the rows anew from the others. A row among its own atoms would stay put."""
    holed = (rows.mask.any(axis=0) & ~rows.mask).any(axis=1)
    parts, filled = np.random.default_rng(0).permutation(len(filled)) % PARTS, filled.copy()
    for part in np.unique(parts[holed]) if len(filled) > 1 else ():
        chosen = holed & (parts == part)
        some, completer = rows.take(chosen), Completer(filled[~chosen], room=len(filled))
        filled[chosen] = some.fill(completer.estimate(some, recipe, Limits(tol=1e-3))[0])
    return filled
