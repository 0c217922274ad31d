"""Follow the Lasso's minimiser as alpha falls (Osborne et al., 2000; Efron et al., 2004).

Between two changes of its support the minimiser moves on a line. There the residual is that of the
least-squares fit on the support, plus alpha times a direction that is orthogonal to it:

    ‖residual‖² = distance² + alpha² ‖direction‖²

So the alpha at which the residual meets a bound, or the square-root Lasso's condition, has a closed
form, and those problems differ from the Lasso only in where they stop.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar
from jisrc.core.compilation import pytree, static
from jisrc.core.hardware import hardware
from jisrc.core.linalg import row_norms, safe_ratio, safe_sqrt
from jisrc.core.loops import count_up, repeat
from jisrc.core.observed import Observed
from jisrc.lasso.views import Atoms
from jisrc.recovery.method import Condition, Outcome, Task, TaskView, capacities
from jisrc.recovery.parameters import Count, Inputs
from jisrc.recovery.penalties import Fit, Penalised, Penalty, fit_of, gap_above
from jisrc.recovery.qr import QR

# The constants here are rules of thumb.
# The first working set holds this many atoms.
FIRST_CAPACITY = 48
# On a CPU the samples take turns if the working set holds over one in this many of the atoms.
SEQUENTIAL_RATIO = 16
# A least-squares residual under this fraction of the whole residual may count as an exact fit.
EXACT_FRACTION = 1e-4
# How often the final codes are refined.
REFINEMENTS = 4
# Reweighting adds this fraction of the largest code to each, so that a zero code can come back.
REWEIGHTING_OFFSET = 0.1


class Knot(NamedTuple):
    """A point of the path at which the support changes."""

    codes: Array
    alpha: Array
    active: Array  # the atom in each place of the working set, or n_atoms in an empty place
    signs: Array  # of each place's code
    factors: QR  # of the active atoms
    spanned: Array  # for each atom, whether the active ones are known to span it
    running: Array
    overflow: Array

    def scatter(self, values: Array) -> Array:
        """One value for each place becomes one for each atom."""
        return jnp.zeros_like(self.codes).at[self.active].set(values, mode="drop")


@pytree
class Homotopy(Penalised):
    """Minimise ½ ‖residual‖² + alpha · penalty + ½ ridge ‖codes‖².

    `rounding` is the relative spacing of the floats that the user's data came in.
    """

    rounding: Scalar
    ridge: Scalar | None = None
    capacity: int = static(0)

    # Whether the path stops at a given alpha, so that the codes have the Lasso's derivative.
    is_lasso = True

    @classmethod
    def of(
        cls, inputs: Inputs, penalty: Penalty, tol: Scalar, max_steps: Count | None, **fields: Any
    ) -> Self:
        """The method with the `rounding` and the default `max_steps` that suit the `inputs`."""
        atoms, values = inputs.dictionary.atoms, inputs.observed.values
        rounding = float(max(np.finfo(atoms.dtype).eps, np.finfo(values.dtype).eps))
        max_steps = 10 * min(atoms.shape) + len(atoms) + 100 if max_steps is None else max_steps
        return cls(tol, max_steps, penalty, rounding, **fields)

    def attempts(self, n_atoms: int, n_features: int) -> list[Self]:
        most = min(n_atoms, n_features) if self.ridge is None else n_atoms
        return [dataclasses.replace(self, capacity=c) for c in capacities(FIRST_CAPACITY, most)]

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return max(n_atoms, self.capacity * (n_features + self.capacity) // 2)

    def lanes(self, n_atoms: int) -> int:
        """Large factors stay in the cache only if the samples take turns."""
        large = SEQUENTIAL_RATIO * self.capacity > n_atoms
        return 1 if hardware().sequential and large else hardware().lanes

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        return super().condition(atoms, samples) if self.is_lasso and self.ridge is None else None

    def final_alpha(self, view: TaskView, distance: Array, squared_length: Array) -> Array:
        """Where to stop if the support stays as it is. `squared_length` is ‖direction‖²."""
        return view.alpha

    def certify(self, view: TaskView, codes: Array, direction: Array) -> Outcome:
        """The gap of the final `codes`. `direction` is their residual's derivative in alpha."""
        _, misfit, correlations = fit_of(view, codes)
        shrinkage = 0 * codes if self.ridge is None else self.ridge * view.scale**2 * codes
        fit = Fit(codes, misfit + codes @ shrinkage, correlations - shrinkage)
        return Outcome(codes, self.penalty.gap(view, fit))

    def augment(self, vectors: Array, own: Array) -> jax.Array:
        """Append the ridge as one more feature for each place. `own` holds the entries there."""
        if self.ridge is None:
            return jnp.asarray(vectors)
        return jnp.concatenate([vectors, jnp.sqrt(self.ridge) * own], axis=-1)

    @property
    def negligible(self) -> Array:
        """The relative size under which a residual or a code is only rounding."""
        return jnp.maximum(4 * self.rounding, jnp.finfo(jnp.result_type(self.rounding)).eps ** 0.75)

    def start(self, view: TaskView) -> Knot:
        alpha = self.penalty.dual_norm(view.rmatvec(view.target))
        codes, zeros = jnp.zeros_like(view.scale), jnp.zeros(self.capacity, alpha.dtype)
        active = jnp.full(self.capacity, len(codes), jnp.int32)
        factors = QR(jnp.outer(zeros, self.augment(view.target, zeros)), jnp.outer(zeros, zeros))
        return Knot(codes, alpha, active, zeros, factors, codes > 0, alpha > 0, jnp.bool_(False))

    def unfinished(self, state: Knot) -> Array:
        return state.running

    def step(self, view: TaskView, knot: Knot) -> Knot:
        """Go down to the next alpha at which an atom joins or leaves.

        On the way the codes are fit − alpha · move, the residual is rest + alpha · direction, and
        its correlations are offsets + alpha · slopes.
        """
        (basis, mixing), alpha, n_features = knot.factors, knot.alpha, len(view.target)
        eps, norm = jnp.finfo(alpha.dtype).eps, row_norms(view.target)
        in_basis = mixing @ knot.signs
        coordinates, rest = knot.factors.split(self.augment(view.target, 0 * in_basis))
        direction, distance, squared_length = in_basis @ basis, row_norms(rest), in_basis @ in_basis
        signs, fit, move = map(knot.scatter, (knot.signs, coordinates @ mixing, in_basis @ mixing))
        offsets, slopes = (view.rmatvec(part[:n_features]) for part in (rest, direction))
        small = EXACT_FRACTION * alpha * jnp.sqrt(squared_length)
        small = jnp.clip(small, eps**0.75 * norm, self.negligible * norm)
        exact = (distance <= small) & (self.ridge is None)

        # The alpha at which each atom's correlation reaches it, and at which each code reaches 0.
        side = jnp.ones_like(offsets) if self.penalty.positive else jnp.sign(offsets)
        closing = 1 - side * slopes
        joins = jnp.where((closing > eps**0.7) & ~knot.spanned, side * offsets / closing, 0)
        # At the path's end all events meet, and only rounding would decide which comes first.
        joins = jnp.where(exact | (joins < alpha * eps**0.7), 0, joins)
        crossing = signs * fit < -self.negligible * jnp.abs(fit).max()
        leaves = crossing * safe_ratio(-signs * fit, -signs * move, alpha)
        events = jnp.where(signs == 0, joins, leaves)
        atom = jnp.argmax(events)
        final = self.final_alpha(view, jnp.where(exact, 0, distance), squared_length)
        final = jnp.minimum(final, alpha)
        alpha = jnp.clip(events[atom], final, alpha)
        moved = knot._replace(codes=fit - alpha * move, alpha=alpha, running=alpha > final)
        return self.pivot(view, moved, atom, side[atom])

    def pivot(self, view: TaskView, knot: Knot, atom: Array, sign: Array) -> Knot:
        """Let `atom` leave the support if it is inside, and else join it with that `sign`."""
        empty, eps = len(knot.codes), jnp.finfo(knot.codes.dtype).eps
        is_atom, inside = jnp.arange(empty) == atom, (knot.active == atom).any()
        place = jnp.argmax(knot.active == jnp.where(inside, atom, empty))
        unit = (jnp.arange(self.capacity) == place).astype(knot.codes.dtype)
        leaves, full = knot.running & inside, knot.active[place] < empty
        factors = jax.lax.cond(leaves, QR.delete, lambda same, _: same, knot.factors, place)
        row = self.augment(view.take(atom), ~full * view.scale[atom] * unit)
        coordinates, remainder = factors.split(row)
        independent = row_norms(remainder) > eps**0.75 * row_norms(row)
        wanted = knot.running & ~inside & (independent | (full & (self.ridge is not None)))
        joins, overflow = wanted & ~full, wanted & full
        changed = (joins | leaves) & (unit > 0)
        return knot._replace(
            codes=jnp.where(is_atom & leaves, 0, knot.codes),
            active=jnp.where(changed, jnp.where(joins, atom, empty), knot.active).astype("i4"),
            signs=jnp.where(changed, joins * sign, knot.signs),
            factors=factors.insert(place, coordinates, remainder, joins),
            spanned=~leaves & (knot.spanned | (is_atom & ~wanted)),
            running=knot.running & ~overflow,
            overflow=overflow,
        )

    def finish(self, view: TaskView, knot: Knot) -> Outcome:
        """Refine the codes against the atoms themselves, as the updates have left some rounding."""
        (basis, mixing), used = knot.factors, jnp.abs(knot.signs)
        own = jnp.diag(view.scale[knot.active])
        rows = used[:, None] * self.augment(view.take(knot.active), own)
        target = self.augment(view.target, 0 * used)

        def refine(pair: tuple, _: None) -> tuple:
            codes, direction = pair
            direction += mixing @ (knot.signs - rows @ direction) @ basis
            error = target - codes @ rows - knot.alpha * direction
            return codes + basis @ error @ mixing, direction

        codes, direction = repeat(refine, (0 * used, 0 * target), jnp.zeros(REFINEMENTS))
        codes = jnp.where(knot.signs * codes > self.negligible * jnp.abs(codes).max(), codes, 0)
        outcome = self.certify(view, knot.scatter(codes), direction)
        return outcome._replace(codes=view.scale * outcome.codes, overflow=knot.overflow)

    def dual_terms(self, view: TaskView, codes: Array, direction: Array) -> tuple[Array, ...]:
        """θ · sample, ‖θ‖ and the dual norm of its correlations, for θ = residual and direction."""
        points = jnp.stack([view.residual_of(codes), direction])
        dual_norms = [self.penalty.dual_norm(view.rmatvec(point)) for point in points]
        return points @ view.target, row_norms(points), jnp.stack(dual_norms)


