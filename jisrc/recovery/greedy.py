"""Pursuits that add one atom at a step, and keep the residual orthogonal to all that they have."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array, is_traced
from jisrc.core.batching import map_traced
from jisrc.core.compilation import pytree, static
from jisrc.core.hardware import hardware
from jisrc.core.linalg import argmax, row_norms, safe_ratio
from jisrc.core.loops import count_up, iterate
from jisrc.core.observed import Observed
from jisrc.core.proximal import group_totals
from jisrc.lasso.dictionary import Dictionary
from jisrc.recovery.bases import Entries, as_correlations, as_entries, as_rough_entries
from jisrc.recovery.derivative import Condition, least_squares_condition
from jisrc.recovery.method import Atoms, Method, Outcome, Sparsity, Task, slot_counts
from jisrc.recovery.supports import Support, largest, least_squares, without_dust

# The basis is kept in up to so many panels, so that early steps skip the slots that are empty.
PANELS = 4


class State(NamedTuple):
    """The sample has unit norm here. Its atoms are `triangle @ basis`."""

    residual: Array
    energy: Array
    index: Array
    triangle: Array
    gains: Array  # the sample's coordinates in the basis
    memory: Any  # of the rule that chooses
    going: Array
    steps: Array


@pytree
class Greedy(Method):
    """Orthogonal matching pursuit; a subclass chooses by another rule. `sparsity` may be None."""

    sparsity: Sparsity | None
    noise: Any
    tol: Any
    max_steps: Any
    slots: int = static(0)

    chunk = 1024

    def ladder(self, atoms: int, features: int) -> Iterator[Self]:
        counts = slot_counts(12, self.slots) if self.sparsity is None else [self.slots]
        return (dataclasses.replace(self, slots=slots) for slots in counts)

    def numbers(self, atoms: int, features: int) -> int:
        return max(atoms, features) * (1 if hardware().sequential else self.slots)

    def share(self, dictionary: Dictionary, samples: Observed, dtype: Any) -> Any:
        if is_traced(dictionary, samples):
            return as_entries(dictionary.on_device(dtype, samples))
        if not samples.mask.all():
            return dictionary.derived(self.masked_view(), dtype)
        pays = len(dictionary.atoms) <= min(8192, len(samples.mask) * self.slots // 2)
        return dictionary.derived(as_correlations if pays else as_entries, dtype)

    def masked_view(self) -> Any:
        return as_rough_entries

    def first_memory(self, scale: Array) -> Any:
        return None

    def choose(self, sizes: Array, memory: Any, slot: Array) -> tuple[Array, Any]:
        """The next atom, from the sizes of the correlations, and what to remember."""
        return argmax(sizes), memory

    def note(self, view: Any, task: Task, memory: Any, direction: Array) -> Any:
        """What to remember of the new basis vector."""
        return memory

    def limit(self, task: Task) -> Array:
        """The most atoms to take."""
        return (self.sparsity or Sparsity(len(task.scale))).budget(task)

    def exhausted(
        self, sizes: Array, correlation: Array, independent: Array, floor: Array
    ) -> Array:
        """Whether no atom has anything left to add, given how the chosen one fares."""
        return (jnp.abs(correlation) <= floor) | ~independent

    def extend(
        self, view: Any, slot: Array, task: Task, state: State, panels: list[Array]
    ) -> tuple[State, Array]:
        """Add an atom in `slot`, and give the new basis vector: zeros if the sample is done."""
        eps = jnp.finfo(state.energy.dtype).eps
        sizes = jnp.abs(view.correlations(task.scale, state.residual))
        index, memory = self.choose(sizes, state.memory, slot)
        direction = atom = view.atom(task.sample, task.scale, index)
        overlaps = [view.overlap(panel, atom, index) for panel in panels]
        for panel, overlap in zip(panels, overlaps, strict=True):
            direction -= overlap @ panel
        apart, correlation = (view.overlap(v, atom, index) for v in (direction, state.residual))
        independent = apart > eps**0.75
        floor = jnp.maximum(self.tol, 8 * eps)
        going = state.going & ~self.exhausted(sizes, correlation, independent, floor)
        inverse = jnp.where(going & independent, lax.rsqrt(jnp.maximum(apart, eps)), 0)
        direction, gain = direction * inverse, correlation * inverse
        residual = state.residual - gain * direction
        energy, here = view.energy(residual, state.energy - gain**2), jnp.arange(self.slots) == slot
        row = jnp.concatenate([*overlaps, jnp.zeros(self.slots, gain.dtype)])[: self.slots]
        new = State(
            residual,
            energy,
            jnp.where(here, index, state.index),
            state.triangle.at[slot].set(jnp.where(here, inverse, row)),
            jnp.where(here, gain, state.gains),
            self.note(view, task, memory, direction),
            going & self.short_of(task, energy, slot + 1),
            state.steps + going,
        )
        return new, direction

    def short_of(self, task: Task, energy: Array, taken: Array) -> Array:
        """`task.alpha` is the sample's norm."""
        noisy = (self.noise == 0) | (energy * task.alpha**2 > self.noise**2)
        return noisy & (taken < self.limit(task))

    def pose(self, atoms: Any, sample: Observed) -> Task:
        return Task(sample, atoms.scale(sample), row_norms(sample.values))

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return least_squares_condition(samples)

    def start(self, atoms: Any, task: Task) -> State:
        residual, energy = atoms.enter(safe_ratio(task.sample.values, task.alpha)), task.alpha**0
        zeros = jnp.zeros(self.slots, energy.dtype)
        slots = zeros.astype(jnp.int32), jnp.outer(zeros, zeros), zeros
        going = (task.alpha > 0) & self.short_of(task, energy, 0)
        return State(residual, energy, *slots, self.first_memory(task.scale), going, jnp.int32(0))

    def run(self, atoms: Any, samples: Observed) -> tuple[Outcome, Array]:
        """On a CPU the bases stay in cache if few rows go together, but products want more."""
        numbers = self.slots * len(atoms.columns if isinstance(atoms, Entries) else atoms.gram)
        rows = min(max((2**22 if isinstance(atoms, Entries) else 2**19) // numbers, 2), 64)
        run = functools.partial(Method.run, self, atoms)
        return map_traced(run, samples, rows if hardware().sequential else len(samples.mask))

    def drive(self, atoms: Any, tasks: Task) -> tuple[Outcome, Array]:
        """All samples fill the same slot at once, so no step copies a basis."""
        states, panels = jax.vmap(self.start, (None, 0))(atoms, tasks), list[Array]()
        count, size = states.residual.shape
        width = -(-self.slots // min(1 + self.slots // 10, PANELS))

        def fill(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
            states, panel, slot = carry
            step = jax.vmap(functools.partial(self.extend, atoms, slot))
            states, directions = step(tasks, states, [*panels, panel])
            return states, panel.at[:, slot % width].set(directions), slot + 1

        for first in range(0, self.slots, width):
            carry = states, jnp.zeros((count, width, size), states.energy.dtype), jnp.int32(first)
            left = jnp.minimum(min(width, self.slots - first), self.max_steps - first)
            states, panel, _ = iterate(fill, carry, lambda now: now[0].going.any(), left)[0]
            panels.append(panel)
        return jax.vmap(self.finish, (None, 0, 0))(atoms, tasks, states), states.steps

    def support(self, task: Task, state: State) -> tuple[Support, Array]:
        """The chosen atoms, and their codes as unit atoms. The triangle's diagonal is inverted."""

        def substitute(done: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (left, codes), slot = carry, self.slots - 1 - done
            code = left[slot] * state.triangle[slot, slot]
            here = jnp.arange(self.slots) == slot
            return left - code * state.triangle[slot], jnp.where(here, code, codes)

        codes = count_up(self.slots, substitute, (state.gains, 0 * state.gains))[1]
        return Support(state.index, codes != 0), task.alpha * without_dust(codes)

    def finish(self, atoms: Any, task: Task, state: State) -> Outcome:
        support, codes = self.support(task, state)
        codes = safe_ratio(codes * task.scale[state.index], atoms.lengths[state.index])
        eps = jnp.finfo(codes.dtype).eps
        met = (state.energy - 64 * eps) * task.alpha**2 <= self.noise**2
        feasible = met | state.going | (self.sparsity is not None)
        gap = jnp.where(state.going, jnp.inf, 0 * task.alpha)
        crowded = state.going & (state.steps < self.max_steps)
        return Outcome(support.spread(codes, atoms.lengths), gap, feasible, crowded)


@pytree
class LeastSquares(Greedy):
    """Chooses the atom that lowers the residual most, from what the basis leaves of each."""

    def masked_view(self) -> Any:
        return as_entries

    def first_memory(self, scale: Array) -> Array:
        return jnp.ones_like(scale)

    def choose(self, sizes: Array, memory: Array, slot: Array) -> tuple[Array, Array]:
        floor = jnp.finfo(sizes.dtype).eps ** 0.7
        return argmax(jnp.where(memory > floor, sizes**2 / memory, 0)), memory

    def note(self, view: Any, task: Task, memory: Array, direction: Array) -> Array:
        return memory - view.correlations(task.scale, direction) ** 2


@pytree
class Several(Greedy):
    """Remembers scores, under which it takes several atoms in a row. A used atom scores −1."""

    def first_memory(self, scale: Array) -> Array:
        return jnp.where(scale > 0, 0 * scale, -1)

    def exhausted(
        self, sizes: Array, correlation: Array, independent: Array, floor: Array
    ) -> Array:
        return sizes.max() <= floor

    def best_of(self, scores: Array) -> tuple[Array, Array]:
        index = argmax(scores)
        return index, jnp.where(jnp.arange(len(scores)) == index, -1, scores)


@pytree
class Generalised(Several):
    """Takes `width` atoms for each one that it may keep, and keeps the best in the end."""

    width: Any = 2

    def share(self, dictionary: Dictionary, samples: Observed, dtype: Any) -> Any:
        rows = dictionary.on_device(dtype, samples)
        return (
            as_entries(rows) if is_traced(rows, samples) else dictionary.derived(as_entries, dtype)
        )

    def limit(self, task: Task) -> Array:
        return Sparsity(jnp.minimum(self.width * super().limit(task), self.slots)).budget(task)

    def choose(self, sizes: Array, memory: Array, slot: Array) -> tuple[Array, Array]:
        return self.best_of(jnp.where((slot % self.width == 0) & (memory >= 0), sizes, memory))

    def finish(self, atoms: Any, task: Task, state: State) -> Outcome:
        support, codes = self.support(task, state)
        kept = largest(codes, self.slots, super().limit(task))
        support = Support(support.index[kept.index], kept.used)
        codes = without_dust(least_squares(Atoms(atoms.rows, atoms.columns), task, support))
        outcome = super().finish(atoms, task, state)
        return outcome._replace(codes=safe_ratio(codes * task.scale, atoms.lengths))


@pytree
class Blocks(Several):
    """Takes all atoms of the group whose correlations have the largest norm."""

    groups: Array = None

    def choose(self, sizes: Array, memory: Array, slot: Array) -> tuple[Array, Array]:
        best = argmax(jnp.where(memory < 0, -1, group_totals(sizes**2, self.groups)))
        opened = (self.groups == self.groups[best]) & ~(memory > 0).any() & (memory == 0)
        return self.best_of(jnp.where(opened, 1 + sizes, memory))
