"""Pursuits that add one atom at a step, and keep the residual orthogonal to all that they have.

The chosen atoms are orthonormalised by Gram-Schmidt as they come, so each step costs one product
with all atoms, and the codes are found once at the end.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array, is_traced
from jisrc.core.batching import map_traced
from jisrc.core.compilation import pytree
from jisrc.core.hardware import hardware
from jisrc.core.linalg import argmax, row_norms, safe_ratio
from jisrc.core.loops import count_up, iterate
from jisrc.core.observed import Observed
from jisrc.core.proximal import group_totals
from jisrc.lasso.dictionary import Dictionary
from jisrc.lasso.views import Atoms, GramView, Transposed, View
from jisrc.recovery.method import Outcome, Task, TaskView, capacities, on_tasks
from jisrc.recovery.parameters import Count
from jisrc.recovery.supports import Pursuit, Support, drop_negligible, largest, least_squares

# The constants here are rules of thumb, and change only the time that a call takes.
# A pursuit that is stopped by the noise alone first tries a working set of this many atoms.
FIRST_CAPACITY = 12
# The basis is kept in panels, so that early steps skip its empty rows. There is one more panel for
# every ROWS_PER_PANEL rows, up to MAX_PANELS.
ROWS_PER_PANEL, MAX_PANELS = 10, 4
# The Gram matrix is formed for at most this many atoms.
MAX_GRAM_ATOMS = 8192
# On a CPU at least 2 and at most this many samples step together.
MAX_LANES = 64


@pytree
class UnitAtoms(Transposed):
    """The atoms at unit norm, with their `lengths` before that.

    With a `gram` matrix, which serves complete samples, the steps use a `GramView`.
    """

    lengths: Array
    gram: Array | None = None


def unit_atoms(rows: Array, narrow: bool = False, with_gram: bool = False) -> UnitAtoms:
    """If `narrow`, the products are in float32, which is enough to rank the atoms."""
    lengths = row_norms(rows)
    rows = safe_ratio(rows, lengths[:, None])
    columns = rows.T.astype(jnp.float32) if narrow else rows.T
    return UnitAtoms(rows, columns, lengths, rows @ columns if with_gram else None)


# A `Dictionary` keeps what it derives under the function that derived it.
unit_atoms_in_float32 = functools.partial(unit_atoms, narrow=True)
unit_atoms_with_gram = functools.partial(unit_atoms, with_gram=True)


class State(NamedTuple):
    """The sample is divided by its `norm` here. The chosen atoms are `triangle @ basis`."""

    norm: Array
    residual: Array
    misfit: Array  # the squared norm of the residual
    chosen: Array
    triangle: Array  # with the reciprocals of its diagonal on the diagonal
    coordinates: Array  # of the sample in the basis
    memory: Any  # what the rule that chooses atoms keeps from step to step
    running: Array
    steps: Array


@pytree
class Greedy(Pursuit):
    """Orthogonal matching pursuit. A subclass chooses its atoms by another rule."""

    criterion, differentiable, chunk = "stopping rule", True, 1024
    # Whether the rule can do with correlations in float32, and with the Gram matrix alone.
    allows_float32 = allows_gram = True

    def attempts(self, n_atoms: int, n_features: int) -> list[Self]:
        first = FIRST_CAPACITY if self.sparsity is None else self.capacity
        return [dataclasses.replace(self, capacity=c) for c in capacities(first, self.capacity)]

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return max(n_atoms, n_features) * (1 if hardware().sequential else self.capacity)

    def operator(self, rows: Array) -> Atoms:
        return unit_atoms(rows)

    def cached_operator(self, dictionary: Dictionary, mask: Array, dtype: np.dtype) -> Atoms:
        if not mask.all():
            narrow = self.allows_float32 and hardware().sequential
            return dictionary.derived(unit_atoms_in_float32 if narrow else unit_atoms, dtype)
        # The Gram matrix pays if it costs at most half of the products that it saves.
        most = min(MAX_GRAM_ATOMS, len(mask) * self.capacity // 2)
        pays = self.allows_gram and len(dictionary.atoms) <= most
        return dictionary.derived(unit_atoms_with_gram if pays else unit_atoms, dtype)

    def first_memory(self, scale: Array) -> Array | None:
        return None

    def choose(self, sizes: Array, memory: Array, place: Array) -> tuple[Array, Array]:
        """The atom for `place`, given the absolute correlations `sizes`, and the new memory."""
        return argmax(sizes), memory

    def remember(self, view: View, memory: Array, direction: Array) -> Array:
        """The memory after `direction` has joined the basis."""
        return memory

    def exhausted(self, sizes: Array, correlation: Array, spanned: Array, floor: Array) -> Array:
        """Whether no atom has anything to add, given how much the chosen one would add."""
        return (jnp.abs(correlation) <= floor) | spanned

    def wants_more(self, view: TaskView, norm: Array, misfit: Array, taken: Count) -> Array:
        noisy = (self.noise == 0) | (misfit * norm**2 > self.noise**2)
        return noisy & (taken < self.budget(view))

    def pose(self, atoms: Any, sample: Observed) -> Task:
        if atoms.gram is None:
            return super().pose(atoms, sample)
        return Task(sample, jnp.sign(atoms.lengths))

    def start(self, view: Any) -> State:
        norm = row_norms(view.target)
        residual, misfit = safe_ratio(view.target, norm), norm**0
        residual = residual if view.atoms.gram is None else view.atoms.rmatvec(residual)
        zeros, memory = jnp.zeros(self.capacity, norm.dtype), self.first_memory(view.scale)
        chosen, triangle = zeros.astype(jnp.int32), jnp.outer(zeros, zeros)
        running = (norm > 0) & self.wants_more(view, norm, misfit, 0)
        return State(norm, residual, misfit, chosen, triangle, zeros, memory, running, jnp.int32(0))

    def extend(
        self, atoms: UnitAtoms, place: Array, task: Task, state: State, panels: list[Array]
    ) -> tuple[State, Array]:
        """Add an atom in `place`. Also returns the new basis vector, or zeros once it is done."""
        own, eps = TaskView(atoms, *task), jnp.finfo(state.misfit.dtype).eps
        view = own if atoms.gram is None else GramView(atoms.gram, state.residual, state.misfit)
        sizes = jnp.abs(view.rmatvec(state.residual))
        index, memory = self.choose(sizes, state.memory, place)
        direction = atom = view.take(index)
        overlaps = [view.inner(panel, atom, index) for panel in panels]
        for panel, overlap in zip(panels, overlaps, strict=True):
            direction -= overlap @ panel
        # `remainder` is the atom's squared distance from the span of the earlier ones.
        remainder, correlation = (view.inner(v, atom, index) for v in (direction, state.residual))
        independent, floor = remainder > eps**0.75, jnp.maximum(self.tol, 8 * eps)
        running = state.running & ~self.exhausted(sizes, correlation, ~independent, floor)
        inverse = jnp.where(running & independent, lax.rsqrt(jnp.maximum(remainder, eps)), 0)
        direction, coordinate = direction * inverse, correlation * inverse
        residual, here = state.residual - coordinate * direction, jnp.arange(self.capacity) == place
        misfit = residual @ residual if atoms.gram is None else state.misfit - coordinate**2
        row = jnp.concatenate([*overlaps, jnp.zeros(self.capacity, misfit.dtype)])[: self.capacity]
        new = State(
            state.norm,
            residual,
            misfit,
            jnp.where(here, index, state.chosen),
            jnp.asarray(state.triangle).at[place].set(jnp.where(here, inverse, row)),
            jnp.where(here, coordinate, state.coordinates),
            self.remember(view, memory, direction),
            running & self.wants_more(own, state.norm, misfit, place + 1),
            state.steps + running,
        )
        return new, direction

    def run(self, atoms: Any, samples: Observed) -> tuple[Outcome, Array]:
        """On a CPU, as many samples step together as keep their bases in the cache."""
        # A step through the Gram matrix has no large product that would gain from more samples.
        length = len(atoms.columns) if atoms.gram is None else 8 * atoms.n_atoms
        lanes = min(max(hardware().chunk_numbers // (self.capacity * length), 2), MAX_LANES)
        run = functools.partial(Pursuit.run, self, atoms)
        return map_traced(run, samples, lanes if hardware().sequential else len(samples.mask))

    def drive(self, atoms: Any, tasks: Task) -> tuple[Outcome, Array]:
        """All samples fill the same row of their bases at once, so that no step copies a basis."""
        states, panels = jax.vmap(on_tasks(self.start, atoms))(tasks), list[Array]()
        count, size = states.residual.shape
        height = -(-self.capacity // min(1 + self.capacity // ROWS_PER_PANEL, MAX_PANELS))

        def fill(carry: tuple[State, jax.Array, Array]) -> tuple[State, jax.Array, Array]:
            states, panel, place = carry
            step = jax.vmap(functools.partial(self.extend, atoms, place))
            states, directions = step(tasks, states, [*panels, panel])
            return states, panel.at[:, place % height].set(directions), place + 1

        for first in range(0, self.capacity, height):
            carry = states, jnp.zeros((count, height, size), states.misfit.dtype), jnp.int32(first)
            left = jnp.minimum(min(height, self.capacity - first), self.max_steps - first)
            states, panel, _ = iterate(fill, carry, lambda now: now[0].running.any(), left)[0]
            panels.append(panel)
        return jax.vmap(on_tasks(self.finish, atoms))(tasks, states), states.steps

    def substitute(self, state: State) -> tuple[Support, Array]:
        """The chosen atoms, and their codes as unit atoms, by back substitution."""

        def step(done: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (left, codes), place = carry, self.capacity - 1 - done
            code = left[place] * state.triangle[place, place]
            here = jnp.arange(self.capacity) == place
            return left - code * state.triangle[place], jnp.where(here, code, codes)

        codes = count_up(self.capacity, step, (state.coordinates, 0 * state.coordinates))[1]
        return Support(state.chosen, codes != 0), state.norm * drop_negligible(codes)

    def codes(self, view: TaskView, lengths: Array, state: State) -> Array:
        """The codes on the user's atoms, which have those `lengths`."""
        support, codes = self.substitute(state)
        codes = safe_ratio(codes * view.scale[state.chosen], lengths[state.chosen])
        return support.scatter(codes, lengths)

    def finish(self, view: Any, state: State) -> Outcome:
        codes = self.codes(view, view.atoms.lengths, state)
        met = (state.misfit - 64 * jnp.finfo(codes.dtype).eps) * state.norm**2 <= self.noise**2
        feasible = met | state.running | (self.sparsity is not None)
        gap = jnp.where(state.running, jnp.inf, 0 * state.norm)
        return Outcome(codes, gap, feasible, state.running & (state.steps < self.max_steps))


