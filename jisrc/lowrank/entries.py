"""The observed entries of a matrix, dense or sparse, as the factor methods use them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from jisrc.core.arrays import Array, check_finite
from jisrc.core.observed import Observed, observe_matrix

# A row's entries are kept in runs of this length, and so many runs are visited at once.
RUN, TOGETHER = 16, 512


class Dense(NamedTuple):
    data: Observed
    counts: Array  # of each row's entries, as a column

    def pull(self, own: Array, other: Array, weight: float = 1) -> Array:
        """mask ⊙ (weight · data − own @ other.T) @ other."""
        return self.data.restrict(weight * self.data.values - own @ other.T) @ other


class Runs(NamedTuple):
    """A padded place has the column one past the last."""

    rows: Array  # (visits, TOGETHER)
    columns: Array  # (visits, TOGETHER, RUN)
    values: Array
    counts: Array

    def pull(self, own: Array, other: Array, weight: float = 1) -> Array:
        other = jnp.pad(other, [(0, 1), (0, 0)])

        def visit(total: Array, runs: tuple[Array, Array, Array]) -> tuple[Array, None]:
            rows, columns, values = runs
            met = other[columns]
            residuals = weight * values - jnp.einsum("rek,rk->re", met, own[rows])
            return total.at[rows].add(jnp.einsum("re,rek->rk", residuals, met)), None

        return lax.scan(visit, jnp.zeros_like(own), self[:3])[0]


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def listed(matrix: Any) -> Any:
    """A SciPy sparse matrix as CSR. Its stored entries are observed, unless they are NaN."""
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


def to_observed(rows: Any) -> Observed:
    """Some rows of a dense matrix, or of a CSR one, which are made dense."""
    if not is_sparse(rows):
        return observe_matrix(rows, name="X")
    stored = type(rows)((np.ones(rows.nnz, bool), rows.indices, rows.indptr), rows.shape)
    return Observed(rows.toarray(), stored.toarray())


def zero_filled(matrix: Any) -> tuple[Any, Any]:
    """A dense or CSR matrix with zeros in its holes, and one with ones at its observed entries."""
    if not is_sparse(matrix):
        return np.nan_to_num(matrix), (matrix == matrix).astype(float)
    places = matrix.indices, matrix.indptr
    return matrix, sparse.csr_array((np.ones(matrix.nnz), *places), matrix.shape)


def as_runs(rows: Any) -> Runs:
    counts = np.diff(rows.indptr)
    runs = -(-counts // RUN)
    size = TOGETHER * max(-(-int(runs.sum()) // TOGETHER), 1)
    owners = np.zeros(size, np.int32)
    owners[: runs.sum()] = np.repeat(np.arange(len(counts)), runs)
    places = np.arange(rows.nnz) + np.repeat(
        RUN * (np.cumsum(runs) - runs) - rows.indptr[:-1], counts
    )
    columns, values = np.full(size * RUN, rows.shape[1], np.int32), np.zeros(size * RUN)
    columns[places], values[places] = rows.indices, rows.data
    grid = -1, TOGETHER, RUN
    return Runs(
        owners.reshape(-1, TOGETHER),
        columns.reshape(grid),
        values.reshape(grid),
        counts[:, None] * 1.0,
    )


def both_sides(matrix: Any, mask: Any) -> tuple[Any, Any]:
    """The entries by rows, and by columns."""
    if is_sparse(matrix):
        if mask is not None:
            raise ValueError("a sparse matrix stores just its observed entries, and takes no mask")
        rows = listed(matrix)
        return as_runs(rows), as_runs(rows.T.tocsr())
    data = observe_matrix(matrix, mask, "matrix")
    sides = data, Observed(data.values.T, data.mask.T)
    by_rows, by_columns = (
        Dense(side, side.mask.sum(axis=1, keepdims=True).astype(side.values.dtype))
        for side in sides
    )
    return by_rows, by_columns
