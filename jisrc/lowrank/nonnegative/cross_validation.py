"""Choose the strength of the shrinkage on held-out entries."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import eagerly, place
from jisrc.lowrank.nonnegative.coding import nonnegative_codes
from jisrc.lowrank.nonnegative.model import Factors, Model, Weighted, finish, minimise
from jisrc.lowrank.nonnegative.problem import build_model
from jisrc.validation.entries import folds, improves

# All of these are rules of thumb. The first strength is half the mean weight of an entry. The next
# differ by this ratio, with at most so many that are weaker and so many that are stronger.
RATIO, WEAKER, STRONGER = 4, 10, 5
# A trial is solved only so far.
ROUGH_TOL, ROUGH_STEPS = 5e-4, 200
# Squared errors under this fraction of their columns' variances show that the data has no noise.
EXACT = 1e-6

# An attempt maps a strength and each fold's first factors to the fit at the held-out entries and
# each fold's last factors.
Attempt = Callable[[float, list[Factors]], tuple[np.ndarray, list[Factors]]]


class Trial(NamedTuple):
    strength: float
    factors: list[Factors]
    losses: np.ndarray  # of the held-out entries
    typical: float  # the median squared error over the column's variance


class Choice(NamedTuple):
    strength: float
    error: float = 0.0  # the variance of a held-out entry's error over its column's, if measured


def search(
    attempt: Attempt, start: list[Factors], data: Weighted, held_out: tuple, weights: Scalar = 1
) -> Trial:
    """Go from a middling strength to weaker ones while they help, or else to stronger ones.

    `held_out` has the rows and the columns of some entries, and `weights` weighs their losses.
    """
    own_weights = np.asarray(data.weights)
    values, weights = data.values[held_out], weights * own_weights[held_out]
    variances = data.observed().centred().column_sizes()[held_out[1]].astype(float) ** 2
    # The zeros of sparse data are often met exactly, whatever its noise.
    informative = (values != 0) & (variances > 0)

    def tried(strength: float, start: list[Factors]) -> Trial:
        fit, factors = attempt(strength, start)
        squares = np.asarray(values - fit, float) ** 2
        ratios = squares[informative] / variances[informative] if informative.any() else 1.0
        return Trial(strength, factors, squares * weights, float(np.median(ratios)))

    first = best = trial = tried(float(own_weights.mean() / own_weights.max()) / 2, start)
    for _ in range(WEAKER):
        before, trial = trial, tried(trial.strength / RATIO, trial.factors)
        if trial.typical <= EXACT:
            return trial._replace(strength=0.0, typical=0.0)
        stalled = trial.typical > before.typical / 2
        if improves(trial.losses, best.losses):
            best = trial
        elif stalled and (before is not best or improves(best.losses, trial.losses)):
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
    data: Weighted, dtype: type, max_steps: int, options: dict[str, Any]
) -> tuple[Choice, Factors]:
    """The best strength for the `data` of the model with these `options`, and a warm start."""
    weights, variant = np.asarray(data.weights), options.get("variant")
    seen, symmetric = weights > 0, variant == "symmetric"
    masks = folds(np.triu(seen) if symmetric else seen, np.random.default_rng(0))
    masks = [mask | mask.T for mask in masks] if symmetric else masks
    # The start and a graph's neighbours must not see the held-out entries either.
    options = options | {"weights": None if weights.dtype == bool else weights}
    problems = [build_model(data.values, seen & ~mask, **options) for mask in masks]
    models, starts, units = zip(*problems, strict=True)
    models, starts = place((models, starts), dtype)
    places = [np.nonzero(mask) for mask in masks]

    def attempt(strength: float, starts: list[Factors]) -> tuple[np.ndarray, list[Factors]]:
        fits, ends, limit = [], [], min(ROUGH_STEPS, max_steps)
        for model, start, unit, (rows, columns) in zip(models, starts, units, places, strict=True):
            model = with_strength(model, place(strength, dtype))
            with eagerly(dtype):
                ends.append(minimise(model, start, ROUGH_TOL, limit, 0.0)[0])
                codes, atoms = jax.device_get(finish(model, ends[-1])[0])
            fits.append(unit * np.einsum("ek,ek->e", codes.T[rows], atoms.T[columns]))
        return np.concatenate(fits), ends

    held_out = tuple(np.hstack(places))
    # A few outlying rows must not make the choice for the variant that is meant for them.
    row_weights = inlier_weights(data)[held_out[0]] if variant == "robust" else 1
    best = search(attempt, list(starts), data, held_out, row_weights)
    # The median of a squared standard normal is 0.455.
    return Choice(best.strength, best.typical / 0.455), jax.device_get(best.factors[0])


def inlier_weights(data: Weighted) -> np.ndarray:
    """1 for an ordinary row, and less for one that is far from the column means."""
    rows = data.observed().centred()
    squares = np.sum(rows.values.astype(float) ** 2, axis=1) / rows.mask.sum(axis=1).clip(min=1)
    usual = 4 * np.quantile(squares[squares > 0], 0.75) if squares.any() else 1
    return usual / squares.clip(min=usual)


def with_strength(model: Model, strength: Scalar) -> Model:
    shrinkage = model.shrinkage and model.shrinkage._replace(strength=strength)
    return dataclasses.replace(model, shrinkage=shrinkage)


def choose_for_codes(atoms: Array, data: Weighted, centre: np.ndarray) -> float:
    """The best strength with which to draw the codes of rows with holes to the code `centre`."""
    mask = folds(np.asarray(data.weights) > 0, np.random.default_rng(0))[0]
    training = Weighted(data.values * ~mask, data.weigh(~mask))

    def attempt(strength: float, _: list[Factors]) -> tuple[np.ndarray, list[Factors]]:
        codes = nonnegative_codes(atoms, training, towards=(centre, strength), tol=1e-3)
        return (codes @ atoms)[mask], []

    return search(attempt, [], data, np.nonzero(mask)).strength
