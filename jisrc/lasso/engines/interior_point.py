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
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import positive_inverse
from jisrc.core.loops import count_up, iterate, select
from jisrc.lasso.engine import DirectEngine, Progress, Stage
from jisrc.lasso.engines.active_set import magnitudes
from jisrc.lasso.problem import Estimate, Problem, unsolved
from jisrc.lasso.robust import certifier, cost, gradient
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver
from jisrc.lasso.views import gather

# The constants here are rules of thumb.
# After MAX_STALLS steps in a row that gain nothing, or MAX_PATH in all, only rounding is left.
MAX_STALLS, MAX_PATH = 5, 100
# The sizes of working set that are tried in turn, while they are at most a third of the atoms.
CAPACITIES = 64, 192, 576
# After this many rounds, or once the support fills this fraction of it, a larger set is faster.
MAX_ROUNDS, MAX_FILL = 10, 0.75
# How often the solution of each Newton system is refined.
REFINEMENTS = 3
# A step goes at most this fraction of the way to the boundary.
TO_BOUNDARY = 0.99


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
    running: Array


@pytree
class InteriorPoint(DirectEngine, Solver):
    """Solve on a working set of `capacity` atoms, swap the worst violators in, and repeat.

    A `capacity` of None takes all atoms. With `width`, each sample's observed entries are gathered
    first.
    """

    capacity: int | None = static(None)
    width: int | None = static(None)

    derive = staticmethod(jnp.transpose)

    def default_max_steps(self, atoms: int, features: int) -> int:
        return 1000

    def precision(self, atoms: Array, problems: Problem) -> Any:
        return np.float64

    def solve_on_host(self, run: HostRun, stages: list[Stage]) -> None:
        shape, width = run.dictionary.atoms.shape, run.gather_width(eighths=(1, 3, 6))
        for capacity in [*(each for each in CAPACITIES if 3 * each <= shape[0]), None]:
            run.apply(Stage(InteriorPoint(capacity, width)), run.pending(), np.float64, chunk=4)

    def numbers(self, atoms: int, features: int) -> int:
        return atoms * features // 4

    def solve_sample(
        self, atoms: Array, derived: Any, problem: Problem, codes: Array, extra: Any
    ) -> Progress:
        sample, columns = problem.sample, derived
        if self.width:
            gathered, sample = gather(atoms, derived, sample, self.width)
            columns = gathered.columns
        columns, problem = columns * sample.mask[:, None], problem._replace(sample=sample)
        if self.capacity is None:
            return follow_path(columns, problem)[0]
        return solve_working_sets(columns, problem, codes, self.capacity)


def solve_working_sets(columns: Array, problem: Problem, init: Array, capacity: int) -> Progress:
    """Solve one problem, or stop when its support takes up most of the working set."""
    assert problem.robust is not None
    certify = certifier(columns, problem)

    def one_round(state: Round) -> Round:
        (best, steps), codes, theta, _ = state
        index = lax.top_k(jnp.where(codes != 0, 2, magnitudes(theta @ columns)), capacity)[1]
        # While better atoms are still outside, a rough answer finds them as well as a fine one.
        tol = jnp.maximum(jnp.minimum(best.gap, 1) ** 2 / 100, problem.tol / 2)
        subproblem = problem._replace(tol=tol, max_steps=problem.max_steps - steps)
        (found, taken), theta = follow_path(columns[:, index], subproblem)
        estimate = certify(jnp.zeros_like(init).at[index].set(found.codes), theta)
        better = (estimate.objective < best.objective) | (estimate.gap < best.gap)
        progress = Progress(select(better, estimate, best), steps + taken)
        running = (estimate.gap > problem.tol) & (progress.steps < problem.max_steps)
        running &= found.support < MAX_FILL * capacity
        return Round(progress, estimate.codes, theta, running)

    theta = gradient(problem.robust, problem.sample.values - columns @ init)
    start = Round(Progress(unsolved(init), jnp.int32(0)), init, theta, jnp.bool_(True))
    return iterate(one_round, start, lambda state: state.running, MAX_ROUNDS)[0].progress


