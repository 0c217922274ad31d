"""Follow the Lasso's minimiser as its penalty falls (Osborne et al., 2000; Efron et al., 2004).

Between two changes of its support the minimiser moves on a line, on which

    ‖residual‖² = ‖rest‖² + level² · pace.

So the level at which the residual meets a bound, or the square-root Lasso's condition, has a
closed form, and those problems differ from the Lasso only in where they stop.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.hardware import hardware
from jisrc.core.linalg import row_norms, safe_ratio, safe_sqrt
from jisrc.core.loops import count_up, repeat
from jisrc.core.observed import Observed
from jisrc.recovery.derivative import Condition
from jisrc.recovery.factorisation import Factors
from jisrc.recovery.method import Atoms, Method, Outcome, Task, slot_counts
from jisrc.recovery.penalties import Fit, Penalty, gap_above


class Knot(NamedTuple):
    codes: Array
    level: Array
    members: Array  # the atom in each slot; one past the last in an empty slot
    signs: Array  # of each slot's code
    factors: Factors  # of the slots' atoms
    barred: Array  # the atoms that the support spans
    going: Array
    crowded: Array


@pytree
class Homotopy(Method):
    """Minimise ½ ‖residual‖² + alpha · penalty + ½ ridge ‖codes‖².

    `rounding` is the relative spacing of the floats that the user's data came in.
    """

    penalty: Penalty
    tol: Any
    max_steps: Any
    rounding: Any
    ridge: Any = None
    slots: int = static(0)

    needs_float64 = True

    def ladder(self, atoms: int, features: int) -> Iterator[Self]:
        most = min(atoms, features) if self.ridge is None else atoms
        return (dataclasses.replace(self, slots=slots) for slots in slot_counts(48, most))

    def numbers(self, atoms: int, features: int) -> int:
        return max(atoms, self.slots * (features + self.slots) // 2)

    def lanes(self, atoms: int) -> int:
        """Large factors stay in the cache only if the samples take turns."""
        return 1 if hardware().sequential and 16 * self.slots > atoms else super().lanes(atoms)

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        return self.penalty.pose(atoms, sample)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return self.penalty.condition(atoms, samples) if self.ridge is None else None

    def last_level(self, task: Task, rest: Array, pace: Array) -> Array:
        """Where to stop, if the support stays as it is."""
        return task.alpha

    def certify(self, atoms: Atoms, task: Task, codes: Array, turn: Array) -> Outcome:
        """`turn` is the residual's derivative in the level."""
        residual = task.residual(atoms, codes)
        shrinkage = 0 * codes if self.ridge is None else self.ridge * task.scale**2 * codes
        misfit = residual @ residual + codes @ shrinkage
        fit = Fit(codes, misfit, task.correlate(atoms, residual) - shrinkage)
        return Outcome(codes, self.penalty.gap(task, fit))

    def extended(self, vectors: Array, own: Array) -> Array:
        """A ridge is one more feature for each slot, where only that slot's atom has an entry."""
        if self.ridge is None:
            return vectors
        return jnp.concatenate([vectors, jnp.sqrt(self.ridge) * own], axis=-1)

    def start(self, atoms: Atoms, task: Task) -> Knot:
        level = self.penalty.dual_norm(task.correlate(atoms, task.sample.values))
        codes, zeros = jnp.zeros_like(task.scale), jnp.zeros(self.slots, level.dtype)
        members = jnp.full(self.slots, len(codes), jnp.int32)
        basis = jnp.outer(zeros, self.extended(task.sample.values, zeros))
        factors = Factors(basis, jnp.outer(zeros, zeros))
        flags = codes > 0, level > 0, jnp.bool_(False)
        return Knot(codes, level, members, zeros, factors, *flags)

    def unfinished(self, state: Knot) -> Array:
        return state.going

    def step(self, atoms: Atoms, task: Task, knot: Knot) -> Knot:
        """Go down to the next level at which an atom joins or leaves.

        On the way the codes are ends − level · move, the residual is rest + level · turn, and its
        correlations are offsets + level · slopes.
        """
        (basis, mixing), level, features = knot.factors, knot.level, len(task.sample.values)
        eps, size = jnp.finfo(level.dtype).eps, row_norms(task.sample.values)
        inner = mixing @ knot.signs
        gains, left = knot.factors.split(self.extended(task.sample.values, 0 * inner))
        turn, rest, pace = inner @ basis, row_norms(left), inner @ inner
        signs, ends, move = (
            spread(knot, part) for part in (knot.signs, gains @ mixing, inner @ mixing)
        )
        offsets, slopes = (task.correlate(atoms, part[:features]) for part in (left, turn))
        negligible = jnp.clip(1e-4 * level * jnp.sqrt(pace), eps**0.75 * size, self.dust * size)
        exact = (rest <= negligible) & (self.ridge is None)

        side = jnp.ones_like(offsets) if self.penalty.positive else jnp.sign(offsets)
        closing = 1 - side * slopes
        joins = jnp.where((closing > eps**0.7) & ~knot.barred, side * offsets / closing, 0)
        # At the path's end everything meets, and only rounding would decide what comes first.
        joins = jnp.where(exact | (joins < level * eps**0.7), 0, joins)
        crossing = signs * ends < -self.dust * jnp.abs(ends).max()
        drops = crossing * safe_ratio(-signs * ends, -signs * move, level)
        events = jnp.where(signs == 0, joins, drops)
        atom = jnp.argmax(events)
        last = jnp.minimum(self.last_level(task, jnp.where(exact, 0, rest), pace), level)
        level = jnp.clip(events[atom], last, level)
        moved = knot._replace(codes=ends - level * move, level=level, going=level > last)
        return self.pivot(atoms, task, moved, atom, side[atom])

    @property
    def dust(self) -> Array:
        """The relative size under which a residual or a code is rounding."""
        eps = jnp.finfo(self.rounding.dtype).eps
        return jnp.maximum(4 * self.rounding, eps**0.75)

    def pivot(self, atoms: Atoms, task: Task, knot: Knot, atom: Array, sign: Array) -> Knot:
        """Let `atom` leave the support if it is inside, and else join it with that `sign`."""
        count, eps = len(knot.codes), jnp.finfo(knot.codes.dtype).eps
        own, inside = jnp.arange(count) == atom, (knot.members == atom).any()
        slot = jnp.argmax(knot.members == jnp.where(inside, atom, count))
        place = (jnp.arange(self.slots) == slot).astype(knot.codes.dtype)
        leaves, full = knot.going & inside, knot.members[slot] < count
        factors = jax.lax.cond(leaves, Factors.without, lambda same, _: same, knot.factors, slot)
        row = self.extended(task.take(atoms, atom), ~full * task.scale[atom] * place)
        coordinates, left = factors.split(row)
        apart = row_norms(left)
        independent = (apart > eps**0.75 * row_norms(row)) | (full & (self.ridge is not None))
        wanted = knot.going & ~inside & independent
        joins, crowded = wanted & ~full, wanted & full
        changed = (joins | leaves) & (place > 0)
        return knot._replace(
            codes=jnp.where(own & leaves, 0, knot.codes),
            members=jnp.where(changed, jnp.where(joins, atom, count), knot.members).astype("i4"),
            signs=jnp.where(changed, joins * sign, knot.signs),
            factors=factors.joined(slot, coordinates, left, joins),
            barred=~leaves & (knot.barred | (own & ~wanted)),
            going=knot.going & ~crowded,
            crowded=crowded,
        )

    def finish(self, atoms: Atoms, task: Task, knot: Knot) -> Outcome:
        """Refine the codes against the atoms themselves, as the updates have left some rounding."""
        (basis, mixing), used = knot.factors, jnp.abs(knot.signs)
        own = jnp.diag(task.scale[knot.members])
        rows = used[:, None] * self.extended(task.take(atoms, knot.members), own)
        sample = self.extended(task.sample.values, 0 * used)

        def refine(pair: tuple[Array, Array], _: None) -> tuple[Array, Array]:
            codes, turn = pair
            turn += mixing @ (knot.signs - rows @ turn) @ basis
            return codes + basis @ (sample - codes @ rows - knot.level * turn) @ mixing, turn

        codes, turn = repeat(refine, (0 * used, 0 * sample), jnp.zeros(4))
        codes = jnp.where(knot.signs * codes > self.dust * jnp.abs(codes).max(), codes, 0)
        outcome = self.certify(atoms, task, spread(knot, codes), turn)
        return outcome._replace(codes=task.scale * outcome.codes, crowded=knot.crowded)

    def bound_by(self, atoms: Atoms, task: Task, codes: Array, turn: Array) -> tuple[Array, ...]:
        """For the residual and for `turn` as dual points: θ · sample, ‖θ‖ and the dual norm."""
        points = jnp.stack([task.residual(atoms, codes), turn])
        norms = [self.penalty.dual_norm(task.correlate(atoms, point)) for point in points]
        return points @ task.sample.values, row_norms(points), jnp.stack(norms)


