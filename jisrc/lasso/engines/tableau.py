"""Solve a small Lasso exactly from its Gram matrix, by pivoting one atom in or out at a time.

With A the active atoms and I the rest, the tableau is the Gram matrix G swept on A:

    [ −G_AA⁻¹        G_AA⁻¹ G_AI             ]
    [ G_IA G_AA⁻¹    G_II − G_IA G_AA⁻¹ G_AI ]

Moving one atom in or out changes it by a rank-one term. As in Goldfarb and Idnani's method (1983),
an atom that depends on the active ones pushes one of them out before it is pivoted in. So G_AA is
never singular, even with repeated atoms or more atoms than observed entries.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array
from jisrc.core.loops import iterate

# What `entering` holds when no atom is on its way in.
REPAIRING, OPTIMAL = -1, -2
# The tableau has drifted if refining a row changes it by more than this fraction: a rule of thumb.
MAX_DRIFT = 0.01


class Pivoting(NamedTuple):
    """The current tableau is `apply_update(tableau, update)`.

    The update waits for the next pass of the loop, as XLA vectorises it only if it is not fused
    with its inputs.
    """

    tableau: Array
    update: tuple[Array, Array, Array]
    diagonal: Array
    basic: Array  # at the minimum for these signs: an active atom's code, another's correlation
    codes: Array  # a point on the way to that minimum, with the same signs
    signs: Array  # zero for an inactive atom
    entering: Array
    margins: Array  # the fraction by which each atom's correlation must exceed the penalty to enter


def apply_update(tableau: Array, update: tuple[Array, Array, Array]) -> Array:
    """Clear the pivot's row and column, then subtract the rank-one term."""
    keep, column, row = update
    return tableau * keep[:, None] * keep - column[:, None] * row


def choose(state: Pivoting, penalty: Array, noise: Array) -> Pivoting:
    """Pick the inactive atom that lowers the objective most, unless a sign needs repair."""
    violation = jnp.maximum(jnp.abs(state.basic) - penalty - penalty * state.margins, 0) / penalty
    gain = violation**2 / jnp.maximum(state.diagonal, noise)
    score = jnp.where(state.signs == 0, gain, jnp.where(state.basic * state.signs < 0, jnp.inf, 0))
    best = jnp.argmax(score).astype(jnp.int32)
    choice = jnp.where(score[best] == jnp.inf, REPAIRING, jnp.where(score[best] > 0, best, OPTIMAL))
    return state._replace(entering=jnp.where(state.entering >= 0, state.entering, choice))


def pivot(state: Pivoting, penalty: Array, noise: Array) -> Pivoting:
    """Move towards the minimum with the entering atom; pivot it in, or a blocking one out."""
    tableau, update, diagonal, basic, codes, signs, entering, margins = state
    tableau, places = apply_update(tableau, update), jnp.arange(len(codes))
    sign = jnp.sign(jnp.where(codes[entering] != 0, codes[entering], basic[entering]))
    violation = jnp.where(entering >= 0, basic[entering] - penalty * sign, 0)
    # The entering atom's distance from the active ones is only as exact as its weights on them.
    weights = jnp.where(signs != 0, tableau[entering], places == entering)
    uncertainty = noise[entering] + weights**2 @ noise / 10
    # An atom that may depend on the active ones comes in only by pushing one of them out.
    dependent = (entering >= 0) & (diagonal[entering] <= uncertainty)
    amount = violation / jnp.maximum(diagonal[entering], 1e-3 * uncertainty)
    target = jnp.where(signs != 0, basic - amount * weights, amount * weights)

    # The ratio test: at what fraction of the way to `target` each code reaches zero, or else 2.
    crosses = target * (signs + sign * (places == entering)) < 0
    ratios = jnp.where(crosses, codes / (codes - target), 2)
    blocking = jnp.argmin(ratios).astype(jnp.int32)
    blocked, leaves = ratios[blocking] < 2, (ratios[blocking] < 2) & (blocking != entering)
    codes += jnp.where(blocked, ratios[blocking], ~dependent) * (target - codes)

    # If there is no pivot, the entering atom was chosen only through rounding, and stays out.
    pivots = leaves | ~(dependent | blocked)
    place = jnp.where(leaves, blocking, entering)
    here = (places == place) & pivots
    column = jnp.where(here, jnp.where(leaves, 1, -1), tableau[place])
    keep, row = (~here).astype(codes.dtype), jnp.where(pivots, column / diagonal[place], 0)
    shift = jnp.where(leaves, basic[place], violation)
    # Rounding alone could swap two near copies for ever, so each such exit raises the margin.
    raised = jnp.where(leaves, 10 * margins, jnp.inf)
    return Pivoting(
        tableau,
        (keep, column, row),
        diagonal * keep - column * row,
        jnp.where(here, penalty * signs, basic) - shift * row,
        jnp.where((places == place) & (leaves | ~pivots), 0, codes),
        jnp.where(here, jnp.where(leaves, 0, sign), signs),
        jnp.where(leaves, entering, REPAIRING),
        jnp.where((places == place) & (dependent | ~pivots), raised, margins),
    )


