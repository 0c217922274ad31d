"""The non-negative codes of rows on atoms that are already known.

A new row's own entries may be too few to code it, so the training rows' codes give it a prior.
"""

import functools

import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import compiled, place
from jisrc.core.linalg import principal_factors
from jisrc.core.loops import count_up
from jisrc.core.observed import Observed
from jisrc.lowrank.nonnegative.least_squares import nnls
from jisrc.lowrank.nonnegative.model import ElasticNet, Shrinkage, Weighted
from jisrc.lowrank.nonnegative.multiplicative import Multiplicative
from jisrc.lowrank.projection import Gaussian

# These are rules of thumb: the most passes of coordinate descent for the squared loss, the number
# of multiplicative steps for any other, and the most rows in a chunk.
MOST_PASSES, MULTIPLICATIVE_STEPS, CHUNK_ROWS = 3000, 500, 512

# All of these are rules of thumb. The prior is learned from at most so many rows, and its noise is
# chosen among these variances on at most so many of them.
MOST_ROWS, MOST_HELD_ROWS = 2048, 48
NOISES = np.geomspace(1e-10, 10, 67)
# The error of prediction is added to the noise once if the columns have so many entries, and in
# inverse proportion otherwise, up to so many times.
TRUSTED_COUNT, MOST_INFLATION = 100, 3
# A column is fitted poorly if this fraction of its variance is left.
POOR = 0.9


@compiled
def _code(model: Multiplicative, atoms: Array, tol: Array, data: Weighted) -> Array:
    codes: Array = jnp.zeros((len(atoms), len(data.values)), atoms.dtype)
    if model.beta == 2:
        return nnls(data, atoms, codes, model.on_codes, tol, MOST_PASSES).T
    totals = data.weigh(jnp.ones_like(data.values)) @ atoms.sum(axis=0)
    codes += data.weigh(data.values).sum(axis=1) / jnp.where(totals > 0, totals, 1)
    return count_up(MULTIPLICATIVE_STEPS, lambda _, now: model.code_step(data, now, atoms), codes).T


def nonnegative_codes(
    atoms: Array,
    data: Weighted,
    beta: float = 2.0,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    towards: tuple[np.ndarray, float] | None = None,
    tol: float = 1e-6,
) -> np.ndarray:
    """Each row's non-negative codes on fixed `atoms`, with `nmf`'s loss and penalty.

    For the squared loss, `towards` gives a mean code and the strength of the shrinkage to it.
    """
    root = float(np.sqrt(np.mean(atoms.astype(float) ** 2))) or 1.0
    penalty = ElasticNet.of(alpha * atoms.shape[1], l1_ratio, root**2, beta)
    degree = 2 if penalty.l2 > 0 else 1
    if towards is not None:
        penalty = penalty.towards(towards[0] / root, Shrinkage(towards[1]).on_codes(atoms / root))
    # The model needs no data of its own, as each chunk brings some.
    model = Multiplicative(Weighted(np.zeros(0), None), penalty, ElasticNet(), None, beta, degree)
    function = functools.partial(_code, model, place(atoms / root, float), tol)
    rows = data._replace(values=data.values / root**2)
    return root * map_chunks(function, rows, max(atoms.shape), float, CHUNK_ROWS)


