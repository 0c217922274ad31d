"""Check and scale the arguments of NMF, and build the model that they ask for and its start."""

from typing import Any

import numpy as np

from jisrc.core.arrays import (
    Array,
    Scalar,
    check_count,
    check_number,
    check_positive,
    check_settings,
    check_shape,
    is_traced,
    namespace,
    real_array,
)
from jisrc.core.compilation import small_lapack
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.nonnegative.model import ElasticNet, Factors, Model, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.variants import ANY_LOSS, COMPLETE, SIGNED, VARIANTS, Setup
from jisrc.lowrank.parameters import Data, Mask, Seed, as_float, check_choice
from jisrc.lowrank.sketching.svd import randomized_svd

BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}

# NNDSVD adds this fraction of a random start: a rule of thumb.
JITTER = 0.05


def read_beta(beta_loss: str | float) -> float:
    if isinstance(beta_loss, str) and beta_loss not in BETAS:
        raise ValueError(f"beta_loss must be a number or one of {', '.join(BETAS)}")
    return BETAS[beta_loss] if isinstance(beta_loss, str) else float(beta_loss)


def read_weighted(
    matrix: Data, mask: Mask, weights: Data | None, beta: float, signed: bool
) -> Weighted:
    """The observed entries and their weights: by default the mask, or None if that is full."""
    values, seen = data = observe_matrix(matrix, mask, "matrix")
    if weights is not None:
        weights, shape = real_array("weights", weights), seen.shape
        check_shape("weights", weights, [shape, (shape[0], 1), shape[1:]], f"the data has {shape}")
        check_positive("weights", weights := data.restrict(weights), or_zero=True)
        values, seen = values * (weights > 0), weights > 0
    concrete = not is_traced(values, seen)
    if concrete and not signed and values.min() < 0:
        raise ValueError(
            "Negative values in data passed to NMF. Semi-NMF takes them: use variant='semi'."
        )
    if concrete and beta <= 0 and (seen & (values == 0)).any():
        raise ValueError("a zero has an infinite loss for beta_loss ≤ 0; hide it or add a little")
    return Weighted(values, seen if weights is None and not (concrete and seen.all()) else weights)


def random_start(data: Observed, rank: int, generator: np.random.Generator) -> Factors:
    """Uniform factors whose product has entries of about 1."""
    draws = (generator.uniform(0.1, 1.9, (rank, size)) / rank**0.5 for size in data.mask.shape)
    return Factors(*(draw.astype(data.values.dtype) for draw in draws))


def nndsvd(data: Observed, rank: int, generator: np.random.Generator) -> Factors:
    """The larger non-negative half of each singular pair (Boutsidis and Gallopoulos, 2008).

    Holes take their columns' means. A little noise lets multiplicative steps move the zeros, and
    starts any components past the rank.
    """
    xp, noise = namespace(data), random_start(data, rank, generator)
    found = randomized_svd(data.fill(data.column_means()), rank=rank, steps=2, seed=generator)

    def halves(vectors: Array) -> tuple[Array, Array]:
        both = xp.maximum(xp.stack([vectors, -vectors]), 0)
        return both, xp.linalg.norm(both, axis=2, keepdims=True)

    sides = halves(found.left.T), halves(found.right)
    masses = sides[0][1] * sides[1][1]
    sizes, rest = xp.sqrt(found.values[:, None] * masses), [(0, rank - len(found.values)), (0, 0)]
    scaled = (both * sizes / xp.maximum(norms, 1e-15) for both, norms in sides)
    chosen = (xp.pad(xp.where(masses[0] >= masses[1], *both), rest) for both in scaled)
    return Factors(*(part + JITTER * more for part, more in zip(chosen, noise, strict=True)))


INITS = {"nndsvd": nndsvd, "random": random_start}


def build_model(
    matrix: Data,
    mask: Mask = None,
    *,
    rank: int,
    variant: str = "plain",
    weights: Data | None = None,
    beta_loss: str | float = "frobenius",
    alpha_W: Scalar | None = None,
    alpha_H: Scalar | None = None,
    shrinkage: Scalar | None = None,
    l1_ratio: Scalar = 0.0,
    init: str = "nndsvd",
    seed: Seed = 0,
    **settings: Any,
) -> tuple[Model, Factors, Array]:
    """The model for `nmf`'s arguments, its first unknowns, and by what the data was divided."""
    check_count("rank", rank)
    check_choice("variant", variant, VARIANTS)
    check_choice("init", init, INITS)
    alphas = [0.0 if alpha is None else alpha for alpha in (alpha_W, alpha_H)]
    for name, value in ("alpha_W", alphas[0]), ("alpha_H", alphas[1]), ("l1_ratio", l1_ratio):
        check_number(name, value, or_zero=True)
    check_number("1 − l1_ratio", 1 - l1_ratio, or_zero=True)
    check_settings(variant, VARIANTS[variant], settings)
    beta, unmasked = read_beta(beta_loss), mask is None and weights is None
    values, weights = read_weighted(matrix, mask, weights, beta, variant in SIGNED)
    if variant in COMPLETE and unmasked and is_traced(values):
        # A trace cannot refuse a NaN, so it stays and makes the fit fail.
        values, weights = real_array("matrix", matrix), None
    if beta != 2 and variant not in ANY_LOSS:
        raise ValueError(f"the {variant} variant is for the Frobenius loss alone")
    if variant in (*COMPLETE, "symmetric") and (is_traced(alphas) or any(alphas)):
        raise ValueError(f"the {variant} variant takes no alpha_W or alpha_H")
    if variant in COMPLETE and weights is not None:
        raise ValueError(
            f"the {variant} variant builds its fit from the rows themselves, so it takes no NaN, "
            "mask or weights. Fill the holes first, or use the plain or the semi variant."
        )
    if variant in COMPLETE and shrinkage is not None:
        raise ValueError(f"the {variant} variant takes no shrinkage")
    if weights is not None and weights.dtype != bool:
        largest = weights.max() + (weights.max() == 0)
        weights, alphas = weights / largest, [alpha / largest for alpha in alphas]
    unit = Weighted(values, weights).observed().typical_size()
    data = Weighted(values / unit, weights)
    rows = data.observed()

    def initialise(rows: Observed) -> Factors:
        with small_lapack():
            return INITS[init](rows, rank, np.random.default_rng(seed))

    on_codes, on_atoms = (
        ElasticNet.of(alpha * count, l1_ratio, unit, 1 if variant == "robust" else beta)
        for alpha, count in zip(alphas, values.shape[::-1], strict=True)
    )
    penalty = None
    if shrinkage is not None:
        curvature = 1.0 if beta == 2 else rows.column_means().clip(min=1e-6) ** (beta - 2)
        penalty = Shrinkage(as_float("shrinkage", shrinkage, or_zero=True), curvature)
    # Holes make factors sink to zero early. A given penalty may be meant to keep them there.
    lifting = alpha_W is None and alpha_H is None and weights is not None
    rest = initialise(rows), initialise, on_codes, on_atoms, beta, penalty, lifting
    return *VARIANTS[variant](Setup(data, *rest), **settings), unit
