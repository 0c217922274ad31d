"""A fitted model: training rows, the coders that write a sample through them, and a head."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import eagerly
from jisrc.core.observed import Observed
from jisrc.features.outliers import hide_far_values, within_reach
from jisrc.features.preprocessing import Preprocessed, Preprocessor
from jisrc.features.scaling import unit_ranges
from jisrc.imputation.filling import default_config
from jisrc.imputation.model import Imputer, ImputerConfig
from jisrc.imputation.training import TrainingRows
from jisrc.kernels.coder import Atoms, Coded, Coder, Limits
from jisrc.kernels.kernel import KernelCoder
from jisrc.kernels.linear import LassoCoder, LinearCoder
from jisrc.kernels.metric import FEWEST_FOR_OUTLIERS, feature_weights, fit_space
from jisrc.kernels.strata import Strata
from jisrc.prediction.head import Head

# The τ of the squared loss on the entries that a robust fit trusts. It is a rule of thumb.
REFIT_TAU = 100.0


class Robustness(NamedTuple):
    """How a model meets gross errors. The fields are the parameters of `ISRCClassifier`.

    The loss may also be "auto", which tries the absolute loss on samples that look corrupted.
    """

    loss: str = "squared"
    delta: float | None = None
    refits: int = 2


@dataclasses.dataclass(frozen=True)
class Member:
    """One coder in the ensemble whose scores a model adds up.

    Attributes
    ----------
    coder : Coder
        The coder, whose fields are its hyperparameters.
    weights : tuple of two floats
        The weight of its scores for a sample with nothing observed, and for a complete one.
    outlier_threshold : float
        The outlier score above which the loss "auto" suspects a sample of gross errors.
    """

    coder: Coder
    weights: tuple[float, float]
    outlier_threshold: float = 0.0

    @property
    def settings(self) -> dict[str, float]:
        """The coder's continuous hyperparameters by name, such as "tau"."""
        return {name: value for name, value in vars(self.coder).items() if isinstance(value, float)}

    def weight(self, masks: Array) -> np.ndarray:
        """The weight for each sample, as a column. It is linear in the observed fraction."""
        return np.asarray(np.interp(masks.mean(axis=1), (0, 1), self.weights))[:, None]


