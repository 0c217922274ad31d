"""Read the loss and the weighted data of NMF, and refuse values that the loss cannot take."""

from jisrc.core.arrays import check_positive, check_shape, is_traced, real_array
from jisrc.core.observed import observe_matrix
from jisrc.lowrank.nonnegative.model import Weighted
from jisrc.lowrank.parameters import Data, Mask

BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}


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
