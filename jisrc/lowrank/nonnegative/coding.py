"""The non-negative codes of rows on atoms that are already known."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import compiled, place
from jisrc.core.loops import repeat
from jisrc.lowrank.nonnegative.coordinates import least_squares
from jisrc.lowrank.nonnegative.model import Elastic, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.multiplicative import Multiplicative
from jisrc.lowrank.nonnegative.posing import elastic


@compiled
def _code(model: Multiplicative, atoms: Array, tol: Array, data: Weighted) -> Array:
    codes = jnp.zeros((len(atoms), len(data.values)), atoms.dtype)
    if model.beta == 2:
        return least_squares(data, atoms, codes, model.on_codes, tol, 3000).T
    totals = data.weigh(jnp.ones_like(data.values)) @ atoms.sum(axis=0)
    codes += data.weigh(data.values).sum(axis=1) / jnp.where(totals > 0, totals, 1)
    return repeat(lambda codes, _: model.code_step(data, codes, atoms), codes, jnp.zeros(500)).T


def nonnegative_codes(
    atoms: np.ndarray,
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
    penalty = elastic(alpha, l1_ratio, atoms.shape[1], root**2, beta)
    model = Multiplicative(None, penalty, Elastic(), beta, 1 + (penalty.l2 > 0))  # type: ignore[arg-type]
    if towards is not None:
        weights = Shrinkage(towards[1]).on_codes(atoms / root)
        model = dataclasses.replace(model, on_codes=penalty.towards(towards[0] / root, weights))
    function = functools.partial(_code, model, place(atoms / root, float), tol)
    rows = data._replace(values=data.values / root**2)
    return root * map_chunks(function, rows, max(atoms.shape), float, 512)
