"""Nyström's method: approximate a kernel matrix from its columns at a few landmarks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import check_count
from jisrc.core.derivatives import require_concrete
from jisrc.lowrank.parameters import Data, Mask, Seed, check_choice, public
from jisrc.lowrank.sketching.filling import fill_holes
from jisrc.lowrank.sketching.selection import SELECTIONS, greedy_pivots, sample_by_leverage
from jisrc.lowrank.sketching.svd import randomized_svd

# A kernel maps two sets of rows to the matrix of its values.
Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
# These are rules of thumb. Landmarks are chosen among so many random rows, or among so many for
# each landmark if that is more.
CANDIDATES, CANDIDATES_EACH = 2000, 4
# The kernel is evaluated in blocks of so many numbers, or of so many rows if that is more.
BLOCK_NUMBERS, BLOCK_ROWS = 2**19, 2048


def rbf(gamma: float) -> Kernel:
    """Make the Gaussian kernel exp(−gamma ‖a − b‖²), for `nystroem`.

    Parameters
    ----------
    gamma : float
        The inverse of the kernel's squared width.

    Returns
    -------
    callable
        It maps concrete arrays of shapes (n, n_features) and (m, n_features) to the kernel's values
        at all pairs of their rows, of shape (n, m).

    References
    ----------
    Schölkopf and Smola (2002).

    Examples
    --------
    >>> from jisrc.lowrank import rbf
    >>> rbf(0.5)(np.zeros((1, 2)), np.array([[0.0, 0.0], [1.0, 1.0]])).round(3)
    array([[1.   , 0.368]])
    """

    def kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        require_concrete("The rbf kernel", gamma, first, second)
        squares = np.einsum("ij,ij->i", second, second)
        if gamma * squares.max() > 1e3:
            # So far from the origin, the squares would cancel.
            first, second = first - second[0], second - second[0]
            squares = np.einsum("ij,ij->i", second, second)
        values = first @ second.T
        values -= squares / 2
        values -= (squares if first is second else np.einsum("ij,ij->i", first, first))[:, None] / 2
        values *= 2 * gamma
        return np.exp(np.minimum(values, 0, out=values), out=values)

    return kernel


class Landmarks(NamedTuple):
    """A map to features for which kernel(a, b) ≈ features(kernel, a) @ features(kernel, b).T.

    Attributes
    ----------
    positions : integer array of shape (n_landmarks,)
        The positions of the landmarks among the rows that they were chosen from.
    rows : array of shape (n_landmarks, n_features)
        The landmarks, with any holes filled.
    mapping : array of shape (n_landmarks, rank)
        The linear map from the kernel's values at the landmarks to the features.
    """

    positions: np.ndarray
    rows: np.ndarray
    mapping: np.ndarray

    def features(self, kernel: Kernel, rows: np.ndarray) -> np.ndarray:
        """The features of complete `rows`, of shape (n_rows, rank), for the kernel of the fit."""
        require_concrete("Landmarks.features", self, rows)
        found = np.empty((len(rows), self.mapping.shape[1]), rows.dtype)
        for part in _blocks(len(rows), len(self.rows)):
            np.matmul(_evaluate(kernel, rows[part], self.rows), self.mapping, out=found[part])
        return found


def _evaluate(kernel: Kernel, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A kernel may hold a traced setting of its own, which shows only in its values."""
    require_concrete("Nyström's method", values := kernel(first, second))
    return values


