"""The convex penalties, with the duality gap of ½ ‖residual‖² + alpha · penalty."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_number, check_positive, check_shape, real_array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import safe_ratio, safe_sqrt
from jisrc.core.observed import Observed
from jisrc.core.proximal import group_totals, shrink_norms, soft_threshold
from jisrc.lasso.problem import relative_gap
from jisrc.recovery.derivative import Condition
from jisrc.recovery.method import Atoms, Task

# With no `alpha`, a sample gets this share of the least one that gives it a zero code.
ALPHA_SHARE = 0.01


class Fit(NamedTuple):
    """Codes, the squared norm of their residual, and the atoms' correlations with it."""

    codes: Array
    misfit: Array
    correlations: Array


@pytree
class Penalty:
    """Σ weights · |codes|, or the sum of the groups' norms. The weights become the tasks' scale."""

    alpha: Any = None
    weights: Array = None
    groups: Array = None
    positive: bool = static(False)

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        ones = jnp.ones(len(atoms.rows), atoms.rows.dtype)
        task = Task(sample, ones if self.weights is None else ones / self.weights)
        largest = self.dual_norm(task.correlate(atoms, sample.values))
        return task._replace(alpha=ALPHA_SHARE * largest if self.alpha is None else self.alpha)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        """That of the minimiser, unless the atoms are in groups."""
        if self.groups is not None:
            return None
        return Condition(jax.vmap(self.pose, (None, 0))(atoms, samples).alpha, self.weights)

    def sizes(self, codes: Array) -> Array:
        """The norm of each atom's group."""
        if self.groups is None:
            return jnp.abs(codes)
        return safe_sqrt(group_totals(codes**2, self.groups))

    def value(self, codes: Array) -> Array:
        return safe_ratio(codes**2, self.sizes(codes)).sum()

    def admitted(self, values: Array) -> Array:
        return jnp.maximum(values, 0) if self.positive else values

    def dual_norm(self, correlations: Array) -> Array:
        return self.sizes(self.admitted(correlations)).max()

    def shrink(self, values: Array, threshold: Array) -> Array:
        """The proximal map."""
        values = self.admitted(values)
        if self.groups is None:
            return soft_threshold(values, threshold)
        return shrink_norms(values, self.sizes(values), threshold)

    def gap(self, task: Task, fit: Fit) -> Array:
        """From the residual as the dual point, scaled to be feasible."""
        largest = self.dual_norm(fit.correlations)
        share = jnp.minimum(safe_ratio(task.alpha, largest, 1), 1)
        cost = task.alpha * self.value(fit.codes)
        excess = cost - share * fit.correlations @ fit.codes + (1 - share) ** 2 * fit.misfit / 2
        return gap_above(task, fit.codes, fit.misfit / 2 + cost, excess)


def gap_above(task: Task, codes: Array, objective: Array, excess: Array) -> Array:
    """`excess` as a share of the minimum, which is taken to be a millionth of it at the least."""
    floor = jnp.where(task.sample.values.any(), 1e-6 * objective, jnp.inf)
    gap = relative_gap(codes, objective, jnp.maximum(excess, 0), floor).gap
    return jnp.where((objective == 0) & (excess <= 0), 0, gap)


def read_penalty(
    atoms: int, alpha: Any, weights: Any = None, positive: bool = False, groups: Array = None
) -> Penalty:
    """The user's settings, checked."""
    if alpha is not None:
        check_number("alpha", alpha)
        alpha = real_array("alpha", alpha)
    if weights is not None:
        weights = real_array("weights", weights)
        check_shape("weights", weights, [(atoms,)], f"there are {atoms} atoms")
        check_positive("weights", weights)
    if not isinstance(positive, bool | np.bool_):
        raise ValueError(f"positive must be True or False, got {positive!r}")
    return Penalty(alpha, weights, groups, bool(positive))
