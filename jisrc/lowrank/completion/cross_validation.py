"""Score completions of a dense or sparse matrix on entries that they did not see."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jisrc.core.padding import padded
from jisrc.lowrank.completion.entries import Matrix, is_sparse, pattern, to_csr
from jisrc.lowrank.completion.fits import Fit
from jisrc.validation.entries import improves, tenths

# All of these are rules of thumb. A small matrix gets up to so many folds, to hold so many entries.
MOST_FOLDS, ENOUGH_HELD_OUT = 10, 1000
# The best of many trials has had some luck, so it must win by this many standard errors.
STANDARD_ERRORS = 1.5
# A search goes on while the error falls under this fraction of the best so far. A component does
# no harm if the error with it is within this factor of the least.
PROGRESS, HARMLESS = 0.999, 1.002


class Trial(NamedTuple):
    """The residuals at all held-out entries, and the settings and each fold's fit behind them."""

    residuals: np.ndarray
    settings: dict[str, Any]
    fits: Sequence[Fit]

    @property
    def error(self) -> float:
        """The root mean square of the residuals."""
        return float(np.linalg.norm(self.residuals) / max(len(self.residuals), 1) ** 0.5)

    def beats(self, other: "Trial") -> bool:
        losses = self.residuals**2
        return len(losses) > 0 and improves(losses, other.residuals**2, STANDARD_ERRORS)


class Fold(NamedTuple):
    """The matrix without some entries, and the rows, columns and values of those."""

    training: Matrix
    places: tuple[np.ndarray, np.ndarray]
    values: np.ndarray


def hide(matrix: Matrix, indices: np.ndarray) -> Fold:
    """An entry that leaves its row or column empty says nothing of a fit, and is not scored."""
    training = matrix.copy()
    flat = training.data if is_sparse(training) else training.reshape(-1)
    values, flat[indices] = flat[indices], np.nan
    if is_sparse(matrix):
        rows = np.searchsorted(matrix.indptr, indices, "right") - 1
        columns, training = matrix.indices[indices], to_csr(training)
    else:
        rows, columns = np.divmod(indices, matrix.shape[1])
    seen = pattern(training)
    scored = (seen.sum(axis=1)[rows] > 0) & (seen.sum(axis=0)[columns] > 0)
    return Fold(training, (rows[scored], columns[scored]), values[scored])


def cumulative_fits(terms: Sequence[np.ndarray]) -> np.ndarray:
    """The fit at each held-out entry by the offsets and the first 0, 1, 2, … components.

    `terms` has a matrix for each fold, with a row for each entry. The folds' ranks may differ.
    """
    width = max(each.shape[1] for each in terms)
    return np.vstack([padded(each, len(each), width) for each in terms]).cumsum(axis=1)


class HeldOut:
    """One to ten folds of a matrix. With `signs`, entries are ±1 and fits are their log odds."""

    def __init__(self, matrix: Matrix, generator: np.random.Generator, signs: bool) -> None:
        seen = np.arange(matrix.nnz) if is_sparse(matrix) else np.flatnonzero(matrix == matrix)
        held_out = tenths(seen, generator, ENOUGH_HELD_OUT, MOST_FOLDS)
        self.folds = [hide(matrix, indices) for indices in held_out]
        self.signs, self.values = signs, np.concatenate([fold.values for fold in self.folds])

    def trial(self, fits: Sequence[Fit], settings: dict[str, Any]) -> Trial:
        found = np.concatenate([terms.sum(axis=1) for terms in self._terms(fits)])
        residuals = (self.values > 0) - expit(found) if self.signs else self.values - found
        return Trial(residuals, settings, fits)

    def useful_rank(self, trial: Trial) -> int:
        """The number of components up to the last that is neither harmful nor negligible."""
        fits = cumulative_fits(self._terms(trial.fits))
        errors = np.linalg.norm(self.values[:, None] - fits, axis=0)
        good = np.flatnonzero(errors <= HARMLESS * errors.min())
        return int(good[good <= trial.fits[0].sizeable_rank].max(initial=max(good[0], 1)))

    def _terms(self, fits: Sequence[Fit]) -> list[np.ndarray]:
        return [fit.terms_at(*fold.places) for fit, fold in zip(fits, self.folds, strict=True)]


def search(trials: Iterator[Trial], exact: float, patience: int = 2) -> tuple[Trial, list[float]]:
    """The best trial, and the errors of all that were run.

    It stops when `patience` trials in a row make no progress, or an error is under `exact`.
    """
    best = next(trials)
    stalls, errors = 0, [best.error]
    while stalls < patience and not errors[-1] <= exact and (trial := next(trials, None)):
        # A penalty that leaves no component is no test of the lower ones.
        empty = not any(len(fit.atoms) for fit in best.fits)
        stalls = 0 if empty or trial.error < PROGRESS * best.error else stalls + 1
        best, errors = best if stalls else trial, [*errors, trial.error]
    return best, errors
