"""The classifier whose form the user chooses."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from jisrc.core.observed import Observed
from jisrc.estimators.classifying import MaskedClassifier
from jisrc.estimators.constraints import (
    COUNT,
    COUNT_OR_ZERO,
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    parameter,
)
from jisrc.estimators.parameters import documented_isrc as documented
from jisrc.features.images import FEWEST_PIXELS, in_one_unit
from jisrc.features.scaling import varies
from jisrc.imputation.filling import REPAIRS
from jisrc.imputation.training import prepare_rows
from jisrc.kernels.coder import Coder
from jisrc.kernels.kernel import N_NEIGHBORS, KernelCoder
from jisrc.kernels.landmarks import LandmarkCoder
from jisrc.kernels.linear import LassoCoder, RecoveryCoder, RidgeCoder
from jisrc.lasso.robust import DEFAULT_TAUS, check_loss
from jisrc.lasso.solve import DEFAULT_TOL
from jisrc.prediction.class_head import RULES
from jisrc.prediction.model import Member, Predictor, Robustness
from jisrc.prediction.prototypes import PROTOTYPES, with_prototypes
from jisrc.recovery import METHODS, by_name


@documented
@dataclass(eq=False, repr=False)
class ISRCClassifier(MaskedClassifier):
    """Code a row's observed entries on the training rows, and choose the class that explains them.

    By default this is the paper's form: a Lasso code on all training rows. Another `metric` or
    `kernel` gives the kernel form, which centres the rows and codes each on its nearest. Training
    rows may have holes too. `ISRCClassifierCV` sets the hyperparameters itself.

    Parameters
    ----------
    tau : float or None, default=None
        The weight of the misfit against the penalty on the code. None stands for 1000, for 1 with
        the Lasso's absolute loss, and for 100 in the kernel form.
    loss : {"squared", "absolute", "huber"}, default="squared"
        The cost of the misfit. The last two withstand entries that are grossly wrong.
    delta : float or None, default=None
        The residual at which Huber's loss turns from squared to linear, for rows of unit norm.
        None stands for 0.1 / √n_features.
    refits : int, default=2
        With a robust loss, how often the worst-fitted entries are hidden and the rest are fitted
        anew with the squared loss. With 0 the robust Lasso codes decide.
    penalty : {"l1", "l2"}, default="l1"
        The penalty on the code: "l1" gives sparse codes, and "l2" gives ridge codes (CRC).
    metric : {"euclidean", "whitened"}, default="euclidean"
        "whitened" divides out the within-class covariance of each row's observed entries.
    shrinkage : float, default=1.0
        What is added to the diagonal of that covariance, in units of the diagonal's mean.
    kernel : {"linear", "rbf"}, default="linear"
        "rbf" is exp(gamma (cos − 1)), where cos is the cosine of two rows in the metric.
    gamma : float, default=2.0
        The scale of the RBF kernel. A larger value makes the kernel narrower.
    n_neighbors : int, default=128
        In the kernel form, the number of nearest training rows on which a row is coded.
    n_landmarks : int or None, default=None
        If given, the kernel form codes a row on all training rows, through Nyström features on this
        many landmarks. The row's holes are filled first. This suits many training rows.
    coder : str or None, default=None
        The name of a method in `jisrc.recovery.METHODS`, such as "omp", that takes the place of the
        Lasso. `tau`, `penalty`, `metric` and `kernel` must then keep their defaults.
    coder_params : dict or None, default=None
        The keyword arguments of that method, for rows of unit norm.
    atoms : {"rows", "cx", "ksvd", "nmf"}, default="rows"
        What a row is coded on: all training rows, or `n_atoms` for each class, which are chosen
        from its rows by CX or learned from them by K-SVD or NMF.
    n_atoms : int, default=30
        The most atoms for each class, unless `atoms` is "rows".
    repair : {"gaussian", "completion", "robust_pca"}, default="gaussian"
        What fills the holes of the training rows: a Gaussian's conditional mean, low-rank matrix
        completion, or robust PCA, which also replaces grossly wrong entries.
    decision : {"residual", "sum", "ratio"} or None, default=None
        The winning class has the least residual, the largest sum of codes, or the least residual
        for the size of its codes. None stands for "sum" in the kernel form, and otherwise for
        "residual" with sparse codes and "ratio" with ridge codes.
    scale : bool or "auto", default="auto"
        Whether to map each feature's range to [0, 1] first, so that its unit changes nothing. A
        feature with a long tail then has its log taken. "auto" scales unless there are 64 or more
        features of like size, such as pixels or a spectrum. With "auto", `complete` also fills a
        table's rows, and rows with under 64 entries, as `ISRCImputer` does and not from the codes.
    normalize : bool, default=True
        Whether to scale each row to unit norm, as judged from its observed entries.
    temperature : float, default=0.1
        The temperature of the softmax that turns the scores into probabilities, which are not
        calibrated.
    $class_weight
    $table
    $rejection
    $limits

    Attributes
    ----------
    $classes
    $schema
    tau_ : float
        The τ in use.
    sources_ : array of shape (n_atoms_in_all,)
        For each atom, the position of the training row that it is, or is most like.
    n_iter_ : int
        The passes that `fit` made over the training rows: one to read them, and one for each
        iteration of the `repair`. Rows are coded only when they are predicted.
    $features_in

    References
    ----------
    Shi, Zheng and Yang (2015). The ridge codes follow Zhang, Yang and Feng (2011).

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from jisrc.estimators import ISRCClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    >>> model = ISRCClassifier(metric="whitened", kernel="rbf").fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    tau: float | None = parameter(None, POSITIVE)
    _: KW_ONLY
    loss: str = parameter("squared", {*DEFAULT_TAUS})
    delta: float | None = parameter(None, POSITIVE)
    refits: int = parameter(2, COUNT_OR_ZERO)
    penalty: str = parameter("l1", {"l1", "l2"})
    metric: str = parameter("euclidean", {"euclidean", "whitened"})
    shrinkage: float = parameter(1.0, POSITIVE)
    kernel: str = parameter("linear", {"linear", "rbf"})
    gamma: float = parameter(2.0, POSITIVE)
    n_neighbors: int = parameter(N_NEIGHBORS, COUNT)
    n_landmarks: int | None = parameter(None, COUNT)
    coder: str | None = parameter(None, {*METHODS})
    coder_params: dict | None = parameter(None, dict)
    atoms: str = parameter("rows", {"rows", *PROTOTYPES})
    n_atoms: int = parameter(30, COUNT)
    repair: str = parameter("gaussian", {*REPAIRS})
    decision: str | None = parameter(None, {*RULES})
    scale: bool | str = parameter("auto", "boolean", {"auto"})
    normalize: bool = parameter(True, "boolean")
    temperature: float = parameter(0.1, POSITIVE)
    class_weight: Any = parameter(None, dict, {"balanced"})
    kinds: Any = parameter(None, dict, {"continuous"})
    missing_values: Any = None
    reject_below: float = parameter(0.0, FRACTION)
    reject_label: Any = -1
    tol: float = parameter(DEFAULT_TOL, NOT_NEGATIVE)
    max_iter: int | None = parameter(None, COUNT)

    @documented
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of `X` as atoms, with their holes filled.

        Parameters
        ----------
        $X
        $labels

        Returns
        -------
        $fitted
        """
        labelled = self._read_labelled(X, y)
        check_loss(self.loss, self.delta)
        coder, tau, rule = self._coder()
        fenced = self.scale == "auto" or bool(self.scale)
        rows = self._encode_training(X, labelled.rows.take(labelled.known), fenced=fenced)
        scale, fewest_to_rebuild = self._scaling(rows)
        training = prepare_rows(rows, self.encoder_.of_feature, scale=scale, repair=self.repair)
        head, sources = (
            self._head(labelled.labels[labelled.known], self.decision or rule),
            np.arange(len(rows.mask)),
        )
        if self.atoms != "rows":
            training, sources = with_prototypes(training, head.strata, self.atoms, self.n_atoms)
        member = Member(coder, (1 / self.temperature,) * 2)
        robustness = Robustness(self.loss, self.delta, self.refits)
        model = Predictor.of(training, head.take(sources), [member], robustness, fewest_to_rebuild)
        self.model_, self.recipe_ = model, model.imputer_config
        self.tau_, self.sources_, self.n_iter_ = tau, labelled.known[sources], training.n_iter
        return self

    def _scaling(self, rows: Observed) -> tuple[bool, int]:
        """Whether to scale, and the fewest entries with which a row is completed from its codes."""
        if self.scale != "auto":
            return bool(self.scale), 0
        indicated = (self.encoder_.levels >= 0).any()
        is_table = varies(rows) and (indicated or not in_one_unit(rows))
        # Codes follow a few entries so closely that they fill the rest worse than the means.
        return bool(is_table), rows.mask.shape[1] + 1 if is_table else FEWEST_PIXELS

    def _coder(self) -> tuple[Coder, float, str]:
        """The coder that the parameters ask for, its τ, and the decision rule that suits it."""
        sparse, normalize = self.penalty == "l1", self.normalize
        shrinkage = float(self.shrinkage) if self.metric == "whitened" else None
        gamma = float(self.gamma) if self.kernel == "rbf" else None
        if self.n_landmarks and not (shrinkage or gamma):
            raise ValueError("n_landmarks is for the kernel form; set kernel or metric too")
        if self.coder and (shrinkage or gamma or not sparse or self.tau):
            raise ValueError("coder takes the place of tau, penalty, metric and kernel")
        if shrinkage or gamma:
            tau = float(self.tau or KernelCoder.tau)
            if self.n_landmarks:
                return LandmarkCoder(self.n_landmarks, tau, gamma, shrinkage, sparse), tau, "sum"
            coder = KernelCoder(
                tau=tau,
                gamma=gamma,
                shrinkage=shrinkage,
                normalize=normalize,
                sparse=sparse,
                n_neighbors=self.n_neighbors,
            )
            return coder, tau, "sum"
        tau = float(self.tau or DEFAULT_TAUS[self.loss if sparse else "squared"])
        if self.coder:
            by_name(self.coder, options := self.coder_params or {})
            return RecoveryCoder(self.coder, options, normalize=normalize), tau, "residual"
        if sparse:
            return LassoCoder(tau, normalize=normalize), tau, "residual"
        return RidgeCoder(tau, normalize=normalize), tau, "ratio"
