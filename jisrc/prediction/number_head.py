"""The head for a number: a prediction, and an interval from the errors on held-out rows."""

import dataclasses
import functools

import numpy as np

from jisrc.kernels.strata import Strata
from jisrc.prediction.metrics import mean_interval
from jisrc.validation.calibration import error_range

# Folds divide the rows evenly within so many ranges of the target, of at least so many rows.
MOST_STRATA, FEWEST_IN_STRATUM = 10, 10


def quantile_strata(targets: np.ndarray) -> np.ndarray:
    """The number of each target's range, for ranges with about equally many."""
    count = int(np.clip(len(targets) // FEWEST_IN_STRATUM, 1, MOST_STRATA))
    edges = np.quantile(targets, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, targets), return_inverse=True)[1]


@dataclasses.dataclass(frozen=True, eq=False)
class NumberHead:
    """Its outputs are a prediction and the size of its error.

    Attributes:
        targets: Those of the training rows.
        errors: The held-out targets less their predictions, over those sizes, in rising order.
    """

    targets: np.ndarray
    errors: np.ndarray

    @functools.cached_property
    def strata(self) -> Strata:
        return Strata.of(quantile_strata(self.targets))

    def outputs(self, scores: np.ndarray, informed: np.ndarray) -> np.ndarray:
        """A row with nothing observed gets the mean. Predictions keep the targets' sign."""
        mean = self.targets.mean()
        outputs = np.where(informed[:, None], scores, [mean, np.abs(self.targets - mean).mean()])
        outputs[:, 0] = self._signed(outputs[:, 0])
        return outputs

    def interval(self, outputs: np.ndarray, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of an interval that holds this fraction of the targets."""
        ends = error_range(self.errors, coverage)
        low, high = (outputs[:, 0] + end * outputs[:, 1] for end in ends)
        return self._signed(low), self._signed(high)

    def _signed(self, values: np.ndarray) -> np.ndarray:
        """Targets of one sign are not predicted nearer to zero than half of the way."""
        least, most = self.targets.min(), self.targets.max()
        return values.clip(least / 2 if least >= 0 else -np.inf, most / 2 if most <= 0 else np.inf)

    def evaluate(
        self, outputs: np.ndarray, nearest: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        """All but R² and the MAE are root mean square errors."""
        errors, plain = outputs[:, 0] - targets, np.mean((targets - self.targets.mean()) ** 2)
        low, high = np.sqrt(np.maximum(mean_interval(errors**2, groups), 0))
        found = {"R2": 1 - np.mean(errors**2) / (plain or 1), "ISRC": np.sqrt(np.mean(errors**2))}
        found |= {"low": low, "high": high, "MAE": np.abs(errors).mean()}
        return found | {
            "Nearest neighbour": np.sqrt(np.mean((nearest - targets) ** 2)),
            "Mean": np.sqrt(plain),
        }
