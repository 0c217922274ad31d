"""Combine what time says of a cell with what its row says, and model the size of the error.

With K for kriging, L for linear interpolation, x for the values and m for the rows' opinions, a
forecast is K[x] plus multiples of L[x] − K[x], of m − K[m] and of m − K[x]. The second is the news
that a row brings, and the third draws the forecast towards the opinion itself.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

# The weights of `row_terms` that the fit is drawn towards. They give the opinion if time is mute.
ROW_PRIOR = np.array([0.0, 0.0, 0.0, 1.0, 0.0])
# The same for `scale_terms`. They give the kriging variance.
SCALE_PRIOR = np.array([0.0, 1.0, 0.0, 0.0, 0.0, 0.0])
# Each prior counts for so many gaps.
PRIOR_GAPS = 4.0
# News may have so many times its usual power before it is distrusted.
TOLERANCE = 1.5


class Evidence(NamedTuple):
    """What is known of some cells, in standard units. The first four have shape (n_cells, k)."""

    kriged: np.ndarray
    line: np.ndarray
    opinions: np.ndarray
    news: np.ndarray
    variances: np.ndarray  # Kriging's.
    unexplained: np.ndarray  # The same as a fraction of the prior variance.
    volatility: np.ndarray  # As a multiple of the column's.
    known: np.ndarray
    alone: np.ndarray  # Whether the cell has no neighbours.

    def take(self, index: np.ndarray) -> "Evidence":
        return Evidence(*(part[index] for part in self))


class Blend(NamedTuple):
    """The weights of a forecast and of its log variance."""

    line_weight: float
    usual_news: float
    least_known: float  # Few of the rows that the weights were fitted on were less complete.
    row_weights: np.ndarray
    scale_weights: np.ndarray


UNFITTED = Blend(0.0, 0.0, 0.0, ROW_PRIOR, SCALE_PRIOR)


def news_power(evidence: Evidence) -> np.ndarray:
    """The square of each row's news, as a multiple of the kriging variance."""
    return np.mean(evidence.news**2, axis=1) / evidence.variances


def trust(blend: Blend, evidence: Evidence) -> np.ndarray:
    """How far each row's opinion counts, from 0 to 1.

    A row that has lost the cells on which its neighbours' opinions rest differs from them for that
    reason alone. This shows as excess power in the news of all rows that are as incomplete, and the
    least-squares weight of a signal falls in proportion to such an excess. Trust also fades in rows
    that are less complete than those of the fit, down to none in a blank row.
    """
    levels = np.ceil(16 * (1 - evidence.known)).astype(int)
    counts = np.maximum(np.bincount(levels), 1)
    power = (np.bincount(levels, news_power(evidence)) / counts)[levels]
    allowed = TOLERANCE * blend.usual_news + 1e-12
    familiar = np.minimum(evidence.known / max(blend.least_known, 1e-9), 1) ** 4
    return familiar * np.where(levels > 0, allowed / np.maximum(power, allowed), 1)


