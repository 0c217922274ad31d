"""An exact engine for small supports: pivot within a working set, then refill it from all atoms."""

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
from jisrc.lasso.engines.tableau import build_tableau, solve_tableau, tableau_rows
from jisrc.lasso.problem import Dual, Estimate, Problem, certify, optimum_floor, unsolved
from jisrc.lasso.views import Dense, GramView, MaskedView, View, gather

# The constants here are rules of thumb.
# The engine stops when the working set has room for fewer new atoms than this, as it would crawl.
SPARE_CAPACITY = 6
# After this many rounds in a row that gain nothing, rounding is all that is left.
MAX_STALLS = 6
# A penalty under TINY_PENALTY times the largest correlation is approached by continuation: each
# round multiplies it by CONTINUATION. The pivots' errors grow with the fall within one round.
TINY_PENALTY, CONTINUATION = 2e-4, 0.05
# A round may take PIVOTS_PER_ATOM pivots for each atom of the working set, and EXTRA_PIVOTS more.
PIVOTS_PER_ATOM, EXTRA_PIVOTS = 8, 32
# A round swaps in one block of SWAP_BLOCK atoms for every ATOMS_PER_BLOCK of the working set.
SWAP_BLOCK, ATOMS_PER_BLOCK = 16, 96


class WorkingSet(NamedTuple):
    """The atoms on which the engine pivots. Each array has one entry or row for each of them."""

    chosen: Array  # each atom's index in the dictionary
    rows: Array  # the atoms as the view's vectors
    gram: Array
    tableau: Array  # `gram` swept on the support of `codes`
    codes: Array
    correlations: Array  # with the residual of `codes`
    stale: Array  # whether `tableau` must be built anew


class State(NamedTuple):
    working: WorkingSet
    best: Estimate  # with one code for each atom of `best_chosen`
    best_chosen: Array
    pivots: Array
    stalls: Array  # the rounds since the last gain
    running: Array


def derive_norms(atoms: Array) -> tuple[Array, None]:
    return row_norms(atoms), None


def derive_transposed(atoms: Array) -> tuple[Array, Array]:
    return row_norms(atoms), atoms.T


def derive_gram(atoms: Array) -> tuple[Array, Array]:
    gram = atoms @ atoms.T
    return jnp.sqrt(jnp.diagonal(gram)), gram


@pytree
class ActiveSet(DirectEngine):
    """Solve exactly on a working set of `capacity` atoms, swap the worst violators in, and repeat.

    A step is one pivot. With `width`, each sample's observed entries are gathered first. With
    `complete`, all samples must be complete, and the engine works from the Gram matrix.
    """

    capacity: int = static(96)
    width: int | None = static(None)
    complete: bool = static(False)

    @property
    def derive(self) -> Callable[[Array], Any]:  # type: ignore[override]
        if self.complete:
            return derive_gram
        return derive_transposed if self.width else derive_norms

    def numbers(self, atoms: int, features: int) -> int:
        return self.capacity * max(self.capacity, atoms, features)

    def batch_products(self, atoms: Array, problems: Problem) -> Any:
        return jax.vmap(matvec, (None, 0))(atoms, problems.sample.values) if self.complete else None

    def solve_sample(
        self, atoms: Array, derived: Any, problem: Problem, codes: Array, extra: Any
    ) -> Progress:
        (norms, matrix), sample = derived, problem.sample
        view: View = MaskedView(Dense(atoms), sample)
        if self.complete:
            view = GramView(matrix, extra, sample.values @ sample.values)
        elif self.width:
            view = MaskedView(*gather(atoms, matrix, sample, self.width))
        return self.solve(view, norms, problem, codes, self.width or atoms.shape[1])

    def solve(
        self, view: View, norms: Array, problem: Problem, init: Array, entries: int
    ) -> Progress:
        """Solve one problem of at most `entries` observed entries, from the support of `init`."""
        size, floor = min(self.capacity, len(norms)), optimum_floor(problem, norms)
        holds_any_support = size >= min(len(norms), entries + SPARE_CAPACITY)

        working, zero = first_working_set(view, init * norms, size), jnp.int32(0)
        tiny = problem.penalty < TINY_PENALTY * jnp.abs(working.correlations).max()
        continuation = CONTINUATION * tiny

        def one_round(state: State) -> State:
            working, estimate, correlations, pivots = solve_working_set(
                view, norms, problem, floor, continuation, state
            )
            pivots, best = state.pivots + jnp.maximum(pivots, 1), state.best
            # Objectives within rounding of each other are told apart by their gaps.
            rounding = 4 * jnp.finfo(init.dtype).eps
            cheaper = estimate.objective < best.objective * (1 - rounding)
            tied = estimate.objective <= best.objective * (1 + rounding)
            better = cheaper | (tied & (estimate.gap < best.gap)) | (estimate.gap <= problem.tol)
            gained = cheaper | (tied & (estimate.gap < best.gap / 2))
            stalls = jnp.where(gained, 0, state.stalls + 1)
            kept = select(better, (estimate, working.chosen), (best, state.best_chosen))
            running = (estimate.gap > problem.tol) & (stalls < MAX_STALLS)
            running &= pivots < problem.max_steps
            running &= holds_any_support or estimate.support <= size - SPARE_CAPACITY
            working = working._replace(stale=working.stale | (stalls > 0))
            working = lax.cond(
                running, lambda old: refill(view, old, correlations), lambda same: same, working
            )
            return State(working, *kept, pivots, stalls, running)

        start = State(working, unsolved(working.codes), working.chosen, zero, zero, jnp.bool_(True))
        end, _ = iterate(one_round, start, lambda state: state.running, problem.max_steps)
        codes = jnp.zeros_like(init).at[end.best_chosen].add(end.best.codes)
        return Progress(end.best._replace(codes=codes), end.pivots)


