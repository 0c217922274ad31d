"""Measures of how well sparse codes can be recovered with a dictionary. They work in NumPy."""

from typing import Any

import numpy as np

from jisrc.core.arrays import check_count, check_number
from jisrc.core.derivatives import require_concrete
from jisrc.core.observed import observe
from jisrc.lasso.dictionary import prepare
from jisrc.recovery.parameters import documented

# The cosines are computed for this many atoms at a time, which bounds the memory.
BLOCK = 1024
# The noise is drawn in NOISE_BLOCKS blocks of NOISE_DRAWS vectors, for the same reason.
NOISE_BLOCKS, NOISE_DRAWS = 10, 200


def _observed_atoms(atoms: Any, mask: Any) -> np.ndarray:
    require_concrete("A diagnostic of a dictionary", atoms, mask)
    rows = np.asarray(prepare(atoms).atoms, float)
    return rows[:, observe(rows[0], mask, "an atom").mask]


def _unit_atoms(atoms: Any, mask: Any) -> np.ndarray:
    rows = _observed_atoms(atoms, mask)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


@documented
def mutual_coherence(atoms: Any, mask: Any = None) -> float:
    """Find the largest absolute cosine between two atoms, on the observed features.

    Parameters
    ----------
    $atoms
    $feature_mask

    Returns
    -------
    float
        From 0 for orthogonal atoms to 1 if two are parallel. The lower it is, the more non-zeros
        can be recovered.

    References
    ----------
    Donoho and Elad (2003).

    Examples
    --------
    >>> from jisrc.recovery import mutual_coherence
    >>> round(mutual_coherence([[1, 0], [0, 1], [1, 1]]), 4)
    0.7071
    """
    rows, largest = _unit_atoms(atoms, mask), 0.0
    for start in range(0, len(rows), BLOCK):
        cosines = np.abs(rows[start : start + BLOCK] @ rows[start:].T)
        np.fill_diagonal(cosines, 0)
        largest = max(largest, cosines.max())
    return float(min(largest, 1))


@documented
def guaranteed_sparsity(atoms: Any, mask: Any = None) -> int:
    """Find how many non-zeros the mutual coherence guarantees to be recovered.

    `omp` recovers every code with so few non-zeros from a sample without noise, if its
    `n_nonzero_coefs` allows so many. So does `basis_pursuit`, on atoms of equal norm. In practice
    both recover far more.

    Parameters
    ----------
    $atoms
    $feature_mask

    Returns
    -------
    int
        The largest k < (1 + 1 / coherence) / 2. It is 0 if an atom is zero wherever observed.

    References
    ----------
    Donoho and Elad (2003); Tropp (2004).

    Examples
    --------
    Spikes and a Hadamard basis of 64 features have a coherence of 1/8.

    >>> from scipy.linalg import hadamard
    >>> from jisrc.recovery import guaranteed_sparsity
    >>> guaranteed_sparsity(np.vstack([np.eye(64), hadamard(64)]))
    4
    """
    rows = _unit_atoms(atoms, mask)
    if not rows.any(axis=1).all():
        return 0
    bound = (1 + 1 / max(mutual_coherence(rows), 1e-12)) / 2
    return int(min(np.ceil(bound - 1e-9) - 1, len(rows)))


@documented
def exact_recovery_coefficient(atoms: Any, support: Any, mask: Any = None) -> float:
    """Test whether `omp` recovers every code on one support.

    Parameters
    ----------
    $atoms
    support : integer array of shape (n_nonzero,)
        The indices of the atoms that the codes use.
    $feature_mask

    Returns
    -------
    float
        The largest L1 norm of the least-squares code of another atom on the support, with all atoms
        normalised. It is under 1 exactly if every code is recovered, and is infinite if the atoms
        of the support are linearly dependent.

    References
    ----------
    Tropp (2004).

    Examples
    --------
    >>> from scipy.linalg import hadamard
    >>> from jisrc.recovery import exact_recovery_coefficient
    >>> atoms = np.vstack([np.eye(64), hadamard(64)])
    >>> round(exact_recovery_coefficient(atoms, [0, 1, 2, 3, 4, 5]), 4)
    0.75
    """
    rows = _unit_atoms(atoms, mask)
    inside = np.zeros(len(rows), bool)
    inside[np.asarray(support, None if np.size(support) else int)] = True
    codes, _, rank, _ = np.linalg.lstsq(rows[inside].T, rows[~inside].T)
    return float(np.abs(codes).sum(axis=0).max(initial=0)) if rank == inside.sum() else np.inf


@documented
def restricted_isometry_bound(
    atoms: Any, sparsity: int, mask: Any = None, *, trials: int = 1000, seed: Any = 0
) -> float:
    """Bound the restricted isometry constant of the normalised atoms from below, by sampling.

    The constant is the smallest δ for which ‖codes @ atoms‖² is within a factor 1 ± δ of ‖codes‖²
    for all codes with `sparsity` non-zeros. Half of the sampled supports are random. Each of the
    others is a random atom with those most like it.

    Parameters
    ----------
    $atoms
    sparsity : int
        The number of atoms in each support.
    $feature_mask
    trials : int, default=1000
        The number of supports to sample.
    $seed

    Returns
    -------
    float
        The largest δ that any sampled support needs.

    References
    ----------
    Candès and Tao (2005).

    Examples
    --------
    For supports of two atoms, the constant is the mutual coherence.

    >>> from jisrc.recovery import restricted_isometry_bound
    >>> round(restricted_isometry_bound([[1, 0], [0, 1], [1, 1]], 2, trials=10), 4)
    0.7071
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


@documented
def effective_noise_penalty(
    atoms: Any, deviation: float, mask: Any = None, *, confidence: float = 0.95, seed: Any = 0
) -> float:
    """Find the `alpha` at which the `lasso` gives pure noise a zero code.

    The Lasso's error bounds hold when `alpha` exceeds ‖atoms @ noise‖∞, the effective noise. Its
    quantile is estimated from 2,000 draws of Gaussian noise.

    Parameters
    ----------
    $atoms
    deviation : float
        The standard deviation of the noise in each observed entry.
    $feature_mask
    confidence : float, default=0.95
        The probability with which the result exceeds the effective noise, between 0 and 1.
    $seed

    Returns
    -------
    float
        A value for the `alpha` of `lasso` and its relatives.

    References
    ----------
    Bickel, Ritov and Tsybakov (2009); Lederer and Vogt (2021).

    Examples
    --------
    For one atom of unit norm this is about 1.96 deviations.

    >>> from jisrc.recovery import effective_noise_penalty
    >>> round(effective_noise_penalty([[0.6, 0.8]], deviation=0.1), 1)
    0.2
    """
    require_concrete("effective_noise_penalty", deviation, confidence)
    check_number("deviation", deviation, or_zero=True)
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    rows, generator = _observed_atoms(atoms, mask), np.random.default_rng(seed)
    noises = (generator.normal(size=(rows.shape[1], NOISE_DRAWS)) for _ in range(NOISE_BLOCKS))
    largest = [np.abs(rows @ noise).max(axis=0) for noise in noises]
    return float(deviation * np.quantile(largest, confidence))
