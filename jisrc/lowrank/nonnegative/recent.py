"""The latest rows of a stream, on which the shrinkage and the prior are learned."""

import numpy as np

from jisrc.lowrank.nonnegative.choosing import choose_for_codes
from jisrc.lowrank.nonnegative.coding import nonnegative_codes
from jisrc.lowrank.nonnegative.model import Weighted

RECENT_ROWS = 128


def with_batch(recent: Weighted | None, batch: Weighted) -> Weighted:
    """All of `batch`, after as many of the `recent` rows as make `RECENT_ROWS`."""
    if recent is None or (room := RECENT_ROWS - len(batch.values)) <= 0:
        return batch
    values = np.vstack([recent.values[-room:], batch.values])
    old, new = (part.weigh(np.ones_like(part.values)) for part in (recent, batch))
    weights = np.vstack([old[-room:], new])
    return Weighted(values, None if (weights == 1).all() else weights)


def shrunk_codes(
    atoms: np.ndarray, data: Weighted, strength: float | None
) -> tuple[np.ndarray, float]:
    """The codes of `data`, drawn to that of its column means, and the strength given or chosen."""
    rows = data.observed()
    if not rows.values.any() or (strength is None and rows.mask.all()):
        return nonnegative_codes(atoms, data), 0.0
    means = Weighted(rows.column_means()[None], rows.mask.any(axis=0)[None])
    centre = nonnegative_codes(atoms, means)[0]
    strength = choose_for_codes(atoms, data, centre) if strength is None else strength
    return nonnegative_codes(atoms, data, towards=(centre, strength), tol=1e-4), strength
