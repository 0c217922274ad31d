"""Fill the holes of training rows, which have no complete rows to learn from.

Labels have no part in it, so that none can leak into a validation through a filled entry.
"""

from collections.abc import Callable

import numpy as np

from jisrc.core.observed import Observed
from jisrc.imputation.model import Imputer, ImputerConfig
from jisrc.kernels.coder import Limits
from jisrc.lowrank import pcp
from jisrc.lowrank.sketching.filling import Filled, fill_holes

# The rows are filled in so many parts, each from the others, and so many times over. A fill needs
# no exact solve. All three are rules of thumb.
PARTS, PASSES, ROUGH = 4, 3, Limits(tol=1e-3)
# The values that `ImputerConfig.noise` may take. The last leaves hardly more than the means.
NOISES = 1e-6, 1e-4, 0.003, 0.03, 0.3, 2.0, 20.0, 200.0


def default_config(rows: Observed) -> ImputerConfig:
    """Hyperparameters that trust the training rows less, the more holes those have.

    Two features are seen together in a fraction p² of the rows, and the sampling variance of their
    correlation is about one over that count. The noise grows with the part of it that holes cause.
    """
    mask = np.asarray(rows.mask)
    p = max(mask.sum() / max(len(mask) * mask.any(axis=0).sum(), 1), 1e-3)
    wanted = max(10 * (1 - p) ** 2 / (len(mask) * p**2), ImputerConfig.noise)
    noise = min(NOISES, key=lambda noise: abs(np.log(noise / wanted)))
    return ImputerConfig(noise=noise, tau=ImputerConfig.tau if noise < 1 else 0.0)


def has_holes(rows: Observed, training: Observed) -> np.ndarray:
    """Whether each of the `rows` lacks a feature that some `training` row has."""
    return np.any(training.mask.any(axis=0) & ~rows.mask, axis=1)


def fill_from(atoms: np.ndarray, rows: Observed, config: ImputerConfig, room: int) -> np.ndarray:
    """The `rows` with their holes filled from other, complete ones."""
    return np.asarray(rows.fill(Imputer.of(atoms, config, room=room).estimate(rows, ROUGH)[0]))


def refill(rows: Observed, filled: np.ndarray, config: ImputerConfig) -> np.ndarray:
    """Fill each part of the rows anew from the others. A row among its own atoms would stay put."""
    parts, filled = np.random.default_rng(0).permutation(len(filled)) % PARTS, filled.copy()
    holed = has_holes(rows, rows)
    for part in np.unique(parts[holed]):
        chosen = holed & (parts == part)
        filled[chosen] = fill_from(filled[~chosen], rows.take(chosen), config, len(filled))
    return filled


def by_gaussian(rows: Observed) -> Filled:
    """Start from the column means, and refill. A feature that is never observed becomes 0."""
    filled = np.asarray(rows.fill(rows.column_means()))
    passes = PASSES if has_holes(rows, rows).any() else 0
    config = ImputerConfig(tau=0, noise=default_config(rows).noise)
    for _ in range(passes):
        filled = refill(rows, filled, config)
    return Filled(filled, passes)


def by_robust_pca(rows: Observed) -> Filled:
    """Replace the holes, and the entries that a robust fit misses by far, by that fit."""
    low, sparse = pcp(*rows, tol=1e-3)
    # The usual misses are detail that a class is known by, and stay.
    usual = np.median(np.abs(sparse[sparse != 0])) if sparse.any() else 0
    trusted = Observed(rows.values, rows.mask & (np.abs(sparse) <= 5 * usual))
    return Filled(np.asarray(trusted.fill(low.matrix)), int(low.steps))


REPAIRS: dict[str, Callable[[Observed], Filled]] = {
    "gaussian": by_gaussian,
    "completion": lambda rows: fill_holes(*rows),
    "robust_pca": by_robust_pca,
}
