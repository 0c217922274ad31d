"""An exact engine for small supports: pivot within a few slots, then refill them from all atoms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree, static
from jisrc.core.linalg import matvec, row_norms
from jisrc.core.loops import iterate, select
from jisrc.lasso.engine import DirectEngine, Progress
from jisrc.lasso.engines.tableau import solve_tableau, sweep, tableau_rows
from jisrc.lasso.problem import Dual, Estimate, Problem, certify, optimum_floor, unsolved
from jisrc.lasso.views import EntryView, GramView, gathered

View = EntryView | GramView

# The engine stops when fewer slots than this are free, since it would crawl.
SPARE_SLOTS = 6
# After this many rounds in a row that gain nothing, rounding is all that is left.
MAX_STALLS = 6
# A penalty under this share of the largest correlation is approached over several rounds, in each
# of which it falls by the factor DESCENT. Pivots carry errors in proportion to that fall.
TINY_PENALTY, DESCENT = 2e-4, 0.05


class Slots(NamedTuple):
    """The working set. Each array has one entry or row for each slot."""

    chosen: Array  # which atom it holds
    rows: Array  # the view's row for that atom
    gram: Array
    table: Array  # `gram` swept on the support of `codes`
    codes: Array
    correlations: Array  # with the residual of `codes`
    astray: Array  # whether `table` can no longer be trusted


class State(NamedTuple):
    slots: Slots
    best: Estimate  # with one code for each slot
    best_atoms: Array  # which atoms the slots held then
    pivots: Array
    stalls: Array  # rounds since the last gain
    going: Array


def derive_norms(atoms: Array) -> tuple[Array, None]:
    return row_norms(atoms), None


def derive_transposed(atoms: Array) -> tuple[Array, Array]:
    return row_norms(atoms), atoms.T


def derive_products(atoms: Array) -> tuple[Array, Array]:
    gram = atoms @ atoms.T
    return jnp.sqrt(jnp.diagonal(gram)), gram


@pytree
class ActiveSet(DirectEngine):
    """Solve exactly on `slots` atoms, swap the most violated of the others in, and repeat.

    A step is one pivot. With `width`, each sample's observed entries are gathered first; with
    `complete`, all samples must be complete and the engine works from the Gram matrix.
    """

    slots: int = static(96)
    width: int | None = static(None)
    complete: bool = static(False)

    @property
    def derive(self) -> Callable[[Array], Any]:  # type: ignore[override]
        if self.complete:
            return derive_products
        return derive_transposed if self.width else derive_norms

    def numbers(self, atoms: int, features: int) -> int:
        return self.slots * max(self.slots, atoms, features)

    def batch_products(self, atoms: Array, problems: Problem) -> Any:
        return jax.vmap(matvec, (None, 0))(atoms, problems.sample.values) if self.complete else None

    def solve_sample(
        self, atoms: Array, derived: Any, problem: Problem, codes: Array, extra: Any
    ) -> Progress:
        (norms, matrix), sample = derived, problem.sample
        view: View = EntryView(atoms, sample)
        if self.complete:
            view = GramView(matrix, extra, sample.values @ sample.values)
        elif self.width:
            view = gathered(atoms, matrix, sample, self.width)
        return self.solve(view, norms, problem, codes, self.width or atoms.shape[1])

    def solve(
        self, view: View, norms: Array, problem: Problem, hint: Array, entries: int
    ) -> Progress:
        """Solve one problem, with the support of `hint` in the first slots."""
        size, floor = min(self.slots, len(norms)), optimum_floor(problem, norms)
        roomy = size >= min(len(norms), entries + SPARE_SLOTS)

        slots, zero = fill(view, hint * norms, size), jnp.int32(0)
        descent = DESCENT * (problem.penalty < TINY_PENALTY * jnp.abs(slots.correlations).max())

        def one_round(state: State) -> State:
            slots, estimate, correlations, pivots = settle(
                view, norms, problem, floor, descent, state
            )
            pivots, best = state.pivots + jnp.maximum(pivots, 1), state.best
            # Objectives within rounding of each other are told apart by their gaps.
            doubt = 4 * jnp.finfo(hint.dtype).eps
            cheaper = estimate.objective < best.objective * (1 - doubt)
            level = estimate.objective <= best.objective * (1 + doubt)
            better = cheaper | (level & (estimate.gap < best.gap)) | (estimate.gap <= problem.tol)
            stalls = jnp.where(
                cheaper | (level & (estimate.gap < best.gap / 2)), 0, state.stalls + 1
            )
            kept = select(better, (estimate, slots.chosen), (best, state.best_atoms))
            going = (
                (estimate.gap > problem.tol) & (stalls < MAX_STALLS) & (pivots < problem.max_steps)
            )
            going &= roomy or estimate.support <= size - SPARE_SLOTS
            slots = slots._replace(astray=slots.astray | (stalls > 0))
            slots = lax.cond(going, lambda s: refill(view, s, correlations), lambda s: s, slots)
            return State(slots, *kept, pivots, stalls, going)

        start = State(slots, unsolved(slots.codes), slots.chosen, zero, zero, jnp.bool_(True))
        end, _ = iterate(one_round, start, lambda state: state.going, problem.max_steps)
        codes = jnp.zeros_like(hint).at[end.best_atoms].add(end.best.codes)
        return Progress(end.best._replace(codes=codes), end.pivots)


def fill(view: View, hint: Array, size: int) -> Slots:
    """Zero codes on the atoms that `hint` uses most, and then on those most like the sample."""
    correlations = view.at_zero()
    if size == len(hint):
        chosen = jnp.arange(size, dtype=jnp.int32)
    else:
        priority = jnp.where(hint != 0, shares(hint), shares(correlations) - 1)
        chosen = lax.top_k(priority, size)[1]
    rows = view.rows(chosen)
    gram = view.gram(rows, rows, chosen)
    return Slots(
        chosen,
        rows,
        gram,
        gram,
        jnp.zeros(size, hint.dtype),
        correlations[chosen],
        jnp.bool_(False),
    )


def settle(
    view: View, norms: Array, problem: Problem, floor: Array, descent: Array, state: State
) -> tuple[Slots, Estimate, Array, Array]:
    """Solve within the slots and certify. Also returns all atoms' correlations and the pivots."""
    slots = state.slots
    penalty = jnp.maximum(problem.penalty, descent * jnp.abs(slots.correlations).max())
    budget = jnp.minimum(problem.max_steps - state.pivots, 8 * len(slots.codes) + 32)
    table, codes, signs, pivots = solve_tableau(
        slots.table,
        jnp.diagonal(slots.gram),
        slots.codes,
        slots.correlations,
        penalty,
        problem.tol / 10,
        budget,
    )
    residual, misfit, at_codes = view.residual(codes, slots.rows, slots.chosen)
    # One Newton step, too small to add to the codes, takes their rounding out of the dual point.
    change = jnp.where(signs != 0, -jnp.where(signs != 0, at_codes - penalty * signs, 0) @ table, 0)
    correlations, change = view.price(residual, change, slots.rows)
    at_point = correlations[slots.chosen]
    dual = Dual(
        at_point, jnp.abs(correlations).max(), at_codes @ change, (at_codes - at_point) @ change
    )
    estimate = certify(problem, codes, norms[slots.chosen], misfit, dual, floor)

    # Pivoting that was cut short leaves a tableau that is not swept on the codes' support.
    astray = ((signs != 0) != (codes != 0)).any()
    slots = slots._replace(table=table, codes=codes + change, correlations=at_point, astray=astray)
    return slots, estimate, correlations, pivots


