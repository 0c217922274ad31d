"""Iterative thresholding: a gradient step, after which only the largest codes are kept."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree
from jisrc.core.linalg import row_norms, safe_ratio
from jisrc.core.loops import select
from jisrc.core.proximal import half_threshold
from jisrc.recovery.method import Outcome, Recovery, TaskView
from jisrc.recovery.parameters import DEFAULT_TOL, Count, documented, read
from jisrc.recovery.supports import Pursuit, least_squares, pursue, refit_if_due

# A gradient step is stable while its length times the curvature is under 2. A step of `niht` that
# changes the support descends while that product is under 1. Both limits here leave a margin.
STABLE_STEP, DESCENDING_STEP = 1.9, 0.99
# Swapping atoms back and forth ends only with shorter steps, so each swap that gains nothing
# multiplies their length by this rule of thumb.
STEP_DECAY = 0.95
# `biht` has settled when this many steps in a row find no fewer wrong signs: a rule of thumb.
PATIENCE = 500


class State(NamedTuple):
    codes: Array
    residual: Array
    damping: Array  # the factor on the next step's length
    gap: Array
    steps: Array
    stalled: Array  # whether the last step was shorter than `tol`


@pytree
class Thresholding(Pursuit):
    """Steps of length 1, which suits atoms of unit norm, halved whenever one overshoots."""

    # After this many steps a sample is refitted now and then: a rule of thumb.
    refit_after = 10_000
    # Whether a step stays damped after one that did not overshoot.
    keeps_damping = True

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return max(n_atoms, n_features, self.capacity * n_features // 8)

    def start(self, view: TaskView) -> Any:
        norm, zeros = row_norms(view.target), jnp.zeros_like(view.scale)
        progress = jnp.sign(norm), jnp.int32(0), jnp.bool_(False)
        return State(zeros, view.target, jnp.ones_like(norm), *progress)

    def threshold(self, view: TaskView, values: Array) -> Array:
        return self.prune(view, values).keep(values)

    def length(self, view: TaskView, codes: Array, correlations: Array) -> Scalar:
        """The length of the next step, before it is damped."""
        return 1.0

    def overshot(self, length: Array, move: Array, change: Array, same: Array) -> Array:
        """Whether the curvature was too great along the codes' `move`.

        `change` is the fit's move, and `same` says whether the support stayed.
        """
        return length * (change @ change) > STABLE_STEP * (move @ move)

    def refit(self, view: TaskView, state: State) -> State:
        """Go where the steps would lead if the support and the shrinkage stayed as they are."""
        values = state.codes + state.damping * view.rmatvec(state.residual)
        kept = jnp.abs(self.threshold(view, values))
        ridge = safe_ratio(jnp.abs(values) - kept, state.damping * kept)
        codes = least_squares(view, self.prune(view, state.codes), ridge)
        return state._replace(codes=codes, residual=view.residual_of(codes))

    def step(self, view: TaskView, state: Any) -> Any:
        refit = functools.partial(self.refit, view)
        state = refit_if_due(refit, state, self.refit_after, state.stalled)
        state, correlations = state._replace(steps=state.steps + 1), view.rmatvec(state.residual)
        length = state.damping * self.length(view, state.codes, correlations)
        codes = self.threshold(view, state.codes + length * correlations)
        move, same = codes - state.codes, ((codes != 0) == (state.codes != 0)).all()
        change = view.matvec(move)
        residual, relative = state.residual - change, row_norms(change) / row_norms(view.target)
        # A short step may only be a slow one, so it ends the run only if it follows a refit.
        stalled = (relative <= self.tol) & ~state.stalled
        gap = jnp.where(stalled, state.gap, relative)
        worse = ~same & (row_norms(residual) >= row_norms(state.residual))
        damping = jnp.where(worse, STEP_DECAY, 1) * (state.damping if self.keeps_damping else 1)
        taken = State(codes, residual, damping, gap, state.steps, stalled)
        refused = state._replace(damping=state.damping / 2)
        return select(self.overshot(length, move, change, same), refused, taken)


@pytree
class Normalised(Thresholding):
    """Takes the step that is best while the support stays, and a safe one when it changes."""

    refit_after, keeps_damping = 1000, False

    def length(self, view: TaskView, codes: Array, correlations: Array) -> Array:
        first = self.threshold(view, correlations)
        direction = jnp.where(codes.any(), correlations * (codes != 0), first)
        change = view.matvec(direction)
        return safe_ratio(direction @ direction, change @ change, 1)

    def overshot(self, length: Array, move: Array, change: Array, same: Array) -> Array:
        return ~same & (length * (change @ change) > DESCENDING_STEP * (move @ move))


@pytree
class Half(Thresholding):
    """The proximal map of the L½ penalty, with the weight at which just enough codes are left."""

    def threshold(self, view: TaskView, values: Array) -> Array:
        kept = super().threshold(view, values)
        return half_threshold(kept, jnp.abs(values - kept).max())


class BinaryState(NamedTuple):
    current: Array
    codes: Array  # those with the fewest wrong signs so far
    gap: Array  # the fraction of their signs that is wrong, or 2 before there are any
    stalls: Array


@pytree
class Binary(Thresholding):
    """The residual is the difference between the sample's signs and those of the fit."""

    patience: Count = PATIENCE

    criterion = "sign errors"

    def start(self, view: TaskView) -> BinaryState:
        zeros = jnp.zeros_like(view.scale)
        gap = jnp.where(view.target.any(), 2, 0 * zeros[0])
        return BinaryState(zeros, zeros, gap, jnp.int32(0))

    def step(self, view: TaskView, state: BinaryState) -> BinaryState:
        (current, codes, gap, stalls), signs = state, jnp.sign(view.target)
        residual = jnp.abs(signs) * (signs - jnp.sign(view.matvec(current)))
        wrong = jnp.mean(residual != 0, where=signs != 0, dtype=residual.dtype)
        wrong = jnp.where(current.any(), wrong, 2)
        codes, gap = select(better := wrong < gap, (current, wrong), (codes, gap))
        stalls = jnp.where(better, 0, stalls + 1)
        current = self.threshold(view, current + view.rmatvec(residual))
        return BinaryState(current, codes, jnp.where(stalls < self.patience, gap, 0), stalls)

    def finish(self, view: TaskView, state: BinaryState) -> Outcome:
        codes = view.scale * state.codes
        return Outcome(safe_ratio(codes, row_norms(codes)), state.gap)


