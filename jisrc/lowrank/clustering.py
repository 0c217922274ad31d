"""Cluster rows that lie near a union of subspaces, by writing each through the others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_shape, namespace
from jisrc.core.compilation import pytree
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.linalg import norm, row_norms, safe_ratio
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.proximal import shrink_norms, soft_threshold
from jisrc.lasso.dictionary import complete_rows, prepare
from jisrc.lasso.views import Atoms
from jisrc.lowrank.parameters import Data, Mask, as_float, public
from jisrc.lowrank.results import LowRank
from jisrc.lowrank.spectral import Method, run
from jisrc.lowrank.spectral.admm import balance_residuals
from jisrc.lowrank.spectral.shrinkage import Shrunk, shrink, warm_up
from jisrc.recovery.homotopy import Homotopy
from jisrc.recovery.method import Condition, Recovery, Task, recover
from jisrc.recovery.parameters import DEFAULT_TOL
from jisrc.recovery.penalties import Penalty


class State(NamedTuple):
    low: Shrunk
    errors: Array
    dual: Array  # of the data's constraint
    code_dual: Array  # of codes = low
    rho: Array
    step: Array  # the number of the next step, from 1
    gap: Array


@pytree
class Representation(Method[State]):
    """Minimise ‖codes‖* + alpha Σ ‖a row's error‖ where the data is codes @ atoms + errors.

    The atoms are orthogonal, so ADMM's linear system is diagonal.
    """

    data: Observed
    atoms: Array
    alpha: Scalar

    def start(self, basis: Array) -> State:
        low, zeros = warm_up(self.data.values @ self.atoms.T, basis), 0 * self.data.values
        one = norm(zeros) + 1
        return State(low, zeros, zeros, low.matrix, one, one, jnp.sign(low.values[0]))

    def step(self, state: State) -> State:
        values, rho, squares = self.data.values, state.rho, jnp.sum(self.atoms**2, axis=1)
        weight = 1 / jnp.sqrt(squares).mean() ** 2
        target = values - state.errors + state.dual / (weight * rho)
        codes = weight * target @ self.atoms.T + state.low.matrix - state.code_dual / rho
        codes /= 1 + weight * squares
        point = codes + state.code_dual / rho
        low = shrink(point, state.low.basis, lambda sizes: soft_threshold(sizes, 1 / rho))
        residual = target + state.errors - codes @ self.atoms
        seen = self.data.restrict(residual)
        misfit = seen - shrink_norms(seen, row_norms(seen)[:, None], self.alpha / (weight * rho))
        errors, dual = residual - misfit, weight * rho * misfit
        code_dual = rho * (point - low.matrix)
        primal = norm(dual - state.dual) / (weight * rho * norm(values))
        primal += norm(codes - low.matrix) / jnp.maximum(norm(codes), 1)
        moved = weight * (errors - state.errors) @ self.atoms.T - (low.matrix - state.low.matrix)
        dual_residual = rho * norm(moved) / jnp.maximum(norm(code_dual), 1)
        rho, gap = balance_residuals(rho, state.step, primal, dual_residual)
        return State(low, errors, dual, code_dual, rho, state.step + 1, gap)


def _read(rows: Data, mask: Mask, atoms: Data | None) -> tuple[Observed, Array]:
    data = observe_matrix(rows, mask)
    atoms = complete_rows(data.fill(data.column_means()) if atoms is None else atoms, "atoms")
    check_shape("atoms", atoms, [data.mask.shape], f"rows has shape {data.mask.shape}")
    return data, atoms


@public
def low_rank_representation(
    rows: Data,
    mask: Mask = None,
    *,
    atoms: Data | None = None,
    alpha: Scalar | None = None,
    tol: Scalar = 1e-6,
    max_steps: int = 5000,
) -> LowRank:
    """Write the rows through each other, with a matrix of coefficients that has a low rank.

    It finds the Z of least ‖Z‖* + alpha Σ ‖a row of mask ⊙ (rows − Z @ atoms)‖, by ADMM. Rows from
    independent subspaces get no weight on each other, and an outlying row counts as an error.

    Parameters
    ----------
    $rows
    $mask
    $atoms
    alpha : float, default=None
        The weight of the errors. By default it is one over the root mean square of the rows' norms.
    $admm_tol
    $max_steps

    Returns
    -------
    LowRank
        `matrix` is Z, of shape (n_rows, n_rows). Its `criterion` is "residual".

    References
    ----------
    Liu, Lin and Yu (2010).

    Examples
    --------
    $subspaces
    >>> from jisrc.lowrank import low_rank_representation
    >>> weights = abs(low_rank_representation(rows).matrix)
    >>> float(round(weights[:30, :30].sum() / weights[:30].sum(), 2))
    1.0
    """
    inputs = rows, atoms, alpha
    rows, atoms, alpha = refuse_derivative("low_rank_representation has no derivative.", inputs)
    data, atoms = _read(rows, mask, atoms)
    alpha = 1 / (data.typical_size() * atoms.shape[1] ** 0.5) if alpha is None else alpha
    left, values, right = namespace(atoms).linalg.svd(atoms, full_matrices=False)
    method = Representation(data, values[:, None] * right, as_float("alpha", alpha))
    found = run(method, left.shape, tol, max_steps).low
    return found._replace(right=found.right @ left.T)


@pytree
class WithoutItself(Homotopy):
    """The Lasso on all atoms but those that equal the sample where it is observed."""

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        products, norms = atoms.rmatvec(sample.values), atoms.norms(sample.mask)
        cosines = safe_ratio(jnp.abs(products), norms * row_norms(sample.values))
        scale = (cosines < 1 - jnp.finfo(norms.dtype).eps ** 0.75).astype(norms.dtype)
        return Task(sample, scale, self.penalty.alpha * abs(scale * products).max())

    def condition(self, atoms: Atoms, samples: Observed) -> Condition:
        return Condition(jax.vmap(self.pose, (None, 0))(atoms, samples).alpha)


@public
def sparse_representation(
    rows: Data,
    mask: Mask = None,
    *,
    atoms: Data | None = None,
    alpha: Scalar = 0.02,
    tol: Scalar = DEFAULT_TOL,
    max_steps: int = 5000,
) -> Recovery:
    """Give each row its Lasso code on the other rows, as sparse subspace clustering does.

    A row that lies in a subspace tends to be coded by rows of the same subspace. The codes have
    the Lasso's derivative.

    Parameters
    ----------
    $rows
    $mask
    $atoms
    alpha : float, default=0.02
        The weight of the L1 penalty, as a fraction of the one that would make the row's code zero.
    tol : float, default=1e-6
        A row has converged when its relative duality gap is this small.
    max_steps : int, default=5000
        The most steps to take for one row.

    Returns
    -------
    Recovery
        `codes` has shape (n_rows, n_rows), with zeros on its diagonal. Its `criterion` is "duality
        gap".

    References
    ----------
    Elhamifar and Vidal (2013).

    Examples
    --------
    $subspaces
    >>> from jisrc.lowrank import sparse_representation
    >>> weights = abs(sparse_representation(rows).codes)
    >>> float(round(weights[:30, :30].sum() / weights[:30].sum(), 2))
    1.0
    """
    data, atoms = _read(rows, mask, atoms)
    rounding = float(np.finfo(atoms.dtype).eps)
    method = WithoutItself(tol, max_steps, Penalty(as_float("alpha", alpha)), rounding)
    return recover(method, prepare(atoms), data)
