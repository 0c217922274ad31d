"""Learn the atoms of plain NMF from batch after batch, in memory that does not grow."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import compiled, eagerly
from jisrc.lowrank.nonnegative.coding import nonnegative_codes
from jisrc.lowrank.nonnegative.cross_validation import choose_for_codes
from jisrc.lowrank.nonnegative.least_squares import coordinate_pass
from jisrc.lowrank.nonnegative.model import ElasticNet, Weighted

# Both are rules of thumb. The shrinkage and the prior are learned on so many of the latest rows.
# Batch s of t keeps the weight (s / t) to this power.
RECENT_ROWS, FORGETTING = 128, 8


class Sums(NamedTuple):
    """codesᵀ codes and codesᵀ rows over the past batches, with the holes filled by the fit."""

    gram: np.ndarray
    cross: np.ndarray
    rows: float
    batches: int


def with_batch(recent: Weighted | None, batch: Weighted) -> Weighted:
    """All of `batch`, after as many of the `recent` rows as make `RECENT_ROWS`."""
    if recent is None or (room := RECENT_ROWS - len(batch.values)) <= 0:
        return batch
    values = np.vstack([recent.values[-room:], batch.values])
    old, new = (part.weigh(np.ones_like(part.values)) for part in (recent, batch))
    weights = np.vstack([old[-room:], new])
    return Weighted(values, None if (weights == 1).all() else weights)


def shrunk_codes(atoms: Array, data: Weighted, strength: float | None) -> tuple[np.ndarray, float]:
    """The codes of `data`, drawn to that of its column means, and the strength given or chosen."""
    rows = data.observed()
    if not rows.values.any() or (strength is None and rows.mask.all()):
        return nonnegative_codes(atoms, data), 0.0
    means = Weighted(rows.column_means()[None], np.atleast_2d(rows.mask.any(axis=0)))
    centre = nonnegative_codes(atoms, means)[0]
    strength = choose_for_codes(atoms, data, centre) if strength is None else strength
    return nonnegative_codes(atoms, data, towards=(centre, strength), tol=1e-4), strength


_two_passes = compiled(lambda atoms, *rest: coordinate_pass(coordinate_pass(atoms, *rest), *rest))


def update_atoms(
    atoms: np.ndarray,
    sums: Sums | None,
    data: Weighted,
    codes: np.ndarray,
    alpha: float,
    l1_ratio: float,
    ridges: Scalar = 0.0,
) -> tuple[np.ndarray, Sums]:
    """The atoms after one more batch with its `codes`, for the squared loss. Old batches fade.

    `ridges` adds a weight, for each row seen, on each atom's squared norm.
    """
    sums = sums or Sums(np.zeros((len(atoms),) * 2), np.zeros(atoms.shape), 0, 0)
    if data.weights is not None and not alpha:
        # A column with no value so far starts at its mean, as holes filled with 0 hold it down.
        profile, means = atoms.mean(axis=1), data.observed().column_means() * ~atoms.any(axis=0)
        new = np.outer(profile, means) / (codes.mean(axis=0) @ profile or np.inf)
        atoms, sums = atoms + new, sums._replace(cross=sums.cross + sums.gram @ new)
    fit, largest = codes @ atoms, 1 if data.weights is None else data.weights.max() or 1
    residual = np.asarray(data.weigh(data.values - fit) / largest)
    memory = (sums.batches / (sums.batches + 1)) ** FORGETTING
    gram, rows = memory * sums.gram + codes.T @ codes, memory * sums.rows + len(codes)
    sums = Sums(gram, memory * sums.cross + codes.T @ (fit + residual), rows, sums.batches + 1)
    penalty = ElasticNet.of(alpha * rows, l1_ratio, 1.0, 2).towards(0, rows * ridges)
    with eagerly(float):
        atoms = np.array(_two_passes(atoms.astype(float), sums.gram, sums.cross, penalty))
    return (atoms, sums) if alpha else _replace_dead_atoms(atoms, sums, residual.clip(min=0))


def _replace_dead_atoms(atoms: np.ndarray, sums: Sums, rows: np.ndarray) -> tuple[np.ndarray, Sums]:
    """An atom that is zero or unused never moves, so it restarts from a large residual row."""
    norms, errors = np.linalg.norm(atoms, axis=1), np.linalg.norm(rows, axis=1)
    uses = np.diag(sums.gram) * norms**2
    dead = np.flatnonzero(uses <= 1e-12 * uses.max())[: np.count_nonzero(errors)]
    worst = np.argsort(-errors)[: len(dead)]
    atoms[dead] = rows[worst] * (norms.max() / errors[worst, None])
    sums.gram[dead] = sums.gram[:, dead] = sums.cross[dead] = 0
    return atoms, sums