def refill(view: View, slots: Slots, correlations: Array) -> Slots:
    """Swap new atoms in, and make the tableau anew if it has gone astray."""

    def rebuild(slots: Slots) -> Slots:
        table, swept = sweep(slots.gram, slots.codes != 0)
        dropped = jnp.where(swept, 0, slots.codes)
        correlations = slots.correlations + dropped @ slots.gram
        return slots._replace(table=table, codes=slots.codes - dropped, correlations=correlations)

    if len(slots.codes) < len(correlations):
        slots = swap(view, slots, correlations)
    return lax.cond(slots.astray, rebuild, lambda same: same, slots)


def swap(view: View, slots: Slots, correlations: Array) -> Slots:
    """Give the least promising inactive slots to the atoms outside that are most correlated."""
    size, active = len(slots.codes), slots.codes != 0
    count = min(size, len(correlations) - size, max(16, 16 * round(size / 96)))
    scores = shares(correlations)
    newcomers = lax.top_k(scores.at[slots.chosen].set(-1), count)[1]
    spare, places = lax.top_k(jnp.where(active, -2, -scores[slots.chosen]), count)
    places = jnp.where(spare > -2, places, size)

    def put(array: Array, new: Array) -> Array:
        return array.at[places].set(new, mode="drop")

    def put_both_ways(matrix: Array, new: Array) -> Array:
        return put(matrix, new).at[:, places].set(new.T, mode="drop")

    new_rows = view.rows(newcomers)
    chosen, rows = put(slots.chosen, newcomers), put(slots.rows, new_rows)
    products = view.gram(new_rows, rows, chosen)
    gram = put_both_ways(slots.gram, products)
    new_table, drifted = tableau_rows(slots.table, gram, active, products)
    table = put_both_ways(slots.table, new_table)
    return Slots(
        chosen, rows, gram, table, slots.codes, correlations[chosen], slots.astray | drifted
    )


def shares(values: Array) -> Array:
    """Magnitudes from 0 to 1, in float32, for which alone `top_k` is fast."""
    sizes = jnp.abs(values)
    return (sizes / jnp.maximum(sizes.max(), jnp.finfo(sizes.dtype).tiny)).astype(jnp.float32)
