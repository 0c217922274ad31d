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


class Pivoting(NamedTuple):
    """The tableau is `apply_update(table, update)`; XLA vectorises only an unfused update."""

    table: Array
    update: tuple[Array, Array, Array]
    diagonal: Array
    basic: Array  # at the minimum for these signs: an active atom's code, another's correlation
    codes: Array  # a point on the way there, which keeps to the signs
    signs: Array  # zero for an inactive atom
    entering: Array
    margins: Array  # by what share of the penalty each atom's correlation must exceed it to enter


def apply_update(table: Array, update: tuple[Array, Array, Array]) -> Array:
    """Clear the pivot's row and column, then subtract the rank-one term."""
    keep, column, row = update
    return table * keep[:, None] * keep - column[:, None] * row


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
    _, _, diagonal, basic, codes, signs, entering, margins = state
    table, slots = apply_update(state.table, state.update), jnp.arange(len(codes))
    sign = jnp.sign(jnp.where(codes[entering] != 0, codes[entering], basic[entering]))
    violation = jnp.where(entering >= 0, basic[entering] - penalty * sign, 0)
    # The entering atom's distance from the active ones is only as exact as its weights on them.
    weights = jnp.where(signs != 0, table[entering], slots == entering)
    doubt = noise[entering] + weights**2 @ noise / 10
    # An atom that may depend on the active ones comes in only by pushing one of them out.
    dependent = (entering >= 0) & (diagonal[entering] <= doubt)
    amount = violation / jnp.maximum(diagonal[entering], 1e-3 * doubt)
    target = jnp.where(signs != 0, basic - amount * weights, amount * weights)

    reach = jnp.where(
        target * (signs + sign * (slots == entering)) < 0, codes / (codes - target), 2
    )
    blocking = jnp.argmin(reach).astype(jnp.int32)
    blocked, leaves = reach[blocking] < 2, (reach[blocking] < 2) & (blocking != entering)
    codes += jnp.where(blocked, reach[blocking], ~dependent) * (target - codes)

    # Otherwise rounding has misled the entering atom, and it stays out.
    pivots = leaves | ~(dependent | blocked)
    slot = jnp.where(leaves, blocking, entering)
    here = (slots == slot) & pivots
    column = jnp.where(here, jnp.where(leaves, 1, -1), table[slot])
    keep, row = (~here).astype(codes.dtype), jnp.where(pivots, column / diagonal[slot], 0)
    shift = jnp.where(leaves, basic[slot], violation)
    return Pivoting(
        table,
        (keep, column, row),
        diagonal * keep - column * row,
        jnp.where(here, penalty * signs, basic) - shift * row,
        jnp.where((slots == slot) & (leaves | ~pivots), 0, codes),
        jnp.where(here, jnp.where(leaves, 0, sign), signs),
        jnp.where(leaves, entering, REPAIRING),
        # Rounding alone could swap two near copies for ever, so each such exit raises the bar.
        jnp.where(
            (slots == slot) & (dependent | ~pivots),
            jnp.where(leaves, 10 * margins, jnp.inf),
            margins,
        ),
    )


def solve_tableau(
    table: Array,
    energies: Array,
    codes: Array,
    correlations: Array,
    penalty: Array,
    tol: Array,
    max_pivots: Array,
) -> tuple[Array, Array, Array, Array]:
    """Minimise from `codes`, on whose support `table` is swept and whose `correlations` are given.

    `energies` is the diagonal of the Gram matrix. An atom enters if its correlation is above the
    penalty by the share `tol`. Returns the tableau, the codes, their signs and the pivots made.
    """
    noise, eps = pivot_noise(energies), jnp.finfo(codes.dtype).eps
    signs, zero = jnp.sign(codes), jnp.zeros_like(codes)
    basic = jnp.where(signs != 0, codes, correlations)
    basic -= jnp.where(signs != 0, correlations - penalty * signs, 0) @ table
    start = Pivoting(
        table,
        (zero + 1, zero, zero),
        jnp.diagonal(table),
        basic,
        codes,
        signs,
        jnp.int32(REPAIRING),
        zero + jnp.maximum(tol, eps * jnp.abs(correlations).max() / penalty),
    )
    end, pivots = iterate(
        lambda state: choose(pivot(state, penalty, noise), penalty, noise),
        choose(start, penalty, noise),
        lambda state: state.entering != OPTIMAL,
        max_pivots,
    )
    codes = jnp.where(end.entering == OPTIMAL, jnp.where(end.signs != 0, end.basic, 0), end.codes)
    return apply_update(end.table, end.update), codes, end.signs, pivots


def tableau_rows(table: Array, gram: Array, active: Array, rows: Array) -> tuple[Array, Array]:
    """The tableau's rows for new inactive atoms with the Gram `rows`, and whether it has drifted.

    An explicit inverse loses too many digits for float32, so its answer is refined once. A large
    refinement shows that rounding has piled up in the tableau.
    """
    weights = -((rows * active) @ table) * active
    rest = rows - weights @ gram
    refinement = -((rest * active) @ table) * active
    drifted = ~(jnp.abs(refinement).max() <= 0.01 * jnp.abs(weights).max())
    return jnp.where(active, weights + refinement, rest - refinement @ gram), drifted


def sweep(gram: Array, active: Array) -> tuple[Array, Array]:
    """A fresh tableau, and the atoms of `active` that are independent enough to be swept in it."""
    slots, noise = jnp.arange(len(gram)), pivot_noise(jnp.diagonal(gram))

    def sweep_one(state: tuple) -> tuple:
        table, update, waiting, swept = state
        table, slot = apply_update(table, update), jnp.argmax(waiting)
        pivots = table[slot, slot] > noise[slot]
        here = (slots == slot) & pivots
        column = jnp.where(here, -1, table[slot])
        row = jnp.where(pivots, column / table[slot, slot], 0)
        update = (~here).astype(gram.dtype), column, row
        return table, update, waiting & (slots != slot), swept | here

    zero = jnp.zeros_like(noise)
    start = gram, (zero + 1, zero, zero), active, jnp.zeros_like(active)
    (table, update, _, swept), _ = iterate(sweep_one, start, lambda s: s[2].any(), len(gram))
    return apply_update(table, update), swept


def pivot_noise(energies: Array) -> Array:
    """Below this, an atom's squared distance from the active ones may be mere rounding."""
    precision = jnp.finfo(energies.dtype)
    return 10 * precision.eps * energies + precision.tiny**0.5
