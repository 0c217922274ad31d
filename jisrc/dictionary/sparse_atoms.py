"""Sparse principal components, from incomplete rows."""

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


class Components(NamedTuple):
    """rows ≈ scores.T @ loadings. `gap` is the objective's last relative fall."""

    scores: Array
    loadings: Array
    objective: Array
    gap: Array
    steps: Array = 0
    converged: Array = False


def sparse_pca_step(rows: Observed, alpha: Array, state: Components) -> Components:
    """Fill the holes with the fit, then update each row of the loadings and of the scores."""
    scores, loadings = state[:2]
    filled = rows.fill(scores.T @ loadings)
    scores = sweep_rows(
        scores, loadings @ loadings.T, loadings @ filled.T, lambda r, _: into_ball(r)
    )
    loadings = sweep_rows(
        loadings,
        scores @ scores.T,
        scores @ filled,
        lambda row, curvature: soft_threshold(row, safe_ratio(alpha, curvature, jnp.inf)),
    )
    misfit = jnp.sum(rows.restrict(rows.values - scores.T @ loadings) ** 2)
    objective = misfit / 2 + alpha * jnp.abs(loadings).sum()
    return Components(
        scores, loadings, objective, safe_ratio(state.objective - objective, objective)
    )


@compiled
def _run(rows: Observed, alpha: Array, loadings: Array, tol: Array, max_steps: Array) -> Components:
    scores = unit_rows(loadings @ rows.values.T)
    start = Components(scores, loadings, jnp.array(jnp.inf, alpha.dtype), alpha + jnp.inf)
    end, steps = iterate(
        lambda state: sparse_pca_step(rows, alpha, state), start, lambda s: s.gap > tol, max_steps
    )
    return end._replace(steps=steps)


def sparse_pca(
    rows: Any,
    n_atoms: int,
    mask: Any = None,
    *,
    alpha: float | None = None,
    tol: float = 1e-6,
    max_steps: int = 2000,
) -> Components:
    """Minimise ½ ‖mask ⊙ (rows − scores.T @ loadings)‖² + alpha ‖loadings‖₁.

    Each row of the scores has a norm of at most 1. Centre the columns first. `alpha` is by default
    the root mean square of the observed entries.
    """
    require_concrete("sparse_pca", rows, n_atoms, mask, alpha, tol, max_steps)
    observed = observe_matrix(rows, mask)
    check_count("n_atoms", n_atoms)
    unit = float(observed.typical_size())
    alpha = unit if alpha is None else alpha
    check_number("alpha", alpha, or_zero=True)
    observed = Observed(observed.values.astype(float) / unit, observed.mask)
    start = padded(principal_factors(observed.values, n_atoms), n_atoms, observed.mask.shape[1])
    with eagerly(float):
        found = _run(observed, np.float64(alpha / unit), start, tol, max_steps)
    scores, loadings, objective, gap, steps, _ = map(np.asarray, found)
    return Components(scores, loadings * unit, objective * unit**2, gap, steps, gap <= tol)
