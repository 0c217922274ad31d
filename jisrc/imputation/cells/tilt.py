"""Make a column's draws fit for inference, by tilting their distributions.

A good prediction is shrunk towards the mean, and draws around it would weaken every slope. So the
probability of each possible value x of a cell is multiplied by exp(t(x) · Λ z), where z is the rest
of the row. Λ is fitted to the observed cells, which gives draws their covariances with all other
columns (Efron and Tibshirani, 1996). It is the form that a linear or logistic analysis implies.

Each draw takes its own Λ from the posterior, and that is the model's uncertainty.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from jisrc.imputation.distributions import Forecast, Levels

# The constants of this module are rules of thumb.
# So many of the other features take part, and so many of the commonest classes.
MOST_INPUTS, MOST_CLASSES = 40, 8
# The prior variances of all slopes together, for a number and for a class.
PRIOR_FOR_NUMBERS, PRIOR_FOR_CLASSES = 0.5, 2.0
N_NEWTON_STEPS = 8


class Terms(NamedTuple):
    """Each cell's possible values, by their log probabilities and their statistics t."""

    logs: np.ndarray  # (n_cells, n_values)
    statistics: np.ndarray  # (n_cells, n_values, n_statistics)
    inputs: np.ndarray  # z, which begins with a constant

    def tilted(self, coefficients: np.ndarray) -> np.ndarray:
        """The log probabilities under Λ, up to a constant for each cell."""
        return self.logs + np.einsum("nkq,nq->nk", self.statistics, self.inputs @ coefficients.T)


class Tilt(NamedTuple):
    """The posterior of Λ has this `mean` and the covariance `root` @ `root`.T.

    z has the `chosen` features. A number and its error are measured in the two `units`.
    """

    chosen: np.ndarray
    units: np.ndarray
    mean: np.ndarray
    root: np.ndarray

    def draw(self, generator: np.random.Generator) -> "Tilt":
        """One whose `mean` is drawn from the posterior."""
        moves = self.root @ generator.standard_normal(len(self.root))
        return self._replace(mean=self.mean + moves.reshape(self.mean.shape))

    def quantiles(
        self, forecast: Forecast, rest: np.ndarray, uniforms: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        """The values at the `uniforms`. A number lies between the `limits` if any of its may."""
        if isinstance(forecast, Levels):
            chances = softmax(self._terms(forecast, rest).tilted(self.mean), axis=1)
            return forecast._replace(probabilities=chances).draw(uniforms)
        atoms = forecast.atoms()
        logs = self._terms(atoms, rest).tilted(self.mean)
        inside = (limits[0] <= atoms) & (atoms <= limits[1])
        logs = np.where(inside | ~inside.any(axis=1, keepdims=True), logs, -np.inf)
        ends = np.cumsum(softmax(logs, axis=1), axis=1)
        return atoms[np.arange(len(atoms)), np.sum(ends[:, :-1] <= uniforms[:, None], axis=1)]

    def _terms(self, values: Levels | np.ndarray, rest: np.ndarray, skip: int = 0) -> Terms:
        """For a category, or for a number's atoms, of which the first `skip` are no forecast."""
        inputs = np.c_[np.ones(len(rest)), rest[:, self.chosen]]
        if isinstance(values, Levels):
            logs = np.log(values.probabilities.clip(min=1e-300))
            indicators = np.eye(logs.shape[1], min(logs.shape[1] - 1, MOST_CLASSES))
            return Terms(logs, np.broadcast_to(indicators, (len(logs), *indicators.shape)), inputs)
        origin, spread, usual = self.units
        means = values[:, skip:].mean(axis=1, keepdims=True)
        errors = (values - means) / usual
        statistics = np.stack([errors, errors**2 / 2], axis=-1)
        return Terms(0 * errors, statistics, np.c_[inputs, (means - origin) / spread])


def fit_tilt(forecast: Forecast, truths: np.ndarray, rest: np.ndarray) -> Tilt:
    """From the held-out `forecast` of some cells, and the standard scores of their rows' `rest`."""
    if isinstance(forecast, Levels):
        labels, units = forecast.classes.labels(truths), np.zeros(3)
        scores = 1.0 * (labels[:, None] == np.arange(MOST_CLASSES))
    else:
        atoms, size = forecast.atoms(), np.abs(truths).max() or 1.0
        spreads = [size * np.std(part / size) for part in (truths, truths - atoms.mean(axis=1))]
        units = np.array([size * np.mean(truths / size), *np.maximum(spreads, 1e-9 * size)])
        labels, scores = np.zeros(len(truths), int), (truths[:, None] - units[0]) / units[1]
    ties = np.linalg.norm((rest - rest.mean(axis=0)).T @ scores, axis=1)
    chosen = np.argsort(-ties, kind="stable")[
        : min(MOST_INPUTS, np.count_nonzero(rest.any(axis=0)))
    ]
    tilt = Tilt(chosen, units, np.zeros(0), np.zeros(0))
    if isinstance(forecast, Levels):
        terms = tilt._terms(forecast, rest)
        prior = np.full(terms.inputs.shape[1], PRIOR_FOR_CLASSES / max(len(chosen), 1))
        priors = np.tile(prior, (terms.statistics.shape[2], 1))
    else:
        # The truth joins the atoms, as a case joins its controls in a matched study.
        terms = tilt._terms(np.c_[truths, atoms], rest, skip=1)
        priors = np.outer(
            [1, 1e-8], np.full(len(chosen) + 2, PRIOR_FOR_NUMBERS / (len(chosen) + 1))
        )
    priors[:, 0] = 1
    mean, root = _laplace(terms, labels, priors)
    return tilt._replace(mean=mean, root=root)


def _laplace(terms: Terms, labels: np.ndarray, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior's mode, by Newton's method, and a root of the inverse of its curvature."""
    (_, statistics, inputs), rows = terms, np.arange(len(labels))

    def loss(point: np.ndarray) -> float:
        logs = terms.tilted(point)
        return np.sum(logsumexp(logs, axis=1) - logs[rows, labels]) + np.sum(point**2 / priors) / 2

    point, factor = np.zeros(priors.shape), np.eye(priors.size)
    for _ in range(N_NEWTON_STEPS if priors.size else 0):
        chances = softmax(terms.tilted(point), axis=1)
        means = np.einsum("nk,nkq->nq", chances, statistics)
        centred = statistics - means[:, None]
        covariances = (centred * chances[..., None]).swapaxes(1, 2) @ centred
        blocks = [
            [inputs.T * own @ inputs for own in line] for line in covariances.transpose(1, 2, 0)
        ]
        curvature = np.block(blocks) + np.diag(1 / priors.ravel())
        factor = np.linalg.inv(np.linalg.cholesky(curvature)).T
        gradient = ((means - statistics[rows, labels]).T @ inputs + point / priors).ravel()
        step, last = (factor @ (gradient @ factor)).reshape(point.shape), loss(point)
        if gradient @ step.ravel() < 1e-3:
            break
        tried = (point - step / 2**halvings for halvings in range(20))
        point = next((other for other in tried if loss(other) <= last), point)
    return point, factor
