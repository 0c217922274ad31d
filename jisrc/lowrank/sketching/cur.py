"""Approximate a matrix by some of its own columns (CX), or columns and rows (CUR)."""

from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import check_count
from jisrc.core.derivatives import require_concrete
from jisrc.lowrank.parameters import Data, Mask, Seed, public
from jisrc.lowrank.sketching.filling import fill_holes
from jisrc.lowrank.sketching.selection import select_rows


class Skeleton(NamedTuple):
    """A matrix as approximately `left @ core @ right`, which is its CUR decomposition.

    Attributes
    ----------
    rows : integer array of shape (n_rows,)
        The positions of the chosen rows.
    columns : integer array of shape (n_columns,)
        The positions of the chosen columns.
    left : array of shape (len(matrix), n_columns)
        The chosen columns, C.
    core : array of shape (n_columns, n_rows)
        The matrix U with which the product fits best.
    right : array of shape (n_rows, matrix.shape[1])
        The chosen rows, R.
    """

    rows: np.ndarray
    columns: np.ndarray
    left: np.ndarray
    core: np.ndarray
    right: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        """The approximation, as a dense matrix."""
        return self.left @ (self.core @ self.right)


class Columns(NamedTuple):
    """A matrix as approximately `left @ codes`, which is its CX decomposition.

    Attributes
    ----------
    columns : integer array of shape (n_columns,)
        The positions of the chosen columns.
    left : array of shape (len(matrix), n_columns)
        The chosen columns, C.
    codes : array of shape (n_columns, matrix.shape[1])
        The least-squares coefficients X of every column on the chosen ones.
    """

    columns: np.ndarray
    left: np.ndarray
    codes: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        """The approximation, as a dense matrix."""
        return self.left @ self.codes


def _pseudo_inverse(part: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(part.astype(float), np.finfo(part.dtype).eps ** 0.7)


@public
def cx(
    matrix: Data, mask: Mask = None, *, n_columns: int, selection: str = "pivoted", seed: Seed = 0
) -> Columns:
    """Choose some columns of a matrix, and fit all the others by them.

    Holes are first filled by `complete`. The data must be concrete.

    Parameters
    ----------
    $matrix
    $mask
    n_columns : int
        The number of columns to choose. All are chosen if there are fewer.
    $selection
    $seed

    Returns
    -------
    Columns
        `columns` says which were chosen, and `matrix` is the approximation.

    References
    ----------
    Drineas, Mahoney and Muthukrishnan (2008); for "pivoted", Farahat, Ghodsi and Kamel (2011).

    Examples
    --------
    Three columns of a matrix of rank 3 give all the others.

    $full
    >>> from jisrc.lowrank import cx
    >>> found = cx(matrix, n_columns=3)
    >>> np.allclose(matrix[:, found.columns] @ found.codes, matrix)
    True
    """
    require_concrete("cx", matrix, mask)
    check_count("n_columns", n_columns)
    matrix = fill_holes(matrix, mask, seed).rows
    columns = select_rows(matrix.T, n_columns, selection, seed)
    return Columns(columns, matrix[:, columns], _pseudo_inverse(matrix[:, columns]) @ matrix)


@public
def cur(
    matrix: Data,
    mask: Mask = None,
    *,
    n_rows: int,
    n_columns: int,
    selection: str = "pivoted",
    seed: Seed = 0,
) -> Skeleton:
    """Choose some columns C and rows R of a matrix, and the core U with which C U R fits it best.

    Holes are first filled by `complete`. The data must be concrete.

    Parameters
    ----------
    $matrix
    $mask
    n_rows, n_columns : int
        The numbers of rows and of columns to choose. All are chosen if there are fewer.
    $selection
    $seed

    Returns
    -------
    Skeleton
        `rows` and `columns` say which were chosen, and `matrix` is the approximation.

    References
    ----------
    Mahoney and Drineas (2009); for "pivoted", Farahat, Ghodsi and Kamel (2011).

    Examples
    --------
    $full
    >>> from jisrc.lowrank import cur
    >>> found = cur(matrix, n_rows=3, n_columns=3)
    >>> found.core.shape, np.allclose(found.matrix, matrix)
    ((3, 3), True)
    """
    require_concrete("cur", matrix, mask)
    check_count("n_rows", n_rows)
    matrix = fill_holes(matrix, mask, seed).rows
    columns, left, codes = cx(matrix, n_columns=n_columns, selection=selection, seed=seed)
    rows = select_rows(matrix, n_rows, selection, seed)
    return Skeleton(rows, columns, left, codes @ _pseudo_inverse(matrix[rows]), matrix[rows])
