"""Sparse principal components, from incomplete rows."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, check_number
from jisrc.core.compilation import compiled, eagerly
from jisrc.core.derivatives import require_concrete
from jisrc.core.linalg import principal_factors, safe_ratio, sweep_rows
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.padding import padded
from jisrc.core.proximal import into_ball, soft_threshold
from jisrc.dictionary.atoms import unit_rows
from jisrc.dictionary.parameters import documented


class Components(NamedTuple):
    """The factors in rows ≈ scores.T @ loadings, and how the iteration ended. See `sparse_pca`."""

    scores: Array
    loadings: Array
    objective: Array
    gap: Array
    steps: Array | int = 0
    converged: Array | bool = False

    @property
    def criterion(self) -> str:
        """What `gap` measures."""
        return "objective decrease"


def sparse_pca_step(rows: Observed, alpha: Array, state: Components) -> Components:
    """Fill the holes with the fit, then update each row of the loadings and of the scores."""
    scores, loadings = state[:2]
    filled = rows.fill(scores.T @ loadings)

    def shrink(row: Array, curvature: Array) -> Array:
        return soft_threshold(row, safe_ratio(alpha, curvature, jnp.inf))

    gram, cross = loadings @ loadings.T, loadings @ filled.T
    scores = sweep_rows(scores, gram, cross, lambda row, _: into_ball(row))
    loadings = sweep_rows(loadings, scores @ scores.T, scores @ filled, shrink)
    misfit = jnp.sum(rows.restrict(rows.values - scores.T @ loadings) ** 2)
    objective = misfit / 2 + alpha * jnp.abs(loadings).sum()
    decrease = safe_ratio(state.objective - objective, objective)
    return Components(scores, loadings, objective, decrease)


@compiled
def _run(rows: Observed, alpha: Array, loadings: Array, tol: Array, max_steps: Array) -> Components:
    scores = unit_rows(loadings @ rows.values.T)
    start = Components(scores, loadings, jnp.array(jnp.inf, alpha.dtype), alpha + jnp.inf)
    step = functools.partial(sparse_pca_step, rows, alpha)
    end, steps = iterate(step, start, lambda state: state.gap > tol, max_steps)
    return end._replace(steps=steps)


@documented
def sparse_pca(
    rows: Any,
    n_atoms: int,
    mask: Any = None,
    *,
    alpha: float | None = None,
    tol: float = 1e-6,
    max_steps: int = 2000,
) -> Components:
    """Find principal components with few non-zero loadings, from incomplete rows.

    It lowers ½ ‖mask ⊙ (rows − scores.T @ loadings)‖² + alpha ‖loadings‖₁ by block coordinate
    descent, where each row of the scores has a norm of at most 1. Centre the columns first. It
    works in float64 on concrete arrays.

    Parameters
    ----------
    $rows
    n_atoms : int
        The number of components.
    $mask
    alpha : float, default=None
        The weight of the penalty. The default is the root mean square of the observed entries.
    tol : float, default=1e-6
        Stop when a step lowers the objective by at most this fraction.
    max_steps : int, default=2000
        The most steps, each of which updates all scores and loadings once.

    Returns
    -------
    Components
        `scores` has shape (n_atoms, n_samples), and `loadings` has shape (n_atoms, n_features). It
        also has the final `objective`, the number of `steps`, and whether it `converged`. Its
        `criterion` is "objective decrease": `gap` is the objective's relative fall in the last
        step, which proves no bound on the error.

    References
    ----------
    Mairal, Bach, Ponce and Sapiro (2010).

    Examples
    --------
    $problem
    >>> from jisrc.dictionary import sparse_pca
    >>> loadings = sparse_pca(rows, 3).loadings
    >>> sorted(np.flatnonzero(row).tolist() for row in loadings)
    [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
    """
    require_concrete("sparse_pca", rows, n_atoms, mask, alpha, tol, max_steps)
    observed = observe_matrix(rows, mask)
    check_count("n_atoms", n_atoms)
    unit = float(observed.typical_size())
    alpha = unit if alpha is None else alpha
    check_number("alpha", alpha, or_zero=True)
    values = np.asarray(observed.values, float) / unit
    observed = Observed(values, observed.mask)
    start = padded(principal_factors(values, n_atoms), n_atoms, values.shape[1])
    with eagerly(float):
        found = _run(observed, np.float64(alpha / unit), start, tol, max_steps)
    scores, loadings, objective, gap, steps, _ = map(np.asarray, found)
    return Components(scores, loadings * unit, objective * unit**2, gap, steps, gap <= tol)
