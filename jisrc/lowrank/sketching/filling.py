"""Fill the holes of a matrix before it is sketched, and those of the rows that come later."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, is_traced
from jisrc.core.derivatives import require_concrete
from jisrc.core.observed import observe, observe_matrix
from jisrc.features.scaling import standard_scores
from jisrc.lowrank.choosing import complete
from jisrc.lowrank.parameters import Data, Mask, Seed
from jisrc.lowrank.projection import MOST_ROWS, Prior

# A covariance from fills gets half the weight when about so many rows observe each pair of columns.
# It is a rule of thumb.
HALF_TRUSTED = 4


class Filled(NamedTuple):
    """A matrix with no holes left, and how it got so."""

    rows: np.ndarray
    n_iter: int = 0
    error: float = 0.0  # of the fills, as a fraction of their columns' standard deviations


def fill_holes(matrix: Data, mask: Mask = None, seed: Seed = 0) -> Filled:
    """Fill the holes of a concrete matrix by `complete`, on its standard scores."""
    # A complete array of floats is not copied.
    plain = isinstance(matrix, np.ndarray) and not np.ma.isMaskedArray(matrix) and mask is None
    array = np.asarray(matrix if plain else ())
    if array.dtype in ("f4", "f8") and array.ndim == 2 and array.size and np.isfinite(array.sum()):
        return Filled(array)
    data = observe_matrix(matrix, mask, "matrix")
    if data.mask.all():
        return Filled(np.asarray(data.values))
    scaling = standard_scores(data)
    low, _, error = complete(scaling.apply(data).values, data.mask, seed=seed)
    rows = np.where(data.mask, data.values, scaling.undo(low.matrix))
    return Filled(rows, int(low.steps), float(np.fmin(error, 1)))


def traced_matrix(matrix: Data, mask: Mask) -> Array:
    """Traced data cannot be filled. Holes that are known are refused, and any others stay NaN."""
    data = observe_matrix(matrix, mask, "matrix")
    if any(not is_traced(seen) and not np.all(seen) for seen in (data.mask, mask is None or mask)):
        require_concrete("A sketch of a matrix with holes", data)
    return data.fill(np.nan)


def fill_and_learn_prior(matrix: np.ndarray, seed: int) -> tuple[np.ndarray, Prior]:
    """The matrix with its holes filled, and what will fill the holes of new rows.

    Fills vary less than data and agree too well with each other. So, as in multiple imputation, the
    prior is learned from copies of the rows in which each fill has noise as large as its error.
    """
    completed, _, error = fill_holes(matrix, seed=seed)
    if not error:
        return completed, Prior.of(completed)
    generator = np.random.default_rng(seed)
    some = generator.permutation(len(matrix))[:MOST_ROWS]
    rows = observe(matrix[some])
    fraction = rows.mask.mean()
    # The copies come in pairs with opposite noise, and more holes get more of them.
    copies = max(min(2 * round(4 * (1 - fraction)), MOST_ROWS // len(some)), 1)
    noise = generator.normal(size=(-(-copies // 2), *rows.mask.shape))
    noise *= error * rows.centred().column_sizes() * ~rows.mask
    prior = Prior.of(np.vstack(list(completed[some] + np.vstack([noise, -noise])[:copies])))
    pairs = len(matrix) * fraction**2
    weight = pairs / (pairs + HALF_TRUSTED * error**2 * (1 - fraction**2))
    return completed, prior._replace(weight=float(weight))