def spread(knot: Knot, values: Array) -> Array:
    """One value for each slot becomes one for each atom."""
    return jnp.zeros_like(knot.codes).at[knot.members].set(values, mode="drop")


@pytree
class Bounded(Homotopy):
    """Minimise the penalty where ‖residual‖ ≤ noise."""

    noise: Any = 0.0

    @property
    def dust(self) -> Array:
        return jnp.maximum(super().dust, self.tol / 100)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return None

    def last_level(self, task: Task, rest: Array, pace: Array) -> Array:
        room = safe_ratio(self.noise**2 - rest**2, pace, jnp.inf)
        return jnp.where(self.noise > rest, safe_sqrt(room), 0)

    def certify(self, atoms: Atoms, task: Task, codes: Array, turn: Array) -> Outcome:
        gains, lengths, norms = self.bound_by(atoms, task, codes, turn)
        allowed = self.noise + jnp.maximum(self.tol, self.dust) * row_norms(task.sample.values)
        fits, objective = lengths[0] <= allowed, self.penalty.value(codes)
        lowest = jnp.maximum(safe_ratio(gains - self.noise * lengths, norms).max(), 0)
        gap = jnp.where(fits, gap_above(task, codes, objective, objective - lowest), jnp.inf)
        # A residual that no atom correlates with is the least there is.
        largest = jnp.max(task.scale * atoms.norms(task.sample.mask))
        least = norms[0] <= jnp.finfo(gap.dtype).eps ** 0.5 * largest * lengths[0]
        return Outcome(codes, gap, fits | ~least)


