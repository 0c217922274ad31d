"""The convex penalties, with the duality gap of ½ ‖residual‖² + alpha · penalty."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_number, check_positive, check_shape, real_array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import safe_ratio, safe_sqrt
from jisrc.core.observed import Observed
from jisrc.core.proximal import group_totals, shrink_norms, soft_threshold
from jisrc.lasso.problem import relative_gap
from jisrc.lasso.views import Atoms
from jisrc.recovery.method import Condition, Method, Task, TaskView
from jisrc.recovery.parameters import Inputs, read

# With no `alpha`, a sample gets this fraction of the smallest one that gives it a zero code: a rule
# of thumb.
ALPHA_FRACTION = 0.01
# A gap is relative to the minimum, which is taken to be at least this fraction of the objective.
LOWEST_MINIMUM = 1e-6


class Fit(NamedTuple):
    """Codes, the squared norm of their residual, and the atoms' correlations with it."""

    codes: Array
    misfit: Array
    correlations: Array


def fit_of(view: TaskView, codes: Array) -> Fit:
    residual = view.residual_of(codes)
    return Fit(codes, residual @ residual, view.rmatvec(residual))


@pytree
class Penalty:
    """Σ weights · |codes|, or the sum of the groups' norms.

    `Penalised.pose` divides each atom by its weight, so the methods here see no weights.
    """

    alpha: Scalar | None = None
    weights: Array | None = None
    groups: Array | None = None
    positive: bool = static(False)

    def group_norms(self, codes: Array) -> Array:
        """For each atom, the norm of its group's codes."""
        if self.groups is None:
            return jnp.abs(codes)
        return safe_sqrt(group_totals(codes**2, self.groups))

    def value(self, codes: Array) -> Array:
        return safe_ratio(codes**2, self.group_norms(codes)).sum()

    def project(self, values: Array) -> Array:
        """The nearest codes that are allowed."""
        return jnp.maximum(values, 0) if self.positive else values

    def dual_norm(self, correlations: Array) -> Array:
        return self.group_norms(self.project(correlations)).max()

    def prox(self, values: Array, threshold: Array) -> Array:
        """The proximal map of `threshold` times the penalty."""
        values = self.project(values)
        if self.groups is None:
            return soft_threshold(values, threshold)
        return shrink_norms(values, self.group_norms(values), threshold)

    def gap(self, view: TaskView, fit: Fit) -> Array:
        """The relative duality gap. The dual point is the residual, scaled to be feasible."""
        scale = jnp.minimum(safe_ratio(view.alpha, self.dual_norm(fit.correlations), 1), 1)
        cost = view.alpha * self.value(fit.codes)
        excess = cost - scale * fit.correlations @ fit.codes + (1 - scale) ** 2 * fit.misfit / 2
        return gap_above(view, fit.codes, fit.misfit / 2 + cost, excess)


@pytree
class Penalised(Method):
    """A method for a convex problem with a `penalty`, whose answer has a duality gap."""

    penalty: Penalty

    criterion, needs_float64 = "duality gap", True

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        alpha, weights = self.penalty.alpha, self.penalty.weights
        ones = jnp.ones(atoms.n_atoms, sample.values.dtype)
        scale = ones if weights is None else ones / weights
        largest = self.penalty.dual_norm(scale * atoms.rmatvec(sample.values))
        return Task(sample, scale, ALPHA_FRACTION * largest if alpha is None else alpha)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        """The Lasso's condition, for the atoms as they were given. The group Lasso has none."""
        if self.penalty.groups is not None:
            return None
        tasks = jax.vmap(Penalised.pose, (None, None, 0))(self, atoms, samples)
        return Condition(tasks.alpha, self.penalty.weights)


def gap_above(view: TaskView, codes: Array, objective: Array, excess: Array) -> Array:
    """The relative gap of `codes`, whose `objective` is at most `excess` above the minimum."""
    floor = jnp.where(view.target.any(), LOWEST_MINIMUM * objective, jnp.inf)
    gap = relative_gap(codes, objective, jnp.maximum(excess, 0), floor).gap
    return jnp.where((objective == 0) & (excess <= 0), 0, gap)


def read_penalised(
    atoms: Any, samples: Any, mask: Any, alpha: Scalar | None, weights: Any, positive: bool
) -> tuple[Inputs, Penalty]:
    """The arguments that the convex methods share, checked."""
    inputs = read(atoms, samples, mask)
    if alpha is not None:
        check_number("alpha", alpha)
        alpha = real_array("alpha", alpha)
    if weights is not None:
        weights, n_atoms = real_array("weights", weights), len(inputs.dictionary.atoms)
        check_shape("weights", weights, [(n_atoms,)], f"there are {n_atoms} atoms")
        check_positive("weights", weights)
    if not isinstance(positive, bool | np.bool_):
        raise ValueError(f"positive must be True or False, got {positive!r}")
    return inputs, Penalty(alpha, weights, None, bool(positive))
