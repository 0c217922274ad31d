"""What the pursuits share: a limit on the atoms, choosing that many, and least squares on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, Scalar, check_count, check_number, is_traced
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import safe_ratio, shifted_inverse
from jisrc.core.loops import iterate, repeat
from jisrc.core.observed import Observed
from jisrc.lasso.views import Atoms
from jisrc.recovery.method import BLOCK, Condition, Method, Recovery, TaskView, recover
from jisrc.recovery.parameters import Count, Inputs

# By default a pursuit takes one atom for this many features, as scikit-learn's OMP does.
FEATURES_PER_ATOM = 10
# It also takes at most one for this many observed entries. With fewer it fits their noise, and
# predicts the hidden entries worse than zero does. This is a rule of thumb.
ENTRIES_PER_ATOM = 8


class Support(NamedTuple):
    """A fixed number of places, each with an atom's index and a flag for whether it is in use."""

    atoms: Array
    used: Array

    def scatter(self, values: Array, like: Array) -> Array:
        """One value for each place becomes one for each atom."""
        return jnp.zeros_like(like).at[self.atoms].add(jnp.where(self.used, values, 0))

    def keep(self, values: Array) -> Array:
        """`values` with zeros for the other atoms."""
        return self.scatter(values[self.atoms], values)


@pytree
class Pursuit(Method):
    """A method that takes up to `sparsity` atoms, and at most one for `entries` observed entries.

    A `sparsity` of None leaves the end to `noise`, the bound on the residual's norm. `capacity` is
    a static bound on the sparsity, which sets the arrays' shapes.
    """

    sparsity: Count | None
    entries: Count
    noise: Scalar
    capacity: int = static(0)

    # Whether the codes are a least-squares fit on their support, and so have its derivative.
    differentiable = False

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return Condition(jnp.zeros_like(samples.values[:, 0])) if self.differentiable else None

    def budget(self, view: TaskView) -> Array:
        """The most atoms for this sample."""
        most = len(view.scale) if self.sparsity is None else self.sparsity
        return jnp.minimum(most, -(-view.sample.mask.sum() // self.entries))

    def prune(self, view: TaskView, values: Array) -> Support:
        """The largest `values`, as many as the budget allows."""
        return largest(values, self.capacity, self.budget(view))


def pursue(
    kind: type[Pursuit],
    inputs: Inputs,
    count: Count | None,
    tol: Scalar,
    max_steps: Count | None,
    noise: Scalar | None = None,
    **fields: Any,
) -> Recovery:
    """Check the user's `n_nonzero_coefs`, which is `count`, and `noise`, and run the pursuit."""
    shape, entries = inputs.dictionary.atoms.shape, 1
    if count is None and noise is None:
        count, entries = default_sparsity(shape[1]), ENTRIES_PER_ATOM
    capacity, noise = min(shape), 0.0 if noise is None else noise
    check_number("noise", noise, or_zero=True)
    if count is not None:
        check_count("n_nonzero_coefs", count)
        if np.ndim(count):
            raise ValueError(f"n_nonzero_coefs must be one number, got the shape {np.shape(count)}")
        if not is_traced(count):
            count = capacity = min(int(count), capacity)
    max_steps = 2**30 if max_steps is None else max_steps
    return recover(kind(tol, max_steps, count, entries, noise * 1.0, capacity, **fields), *inputs)


def default_sparsity(n_features: int) -> int:
    """How many atoms a pursuit takes by default for a complete sample."""
    return max(n_features // FEATURES_PER_ATOM, 1)


def largest(values: Array, capacity: int, count: Count) -> Support:
    """The `count` entries of largest magnitude, without any zero, in `capacity` places."""
    sizes = jnp.abs(values)
    # XLA has a fast kernel for float32 alone.
    top, index = lax.top_k(safe_ratio(sizes, sizes.max()).astype(jnp.float32), capacity)
    return Support(index, (jnp.arange(capacity) < count) & (top > 0))


def least_squares(view: TaskView, support: Support, ridge: Array | None = None) -> Array:
    """The codes on `support` that fit best, or the smallest such if its atoms are dependent.

    `ridge` has a penalty on the square of each atom's code. A tiny shift keeps the inverse finite,
    and three steps of iterative refinement undo it.
    """
    rows = view.take(support.atoms) * support.used[:, None]
    eps = jnp.finfo(rows.dtype).eps
    penalties = 0 * rows[:, 0] if ridge is None else ridge[support.atoms]
    inverse = shifted_inverse(rows @ rows.T + jnp.diag(penalties), len(rows) * eps**0.85)

    def refine(codes: Array, _: Array) -> Array:
        return codes + inverse @ (rows @ (view.target - codes @ rows) - penalties * codes)

    return support.scatter(repeat(refine, 0 * rows[:, 0], jnp.zeros(3)), view.scale)


def refit_if_due(refit: Callable, state: Any, after: int, asked: Array | bool = False) -> Any:
    """Apply `refit` if `asked`, and once in each block of steps when `state.steps >= after`.

    Cheap steps converge slowly on atoms that are much alike. A linear solve on the support goes
    at once to where they lead.
    """
    due = asked | ((state.steps >= after) & (state.steps % BLOCK == 0))
    # Unlike a `cond`, a loop of at most one pass costs nothing under `vmap` if no lane is due.
    return iterate(refit, state, lambda _: due, 1)[0]


def drop_negligible(codes: Array) -> Array:
    """Set to zero the codes that are only rounding beside the largest."""
    sizes = jnp.abs(codes)
    return jnp.where(sizes > jnp.finfo(codes.dtype).eps ** 0.8 * sizes.max(), codes, 0)