def row_terms(evidence: Evidence, base: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """The corrections that a row can make to the forecast `base`: (n_cells, k, n_terms)."""
    news, pull = evidence.news, evidence.opinions - base
    full, unexplained = evidence.known[:, None] ** 4, evidence.unexplained[:, None]
    terms = [news, full * news, unexplained**0.5 * news, unexplained * pull, full * pull]
    return trusted[:, None, None] * np.stack(terms, axis=2)


def scale_terms(evidence: Evidence, trusted: np.ndarray) -> np.ndarray:
    """The regressors of the log variance: (n_cells, n_terms)."""
    spread, unrest = np.log(evidence.variances), np.log(0.1 + 0.9 * evidence.volatility)
    reach = np.log(evidence.unexplained)
    terms = [np.ones(len(spread)), spread, unrest, trusted, trusted * evidence.known**4]
    return np.stack([*terms, trusted * reach], axis=1)


def time_only(evidence: Evidence, line_weight: float) -> np.ndarray:
    """The forecasts in an outage of whole rows."""
    return evidence.kriged + line_weight * (evidence.line - evidence.kriged)


def centres(blend: Blend, evidence: Evidence, trusted: np.ndarray) -> np.ndarray:
    """The forecasts, (n_cells, k)."""
    base = time_only(evidence, blend.line_weight)
    blended = base + row_terms(evidence, base, trusted) @ blend.row_weights
    # Where time tells nothing, even a distrusted opinion is the best that there is.
    fallback = (1 - trusted) * evidence.unexplained**4 * (evidence.known > 0)
    blended += fallback[:, None] * (evidence.opinions - base)
    return np.where(evidence.alone[:, None], evidence.opinions, blended)


def scales(blend: Blend, evidence: Evidence, trusted: np.ndarray) -> np.ndarray:
    """About the standard deviations of the errors, (n_cells,)."""
    return np.exp(0.5 * (scale_terms(evidence, trusted) @ blend.scale_weights).clip(-40, 20))


def fit_centres(evidence: Evidence, truth: np.ndarray, n_gaps: float) -> Blend:
    """Fit a forecast's weights by least squares, on cells that are worth `n_gaps` separate gaps."""
    evidence, truth = evidence.take(~evidence.alone), truth[~evidence.alone]
    if not len(truth):
        return UNFITTED
    towards = evidence.line - evidence.kriged
    gain = np.sum(towards * (truth - evidence.kriged)) / (np.sum(towards**2) + 1e-12)
    blend = UNFITTED._replace(line_weight=float(np.clip(gain, 0, 1)))

    informed = evidence.known > 0
    if not informed.any():
        return blend
    blend = blend._replace(
        usual_news=float(news_power(evidence)[informed].mean()),
        least_known=float(np.quantile(evidence.known[informed], 0.05)),
    )
    trusted, base = trust(blend, evidence), time_only(evidence, blend.line_weight)
    terms = row_terms(evidence, base, trusted).reshape(-1, len(ROW_PRIOR))
    residuals = (
        truth - centres(blend._replace(row_weights=0 * ROW_PRIOR), evidence, trusted)
    ).ravel()
    # The prior is as firm as the errors are large, so an exact relation is hardly shrunk.
    weights = ROW_PRIOR
    for _ in range(2):
        ridge = (PRIOR_GAPS / n_gaps * np.sum((residuals - terms @ weights) ** 2) + 1e-12) ** 0.5
        design = np.vstack([terms, ridge * np.eye(len(weights))])
        wanted = np.append(residuals, ridge * ROW_PRIOR)
        weights = optimize.lsq_linear(design, wanted, (0, 2), method="bvls").x
    return blend._replace(row_weights=weights)


def fit_scales(terms: np.ndarray, squares: np.ndarray, n_gaps: float) -> np.ndarray:
    """The weights of `terms` in the log variance of errors with these `squares`.

    The likelihood is Laplace's, which a few large errors sway less than they would a Gaussian's.
    """
    middle = np.append(0, terms[:, 1:].mean(axis=0))
    terms = terms - middle
    sizes = np.sqrt(2 * squares + 1e-6 * squares.mean() + 1e-18)
    ridge = np.append(0, np.full(len(middle) - 1, PRIOR_GAPS / n_gaps))

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs, shift = (0.5 * terms @ weights).clip(-100, 100), weights - SCALE_PRIOR
        ratios = sizes * np.exp(-logs)
        loss = np.mean(ratios + logs) + 0.5 * ridge @ shift**2
        return loss, 0.5 * (1 - ratios) @ terms / len(terms) + ridge * shift

    start = SCALE_PRIOR.copy()
    start[0] = 2 * np.log(np.mean(sizes * np.exp(-0.5 * terms @ SCALE_PRIOR)))
    bounds = [(None, None), (0.5, 1.5), (0, 2), (None, None), (None, None), (-0.5, 0.5)]
    weights = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights[0] -= middle @ weights
    return weights
