"""Cheap guesses from a few rows of a concrete batch. A wrong one costs time, never accuracy."""

from typing import Any

import numpy as np

from jisrc.core.arrays import Array
from jisrc.lasso.problem import Problem

# float32 is used down to this tolerance, and up to this ratio of correlations to the penalty.
# Beyond them, rounding keeps many samples from being certified.
FINEST_FLOAT32_TOL, HARDEST_FLOAT32 = 3e-6, 1e5


@np.errstate(all="ignore")
def working_precision(atoms: Array, problems: Problem) -> Any:
    """float32, unless it is too coarse for the tolerance, for τ, or for the data's units."""
    sizes = _typical(_norms(_some(atoms))) * _norms(_some(problems.sample.values))
    # Correlations have such sizes, and must be known to a small fraction of the penalty.
    coarse = (
        _typical(sizes / _some(problems.penalty)) > HARDEST_FLOAT32
        or problems.tol.min() < FINEST_FLOAT32_TOL
    )
    in_range = 1e-8 < _typical(sizes) < 1e8 or _typical(sizes) == 0
    return np.float32 if in_range and not coarse else np.float64


@np.errstate(all="ignore")
def likely_support(atoms: Array, problems: Problem) -> float:
    """About how many atoms a code uses, on data with no exactly sparse structure.

    Once the direction common to all atoms is fitted, the largest correlation falls roughly as one
    over the count of atoms used, and the code is complete when it meets the penalty.
    """
    some, (values, mask) = _some(atoms), map(_some, problems.sample)
    mean = some.mean(axis=0)

    def remainder(rows: np.ndarray, common: np.ndarray) -> np.ndarray:
        along = np.nan_to_num((rows * common).sum(axis=-1) / _norms(common))
        return np.sqrt(np.maximum(_norms(rows) ** 2 - along**2, 0))

    sizes = (
        _typical(remainder(some, mean))
        * np.sqrt(mask.mean(axis=1))
        * remainder(values, mean * mask)
    )
    return 8 + float(_typical(sizes / _some(problems.penalty)))


def _some(rows: Array) -> np.ndarray:
    return np.asarray(rows[:: -(-len(rows) // 8)])


def _norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", rows, rows))


def _typical(values: np.ndarray) -> Any:
    return np.sort(values)[len(values) // 2]
