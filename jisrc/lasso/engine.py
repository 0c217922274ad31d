"""What an engine is, and how one takes over from another."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.batching import most_rows
from jisrc.core.hardware import hardware
from jisrc.core.loops import iterate_batch, repeat, select
from jisrc.lasso.problem import Estimate, Problem, unsolved

# An engine that may hand over takes this many steps first.
FEWEST_STEPS = 3


class Stage(NamedTuple):
    """An engine's turn."""

    engine: "Engine"
    patience: Array | None = (
        None  # for each size of support, the next stage's cost in this one's steps
    )
    opening: dict[str, Array] | None = None  # a schedule's settings, for the first steps


class Progress(NamedTuple):
    """The best estimate so far and the steps spent, for one sample or a batch."""

    best: Estimate
    steps: Array


class Engine:
    """A method that improves the codes of a batch: a `pytree` of one of the two kinds below."""

    # Static: what the engine keeps of the atoms alone, such as a Gram matrix.
    derive: Callable[[Array], Any]

    def run(
        self, stage: Stage, atoms: Array, derived: Any, problems: Problem, codes: Array
    ) -> Progress:
        """Work on each problem that has steps left. `codes` are the best so far, or zero."""
        raise NotImplementedError


class DirectEngine(Engine):
    """An engine that takes one sample to its end in one call, with loops of its own."""

    def solve_sample(
        self, atoms: Array, derived: Any, problem: Problem, codes: Array, extra: Any
    ) -> Progress:
        """Solve one problem from `codes`, until the gap is under `problem.tol`.

        It returns the certified estimate and its steps, of which it may take `problem.max_steps`.
        `extra` is the problem's row of `batch_products`.
        """
        raise NotImplementedError

    def numbers(self, atoms: int, features: int) -> int:
        """The size of the largest array that one sample needs."""
        return atoms * features

    def batch_products(self, atoms: Array, problems: Problem) -> Any:
        """A row for each problem, of whatever is cheaper to compute for the whole batch at once."""
        return None

    def run(
        self, stage: Stage, atoms: Array, derived: Any, problems: Problem, codes: Array
    ) -> Progress:
        """Solve each problem that has steps left. On a CPU they take turns, to stay in cache."""
        return iterate_batch(
            lambda row, _: self.solve_sample(atoms, derived, *row),
            (problems, codes, self.batch_products(atoms, problems)),
            Progress(unsolved(codes), jnp.zeros_like(problems.max_steps)),
            lambda row, _, count: (row[0].max_steps > 0) & (count == 0),
            1 if hardware().sequential else most_rows(self.numbers(*atoms.shape)),
        )[0]


