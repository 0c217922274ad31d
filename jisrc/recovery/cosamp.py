"""CoSaMP and its relatives, which propose atoms, fit by least squares, and keep the best few."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.loops import select
from jisrc.recovery.method import Outcome, Recovery, TaskView
from jisrc.recovery.parameters import DEFAULT_TOL, Count, documented, read
from jisrc.recovery.supports import Pursuit, drop_negligible, largest, least_squares, pursue

# A run ends after this many steps in a row with no better fit. CoSaMP and HTP need not descend, and
# often reach a better support after a worse one. This is a rule of thumb.
PATIENCE = 5


class State(NamedTuple):
    codes: Array
    residual: Array
    best: Array
    lowest: Array  # the norm of the residual of `best`
    stalls: Array
    gap: Array


@pytree
class SubspacePursuit(Pursuit):
    """A subclass has another `update`. The answer is the best fit on any support that was met."""

    # `fits` says whether `update` gives the least-squares fit on its support.
    differentiable = fits = True

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return max(n_atoms, 3 * self.capacity * max(n_features, 3 * self.capacity))

    def start(self, view: TaskView) -> State:
        zeros, norm = jnp.zeros_like(view.scale), row_norms(view.target)
        return State(zeros, view.target, zeros, norm, jnp.int32(0), jnp.sign(norm))

    def update(self, view: TaskView, codes: Array, correlations: Array) -> Array:
        """The next codes, from the last ones and the atoms' correlations with their residual."""
        return least_squares(view, self.prune(view, self.merge(view, codes, correlations, 1)))

    def merge(self, view: TaskView, codes: Array, correlations: Array, times: int) -> Array:
        """Least squares on the support and `times` the budget of the most correlated atoms."""
        sizes = jnp.abs(correlations)
        scores = jnp.where(codes != 0, 2, safe_ratio(sizes, sizes.max()))
        count = jnp.count_nonzero(codes) + times * self.budget(view)
        capacity = min((1 + times) * self.capacity, len(codes))
        return least_squares(view, largest(scores, capacity, count))

    def step(self, view: TaskView, state: State) -> State:
        codes = self.update(view, state.codes, view.rmatvec(state.residual))
        residual = view.residual_of(codes)
        fit = codes if self.fits else least_squares(view, self.prune(view, codes))
        norm = row_norms(residual if self.fits else view.residual_of(fit))
        gained = norm < state.lowest * (1 - self.tol)
        stalls = jnp.where(gained, 0, state.stalls + 1)
        change = jnp.minimum(row_norms(residual - state.residual), norm) / row_norms(view.target)
        best = select(gained, (fit, norm), (state.best, state.lowest))
        return State(codes, residual, *best, stalls, jnp.where(stalls < PATIENCE, change, 0))

    def finish(self, view: TaskView, state: State) -> Outcome:
        return Outcome(view.scale * drop_negligible(state.best), state.gap)


@pytree
class CoSaMP(SubspacePursuit):
    """Its pruned codes are not refitted, and may be further from the sample than zero is."""

    fits = False

    def update(self, view: TaskView, codes: Array, correlations: Array) -> Array:
        merged = self.merge(view, codes, correlations, 2)
        return self.prune(view, merged).keep(merged)


@pytree
class HTP(SubspacePursuit):
    """Hard thresholding pursuit, in which a gradient step proposes the support."""

    def update(self, view: TaskView, codes: Array, correlations: Array) -> Array:
        return least_squares(view, self.prune(view, codes + correlations))


@documented
def cosamp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 100,
) -> Recovery:
    """Code each sample by compressive sampling matching pursuit on its observed entries.

    Each step adds 2 `n_nonzero_coefs` atoms to the support, fits by least squares, and prunes. So
    it needs about three observed entries for each non-zero. The codes are the least-squares fit on
    the best support that was met. A sample also ends, with a `gap` of 0, after five steps in a row
    with no better fit.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $change_tol
    $steps_100

    Returns
    -------
    $returns_settled

    References
    ----------
    Needell and Tropp (2009).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import cosamp
    >>> codes = cosamp(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(CoSaMP, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


@documented
def subspace_pursuit(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 100,
) -> Recovery:
    """Code each sample by subspace pursuit on its observed entries.

    Each step adds `n_nonzero_coefs` atoms to the support, fits by least squares, prunes, and fits
    again. A sample also ends, with a `gap` of 0, after five steps in a row with no better fit.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $change_tol
    $steps_100

    Returns
    -------
    $returns_settled

    References
    ----------
    Dai and Milenkovic (2009).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import subspace_pursuit
    >>> codes = subspace_pursuit(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(SubspacePursuit, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


@documented
def htp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 100,
) -> Recovery:
    """Code each sample by hard thresholding pursuit on its observed entries.

    Each step takes the support that a step of `iht` gives, and fits the sample on it by least
    squares. A sample also ends, with a `gap` of 0, after five steps in a row with no better fit.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $change_tol
    $steps_100

    Returns
    -------
    $returns_settled

    References
    ----------
    Foucart (2011).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import htp
    >>> codes = htp(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(HTP, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps)