@pytree
class LeastSquares(Greedy):
    """Chooses the atom that lowers the residual most.

    The memory is each atom's squared distance from the span of the chosen ones.
    """

    allows_float32 = False

    def first_memory(self, scale: Array) -> Array:
        return jnp.ones_like(scale)

    def choose(self, sizes: Array, memory: Array, place: Array) -> tuple[Array, Array]:
        floor = jnp.finfo(sizes.dtype).eps ** 0.7
        return argmax(jnp.where(memory > floor, sizes**2 / memory, 0)), memory

    def remember(self, view: View, memory: Array, direction: Array) -> Array:
        return memory - view.rmatvec(direction) ** 2


@pytree
class Scored(Greedy):
    """Takes several atoms in a row by the scores in its memory, where a used atom scores −1."""

    def first_memory(self, scale: Array) -> Array:
        return jnp.where(scale > 0, 0 * scale, -1)

    def exhausted(self, sizes: Array, correlation: Array, spanned: Array, floor: Array) -> Array:
        return sizes.max() <= floor

    def pop_best(self, scores: Array) -> tuple[Array, Array]:
        index = argmax(scores)
        return index, jnp.where(jnp.arange(len(scores)) == index, -1, scores)


@pytree
class Generalised(Scored):
    """Takes `width` atoms for each one that it may keep, and keeps the best in the end."""

    width: Count = 2

    allows_float32 = allows_gram = False

    def attempts(self, n_atoms: int, n_features: int) -> list[Self]:
        most = min(n_atoms, n_features)
        capacity = most if is_traced(self.width) else min(int(self.width) * self.capacity, most)
        return [dataclasses.replace(self, capacity=capacity)]

    def budget(self, view: TaskView) -> Array:
        most = jnp.minimum(self.width * super().budget(view), self.capacity)
        return jnp.minimum(most, view.sample.mask.sum())

    def choose(self, sizes: Array, memory: Array, place: Array) -> tuple[Array, Array]:
        return self.pop_best(jnp.where((place % self.width == 0) & (memory >= 0), sizes, memory))

    def codes(self, view: TaskView, lengths: Array, state: State) -> Array:
        kept = largest(self.substitute(state)[1], self.capacity, super().budget(view))
        codes = least_squares(view, Support(state.chosen[kept.atoms], kept.used))
        return safe_ratio(drop_negligible(codes) * view.scale, lengths)


@pytree
class Blocks(Scored):
    """Takes all atoms of the group whose correlations have the largest norm."""

    groups: Array = dataclasses.field(kw_only=True)

    def choose(self, sizes: Array, memory: Array, place: Array) -> tuple[Array, Array]:
        best = argmax(jnp.where(memory < 0, -1, group_totals(sizes**2, self.groups)))
        opened = (self.groups == self.groups[best]) & ~(memory > 0).any() & (memory == 0)
        return self.pop_best(jnp.where(opened, 1 + sizes, memory))
