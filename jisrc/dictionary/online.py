"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010), from incomplete rows."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, check_count, check_number
from jisrc.core.batching import take_padded
from jisrc.core.compilation import compiled, eagerly
from jisrc.core.derivatives import require_concrete
from jisrc.core.linalg import shifted_inverse, sweep_rows
from jisrc.core.observed import Observed, observe_matrix
from jisrc.core.padding import room_for
from jisrc.core.proximal import into_ball, soft_threshold
from jisrc.dictionary.atoms import first_atoms, replace_unused, unit_rows
from jisrc.dictionary.moments import Moments
from jisrc.dictionary.parameters import documented

# The constants here are rules of thumb.
# A batch's weight grows as this power of its number, since early codes used poor atoms.
FORGETTING = 6.0
# A batch is coded by this many steps of ADMM, with this over-relaxation.
ADMM_STEPS, RELAXATION = 20, 1.7
# ADMM's ρ is this multiple of alpha, within these bounds.
RHO_PER_ALPHA, RHO_BOUNDS = 20, (0.01, 5)
# Unused atoms are replaced once in this many steps.
REPLACEMENT_PERIOD = 10
# The moments of a call's rows come from at most this many of them.
MOMENT_ROWS = 10_000

# Rows and their mask. Complete rows have None, and so get a cheaper program.
Batch = tuple[Array, Array | None]


class State(NamedTuple):
    """The atoms, and the sums over past rows of codesᵀ codes and codesᵀ row."""

    atoms: Array
    gram: Array
    cross: Array
    steps: Array | np.float32


