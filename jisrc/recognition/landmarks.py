"""The kernel form for many atoms: all of them count, through Nyström's features."""

import numpy as np

from jisrc.core.linalg import principal_factors
from jisrc.core.observed import Observed
from jisrc.dictionary.atoms import unit_rows
from jisrc.lowrank import nystroem, rbf
from jisrc.lowrank.projection import Prior
from jisrc.recognition.classes import Classes
from jisrc.recognition.decision import Coded, Limits
from jisrc.recognition.linear import LinearCoder
from jisrc.recognition.metric import Settings


class LandmarkCoder:
    """A sample is completed first, so that one metric and one set of features serve all masks."""

    def __init__(self, rows: np.ndarray, classes: Classes, settings: Settings, count: int) -> None:
        self.prior, self.centre, self.tau = Prior.of(rows), rows.mean(axis=0), settings["tau"]
        self.damping = np.zeros((0, rows.shape[1]))
        if "shrinkage" in settings:
            means = classes.totals(rows.T).T / classes.sizes[:, None]
            within = (rows - means[classes.of_atom]) / len(rows) ** 0.5
            factors = principal_factors(within, 64)
            ratios = (factors**2).sum(axis=1) / (
                settings["shrinkage"] * (within**2).sum(0).mean() or 1
            )
            self.damping = np.sqrt(1 - (1 + ratios) ** -0.5)[:, None] * unit_rows(factors)
        self.kernel = rbf(settings["gamma"] / 2) if "gamma" in settings else np.inner
        directions = self.directions(rows)
        self.landmarks = nystroem(directions, self.kernel, n_landmarks=count, selection="pivoted")
        self.coder = LinearCoder(self.landmarks.features(self.kernel, directions), classes, True)

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """Centred, whitened and of unit norm."""
        centred = rows - self.centre
        return unit_rows(centred - centred @ self.damping.T @ self.damping)

    def code(self, samples: Observed, limits: Limits, sparse: bool) -> Coded:
        features = self.landmarks.features(self.kernel, self.directions(self.prior.fill(samples)))
        return self.coder.code(Observed(features, features == features), self.tau, limits, sparse)
