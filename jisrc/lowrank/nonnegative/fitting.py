"""Fit a variant of NMF to a whole matrix."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, is_traced, real_array
from jisrc.core.compilation import as_floats, eagerly, place
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.observed import observe_matrix
from jisrc.lowrank.nonnegative.cross_validation import Choice, choose_for_fit, with_strength
from jisrc.lowrank.nonnegative.model import finish, minimise
from jisrc.lowrank.nonnegative.problem import build_model
from jisrc.lowrank.parameters import Data, Mask, check_limits, public
from jisrc.lowrank.results import Factorisation

DEFAULT_TOL, DEFAULT_STEPS = 1e-5, 50_000
# Both are rules of thumb. From so many entries on, float32 is used first. It is followed by float64
# if the objective falls under this much for each entry, where float32 no longer resolves it.
LARGE, UNRESOLVED = 2**16, 2e-4
PENALTIES = ("alpha_W", "alpha_H", "shrinkage")


@public
def nmf(
    matrix: Data,
    mask: Mask = None,
    *,
    rank: int,
    tol: Scalar = DEFAULT_TOL,
    max_steps: int = DEFAULT_STEPS,
    **options: Any,
) -> Factorisation:
    """Write the observed entries of a matrix as the product of two non-negative factors.

    A fit with no penalty can put any value into a hole. So if the matrix has holes and none of
    `alpha_W`, `alpha_H` and `shrinkage` is given, `shrinkage` is chosen on held-out entries. That
    needs concrete data: under `jit` or `vmap` there is only the penalty that you give. There is no
    derivative.

    Under `jit` or `vmap`, the "graph" variant needs an `affinity`, and the "projective", "concept"
    and "convex" ones take no `mask`. Data that a variant would refuse for its holes or its
    asymmetry then gives a result that has not `converged`.

    Parameters
    ----------
    $matrix
    $mask
    rank : int
        The number of components.
    tol : float, default=1e-5
        Stop when the objective's relative decrease in a step, averaged over ten, is this small.
        A small decrease proves no distance to a minimum, even a local one. Multiplicative updates
        above all can slow down while the fit is still moving, so lower `tol` if the digits matter.
    max_steps : int, default=50000
        The most steps to take.
    **options : dict
        `variant`, `solver`, `beta_loss`, `alpha_W`, `alpha_H`, `l1_ratio`, `shrinkage` and `init`
        are as in `jisrc.estimators.NMF`, except that `alpha_H` does not follow `alpha_W`. What that
        takes in `variant_params` is given directly. `weights` weighs each entry, row or column,
        `labels` is for the "constrained" variant, and `seed` fixes the start.

    Returns
    -------
    Factorisation
        The fit is `codes @ atoms`. Its `criterion` is "objective decrease".

    References
    ----------
    Lee and Seung (2001); for the default solver, Cichocki and Phan (2009); for the acceleration,
    Ang and Gillis (2019).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import nmf
    >>> found = nmf(matrix, rank=4)
    >>> np.allclose(found.codes @ found.atoms, truth, atol=0.05)
    True
    """
    check_limits(tol, max_steps)
    options = {"rank": rank} | options
    if not is_traced(inputs := (matrix, mask, tol, max_steps, options)):
        return factorise(matrix, mask, tol, max_steps, options)[0]
    matrix, mask, tol, max_steps, options = refuse_derivative("nmf has no derivative.", inputs)
    model, factors, unit = build_model(matrix, mask, **options)
    model, factors = as_floats((model, factors), jnp.result_type(model.data.values))
    factors, gap, steps = minimise(model, factors, tol, max_steps, 0.0)
    codes, atoms = _in_unit(*finish(model, factors)[0], unit, options.get("variant"))
    return Factorisation(codes, atoms, gap, steps, gap <= tol)


def factorise(
    matrix: Data, mask: Mask, tol: Scalar, max_steps: int, options: dict[str, Any]
) -> tuple[Factorisation, Choice]:
    """The answer of `nmf` for concrete data, and the shrinkage that was given or chosen."""
    tol, max_steps = float(tol), int(max_steps)
    options = {name: x for name, x in options.items() if name not in PENALTIES or x is not None}
    data, given = observe_matrix(matrix, mask, "matrix"), options.get("weights")
    holed = not data.mask.all() or (given is not None and not real_array("weights", given).all())
    if choosing := holed and not set(PENALTIES) & set(options):
        options = options | {"shrinkage": 0.0}
    model, factors, unit = build_model(*data, **options)
    (values, weights), choice = model.data, Choice(options.get("shrinkage", 0.0))
    steps, size, dtypes = 0, 0.0, [np.float32, np.float64][values.size < LARGE :]
    if choosing and values.any():
        choice, warm = choose_for_fit(model.data, dtypes[0], max_steps, options)
        # A trial that saw only zeros in a row or a column has left it where it could not move.
        factors = jax.tree.map(lambda new, old: np.where(new.any(axis=0), new, old), warm, factors)
        model, size = with_strength(model, choice.strength), 0.01 * values.size
    for dtype in dtypes:
        with eagerly(dtype):
            placed, factors = place((model, factors), dtype)
            factors, gap, taken = minimise(placed, factors, tol, max_steps - steps, size)
            (codes, atoms), objective = jax.device_get(finish(placed, factors))
        steps += int(taken)
        if steps >= max_steps or objective > UNRESOLVED * values.size:
            break
    if (variant := options.get("variant")) not in ("graph", "constrained"):
        # Nothing speaks for an atom in a column that is all zeros and holes. The code of such a
        # row is zero too, unless shrinkage draws it to the mean.
        atoms = atoms * values.any(axis=0)
        if "shrinkage" not in options or not values.any():
            codes = codes * values.any(axis=1)
        elif weights is not None:
            seen = weights.any(axis=1)
            codes = np.where(seen, codes, codes[:, seen].mean(axis=1, keepdims=True))
    codes, atoms = _in_unit(codes.astype(values.dtype), atoms.astype(values.dtype), unit, variant)
    return Factorisation(codes, atoms, float(gap), steps, float(gap) <= tol), choice


def _in_unit(codes: Array, atoms: Array, unit: Array, variant: str | None) -> tuple[Array, Array]:
    """The factors of the unscaled data. Projective atoms make the codes, and so have no unit."""
    if variant == "projective":
        return codes.T * unit, atoms
    return codes.T * unit**0.5, atoms * unit**0.5
