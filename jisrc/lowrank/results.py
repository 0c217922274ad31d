"""What the methods return: the factors, and how the iteration ended."""

from typing import NamedTuple, Self

import jax
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.linalg import product
from jisrc.core.results import WithCriterion

# In float64, a singular value under this fraction of the largest is taken for rounding error.
NEGLIGIBLE = 1e-9


class Status(NamedTuple):
    """How an iteration ended, as `LowRank` says it. The defaults are those of a direct method."""

    gap: Scalar = 0.0
    steps: int | Array = 0
    converged: bool | Array = True
    criterion: str = "none"


class _LowRankTuple(NamedTuple):
    left: Array
    values: Array
    right: Array
    gap: Scalar = 0.0
    steps: int | Array = 0
    converged: bool | Array = True


class LowRank(WithCriterion, _LowRankTuple):
    """The matrix `left * values @ right`, and how the method that found it ended.

    It unpacks as `left, values, right, gap, steps, converged`.

    Attributes
    ----------
    left : array of shape (n_rows, rank)
        The left singular vectors, as orthonormal columns.
    values : array of shape (rank,)
        The singular values, from the largest to the smallest. An iterative method leaves out those
        that are zero, except under `jit` or `vmap`, where shapes are fixed.
    right : array of shape (rank, n_columns)
        The right singular vectors, as orthonormal rows.
    gap : float
        The last value of the quantity that `criterion` names. It is infinite if the method failed.
    steps : int
        The number of steps that were taken.
    converged : bool
        Whether `gap` fell to `tol`.
    criterion : str
        What `gap` measures. "residual" is the relative residual of the optimality conditions, and
        "relative change" is that of the matrix in the last step. Neither proves a bound on the
        error. "none" marks a method that has no stopping test. It is static under `jit` and `vmap`.
    """

    @classmethod
    def of(cls, left: Array, values: Array, right: Array, status: Status) -> Self:
        """The result with these factors, from an iteration that ended in `status`."""
        return cls.tree_unflatten(status.criterion, (left, values, right, *status[:3]))

    @property
    def status(self) -> Status:
        """`gap`, `steps`, `converged` and `criterion` together."""
        return Status(*self[3:], self.criterion)

    @property
    def matrix(self) -> Array:
        """The dense matrix, of shape (n_rows, n_columns)."""
        return product(self.left * self.values[None], self.right)

    @property
    def rank(self) -> Array:
        """The number of singular values that are not zero."""
        return (self.values > 0).sum()

    def at(self, rows: Array, columns: Array) -> Array:
        """The entries at the given pairs of indices, found without forming the dense matrix."""
        return (self.left[rows] * self.right.T[columns]) @ self.values

    def trimmed(self) -> "LowRank":
        """A concrete result as NumPy arrays, without the singular values that are only rounding."""
        left, values, right, *_ = host = jax.device_get(self)
        kept = np.argsort(-values)[: np.sum(values > NEGLIGIBLE * values.max(initial=0))]
        return host._replace(left=left[:, kept], values=values[kept], right=right[kept])


class Separation(NamedTuple):
    """A matrix as the sum of a part of low rank and sparse gross errors.

    Attributes
    ----------
    low : LowRank
        The part of low rank, which fills the missing entries too. It also says whether the method
        converged, and by which `criterion`.
    sparse : array of shape (n_rows, n_columns)
        The gross errors. All other entries, the missing ones included, are exactly zero.
    """

    low: LowRank
    sparse: Array


class Factorisation(NamedTuple):
    """A matrix as approximately `codes @ atoms`, and how the iteration ended.

    It unpacks as `codes, atoms, gap, steps, converged`.

    Attributes
    ----------
    codes : array of shape (n_rows, rank)
        The non-negative weight of each component in each row.
    atoms : array of shape (rank, n_columns)
        The components. They are non-negative, except in the "semi" and "convex" variants.
    gap : float
        The objective's relative decrease in a step, averaged over the last ten steps. It is
        infinite if there were fewer, or if the method failed.
    steps : int
        The number of steps that were taken.
    converged : bool
        Whether `gap` fell to `tol`.
    criterion : str
        What `gap` measures, which is always "objective decrease". It proves no bound on the error.
    """

    codes: Array
    atoms: Array
    gap: Scalar
    steps: int | Array
    converged: bool | Array

    @property
    def criterion(self) -> str:
        """What `gap` measures."""
        return "objective decrease"
