"""Fit a variant to a whole matrix, or the plain one to batch after batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, check_number, is_traced, real_array
from jisrc.core.compilation import as_floats, compiled, eagerly, place
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.observed import observe_matrix
from jisrc.core.settings import default_settings
from jisrc.lowrank.nonnegative.choosing import Choice, choose_for_fit, with_strength
from jisrc.lowrank.nonnegative.coordinates import sweep
from jisrc.lowrank.nonnegative.model import Weighted, descend, finish
from jisrc.lowrank.nonnegative.posing import elastic, pose

DEFAULT_TOL, DEFAULT_STEPS = 1e-5, 50_000
# From so many entries on, float32 is used for as long as it resolves the misfit.
LARGE = 2**16
PENALTIES = ("alpha_W", "alpha_H", "shrinkage")


class Factorisation(NamedTuple):
    """matrix ≈ codes @ atoms.

    Attributes:
        gap: The objective's mean relative fall in the last ten steps.
        converged: Whether `gap <= tol`.
    """

    codes: Array
    atoms: Array
    gap: Array
    steps: Array
    converged: Array


@default_settings()
def nmf(
    matrix: Any,
    mask: Any = None,
    *,
    rank: int,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = DEFAULT_STEPS,
    **options: Any,
) -> Factorisation:
    """Write the observed entries of `matrix` as non-negative codes @ atoms.

    A fit with no penalty can put any value into a hole. So if the matrix has holes and none of
    `alpha_W`, `alpha_H` and `shrinkage` is given, `shrinkage` is chosen on held-out entries. That
    needs concrete data: under `jit` or `vmap` there is only the penalty that you give. There is no
    derivative.

    Args:
        matrix: NaN is missing.
        mask: True where an entry is observed.
        rank: The number of components.
        tol: The objective's relative fall in a step at which to stop.
        max_steps: The most steps.
        options: `weights` for each entry, `seed`, `shrinkage`, the settings of the estimator `NMF`
            that have scikit-learn's names, `variant`, and the variant's own.

    >>> found = nmf([[1.0, 2.0], [2.0, 4.0], [3.0, np.nan]], rank=1)
    >>> (found.codes @ found.atoms).round(3)[2]
    array([3., 6.])
    """
    return factorise(matrix, mask, tol, max_steps, {"rank": rank} | options)[0]


def factorise(
    matrix: Any, mask: Any, tol: Any, max_steps: Any, options: dict[str, Any]
) -> tuple[Factorisation, Choice]:
    """The answer of `nmf`, and the shrinkage that was given or chosen."""
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    options = {name: x for name, x in options.items() if name not in PENALTIES or x is not None}
    if is_traced(inputs := (matrix, mask, tol, options)):
        matrix, mask, tol, options = refuse_derivative("nmf has no derivative.", inputs)
    data = observe_matrix(matrix, mask, "matrix")
    choosing = not set(PENALTIES) & set(options) and not is_traced(data, tol, max_steps, options)
    if choosing and data.mask.all():
        choosing = (given := options.get("weights")) is not None and not real_array(
            "weights", given
        ).all()
    options |= {"shrinkage": 0.0} if choosing else {}
    model, factors, unit = pose(*data, **options)
    values, weights = model.data  # type: ignore[attr-defined]
    choice, variant = Choice(options.get("shrinkage", 0.0)), options.get("variant")
    # Projective atoms make the codes from the rows, and so they have no unit.
    on_codes, on_atoms = (unit, 1) if variant == "projective" else (unit**0.5,) * 2
    if is_traced(model, tol, max_steps):
        model, factors = as_floats((model, factors), jnp.result_type(values))
        factors, gap, steps = descend(model, factors, tol, max_steps, 0.0)
        codes, atoms = finish(model, factors)[0]
        return Factorisation(codes.T * on_codes, atoms * on_atoms, gap, steps, gap <= tol), choice
    steps, size, dtypes = 0, 0.0, [np.float32, np.float64][values.size < LARGE :]
    if choosing and values.any():
        choice, warm = choose_for_fit(model, dtypes[0], int(max_steps), options)
        # A trial that saw only zeros in a row or a column has left it where it could not move.
        factors = jax.tree.map(lambda new, old: np.where(new.any(axis=0), new, old), warm, factors)
        model, size = with_strength(model, choice.strength), 0.01 * values.size
    for dtype in dtypes:
        with eagerly(dtype):
            placed, factors = place(jax.tree.map(np.asarray, (model, factors)), dtype)
            factors, gap, taken = descend(placed, factors, float(tol), int(max_steps - steps), size)
            (codes, atoms), objective = jax.device_get(finish(placed, factors))
        steps += int(taken)
        if steps >= max_steps or objective > 2e-4 * values.size:
            break
    if variant not in ("graph", "constrained"):
        # Nothing speaks for an atom in a column that is all zeros and holes. The code of such a
        # row is zero too, unless shrinkage draws it to the mean.
        atoms = atoms * values.any(axis=0)
        if "shrinkage" not in options or not values.any():
            codes = codes * values.any(axis=1)
        elif weights is not None:
            seen = weights.any(axis=1)
            codes = np.where(seen, codes, codes[:, seen].mean(axis=1, keepdims=True))
    codes, atoms = codes.T.astype(values.dtype) * on_codes, atoms.astype(values.dtype) * on_atoms
    return Factorisation(codes, atoms, float(gap), steps, float(gap) <= tol), choice


class Sums(NamedTuple):
    """Of past batches: codesᵀ codes, and codesᵀ rows with the holes filled by the fit."""

    gram: np.ndarray
    cross: np.ndarray
    rows: float
    batches: int


_sweep = compiled(lambda atoms, *rest: sweep(sweep(atoms, *rest), *rest))


def learn_more(
    atoms: np.ndarray,
    sums: Sums | None,
    data: Weighted,
    codes: np.ndarray,
    alpha: float,
    l1_ratio: float,
    ridges: Any = 0.0,
) -> tuple[np.ndarray, Sums]:
    """The atoms after one more batch with its `codes`, for the squared loss. Old batches fade.

    `ridges` adds a weight, for each row seen, on each atom's squared norm.
    """
    sums = sums or Sums(np.zeros((len(atoms),) * 2), np.zeros(atoms.shape), 0, 0)
    if data.weights is not None and not alpha:
        atoms, sums = _with_new_columns(atoms, sums, data, codes)
    fit = codes @ atoms
    top = 1 if data.weights is None else data.weights.max() or 1
    memory, target = (
        (sums.batches / (sums.batches + 1)) ** 8,
        fit + data.weigh(data.values - fit) / top,
    )
    gram, cross = memory * sums.gram + codes.T @ codes, memory * sums.cross + codes.T @ target
    rows = memory * sums.rows + len(codes)
    penalty = elastic(alpha, l1_ratio, rows, 1.0, 2).towards(0, rows * ridges)
    with eagerly(float):
        atoms = _sweep(atoms.astype(float), gram, cross, penalty)
    atoms, sums = np.array(atoms), Sums(gram, cross, rows, sums.batches + 1)
    return (atoms, sums) if alpha else _revived(atoms, sums, data.weigh(data.values - fit) / top)


def _with_new_columns(
    atoms: np.ndarray, sums: Sums, data: Weighted, codes: np.ndarray
) -> tuple[np.ndarray, Sums]:
    """A column with no value so far starts at its mean, as holes filled with 0 hold it down."""
    profile, means = atoms.mean(axis=1), data.observed().column_means() * ~atoms.any(axis=0)
    new = np.outer(profile, means) / (codes.mean(axis=0) @ profile or np.inf)
    return atoms + new, sums._replace(cross=sums.cross + sums.gram @ new)


def _revived(atoms: np.ndarray, sums: Sums, residual: np.ndarray) -> tuple[np.ndarray, Sums]:
    """An atom that is zero or unused never moves, so it restarts from a badly fitted row."""
    norms, residual = np.linalg.norm(atoms, axis=1), residual.clip(min=0)
    uses, misses = np.diag(sums.gram) * norms**2, np.linalg.norm(residual, axis=1)
    worst = np.argsort(-misses)[: np.count_nonzero(misses)]
    dead = np.flatnonzero(uses <= 1e-12 * uses.max())[: len(worst)]
    worst = worst[: len(dead)]
    atoms[dead] = residual[worst] * (norms.max() / misses[worst, None])
    sums.gram[dead] = sums.gram[:, dead] = sums.cross[dead] = 0
    return atoms, sums