def first_working_set(view: View, init: Array, size: int) -> WorkingSet:
    """Zero codes on the atoms that `init` uses most, and then on those most like the sample."""
    correlations = view.rmatvec(view.target)
    if size == len(init):
        chosen = jnp.arange(size, dtype=jnp.int32)
    else:
        priority = jnp.where(init != 0, magnitudes(init), magnitudes(correlations) - 1)
        chosen = lax.top_k(priority, size)[1]
    rows, codes = view.take(chosen), jnp.zeros(size, init.dtype)
    gram = view.inner(rows, rows, chosen)
    return WorkingSet(chosen, rows, gram, gram, codes, correlations[chosen], jnp.bool_(False))


def solve_working_set(
    view: View, norms: Array, problem: Problem, floor: Array, continuation: Array, state: State
) -> tuple[WorkingSet, Estimate, Array, Array]:
    """Solve within the working set and certify. Also returns all correlations and the pivots."""
    chosen, rows, gram, tableau, codes, correlations, _ = state.working
    penalty = jnp.maximum(problem.penalty, continuation * jnp.abs(correlations).max())
    most = PIVOTS_PER_ATOM * len(codes) + EXTRA_PIVOTS
    budget, tol = jnp.minimum(problem.max_steps - state.pivots, most), problem.tol / 10
    tableau, codes, signs, pivots = solve_tableau(
        tableau, jnp.diagonal(gram), codes, correlations, penalty, tol, budget
    )
    residual, misfit, at_codes = view.residual(codes, rows, chosen)
    # One Newton step, too small to add to the codes, takes their rounding out of the dual point.
    # A Gram matrix's own rounding is as large as that step, so there it is not taken.
    change, active = jnp.zeros_like(codes), signs != 0
    if not isinstance(view, GramView):
        change = jnp.where(active, -jnp.where(active, at_codes - penalty * signs, 0) @ tableau, 0)
        residual -= change @ rows
    correlations = view.rmatvec(residual)
    at_point = correlations[chosen]
    dual = Dual(
        at_point, jnp.abs(correlations).max(), at_codes @ change, (at_codes - at_point) @ change
    )
    estimate = certify(problem, codes, norms[chosen], misfit, dual, floor)

    # Pivoting that was cut short leaves a tableau that is not swept on the codes' support.
    stale = (active != (codes != 0)).any()
    working = WorkingSet(chosen, rows, gram, tableau, codes + change, at_point, stale)
    return working, estimate, correlations, pivots


def refill(view: View, working: WorkingSet, correlations: Array) -> WorkingSet:
    """Swap new atoms in, and build the tableau anew if it is stale."""

    def rebuild(old: WorkingSet) -> WorkingSet:
        tableau, swept = build_tableau(old.gram, old.codes != 0)
        dropped = jnp.where(swept, 0, old.codes)
        correlations = old.correlations + dropped @ old.gram
        return old._replace(tableau=tableau, codes=old.codes - dropped, correlations=correlations)

    if len(working.codes) < len(correlations):
        working = swap(view, working, correlations)
    return lax.cond(working.stale, rebuild, lambda same: same, working)


def swap(view: View, old: WorkingSet, correlations: Array) -> WorkingSet:
    """Replace the least correlated inactive atoms by the most correlated ones from outside."""
    size, active = len(old.codes), old.codes != 0
    count = min(size, len(correlations) - size, SWAP_BLOCK * max(1, round(size / ATOMS_PER_BLOCK)))
    scores = magnitudes(correlations)
    newcomers = lax.top_k(scores.at[old.chosen].set(-1), count)[1]
    spare, places = lax.top_k(jnp.where(active, -2, -scores[old.chosen]), count)
    places = jnp.where(spare > -2, places, size)

    def put(array: Array, new: Array) -> jax.Array:
        return jnp.asarray(array).at[places].set(new, mode="drop")

    def put_both_ways(matrix: Array, new: Array) -> jax.Array:
        return put(matrix, new).at[:, places].set(new.T, mode="drop")

    new_rows = view.take(newcomers)
    chosen, rows = put(old.chosen, newcomers), put(old.rows, new_rows)
    products = view.inner(new_rows, rows, chosen)
    gram = put_both_ways(old.gram, products)
    entries, drifted = tableau_rows(old.tableau, gram, active, products)
    tableau, stale = put_both_ways(old.tableau, entries), old.stale | drifted
    return WorkingSet(chosen, rows, gram, tableau, old.codes, correlations[chosen], stale)


def magnitudes(values: Array) -> jax.Array:
    """Absolute values scaled to at most 1, in float32, for which alone `top_k` is fast."""
    sizes = jnp.abs(values)
    return (sizes / jnp.maximum(sizes.max(), jnp.finfo(sizes.dtype).tiny)).astype(jnp.float32)
