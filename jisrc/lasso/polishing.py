"""Find the optimum's exact active set from codes near it, and check that it is the right one.

The active set is the sign of each code and, under a robust loss, the side on which each residual
lies beyond the Huber delta. Given that set, the conditions of optimality are linear. Their
solution is the optimum if it keeps all the signs, and if not it shows which signs to change.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import compiled
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed
from jisrc.lasso.problem import Estimate, Problem
from jisrc.lasso.support_system import ACCURACY, solve_on_supports

MAX_ROUNDS = 8


class Polished(NamedTuple):
    """The solution of the linear conditions for a batch, with the active set that it suggests."""

    codes: Array
    signs: Array  # of the codes
    sides: Array  # ±1 for a residual beyond the Huber delta, else 0
    correlations: Array  # of all atoms with the dual point θ
    changed: Array  # whether `signs` or `sides` differ from those that gave `codes`
    exact: Array  # whether `codes` are shown to be the optimum


def exact_gap(dtype: jnp.dtype) -> float:
    """A relative duality gap that the engines reach, and at which few signs are still in doubt."""
    return float(jnp.finfo(dtype).eps) ** 0.75


@compiled
def polish(atoms: Array, problems: Problem, estimate: Estimate) -> Polished:
    """Solve on the active set of `estimate` and correct that set, until it stays the same."""
    codes, gap = estimate.codes, estimate.gap
    # Codes that are far from the optimum do not move as it does, whatever could be found from them.
    near = gap <= jnp.maximum(problems.tol, jnp.finfo(codes.dtype).eps ** (1 / 3))
    sides = _sides(atoms, problems, codes)
    start = Polished(codes, jnp.sign(codes), sides, codes, jnp.ones_like(near), near)
    one_round = functools.partial(_one_round, atoms, problems, gap)
    end, _ = iterate(one_round, start, lambda state: jnp.any(state.changed & near), MAX_ROUNDS)
    exact = end.exact & near
    return end._replace(codes=jnp.where(exact[:, None], end.codes, codes), exact=exact)


def _one_round(atoms: Array, problems: Problem, gap: Array, state: Polished) -> Polished:
    samples, penalty, robust = problems.sample, problems.penalty[:, None], problems.robust
    slope, curvature = (0, 1) if robust is None else (part[:, None] for part in robust)
    signs, sides, eps = state.signs, state.sides, jnp.finfo(atoms.dtype).eps
    support, inliers = signs != 0, samples.mask & (sides == 0)
    codes = support * state.codes
    residuals = samples.restrict(samples.values - codes @ atoms)
    targets = [inliers * residuals @ atoms.T, penalty * signs - slope * sides @ atoms.T]
    answers, exact = solve_on_supports(atoms, inliers, support, jnp.stack(targets, axis=1))
    # The first answer fits the inliers by least squares, and the second bears the penalty.
    misfit, lift = residuals - answers[:, 0] @ atoms, answers[:, 1] @ atoms
    codes += answers[:, 0] - curvature * answers[:, 1]
    theta = jnp.where(inliers, curvature * misfit + lift, slope * sides)
    correlations = theta @ atoms.T

    # The correlations on the support should equal the penalty, which measures their rounding.
    error = jnp.abs(support * (correlations / penalty - signs)).max(axis=1, keepdims=True)
    exact &= error[:, 0] <= 10 * ACCURACY
    margin = 1 + 2 * error + 32 * eps
    entering = jnp.sign(correlations) * (jnp.abs(correlations) > margin * penalty)
    if robust is not None:
        rounding = 8 * eps * _largest_terms(atoms, samples, codes)
        exact &= ((curvature > 0) | (inliers * jnp.abs(misfit) <= 8 * rounding)).all(axis=1)
        leaving = jnp.sign(theta) * (jnp.abs(theta) > margin * slope)
        staying = sides * (misfit + curvature * lift) > slope * curvature - rounding
        # The absolute loss may fit more entries than it has atoms. Then θ is not unique, this one
        # need not be feasible, and the engine's own certificate must stand in for it.
        certified = (robust.curvature == 0) & (gap <= 10 * exact_gap(atoms.dtype))
        certified &= inliers.sum(axis=1) > support.sum(axis=1)
        entering, leaving = (~certified[:, None] * each for each in (entering, leaving))
        sides = jnp.where(inliers, leaving, sides * staying)
    signs = jnp.where(support, signs * (signs * codes > 0), entering)
    changed = (signs != state.signs).any(axis=1) | (sides != state.sides).any(axis=1)
    return Polished(codes, signs, sides, correlations, changed, exact & ~changed)


def _largest_terms(atoms: Array, samples: Observed, codes: Array) -> Array:
    """As a column, the size of the terms that each residual sums, which sets its rounding."""
    sizes = samples.restrict(jnp.abs(samples.values) + jnp.abs(codes) @ jnp.abs(atoms))
    return sizes.max(axis=1, keepdims=True)


def _sides(atoms: Array, problems: Problem, codes: Array) -> Array:
    """The sign of each residual that lies beyond the Huber delta, else 0."""
    samples, robust = problems.sample, problems.robust
    if robust is None:
        return jnp.zeros_like(samples.values)
    residuals = samples.restrict(samples.values - codes @ atoms)
    sizes, delta = jnp.abs(residuals), (robust.slope * robust.curvature)[:, None]
    # The absolute loss fits one entry exactly for each atom, and any number besides by chance.
    # Those that no atom of the support reaches, such as an image's blank margin, are of this kind.
    reached = samples.mask & (jnp.abs(codes) @ jnp.abs(atoms) > 0)
    count = jnp.count_nonzero(codes, axis=1)[:, None]
    ranked = jnp.sort(jnp.where(reached, sizes, jnp.inf))
    last = jnp.take_along_axis(ranked, count - 1, axis=1, mode="clip")
    largest = _largest_terms(atoms, samples, codes)
    # The upper limit matters where atoms are repeated, and so fit fewer entries than their count.
    limits = exact_gap(codes.dtype) * largest, jnp.finfo(codes.dtype).eps ** 0.5 * largest
    fitted = jnp.clip(last, *limits)
    return jnp.sign(residuals) * (sizes > jnp.where(delta > 0, delta, reached * fitted))
