"""ADMM for many atoms: the mask gets a block of its own, so that no inverse depends on it."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import matvec, row_norms, safe_ratio, safe_sqrt, shifted_inverse
from jisrc.core.loops import repeat
from jisrc.core.proximal import soft_threshold
from jisrc.lasso.engine import SteppedEngine
from jisrc.lasso.problem import Estimate, Problem, assess, unsolved

# The codes' penalty parameter over the fit's. It is fixed so that one inverse serves every ρ.
BALANCE = 0.15


class Projector(NamedTuple):
    """What projecting onto fit = codes @ atoms needs, for atoms scaled to unit norm."""

    columns: Array
    norms: Array
    scales: Array  # 1 / norms, and 0 for a blank atom
    inverse: Array  # (BALANCE I + atomsᵀ atoms)⁻¹


class State(NamedTuple):
    """All vectors but the estimate's codes are in the units of atoms of unit norm."""

    estimate: Estimate
    codes: Array
    subgradient: Array  # the multiplier of the codes
    fit: Array  # whose multiplier is its own residual
    multiplier: Array  # ρ × the multiplier of the last projection
    correlations: Array  # atoms @ multiplier
    rho: Array
    adaptation: Array  # how far ρ moves towards the value that it wants, from 0 to 1


def derive_projector(atoms: Array) -> Projector:
    """The inverse that `GraphADMM` needs, which has the size of the features."""
    norms = row_norms(atoms)
    scales = safe_ratio(1.0, norms)
    units = atoms * scales[:, None]
    return Projector(atoms.T, norms, scales, shifted_inverse(units.T @ units, BALANCE))


@pytree
class GraphADMM(SteppedEngine):
    """Alternate the proximal maps of the codes and the fit with a projection that ties them.

    This is the graph form of ADMM (Parikh and Boyd, 2014). It has two blocks, so it converges for
    every mask and every fixed ρ. With `rho=None` each sample adapts its own, by ever smaller steps.
    """

    rho: Scalar | None = None
    relaxation: Scalar = 1.8
    shrinkage: Scalar = 1.0
    inner_steps: int = static(10)

    derive = staticmethod(derive_projector)

    def defaults(self) -> dict[str, Any]:
        relaxation = jnp.broadcast_to(self.relaxation, self.inner_steps)
        return {"relaxation": relaxation, "shrinkage": self.shrinkage}

    def start(self, shared: tuple[Array, Projector], problem: Problem, codes: Array) -> State:
        values, zero = problem.sample.values, jnp.zeros_like(codes)
        fraction = safe_ratio(problem.penalty, row_norms(values) * shared[1].norms.mean(), 1)
        rho = jnp.clip(30 * fraction, 1e-6, 1)
        multiplier, adaptation = jnp.zeros_like(values), jnp.full_like(rho, 0.5)
        return State(unsolved(codes), zero, zero, values, multiplier, zero, rho, adaptation)

    def step(self, shared: tuple[Array, Projector], problem: Problem, state: State) -> State:
        (atoms, projector), sample = shared, problem.sample
        rho = state.rho if self.rho is None else jnp.asarray(self.rho, atoms.dtype)
        scales, stiffness = projector.scales, rho / BALANCE
        threshold = self.shrinkage * problem.penalty * scales / rho

        def proximal(code_point: Array, fit_point: Array) -> tuple[Array, Array]:
            residual = sample.restrict(sample.values - fit_point) * stiffness / (1 + stiffness)
            return soft_threshold(code_point, threshold), fit_point + residual / stiffness

        def admm_step(carry: tuple, relaxation: Array) -> tuple:
            code_point, fit_point, multiplier, correlations = carry
            codes, fit = proximal(code_point, fit_point)
            code_goal, fit_goal = 2 * codes - code_point, 2 * fit - fit_point
            # Correcting the last projection keeps the inverse's error out of the fixed point.
            last_fit = matvec(projector.columns, scales * (code_goal + correlations))
            error = fit_goal - BALANCE * multiplier - last_fit
            multiplier += matvec(projector.inverse, error)
            correlations = scales * matvec(atoms, multiplier)
            code_point += relaxation * (code_goal + correlations - codes)
            fit_point += relaxation * (fit_goal - BALANCE * multiplier - fit)
            return code_point, fit_point, multiplier, correlations

        before = sample.restrict(sample.values - state.fit)
        points = state.codes + state.subgradient / rho, state.fit - before / stiffness
        start = *points, state.multiplier / rho, state.correlations / rho
        relaxations = self.defaults()["relaxation"].astype(atoms.dtype)
        code_point, fit_point, multiplier, correlations = repeat(admm_step, start, relaxations)
        codes, fit = proximal(code_point, fit_point)
        subgradient, after = rho * (code_point - codes), sample.restrict(sample.values - fit)
        estimate = assess(atoms, projector.columns, projector.norms, problem, scales * codes, after)
        new = State(
            estimate,
            codes,
            subgradient,
            fit,
            rho * multiplier,
            rho * correlations,
            rho,
            state.adaptation,
        )
        return adapt_rho(state, new, after - before) if self.rho is None else new


def adapt_rho(old: State, new: State, residual_move: Array) -> State:
    """ρ follows how far the multipliers moved for each unit that the codes and the fit moved."""
    dual_move = _squared(new.subgradient - old.subgradient) + BALANCE * _squared(residual_move)
    primal_move = _squared(new.codes - old.codes) + _squared(new.fit - old.fit) / BALANCE
    factor = jnp.clip(safe_sqrt(safe_ratio(dual_move, primal_move * new.rho**2, 1)), 0.1, 10)
    return new._replace(rho=new.rho * factor**new.adaptation, adaptation=0.9 * new.adaptation)


def _squared(vector: Array) -> Array:
    return vector @ vector