def follow_path(columns: Array, problem: Problem) -> tuple[Progress, Array]:
    """Follow the central path of one problem. Also returns the dual point θ.

    `columns` is the atoms transposed, with zeros at the hidden entries.
    """
    (entries, atoms), loss, values = columns.shape, problem.robust, problem.sample.values
    assert loss is not None
    slacks = jnp.concatenate([jnp.full(atoms, problem.penalty), jnp.full(entries, loss.slope)])
    slacks, certify = jnp.stack([slacks, slacks]), certifier(columns, problem)
    # Every product of a part and its slack starts at what an entry costs under the zero code.
    product = cost(loss, values).sum() / jnp.maximum(problem.sample.mask.sum(), 1)
    start = Point(jnp.zeros_like(values), jnp.where(product > 0, product, 1) / slacks, slacks)

    def step(state: State) -> State:
        new, predicted = mehrotra_step(columns, problem, state.point)
        # Of each part and its slack, the one that is heading for zero shrinks more.
        kept = predicted.parts / state.point.parts > predicted.slacks / state.point.slacks
        codes = jnp.where(kept.any(axis=0), predicted.parts[0] - predicted.parts[1], 0)[:atoms]
        estimate = certify(codes, predicted.theta)
        better = estimate.gap < state.best.gap
        # The rounded codes may gain nothing while the path still leads somewhere. With nearly
        # parallel atoms that lasts for as long as the precision allows.
        resolution = 3 * jnp.finfo(values.dtype).eps ** 0.5
        moving = jnp.vdot(new.parts, new.slacks) > resolution * state.best.objective
        best = select(better, (estimate, predicted.theta), (state.best, state.theta))
        return State(new, *best, jnp.where(better | moving, 0, state.stalls + 1))

    end, steps = iterate(
        step,
        State(start, unsolved(columns[0]), start.theta, jnp.int32(0)),
        lambda state: (state.best.gap > problem.tol) & (state.stalls < MAX_STALLS),
        jnp.minimum(problem.max_steps, MAX_PATH),
    )
    return Progress(end.best, steps), end.theta


def mehrotra_step(columns: Array, problem: Problem, point: Point) -> tuple[Point, Point]:
    """The next point, and the end of the full predictor step, which is nearer to the optimum."""
    newton, products = newton_method(columns, problem, point), point.parts * point.slacks
    predictor = newton(jnp.zeros_like(products))
    ahead = advance(point, predictor, 1)
    centring = (jnp.vdot(ahead.parts, ahead.slacks) / products.sum()) ** 3
    direction = newton(centring * products.mean() - predictor.parts * predictor.slacks)
    return advance(point, direction, TO_BOUNDARY), jax.tree.map(jnp.add, point, predictor)


def advance(point: Point, direction: Point, fraction: float) -> Point:
    """A full step, or `fraction` of the way to where a part or a slack would reach zero."""
    fastest = jnp.maximum(-direction.parts / point.parts, -direction.slacks / point.slacks).max()
    length = fraction / jnp.maximum(fastest, fraction)
    return Point(*(old + length * move for old, move in zip(point, direction, strict=True)))


def newton_method(columns: Array, problem: Problem, point: Point) -> Callable[[Array], Point]:
    """A function that gives Newton's direction towards given products of parts and slacks."""
    assert problem.robust is not None
    (entries, atoms), curvature = columns.shape, problem.robust.curvature
    theta, parts, slacks = point
    ratios, signs = parts / slacks, jnp.array([[1], [-1]], parts.dtype)
    # The system's diagonal scalings, for the codes and for the entries' errors.
    of_codes, of_entries = jnp.split(ratios.sum(axis=0), [atoms])
    of_entries += curvature
    drift = theta @ columns - (slacks[1] - slacks[0])[:atoms] / 2
    if atoms <= entries:
        matrix = (columns.T / of_entries) @ columns + jnp.diag(1 / of_codes)
    else:
        matrix = (columns * of_codes) @ columns.T + jnp.diag(of_entries)
    # Repeated atoms and exact fits make the matrix singular. Refinement undoes the ridge.
    ridge = jnp.finfo(matrix.dtype).eps ** (0.6 if atoms <= entries else 0.75)
    inverse = positive_inverse(matrix + jnp.diag(ridge * jnp.diagonal(matrix)))

    def direction(goals: Array) -> Point:
        centres = goals / slacks
        codes, errors = jnp.split(centres[0] - centres[1], [atoms])
        rest = problem.sample.values - columns @ codes - errors - curvature * theta

        # The move of θ and that of its correlations with the atoms must meet two equations. Each
        # pass of iterative refinement keeps one of them exact, and lowers the other's error.
        def correct(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            move, correlations = pair
            if atoms <= entries:
                change = inverse @ (move @ columns + drift - correlations)
                return move - columns @ change / of_entries, correlations + change / of_codes
            change = inverse @ (rest - columns @ (of_codes * correlations) - of_entries * move)
            return move + change, correlations + change @ columns

        start = (rest / of_entries, 0 * drift) if atoms <= entries else (0 * rest, drift)
        move, correlations = count_up(1 + REFINEMENTS, correct, start)
        tightening = signs * jnp.concatenate([correlations, move])
        return Point(move, centres - parts + ratios * tightening, -tightening)

    return direction
