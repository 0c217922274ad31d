"""First-order methods for the Lasso and the group Lasso. Each step is two matrix products."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, namespace
from jisrc.core.compilation import pytree
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.core.proximal import soft_threshold
from jisrc.lasso.views import Atoms
from jisrc.recovery.homotopy import Homotopy
from jisrc.recovery.method import Outcome, Recovery, Task, TaskView, recover
from jisrc.recovery.parameters import DEFAULT_TOL, Count, Inputs, documented
from jisrc.recovery.penalties import Fit, Penalised, Penalty, fit_of, read_penalised

# The constants here are rules of thumb.
# Each accepted step multiplies the estimate of the curvature by this, to try a longer step next.
CURVATURE_DECAY = 0.95
# Each step of AMP multiplies its penalty by this, until that reaches `alpha`.
CONTINUATION = 0.9
# AMP keeps this fraction of its last messages, as it would oscillate on a matrix of finite size.
DAMPING = 0.3
# Onsager's factor is kept under 1, where AMP diverges.
MAX_ONSAGER = 0.95


class State(NamedTuple):
    fit: Fit
    ahead: Fit  # where the next gradient is taken; its misfit is not used
    momentum: Array
    curvature: Array
    gap: Array


@pytree
class FISTA(Penalised):
    """The step's length follows the curvature met on the way, which is far under its bound."""

    accelerated, own_steps = True, 5000

    def start(self, view: TaskView) -> State:
        fit, curvature = fit_of(view, jnp.zeros_like(view.scale)), view.largest_norm() ** 2
        return State(fit, fit, jnp.ones_like(curvature), curvature, self.penalty.gap(view, fit))

    def step(self, view: TaskView, state: State) -> State:
        old, ahead, length = state.fit, state.ahead, safe_ratio(1, state.curvature)
        codes = self.penalty.prox(ahead.codes + length * ahead.correlations, length * view.alpha)
        fit, move = fit_of(view, codes), codes - ahead.codes
        curvature = safe_ratio(move @ (ahead.correlations - fit.correlations), move @ move)
        # O'Donoghue and Candès (2015): restart when the momentum leads uphill.
        before = jnp.where(self.accelerated & (move @ (codes - old.codes) > 0), state.momentum, 1)
        momentum = (1 + jnp.sqrt(1 + 4 * before**2)) / 2
        ahead = Fit(*(a + (before - 1) / momentum * (a - b) for a, b in zip(fit, old, strict=True)))
        gap = self.penalty.gap(view, fit)
        taken = State(fit, ahead, momentum, CURVATURE_DECAY * state.curvature, gap)
        refused = state._replace(curvature=2 * state.curvature)
        return select(curvature <= state.curvature, taken, refused)

    def finish(self, view: TaskView, state: State) -> Outcome:
        return Outcome(view.scale * state.fit.codes, state.gap)


@pytree
class ISTA(FISTA):
    """The same steps with no momentum."""

    accelerated = False


class Messages(NamedTuple):
    fit: Fit
    correlations: Array  # with the residual that carries Onsager's term
    threshold: Array
    alpha: Array
    codes: Array  # the best so far
    gap: Array


@pytree
class AMP(Penalised):
    """The threshold is tied to `alpha`, so that a fixed point is the Lasso's minimiser."""

    own_steps = 1000

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        """One factor on all atoms gives them a mean squared norm of 1, as AMP assumes."""
        task = super().pose(atoms, sample)
        factor = safe_ratio(1, jnp.sqrt(jnp.mean(atoms.norms(sample.mask) ** 2)))
        return Task(sample, factor * task.scale, factor * task.alpha)

    def start(self, view: TaskView) -> Messages:
        fit = fit_of(view, jnp.zeros_like(view.scale))
        alpha = jnp.abs(fit.correlations).max()
        return Messages(fit, fit.correlations, alpha, alpha, fit.codes, self.penalty.gap(view, fit))

    def step(self, view: TaskView, state: Messages) -> Messages:
        codes = soft_threshold(state.fit.codes + state.correlations, state.threshold)
        fit, alpha = fit_of(view, codes), jnp.maximum(CONTINUATION * state.alpha, view.alpha)
        onsager = jnp.minimum(jnp.count_nonzero(codes) / view.sample.mask.sum(), MAX_ONSAGER)
        gap, kept = self.penalty.gap(view, fit), DAMPING + (1 - DAMPING) * onsager
        best = select(gap < state.gap, (codes, gap), (state.codes, state.gap))
        correlations = (1 - DAMPING) * fit.correlations + kept * state.correlations
        threshold = (1 - DAMPING) * alpha + kept * state.threshold
        return Messages(fit, correlations, threshold, alpha, *best)