def solve_tableau(
    tableau: Array,
    squared_norms: Array,
    codes: Array,
    correlations: Array,
    penalty: Array,
    tol: Array,
    max_pivots: Array,
) -> tuple[Array, Array, Array, Array]:
    """Minimise from `codes`, which have those `correlations` and a `tableau` swept for them.

    `squared_norms` is the diagonal of the Gram matrix. An atom enters if its correlation is above
    the penalty by the fraction `tol`. Returns the tableau, the codes, their signs and the number of
    pivots.
    """
    noise, eps = pivot_noise(squared_norms), jnp.finfo(codes.dtype).eps
    signs, zero = jnp.sign(codes), jnp.zeros_like(codes)
    basic = jnp.where(signs != 0, codes, correlations)
    basic -= jnp.where(signs != 0, correlations - penalty * signs, 0) @ tableau
    margins = zero + jnp.maximum(tol, eps * jnp.abs(correlations).max() / penalty)
    update, entering = (zero + 1, zero, zero), jnp.int32(REPAIRING)
    start = Pivoting(tableau, update, jnp.diagonal(tableau), basic, codes, signs, entering, margins)
    end, pivots = iterate(
        lambda state: choose(pivot(state, penalty, noise), penalty, noise),
        choose(start, penalty, noise),
        lambda state: state.entering != OPTIMAL,
        max_pivots,
    )
    codes = jnp.where(end.entering == OPTIMAL, jnp.where(end.signs != 0, end.basic, 0), end.codes)
    return apply_update(end.tableau, end.update), codes, end.signs, pivots


def tableau_rows(tableau: Array, gram: Array, active: Array, rows: Array) -> tuple[Array, Array]:
    """The tableau's rows for new inactive atoms with the Gram `rows`, and whether it has drifted.

    An explicit inverse loses too many digits for float32, so its answer is refined once. A large
    refinement shows that rounding has piled up in the tableau.
    """
    weights = -((rows * active) @ tableau) * active
    rest = rows - weights @ gram
    refinement = -((rest * active) @ tableau) * active
    drifted = ~(jnp.abs(refinement).max() <= MAX_DRIFT * jnp.abs(weights).max())
    return jnp.where(active, weights + refinement, rest - refinement @ gram), drifted


def build_tableau(gram: Array, active: Array) -> tuple[Array, Array]:
    """A fresh tableau, and the atoms of `active` that are independent enough to be swept in it."""
    places, noise = jnp.arange(len(gram)), pivot_noise(jnp.diagonal(gram))

    def sweep_one(state: tuple) -> tuple:
        tableau, update, waiting, swept = state
        tableau, place = apply_update(tableau, update), jnp.argmax(waiting)
        pivots = tableau[place, place] > noise[place]
        here = (places == place) & pivots
        column = jnp.where(here, -1, tableau[place])
        row = jnp.where(pivots, column / tableau[place, place], 0)
        update = (~here).astype(gram.dtype), column, row
        return tableau, update, waiting & (places != place), swept | here

    zero = jnp.zeros_like(noise)
    start: tuple = gram, (zero + 1, zero, zero), active, jnp.zeros_like(active)
    tableau, update, _, swept = iterate(sweep_one, start, lambda s: s[2].any(), len(gram))[0]
    return apply_update(tableau, update), swept


def pivot_noise(squared_norms: Array) -> Array:
    """Below this, an atom's squared distance from the active ones may be mere rounding."""
    precision = jnp.finfo(squared_norms.dtype)
    return 10 * precision.eps * squared_norms + precision.tiny**0.5
