"""The iterations of Shi, Zheng and Yang (2015), as published. Equation numbers are the paper's.

The paper's A is `atoms.T`, and its objective is ‖w‖₁ + τ‖e‖², not divided by 2τ.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, Scalar, check_number, is_traced
from jisrc.core.compilation import pytree
from jisrc.core.linalg import matvec, row_norms
from jisrc.core.proximal import soft_threshold
from jisrc.lasso.engine import SteppedEngine
from jisrc.lasso.problem import Estimate, Problem, assess, unsolved
from jisrc.lasso.solver import Solver


class Spectrum(NamedTuple):
    """A, its columns' norms, and AᵀA = basis diag(squares) basisᵀ."""

    columns: Array
    norms: Array
    basis: Array
    squares: Array

    def ridge_solve(self, vector: Array, weight: Scalar = 1.0) -> Array:
        """(weight AᵀA + I)⁻¹ vector, with no derivative of the SVD, which ties make infinite."""

        def solve(_: Any, target: Array) -> Array:
            return target - self.basis @ (
                target @ self.basis * (1 - 1 / (1 + weight * self.squares))
            )

        def multiply(codes: Array) -> Array:
            return codes + weight * (self.columns @ codes) @ self.columns

        return lax.custom_linear_solve(multiply, vector, solve, symmetric=True)


class Variables(NamedTuple):
    """The blocks and multipliers of (11) and (12)."""

    w: Array
    e: Array
    u: Array
    z: Array
    y: Array
    lambda1: Array
    lambda2: Array
    lambda3: Array
    fit: Array  # A u
    rho: Array
    infeasibility: Array  # the left side of (24)


def derive_spectrum(atoms: Array) -> Spectrum:
    basis, values, _ = jnp.linalg.svd(lax.stop_gradient(atoms), full_matrices=False)
    return Spectrum(atoms.T, row_norms(atoms), basis, values**2)


def initial_variables(problem: Problem, codes: Array, rho: Scalar) -> Variables:
    """y = y₀, and zero for the rest."""
    y, zero = problem.sample.values, jnp.zeros_like(problem.penalty)
    short, long = jnp.zeros_like(codes), jnp.zeros_like(y)
    rho = jnp.asarray(rho, zero.dtype)
    return Variables(
        short, long, short, long, y, long, short, long, long, zero + rho, zero + jnp.inf
    )


def ascend(v: Variables) -> Variables:
    """Update the multipliers by (23), and measure (24)."""
    errors = v.z - v.fit - v.e, v.w - v.u, v.z - v.y
    return v._replace(
        lambda1=v.lambda1 + v.rho * errors[0],
        lambda2=v.lambda2 + v.rho * errors[1],
        lambda3=v.lambda3 + v.rho * errors[2],
        infeasibility=jnp.stack([row_norms(error) for error in errors]).max(),
    )


class _Published(Solver, SteppedEngine):
    """A solver that is its own only engine, and works in float64 on concrete data."""

    derive = staticmethod(derive_spectrum)

    def precision(self, atoms: Array, problems: Problem) -> Any:
        return np.float64