def admm_codes(atoms: Array, batch: Batch, alpha: Array, positive: Array) -> Array:
    """The Lasso's codes after a few steps of ADMM, which is near enough for the atoms to learn.

    A hidden entry takes the last step's fit, so that all rows share one inverse.
    """
    (rows, mask), wide = batch, len(atoms) > atoms.shape[1]
    rho = jnp.clip(RHO_PER_ALPHA * alpha, *RHO_BOUNDS)
    inverse = shifted_inverse(atoms.T @ atoms if wide else atoms @ atoms.T, rho)
    ridge_map = inverse @ atoms.T if wide else atoms.T @ inverse
    first = rows @ ridge_map
    # Complete rows on few atoms need only one product a step, with this matrix.
    product = atoms @ ridge_map if mask is None and len(atoms) < 2 * atoms.shape[1] else None

    def shrink(values: Array) -> Array:
        return jnp.maximum(soft_threshold(values, alpha / rho), jnp.where(positive, 0, -jnp.inf))

    def step(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (point, filled), codes = carry, shrink(carry[0])
        reflected = 2 * codes - point
        if product is not None:
            return point + RELAXATION * (codes - point + first - reflected @ product), filled
        residual = filled - reflected @ atoms
        move = residual @ ridge_map
        if mask is not None:
            left = rho * residual @ inverse if wide else residual - move @ atoms
            filled = jnp.where(mask, rows, filled - left)
        return point + RELAXATION * (codes - point + move), filled

    return shrink(lax.fori_loop(1, ADMM_STEPS, step, (RELAXATION * first, rows))[0])


@compiled
def online_step(state: State, batch: Batch, alpha: Array, positive: Array) -> State:
    """Code the rows, add them to the sums with the fit in their holes, and update each atom."""
    (rows, mask), codes = batch, admm_codes(state.atoms, batch, alpha, positive)
    fit, steps = codes @ state.atoms, state.steps + 1
    filled = rows if mask is None else jnp.where(mask, rows, fit)
    decay = (1 - 1 / steps) ** FORGETTING
    gram, cross = decay * state.gram + codes.T @ codes, decay * state.cross + codes.T @ filled

    def project(atom: Array, _: Array) -> Array:
        return into_ball(jnp.where(positive, jnp.maximum(atom, 0), atom))

    def replace(state: State) -> State:
        atoms, new = replace_unused(state.atoms, jnp.diagonal(gram), filled - fit, positive)
        kept = jnp.where(new[:, None] | new, 0, gram)
        # The sums are left as if the old atoms' part had never been in the rows.
        rest = jnp.where(new[:, None], 0, cross - (gram - kept) @ state.atoms)
        return State(atoms, kept, rest, steps)

    state = State(sweep_rows(state.atoms, gram, cross, project), gram, cross, steps)
    return lax.cond(steps % REPLACEMENT_PERIOD == 0, replace, lambda same: same, state)


@dataclasses.dataclass(frozen=True)
class Learner:
    """What `online_learning` has learned so far. Pass it to that function again to go on.

    Attributes
    ----------
    atoms : array of shape (n_atoms, n_features)
        The atoms, as rows of unit norm.
    alpha : float
        The weight of the L1 penalty, in the units of the rows.
    positive : bool
        Whether codes and atoms are kept non-negative.
    fixed : bool
        Whether `alpha` was given. If not, it follows the `moments`.
    moments : Moments or None
        The column means and deviations of all rows so far, or None if all of those were blank.
    unit : float
        The typical norm of a row. Rows are divided by it, so that float32 does not overflow.
    state : State
        The unnormalised `atoms`, the running sums `gram` and `cross`, and the number of `steps`.
    """

    state: State
    unit: float
    alpha: float
    positive: bool
    fixed: bool
    moments: Moments | None

    @property
    def atoms(self) -> np.ndarray:
        """The atoms, as rows of unit norm."""
        return unit_rows(np.asarray(self.state.atoms, float))

    def adapted(self, rows: Observed) -> "Learner":
        """The learner with the `unit` and `alpha` that suit `rows` and all earlier ones.

        Blank rows teach nothing and do not count, so that no first batch fixes the scale for good.
        """
        some = rows.take(slice(None, None, 1 + len(rows.mask) // MOMENT_ROWS))
        seen = Moments.of(some.take(some.values.any(axis=1)))
        if not seen.rows:
            return self
        atoms, gram, cross, steps = self.state
        if self.moments is not None and self.moments.size < 1e-6 * seen.size:
            # Beside these rows the earlier ones are as good as blank.
            gram, cross = 0 * gram, 0 * cross
        elif self.moments is not None:
            seen = self.moments.merged(seen)
        size, features = seen.size, len(seen.means)
        spread, unit = max(seen.typical(seen.deviations), 1e-3 * size), size * features**0.5
        alpha = spread * seen.counts.mean() / seen.rows / (3 if self.positive else 1)
        change = np.float32((self.unit / unit) ** 2 if gram.any() else 1)
        state = State(atoms, change * gram, change * cross, steps)
        alpha = self.alpha if self.fixed else float(alpha)
        return dataclasses.replace(self, state=state, unit=unit, alpha=alpha, moments=seen)

    def learn(self, rows: Observed, batches: Iterable[np.ndarray], size: int) -> "Learner":
        """Take a step on each batch, which lists up to `size` of the `rows` in ascending order."""
        state, alpha = self.state, np.float32(self.alpha / self.unit)
        complete = rows.mask.all()
        with eagerly(np.float32):
            for batch in batches:
                some = rows.values[batch] / self.unit, None if complete else rows.mask[batch]
                some = take_padded(some, np.arange(len(batch)), size, np.float32)
                state = online_step(state, some, alpha, self.positive)
        if not np.isfinite(state.cross).all():
            raise ValueError("the rows are too large beside the first ones that were learned from")
        return dataclasses.replace(self, state=jax.device_get(state))


@documented
def online_learning(
    rows: Any,
    n_atoms: int | Learner,
    mask: Any = None,
    *,
    alpha: float | None = None,
    positive: bool = False,
    steps: int = 1000,
    batch_size: int = 512,
    seed: Any = 0,
) -> Learner:
    """Learn atoms for Lasso codes from batches of incomplete rows.

    It lowers the mean of ½ ‖mask ⊙ (row − codes @ atoms)‖² + alpha ‖codes‖₁ over the codes and over
    atoms of norm at most 1. Atoms that are barely used, or repeat another, are replaced by the
    worst residuals. It works in float32 on concrete arrays.

    Parameters
    ----------
    $rows
    n_atoms : int or Learner
        The number of atoms to learn. Or an earlier result, from which learning goes on with its own
        `alpha` and `positive`.
    $mask
    alpha : float, default=None
        The weight of the penalty. The default is the observed fraction of the entries times the
        columns' typical standard deviation, both over all rows so far. If `positive` it is a third
        of that, as such atoms are more alike.
    positive : bool, default=False
        Whether codes and atoms must not be negative, which is non-negative sparse coding.
    steps : int, default=1000
        The number of batches to learn from. There is no stopping test.
    batch_size : int, default=512
        The most rows in a batch. Each pass over the rows is in a new random order.
    $seed

    Returns
    -------
    Learner
        `atoms` has shape (n_atoms, n_features).

    References
    ----------
    Mairal, Bach, Ponce and Sapiro (2010).

    Examples
    --------
    $problem
    >>> from jisrc.dictionary import online_learning
    >>> atoms = online_learning(rows, 6, steps=100).atoms
    $recovered
    """
    require_concrete("online_learning", rows, n_atoms, mask, alpha, steps, batch_size, seed)
    observed, generator = observe_matrix(rows, mask), np.random.default_rng(seed)
    check_count("steps", steps)
    check_count("batch_size", batch_size)
    learner, (count, features) = n_atoms, observed.mask.shape
    if not isinstance(learner, Learner):
        check_count("n_atoms", learner)
        check_number("alpha", 1.0 if alpha is None else alpha)
        zeros, gram = (np.zeros((learner, size), np.float32) for size in (features, learner))
        state = State(zeros, gram, zeros, np.float32(0))
        learner = Learner(state, 1.0, float(alpha or 1), bool(positive), alpha is not None, None)
    if features != (known := learner.state.atoms.shape[1]):
        raise ValueError(f"rows has {features} features, but the atoms have {known}")
    learner = learner.adapted(observed)
    if not learner.state.gram.any():
        # No row has had a code yet, so the atoms start from these rows.
        atoms = first_atoms(observed, len(learner.state.atoms), generator, learner.positive)
        state = learner.state._replace(atoms=atoms.astype(np.float32), steps=np.float32(0))
        learner = dataclasses.replace(learner, state=state)
    per_pass = -(-count // batch_size)
    passes = (np.array_split(generator.permutation(count), per_pass) for _ in range(steps))
    batches = itertools.islice(itertools.chain.from_iterable(passes), steps)
    return learner.learn(observed, batches, min(batch_size, room_for(count)))
