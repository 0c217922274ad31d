"""Check and scale the arguments of NMF, and build the model that they ask for."""

from typing import Any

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
from jisrc.core.compilation import small_lapack
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank.nonnegative.model import Elastic, Factors, Model, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.starts import STARTS
from jisrc.lowrank.nonnegative.variants import BETAS, SIGNED, VARIANTS, Setup
from jisrc.lowrank.spectral import as_float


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
    alpha_W: Any = None,
    alpha_H: Any = None,
    shrinkage: Any = None,
    l1_ratio: Any = 0.0,
    init: str = "nndsvd",
    seed: Any = 0,
    **settings: Any,
) -> tuple[Model, Factors, Array]:
    """The model for `nmf`'s arguments, its first unknowns, and by what the data was divided."""
    check_count("rank", rank)
    by_default = alpha_W is None and alpha_H is None
    alpha_W, alpha_H = (0.0 if alpha is None else alpha for alpha in (alpha_W, alpha_H))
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
    if shrinkage is not None:
        curvature = 1.0 if beta == 2 else data.column_means().clip(min=1e-6) ** (beta - 2)
        shrinkage = Shrinkage(as_float("shrinkage", shrinkage, or_zero=True), curvature)
    # Holes make factors sink to zero early. A given penalty may be meant to keep them there.
    rest = (on_codes, on_atoms), beta, shrinkage, by_default and weights is not None
    setup = Setup(Weighted(data.values, weights), data, start(data), start, *rest)
    return *VARIANTS[variant](setup, **settings), unit