@documented
def iht(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 20_000,
) -> Recovery:
    """Code each sample by iterative hard thresholding on its observed entries.

    It lowers ‖residual‖ among the codes with `n_nonzero_coefs` non-zeros, by gradient steps that
    keep only the largest codes. When the steps become slow, the support is refitted directly.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $change_tol
    $steps_20_000

    Returns
    -------
    $returns_settled

    References
    ----------
    Blumensath and Davies (2009).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import iht
    >>> codes = iht(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(Thresholding, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


@documented
def niht(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 20_000,
) -> Recovery:
    """Code each sample by normalised iterative hard thresholding on its observed entries.

    This is `iht` with a length of step that adapts to the support, so the residual never grows.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $change_tol
    $steps_20_000

    Returns
    -------
    $returns_settled

    References
    ----------
    Blumensath and Davies (2010).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import niht
    >>> codes = niht(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(Normalised, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


@documented
def half_thresholding(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 20_000,
) -> Recovery:
    """Code each sample by iterative half thresholding on its observed entries.

    These are proximal gradient steps for the penalty Σ √|codes|. Each step takes the weight of the
    penalty that leaves `n_nonzero_coefs` non-zeros.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $change_tol
    $steps_20_000

    Returns
    -------
    $returns_settled

    References
    ----------
    Xu, Chang, Xu and Zhang (2012).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import half_thresholding
    >>> codes = half_thresholding(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(Half, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps)


@documented
def biht(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    tol: Scalar | None = None,
    max_steps: Count = 10_000,
) -> Recovery:
    """Code each sample from the signs of its observed entries, by binary hard thresholding.

    Signs carry no size, so the codes have unit norm. An entry that is 0 counts as missing.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    tol : float, default=None
        The fraction of the signs that a code may get wrong. Real signs seldom all fit, so by
        default a sample also converges, with a `gap` of 0, when 500 steps in a row have found no
        better code.
    max_steps : int, default=10_000
        The most steps for one sample.

    Returns
    -------
    Recovery
        `codes` has shape (n_samples, n_atoms). The criterion is "sign errors", so `gap` is the
        fraction of a sample's signs that its code gets wrong.

    References
    ----------
    Jacques, Laska, Boufounos and Baraniuk (2013).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import biht
    >>> codes = biht(atoms, np.sign(sample), n_nonzero_coefs=4).codes
    >>> bool(codes[[4, 5, 10, 11]] @ [2, -1, 1, 3] / np.sqrt(15) > 0.9)  # the cosine with the truth
    True
    """
    inputs = read(atoms, samples, mask)
    tol, patience = (0.0, PATIENCE) if tol is None else (tol, 2**30)
    return pursue(Binary, inputs, n_nonzero_coefs, tol, max_steps, patience=patience)
