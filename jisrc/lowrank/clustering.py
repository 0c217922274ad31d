"""Cluster rows that lie near a union of subspaces, by writing each through the others."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_shape, namespace
from jisrc.core.compilation import pytree
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.linalg import norm, row_norms, safe_ratio
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.proximal import shrink_norms, soft_threshold
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import complete_rows, prepare
from jisrc.lowrank.spectral import LowRank, Method, Shrunk, as_float, run, settle, shrink
from jisrc.lowrank.splitting import balance
from jisrc.recovery.derivative import Condition
from jisrc.recovery.homotopy import Homotopy
from jisrc.recovery.method import DEFAULT_TOL, Atoms, Recovery, Task, recover
from jisrc.recovery.penalties import Penalty


class State(NamedTuple):
    low: Shrunk
    errors: Array
    dual: Array  # of the data's constraint
    own_dual: Array  # of codes = low
    rho: Array
    age: Array
    gap: Array


@pytree
class Representation(Method):
    """Minimise ‖codes‖* + alpha Σ ‖a row's error‖ where the data is codes @ atoms + errors.

    The atoms are orthogonal, so ADMM's linear system is diagonal.
    """

    data: Observed
    atoms: Array
    alpha: Any

    def start(self, basis: Array) -> State:
        low, zeros = settle(self.data.values @ self.atoms.T, basis), 0 * self.data.values
        one = norm(zeros) + 1
        return State(low, zeros, zeros, low.matrix, one, one, jnp.sign(low.values[0]))

    def step(self, state: State) -> State:
        values, rho, squares = self.data.values, state.rho, jnp.sum(self.atoms**2, axis=1)
        weight = 1 / jnp.sqrt(squares).mean() ** 2
        target = values - state.errors + state.dual / (weight * rho)
        codes = weight * target @ self.atoms.T + state.low.matrix - state.own_dual / rho
        codes /= 1 + weight * squares
        point = codes + state.own_dual / rho
        low = shrink(point, state.low.basis, lambda sizes: soft_threshold(sizes, 1 / rho))
        left = target + state.errors - codes @ self.atoms
        seen = self.data.restrict(left)
        cut = seen - shrink_norms(seen, row_norms(seen)[:, None], self.alpha / (weight * rho))
        dual, own_dual = weight * rho * cut, rho * (point - low.matrix)
        primal = norm(dual - state.dual) / (weight * rho * norm(values))
        primal += norm(codes - low.matrix) / jnp.maximum(norm(codes), 1)
        moved = weight * (left - cut - state.errors) @ self.atoms.T - (
            low.matrix - state.low.matrix
        )
        rho, gap = balance(
            rho, state.age, primal, rho * norm(moved) / jnp.maximum(norm(own_dual), 1)
        )
        return State(low, left - cut, dual, own_dual, rho, state.age + 1, gap)


def _read(rows: Any, mask: Any, atoms: Any) -> tuple[Observed, Array]:
    data = observe_matrix(rows, mask)
    atoms = complete_rows(data.fill(data.column_means()) if atoms is None else atoms, "atoms")
    check_shape("atoms", atoms, [data.mask.shape], f"rows has shape {data.mask.shape}")
    return data, atoms


@default_settings()
def low_rank_representation(
    rows: Any,
    mask: Any = None,
    *,
    atoms: Any = None,
    alpha: Any = None,
    tol: Any = 1e-6,
    max_steps: Any = 5000,
) -> LowRank:
    """The Z of least ‖Z‖* + alpha Σ ‖a row of mask ⊙ (rows − Z @ atoms)‖ (Liu, Lin and Yu, 2010).

    `atoms` are the rows with their holes filled; by default with the columns' means. `alpha` is by
    default one over the root mean square of the rows' norms.
    """
    rows, atoms, alpha = refuse_derivative(
        "low_rank_representation has no derivative.", (rows, atoms, alpha)
    )
    data, atoms = _read(rows, mask, atoms)
    alpha = 1 / (data.typical_size() * atoms.shape[1] ** 0.5) if alpha is None else alpha
    left, values, right = namespace(atoms).linalg.svd(atoms, full_matrices=False)
    method = Representation(data, values[:, None] * right, as_float("alpha", alpha))
    found = run(method, left.shape, tol, max_steps)[0]
    return found._replace(right=found.right @ left.T)


@pytree
class WithoutItself(Homotopy):
    """The Lasso on all atoms but those that equal the sample where it is observed."""

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        products, norms = atoms.rows @ sample.values, atoms.norms(sample.mask)
        cosines = safe_ratio(abs(products), norms * row_norms(sample.values))
        scale = (cosines < 1 - jnp.finfo(norms.dtype).eps ** 0.75).astype(norms.dtype)
        return Task(sample, scale, self.penalty.alpha * abs(scale * products).max())

    def condition(self, atoms: Atoms, samples: Observed) -> Condition:
        return Condition(jax.vmap(self.pose, (None, 0))(atoms, samples).alpha)


@default_settings()
def sparse_representation(
    rows: Any,
    mask: Any = None,
    *,
    atoms: Any = None,
    alpha: Any = 0.02,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 5000,
) -> Recovery:
    """Each row's Lasso code on the other rows (Elhamifar and Vidal, 2013).

    `alpha` is a share of the penalty that would make that code zero. `atoms` is as above.
    """
    data, atoms = _read(rows, mask, atoms)
    rounding = float(np.finfo(atoms.dtype).eps)
    method = WithoutItself(Penalty(as_float("alpha", alpha)), tol, max_steps, rounding)
    return recover(method, prepare(atoms), data)