@pytree
class SquareRoot(Homotopy):
    """Minimise ‖residual‖ + alpha · penalty."""

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        task = self.penalty.pose(atoms, sample)
        if self.penalty.alpha is not None:
            return task
        # What the largest correlation with pure noise, over that noise's norm, stays under.
        largest = jnp.max(task.scale * atoms.norms(sample.mask))
        alpha = largest * jnp.sqrt(jnp.log(2.0 * len(task.scale)) / sample.mask.sum().clip(min=1))
        return task._replace(alpha=alpha.astype(largest.dtype))

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return None

    def last_level(self, task: Task, rest: Array, pace: Array) -> Array:
        return safe_ratio(task.alpha * rest, safe_sqrt(1 - task.alpha**2 * pace), jnp.inf)

    def certify(self, atoms: Atoms, task: Task, codes: Array, turn: Array) -> Outcome:
        gains, lengths, norms = self.bound_by(atoms, task, codes, turn)
        objective = lengths[0] + task.alpha * self.penalty.value(codes)
        lowest = safe_ratio(gains, jnp.maximum(lengths, safe_ratio(norms, task.alpha))).max()
        return Outcome(codes, gap_above(task, codes, objective, objective - lowest))


@pytree
class Reweighted(Bounded):
    """Solve again and again, each time with the weights 1 / (|codes| + a tenth of the largest)."""

    rounds: Any = 4

    def run(self, atoms: Atoms, samples: Observed) -> tuple[Outcome, Array]:
        tasks = jax.vmap(self.pose, (None, 0))(atoms, samples)

        def again(_: Array, last: tuple[Outcome, Array]) -> tuple[Outcome, Array]:
            sizes = jnp.abs(last[0].codes)
            scale = safe_ratio(sizes, sizes.max(axis=1, keepdims=True), 0.9) + 0.1
            new, steps = self.drive(atoms, tasks._replace(scale=scale))
            return new._replace(crowded=new.crowded | last[0].crowded), last[1] + steps

        shapes = jax.eval_shape(self.drive, atoms, tasks)
        blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
        return count_up(1 + self.rounds, again, blank)
