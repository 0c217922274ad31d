"""Let a few atoms for each stratum stand for all of its training rows."""

from collections.abc import Callable

import numpy as np

from jisrc.core.observed import Observed
from jisrc.dictionary import ksvd
from jisrc.dictionary.atoms import unit_rows
from jisrc.imputation.training import TrainingRows
from jisrc.kernels.strata import Strata
from jisrc.lowrank import nmf
from jisrc.lowrank.sketching.selection import select_rows


def by_cx(rows: Observed, filled: np.ndarray, count: int) -> np.ndarray:
    return filled[select_rows(np.asarray(unit_rows(filled)), count, "pivoted", 0)]


def by_ksvd(rows: Observed, filled: np.ndarray, count: int) -> np.ndarray:
    atoms = ksvd(filled, count, n_nonzero_coefs=max(count // 6, 1), steps=10)
    # An atom's sign is arbitrary, but its code's sign is read as a vote.
    return atoms * np.where(atoms @ filled.mean(axis=0) < 0, -1, 1)[:, None]


def by_nmf(rows: Observed, filled: np.ndarray, count: int) -> np.ndarray:
    """Plain NMF finds strokes that all classes share. These variants find whole prototypes."""
    if rows.values.min() < 0:
        return np.asarray(nmf(filled, rank=count, variant="convex", tol=1e-4).atoms)
    # A penalty towards the class's mean would make the prototypes alike.
    return np.asarray(nmf(*rows, rank=count, variant="orthogonal", alpha_W=0, tol=1e-4).atoms)


# Each makes so many atoms of a stratum's rows, which it gets with holes and with those filled.
PROTOTYPES: dict[str, Callable[[Observed, np.ndarray, int], np.ndarray]] = {
    "cx": by_cx,
    "ksvd": by_ksvd,
    "nmf": by_nmf,
}


def with_prototypes(
    training: TrainingRows, strata: Strata, method: str, count: int
) -> tuple[TrainingRows, np.ndarray]:
    """Up to `count` atoms for each stratum, and the position of the row that each is most like.

    An atom gets the norm of that row. A stratum with no more rows than `count` keeps them.
    """
    scaling, atoms, sources = training.scaling, [], []
    rows, filled = scaling.apply(training.warped), scaling.apply_to_rows(training.filled)
    for members in (np.flatnonzero(strata.of_row == each) for each in range(len(strata.sizes))):
        own = filled[members]
        new = own if len(own) <= count else PROTOTYPES[method](rows.take(members), own, count)
        nearest = np.argmax(unit_rows(new) @ unit_rows(own).T, axis=1)
        atoms.append(unit_rows(new) * np.linalg.norm(own[nearest], axis=1, keepdims=True))
        sources.append(members[nearest])
    chosen, filled = np.concatenate(sources), scaling.undo(np.vstack(atoms))
    return training._replace(warped=training.warped.take(chosen), filled=filled), chosen
