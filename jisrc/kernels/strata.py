"""A partition of the training rows, which is all that a coder learns of their targets."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Strata(NamedTuple):
    """Sets of rows whose targets are alike, such as the classes, or the quantiles of a number."""

    of_row: np.ndarray  # each row's stratum, numbered from 0
    sizes: np.ndarray  # each stratum's number of rows

    @classmethod
    def of(cls, of_row: np.ndarray) -> "Strata":
        return cls(of_row, np.bincount(of_row))

    def take(self, rows: np.ndarray) -> "Strata":
        """The same strata with only some of the `rows`, which may leave a stratum empty."""
        of_row = self.of_row[rows]
        return Strata(of_row, np.bincount(of_row, minlength=len(self.sizes)))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each stratum of `values`, which has a column for each row."""
        count = len(self.of_row)
        members = np.ones(count), self.of_row, np.arange(count + 1)
        return values @ sparse.csr_array(members, shape=(count, len(self.sizes)))

    def means(self, rows: np.ndarray) -> np.ndarray:
        """The mean of each stratum's `rows`, or zeros if it has none."""
        return self.totals(rows.T).T / np.maximum(self.sizes, 1)[:, None]

    def blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows' positions in blocks of equal length and of one stratum, padded with −1.

        A large stratum takes several blocks, so that uneven strata need little padding. Also
        returns the last block of each stratum.
        """
        length = -(-len(self.of_row) // len(self.sizes))
        counts = -(-self.sizes // length)
        order = np.argsort(self.of_row, kind="stable")
        padding = np.cumsum(counts * length - self.sizes) - (counts * length - self.sizes)
        blocks = np.full(counts.sum() * length, -1, np.int32)
        blocks[np.arange(len(order)) + padding[self.of_row[order]]] = order
        return blocks.reshape(-1, length), np.cumsum(counts) - 1
