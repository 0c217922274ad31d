"""Choose the strength of the shrinkage on held-out entries."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jisrc.core.compilation import eagerly, place
from jisrc.lowrank.holdout import folds, improves
from jisrc.lowrank.nonnegative.coding import nonnegative_codes
from jisrc.lowrank.nonnegative.model import Factors, Weighted, descend, finish
from jisrc.lowrank.nonnegative.posing import pose

# The strengths tried are half the mean weight of an entry, times powers of `RATIO` within these.
RATIO, WEAKER, STRONGER = 4, 10, 5
# A trial is solved only so far.
ROUGH_TOL, ROUGH_STEPS = 5e-4, 200
# Squared errors under this fraction of their columns' variances show that the data has no noise.
EXACT = 1e-6

# From a strength and the factors to start from, to the fit at the held-out entries and new factors.
Attempt = Callable[[float, Any], tuple[np.ndarray, Any]]
Places = tuple[np.ndarray, ...]


class Trial(NamedTuple):
    strength: float
    factors: Any
    losses: np.ndarray  # of the held-out entries
    typical: float  # the median squared error over the column's variance


class Choice(NamedTuple):
    strength: Any
    error: float = 0.0  # the variance of a held-out entry's error over its column's, if measured


def search(attempt: Attempt, start: Any, data: Weighted, held: Places, trust: Any = 1) -> Trial:
    """Go from a middling strength to weaker ones while they help, or else to stronger ones.

    `trust` weighs the loss of each entry that is `held` out.
    """
    values, trust = data.values[held], trust * data.weights[held]
    variances = data.observed().centred().column_sizes()[held[1]].astype(float) ** 2
    # The zeros of sparse data are often met exactly, whatever its noise.
    telling = (values != 0) & (variances > 0)

    def tried(strength: float, start: Any) -> Trial:
        fit, factors = attempt(strength, start)
        squares = (values - fit).astype(float) ** 2
        typical = np.median(squares[telling] / variances[telling]) if telling.any() else 1.0
        return Trial(strength, factors, trust * squares, float(typical))

    first = best = trial = tried(float(data.weights.mean() / data.weights.max()) / 2, start)
    for _ in range(WEAKER):
        before, trial = trial, tried(trial.strength / RATIO, trial.factors)
        if trial.typical <= EXACT:
            return trial._replace(strength=0.0, typical=0.0)
        if improves(trial.losses, best.losses):
            best = trial
        elif trial.typical > before.typical / 2 and (
            before is not best or improves(best.losses, trial.losses)
        ):
            break
    # Rough trials can stall just short of an exact fit.
    if trial.typical <= 100 * EXACT and not improves(best.losses, trial.losses):
        return trial._replace(strength=0.0, typical=0.0)
    for _ in range(STRONGER if best is first else 0):
        trial = tried(best.strength * RATIO, best.factors)
        if not trial.losses.mean() < 0.999 * best.losses.mean():
            break
        best = trial
    return best


def choose_for_fit(
    model: Any, dtype: Any, max_steps: int, options: dict[str, Any]
) -> tuple[Choice, Factors]:
    """The best strength for `model`, which `pose` made of `options`, and factors to go on from."""
    data, variant = model.data, options.get("variant")
    seen = data.weights > 0
    held = folds(np.triu(seen) if variant == "symmetric" else seen, np.random.default_rng(0))
    held = [each | each.T for each in held] if variant == "symmetric" else held
    # The start and a graph's neighbours must not see the held-out entries either.
    options = options | {"weights": None if data.weights.dtype == bool else data.weights}
    problems = [pose(data.values, seen & ~each, **options) for each in held]
    models, starts, units = zip(*problems, strict=True)
    models, starts = place(jax.tree.map(np.asarray, (models, starts)), dtype)
    places = [np.nonzero(each) for each in held]

    def attempt(strength: float, starts: Any) -> tuple[np.ndarray, list[Factors]]:
        fits, ends, limit = [], [], min(ROUGH_STEPS, max_steps)
        for part, start, unit, (rows, columns) in zip(models, starts, units, places, strict=True):
            part = with_strength(part, place(np.asarray(strength), dtype))
            with eagerly(dtype):
                ends.append(descend(part, start, ROUGH_TOL, limit, 0.0)[0])
                codes, atoms = jax.device_get(finish(part, ends[-1])[0])
            fits.append(unit * np.einsum("ek,ek->e", codes.T[rows], atoms.T[columns]))
        return np.concatenate(fits), ends

    everywhere = tuple(np.hstack(places))
    # A few wild rows must not make the choice for the variant that is meant for them.
    trust = row_trust(data)[everywhere[0]] if variant == "robust" else 1
    best = search(attempt, starts, data, everywhere, trust)
    # The median of a squared standard normal is 0.455.
    return Choice(best.strength, best.typical / 0.455), jax.device_get(best.factors[0])


def row_trust(data: Weighted) -> np.ndarray:
    """1 for an ordinary row, and less for one that is far from the column means."""
    rows = data.observed().centred()
    squares = np.sum(rows.values.astype(float) ** 2, axis=1) / rows.mask.sum(axis=1).clip(min=1)
    usual = 4 * np.quantile(squares[squares > 0], 0.75) if squares.any() else 1
    return usual / squares.clip(min=usual)


def with_strength(model: Any, strength: Any) -> Any:
    return dataclasses.replace(model, shrinkage=model.shrinkage._replace(strength=strength))


def choose_for_codes(atoms: np.ndarray, data: Weighted, centre: np.ndarray) -> float:
    """The best strength with which to draw the codes of rows with holes to the code `centre`."""
    held = folds(data.weights > 0, np.random.default_rng(0))[0]
    rest = Weighted(data.values * ~held, data.weights * ~held)

    def attempt(strength: float, _: None) -> tuple[np.ndarray, None]:
        codes = nonnegative_codes(atoms, rest, towards=(centre, strength), tol=1e-3)
        return (codes @ atoms)[held], None

    return search(attempt, None, data, np.nonzero(held)).strength
