"""The derivative of the optimal codes, from the optimality condition and not from the steps.

On its support S an optimal code has atoms_S @ residual = penalty × sign(code_S). While S stays the
same, differentiating that gives one linear system in the masked Gram matrix of S. Under a robust
loss the residual is clipped, and only the inliers, which it leaves as they are, count in that
matrix. One wrong atom or inlier gives a wholly wrong derivative, so both are checked first.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.compilation import compiled
from jisrc.core.derivatives import defined_where
from jisrc.core.observed import Observed
from jisrc.lasso.engine import Progress, Stage
from jisrc.lasso.polishing import Polished, exact_gap, polish
from jisrc.lasso.problem import Problem, Robust
from jisrc.lasso.runs import run_traced
from jisrc.lasso.support_system import ACCURACY, solve_on_supports


def run_differentiable(
    stages: Sequence[Stage], atoms: Array, problems: Problem
) -> tuple[Array, Array, Array]:
    """The codes, gaps and steps of `run_traced`. The codes have the optimum's derivative."""
    codes, gap, steps = _run(stages, atoms, problems)
    return codes, gap, steps.astype(jnp.int32)


@jax.custom_jvp
def _run(stages: Sequence[Stage], atoms: Array, problems: Problem) -> tuple[Array, ...]:
    return _results(run_traced(stages, atoms, problems))


@_run.defjvp
def _run_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    progress, polished = _run_to_the_optimum(*lax.stop_gradient(primals))
    status = _results(progress)[1:]
    codes, of_codes = _differentiate(polished, primals[1:], tangents)
    return (codes, *status), (of_codes, *map(jnp.zeros_like, status))


def _results(progress: Progress) -> tuple[Array, ...]:
    """The steps are floats here, as a rule cannot give integers their tangent in `shard_map`."""
    best, steps = progress
    return best.codes, best.gap, steps.astype(best.codes.dtype)


@compiled
def _run_to_the_optimum(
    stages: Sequence[Stage], atoms: Array, problems: Problem
) -> tuple[Progress, Polished]:
    """A gap of `tol` does not settle the active set, so this goes on past it."""
    tighter = problems._replace(tol=jnp.minimum(problems.tol, exact_gap(atoms.dtype)))
    progress = run_traced(stages, atoms, tighter)
    return progress, polish(atoms, problems, progress.best)


@compiled
def _differentiate(
    polished: Polished, primals: tuple[Array, Problem], tangents: tuple
) -> tuple[Array, Array]:
    """The polished codes, made ready for a second derivative, and their tangent.

    The engine's codes may be a percent off in float32, which the chain rule would pass on. Its gap
    holds for the polished ones too, as they are its own or the optimum.
    """
    (atoms, problems), (of_stages, of_atoms, of_problems) = primals, tangents
    samples, robust = problems.sample, problems.robust
    # An observed infinity has no derivative, and must not spoil those of other samples.
    samples = samples._replace(values=jnp.where(polished.exact[:, None], samples.values, 0))
    inliers = samples.mask & (polished.sides == 0)
    optimum = as_optimum(polished.codes, atoms, samples, problems.penalty, robust, inliers)
    changes = of_atoms, of_problems.sample.values, of_problems.penalty, of_problems.robust
    of_codes = _tangent(optimum, atoms, samples, robust, inliers, changes)
    # Codes short of the optimum depend on everything, even on the solver's settings and where they
    # are zero. This term adds nothing, but lets reverse mode carry their NaN to each input.
    shared = sum(leaf.sum() for leaf in _floats((of_stages, of_atoms)))
    own = of_problems.sample.values.sum(axis=1) + sum(_floats(changes[2:]))
    of_codes += 0 * (own + shared).astype(optimum.dtype)[:, None]
    if robust is None:
        of_codes = defined_where(polished.exact, of_codes)
    else:
        both = jnp.hstack([of_codes, inliers * (of_problems.sample.values - optimum @ of_atoms)])
        is_smooth = functools.partial(_is_smooth, atoms, problems, polished)
        of_codes = defined_where(polished.exact, both, is_smooth)[:, : len(atoms)]
    return optimum, of_codes


def _floats(tree: Any) -> list[Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if leaf.dtype.kind == "f"]


def _is_smooth(atoms: Array, problems: Problem, polished: Polished, tangents: Array) -> Array:
    """Whether the active set holds for a short step along the `tangents` of codes and inliers.

    The absolute loss may fit more entries than its atoms can follow. The θ of one that is left
    behind jumps to its bound, and that is a kink if it lifts a correlation past the penalty.
    """
    assert problems.robust is not None
    inliers = problems.sample.mask & (polished.sides == 0)
    of_codes, of_data = jnp.split(tangents, [len(atoms)], axis=1)
    of_residuals = inliers * (of_data - of_codes @ atoms)
    terms = (jnp.abs(of_data) + inliers * (jnp.abs(of_codes) @ jnp.abs(atoms))).max(axis=1)
    left = jnp.abs(of_residuals) > ACCURACY / 10 * terms[:, None]
    jumps = jnp.abs(problems.robust.slope[:, None] * left * jnp.sign(of_residuals) @ atoms.T)
    passing = (jumps > 0) & (jnp.abs(polished.correlations) + jumps > problems.penalty[:, None])
    return (problems.robust.curvature > 0) | ~passing.any(axis=1)


@jax.custom_jvp
def as_optimum(
    codes: Array,
    atoms: Array,
    samples: Observed,
    penalty: Array,
    robust: Robust | None,
    inliers: Array | None = None,
) -> Array:
    """A batch of `codes` unchanged, with the derivative that an optimum on their support has.

    Nothing is checked, and the derivative is always finite. A `robust` loss needs its `inliers`.
    """
    return codes


@as_optimum.defjvp
def _as_optimum_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    _, atoms, samples, _, robust, inliers = primals
    codes, (_, of_atoms, of_samples, of_penalty, of_robust, _) = as_optimum(*primals), tangents
    changes = of_atoms, of_samples.values, of_penalty, of_robust
    return codes, _tangent(codes, atoms, samples, robust, inliers, changes)


@compiled
def _tangent(
    codes: Array,
    atoms: Array,
    samples: Observed,
    robust: Robust | None,
    inliers: Array,
    changes: tuple,
) -> Array:
    of_atoms, of_values, of_penalty, of_robust = changes
    support, residuals = codes != 0, samples.restrict(samples.values - codes @ atoms)
    moves = of_values - codes @ of_atoms
    if robust is None:
        inliers, moves = samples.mask, samples.restrict(moves)
    else:
        sides = robust.curvature[:, None] * jnp.sign(residuals)
        moves = jnp.where(inliers, moves, of_robust.slope[:, None] * sides)
        residuals = jnp.where(
            inliers, robust.curvature[:, None] * residuals, robust.slope[:, None] * sides
        )
        of_penalty *= robust.curvature
    target = residuals @ of_atoms.T + moves @ atoms.T - of_penalty[:, None] * jnp.sign(codes)

    def masked_gram(vectors: Array) -> Array:
        return support * ((inliers * ((support * vectors) @ atoms)) @ atoms.T)

    def solve(_: object, targets: Array) -> Array:
        return solve_on_supports(atoms, inliers, support, targets[:, None])[0][:, 0]

    return support * lax.custom_linear_solve(masked_gram, support * target, solve, symmetric=True)