@pytree
class Bounded(Homotopy):
    """Minimise the penalty where ‖residual‖ ≤ noise."""

    noise: Scalar = 0.0

    is_lasso = False

    @property
    def negligible(self) -> Array:
        return jnp.maximum(super().negligible, self.tol / 100)

    def final_alpha(self, view: TaskView, distance: Array, squared_length: Array) -> Array:
        squared = safe_ratio(self.noise**2 - distance**2, squared_length, jnp.inf)
        return jnp.where(self.noise > distance, safe_sqrt(squared), 0)

    def certify(self, view: TaskView, codes: Array, direction: Array) -> Outcome:
        products, norms, dual_norms = self.dual_terms(view, codes, direction)
        allowed = self.noise + jnp.maximum(self.tol, self.negligible) * row_norms(view.target)
        fits, objective = norms[0] <= allowed, self.penalty.value(codes)
        lowest = jnp.maximum(safe_ratio(products - self.noise * norms, dual_norms).max(), 0)
        gap = jnp.where(fits, gap_above(view, codes, objective, objective - lowest), jnp.inf)
        # A residual with which no atom correlates is the smallest that any code leaves.
        smallest = dual_norms[0] <= jnp.finfo(gap.dtype).eps ** 0.5 * view.largest_norm() * norms[0]
        return Outcome(codes, gap, fits | ~smallest)


