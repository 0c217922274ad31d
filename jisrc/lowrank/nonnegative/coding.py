"""The non-negative codes of rows on atoms that are already known."""

import functools

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import compiled, place
from jisrc.core.loops import count_up
from jisrc.lowrank.nonnegative.least_squares import nnls
from jisrc.lowrank.nonnegative.model import ElasticNet, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.multiplicative import Multiplicative

# These are rules of thumb: the most passes of coordinate descent for the squared loss, the number
# of multiplicative steps for any other, and the most rows in a chunk.
MOST_PASSES, MULTIPLICATIVE_STEPS, CHUNK_ROWS = 3000, 500, 512


@compiled
def _code(model: Multiplicative, atoms: Array, tol: Array, data: Weighted) -> Array:
    codes: Array = jnp.zeros((len(atoms), len(data.values)), atoms.dtype)
    if model.beta == 2:
        return nnls(data, atoms, codes, model.on_codes, tol, MOST_PASSES).T
    totals = data.weigh(jnp.ones_like(data.values)) @ atoms.sum(axis=0)
    codes += data.weigh(data.values).sum(axis=1) / jnp.where(totals > 0, totals, 1)
    return count_up(MULTIPLICATIVE_STEPS, lambda _, now: model.code_step(data, now, atoms), codes).T


def nonnegative_codes(
    atoms: Array,
    data: Weighted,
    beta: float = 2.0,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    towards: tuple[np.ndarray, float] | None = None,
    tol: float = 1e-6,
) -> np.ndarray:
    """Each row's non-negative codes on fixed `atoms`, with `nmf`'s loss and penalty.

    For the squared loss, `towards` gives a mean code and the strength of the shrinkage to it.
    """
    root = float(np.sqrt(np.mean(atoms.astype(float) ** 2))) or 1.0
    penalty = ElasticNet.of(alpha * atoms.shape[1], l1_ratio, root**2, beta)
    degree = 2 if penalty.l2 > 0 else 1
    if towards is not None:
        penalty = penalty.towards(towards[0] / root, Shrinkage(towards[1]).on_codes(atoms / root))
    # The model needs no data of its own, as each chunk brings some.
    model = Multiplicative(Weighted(np.zeros(0), None), penalty, ElasticNet(), None, beta, degree)
    function = functools.partial(_code, model, place(atoms / root, float), tol)
    rows = data._replace(values=data.values / root**2)
    return root * map_chunks(function, rows, max(atoms.shape), float, CHUNK_ROWS)
