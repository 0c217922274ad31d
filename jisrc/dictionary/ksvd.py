"""K-SVD (Aharon, Elad and Bruckstein, 2006), from incomplete rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, check_count
from jisrc.core.compilation import compiled, eagerly
from jisrc.core.derivatives import require_concrete
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.padding import padded
from jisrc.dictionary.atoms import first_atoms, renew, unit_rows
from jisrc.recovery import omp
from jisrc.recovery.method import default_count

# An atom's rows are visited so many at a time.
BLOCK = 128


class Uses(NamedTuple):
    """The non-zero codes in the order of their atoms. Atom j has those from starts[j] on."""

    rows: Array
    codes: Array
    starts: Array


@compiled
def update_atoms(atoms: Array, rows: Observed, uses: Uses) -> tuple[Array, Array, Array]:
    """Fit each atom and then its codes anew, to what the others leave of the rows that use it.

    That is one round of least squares in place of an SVD, which a mask rules out. Also gives each
    atom's sum of squared codes, and the residuals.
    """
    owners = jnp.searchsorted(uses.starts[1:], jnp.arange(len(uses.rows)), side="right")
    codes = jnp.zeros((len(rows.mask), len(atoms)), atoms.dtype)
    codes = codes.at[uses.rows, owners].set(uses.codes, mode="drop")

    def update(residuals: Array, item: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        atom, start, end = item

        def visit(block: Array) -> tuple[Array, Array, Array]:
            places = start + block * BLOCK + jnp.arange(BLOCK)
            index, inside = uses.rows[places], places < end
            return (
                index,
                jnp.where(inside, uses.codes[places], 0),
                rows.mask[index] & inside[:, None],
            )

        def gather(block: Array, sums: Array) -> Array:
            index, weights, seen = visit(block)
            return sums + jnp.stack([weights @ residuals[index], weights**2 @ seen])

        blocks = -(-(end - start) // BLOCK)
        pull, curvature = lax.fori_loop(0, blocks, gather, jnp.stack([0 * atom, 0 * atom]))
        # An entry that few of the rows observe moves less.
        new = atom + safe_ratio(pull, curvature + 0.02 * curvature.mean())
        new = safe_ratio(new, row_norms(new))

        def scatter(block: Array, residuals: Array) -> Array:
            index, weights, seen = visit(block)
            old = seen * weights[:, None] * atom
            codes = safe_ratio((residuals[index] + old) @ new, seen @ new**2)
            return residuals.at[index].add(old - seen * codes[:, None] * new)

        return lax.fori_loop(0, blocks, scatter, residuals), new

    residuals = rows.restrict(rows.values - codes @ atoms)
    residuals, atoms = lax.scan(update, residuals, (atoms, uses.starts[:-1], uses.starts[1:]))
    return atoms, jnp.sum(codes**2, axis=0), residuals


_renew = compiled(renew)


def ksvd(
    rows: Any,
    n_atoms: int,
    mask: Any = None,
    *,
    n_nonzero_coefs: int | None = None,
    steps: int = 40,
    seed: Any = 0,
) -> np.ndarray:
    """Unit atoms with which `omp` fits the observed entries of `rows` well.

    Each of the `steps` codes all rows with `n_nonzero_coefs` atoms, by default a tenth of the
    features, and then updates all atoms.
    """
    require_concrete("ksvd", rows, n_atoms, mask, n_nonzero_coefs, steps, seed)
    observed = observe_matrix(rows, mask)
    check_count("n_atoms", n_atoms)
    check_count("steps", steps)
    values = observed.values / (observed.typical_size() * observed.mask.shape[1] ** 0.5)
    observed = Observed(values.astype(np.float32), observed.mask)
    atoms = first_atoms(observed, n_atoms, np.random.default_rng(seed)).astype(np.float32)
    if n_nonzero_coefs is None:
        n_nonzero_coefs = default_count(values.shape[1])
    most = min(n_nonzero_coefs, *atoms.shape)
    for step in range(steps):
        codes = omp(atoms, *observed, n_nonzero_coefs=n_nonzero_coefs).codes
        users, owners = np.divmod(np.flatnonzero(codes != 0), n_atoms)
        order = np.argsort(owners.astype(np.min_scalar_type(n_atoms)), kind="stable")
        users, owners = users[order], owners[order]
        users, weights = (
            padded(part, len(values) * most) for part in (users, codes[users, owners])
        )
        uses = Uses(users, weights, np.searchsorted(owners, np.arange(n_atoms + 1)))
        with eagerly(np.float32):
            found = update_atoms(atoms, observed, uses)
            # A new atom needs a few steps to settle.
            atoms = np.asarray(_renew(*found)[0] if step < steps - 3 else found[0])
    return unit_rows(atoms.astype(float))