@pytree
class SquareRoot(Homotopy):
    """Minimise ‖residual‖ + alpha · penalty."""

    is_lasso = False

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        task = super().pose(atoms, sample)
        if self.penalty.alpha is not None:
            return task
        # The largest correlation with pure noise, divided by that noise's norm, stays under this.
        largest = TaskView(atoms, *task).largest_norm()
        alpha = largest * jnp.sqrt(jnp.log(2.0 * atoms.n_atoms) / sample.mask.sum().clip(min=1))
        return task._replace(alpha=alpha.astype(largest.dtype))

    def final_alpha(self, view: TaskView, distance: Array, squared_length: Array) -> Array:
        cosine = safe_sqrt(1 - view.alpha**2 * squared_length)
        return safe_ratio(view.alpha * distance, cosine, jnp.inf)

    def certify(self, view: TaskView, codes: Array, direction: Array) -> Outcome:
        products, norms, dual_norms = self.dual_terms(view, codes, direction)
        objective = norms[0] + view.alpha * self.penalty.value(codes)
        lowest = safe_ratio(products, jnp.maximum(norms, safe_ratio(dual_norms, view.alpha))).max()
        return Outcome(codes, gap_above(view, codes, objective, objective - lowest))


@pytree
class Reweighted(Bounded):
    """Solve again `rounds` times, with the weights 1 / (|codes| + a tenth of the largest code)."""

    rounds: Count = 4

    def drive(self, atoms: Atoms, tasks: Task) -> tuple[Outcome, Array]:
        solve, offset = super().drive, REWEIGHTING_OFFSET

        def again(_: Array, last: tuple[Outcome, Array]) -> tuple[Outcome, Array]:
            sizes = jnp.abs(last[0].codes)
            scale = safe_ratio(sizes, sizes.max(axis=1, keepdims=True), 1 - offset) + offset
            new, steps = solve(atoms, tasks._replace(scale=scale))
            return new._replace(overflow=new.overflow | last[0].overflow), last[1] + steps

        # Zero codes give all atoms the weight 1, so the first round needs no program of its own.
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(solve, atoms, tasks))
        return count_up(1 + self.rounds, again, blank)
