"""Follow the Lasso's minimiser as its penalty falls (Osborne et al., 2000; Efron et al., 2004).

Between two changes of its support the minimiser moves on a line, on which

    ‖residual‖² = rest + level² · pace.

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
from jisrc.core.linalg import row_norms, safe_ratio, safe_sqrt
from jisrc.core.loops import repeat
from jisrc.core.observed import Observed
from jisrc.recovery.method import Atoms, Method, Outcome, Task, slot_counts
from jisrc.recovery.penalties import Fit, Penalty, gap_above


class Knot(NamedTuple):
    codes: Array
    signs: Array  # zero outside the support
    correlations: Array
    residual: Array
    level: Array
    members: Array  # the atom in each slot; one past the last in an empty slot
    inverse: Array  # of the slots' Gram matrix, with zeros for the empty ones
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
        return max(atoms, features, self.slots**2 // 2)

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        return self.penalty.pose(atoms, sample)

    def last_level(self, task: Task, rest: Array, pace: Array) -> Array:
        """Where to stop, if the support stays as it is."""
        return task.alpha

    def certify(self, atoms: Atoms, task: Task, knot: Knot, turn: Array) -> Outcome:
        """`turn` is the residual's derivative in the level."""
        misfit = knot.residual @ knot.residual + knot.codes @ self.pull(task, knot.codes)
        gap = self.penalty.gap(task, Fit(knot.codes, misfit, knot.correlations))
        return Outcome(knot.codes, gap)

    def pull(self, task: Task, codes: Array) -> Array:
        """The ridge's gradient."""
        return 0 * codes if self.ridge is None else self.ridge * task.scale**2 * codes

    def start(self, atoms: Atoms, task: Task) -> Knot:
        zeros, correlations = jnp.zeros_like(task.scale), task.correlate(atoms, task.sample.values)
        level = self.penalty.dual_norm(correlations)
        members = jnp.full(self.slots, len(zeros), jnp.int32)
        slots = members, jnp.zeros((self.slots, self.slots), zeros.dtype), zeros > 0
        flags = level > 0, jnp.bool_(False)
        return Knot(zeros, zeros, correlations, task.sample.values, level, *slots, *flags)

    def unfinished(self, state: Knot) -> Array:
        return state.going

    def step(self, atoms: Atoms, task: Task, knot: Knot) -> Knot:
        codes, signs, correlations, residual, level = knot[:5]
        eps, size = jnp.finfo(codes.dtype).eps, row_norms(task.sample.values)
        # The correlations stand in for level · signs, so that their errors shrink with the level.
        move = solve_slots(knot, correlations / level)
        turn = task.combine(atoms, move)
        slopes = task.correlate(atoms, turn) + self.pull(task, move)
        rest = row_norms(residual - level * turn)
        negligible = jnp.clip(1e-4 * row_norms(residual), eps**0.75 * size, self.dust * size)
        exact = (rest <= negligible) & (self.ridge is None)

        sides = jnp.array([[1]] if self.penalty.positive else [[1], [-1]], codes.dtype)
        closing = 1 - sides * slopes
        joins = jnp.maximum(level - sides * correlations, 0) / jnp.maximum(closing, eps)
        joins = jnp.where((closing > eps**0.7) & (signs == 0) & ~knot.barred, joins, jnp.inf)
        # At the path's end everything meets, and only rounding would decide what comes first.
        joins = jnp.where(exact | (joins > level * (1 - eps**0.7)), jnp.inf, joins).min(axis=0)
        ends = codes + level * move
        crossing = signs * ends < -self.dust * jnp.abs(ends).max()
        drops = jnp.where(
            crossing, safe_ratio(jnp.maximum(signs * codes, 0), -signs * move), jnp.inf
        )
        events = jnp.where(signs == 0, joins, drops)
        atom = jnp.argmin(events)
        left = jnp.maximum(level - self.last_level(task, jnp.where(exact, 0, rest), turn @ turn), 0)
        length, going = jnp.minimum(events[atom], left), events[atom] < left
        moved = knot._replace(
            codes=codes + length * move,
            correlations=correlations - length * slopes,
            residual=residual - length * turn,
            level=level - length,
            going=going,
        )
        return self.pivot(atoms, task, moved, atom)

    @property
    def dust(self) -> Array:
        """The relative size under which a residual or a code is rounding."""
        eps = jnp.finfo(self.rounding.dtype).eps
        return jnp.maximum(4 * self.rounding, eps**0.75)

    def pivot(self, atoms: Atoms, task: Task, knot: Knot, atom: Array) -> Knot:
        """Let `atom` join or leave the support, by a change of rank one to the inverse."""
        count, eps = len(knot.codes), jnp.finfo(knot.codes.dtype).eps
        own, inside = jnp.arange(count) == atom, knot.signs[atom] != 0
        slot = jnp.argmax(knot.members == jnp.where(inside, atom, count))
        place = (jnp.arange(self.slots) == slot).astype(knot.codes.dtype)
        row = task.take(atoms, atom)
        gram = task.correlate(atoms, row) + self.pull(task, own.astype(row.dtype))
        cross = jnp.where(inside, place, gram.at[knot.members].get(mode="fill", fill_value=0))
        reach = knot.inverse @ cross
        apart = gram[atom] - cross @ reach
        wanted = knot.going & ~inside & (apart > eps**0.75 * gram[atom])
        crowded = wanted & (knot.members[slot] < count)
        joins, leaves = wanted & ~crowded, knot.going & inside
        weight = joins * safe_ratio(1, apart) - leaves * safe_ratio(1, cross @ reach)
        vector, kept = reach - joins * place, 1 - leaves * place
        inverse = (knot.inverse + weight * jnp.outer(vector, vector)) * jnp.outer(kept, kept)
        member = jnp.where(joins, atom, jnp.where(leaves, count, knot.members[slot]))
        return knot._replace(
            codes=jnp.where(own & leaves, 0, knot.codes),
            signs=jnp.where(own & knot.going, joins * jnp.sign(knot.correlations), knot.signs),
            members=jnp.where(place > 0, member.astype(jnp.int32), knot.members),
            inverse=inverse,
            barred=~leaves & (knot.barred | (own & ~wanted)),
            going=knot.going & ~crowded,
            crowded=crowded,
        )

    def finish(self, atoms: Atoms, task: Task, knot: Knot) -> Outcome:
        def measure(codes: Array) -> Knot:
            residual = task.residual(atoms, codes)
            correlations = task.correlate(atoms, residual) - self.pull(task, codes)
            return knot._replace(codes=codes, residual=residual, correlations=correlations)

        def refine(pair: tuple[Array, Array], _: None) -> tuple[Array, Array]:
            codes, move = pair
            slopes = task.correlate(atoms, task.combine(atoms, move)) + self.pull(task, move)
            errors = measure(codes).correlations - knot.level * knot.signs
            return codes + solve_slots(knot, errors), move + solve_slots(knot, knot.signs - slopes)

        codes, move = repeat(refine, (knot.codes, 0 * knot.codes), jnp.zeros(3))
        codes = jnp.where(knot.signs * codes > self.dust * jnp.abs(codes).max(), codes, 0)
        outcome = self.certify(atoms, task, measure(codes), task.combine(atoms, move))
        return outcome._replace(codes=task.scale * codes, crowded=knot.crowded)

    def bound_by(self, atoms: Atoms, task: Task, knot: Knot, turn: Array) -> tuple[Array, ...]:
        """For the residual and for `turn` as dual points: θ · sample, ‖θ‖ and the dual norm."""
        largest = self.penalty.dual_norm(task.correlate(atoms, turn))
        points = jnp.stack([knot.residual, turn])
        norms = jnp.stack([self.penalty.dual_norm(knot.correlations), largest])
        return points @ task.sample.values, row_norms(points), norms


