"""The observed entries of a matrix, dense or sparse, as the factor methods use them."""

from typing import NamedTuple, TypeAlias, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jisrc.core.arrays import Array, check_finite
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.parameters import Data, Mask

# A dense matrix with NaN for its missing entries, or a CSR one that stores the observed entries.
Matrix: TypeAlias = np.ndarray | sparse.csr_array
# A sparse row is cut into segments of this many entries, and a block of this many segments is
# worked on at once. Both are rules of thumb, and change only the speed.
SEGMENT, BLOCK = 16, 512


class Dense(NamedTuple):
    data: Observed
    counts: Array  # of each row's entries, as a column

    def gradient(self, own: Array, other: Array, weight: float = 1) -> Array:
        """The gradient in `own` of ½ ‖mask ⊙ (own @ other.T − weight · data)‖²."""
        return self.data.restrict(own @ other.T - weight * self.data.values) @ other


class Segments(NamedTuple):
    """Sparse rows in arrays of a fixed shape. Padding has the column index one past the last."""

    rows: Array  # (n_blocks, BLOCK)
    columns: Array  # (n_blocks, BLOCK, SEGMENT)
    values: Array
    counts: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Segments":
        counts = np.diff(matrix.indptr)
        segments = -(-counts // SEGMENT)
        shape = max(-(-int(segments.sum()) // BLOCK), 1), BLOCK, SEGMENT
        rows, values = np.zeros(shape[:2], np.int32), np.zeros(shape)
        rows.flat[: segments.sum()] = np.repeat(np.arange(len(counts)), segments)
        shifts = SEGMENT * (np.cumsum(segments) - segments) - matrix.indptr[:-1]
        places = np.arange(matrix.nnz) + np.repeat(shifts, counts)
        columns = np.full(shape, matrix.shape[1], np.int32)
        columns.ravel()[places], values.ravel()[places] = matrix.indices, matrix.data
        return cls(rows, columns, values, counts[:, None] * 1.0)

    def gradient(self, own: Array, other: Array, weight: float = 1) -> Array:
        other = jnp.pad(other, [(0, 1), (0, 0)])

        def add_block(total: jax.Array, block: tuple) -> tuple[jax.Array, None]:
            rows, columns, values = block
            gathered = other[columns]
            residuals = jnp.einsum("rek,rk->re", gathered, own[rows]) - weight * values
            return total.at[rows].add(jnp.einsum("re,rek->rk", residuals, gathered)), None

        return jax.lax.scan(add_block, jnp.zeros_like(own), self[:3])[0]


Entries: TypeAlias = Dense | Segments


def is_sparse(matrix: object) -> TypeGuard[sparse.sparray]:
    return hasattr(matrix, "tocsr")


def to_csr(matrix: sparse.sparray, mask: Mask = None) -> sparse.csr_array:
    """A checked SciPy sparse matrix as CSR, without the stored entries that are NaN."""
    if mask is not None:
        raise ValueError("a sparse matrix stores just its observed entries, and takes no mask")
    entries = matrix.tocoo()
    seen = entries.data == entries.data
    check_finite("the stored values", entries.data[seen], "remove it if it is not data")
    places = entries.row[seen], entries.col[seen]
    rows = sparse.coo_array((entries.data[seen].astype(float), places), entries.shape).tocsr()
    if rows.nnz < seen.sum():
        raise ValueError("the sparse matrix stores an entry twice; keep one value for each")
    if not min(rows.shape):
        raise ValueError(f"matrix has shape {rows.shape}, but it needs a row and a column")
    return rows


def to_observed(rows: Matrix) -> Observed:
    """The rows as dense values and a mask."""
    if is_sparse(rows):
        return Observed(rows.toarray(), sparse.csr_array(pattern(rows), dtype=bool).toarray())
    return observe_matrix(rows, name="X")


def zero_filled(matrix: Matrix) -> Matrix:
    """The matrix with zeros for its missing entries."""
    return matrix if is_sparse(matrix) else np.nan_to_num(matrix)


def pattern(matrix: Matrix) -> Matrix:
    """The matrix with ones for its observed entries, and zeros for the others."""
    if is_sparse(matrix):
        return sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    return (matrix == matrix).astype(float)


def both_sides(matrix: Data, mask: Mask) -> list[Entries]:
    """The entries by rows, and by columns."""
    if is_sparse(matrix):
        return [Segments.of(rows := to_csr(matrix, mask)), Segments.of(rows.T.tocsr())]
    data = observe_matrix(matrix, mask, "matrix")
    sides, dtype = (data, Observed(data.values.T, data.mask.T)), data.values.dtype
    return [Dense(side, side.mask.sum(axis=1, keepdims=True).astype(dtype)) for side in sides]
