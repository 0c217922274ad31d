"""The column kernel: a Matérn kernel of a weighted distance, plus a weighted inner product.

    k(a, b) = height (1 + r) exp(−r) + Σ additive a b + 1,   r² = 4 Σ near (a − b)²

The first term finds interactions, and the second fits each column's own effect. A hole's variance
is added to the squared distance, so a row with holes is less near to all others.
"""

import functools
from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array, Scalar, namespace
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import compiled, place
from jisrc.core.padding import padded
from jisrc.kernels.columns.features import Features


class ColumnKernel(NamedTuple):
    """The weights of each feature in the two terms, and the variance of a target's noise."""

    near: Array
    additive: Array
    height: Scalar
    noise: Scalar

    def local(self, first: Features, second: Features) -> Array:
        """The first term, for two sets of different rows."""
        xp = namespace(self, first, second)
        left, right = ((rows.means**2 + rows.variances) @ self.near for rows in (first, second))
        squares = left[:, None] + right - (2 * self.near * first.means) @ second.means.T
        # The constant keeps the root's derivative finite, and rounding from making it negative.
        distances = xp.sqrt(4 * xp.maximum(squares, 0) + 1e-4)
        return self.height * (1 + distances) * xp.exp(-distances)

    def doubt(self, rows: Features) -> Array:
        """The variance that each row's holes add to its target, to first order."""
        return rows.variances @ (self.additive + 4 * self.height * self.near)


class Expansion(NamedTuple):
    """A function of a row: kernel.local(row, landmarks) @ local + row @ linear + constant."""

    kernel: ColumnKernel
    landmarks: Features
    local: Array
    linear: Array
    constant: Array

    def values(self, rows: Features) -> Array:
        """Its values, by NumPy if it has not been moved `on_device`."""
        local = self.kernel.local(rows, self.landmarks) @ self.local
        return local + rows.means @ self.linear + self.constant

    def on_device(self) -> "Expansion":
        """Padded to shapes that many models share."""
        count, n_outputs = self.local.shape
        room, columns = max(128, 2 ** (count - 1).bit_length()), -(-n_outputs // 16) * 16
        room = min(room, -(-count // 512) * 512)
        width = len(self.linear)
        landmarks = Features(*(padded(np.asarray(part), room, width) for part in self.landmarks))
        local, linear = (
            padded(np.asarray(self.local), room, columns),
            padded(np.asarray(self.linear), width, columns),
        )
        constant = padded(np.asarray(self.constant), columns)
        return place(Expansion(self.kernel, landmarks, local, linear, constant), np.float32)

    def __call__(self, rows: Features) -> np.ndarray:
        """Its values, with the padding of `on_device`."""
        numbers = max(self.landmarks.means.shape)
        function = functools.partial(_evaluate, self)
        return map_chunks(function, rows, numbers, np.float32, least=128)


_evaluate = compiled(Expansion.values)
