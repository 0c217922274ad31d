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
    sign = jnp.sign(basic[entering])
    violation = jnp.where(entering >= 0, basic[entering] - penalty * sign, 0)
    # Nothing but a blocking atom stops the move of one that depends on the active atoms.
    dependent = (entering >= 0) & (diagonal[entering] <= noise[entering])
    amount = violation / jnp.where(
        dependent | (entering < 0), 1e-3 * noise[entering], diagonal[entering]
    )
    target = jnp.where(signs != 0, basic - amount * table[entering], amount * (slots == entering))

    reach = jnp.where(target * signs < 0, codes / (codes - target), 2)
    blocking = jnp.argmin(reach).astype(jnp.int32)
    leaves = reach[blocking] < 2
    codes += jnp.where(leaves, reach[blocking], ~dependent) * (target - codes)

    slot = jnp.where(leaves, blocking, entering)
    here = slots == slot
    element = jnp.where(leaves, diagonal[slot], jnp.maximum(diagonal[slot], noise[slot]))
    column = jnp.where(here, jnp.where(leaves, 1, -1), table[slot])
    keep, row = (~here).astype(codes.dtype), column / element
    basic = (
        jnp.where(here, penalty * signs, basic) - jnp.where(leaves, basic[slot], violation) * row
    )
    return Pivoting(
        table,
        (keep, column, row),
        diagonal * keep - column * row,
        basic,
        jnp.where(here & leaves, 0, codes),
        jnp.where(here, jnp.where(leaves, 0, sign), signs),
        jnp.where(leaves, entering, REPAIRING),
        # Rounding alone could swap two near copies for ever, so each such exit raises the bar.
        jnp.where(here & dependent, 10 * margins, margins),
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
    precision = jnp.finfo(codes.dtype)
    noise = 10 * precision.eps * energies + precision.tiny**0.5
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
        zero + jnp.maximum(tol, precision.eps),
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