class SteppedEngine(Engine):
    """A pure `start` and `step` for one sample, which `run` drives over a batch.

    Its state is any tree with an `estimate`. Only such an engine can follow a schedule, or be
    unrolled.
    """

    def prepare_batch(self, atoms: Array, derived: Any, problems: Problem) -> Any:
        """What the steps of all `problems` have in common."""
        return atoms, derived

    def start(self, shared: Any, problem: Problem, codes: Array) -> Any:
        """The first state. `codes` are the best that an earlier engine found, or zero."""
        raise NotImplementedError

    def step(self, shared: Any, problem: Problem, state: Any) -> Any:
        """The next state."""
        raise NotImplementedError

    def urgency(self, problem: Problem, state: Any) -> Array:
        """Zero when finished. The widest gap goes first, so that no hard sample ends alone."""
        gap = state.estimate.gap
        return jnp.where(gap > problem.tol, jnp.clip(gap, 1e-30, 1e30), 0)

    def finish(self, shared: Any, problem: Problem, state: Any) -> Estimate:
        """The certified answer of a state."""
        return state.estimate

    def defaults(self) -> dict[str, Any]:
        """The settings besides ρ that a schedule can give this engine, as they are for one step."""
        return {}

    def with_settings(self, settings: dict[str, Array], states: Any) -> tuple["SteppedEngine", Any]:
        """The engine and the states with which to take one step of a schedule."""
        known = {name: settings[name] for name in ("rho", *self.defaults()) if name in settings}
        for name, default in self.defaults().items():
            given, needed = jnp.shape(known.get(name, 0)), jnp.shape(default)
            if given not in [(), needed]:
                raise ValueError(
                    f"{name} has shape {given} in a step, but this ADMM needs {needed}"
                )
        return dataclasses.replace(self, **known), states  # type: ignore[type-var]

    def scheduled_step(
        self, atoms: Array, derived: Any, problems: Problem, states: Any, settings: dict[str, Array]
    ) -> Any:
        """Step a whole batch with one step's `settings`."""
        settings = jax.tree.map(lambda value: value.astype(atoms.dtype), settings)
        engine, states = self.with_settings(settings, states)
        shared = engine.prepare_batch(atoms, derived, problems)
        return jax.vmap(engine.step, (None, 0, 0))(shared, problems, states)

    def run(
        self, stage: Stage, atoms: Array, derived: Any, problems: Problem, codes: Array
    ) -> Progress:
        """Step each problem until it is finished, or would take more than the stage's patience."""
        shared = self.prepare_batch(atoms, derived, problems)
        lanes = min(len(codes), hardware().lanes)
        states = jax.lax.map(
            lambda row: self.start(shared, *row), (problems, codes), batch_size=lanes
        )

        def open_with(carry: tuple[Any, Array], settings: dict[str, Array]) -> tuple[Any, Array]:
            states, steps = carry
            going = (steps < problems.max_steps) & (jax.vmap(self.urgency)(problems, states) > 0)
            stepped = self.scheduled_step(atoms, derived, problems, states, settings)
            return jax.vmap(select)(going, stepped, states), steps + going

        def urgency(problem: Problem, state: Any, steps: Array) -> Array:
            allowed = steps < problem.max_steps
            if stage.patience is not None:
                allowed &= worth_going_on(state.estimate, problem.tol, steps, stage.patience)
            return jnp.where(allowed, self.urgency(problem, state), 0)

        steps: Array = jnp.zeros_like(problems.max_steps)
        if stage.opening is not None:
            states, steps = repeat(open_with, (states, steps), stage.opening)
        step = functools.partial(self.step, shared)
        states, steps = iterate_batch(step, problems, states, urgency, lanes, steps)
        return Progress(jax.vmap(self.finish, (None, 0, 0))(shared, problems, states), steps)


def worth_going_on(estimate: Estimate, tol: Array, steps: Array, patience: Array) -> Array:
    """Whether a gap that keeps falling at its rate so far reaches `tol` within the patience."""
    limit = patience[estimate.support]
    # A gap starts from about 10.
    left = steps * jnp.log(estimate.gap / tol) / jnp.log(10 / jnp.minimum(estimate.gap, 5))
    return (steps < FEWEST_STEPS) | ((left <= limit) & (steps < FEWEST_STEPS + 3 * limit))


def pending(problems: Problem, progress: Progress) -> Array:
    """Which problems are not certified yet and have steps left."""
    return (progress.best.gap > problems.tol) & (progress.steps < problems.max_steps)


def improve(stage: Stage, atoms: Array, derived: Any, rows: tuple[Problem, Progress]) -> Progress:
    """Run an engine on the pending problems of a batch, and keep what it does better."""
    problems, progress = rows
    old, steps = progress
    left = jnp.where(pending(problems, progress), problems.max_steps - steps, 0)
    problems = problems._replace(max_steps=left)
    new, taken = stage.engine.run(stage, atoms, derived, problems, old.codes)
    better = (left > 0) & ((new.gap < old.gap) | (new.objective < old.objective))
    return Progress(jax.vmap(select)(better, new, old), steps + taken)
