"""The entry points: check and scale the data, and run a variant."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import (
    Array,
    check_count,
    check_number,
    check_positive,
    check_settings,
    check_shape,
    is_traced,
    real_array,
)
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import as_floats, compiled, eagerly, place, small_lapack
from jisrc.core.loops import repeat
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.nonnegative.coordinates import least_squares, sweep
from jisrc.lowrank.nonnegative.model import Elastic, Factors, Model, Weighted, descend
from jisrc.lowrank.nonnegative.multiplicative import Multiplicative
from jisrc.lowrank.nonnegative.starts import STARTS
from jisrc.lowrank.nonnegative.variants import BETAS, SIGNED, VARIANTS, Setup

DEFAULT_TOL = 1e-5
# From so many entries on, float32 is used for as long as it resolves the misfit.
LARGE = 2**16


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


def read_beta(beta_loss: Any) -> float:
    if isinstance(beta_loss, str) and beta_loss not in BETAS:
        raise ValueError(f"beta_loss must be a number or one of {', '.join(BETAS)}")
    return float(BETAS.get(beta_loss, beta_loss))


def read_weighted(
    matrix: Any, mask: Any, weights: Any, beta: float, signed: bool
) -> tuple[Observed, Array]:
    """The observed entries and their weights: by default the mask, or None if that is full."""
    data = observe_matrix(matrix, mask, "matrix")
    if weights is not None:
        weights, shape = real_array("weights", weights), data.mask.shape
        check_shape("weights", weights, [shape, (shape[0], 1), shape[1:]], f"the data has {shape}")
        weights = data.restrict(weights)
        check_positive("weights", weights, or_zero=True)
        data = Observed(data.values * (weights > 0), weights > 0)
    elif is_traced(data) or not data.mask.all():
        weights = data.mask
    if not is_traced(data) and not signed and data.values.min() < 0:
        raise ValueError(
            "Negative values in data passed to NMF. Semi-NMF takes them: use variant='semi'."
        )
    if not is_traced(data) and beta <= 0 and (data.mask & (data.values == 0)).any():
        raise ValueError("a zero has an infinite loss for beta_loss ≤ 0; hide it or add a little")
    return data, weights


def elastic(alpha: Any, l1_ratio: Any, count: float, unit: Any, beta: float) -> Elastic:
    """scikit-learn's penalty on a factor, for data divided by `unit` and factors by its root."""
    alpha = alpha * count * unit ** (1 - beta)
    return Elastic(alpha * l1_ratio / unit**0.5, alpha * (1 - l1_ratio))


def pose(
    matrix: Any,
    mask: Any = None,
    *,
    rank: int,
    variant: str = "plain",
    weights: Any = None,
    beta_loss: Any = "frobenius",
    alpha_W: Any = 0.0,
    alpha_H: Any = 0.0,
    l1_ratio: Any = 0.0,
    init: str = "nndsvd",
    seed: Any = 0,
    **settings: Any,
) -> tuple[Model, Factors, Array]:
    """The model for `nmf`'s arguments, its first unknowns, and by what the data was divided."""
    check_count("rank", rank)
    for name, value, choices in ("variant", variant, VARIANTS), ("init", init, STARTS):
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    for name, value in ("alpha_W", alpha_W), ("alpha_H", alpha_H), ("l1_ratio", l1_ratio):
        check_number(name, value, or_zero=True)
    check_number("1 − l1_ratio", 1 - l1_ratio, or_zero=True)
    check_settings(variant, VARIANTS[variant], settings)
    beta = read_beta(beta_loss)
    data, weights = read_weighted(matrix, mask, weights, beta, variant in SIGNED)
    unit, top = data.typical_size(), 1
    if weights is not None and weights.dtype != bool:
        top = weights.max() + (weights.max() == 0)
        weights = weights / top
    data = data._replace(values=data.values / unit)

    def start(data: Observed) -> Factors:
        with small_lapack():
            return STARTS[init](data, rank, np.random.default_rng(seed))

    on_codes, on_atoms = (
        elastic(alpha / top, l1_ratio, count, unit, 1 if variant == "robust" else beta)
        for alpha, count in zip((alpha_W, alpha_H), data.mask.shape[::-1], strict=True)
    )
    setup = Setup(
        Weighted(data.values, weights), data, start(data), start, (on_codes, on_atoms), beta
    )
    return *VARIANTS[variant](setup, **settings), unit