def solve_slots(knot: Knot, values: Array) -> Array:
    """The support's inverse Gram matrix times `values`, with one number for each atom."""
    inner = knot.inverse @ values.at[knot.members].get(mode="fill", fill_value=0)
    return jnp.zeros_like(values).at[knot.members].set(inner, mode="drop")


@pytree
class Bounded(Homotopy):
    """Minimise the penalty where ‖residual‖ ≤ noise."""

    noise: Any = 0.0

    @property
    def dust(self) -> Array:
        return jnp.maximum(super().dust, self.tol / 100)

    def last_level(self, task: Task, rest: Array, pace: Array) -> Array:
        room = safe_ratio(self.noise**2 - rest**2, pace, jnp.inf)
        return jnp.where(self.noise > rest, safe_sqrt(room), 0)

    def certify(self, atoms: Atoms, task: Task, knot: Knot, turn: Array) -> Outcome:
        gains, lengths, norms = self.bound_by(atoms, task, knot, turn)
        allowed = self.noise + jnp.maximum(self.tol, self.dust) * row_norms(task.sample.values)
        fits, objective = lengths[0] <= allowed, self.penalty.value(knot.codes)
        lowest = jnp.maximum(safe_ratio(gains - self.noise * lengths, norms).max(), 0)
        gap = jnp.where(fits, gap_above(task, knot.codes, objective, objective - lowest), jnp.inf)
        # A residual that no atom correlates with is the least there is.
        largest = jnp.max(task.scale * atoms.norms(task.sample.mask))
        least = norms[0] <= jnp.finfo(gap.dtype).eps ** 0.5 * largest * lengths[0]
        return Outcome(knot.codes, gap, fits | ~least)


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

    def last_level(self, task: Task, rest: Array, pace: Array) -> Array:
        return safe_ratio(task.alpha * rest, safe_sqrt(1 - task.alpha**2 * pace), jnp.inf)

    def certify(self, atoms: Atoms, task: Task, knot: Knot, turn: Array) -> Outcome:
        gains, lengths, norms = self.bound_by(atoms, task, knot, turn)
        objective = lengths[0] + task.alpha * self.penalty.value(knot.codes)
        lowest = safe_ratio(gains, jnp.maximum(lengths, safe_ratio(norms, task.alpha))).max()
        return Outcome(knot.codes, gap_above(task, knot.codes, objective, objective - lowest))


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
        return jax.lax.fori_loop(0, 1 + self.rounds, again, blank)
