"""A kernel matrix from its columns at a few landmarks: the survey's (49) to (51)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import check_count
from jisrc.core.derivatives import require_concrete
from jisrc.lowrank.sketching import check_selection, filled, greedy_pivots, randomized_svd, sample

# From two sets of rows to the matrix of the kernel's values.
Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Landmarks are chosen among so many random rows, or four for each landmark if that is more.
CANDIDATES = 2000
BLOCK_NUMBERS = 2**19


def rbf(gamma: float) -> Kernel:
    """exp(−gamma ‖first − second‖²)."""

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
    """kernel(a, b) ≈ features(a) @ features(b).T. `positions` says which rows the landmarks are."""

    positions: np.ndarray
    rows: np.ndarray
    mapping: np.ndarray

    def features(self, kernel: Kernel, rows: np.ndarray) -> np.ndarray:
        """For complete `rows`."""
        require_concrete("Landmarks.features", self, rows)
        kernel = _concrete(kernel)
        found = np.empty((len(rows), self.mapping.shape[1]), rows.dtype)
        for part in _blocks(len(rows), len(self.rows)):
            np.matmul(
                kernel(rows[part], self.rows), self.mapping, out=found[part], casting="same_kind"
            )
        return found


def _concrete(kernel: Kernel) -> Kernel:
    """A kernel may hold a traced setting of its own, which shows only in its values."""

    def checked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        require_concrete("Nyström's method", values := kernel(first, second))
        return values

    return checked


def _blocks(count: int, width: int) -> list[slice]:
    size = max(BLOCK_NUMBERS // width, 2048)
    return [slice(start, start + size) for start in range(0, count, size)]


def choose_landmarks(
    rows: np.ndarray, kernel: Kernel, count: int, selection: str, generator: np.random.Generator
) -> np.ndarray:
    order = generator.permutation(len(rows))
    if selection == "uniform" or count >= len(rows):
        return order[:count]
    some = order[: max(CANDIDATES, 4 * count)]
    gram = kernel(*[rows[some]] * 2)
    if selection == "leverage":
        left, values = randomized_svd(gram, rank=-(-count // 2), steps=1, seed=generator)[:2]
        return some[sample(left**2 @ (values > 1e-6 * values[0]), count, generator)]
    squares = np.einsum("ij,ij->i", gram, gram, dtype=float)

    def times(vector: np.ndarray) -> np.ndarray:
        return gram @ vector.astype(gram.dtype)

    return some[greedy_pivots(times, gram.__getitem__, np.diagonal(gram), squares, count)]


def nystroem(
    rows: Any,
    kernel: Kernel,
    mask: Any = None,
    *,
    n_landmarks: int = 100,
    selection: str = "uniform",
    rank: int | None = None,
    optimal: bool = False,
    seed: Any = 0,
) -> Landmarks:
    """Choose landmarks among `rows`, and the map from the kernel's values at them to features.

    Args:
        rows: NaN is missing. Holes are filled by `complete`.
        kernel: Such as `rbf(gamma)`. It must be positive semi-definite.
        mask: True where an entry is observed.
        n_landmarks: All rows, if there are fewer.
        selection: "uniform", "leverage" or "pivoted", as in `cx`.
        rank: Keep so many features, found by a randomised SVD (Li, Kwok and Lu, 2010).
        optimal: Use the core of (50) in place of (51). It evaluates the kernel on all pairs.
        seed: For `numpy.random.default_rng`.
    """
    require_concrete("nystroem", rows, mask)
    check_count("n_landmarks", n_landmarks)
    check_selection(selection)
    rows, generator = filled(rows, mask, seed), np.random.default_rng(seed)
    kernel = _concrete(kernel)
    index = choose_landmarks(rows, kernel, n_landmarks, selection, generator)
    marks = rows[index]
    inner, eps = kernel(marks, marks).astype(float), np.finfo(rows.dtype).eps
    if rank is None or 2 * rank >= len(index):
        check_count("rank", 1 if rank is None else rank)
        values, vectors = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(inner))
    else:
        vectors, values = randomized_svd(inner, rank=rank, steps=2, seed=generator)[:2]
    # Repeated landmarks leave values that are only rounding, and get features that are zero.
    kept = values > 8 * eps * len(index) ** 0.5 * values[0]
    mapping = vectors * kept / np.sqrt(np.where(kept, values, 1))
    found = Landmarks(index, marks, mapping)
    if optimal:
        basis, sizes, turn = np.linalg.svd(found.features(kernel, rows), full_matrices=False)
        parts = _blocks(len(rows), len(rows))
        values, vectors = np.linalg.eigh(
            sum(basis[p].T @ kernel(rows[p], rows) @ basis for p in parts)
        )
        inverse = np.divide(1, sizes, out=0 * sizes, where=sizes > eps**0.5 * sizes[0])
        mapping = mapping @ (turn.T * inverse) @ (vectors * np.sqrt(values.clip(min=0)))[:, ::-1]
    return found._replace(mapping=mapping.astype(rows.dtype))
