"""What a dictionary promises. Each takes one `mask` of the features, and works on NumPy arrays."""

from typing import Any

import numpy as np

from jisrc.core.arrays import check_count, check_number
from jisrc.core.derivatives import require_concrete
from jisrc.core.observed import observe
from jisrc.lasso.dictionary import prepare


def _observed_atoms(atoms: Any, mask: Any) -> np.ndarray:
    require_concrete("A diagnostic of a dictionary", atoms, mask)
    rows = np.asarray(prepare(atoms).atoms, float)
    return rows[:, observe(rows[0], mask, "an atom").mask]


def _unit_atoms(atoms: Any, mask: Any) -> np.ndarray:
    rows = _observed_atoms(atoms, mask)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def mutual_coherence(atoms: Any, mask: Any = None) -> float:
    """The largest |cosine| between two atoms: the survey's (6).

    >>> round(mutual_coherence([[1, 0], [0, 1], [1, 1]]), 4)
    0.7071
    """
    rows, largest = _unit_atoms(atoms, mask), 0.0
    for start in range(0, len(rows), 1024):
        cosines = np.abs(rows[start : start + 1024] @ rows[start:].T)
        np.fill_diagonal(cosines, 0)
        largest = max(largest, cosines.max())
    return float(min(largest, 1))


def guaranteed_sparsity(atoms: Any, mask: Any = None) -> int:
    """The largest k < (1 + 1 / coherence) / 2. `omp` recovers every code with so few non-zeros.

    So does `basis_pursuit`, on atoms of equal norm. An atom with no observed entry makes it 0.
    """
    rows = _unit_atoms(atoms, mask)
    if not rows.any(axis=1).all():
        return 0
    bound = (1 + 1 / max(mutual_coherence(rows), 1e-12)) / 2
    return int(min(np.ceil(bound - 1e-9) - 1, len(rows)))


def exact_recovery_coefficient(atoms: Any, support: Any, mask: Any = None) -> float:
    """Under 1 exactly if `omp` finds every code on `support`, which lists atoms (Tropp, 2004).

    It is the largest ‖codes‖₁ with which they fit another atom; infinite if they are dependent.
    """
    rows = _unit_atoms(atoms, mask)
    inside = np.zeros(len(rows), bool)
    inside[np.asarray(support, None if np.size(support) else int)] = True
    codes, _, rank, _ = np.linalg.lstsq(rows[inside].T, rows[~inside].T)
    return float(np.abs(codes).sum(axis=0).max(initial=0)) if rank == inside.sum() else np.inf


def restricted_isometry_bound(
    atoms: Any, sparsity: int, mask: Any = None, *, trials: int = 1000, seed: Any = 0
) -> float:
    """A lower bound on the constant δ of the survey's (5) for atoms of unit norm, by sampling.

    Half of the supports are random. The others are an atom and those most like it.
    """
    check_count("sparsity", sparsity)
    check_count("trials", trials)
    rows, generator, worst = _unit_atoms(atoms, mask), np.random.default_rng(seed), 0.0
    for trial in range(trials):
        scores = generator.random(len(rows))
        scores = np.abs(rows @ rows[scores.argmax()]) if trial % 2 else scores
        chosen = rows[np.argsort(-scores)[:sparsity]]
        worst = max(worst, np.abs(np.linalg.eigvalsh(chosen @ chosen.T) - 1).max())
    return float(worst)


def effective_noise_penalty(
    atoms: Any, deviation: float, mask: Any = None, *, confidence: float = 0.95, seed: Any = 0
) -> float:
    """The `alpha` that exceeds ‖atoms @ noise‖∞ with that `confidence`, as the survey's (12) asks.

    The noise is Gaussian, with that `deviation` in each observed entry. 2,000 draws are made.
    """
    require_concrete("effective_noise_penalty", deviation, confidence)
    check_number("deviation", deviation, or_zero=True)
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    rows, generator = _observed_atoms(atoms, mask), np.random.default_rng(seed)
    draws = [
        np.abs(rows @ generator.normal(size=(rows.shape[1], 200))).max(axis=0) for _ in range(10)
    ]
    return float(deviation * np.quantile(draws, confidence))
