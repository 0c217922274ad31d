"""What every coder takes and gives.

A coder is a frozen dataclass of its hyperparameters with one method, `encode`. What it computes
from the training rows is kept by their `Atoms`, so coders with other hyperparameters share it.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from jisrc.core.observed import Observed
from jisrc.kernels.strata import Strata
from jisrc.lasso.solve import DEFAULT_TOL

T = TypeVar("T")


class Atoms:
    """Complete training rows in the model's units.

    Rows with no `strata` are all in one. Arrays are padded for at least `room` rows, so that the
    folds of a validation share programs.
    """

    def __init__(self, rows: np.ndarray, strata: Strata | None = None, room: int = 0) -> None:
        self.rows, self.room = rows, room
        self.strata = strata or Strata.of(np.zeros(len(rows), int))
        self._derived: dict[tuple, Any] = {}

    def derived(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(self, *arguments)`, which is computed only once."""
        if (key := (make, *arguments)) not in self._derived:
            self._derived[key] = make(self, *arguments)
        return self._derived[key]


class Limits(NamedTuple):
    """When a coder stops. Both mean what they do in `solve`."""

    tol: float = DEFAULT_TOL
    max_steps: int | None = None


class Coded(NamedTuple):
    """The codes of a batch of samples."""

    codes: np.ndarray  # (n_samples, n_atoms)
    gap: np.ndarray  # each sample's relative duality gap
    # Computes what each stratum's part of a code leaves of its sample, over the sample's norm.
    residuals: Callable[[], np.ndarray]
    # How much of each sample the training rows cannot explain, if the coder can tell.
    outlier_scores: np.ndarray | float = 0.0


class Coder(Protocol):
    """A way to write a sample through the training rows."""

    def encode(self, atoms: Atoms, samples: Observed, limits: Limits) -> Coded:
        """Code the observed entries of `samples`, which are in the units of the `atoms`."""