def _blocks(count: int, width: int) -> list[slice]:
    size = max(BLOCK_NUMBERS // width, BLOCK_ROWS)
    return [slice(start, start + size) for start in range(0, count, size)]


def _choose_landmarks(
    rows: np.ndarray, kernel: Kernel, count: int, selection: str, generator: np.random.Generator
) -> np.ndarray:
    order = generator.permutation(len(rows))
    if selection == "uniform" or count >= len(rows):
        return order[:count]
    candidates = rows[order[: max(CANDIDATES, CANDIDATES_EACH * count)]]
    gram = _evaluate(kernel, candidates, candidates)
    if selection == "leverage":
        return order[sample_by_leverage(gram, count, generator, steps=1)]
    squares = np.einsum("ij,ij->i", gram, gram, dtype=float)
    products = (lambda vector: gram @ vector.astype(gram.dtype)), lambda row: gram[row]
    return order[greedy_pivots(*products, np.diagonal(gram), squares, count)]


def _optimal_mapping(found: Landmarks, kernel: Kernel, rows: np.ndarray) -> np.ndarray:
    """The mapping under which the features give the kernel matrix's projection on their span."""
    basis, sizes, rotation = np.linalg.svd(found.features(kernel, rows), full_matrices=False)
    blocks, cutoff = _blocks(len(rows), len(rows)), np.finfo(rows.dtype).eps ** 0.5 * sizes[0]
    core = sum(basis[part].T @ kernel(rows[part], rows) @ basis for part in blocks)
    values, vectors = np.linalg.eigh(core)
    inverse = rotation.T * np.divide(1, sizes, out=0 * sizes, where=sizes > cutoff)
    return found.mapping @ inverse @ (vectors * np.sqrt(values.clip(min=0)))[:, ::-1]


@public
def nystroem(
    rows: Data,
    kernel: Kernel,
    mask: Mask = None,
    *,
    n_landmarks: int = 100,
    selection: str = "uniform",
    rank: int | None = None,
    optimal: bool = False,
    seed: Seed = 0,
) -> Landmarks:
    """Choose landmarks among the rows, and find features whose inner products are near a kernel.

    Holes are first filled by `complete`. The data must be concrete.

    Parameters
    ----------
    $rows
    kernel : callable
        A positive semi-definite kernel, such as `rbf(gamma)`. It maps two arrays of rows to the
        matrix of its values at all pairs.
    $mask
    n_landmarks : int, default=100
        The number of landmarks. All rows are taken if there are fewer.
    selection : {"uniform", "leverage", "pivoted"}, default="uniform"
        How the landmarks are chosen; see `cx`. The last two look at 2,000 random rows, or at four
        for each landmark if that is more.
    rank : int, default=None
        The number of features. By default there is one for each landmark.
    optimal : bool, default=False
        Whether to fit the features to the whole kernel matrix, and not just to its block at the
        landmarks. That is more accurate, and evaluates the kernel at all pairs of rows.
    $seed

    Returns
    -------
    Landmarks
        Its `features(kernel, rows)` gives the features of any complete rows.

    References
    ----------
    Williams and Seeger (2001); for `rank`, Li, Kwok and Lu (2010); for `optimal`, Wang and Zhang
    (2013).

    Examples
    --------
    $full
    >>> from jisrc.lowrank import nystroem, rbf
    >>> kernel = rbf(0.01)
    >>> features = nystroem(matrix, kernel, n_landmarks=30).features(kernel, matrix)
    >>> features.shape, np.allclose(features @ features.T, kernel(matrix, matrix), atol=0.01)
    ((90, 30), True)
    """
    require_concrete("nystroem", rows, mask)
    check_count("n_landmarks", n_landmarks)
    check_count("rank", 1 if rank is None else rank)
    check_choice("selection", selection, SELECTIONS)
    rows, generator = fill_holes(rows, mask, seed).rows, np.random.default_rng(seed)
    positions = _choose_landmarks(rows, kernel, n_landmarks, selection, generator)
    landmarks = rows[positions]
    gram = _evaluate(kernel, landmarks, landmarks).astype(float)
    if rank is None or 2 * rank >= len(gram):
        values, vectors = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(gram))
    else:
        vectors, values = randomized_svd(gram, rank=rank, steps=2, seed=generator)[:2]
    # Repeated landmarks leave values that are only rounding, and get features that are zero.
    kept = values > 8 * np.finfo(rows.dtype).eps * len(gram) ** 0.5 * values[0]
    found = Landmarks(positions, landmarks, vectors * kept / np.sqrt(np.where(kept, values, 1)))
    mapping = _optimal_mapping(found, kernel, rows) if optimal else found.mapping
    return found._replace(mapping=mapping.astype(rows.dtype))
