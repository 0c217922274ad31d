"""ADMM for few atoms and many features: one Gram matrix stands in for every mask's own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import matvec, safe_ratio, safe_sqrt, shifted_inverse
from jisrc.core.loops import repeat
from jisrc.core.proximal import soft_threshold
from jisrc.lasso.engine import SteppedEngine
from jisrc.lasso.problem import (
    Dual,
    Estimate,
    Problem,
    certify,
    optimum_floor,
    residual_of,
    unsolved,
)
from jisrc.lasso.views import GramView


class Gram(NamedTuple):
    """The atoms as if each had unit norm."""

    norms: Array
    scales: Array  # 1 / norms, and 0 for a blank atom
    cosines: Array  # their Gram matrix
    mean: Array  # their mean
    columns: Array | None = None  # the atoms transposed, as they are


class Shared(NamedTuple):
    atoms: Array
    gram: Gram
    rho: Array
    inverse: Array  # (cosines + rho I)⁻¹


class State(NamedTuple):
    """All vectors but the estimate's codes are in the units of atoms of unit norm."""

    estimate: Estimate
    codes: Array
    subgradient: Array  # ADMM's multiplier: penalty × a subgradient of the L1 norm at `codes`
    anchor: Array  # where the model is exact
    correlations: Array  # of the atoms with the anchor's residual
    move: Array  # the anchor's last move
    response: Array  # the masked Gram matrix times that move
    curvature: Array  # the model's Gram matrix is curvature × cosines
    floor: Array
    # A complete sample's products with the atoms and with itself, which stand in for its features.
    products: tuple[Array, Array] | None


def derive_gram(atoms: Array) -> Gram:
    """The Gram matrix and the other summaries that `GramADMM` needs."""
    gram = atoms @ atoms.T
    norms = safe_sqrt(jnp.diagonal(gram))
    scales = safe_ratio(1.0, norms)
    mean = scales @ atoms / len(atoms)
    return Gram(norms, scales, gram * scales * scales[:, None], mean)


def derive_gram_and_columns(atoms: Array) -> Gram:
    return derive_gram(atoms)._replace(columns=atoms.T)


@pytree
class GramADMM(SteppedEngine):
    """Solve a model of the problem by ADMM, correct the model, and repeat.

    A masked Gram matrix is close to the full one times the observed fraction, as long as many more
    entries are observed than atoms are used. The model has that curvature and the true gradient at
    an anchor. All samples then fraction one inverse, and under `vmap` every product is a GEMM.

    With `complete`, all samples must be complete and the type float64. Correlations then come from
    the Gram matrix, and only the model is solved in float32.
    """

    rho: Scalar | None = None
    relaxation: Scalar = 1.8
    curvature: Scalar = 1.0
    shrinkage: Scalar = 1.0
    inner_steps: int = static(24)
    complete: bool = static(False)

    @property
    def derive(self) -> Callable[[Array], Gram]:  # type: ignore[override]
        return derive_gram if self.complete else derive_gram_and_columns

    def defaults(self) -> dict[str, Any]:
        relaxation = jnp.broadcast_to(self.relaxation, self.inner_steps)
        return {"relaxation": relaxation, "curvature": self.curvature, "shrinkage": self.shrinkage}

    def prepare_batch(self, atoms: Array, derived: Gram, problems: Problem) -> Shared:
        rho = self.suggest_rho(derived, problems) if self.rho is None else self.rho
        rho = jnp.asarray(rho, atoms.dtype)
        narrow = jnp.float32 if self.complete else atoms.dtype
        inverse = shifted_inverse(derived.cosines.astype(narrow), rho.astype(narrow))
        return Shared(atoms, derived, rho, inverse)

    def suggest_rho(self, gram: Gram, problems: Problem) -> Array:
        """ρ grows as the root of the penalty's fraction of the largest one that leaves a code."""
        # Sixteen of the samples that have steps to take are as good as all, and cost less.
        chosen = jnp.argsort(problems.max_steps <= 0)[:16]
        problems = jax.tree.map(lambda leaf: leaf[chosen], problems)
        values, mask = problems.sample
        energy = jnp.sum(values * values, axis=1) * mask.mean(axis=1)
        fraction = safe_ratio(problems.penalty, safe_sqrt(energy) * gram.norms.mean(), 1)
        live = (problems.max_steps > 0) & (energy > 0)
        typical = safe_ratio(
            jnp.where(live, jnp.log(jnp.clip(fraction, 1e-4, 1)), 0).sum(), 1.0 * live.sum()
        )
        return 2 * jnp.exp(typical / 2)

    def start(self, shared: Shared, problem: Problem, codes: Array) -> State:
        """Anchor the model at the best multiple of the mean atom, where it errs less than at 0."""
        gram, sample = shared.gram, problem.sample
        zero, floor = jnp.zeros_like(codes), optimum_floor(problem, gram.norms)
        fraction = jnp.maximum(sample.mask.mean(dtype=codes.dtype), 1e-6)
        mean = sample.restrict(gram.mean)
        multiple = 0.0 if self.complete else mean @ sample.values / (mean @ mean + 1e-3 * fraction)
        anchor = zero + multiple / len(codes)
        products = gram.scales * matvec(shared.atoms, sample.values - multiple * mean)
        own = (products, sample.values @ sample.values) if self.complete else None
        return State(
            unsolved(codes), zero, zero, anchor, products, zero, zero, fraction, floor, own
        )

    def step(self, shared: Shared, problem: Problem, state: State) -> State:
        gram = shared.gram
        model = state._replace(curvature=self.curvature * state.curvature)
        penalty, relaxations = self.shrinkage * problem.penalty, self.defaults()["relaxation"]
        codes, subgradient = solve_model(shared, penalty, model, relaxations)
        if state.products is None:
            assert gram.columns is not None
            residual = residual_of(gram.columns, problem.sample, codes * gram.scales)
            misfit, at_codes = residual @ residual, gram.scales * matvec(shared.atoms, residual)
        else:
            view = GramView(gram.cosines, *state.products)
            _, misfit, at_codes = view.residual(codes, gram.cosines, slice(None))
        state = move_anchor(state._replace(codes=codes, subgradient=subgradient), at_codes)

        # The anchor's residual is the better dual point, except when the codes are already exact.
        anchored = (
            jnp.abs(state.correlations * gram.norms).max() < jnp.abs(at_codes * gram.norms).max()
        )
        offset = jnp.where(anchored, state.anchor - codes, 0)
        at_point = jnp.where(anchored, state.correlations, at_codes)
        correlations = at_point * gram.norms
        dual = Dual(
            correlations,
            jnp.abs(correlations).max(),
            at_codes @ offset,
            (at_codes - at_point) @ offset,
        )
        estimate = certify(problem, codes * gram.scales, gram.norms, misfit, dual, state.floor)
        return state._replace(estimate=estimate)


