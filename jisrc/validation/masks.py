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
    """Random masks that keep one of the `fractions` of a row, or else copies of the `examples`."""

    fractions: np.ndarray
    examples: np.ndarray | None = None

    def draw(self, count: int, usable: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Only `usable` features are ever observed, and a random mask has at least one of them."""
        if self.examples is not None:
            return generator.choice(self.examples, count) & usable
        draws = generator.random((count, len(usable))) + ~usable
        fractions = np.resize(generator.permutation(self.fractions), count)[:, None]
        return ((draws < fractions) | (draws == draws.min(axis=1, keepdims=True))) & usable