def nmf(
    matrix: Any,
    mask: Any = None,
    *,
    rank: int,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = 5000,
    **options: Any,
) -> Factorisation:
    """Write the observed entries of `matrix` as non-negative codes @ atoms.

    Args:
        matrix: NaN is missing.
        mask: True where an entry is observed.
        rank: The number of components.
        tol: The objective's relative fall in a step at which to stop.
        max_steps: The most steps.
        options: `weights` for each entry, `seed`, the settings of the estimator `NMF` that have
            scikit-learn's names, `variant`, and the variant's own.

    >>> found = nmf([[1.0, 2.0], [2.0, 4.0], [3.0, np.nan]], rank=1)
    >>> (found.codes @ found.atoms).round(3)[2]
    array([3., 6.])
    """
    check_number("tol", tol, or_zero=True)
    check_count("max_steps", max_steps)
    model, factors, unit = pose(matrix, mask, rank=rank, **options)
    values = model.data.values  # type: ignore[attr-defined]
    if is_traced(model, tol, max_steps):
        model, factors = as_floats((model, factors), jnp.result_type(values))
        factors, gap, steps = descend(model, factors, tol, max_steps)
        codes, atoms = _finish(model, factors)[0]
        return Factorisation(codes.T * unit**0.5, atoms * unit**0.5, gap, steps, gap <= tol)
    steps = 0
    for dtype in [np.float32, np.float64][values.size < LARGE :]:
        with eagerly(dtype):
            placed, factors = place(jax.tree.map(np.asarray, (model, factors)), dtype)
            factors, gap, taken = descend(placed, factors, float(tol), int(max_steps - steps))
            (codes, atoms), objective = jax.device_get(_finish(placed, factors))
        steps += int(taken)
        if steps >= max_steps or objective > 2e-4 * values.size:
            break
    if options.get("variant") not in ("graph", "constrained"):
        # Nothing speaks for a code in a row, or an atom in a column, that is all zeros and holes.
        codes, atoms = codes * values.any(axis=1), atoms * values.any(axis=0)
    codes, atoms = (part.astype(values.dtype) * unit**0.5 for part in (codes.T, atoms))
    return Factorisation(codes, atoms, float(gap), steps, float(gap) <= tol)


_finish = compiled(lambda model, factors: (model.finish(factors), model.objective(factors)))


@compiled
def _code(model: Multiplicative, atoms: Array, data: Weighted) -> Array:
    codes = jnp.zeros((len(atoms), len(data.values)), atoms.dtype)
    if model.beta == 2:
        return least_squares(data, atoms, codes, model.on_codes, 1e-6, 3000).T
    totals = data.weigh(jnp.ones_like(data.values)) @ atoms.sum(axis=0)
    codes += data.weigh(data.values).sum(axis=1) / jnp.where(totals > 0, totals, 1)
    return repeat(lambda codes, _: model.code_step(data, codes, atoms), codes, jnp.zeros(500)).T


def nonnegative_codes(
    atoms: np.ndarray, data: Weighted, beta: float = 2.0, alpha: float = 0.0, l1_ratio: float = 0.0
) -> np.ndarray:
    """Each row's non-negative codes on fixed `atoms`, with `nmf`'s loss and penalty."""
    root = float(np.sqrt(np.mean(atoms.astype(float) ** 2))) or 1.0
    penalty = elastic(alpha, l1_ratio, atoms.shape[1], root**2, beta)
    model = Multiplicative(None, penalty, Elastic(), beta, 1 + (penalty.l2 > 0))  # type: ignore[arg-type]
    function = functools.partial(_code, model, place(atoms / root, float))
    rows = data._replace(values=data.values / root**2)
    return root * map_chunks(function, rows, max(atoms.shape), float, 512)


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
) -> tuple[np.ndarray, Sums]:
    """The atoms after one more batch with its `codes`, for the squared loss. Old batches fade."""
    fit, sums = codes @ atoms, sums or Sums(np.zeros(1), np.zeros(1), 0, 0)
    top = 1 if data.weights is None else data.weights.max() or 1
    memory, target = (
        (sums.batches / (sums.batches + 1)) ** 8,
        fit + data.weigh(data.values - fit) / top,
    )
    gram, cross = memory * sums.gram + codes.T @ codes, memory * sums.cross + codes.T @ target
    rows = memory * sums.rows + len(codes)
    with eagerly(float):
        atoms = _sweep(atoms.astype(float), gram, cross, elastic(alpha, l1_ratio, rows, 1.0, 2))
    return np.array(atoms), Sums(gram, cross, rows, sums.batches + 1)
