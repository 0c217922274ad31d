"""Ridge coding under a mask, which is also the conditional mean of a Gaussian.

Both need the weights that solve (Σ[seen, seen] + diag(noise)) weights = sample[seen]. Conjugate
gradients find them with products that all masks share, where a factorisation would be each mask's.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.batching import map_chunks, map_rows
from jisrc.core.compilation import compiled
from jisrc.core.linalg import matvec, safe_ratio, shifted_inverse
from jisrc.core.loops import iterate
from jisrc.core.observed import Observed
from jisrc.kernels.coder import Limits

# The preconditioner inverts so many of the factors exactly for each mask. It is a rule of thumb.
LEADING = 64


class Covariance(NamedTuple):
    """Σ = factorsᵀ factors, largest first, plus `blocks` along the diagonal, if there are any."""

    factors: Array
    blocks: Array | None
    noise: Array

    def times(self, vector: Array) -> jax.Array:
        product = matvec(self.factors, vector) @ self.factors
        if self.blocks is None:
            return product
        parts = vector.reshape(len(self.blocks), -1)
        return product + jnp.einsum("bij,bj->bi", self.blocks, parts).ravel()


class Conditioned(NamedTuple):
    weights: Array
    fit: Array  # Σ @ weights, at all entries
    gap: Array  # the relative duality gap of the ridge problem


class State(NamedTuple):
    weights: Array
    residual: Array
    direction: Array
    progress: Array  # residual · preconditioned residual


def condition(covariance: Covariance, samples: Observed, limits: Limits) -> Conditioned:
    """Solve for each sample, in float64, which a small `noise` needs."""
    steps = np.int32(min(limits.max_steps or 2000, 2**30))
    solve = functools.partial(_condition, covariance, float(limits.tol), steps)
    return map_chunks(solve, samples, len(covariance.noise), np.float64, 16)


@compiled
def _condition(
    covariance: Covariance, tol: Array, max_steps: Array, samples: Observed
) -> Conditioned:
    leading, rest = covariance.factors[:LEADING], covariance.factors[LEADING:]
    diagonal = covariance.noise + jnp.sum(rest**2, axis=0)
    if covariance.blocks is not None:
        diagonal += jnp.diagonal(covariance.blocks, axis1=1, axis2=2).ravel()

    def core(mask: Array) -> Array:
        return shifted_inverse((leading * mask / diagonal) @ leading.T, 1)

    def solve(sample: Observed, core: Array) -> Conditioned:
        def conjugate(weights: Array, residual: Array, last: State) -> State:
            solved = residual / diagonal
            solved -= sample.restrict((core @ matvec(leading, solved)) @ leading) / diagonal
            progress = residual @ solved
            direction = solved + safe_ratio(progress, last.progress) * last.direction
            return State(weights, residual, direction, progress)

        def step(state: State) -> State:
            image = sample.restrict(covariance.times(state.direction))
            image += covariance.noise * state.direction
            length = safe_ratio(state.progress, state.direction @ image)
            return conjugate(
                state.weights + length * state.direction, state.residual - length * image, state
            )

        def gap(weights: Array, residual: Array) -> Array:
            excess = residual @ (residual / covariance.noise)
            unknown = jnp.where(excess > 0, jnp.inf, 0)
            return safe_ratio(excess, weights @ (sample.values + residual), unknown)

        # A nearly blank sample is scaled up, so that no product underflows.
        size = jnp.abs(sample.values).max()
        sample = sample._replace(values=sample.values / jnp.where(size > 0, size, 1))
        zero = jnp.zeros_like(diagonal)
        start = conjugate(zero, sample.values, State(zero, zero, zero, zero[0]))
        last, _ = iterate(step, start, lambda state: gap(*state[:2]) > tol / 2, max_steps)
        weights = last.weights
        fit = covariance.times(weights)
        residual = sample.restrict(sample.values - fit) - covariance.noise * weights
        return Conditioned(size * weights, size * fit, gap(weights, residual))

    return jax.vmap(solve)(samples, map_rows(core, samples.mask))
