"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010), from incomplete rows."""

import dataclasses
import itertools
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
from jisrc.dictionary.atoms import first_atoms, renew, unit_rows
from jisrc.dictionary.moments import Moments

# A batch's weight grows as this power of its number, since early codes used poor atoms.
FORGETTING = 6.0
ADMM_STEPS, RENEWAL = 20, 10


class State(NamedTuple):
    """The atoms, and the sums over past rows of codesᵀ codes and codesᵀ row."""

    atoms: Array
    gram: Array
    cross: Array
    steps: Array


def rough_codes(atoms: Array, rows: Observed, alpha: Array, positive: Array) -> Array:
    """The Lasso's codes after a few steps of ADMM, which is near enough for the atoms to learn.

    A hidden entry takes the last step's fit, so that all rows share one inverse. Complete rows
    come with no mask.
    """
    rho, wide = jnp.clip(20 * alpha, 0.01, 5), len(atoms) > atoms.shape[1]
    inverse = shifted_inverse(atoms.T @ atoms if wide else atoms @ atoms.T, rho)
    back = inverse @ atoms.T if wide else atoms.T @ inverse
    first, shortcut = rows.values @ back, rows.mask is None and len(atoms) < 2 * atoms.shape[1]
    round_trip = atoms @ back if shortcut else None

    def shrink(values: Array) -> Array:
        return jnp.maximum(soft_threshold(values, alpha / rho), jnp.where(positive, 0, -jnp.inf))

    def step(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (point, filled), codes = carry, shrink(carry[0])
        if shortcut:
            return point + 1.7 * (codes - point + first - (2 * codes - point) @ round_trip), filled
        residual = filled - (2 * codes - point) @ atoms
        move = residual @ back
        if rows.mask is not None:
            filled = rows.fill(
                filled - (rho * residual @ inverse if wide else residual - move @ atoms)
            )
        return point + 1.7 * (codes - point + move), filled

    return shrink(lax.fori_loop(1, ADMM_STEPS, step, (1.7 * first, rows.values))[0])


@compiled
def online_step(state: State, rows: Observed, alpha: Array, positive: Array) -> State:
    """Code `rows`, add them to the sums with the fit in their holes, and update each atom."""
    codes = rough_codes(state.atoms, rows, alpha, positive)
    fit, steps = codes @ state.atoms, state.steps + 1
    filled = rows.values if rows.mask is None else rows.fill(fit)
    memory = (1 - 1 / steps) ** FORGETTING
    gram = memory * state.gram + codes.T @ codes
    cross = memory * state.cross + codes.T @ filled

    def project(atom: Array, _: Array) -> Array:
        return into_ball(jnp.where(positive, jnp.maximum(atom, 0), atom))

    def renewed(state: State) -> State:
        atoms, new = renew(state.atoms, jnp.diagonal(gram), filled - fit, positive)
        kept = jnp.where(new[:, None] | new, 0, gram)
        # The sums are left as if the old atoms' part had never been in the rows.
        rest = jnp.where(new[:, None], 0, cross - (gram - kept) @ state.atoms)
        return State(atoms, kept, rest, steps)

    state = State(sweep_rows(state.atoms, gram, cross, project), gram, cross, steps)
    return lax.cond(steps % RENEWAL == 0, renewed, lambda same: same, state)


@dataclasses.dataclass(frozen=True)
class Learner:
    """What `online_learning` has learned so far. Rows are divided by `unit` inside.

    `unit` follows the `moments` of all rows so far, and so does `alpha` unless it is `fixed`.
    """

    state: State
    unit: float
    alpha: float
    positive: bool
    fixed: bool = True
    moments: Moments | None = None

    @property
    def atoms(self) -> np.ndarray:
        """Rows of unit norm."""
        return unit_rows(np.asarray(self.state.atoms, float))

    def adapted(self, rows: Observed) -> "Learner":
        """With the `unit` and `alpha` that suit `rows` together with the earlier ones.

        Blank rows teach nothing and do not count, so that no first batch fixes the scale for good.
        """
        some = rows.take(slice(None, None, 1 + len(rows.mask) // 10_000))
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

    def learn(self, rows: Observed, batches: Any, size: int) -> "Learner":
        """Take a step on each batch, which lists up to `size` of the `rows` in ascending order."""
        state, alpha = self.state, np.float32(self.alpha / self.unit)
        whole = rows.mask.all()
        with eagerly(np.float32):
            for batch in batches:
                some = rows.take(batch)
                some = Observed(some.values / self.unit, None if whole else some.mask)
                some = take_padded(some, np.arange(len(batch)), size, np.float32)
                state = online_step(state, some, alpha, self.positive)
        if not np.isfinite(state.cross).all():
            raise ValueError("the rows are too large beside the first ones that were learned from")
        return dataclasses.replace(self, state=jax.device_get(state))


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
    """Minimise the mean of ½ ‖mask ⊙ (row − codes @ atoms)‖² + alpha ‖codes‖₁, with unit atoms.

    Args:
        rows: (rows, features). NaN is missing.
        n_atoms: How many; or an earlier result, to go on from it with its settings.
        mask: True where an entry is observed.
        alpha: By default the observed share times the columns' typical deviation, and a
            third of that if `positive`, as such atoms are more alike. Both are taken over all the
            rows so far, those of an earlier result included.
        positive: Whether codes and atoms must not be negative: non-negative sparse coding.
        steps: How many batches to learn from.
        batch_size: The rows in a batch. Each pass over the rows is in a new order.
        seed: For `numpy.random.default_rng`.
    """
    require_concrete("online_learning", rows, n_atoms, mask, alpha, steps, batch_size, seed)
    observed, generator = observe_matrix(rows, mask), np.random.default_rng(seed)
    check_count("steps", steps)
    check_count("batch_size", batch_size)
    learner, (count, features) = n_atoms, observed.mask.shape
    if not isinstance(learner, Learner):
        check_count("n_atoms", learner)
        check_number("alpha", 1.0 if alpha is None else alpha)
        zeros = np.zeros((learner, features), np.float32)
        state = State(zeros, np.zeros((learner, learner), np.float32), zeros, np.float32(0))
        learner = Learner(state, 1.0, float(alpha or 1), bool(positive), alpha is not None)
    if features != learner.state.atoms.shape[1]:
        raise ValueError(
            f"rows has {features} features, but the atoms have {learner.atoms.shape[1]}"
        )
    learner = learner.adapted(observed)
    if not learner.state.gram.any():
        # No row has had a code yet, so the atoms start from these rows.
        atoms = first_atoms(observed, len(learner.state.atoms), generator, learner.positive)
        state = learner.state._replace(atoms=atoms.astype(np.float32), steps=np.float32(0))
        learner = dataclasses.replace(learner, state=state)

    def batches() -> Any:
        while True:
            yield from np.array_split(generator.permutation(count), -(-count // batch_size))

    return learner.learn(
        observed, itertools.islice(batches(), steps), min(batch_size, room_for(count))
    )
