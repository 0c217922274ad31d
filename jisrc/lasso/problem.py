"""The masked Lasso, and the duality gap that certifies an answer to it.

The engines minimise the paper's (7) divided by 2τ, which has the same minimiser and relative gap:

    ½ ‖mask ⊙ (sample − codes @ atoms)‖² + penalty ‖codes‖₁,    penalty = 1 / (2τ)

Any θ that is zero at the hidden entries and has ‖atoms @ θ‖∞ ≤ penalty proves that the minimum is
at least θ·sample − ½‖θ‖².
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array, Scalar
from jisrc.core.linalg import matvec, safe_ratio
from jisrc.core.observed import Observed


class Robust(NamedTuple):
    """The shape of a loss other than the squared one; see `robust`."""

    slope: Array
    curvature: Array


class Problem(NamedTuple):
    """One sample's problem, or a batch of them along the first axis."""

    sample: Observed
    penalty: Array
    tol: Array
    max_steps: Array
    rounding: Array  # the relative spacing of the floats in which the caller gets the codes
    robust: Robust | None = None


class Estimate(NamedTuple):
    """Codes with their objective, relative duality gap and count of non-zeros."""

    codes: Array
    objective: Array
    gap: Array
    support: Array


class Dual(NamedTuple):
    """What the gap needs of a dual point θ = residual − change, before it is scaled to be feasible.

    The residual of rounded or half-converged codes is a loose dual point. An engine that knows a
    better one gives it as a change, so that every term here stays small and accurate.
    """

    correlations: Array  # atoms @ θ, for the atoms of `codes`
    largest: Array  # ‖atoms @ θ‖∞ over all atoms
    overlap: Scalar = 0.0  # residual · change
    distance: Scalar = 0.0  # change · change


def unsolved(codes: Array) -> Estimate:
    """The estimate before any step: zero codes like `codes`, of which nothing is known."""
    unknown = jnp.full(codes.shape[:-1], jnp.inf, codes.dtype)
    return Estimate(jnp.zeros_like(codes), unknown, unknown, jnp.zeros_like(unknown, jnp.int32))


def residual_of(columns: Array, sample: Observed, codes: Array) -> Array:
    """sample − codes @ atoms where observed, else zero. `columns` is the atoms transposed."""
    return sample.restrict(sample.values - matvec(columns, codes))


def certify(
    problem: Problem, codes: Array, norms: Array, misfit: Array, dual: Dual, floor: Array
) -> Estimate:
    """Bound how far `codes` are above the minimum, as a fraction of the minimum.

    `norms` are those of the atoms of `codes`, `misfit` is the squared norm of a freshly computed
    residual, and `floor` comes from `optimum_floor`. Whatever is not finite gets an infinite gap.
    """
    # Only the codes carry a derivative; the infinities here would turn a zero one into NaN.
    kept, penalty, eps = codes, lax.stop_gradient(problem.penalty), jnp.finfo(codes.dtype).eps
    codes, norms, misfit, dual = lax.stop_gradient((codes, norms, misfit, dual))
    scale = penalty / jnp.maximum(dual.largest, penalty)
    sizes = jnp.abs(codes)
    # One reduction for the three sums; the second has no term below zero, so nothing cancels.
    terms = [sizes, penalty * sizes - scale * dual.correlations * codes, sizes * norms]
    total, slack, reach = jnp.stack(terms) @ jnp.ones_like(codes)
    objective = misfit / 2 + penalty * total
    apart = (1 - scale) * ((1 - scale) * misfit + 2 * scale * dual.overlap)
    apart += scale**2 * jnp.abs(dual.distance)
    # Rounding the codes or their fit can cost this much, which matters when τ is huge.
    rounded = (jnp.maximum(problem.rounding, eps) * reach) ** 2
    return relative_gap(kept, objective, jnp.maximum(slack + apart / 2, 0) + rounded / 2, floor)


def relative_gap(codes: Array, objective: Array, excess: Array, floor: Array) -> Estimate:
    """The estimate for codes whose `objective` is at most `excess` above the minimum."""
    precision, support = jnp.finfo(codes.dtype), jnp.count_nonzero(codes).astype(jnp.int32)
    minimum = jnp.maximum(objective * (1 - 4 * precision.eps) - excess, floor)
    gap = jnp.where((floor == jnp.inf) & (support > 0), jnp.inf, excess / minimum)
    # Terms that matter may have underflowed if the minimum is too near the smallest float.
    sound = (objective < jnp.inf) & (gap >= 0) & (minimum > precision.tiny / precision.eps**2)
    return Estimate(
        codes, jnp.where(sound, objective, jnp.inf), jnp.where(sound, gap, jnp.inf), support
    )


def optimum_floor(problem: Problem, norms: Array) -> Array:
    """A positive lower bound on the minimum, from the sample itself as the dual point.

    A blank sample's minimum is zero, and it gets infinity so that the zero code's gap is zero.
    """
    problem, norms = lax.stop_gradient((problem, norms))
    energy = problem.sample.values @ problem.sample.values
    scale = jnp.minimum(1, safe_ratio(problem.penalty, jnp.sqrt(energy) * norms.max(), 1))
    return jnp.where(problem.sample.values.any(), energy * scale * (1 - scale / 2), jnp.inf)


def assess(
    atoms: Array,
    columns: Array,
    norms: Array,
    problem: Problem,
    codes: Array,
    point: Array | None = None,
) -> Estimate:
    """Certify `codes` with the dual `point`, which by default is their own residual."""
    residual = residual_of(columns, problem.sample, codes)
    point = residual if point is None else point
    correlations, change = matvec(atoms, point), residual - point
    dual = Dual(correlations, jnp.abs(correlations).max(), residual @ change, change @ change)
    return certify(problem, codes, norms, residual @ residual, dual, optimum_floor(problem, norms))
