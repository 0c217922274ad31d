"""The engine for the robust losses: Mehrotra's (1992) primal-dual interior-point method.

The unknowns are the codes and, for each entry, the part of its residual that is a gross error:

    sample = codes @ atoms + errors + curvature θ

Each unknown is the difference of two positive parts, and each part has a slack in one of the
bounds |atoms @ θ| ≤ penalty and |θ| ≤ slope. A step solves one system, as large as the atoms or as
the observed entries, whichever are fewer. Some 20 steps do, where ADMM would take thousands.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.batching import chunk_size
from jisrc.core.compilation import pytree, static
from jisrc.core.hardware import hardware
from jisrc.core.linalg import positive_inverse
from jisrc.core.loops import count_up, iterate, select
from jisrc.lasso.engine import DirectEngine, Progress, Stage
from jisrc.lasso.engines.active_set import shares
from jisrc.lasso.problem import Estimate, Problem, unsolved
from jisrc.lasso.robust import certifier, cost, pull
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver
from jisrc.lasso.views import gathered

# After so many steps in a row that gain nothing, or so many in all, only rounding is left.
MAX_STALLS, MAX_PATH = 5, 100
# After this many rounds, more slots are likely to be faster.
MAX_ROUNDS = 10
REFINEMENTS = 3


class Point(NamedTuple):
    """An iterate or a direction. `parts` and `slacks` have a row for each sign."""

    theta: Array
    parts: Array  # (2, atoms + entries)
    slacks: Array


class State(NamedTuple):
    point: Point
    best: Estimate
    theta: Array  # of `best`
    stalls: Array


class Round(NamedTuple):
    progress: Progress
    codes: Array
    theta: Array
    going: Array


def derive_columns(atoms: Array) -> Array:
    return atoms.T


@pytree
class InteriorPoint(DirectEngine, Solver):
    """Solve on `slots` atoms, swap the most violated of the others in, and repeat.

    With `width`, each sample's observed entries are gathered first.
    """

    slots: int | None = static(None)
    width: int | None = static(None)

    derive = staticmethod(derive_columns)

    def stages(self, atoms: int, features: int) -> list[Stage]:
        return [Stage(self)]

    def default_max_steps(self, atoms: int, features: int) -> int:
        return 1000

    def precision(self, run: HostRun) -> Any:
        return np.float64

    def solve_on_host(self, run: HostRun) -> None:
        shape, width = run.dictionary.atoms.shape, run.gather_width(eighths=(1, 3, 6))
        size = chunk_size(2**30, max(shape), 4) if hardware().sequential else None
        for slots in [*(slots for slots in (64, 192, 576) if 3 * slots <= shape[0]), None]:
            run.apply(Stage(InteriorPoint(slots, width)), run.pending(), np.float64, size)

    def numbers(self, atoms: int, features: int) -> int:
        return atoms * features // 4

    def solve_sample(
        self, atoms: Array, derived: Any, problem: Problem, codes: Array, extra: Any
    ) -> Progress:
        sample, columns = problem.sample, derived
        if self.width:
            _, sample, _, columns = gathered(atoms, derived, sample, self.width)
        columns, problem = columns * sample.mask[:, None], problem._replace(sample=sample)
        if self.slots is None:
            return follow_path(columns, problem)[0]
        return solve_in_slots(columns, problem, codes, self.slots)


def solve_in_slots(columns: Array, problem: Problem, hint: Array, slots: int) -> Progress:
    """Solve one problem, or stop when its support takes up most of the slots."""
    assert problem.robust is not None
    certify = certifier(columns, problem)

    def one_round(state: Round) -> Round:
        (best, steps), codes, theta, _ = state
        chosen = lax.top_k(jnp.where(codes != 0, 2, shares(theta @ columns)), slots)[1]
        # While better atoms are still outside, a rough answer finds them as well as a fine one.
        tol = jnp.maximum(jnp.minimum(best.gap, 1) ** 2 / 100, problem.tol / 2)
        part = problem._replace(tol=tol, max_steps=problem.max_steps - steps)
        (found, taken), theta = follow_path(columns[:, chosen], part)
        estimate = certify(jnp.zeros_like(hint).at[chosen].set(found.codes), theta)
        better = (estimate.objective < best.objective) | (estimate.gap < best.gap)
        progress = Progress(select(better, estimate, best), steps + taken)
        going = (estimate.gap > problem.tol) & (progress.steps < problem.max_steps)
        return Round(progress, estimate.codes, theta, going & (found.support < 0.75 * slots))

    theta = pull(problem.robust, problem.sample.values - columns @ hint)
    start = Round(Progress(unsolved(hint), jnp.int32(0)), hint, theta, jnp.bool_(True))
    return iterate(one_round, start, lambda state: state.going, MAX_ROUNDS)[0].progress


def follow_path(columns: Array, problem: Problem) -> tuple[Progress, Array]:
    """Solve one problem, and give its θ too.

    `columns` is the atoms transposed, with zeros at the hidden entries.
    """
    (entries, atoms), loss, values = columns.shape, problem.robust, problem.sample.values
    assert loss is not None
    slacks = jnp.concatenate([jnp.full(atoms, problem.penalty), jnp.full(entries, loss.slope)])
    slacks, certify = jnp.stack([slacks, slacks]), certifier(columns, problem)
    # Every product of a part and its slack starts at what an entry costs under the zero code.
    level = cost(loss, values).sum() / jnp.maximum(problem.sample.mask.sum(), 1)
    start = Point(jnp.zeros_like(values), jnp.where(level > 0, level, 1) / slacks, slacks)

    def step(state: State) -> State:
        new, goal = mehrotra_step(columns, problem, state.point)
        # Of each part and its slack, the one that is heading for zero shrinks more.
        kept = goal.parts / state.point.parts > goal.slacks / state.point.slacks
        codes = jnp.where(kept.any(axis=0), goal.parts[0] - goal.parts[1], 0)[:atoms]
        estimate = certify(codes, goal.theta)
        better = estimate.gap < state.best.gap
        # The rounded codes may gain nothing while the path still leads somewhere. With nearly
        # parallel atoms that lasts for as long as the precision allows.
        resolution = 3 * jnp.finfo(values.dtype).eps ** 0.5
        moving = jnp.vdot(new.parts, new.slacks) > resolution * state.best.objective
        best = select(better, (estimate, goal.theta), (state.best, state.theta))
        return State(new, *best, jnp.where(better | moving, 0, state.stalls + 1))

    end, steps = iterate(
        step,
        State(start, unsolved(columns[0]), start.theta, jnp.int32(0)),
        lambda state: (state.best.gap > problem.tol) & (state.stalls < MAX_STALLS),
        jnp.minimum(problem.max_steps, MAX_PATH),
    )
    return Progress(end.best, steps), end.theta


def mehrotra_step(columns: Array, problem: Problem, point: Point) -> tuple[Point, Point]:
    """The next point, and the optimum as a full Newton step sees it, which is the better answer."""
    newton, products = newton_method(columns, problem, point), point.parts * point.slacks
    guess = newton(jnp.zeros_like(products))
    ahead = advance(point, guess, 1)
    centring = (jnp.vdot(ahead.parts, ahead.slacks) / products.sum()) ** 3
    direction = newton(centring * products.mean() - guess.parts * guess.slacks)
    return advance(point, direction, 0.99), jax.tree.map(jnp.add, point, guess)


def advance(point: Point, direction: Point, share: float) -> Point:
    """A full step, or `share` of the way to where a part or a slack would reach zero."""
    fastest = jnp.maximum(-direction.parts / point.parts, -direction.slacks / point.slacks).max()
    length = share / jnp.maximum(fastest, share)
    return Point(*(old + length * move for old, move in zip(point, direction, strict=True)))


def newton_method(columns: Array, problem: Problem, point: Point) -> Callable[[Array], Point]:
    """From what the products of parts and slacks should be, to Newton's direction."""
    assert problem.robust is not None
    (entries, atoms), curvature = columns.shape, problem.robust.curvature
    theta, parts, slacks = point
    ratios, signs = parts / slacks, jnp.array([[1], [-1]], parts.dtype)
    of_codes, of_entries = jnp.split(ratios.sum(axis=0), [atoms])
    of_entries += curvature
    drift = theta @ columns - (slacks[1] - slacks[0])[:atoms] / 2
    if atoms <= entries:
        matrix = (columns.T / of_entries) @ columns + jnp.diag(1 / of_codes)
    else:
        matrix = (columns * of_codes) @ columns.T + jnp.diag(of_entries)
    # Repeated atoms and exact fits make the matrix singular. Refinement undoes the ridge.
    ridge = jnp.finfo(matrix.dtype).eps ** (0.6 if atoms <= entries else 0.75) * jnp.diagonal(
        matrix
    )
    inverse = positive_inverse(matrix + jnp.diag(ridge))

    def direction(goals: Array) -> Point:
        centres = goals / slacks
        codes, errors = jnp.split(centres[0] - centres[1], [atoms])
        rest = problem.sample.values - columns @ codes - errors - curvature * theta

        # θ's move and the atoms' correlations with it keep to one equation, and approach the other.
        def correct(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            move, lifted = pair
            if atoms <= entries:
                change = inverse @ (move @ columns + drift - lifted)
                return move - columns @ change / of_entries, lifted + change / of_codes
            change = inverse @ (rest - columns @ (of_codes * lifted) - of_entries * move)
            return move + change, lifted + change @ columns

        start = (rest / of_entries, 0 * drift) if atoms <= entries else (0 * rest, drift)
        move, lifted = count_up(1 + REFINEMENTS, correct, start)
        tightening = signs * jnp.concatenate([lifted, move])
        return Point(move, centres - parts + ratios * tightening, -tightening)

    return direction
