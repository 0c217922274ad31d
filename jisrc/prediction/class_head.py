"""The head for classes: a decision rule scores them, and a softmax gives their probabilities."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from scipy.optimize import minimize
from scipy.special import log_softmax

from jisrc.core.arrays import Array
from jisrc.core.padding import padded
from jisrc.kernels.coder import Coded
from jisrc.kernels.strata import Strata
from jisrc.prediction.metrics import accuracy_interval, area_under_curve, recalls


def by_residual(coded: Coded, classes: Strata) -> np.ndarray:
    """The paper's rule: the class that rebuilds the sample best."""
    return -coded.residuals()


def by_sum(coded: Coded, classes: Strata) -> np.ndarray:
    """The class with the largest sum of codes."""
    return np.asarray(with_priors(classes.totals(coded.codes), classes.sizes))


def by_ratio(coded: Coded, classes: Strata) -> np.ndarray:
    """CRC's rule (Zhang, Yang and Feng, 2011): the least residual for the size of its codes."""
    sizes = np.sqrt(classes.totals(coded.codes**2))
    return sizes / np.maximum(sizes + coded.residuals(), 1e-300)


# Each gives a score for each sample and class. The highest wins.
RULES = {"residual": by_residual, "sum": by_sum, "ratio": by_ratio}


def with_priors(sums: Array, sizes: Array) -> Array:
    """What the classes' sums of codes leave of 1 is divided in proportion to their `sizes`."""
    return sums + (1 - sums.sum(axis=-1, keepdims=True)).clip(min=0) * sizes / sizes.sum()


@dataclasses.dataclass(frozen=True, eq=False)
class ClassHead:
    """A `Head` whose strata are the classes, and whose outputs are their log probabilities.

    The weights of the scores are inverse temperatures. Tuning assumes the rule "sum". Each
    class's probability is multiplied by its `class_weights`, which is the best decision for a loss
    with those weights (Elkan, 2001).
    """

    strata: Strata
    rule: str = "sum"
    class_weights: np.ndarray | None = None

    @property
    def targets(self) -> np.ndarray:
        return self.strata.of_row

    @property
    def start(self) -> dict[str, float]:
        return {"inverse_temperature": 10.0}

    def take(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, strata=self.strata.take(rows))

    def scores(self, coded: Coded) -> np.ndarray:
        return RULES[self.rule](coded, self.strata)

    def outputs(self, scores: np.ndarray, informed: np.ndarray) -> np.ndarray:
        logs = np.where(informed[:, None], scores, np.log(self.strata.sizes))
        if self.class_weights is not None:
            logs = logs + np.log(self.class_weights.clip(min=1e-300))
        return log_softmax(logs, axis=1)

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.max(axis=1)

    def loss(self, room: int) -> Partial:
        # Few classes are padded to 8, so that many data sets share one program.
        sizes = padded(self.strata.sizes.astype(float), max(len(self.strata.sizes), 8))
        return Partial(cross_entropy, padded(self.targets + 1, room) - 1, sizes)

    def fit_weights(
        self, scores: np.ndarray, fractions: np.ndarray, targets: np.ndarray, smoothing: float
    ) -> np.ndarray:
        """Minimise the cross-entropy with label smoothing, which is a convex problem."""
        blends = np.stack([1 - fractions, fractions], axis=1)
        goals = np.full(scores.shape[1:], smoothing / scores.shape[2])
        goals[np.arange(len(targets)), targets] += 1 - smoothing

        def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = np.einsum("fe,se->fs", flat.reshape(-1, 2), blends)
            logs = log_softmax(np.einsum("fs,fsc->sc", weights, scores), axis=1)
            by_sample = np.einsum("sc,fsc->fs", np.exp(logs) - goals, scores)
            # A slight penalty on their difference decides a weight that no mask is near.
            apart = 1e-5 * (flat - flat.reshape(-1, 2)[:, ::-1].ravel())
            gradient = np.einsum("fs,se->fe", by_sample, blends).ravel() / len(targets) + apart
            return -np.sum(goals * logs) / len(targets) + apart @ flat / 2, gradient

        start = np.full(2 * len(scores), 10 / len(scores))
        best = minimize(value_and_gradient, start, jac=True, bounds=[(1e-3, 1e3)] * len(start))
        return best.x.reshape(-1, 2)

    def evaluate(
        self, outputs: np.ndarray, nearest: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        right, sizes = outputs.argmax(axis=1) == targets, self.strata.sizes
        low, high = accuracy_interval(right, groups)
        found = {"ISRC": right.mean(), "low": low, "high": high}
        found["Balanced"] = np.nanmean(recalls(right, targets, len(sizes)))
        if len(sizes) == 2:
            found["AUC"] = area_under_curve(targets == 1, outputs[:, 1] - outputs[:, 0])
        found["Nearest neighbour"] = np.mean(nearest == targets)
        return found | {"Largest class": np.mean(sizes.argmax() == targets)}


def cross_entropy(
    of_atom: jax.Array,
    sizes: jax.Array,
    parameters: dict[str, jax.Array],
    smoothing: jax.Array,
    neighbours: jax.Array,
    codes: jax.Array,
    labels: jax.Array,
) -> jax.Array:
    """The loss of the rule "sum", with the fraction `smoothing` of each label spread evenly."""
    members = of_atom[neighbours][..., None] == jnp.arange(len(sizes))
    scores = with_priors(jnp.sum(members * codes[..., None], axis=1), sizes)
    logs = jax.nn.log_softmax(
        jnp.where(sizes > 0, parameters["inverse_temperature"] * scores, -1e9)
    )
    own = jnp.take_along_axis(logs, labels[:, None], axis=1).mean()
    return -smoothing * jnp.mean(logs, where=sizes > 0) - (1 - smoothing) * own
