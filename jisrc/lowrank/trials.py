"""Score completions of a dense or sparse matrix on entries that they did not see."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jisrc.lowrank.entries import is_sparse, listed, zero_filled
from jisrc.lowrank.fits import Fit
from jisrc.lowrank.holdout import improves, tenths


class Trial(NamedTuple):
    """The misses at all held-out entries, and the settings and each fold's fit behind them."""

    misses: np.ndarray
    settings: dict[str, Any]
    fits: Sequence[Fit]

    @property
    def error(self) -> float:
        """The root mean square of the misses."""
        return float(np.linalg.norm(self.misses) / max(len(self.misses), 1) ** 0.5)

    def beats(self, other: "Trial") -> bool:
        """The best of many trials has some luck, so it must win by over one standard error."""
        return len(self.misses) > 0 and improves(self.misses**2, other.misses**2, 1.5)


class Fold(NamedTuple):
    rest: Any
    places: tuple[np.ndarray, np.ndarray]
    values: np.ndarray


def hide(matrix: Any, held: np.ndarray) -> Fold:
    """An entry that leaves its row or column empty says nothing of a fit, and is not scored."""
    rest = matrix.copy()
    flat = rest.data if is_sparse(matrix) else rest.reshape(-1)
    values, flat[held] = flat[held], np.nan
    if is_sparse(matrix):
        rows, columns = np.searchsorted(matrix.indptr, held, "right") - 1, matrix.indices[held]
        rest = listed(rest)
    else:
        rows, columns = np.divmod(held, matrix.shape[1])
    seen = zero_filled(rest)[1]
    scored = (seen.sum(axis=1)[rows] > 0) & (seen.sum(axis=0)[columns] > 0)
    return Fold(rest, (rows[scored], columns[scored]), values[scored])


class HeldOut:
    """One to ten folds of a matrix. With `signs`, entries are ±1 and fits are their log odds."""

    def __init__(self, matrix: Any, generator: np.random.Generator, signs: bool) -> None:
        seen = np.arange(matrix.nnz) if is_sparse(matrix) else np.flatnonzero(matrix == matrix)
        self.folds = [hide(matrix, held) for held in tenths(seen, generator, 1000, 10)]
        self.signs, self.values = signs, np.concatenate([fold.values for fold in self.folds])

    def trial(self, fits: Sequence[Fit], settings: dict[str, Any]) -> Trial:
        found = np.concatenate([parts.sum(axis=1) for parts in self._parts(fits)])
        misses = (self.values > 0) - expit(found) if self.signs else self.values - found
        return Trial(misses, settings, fits)

    def useful_rank(self, trial: Trial) -> int:
        """The leading components up to the last that is neither harmful nor negligible."""
        parts = self._parts(trial.fits)
        width = max(part.shape[1] for part in parts)
        parts = [np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts]
        errors = np.linalg.norm(self.values[:, None] - np.vstack(parts).cumsum(axis=1), axis=0)
        good = np.flatnonzero(errors <= 1.002 * errors.min())
        return int(good[good <= trial.fits[0].sizeable_rank].max(initial=max(good[0], 1)))

    def _parts(self, fits: Sequence[Fit]) -> list[np.ndarray]:
        return [fit.parts_at(*fold.places) for fit, fold in zip(fits, self.folds, strict=True)]


def search(trials: Iterable[Trial], exact: float, patience: int = 2) -> tuple[Trial, list[float]]:
    """The best trial, and the errors of all that were run.

    It stops when so many trials in a row gain under a thousandth, or an error is under `exact`.
    """
    best, stalls, errors = None, 0, list[float]()
    for trial in trials:
        # A penalty that leaves no component is no test of the lower ones.
        gains = (
            best is None
            or not any(len(fit.atoms) for fit in best.fits)
            or trial.error < 0.999 * best.error
        )
        stalls = 0 if gains else stalls + 1
        best, errors = best if stalls else trial, [*errors, trial.error]
        if stalls == patience or trial.error <= exact:
            break
    assert best is not None
    return best, errors
