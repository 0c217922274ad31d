"""What a head must do to turn codes into predictions.

A head is a frozen dataclass that holds the training rows' targets. `model` predicts with it and
`search` tunes for it, and neither knows what a target is. To add one, write a module like
`class_head`, and give its class a row in `estimators.records.RECORDS` so that it can be saved.
"""

from typing import Protocol, Self

import numpy as np
from jax.tree_util import Partial

from jisrc.kernels.coder import Coded
from jisrc.kernels.strata import Strata


class Head(Protocol):
    """Scores and outputs have a row for each sample, and whatever columns the head needs."""

    @property
    def targets(self) -> np.ndarray:
        """A number for each training row."""

    @property
    def strata(self) -> Strata:
        """The sets of rows with like targets, which the metric is to bring together."""

    @property
    def start(self) -> dict[str, float]:
        """The first values of any positive parameters that `loss` learns beside the coder's."""

    def take(self, rows: np.ndarray) -> Self:
        """The head for some of the training rows."""

    def scores(self, coded: Coded) -> np.ndarray:
        """What one coder's codes say. The model adds up several coders' scores, with weights."""

    def outputs(self, scores: np.ndarray, informed: np.ndarray) -> np.ndarray:
        """The predictions from that sum. A sample that is not `informed` has no code but zero."""

    def confidence(self, outputs: np.ndarray) -> np.ndarray:
        """A number for each sample. Of two predictions for it, the one with the higher stands.

        It decides whether the loss "auto" keeps a robust refit. With a constant it never does.
        """

    def loss(self, room: int) -> Partial:
        """The JAX function `loss(parameters, smoothing, neighbours, codes, targets)` of a batch.

        It returns the mean loss. `parameters` has the keys of `start`, and `targets` has the shape
        (n_samples,). `neighbours` and `codes` have the shape (n_samples, n_neighbors), and give the
        positions and weights of atoms among `room` rows that end in padding. `smoothing` is about
        one over the number of training rows.
        """

    def fit_weights(
        self, scores: np.ndarray, fractions: np.ndarray, targets: np.ndarray, smoothing: float
    ) -> np.ndarray:
        """How much each coder's scores should count, judged on held-out samples.

        `scores` has the shape (n_coders, n_samples, n_columns), and `fractions` says how much of
        each sample is observed. The result has the shape (n_coders, 2): the weight for a sample
        with nothing observed, and that for a complete one.
        """

    def evaluate(
        self, outputs: np.ndarray, nearest: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        """How good the `outputs` for held-out rows are, and some baselines, by name.

        The first entry becomes the model's score. `nearest` is the target of each row's nearest
        training row, and rows with the same number in `groups` are not independent.
        """
