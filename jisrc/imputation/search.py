"""Choose how to complete rows, by the error on entries that are hidden from held-out rows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.features.outliers import within_reach
from jisrc.imputation.filling import NOISES, by_gaussian, default_config, refill
from jisrc.imputation.model import Imputer, ImputerConfig
from jisrc.imputation.training import TrainingRows
from jisrc.kernels.coder import Limits
from jisrc.kernels.kernel import GROUP_SIZE
from jisrc.kernels.strata import Strata
from jisrc.validation.folds import Plan

# The hyperparameters in the order in which they are searched, each with the values it may take.
GRID: list[tuple[str, Sequence[Any]]] = [
    ("taper", (0.0, 0.002, 0.03, 0.2, 0.6)),
    ("noise", NOISES),
    ("tau", (0.0, 0.5, 3.0, 20.0, 200.0)),
    ("gamma", (0.3, 1.0, 3.0, 9.0, 27.0)),
    ("supervised", (False, True)),
    ("reach", (1.0, 1.5, 5.0)),
]
# A step must bring the error under this fraction of the best so far. Less noise takes several times
# the solver's steps, so it must gain more. Both are rules of thumb.
ENOUGH, ENOUGH_FOR_LESS_NOISE = 0.998, 0.98
# Errors are only compared, so rough solves do.
ROUGH = Limits(tol=1e-2)
# On fewer entries than this, in rows that are mostly holes, a search would follow chance.
FEWEST_TO_SEARCH = 1000


class TunedImputer(NamedTuple):
    """What `tune_imputer` finds."""

    model: Imputer
    error: float  # on the hidden entries, over that of the column means
    n_iter: int  # the configurations that were tried


class Fold:
    """An imputer, and held-out rows with some of their known entries hidden, in its units."""

    def __init__(self, imputer: Imputer, rows: Observed, masks: np.ndarray) -> None:
        self.imputer, self.truth = imputer, imputer.preprocessor.apply(rows)
        self.samples, self.hidden = self.truth.keep(masks), self.truth.mask & ~masks
        # Each stage is computed once for all configurations that differ only in later stages.
        self.coded_fit = functools.cache(lambda key: imputer.coded_fit(self.samples, key, ROUGH))
        self.fit = functools.cache(self._fit)

    def _fit(self, config: ImputerConfig) -> np.ndarray:
        coded = self.coded_fit(dataclasses.replace(config, taper=0, noise=0))
        return self.imputer.correct(self.samples, coded, config, ROUGH)[0]

    def errors(self, config: ImputerConfig, weights: np.ndarray) -> np.ndarray:
        """Each sample's squared error, and that of the training means, over its hidden entries."""
        fit = self.fit(dataclasses.replace(config, reach=0))
        fits = within_reach(fit, self.samples, config.reach), self.imputer.gaussian.centre
        return np.array([(self.hidden * (fit - self.truth.values)) ** 2 @ weights for fit in fits])


def make_folds(training: TrainingRows, strata: Strata, plan: Plan) -> list[Fold]:
    """As many folds as give enough samples. A row of many features tells more, and costs more."""
    rows, (n_rows, n_features) = training.warped, training.filled.shape
    wanted = min(int(np.clip(2**17 // n_features, 64, 640)), 4 * n_rows)
    splits = plan.splits[: max(2, -(-wanted // (3 * len(plan.splits[0].test))))]
    count, room = -(-wanted // (len(splits) * GROUP_SIZE)), max(len(train) for train, _ in splits)
    drawn = plan.masks.draw(count * len(splits), training.scaling.usable, plan.generator)
    masks, folds = np.split(drawn.repeat(GROUP_SIZE, axis=0), len(splits)), []
    for (train, test), own in zip(splits, masks, strict=True):
        # Holes are filled anew, or the held-out rows would be known through the fills.
        filled = by_gaussian(rows.take(train)).rows
        imputer = Imputer.of(filled, ImputerConfig(), strata.take(train), room=room)
        held = np.resize(plan.generator.permutation(test), len(own))
        folds.append(Fold(imputer, rows.take(held), own))
    return folds


def error_weights(training: TrainingRows, plan: Plan) -> np.ndarray:
    """What each feature's squared error counts, in unit ranges.

    A category's indicators vary far more than a number does, and would decide alone. So if there
    are any, each column gets the same total variance.
    """
    columns = plan.masks.columns
    if columns is None or np.diff(columns).all():
        return np.ones(training.filled.shape[1])
    variances = training.scaling.apply(training.warped).centred().column_sizes() ** 2
    return 1 / np.bincount(columns, variances)[columns].clip(min=1e-4)


def coordinate_search(
    best: ImputerConfig, error: Callable[[ImputerConfig], float], supervised: bool, plan: Plan
) -> ImputerConfig:
    """Twice over, move each hyperparameter down and up its grid for as long as the error falls."""
    for done, (name, values) in enumerate(2 * GRID):
        for direction in (-1, 1) if supervised or name != "supervised" else ():
            for value in values[values.index(getattr(best, name)) :: direction][1:]:
                other = dataclasses.replace(best, **{name: value})
                enough = ENOUGH_FOR_LESS_NOISE if other.noise < best.noise else ENOUGH
                if not error(other) < enough * error(best):
                    break
                best = other
        plan.progress(done + 1, 2 * len(GRID))
    return best


def tune_imputer(training: TrainingRows, strata: Strata, plan: Plan) -> TunedImputer:
    """Search for the best configuration, and fill the training rows once more with it."""
    rows, warp = training.warped, training.warp
    folds = make_folds(training, strata, plan.thinned())
    bins = np.concatenate([np.round(5 * fold.samples.mask.mean(axis=1)) for fold in folds])
    weights = error_weights(training, plan)

    @functools.cache
    def error(config: ImputerConfig) -> float:
        """The mean over the observed fractions, so that the emptiest rows do not decide alone."""
        errors = np.hstack([fold.errors(config, weights) for fold in folds])
        own, plain = (np.bincount(bins.astype(int), part) for part in errors)
        return float(np.sqrt(own[plain > 0] / plain[plain > 0]).mean()) if plain.any() else 1.0

    best = default_config(rows)
    if best.tau or rows.mask.sum() >= FEWEST_TO_SEARCH:
        best = coordinate_search(best, error, len(strata.sizes) > 1, plan)
    filled = refill(rows, training.filled, dataclasses.replace(best, supervised=False))
    model = Imputer.of(warp.bound(filled, rows.values), best, strata, warp)
    return TunedImputer(model, error(best), error.cache_info().currsize)
