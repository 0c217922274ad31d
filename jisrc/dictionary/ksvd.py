"""K-SVD (Aharon, Elad and Bruckstein, 2006), from incomplete rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, check_count
from jisrc.core.compilation import compiled, eagerly
from jisrc.core.derivatives import require_concrete
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.padding import padded
from jisrc.dictionary.atoms import first_atoms, replace_unused, unit_rows
from jisrc.dictionary.parameters import documented
from jisrc.recovery import omp
from jisrc.recovery.supports import default_sparsity

# The constants here are rules of thumb.
# The rows that use an atom are visited this many at a time.
BLOCK = 128
# This fraction of the mean curvature is added to each entry's, so that an entry moves less if few
# of the rows observe it.
DAMPING = 0.02
# No atom is replaced in this many last steps, as a new one needs a few to settle.
SETTLING_STEPS = 3


class SparseCodes(NamedTuple):
    """The non-zero codes and their rows, sorted by atom. Atom j has those from starts[j] on."""

    rows: Array
    codes: Array
    starts: Array

    @classmethod
    def of(cls, codes: Array, size: int) -> "SparseCodes":
        """From a matrix of `codes`, padded to `size` non-zeros so that no step compiles anew."""
        rows, atoms = np.divmod(np.flatnonzero(codes != 0), codes.shape[1])
        order = np.argsort(atoms.astype(np.min_scalar_type(codes.shape[1])), kind="stable")
        rows, atoms = rows[order], atoms[order]
        starts = np.searchsorted(atoms, np.arange(codes.shape[1] + 1))
        return cls(padded(rows, size), padded(np.asarray(codes[rows, atoms]), size), starts)


@compiled
def update_atoms(atoms: Array, rows: Observed, used: SparseCodes) -> tuple[Array, Array, Array]:
    """Fit each atom and then its codes anew, to what the others leave of the rows that use it.

    That is one round of least squares in place of an SVD, which a mask rules out. Also returns
    each atom's sum of squared codes, and the residuals.
    """
    atom_of = jnp.searchsorted(used.starts[1:], jnp.arange(len(used.rows)), side="right")
    codes = jnp.zeros((len(rows.mask), len(atoms)), atoms.dtype)
    codes = codes.at[used.rows, atom_of].set(used.codes, mode="drop")

    def update(residuals: Array, item: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        atom, start, end = item

        def visit(block: Array) -> tuple[Array, Array, Array]:
            places = start + block * BLOCK + jnp.arange(BLOCK)
            index, inside = used.rows[places], places < end
            weights = jnp.where(inside, used.codes[places], 0)
            return index, weights, rows.mask[index] & inside[:, None]

        def accumulate(block: Array, sums: Array) -> Array:
            index, weights, seen = visit(block)
            return sums + jnp.stack([weights @ residuals[index], weights**2 @ seen])

        blocks = -(-(end - start) // BLOCK)
        descent, curvature = lax.fori_loop(0, blocks, accumulate, jnp.stack([0 * atom, 0 * atom]))
        new = atom + safe_ratio(descent, curvature + DAMPING * curvature.mean())
        new = safe_ratio(new, row_norms(new))

        def refit_codes(block: Array, residuals: jax.Array) -> Array:
            index, weights, seen = visit(block)
            old = seen * weights[:, None] * atom
            codes = safe_ratio((residuals[index] + old) @ new, seen @ new**2)
            return residuals.at[index].add(old - seen * codes[:, None] * new)

        return lax.fori_loop(0, blocks, refit_codes, residuals), new

    residuals = rows.restrict(rows.values - codes @ atoms)
    residuals, atoms = lax.scan(update, residuals, (atoms, used.starts[:-1], used.starts[1:]))
    return atoms, jnp.sum(codes**2, axis=0), residuals


_replace_unused = compiled(replace_unused)


@documented
def ksvd(
    rows: Any,
    n_atoms: int,
    mask: Any = None,
    *,
    n_nonzero_coefs: int | None = None,
    steps: int = 40,
    seed: Any = 0,
) -> np.ndarray:
    """Learn atoms with which `omp` fits the observed entries of the rows, by K-SVD.

    Each step codes all rows, and then updates the atoms one by one. Atoms that are barely used, or
    repeat another, are replaced by the worst residuals. It works in float32 on concrete arrays.

    Parameters
    ----------
    $rows
    n_atoms : int
        The number of atoms to learn.
    $mask
    n_nonzero_coefs : int, default=None
        The number of atoms in each row's code. The default is a tenth of the features.
    steps : int, default=40
        The number of passes over the rows. There is no stopping test.
    $seed

    Returns
    -------
    array of shape (n_atoms, n_features)
        The atoms, as rows of unit norm.

    References
    ----------
    Aharon, Elad and Bruckstein (2006); Rubinstein, Zibulevsky and Elad (2008).

    Examples
    --------
    $problem
    >>> from jisrc.dictionary import ksvd
    >>> atoms = ksvd(rows, 6, n_nonzero_coefs=1, steps=10)
    $recovered
    """
    require_concrete("ksvd", rows, n_atoms, mask, n_nonzero_coefs, steps, seed)
    observed = observe_matrix(rows, mask)
    check_count("n_atoms", n_atoms)
    check_count("steps", steps)
    values = observed.values / (observed.typical_size() * observed.mask.shape[1] ** 0.5)
    observed = Observed(values.astype(np.float32), observed.mask)
    atoms = first_atoms(observed, n_atoms, np.random.default_rng(seed)).astype(np.float32)
    if n_nonzero_coefs is None:
        n_nonzero_coefs = default_sparsity(values.shape[1])
    most = min(n_nonzero_coefs, *atoms.shape)
    for step in range(steps):
        codes = omp(atoms, *observed, n_nonzero_coefs=n_nonzero_coefs).codes
        used = SparseCodes.of(codes, len(values) * most)
        with eagerly(np.float32):
            found = update_atoms(atoms, observed, used)
            settling = step >= steps - SETTLING_STEPS
            atoms = np.asarray(found[0] if settling else _replace_unused(*found)[0])
    return unit_rows(atoms.astype(float))