def _minimise(
    kind: type[FISTA | AMP], inputs: Inputs, penalty: Penalty, tol: Scalar, max_steps: Count | None
) -> Recovery:
    """With no `max_steps`, the homotopy solves what is left after the method's `own_steps`."""
    found = recover(kind(tol, kind.own_steps if max_steps is None else max_steps, penalty), *inputs)
    (dictionary, observed), xp, pending = inputs, namespace(found), ~found.converged
    if max_steps is not None or (xp is np and not pending.any()):
        return found
    # The other samples are made blank, so that they take no step.
    left = observed._replace(values=xp.where(pending[..., None], observed.values, 0))
    exact = recover(Homotopy.of(inputs, penalty, tol, None), dictionary, left)
    better = pending & (exact.gap < found.gap)
    return found._replace(
        codes=xp.where(better[..., None], exact.codes, found.codes),
        gap=xp.where(better, exact.gap, found.gap),
        steps=found.steps + exact.steps,
        converged=found.converged | exact.converged,
    )


@documented
def fista(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Solve the Lasso on each sample's observed entries by accelerated proximal gradient.

    The objective is that of `lasso`. The length of the steps adapts, and the momentum restarts
    whenever it leads uphill.

    Parameters
    ----------
    $atoms
    $samples
    $alpha
    $weights
    $positive
    $gap_tol
    $gradient_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Beck and Teboulle (2009); O'Donoghue and Candès (2015).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import fista
    >>> codes = fista(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, weights, positive)
    return _minimise(FISTA, inputs, penalty, tol, max_steps)


@documented
def ista(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Solve the Lasso on each sample's observed entries by iterative soft thresholding.

    The objective is that of `lasso`. No step raises it, but more steps are needed than by `fista`.

    Parameters
    ----------
    $atoms
    $samples
    $alpha
    $weights
    $positive
    $gap_tol
    $gradient_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Daubechies, Defrise and De Mol (2004).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import ista
    >>> codes = ista(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, weights, positive)
    return _minimise(ISTA, inputs, penalty, tol, max_steps)


@documented
def group_lasso(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    groups: Any = 2,
    alpha: Scalar | None = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count = 20_000,
) -> Recovery:
    """Code each sample by the group Lasso, which uses or drops whole groups of atoms.

    It minimises ½ ‖mask ⊙ (sample − codes @ atoms)‖² + alpha Σ ‖a group's codes‖₂, by the steps of
    `fista`.

    Parameters
    ----------
    $atoms
    $samples
    $groups
    $alpha
    $positive
    $gap_tol
    $steps_20_000

    Returns
    -------
    $returns_certified

    References
    ----------
    Yuan and Lin (2006).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import group_lasso
    >>> codes = group_lasso(atoms, sample, groups=2).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, None, positive)
    penalty = dataclasses.replace(penalty, groups=inputs.read_groups(groups))
    return recover(FISTA(tol, max_steps, penalty), *inputs)


@documented
def amp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Solve the Lasso on each sample's observed entries by approximate message passing.

    The objective is that of `lasso`. The method is meant for atoms whose entries are independent
    with mean zero, and seldom converges on others.

    Parameters
    ----------
    $atoms
    $samples
    $alpha
    $gap_tol
    max_steps : int, default=None
        The most steps for one sample. By default `lars` solves the samples that have not converged
        in 1,000 steps.

    Returns
    -------
    $returns_certified

    References
    ----------
    Donoho, Maleki and Montanari (2009).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import amp
    >>> codes = amp(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, None, False)
    return _minimise(AMP, inputs, penalty, tol, max_steps)
