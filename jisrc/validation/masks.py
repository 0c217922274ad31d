"""Simulate the holes of the rows to come."""

from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import real_array


def check_fractions(p: Any) -> np.ndarray:
    """One or more probabilities that an entry is observed, as a flat array."""
    fractions = np.ravel(real_array("p", p))
    if not len(fractions) or not ((fractions > 0) & (fractions <= 1)).all():
        raise ValueError(f"p must be above 0 and at most 1, got {p}")
    return fractions


class Masks(NamedTuple):
    """Random masks that keep one of the `fractions` of a row, or else copies of the `examples`.

    The features that come from one of the `columns` are hidden together. By default each feature
    is a column of its own. Only `usable` features are ever observed, and a random mask has at
    least one of them.
    """

    fractions: np.ndarray
    examples: np.ndarray | None = None
    columns: np.ndarray | None = None

    def draw(self, count: int, usable: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """So many masks, each with one of the fractions."""
        if self.examples is not None:
            return generator.choice(self.examples, count) & usable
        ranks = self._ranks(count, usable, generator)
        return ranks < np.resize(generator.permutation(self.fractions), count)[:, None]

    def series(
        self, count: int, usable: np.ndarray, generator: np.random.Generator
    ) -> dict[float, np.ndarray]:
        """So many masks for each fraction in rising order, each of which includes the one before.

        The examples are listed under the fraction that they keep.
        """
        if self.examples is not None:
            masks = self.draw(count, usable, generator)
            return {float(masks[:, usable].mean()): masks}
        ranks = self._ranks(count, usable, generator)
        return {fraction: ranks < fraction for fraction in np.unique(self.fractions).tolist()}

    def _ranks(self, count: int, usable: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A uniform number for each column. A row's least is 0, and an unusable one is over 1."""
        columns = np.arange(len(usable)) if self.columns is None else self.columns
        ranks = generator.random((count, columns[-1] + 1))[:, columns] + ~usable
        return np.where(ranks == ranks.min(axis=1, keepdims=True), 0, ranks)


def holes_like(mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A mask that gives a random fifth of the rows the holes of other rows of `mask`."""
    masks, holed = np.ones(mask.shape, bool), mask[~mask.all(axis=1)]
    chosen = generator.permutation(len(mask))[: -(-len(mask) // 5)]
    masks[chosen] = generator.choice(holed, len(chosen))
    return masks


def rows_like(mask: np.ndarray, patterns: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each of the `patterns`, a row of `mask` to give it to.

    Of a few random rows it is the one that lacks least of what the pattern has, so that its own
    holes add little to those that it is given.
    """
    tried = generator.integers(len(mask), size=(16, len(patterns)))
    best = np.argmin(np.sum(patterns & ~mask[tried], axis=2), axis=0)
    return tried[best, np.arange(len(patterns))]
