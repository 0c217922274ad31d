"""A fitted classifier: training rows, and the forms whose scores it adds up."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from jisrc.core.observed import Observed
from jisrc.features.outliers import hide_far_values, within_reach
from jisrc.features.scaling import Scaling, common_scale, unit_ranges
from jisrc.features.warping import Warp
from jisrc.recognition.classes import Classes
from jisrc.recognition.completion import Completer, Recipe
from jisrc.recognition.decision import RULES, Coded, Limits
from jisrc.recognition.kernel import NEIGHBOURS, KernelCoder
from jisrc.recognition.landmarks import LandmarkCoder
from jisrc.recognition.linear import REFIT_TAU, LinearCoder
from jisrc.recognition.metric import FEWEST_TO_DOUBT


@dataclasses.dataclass(frozen=True)
class Form:
    """One way to score the classes.

    Attributes:
        settings: "tau" alone for the paper's form; with "offset" and more for the kernel form.
        sharpness: The scores' weight for a sample with nothing observed, and for a complete one.
            With a single form it is one over the temperature.
        sparse: Whether the codes' penalty is ‖w‖₁ or ‖w‖².
        usual: The strangeness above which a sample is taken to be corrupted, for the loss "auto".
        coder: The name of a method of `recovery` that makes the paper's form's codes, or None.
        coder_settings: That method's.
        landmarks: If not 0, the kernel form uses Nyström's features on so many.
    """

    settings: dict[str, float]
    sharpness: tuple[float, float]
    sparse: bool = True
    decision: str = "residual"
    normalize: bool = True
    neighbours: int = NEIGHBOURS
    usual: float = 0.0
    coder: str | None = None
    coder_settings: dict[str, Any] | None = None
    landmarks: int = 0

    @property
    def linear(self) -> bool:
        return "offset" not in self.settings

    def weights(self, samples: Observed) -> np.ndarray:
        """Each sample's sharpness, as a column."""
        return np.interp(samples.mask.mean(axis=1, keepdims=True), (0, 1), self.sharpness)


class Verdict(NamedTuple):
    log_probabilities: np.ndarray
    codes: np.ndarray  # the forms' codes, averaged by their weights
    gap: np.ndarray
    trusted: np.ndarray  # the observed entries that were used
    strange: np.ndarray


