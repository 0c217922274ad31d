"""Check and scale the arguments of NMF, and build the model that they ask for."""

from typing import Any

import numpy as np

from jisrc.core.arrays import (
    Array,
    Scalar,
    check_count,
    check_number,
    check_settings,
    is_traced,
    real_array,
)
from jisrc.core.compilation import small_lapack
from jisrc.core.observed import Observed
from jisrc.lowrank.nonnegative.initialisation import INITS
from jisrc.lowrank.nonnegative.model import ElasticNet, Factors, Model, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.reading import read_beta, read_weighted
from jisrc.lowrank.nonnegative.variants import COMPLETE, SIGNED, VARIANTS, Setup
from jisrc.lowrank.parameters import Data, Mask, Seed, as_float, check_choice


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
    penalised = is_traced(alphas) or any(alphas)
    values, weights = read_weighted(matrix, mask, weights, beta, variant in SIGNED)
    if variant in COMPLETE and unmasked and is_traced(values):
        # A trace cannot refuse a NaN, so it stays and makes the fit fail.
        values, weights = real_array("matrix", matrix), None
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
    rest = initialise(rows), initialise, on_codes, on_atoms, beta, penalty, lifting, penalised
    return *VARIANTS[variant](Setup(data, *rest), **settings), unit