class Prediction(NamedTuple):
    """Each field has a row for each sample."""

    outputs: np.ndarray  # the head's
    codes: np.ndarray  # the members' codes, averaged by their weights
    gap: np.ndarray
    trusted: np.ndarray  # the observed entries that were used


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor(Preprocessed):
    """Predicts with its `head`, and completes rows with its codes or with an `Imputer`.

    `scale` and `fills_in_logs` are those of `TrainingRows`. A linear coder completes the samples
    that have at least `fewest_to_rebuild` usable entries, and the imputer all others.
    """

    head: Head
    members: tuple[Member, ...]
    robustness: Robustness
    scale: bool
    imputer_config: ImputerConfig
    fills_in_logs: bool
    fewest_to_rebuild: int

    @classmethod
    def of(
        cls,
        training: TrainingRows,
        head: Head,
        members: Sequence[Member],
        robustness: Robustness,
        fewest_to_rebuild: int = 0,
    ) -> "Predictor":
        filled = training.warp.bound(training.filled, training.warped.values)
        scaling = training._replace(filled=filled).scaling
        return cls(
            Preprocessor(training.warp, scaling),
            scaling.apply_to_rows(filled),
            head,
            tuple(members),
            robustness,
            training.scale,
            default_config(training.given),
            training.fills_in_logs,
            fewest_to_rebuild,
        )

    @property
    def strata(self) -> Strata:
        return self.head.strata

    @functools.cached_property
    def atoms(self) -> Atoms:
        return Atoms(self.scaled, self.strata)

    @functools.cached_property
    def imputer(self) -> Imputer:
        """It has units of its own, since it needs unit ranges and may do better without logs."""
        warp, scaling = self.preprocessor
        if self.fills_in_logs:
            return Imputer.of(scaling.undo(self.scaled), self.imputer_config, warp=warp)
        return Imputer.of(self.rows, self.imputer_config)

    @functools.cached_property
    def importances(self) -> np.ndarray:
        """How much each feature adds to the distances in the first member's metric."""
        coder, width = self.members[0].coder, self.scaled.shape[1]
        weights = np.ones(width)
        if isinstance(coder, KernelCoder):
            with eagerly(float):
                space = self.atoms.derived(fit_space, coder.normalize)
                weights = np.asarray(feature_weights(space, coder))[:width]
        return np.sqrt(weights) * self.scaled.std(axis=0)

    def predict(self, samples: Observed, limits: Limits, coded: bool = True) -> Prediction:
        """The prediction for `samples` in the user's units. It always has its codes."""
        return self._predict(self.preprocessor.apply(samples), limits)

    def estimate(self, samples: Observed, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """All entries as the model sees them, in the user's units, and each sample's gap."""
        coder = self.members[0].coder
        if not isinstance(coder, LinearCoder) and self.robustness.loss == "squared":
            return self.imputer.estimate(samples, limits)
        scaled = self.preprocessor.apply(samples)
        _, codes, gap, trusted = self._predict(scaled, limits)
        samples, few = samples.keep(trusted), trusted.sum(axis=1) < self.fewest_to_rebuild
        if few.all() or not isinstance(coder, LinearCoder):
            fit, own_gap = self.imputer.estimate(samples, limits)
            return fit, np.maximum(gap, own_gap)
        fit = self._rebuild(coder, scaled.keep(trusted), codes)
        if few.any():
            fit[few], gap[few] = self.imputer.estimate(samples.take(few), limits)
        return fit, gap

    def _rebuild(self, coder: LinearCoder, samples: Observed, codes: np.ndarray) -> np.ndarray:
        """The fit of the `codes` in the user's units, within reach of the training ranges."""
        fit, ranges = coder.rebuild(self.atoms, samples, codes), unit_ranges(self.scaled)
        fit = np.where(samples.mask.any(axis=1, keepdims=True), fit, self.scaled.mean(axis=0))
        spans = ranges.spans * ranges.usable
        fit = within_reach(fit, samples, self.imputer_config.reach, ranges.origin, spans)
        return self.preprocessor.undo(fit, samples)

    def _predict(self, samples: Observed, limits: Limits) -> Prediction:
        """The prediction for `samples` in the model's units."""
        loss = self.robustness.loss
        if self.scale and isinstance(self.members[0].coder, LinearCoder):
            samples = hide_far_values(samples)
        if loss not in ("squared", "auto"):
            return self._predict_robustly(samples, loss, limits)
        found = [member.coder.encode(self.atoms, samples, limits) for member in self.members]
        prediction = self._combine(samples, found)
        suspect = (samples.mask.sum(axis=1) >= FEWEST_FOR_OUTLIERS) & (loss == "auto")
        for member, coded in zip(self.members, found, strict=True):
            suspect &= coded.outlier_scores > member.outlier_threshold
        if len(rows := np.flatnonzero(suspect)):
            robust = self._predict_robustly(samples.take(rows), "absolute", limits)
            # A sample that is merely unusual is no clearer without its worst entries.
            confidence = self.head.confidence
            clearer = confidence(robust.outputs) > confidence(prediction.outputs[rows])
            for whole, part in zip(prediction, robust, strict=True):
                whole[rows[clearer]] = part[clearer]
        return prediction

    def _predict_robustly(self, samples: Observed, loss: str, limits: Limits) -> Prediction:
        """The Lasso takes the robust loss, and the members then code the entries that it trusts."""
        first = self.members[0].coder
        lasso = first if isinstance(first, LassoCoder) else LassoCoder(None)
        robust = dataclasses.replace(lasso, loss=loss, delta=self.robustness.delta)
        coded = robust.encode(self.atoms, samples, limits)
        if lasso is first and not self.robustness.refits:
            return self._combine(samples, [coded])
        refit = dataclasses.replace(lasso, tau=REFIT_TAU)
        trusted = self._trim(refit, samples, coded.codes, limits)
        coders = [refit] if lasso is first else [member.coder for member in self.members]
        found = [coder.encode(self.atoms, trusted, limits) for coder in coders]
        prediction = self._combine(trusted, found)
        return prediction._replace(gap=np.maximum(prediction.gap, coded.gap))

    def _trim(
        self, coder: LassoCoder, samples: Observed, codes: np.ndarray, limits: Limits
    ) -> Observed:
        """Hide the entries that `codes` miss most, and in each further refit those of `coder`.

        As in least trimmed squares (Rousseeuw, 1984), half of the entries that the codes could not
        fit anyway are hidden, and one that is hidden may come back in the next round.
        """
        trusted = samples
        for done in range(max(self.robustness.refits, 1)):
            codes = coder.encode(self.atoms, trusted, limits).codes if done else codes
            misses = np.abs(samples.values - coder.rebuild(self.atoms, trusted, codes))
            misses[~samples.mask] = np.inf
            kept = (samples.mask.sum(axis=1) + np.count_nonzero(codes, axis=1)) // 2
            kept = kept.clip(max=misses.shape[1] - 1)[:, None]
            trusted = samples.keep(misses <= np.take_along_axis(np.sort(misses), kept, axis=1))
        return trusted

    def _combine(self, samples: Observed, found: list[Coded]) -> Prediction:
        """Add up what each member has `found`, by its weight."""
        scores = codes = gap = total = np.zeros(1)
        for member, coded in zip(self.members, found, strict=True):
            weight = member.weight(samples.mask)
            scores, codes = scores + weight * self.head.scores(coded), codes + weight * coded.codes
            gap, total = np.maximum(gap, coded.gap), total + weight
        mask = np.asarray(samples.mask)
        codes = np.where(mask.any(axis=1, keepdims=True), codes / total, 0)
        outputs = self.head.outputs(scores, np.any(codes, axis=1))
        return Prediction(outputs, codes, gap * mask.any(axis=1), mask)