@dataclasses.dataclass(frozen=True)
class Training:
    """Training rows in the user's units with their holes filled, and what is derived from them.

    The fields are all that is pickled or saved; the rest is computed when it is first needed.
    """

    rows: np.ndarray
    of_atom: np.ndarray  # each row's place among the sorted labels
    filling_warp: Warp = dataclasses.field(default=Warp(), kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def classes(self) -> Classes:
        sizes = np.bincount(self.of_atom)
        return Classes(np.arange(len(sizes)), self.of_atom, sizes)

    @functools.cached_property
    def completer(self) -> Completer:
        return Completer(self.filling_warp.apply_to_rows(self.rows), self.classes)

    def complete(self, samples: Observed, recipe: Recipe, limits: Limits) -> tuple[np.ndarray, ...]:
        samples = self.filling_warp.apply(samples)
        fit, gap = self.completer.estimate(samples, recipe, limits)
        return self.filling_warp.undo(fit, samples), gap


@dataclasses.dataclass(frozen=True)
class Imputer(Training):
    recipe: Recipe

    def estimate(self, samples: Observed, limits: Limits) -> tuple[np.ndarray, ...]:
        """All entries as the model sees them, and each sample's duality gap."""
        return self.complete(samples, self.recipe, limits)


@dataclasses.dataclass(frozen=True)
class Classifier(Training):
    """`known` marks the features that some training row had. The loss "auto" suits each sample."""

    known: np.ndarray
    forms: tuple[Form, ...]
    scale: bool
    loss: str = "squared"
    delta: float | None = None
    refits: int = 2
    warp: Warp = dataclasses.field(default_factory=Warp)

    @functools.cached_property
    def warped(self) -> np.ndarray:
        return self.warp.apply_to_rows(self.rows)

    @functools.cached_property
    def scaling(self) -> Scaling:
        return unit_ranges(self.warped) if self.scale else common_scale(self.warped, self.known)

    @functools.cached_property
    def _coders(self) -> dict[Any, Any]:
        return {}

    def coder(self, linear: bool, normalize: bool) -> Any:
        if (linear, normalize) not in self._coders:
            kind = LinearCoder if linear else KernelCoder
            rows = self.scaling.apply_to_rows(self.warped)
            self._coders[linear, normalize] = kind(rows, self.classes, normalize)
        return self._coders[linear, normalize]

    def judge(self, samples: Observed, limits: Limits) -> Verdict:
        """The classes' probabilities. A sample whose codes are all zero gets the priors."""
        samples = self.scaling.apply(self.warp.apply(samples))
        if self.scale and self.forms[0].linear:
            samples = hide_far_values(samples)
        if self.loss not in ("squared", "auto"):
            return self._judge_robustly(samples, self.loss, limits)
        verdict = self._judge(samples, [self._code(form, samples, limits) for form in self.forms])
        if len(rows := np.flatnonzero(verdict.strange)):
            second = self._judge_robustly(samples.take(rows), "absolute", limits)
            # A sample that is merely unusual is no clearer without its worst entries.
            clearer = second.log_probabilities.max(1) > verdict.log_probabilities[rows].max(1)
            for whole, part in zip(verdict, second, strict=True):
                whole[rows[clearer]] = part[clearer]
        return verdict

    def estimate(
        self, samples: Observed, limits: Limits, recipe: Recipe, fewest: float
    ) -> tuple[np.ndarray, ...]:
        """All entries as the model sees them, and each sample's duality gap.

        The paper's form rebuilds a sample from its codes if it has `fewest` usable entries or more.
        """
        form = self.forms[0]
        if not form.linear and self.loss == "squared":
            return self.complete(samples, recipe, limits)
        verdict = self.judge(samples, limits)
        trusted = Observed(samples.values * verdict.trusted, verdict.trusted)
        few = (trusted.mask.sum(axis=1) < fewest) | (not form.linear)
        if few.all():
            fit, gap = self.complete(trusted, recipe, limits)
            return fit, np.maximum(gap, verdict.gap)
        fit, gap = self._rebuild(trusted, verdict.codes), verdict.gap
        if few.any():
            fit[few], gap[few] = self.complete(trusted.take(few), recipe, limits)
        return fit, gap

    def _rebuild(self, samples: Observed, codes: np.ndarray) -> np.ndarray:
        """The fit of the paper's form's `codes`, within reach of the training ranges."""
        samples, ranges = self.warp.apply(samples), unit_ranges(self.warped)
        fit = self.coder(True, self.forms[0].normalize).rebuild(self.scaling.apply(samples), codes)
        fit = ranges.apply_to_rows(self.scaling.undo(fit))
        means = ranges.apply_to_rows(self.warped).mean(axis=0)
        fit = np.where(samples.mask.any(axis=1)[:, None], fit, means)
        fit = ranges.undo(within_reach(fit, ranges.apply(samples), Recipe.reach))
        return self.warp.undo(fit, samples)

    def _judge_robustly(self, samples: Observed, loss: str, limits: Limits) -> Verdict:
        """The paper's form takes the robust loss, and the forms then get the entries it trusts."""
        form = self.forms[0]
        own = form.linear and form.sparse and not form.coder
        coder = self.coder(True, form.normalize or not own)
        tau = form.settings["tau"] if own else None
        robust = coder.code(samples, tau, limits, loss=loss, delta=self.delta)
        if own and not self.refits:
            return self._judge(samples, [robust])
        trusted = coder.trim(samples, robust.codes, max(self.refits, 1), limits)
        found = (
            [coder.code(trusted, REFIT_TAU, limits)]
            if own
            else [self._code(form, trusted, limits) for form in self.forms]
        )
        verdict = self._judge(trusted, found)
        return verdict._replace(gap=np.maximum(verdict.gap, robust.gap))

    def _code(self, form: Form, samples: Observed, limits: Limits) -> Coded:
        if form.landmarks:
            if form.landmarks not in self._coders:
                arguments = self.scaling.apply_to_rows(self.warped), self.classes, form.settings
                self._coders[form.landmarks] = LandmarkCoder(*arguments, form.landmarks)
            return self._coders[form.landmarks].code(samples, limits, form.sparse)
        coder = self.coder(form.linear, form.normalize)
        if form.coder:
            return coder.recover(samples, form.coder, form.coder_settings or {})
        if form.linear:
            return coder.code(samples, form.settings["tau"], limits, form.sparse)
        return coder.code(samples, form.settings, limits, form.sparse, form.neighbours)

    def _judge(self, samples: Observed, found: list[Coded]) -> Verdict:
        seen = samples.mask.sum(axis=1)
        scores = codes = gap = total = np.zeros(1)
        strange = seen >= FEWEST_TO_DOUBT
        for form, coded in zip(self.forms, found, strict=True):
            weights = form.weights(samples)
            scores = scores + weights * RULES[form.decision](coded, self.classes)
            codes, total = codes + weights * coded.codes, total + weights
            gap = np.maximum(gap, coded.gap)
            strange &= self.loss == "auto" and coded.strangeness > form.usual
        codes = np.where(seen[:, None] > 0, codes / total, 0)
        scores = np.where(codes.any(axis=1, keepdims=True), scores, np.log(self.classes.sizes))
        return Verdict(log_softmax(scores, axis=1), codes, gap * (seen > 0), samples.mask, strange)
