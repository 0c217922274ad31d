"""The Lp problem by iteratively reweighted least squares."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar, check_number, is_traced
from jisrc.core.batching import map_rows
from jisrc.core.compilation import pytree
from jisrc.core.linalg import row_norms, safe_ratio, shifted_inverse
from jisrc.core.loops import iterate, repeat
from jisrc.core.observed import Observed
from jisrc.recovery.method import Method, Outcome, Recovery, TaskView, recover
from jisrc.recovery.parameters import DEFAULT_TOL, Count, documented, read

# The constants here are rules of thumb.
# Each step multiplies the smoothing by SLOW_DECAY, or by FAST_DECAY if the smoothing is over
# SETTLED times the codes' relative change.
SLOW_DECAY, FAST_DECAY, SETTLED = 0.85, 0.3, 30
# In the end a code is kept if it is over ten times the smoothing, taken to be at most this.
MAX_FINAL_SMOOTHING = 1e-3


class State(NamedTuple):
    codes: Array
    smoothing: Array  # as a fraction of the largest code
    gap: Array


def least_norm(rows: Array, target: Array) -> Array:
    """The codes of least norm among those that fit best, by a system of the smaller side.

    A tiny ridge keeps the inverse finite, and four steps of iterative refinement undo it.
    """
    few = len(rows) < len(target)
    gram = rows @ rows.T if few else rows.T @ rows
    ridge = jnp.finfo(rows.dtype).eps ** 0.85 * jnp.trace(gram)
    inverse = shifted_inverse(gram, jnp.where(ridge > 0, ridge, 1))

    def refine(codes: Array, _: Array) -> Array:
        residual = target - codes @ rows
        return codes + (inverse @ (rows @ residual) if few else rows @ (inverse @ residual))

    return repeat(refine, 0 * rows[:, 0], jnp.zeros(4))


def weighted_fit(view: Any, scale: Array) -> Array:
    """The best fit with the least ‖codes / scale‖. It needs the atoms as a matrix."""
    return scale * least_norm(view.sample.restrict(scale[:, None] * view.atoms.rows), view.target)


@pytree
class IRLS(Method):
    """Minimise Σ (codes² + smoothing²)^(p/2), with a smoothing that falls as the codes settle."""

    p: Scalar

    needs_float64, chunk = True, 4

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return n_atoms * n_features // 4

    def step(self, view: TaskView, state: State) -> State:
        relative = safe_ratio(state.codes, jnp.abs(state.codes).max())
        codes = weighted_fit(view, (relative**2 + state.smoothing**2) ** (0.5 - self.p / 4))
        change = safe_ratio(row_norms(codes - state.codes), row_norms(codes))
        decay = jnp.where(change < state.smoothing / SETTLED, FAST_DECAY, SLOW_DECAY)
        smoothing = jnp.maximum(decay * state.smoothing, self.tol / 2)
        return State(codes, smoothing, jnp.maximum(change, smoothing) * codes.any())

    def finish(self, view: TaskView, state: State) -> Outcome:
        sizes, norm = jnp.abs(state.codes), row_norms(view.target)
        kept = sizes > 10 * jnp.minimum(state.smoothing, MAX_FINAL_SMOOTHING) * sizes.max()
        slack = jnp.maximum(10 * self.tol, jnp.finfo(sizes.dtype).eps ** 0.5) * norm
        # Each step fits as well as any code can, so a residual shows that no code fits exactly.
        feasible = row_norms(view.residual_of(state.codes)) <= slack
        return Outcome(weighted_fit(view, kept.astype(sizes.dtype)), state.gap, feasible)

    def run(self, atoms: Any, samples: Observed) -> tuple[Outcome, Array]:
        """Each sample has a large matrix of its own, so on a CPU the samples take turns."""

        def one(sample: Observed) -> tuple[Outcome, Array]:
            view = TaskView(atoms, sample, jnp.ones_like(atoms.rows[:, 0]))
            start = State(0 * view.scale, view.scale[0], jnp.sign(row_norms(sample.values)))
            step = functools.partial(self.step, view)
            end, steps = iterate(step, start, self.unfinished, self.max_steps)
            return self.finish(view, end), steps

        return map_rows(one, samples)


@documented
def irls(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    p: Scalar = 0.5,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 500,
) -> Recovery:
    """Code each sample by iteratively reweighted least squares on its observed entries.

    It seeks the least Σ |codes|^p among the codes that fit exactly. That recovers codes with more
    non-zeros than `basis_pursuit` does, but each step costs a matrix inverse. Where no code fits
    exactly, `feasible` is false.

    Parameters
    ----------
    $atoms
    $samples
    p : float, default=0.5
        The exponent of the penalty, with 0 ≤ p < 1.
    tol : float, default=1e-6
        A sample has converged when the relative change of its code in one step, and the smoothing
        of the penalty, are both at most this.
    max_steps : int, default=500
        The most steps for one sample.

    Returns
    -------
    $returns_settled

    References
    ----------
    Chartrand and Yin (2008).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import irls
    >>> codes = irls(atoms, sample).codes
    $recovered
    """
    check_number("p", p, or_zero=True)
    if not is_traced(p) and p >= 1:
        raise ValueError(f"p must be under 1, got {p}; basis_pursuit solves the problem for 1")
    return recover(IRLS(tol, max_steps, p * 1.0), *read(atoms, samples, mask))