def solve_model(
    shared: Shared, penalty: Array, state: State, relaxations: Array
) -> tuple[Array, Array]:
    """Relaxed ADMM on the model, carried on from the last codes and multiplier."""
    stiffness = state.curvature * shared.rho
    threshold = penalty * shared.gram.scales / stiffness
    # Written as a change to the anchor, so that the inverse's error cannot move the fixed point.
    shift = state.correlations / stiffness - state.anchor
    point = state.codes + state.subgradient / stiffness
    smoother, anchor, shift, threshold, point, relaxations = (
        array.astype(shared.inverse.dtype)
        for array in (
            shared.rho * shared.inverse,
            state.anchor,
            shift,
            threshold,
            point,
            relaxations,
        )
    )

    def admm_step(point: Array, relaxation: Array) -> Array:
        codes = soft_threshold(point, threshold)
        smooth = anchor + matvec(smoother, 2 * codes - point + shift)
        return point + relaxation * (smooth - codes)

    point = repeat(admm_step, point, relaxations)
    codes = soft_threshold(point, threshold).astype(stiffness.dtype)
    # Where a code is not zero, this keeps the multiplier at exactly the penalty.
    limit = penalty * shared.gram.scales
    return codes, jnp.where(codes == 0, point * stiffness, jnp.sign(codes) * limit)


def move_anchor(state: State, at_codes: Array) -> State:
    """A conjugate-gradient step on the true objective, with the L1 norm linearised at the codes.

    The model's answer gives the direction. Correlations are linear in the codes, so those at the
    new anchor follow from the ones known, with no pass over the features.
    """
    move, response = state.move, state.response
    descent = state.correlations - state.subgradient
    direction, reaction = state.codes - state.anchor, state.correlations - at_codes
    coupling = safe_ratio(direction @ response, move @ response)
    conjugate, its_reaction = direction - coupling * move, reaction - coupling * response
    forward = safe_ratio(descent @ conjugate, conjugate @ its_reaction, 1)
    forward = jnp.clip(forward, 0.1, 2)
    momentum = safe_ratio(descent @ move, move @ response) - forward * coupling
    # Within these limits rounding errors in the correlations die out. Once the direction is mere
    # rounding, the ratios mean nothing, and the anchor goes to the codes.
    real = direction @ direction > (4 * jnp.finfo(move.dtype).eps) ** 2 * (
        state.codes @ state.codes
    )
    momentum = jnp.where(real, jnp.clip(momentum, -0.3, 0.9), 0)
    forward = jnp.where(real, jnp.minimum(forward, 1.9 * (1 + momentum)), 1)
    move, response = forward * direction + momentum * move, forward * reaction + momentum * response
    return state._replace(
        anchor=state.anchor + move,
        correlations=state.correlations - response,
        move=move,
        response=response,
    )