@pytree
class PaperADMM(_Published):
    """ADMM exactly as the ISRC paper gives it, with its order of updates, start and constants.

    Each sample stops when its constraints are met, which is usually short of the minimum. `gap`
    says how far short it may be, and `converged` is true only if that is within `tol`. A traced
    call in float32 cannot resolve ε = 1e-8, and stops when the constraints are met to rounding.

    Parameters
    ----------
    rho : float, default=1e-8
        The penalty parameter ρ of the first step.
    growth : float, default=1.1
        The factor by which ρ grows in each step, which the paper calls μ.
    rho_max : float, default=1e10
        The limit of ρ.
    epsilon : float, default=1e-8
        A sample stops when no constraint is violated by a vector of this norm.

    References
    ----------
    Shi, Zheng and Yang (2015), Algorithm 1.

    Examples
    --------
    >>> import jisrc
    >>> solver = jisrc.PaperADMM()
    >>> jisrc.solve(np.eye(3), [1.0, 1.0, np.nan], tau=5.0, solver=solver).codes.round(2)
    array([0.9, 0.9, 0. ])
    """

    rho: Scalar = 1e-8
    growth: Scalar = 1.1
    rho_max: Scalar = 1e10
    epsilon: Scalar = 1e-8

    def check(self, problems: Problem) -> None:
        for name in ("rho", "growth", "rho_max"):
            check_number(name, getattr(self, name))
        check_number("epsilon", self.epsilon, or_zero=True)

    def start(self, shared: Any, problem: Problem, codes: Array) -> Variables:
        return initial_variables(problem, codes, self.rho)

    def step(self, shared: tuple[Array, Spectrum], problem: Problem, state: Variables) -> Variables:
        atoms, spectrum = shared
        _, _, u, z, y, lambda1, lambda2, lambda3, fit, rho, _ = state
        w = soft_threshold(u - lambda2 / rho, 1 / rho)  # (14)
        e = rho / (1 / problem.penalty + rho) * (z - fit + lambda1 / rho)  # (16)
        # (19), as a change to u, which keeps float32's error out of the fixed point.
        u += spectrum.ridge_solve(
            matvec(atoms, z - e + lambda1 / rho - fit) + w + lambda2 / rho - u
        )
        fit = matvec(spectrum.columns, u)
        z = (fit + e + y - (lambda1 + lambda3) / rho) / 2  # (20)
        y = problem.sample.fill(z + lambda3 / rho)  # (22)
        state = ascend(state._replace(w=w, e=e, u=u, z=z, y=y, fit=fit))
        return state._replace(rho=jnp.minimum(self.growth * rho, self.rho_max).astype(rho.dtype))

    def with_settings(
        self, settings: dict[str, Array], states: Variables
    ) -> tuple[SteppedEngine, Variables]:
        return self, states._replace(rho=jnp.full_like(states.rho, settings["rho"]))

    def urgency(self, problem: Problem, state: Variables) -> Array:
        limit = self.epsilon
        if state.y.dtype != jnp.float64:
            limit = jnp.maximum(limit, 16 * jnp.finfo(state.y.dtype).eps * row_norms(state.y))
        return state.infeasibility >= limit

    def finish(
        self, shared: tuple[Array, Spectrum], problem: Problem, state: Variables
    ) -> Estimate:
        atoms, spectrum = shared
        return assess(atoms, spectrum.columns, spectrum.norms, problem, state.w)


class TwoBlockState(NamedTuple):
    estimate: Estimate
    variables: Variables


@pytree
class TwoBlockADMM(_Published):
    """The ISRC paper's two-block ADMM, which provably converges, for complete samples.

    It stops when the duality gap is under `tol`.

    Parameters
    ----------
    rho : float, default=100.0
        The constant penalty parameter ρ. Any positive value converges, and the default suits rows
        of unit norm.

    References
    ----------
    Shi, Zheng and Yang (2015), Theorem 1 and equation (25).

    Examples
    --------
    >>> import jisrc
    >>> solver = jisrc.TwoBlockADMM()
    >>> jisrc.solve(np.eye(3), [1.0, 1.0, 0.0], tau=5.0, solver=solver).codes.round(2)
    array([0.9, 0.9, 0. ])
    """

    rho: Scalar = 100.0

    def default_max_steps(self, atoms: int, features: int) -> int:
        return 20_000

    def check(self, problems: Problem) -> None:
        check_number("rho", self.rho)
        if not is_traced(problems.sample.mask) and not problems.sample.mask.all():
            raise ValueError("samples has missing entries, but TwoBlockADMM needs complete ones")

    def start(self, shared: Any, problem: Problem, codes: Array) -> TwoBlockState:
        return TwoBlockState(unsolved(codes), initial_variables(problem, codes, self.rho))

    def step(
        self, shared: tuple[Array, Spectrum], problem: Problem, state: TwoBlockState
    ) -> TwoBlockState:
        (atoms, spectrum), v = shared, state.variables
        v = v._replace(rho=jnp.asarray(self.rho, v.rho.dtype))
        w = soft_threshold(v.u - v.lambda2 / v.rho, 1 / v.rho)
        z = (v.fit + v.e + v.y - (v.lambda1 + v.lambda3) / v.rho) / 2
        # Putting (16) into the Lagrangian leaves a ridge problem in u alone.
        weight, target = 1 / (1 + v.rho * problem.penalty), z + v.lambda1 / v.rho
        u = spectrum.ridge_solve(weight * matvec(atoms, target) + w + v.lambda2 / v.rho, weight)
        fit = matvec(spectrum.columns, u)
        v = ascend(v._replace(w=w, z=z, u=u, e=(1 - weight) * (target - fit), fit=fit))
        point = problem.sample.restrict(v.e)
        return TwoBlockState(assess(atoms, spectrum.columns, spectrum.norms, problem, w, point), v)
