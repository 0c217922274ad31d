"""The classifier whose form the user chooses."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from jisrc.core.observed import Observed, observe
from jisrc.estimators.constraints import (
    COUNT,
    POSITIVE,
    Interval,
    StrOptions,
)
from jisrc.estimators.predicting import MaskedClassifier
from jisrc.features.images import FEWEST_PIXELS, in_one_unit
from jisrc.features.scaling import common_scale, unit_ranges
from jisrc.lasso.robust import DEFAULT_TAUS, check_loss
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.recognition.atoms import MAKERS, REPAIRS, class_atoms
from jisrc.recognition.completion import fill_training_rows, warp_for_filling
from jisrc.recognition.decision import RULES
from jisrc.recognition.kernel import NEIGHBOURS
from jisrc.recognition.model import Classifier, Form
from jisrc.recovery import METHODS, by_name


class ISRCClassifier(MaskedClassifier):
    """Code a row's observed entries on the training rows, and choose the class that explains them.

    By default this is the model of Shi, Zheng and Yang (2015). Training rows may have holes too.

    Args:
        tau: The weight of the misfit. By default 1000, or 1 for the absolute loss, or 100 with
            another `metric` or `kernel`.
        loss: "squared", or "absolute" or "huber" for rows with grossly wrong entries.
        delta: Huber's corner, for rows of unit norm; see `jisrc.solve`.
        refits: With a robust loss, how often the worst-fitted entries are hidden and the rest
            fitted anew with the squared loss. With 0 the robust codes decide.
        penalty: "l1" for sparse codes, or "l2" for ridge codes (CRC).
        metric: "euclidean", or "whitened" by the within-class covariance of the observed entries.
        shrinkage: Added to that covariance's diagonal, in units of its mean.
        kernel: "linear", or "rbf" for exp(gamma (cos − 1)).
        gamma: See `kernel`.
        n_neighbors: With another `metric` or `kernel`, rows are centred and coded on so many.
        n_landmarks: Or on all, through Nyström's features on so many landmarks. For many rows.
        coder: In place of the Lasso, a name from `jisrc.recovery.METHODS`, such as "omp".
        coder_params: That method's settings, for rows of unit norm.
        atoms: "rows"; or `n_atoms` for each class, chosen by "cx", or learned by "ksvd" or "nmf".
        n_atoms: See `atoms`.
        repair: What fills the training rows' holes: "gaussian" or "completion". "robust_pca" also
            replaces grossly wrong entries.
        decision: "residual", "sum" or "ratio". By default "sum" with another `metric` or `kernel`,
            else "residual" for sparse codes and "ratio" for ridge codes.
        scale: Whether to map each feature's range to [0, 1] first, so that units change nothing.
            One with a long tail has its log taken. "auto" does so unless there are 64 or more
            features of like size, such as pixels or a spectrum, which the paper leaves as they are.
            It also completes a table's rows, and rows with under 64 entries, as the imputer does.
        normalize: Whether to scale each row to unit norm, as judged from its observed entries.
        temperature: Of the softmax that makes probabilities of the scores. It is not calibrated.
        reject_below: `predict` gives `reject_label` where the highest probability is under this.
        reject_label: See `reject_below`.
        tol: The relative duality gap at which a sample has converged.
        max_iter: The most steps for one sample. By default the solver sets it.

    Attributes:
        classes_: The distinct labels, sorted.
        tau_: The τ in use.
        sources_: For each atom, the position of the training row that it is, or is most like.
        n_iter_: The passes that `fit` made over the training rows: 1, or 4 to fill holes.
    """

    _parameter_constraints: ClassVar[dict] = MaskedClassifier._parameter_constraints | {
        "tau": [POSITIVE, None],
        "loss": [StrOptions(set(DEFAULT_TAUS))],
        "delta": [POSITIVE, None],
        "refits": [Interval(Integral, 0, None, closed="left")],
        "penalty": [StrOptions({"l1", "l2"})],
        "metric": [StrOptions({"euclidean", "whitened"})],
        "shrinkage": [POSITIVE],
        "kernel": [StrOptions({"linear", "rbf"})],
        "gamma": [POSITIVE],
        "n_neighbors": [COUNT],
        "n_landmarks": [COUNT, None],
        "coder": [StrOptions(set(METHODS)), None],
        "coder_params": [dict, None],
        "atoms": [StrOptions({"rows", *MAKERS})],
        "n_atoms": [COUNT],
        "repair": [StrOptions({"gaussian", *REPAIRS})],
        "decision": [StrOptions(set(RULES)), None],
        "scale": ["boolean", StrOptions({"auto"})],
        "normalize": ["boolean"],
        "temperature": [POSITIVE],
    }

    def __init__(
        self,
        tau: float | None = None,
        *,
        loss: str = "squared",
        delta: float | None = None,
        refits: int = 2,
        penalty: str = "l1",
        metric: str = "euclidean",
        shrinkage: float = 1.0,
        kernel: str = "linear",
        gamma: float = 2.0,
        n_neighbors: int = NEIGHBOURS,
        n_landmarks: int | None = None,
        coder: str | None = None,
        coder_params: dict | None = None,
        atoms: str = "rows",
        n_atoms: int = 30,
        repair: str = "gaussian",
        decision: str | None = None,
        scale: bool | str = "auto",
        normalize: bool = True,
        temperature: float = 0.1,
        reject_below: float = 0.0,
        reject_label: Any = -1,
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
    ) -> None:
        self.tau, self.loss, self.delta, self.refits = tau, loss, delta, refits
        self.penalty, self.metric, self.shrinkage = penalty, metric, shrinkage
        self.kernel, self.gamma, self.n_neighbors = kernel, gamma, n_neighbors
        self.n_landmarks, self.coder, self.coder_params = n_landmarks, coder, coder_params
        self.atoms, self.n_atoms, self.repair = atoms, n_atoms, repair
        self.decision, self.scale, self.normalize = decision, scale, normalize
        self.temperature, self.tol, self.max_iter = temperature, tol, max_iter
        self.reject_below, self.reject_label = reject_below, reject_label

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of `X` as atoms, with their holes filled."""
        X, of_atom = self._read_labelled(X, y)
        check_loss(self.loss, self.delta)
        form = self._form()
        scale = _needs_scaling(X) if self.scale == "auto" else bool(self.scale)
        given, warp = self._training_rows(X, scale)
        filled = REPAIRS.get(self.repair, fill_training_rows)(rows := warp.apply(given))
        self.tau_, self.sources_, known = form.settings["tau"], np.arange(len(X)), rows.mask.any(0)
        if self.atoms != "rows":
            scaling = unit_ranges(filled) if scale else common_scale(filled, known)
            scaled = scaling.apply(rows), scaling.apply_to_rows(filled)
            atoms, self.sources_ = class_atoms(*scaled, of_atom, self.atoms, self.n_atoms)
            filled, of_atom = scaling.undo(atoms), of_atom[self.sources_]
        self.model_ = Classifier(
            warp.undo(filled, rows.take(self.sources_)),
            of_atom,
            known,
            (form,),
            scale,
            self.loss,
            self.delta,
            self.refits,
            warp,
            filling_warp=warp_for_filling(given, warp),
        )
        return self

    def _model_view(self, samples: Observed, fewest: float = 0) -> tuple[np.ndarray, ...]:
        if self.scale == "auto":
            # Codes follow a few entries so closely that they fill the rest worse than the means.
            fewest = np.inf if self.model_.scale else FEWEST_PIXELS
        return super()._model_view(samples, fewest)

    def _form(self) -> Form:
        sparse = self.penalty == "l1"
        settings = {"shrinkage": self.shrinkage} if self.metric == "whitened" else {}
        settings |= {"gamma": self.gamma} if self.kernel == "rbf" else {}
        if self.n_landmarks and not settings:
            raise ValueError("n_landmarks is for the kernel form; set kernel or metric too")
        if self.coder and (settings or not sparse or self.tau):
            raise ValueError("coder takes the place of tau, penalty, metric and kernel")
        if self.coder:
            by_name(self.coder, self.coder_params or {})
        if settings:
            # The offset only keeps a row at the centre from having a direction by chance.
            settings, rule = settings | {"tau": 100.0, "offset": 0.05}, "sum"
        else:
            settings = {"tau": DEFAULT_TAUS[self.loss if sparse else "squared"]}
            rule = "residual" if sparse else "ratio"
        settings["tau"] = self.tau or settings["tau"]
        return Form(
            {name: float(value) for name, value in settings.items()},
            (1 / self.temperature,) * 2,
            sparse,
            self.decision or rule,
            self.normalize,
            self.n_neighbors,
            coder=self.coder,
            coder_settings=self.coder_params,
            landmarks=self.n_landmarks or 0,
        )


def _needs_scaling(X: np.ndarray) -> bool:
    varies = (np.fmax.reduce(X) > np.fmin.reduce(X)).any()
    return bool(varies) and not in_one_unit(observe(X, name="X"))