class CodePrior(Gaussian):
    """A Gaussian whose `centre` and `factors` give the mean and covariance of the training fits."""

    def filled(self, data: Weighted, signed: bool) -> Weighted:
        """Each hole gets its mean given the row's observed entries, and their mean weight."""
        rows, weights = data.observed(), np.asarray(data.weights)
        means = self.conditional_means(rows)
        values = rows.fill(means if signed else means.clip(min=0)).astype(data.values.dtype)
        if weights.dtype == bool:
            return Weighted(values, None)
        usual = Observed(weights.T, rows.mask.T).column_means()[:, None]
        return Weighted(values, np.where(rows.mask, weights, usual + (usual == 0)))

    def validate(self, rows: Observed) -> tuple[float, float]:
        """The noise under which `rows` are most likely, and the error of predicting an entry.

        That is the mean squared error of a score that is left out and predicted from its row.
        """
        scores, factors = self.scores(rows), self.factors
        masks = rows.mask[:1] if rows.mask.all() else rows.mask
        values, vectors = np.linalg.eigh([factors * mask @ factors.T for mask in masks])
        along = ((scores.values @ factors.T)[:, None] @ vectors)[:, 0]
        totals = np.broadcast_to(values.clip(min=0), along.shape) + NOISES[:, None, None]
        rest = np.sum(scores.values**2) - np.sum(along**2 / totals, axis=(1, 2))
        log_det = np.log(totals).sum(axis=(1, 2)) + (rows.mask.sum() - along.size) * np.log(NOISES)
        best = np.argmin(log_det + rest.clip(min=0) / NOISES)
        fit = (vectors @ (along / totals[best])[..., None])[..., 0] @ factors
        pairs = zip(vectors, totals[best], strict=False)
        leverages = np.array([1 / total @ (axes.T @ factors) ** 2 for axes, total in pairs])
        residuals = (scores.values - fit) / (1 - leverages).clip(min=1e-12)
        return float(NOISES[best]), float(np.mean(abs(residuals[rows.mask]).clip(max=3) ** 2))


def fit_prior(rows: Observed, codes: Array, atoms: Array, min_error: float = 0) -> CodePrior | None:
    """The prior for `rows` ≈ `codes` @ `atoms`, or None if nothing is observed.

    The noise is measured on rows that the covariance has not seen. A covariance from few entries
    is itself uncertain, so a multiple of the error of prediction is added, which falls as the
    columns get more entries. Both are zero for data that has the rank of the fit. The atoms have
    seen all rows, so the error may look too small, and counts as `min_error` at least.
    """
    order = np.random.default_rng(0).permutation(np.flatnonzero(rows.mask.any(axis=1)))[:MOST_ROWS]
    if not len(order):
        return None
    rows, codes = rows.take(order), codes[order].astype(float)
    spreads = rows.centred().column_sizes().astype(float)
    varied = spreads[spreads > 1e-6 * np.abs(rows.column_means())]
    # A column that barely varies must not make a new value in it look huge.
    spreads = spreads.clip(min=np.median(varied) / 4 if len(varied) else rows.typical_size())
    # Nor must one whose few entries happen to be alike.
    spreads = np.maximum(spreads, rows.column_sizes() / rows.mask.sum(axis=0).clip(min=1) ** 2)

    def gaussian(codes: Array) -> CodePrior:
        root = principal_factors((codes - codes.mean(axis=0)) / len(codes) ** 0.5, len(atoms))
        return CodePrior(codes.mean(axis=0) @ atoms, spreads, root @ atoms / spreads, 1.0)

    if not (count := min(len(codes) // 4, MOST_HELD_ROWS)):
        return gaussian(codes)
    noise, error = gaussian(codes[count:]).validate(rows.take(slice(count)))
    inflation = min(TRUSTED_COUNT / float(rows.mask.sum(axis=0).mean()), MOST_INFLATION)
    return gaussian(codes)._replace(noise=noise + max(error, min_error) * inflation)


def calibrate(rows: Observed, fit: Array) -> tuple[np.ndarray, np.ndarray]:
    """An intercept and a slope for each column, which map the `fit` of `rows` to their values.

    The loss neglects a column in small units, and its fit may then be worse than its mean. Such a
    column gets its regression on the fit, and any other is left as it is.
    """
    fitted = Observed(rows.restrict(fit).astype(float), rows.mask)
    data, model = rows.centred().values.astype(float), fitted.centred().values
    slopes = ((data * model).sum(axis=0) / (model**2).sum(axis=0).clip(min=1e-300)).clip(0, 1)
    misfit = np.sum((rows.values - fitted.values) ** 2, axis=0)
    poor = misfit > POOR * np.sum(data**2, axis=0)
    return poor * (rows.column_means() - slopes * fitted.column_means()), np.where(poor, slopes, 1)
