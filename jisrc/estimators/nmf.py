"""Non-negative matrix factorisation as a transformer."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jisrc.core.observed import Observed
from jisrc.estimators.constraints import COUNT, FRACTION, NOT_NEGATIVE, parameter
from jisrc.estimators.factors import FactorEstimator, RandomState, documented
from jisrc.lowrank.nonnegative import fitting, online
from jisrc.lowrank.nonnegative.coding import CodePrior, calibrate, fit_prior, nonnegative_codes
from jisrc.lowrank.nonnegative.cross_validation import inlier_weights
from jisrc.lowrank.nonnegative.model import Weighted
from jisrc.lowrank.nonnegative.problem import BETAS, INITS, read_beta, read_weighted
from jisrc.lowrank.nonnegative.variants import COMPLETE, SIGNED, SOLVERS, VARIANTS
from jisrc.lowrank.parameters import Data, Mask

# The robust variant's prior leaves out rows with a lower weight than this: a rule of thumb.
LEAST_WEIGHT = 0.2


@documented
@dataclass(eq=False, repr=False)
class NMF(FactorEstimator):
    """Write non-negative rows, which may have holes, as non-negative codes times components.

    By default, a fit to rows with holes is drawn towards the column means, as far as held-out
    entries show that this helps. A row with holes then gets the codes that are expected of the
    whole row, so one with nothing observed gets the mean code. Complete rows have no penalty.

    Parameters
    ----------
    n_components : int, default=None
        The number of components. By default there are as many as features.
    variant : str, default="plain"
        One of these. The last three take no holes.

        - "plain": both factors are non-negative.
        - "semi": the components, and so the data, may have either sign.
        - "robust": the loss is the sum of the rows' residual norms, which resists outlying rows.
        - "graph": rows that are near each other get similar codes.
        - "orthogonal": each row gets about one component.
        - "constrained": rows with the same label in `y` get the same code.
        - "symmetric": a symmetric matrix of similarities is written as P Pᵀ.
        - "projective": the codes are the rows times the transposed components.
        - "concept": the components are non-negative mixtures of the rows.
        - "convex": the same for data of either sign, on at most 20,000 rows.
    solver : {"auto", "hals", "anls", "mu"}, default="auto"
        For the plain variant: hierarchical alternating least squares, alternating non-negative
        least squares, or multiplicative updates. "auto" takes "mu" for any loss but "frobenius",
        "anls" if under 15% is observed and the components are few, and otherwise "hals".
    beta_loss : {"frobenius", "kullback-leibler", "itakura-saito"} or float, default="frobenius"
        The β-divergence that is minimised. The names stand for 2, 1 and 0.
    alpha_W : float, default=None
        The weight of the penalty on the codes, which is multiplied by the number of features as in
        scikit-learn. If this or `alpha_H` is given, even as 0, no shrinkage is chosen, and rows are
        coded by the loss and this penalty alone.
    alpha_H : float or "same", default="same"
        The weight of the penalty on the components, which is multiplied by the number of rows.
        "same" takes `alpha_W`.
    l1_ratio : float, default=0.0
        The fraction of both penalties that is L1, which makes the factors sparse. The rest is L2.
    shrinkage : float, default=None
        The strength of the penalty that draws the fit towards the column means. It has no unit, and
        useful values are mostly between 0.001 and 1. By default it is chosen.
    variant_params : dict, default=None
        The variant's own settings. `strength` (1 by default) weighs the extra term of "graph" and
        "orthogonal". "graph" links each row to `n_neighbors` (5) others, unless `affinity` gives
        the weights between the rows. `weighted=True` makes "symmetric" fit P Q Pᵀ.
    init : {"nndsvd", "random"}, default="nndsvd"
        Whether the factors start from the non-negative parts of an SVD, or at random.
    tol : float, default=1e-5
        Stop when the objective's relative decrease in a step, averaged over ten, is this small.
        That proves no distance to a minimum; see `jisrc.lowrank.nmf`.
    max_iter : int, default=50000
        The most steps to take.
    $random_state

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        The parts of which the rows are made.
    n_components_ : int
        The number of components.
    embedding_ : array of shape (n_samples, n_components_)
        The codes of the training rows.
    reconstruction_err_ : float
        The weighted Frobenius norm of their misfit on the observed entries.
    shrinkage_ : float
        The strength that was given or chosen.
    n_iter_ : int
        The number of steps in the final fit, without those of the trials that choose the shrinkage.
        Each call of `partial_fit` adds one.
    $converged
    $features_in

    References
    ----------
    Lee and Seung (2001); Cichocki and Phan (2009); Févotte and Idier (2011).

    Examples
    --------
    $planted
    >>> from jisrc.estimators import NMF
    >>> model = NMF(4).fit(matrix)
    >>> model.components_.shape, np.allclose(model.complete(matrix), truth, atol=0.05)
    ((4, 120), True)
    """

    n_components: int | None = parameter(None, COUNT)
    _: KW_ONLY
    variant: str = parameter("plain", {*VARIANTS})
    solver: str = parameter("auto", {*SOLVERS})
    beta_loss: str | float = parameter("frobenius", {*BETAS}, Real)
    alpha_W: float | None = parameter(None, NOT_NEGATIVE)
    alpha_H: float | str = parameter("same", NOT_NEGATIVE, {"same"})
    l1_ratio: float = parameter(0.0, FRACTION)
    shrinkage: float | None = parameter(None, NOT_NEGATIVE)
    variant_params: dict | None = parameter(None, dict)
    init: str = parameter("nndsvd", {*INITS})
    tol: float = parameter(fitting.DEFAULT_TOL, NOT_NEGATIVE)
    max_iter: int = parameter(fitting.DEFAULT_STEPS, COUNT)
    random_state: RandomState = parameter(0, "random_state")
    _prior: CodePrior | None = field(init=False)
    _calibration: tuple[np.ndarray, np.ndarray] | None = field(init=False)
    _recent: Weighted | None = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.variant not in SIGNED
        tags.input_tags.allow_nan = self.variant not in COMPLETE
        return tags

    @documented
    def fit(
        self, X: Data, y: object = None, *, mask: Mask = None, weights: Data | None = None
    ) -> Self:
        """Learn the components.

        Parameters
        ----------
        $X
        y : array of shape (n_samples,), default=None
            Labels for the "constrained" variant, with −1 for a row that has none. Others ignore it.
        $mask_and_weights

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._read(X, fitting=True, ensure_all_finite=False)
        options = self._given("variant", "beta_loss", "alpha_W", "l1_ratio", "shrinkage", "init")
        options |= {"rank": self.n_components or X.shape[1], "alpha_H": self._alpha_H}
        options |= {"weights": weights, "seed": self._seed()}
        options |= {} if self.solver == "auto" else {"solver": self.solver}
        options |= {"labels": y} if self.variant == "constrained" else {}
        options |= self.variant_params or {}
        found, choice = fitting.factorise(X, mask, self.tol, self.max_iter, options)
        self.embedding_, self.components_ = np.asarray(found.codes), np.asarray(found.atoms)
        data = self._weighted(X, mask, weights)
        squares = (data.values - found.codes @ found.atoms).astype(float, copy=False) ** 2
        self.reconstruction_err_ = float(np.sqrt(data.weigh(squares).sum()))
        self.n_components_, self.shrinkage_ = len(found.atoms), choice.strength
        self._prior = self._calibration = self._recent = None
        if self._by_default:
            kept = inlier_weights(data) > LEAST_WEIGHT if self.variant == "robust" else slice(None)
            rows, codes = data.observed().take(kept), found.codes[kept]
            self._prior = fit_prior(rows, codes, found.atoms, choice.error)
            self._calibration = calibrate(rows, codes @ found.atoms)
        self._note_status(found)
        return self

    @documented
    def fit_transform(
        self, X: Data, y: object = None, *, mask: Mask = None, weights: Data | None = None
    ) -> np.ndarray:
        """Learn the components, and give the training rows their codes.

        The variants "graph", "orthogonal", "constrained" and "symmetric" tie rows together. These
        codes keep those ties, which `transform` cannot.

        Parameters
        ----------
        $X
        y : array of shape (n_samples,), default=None
            Labels for the "constrained" variant, with −1 for a row that has none. Others ignore it.
        $mask_and_weights

        Returns
        -------
        array of shape (n_samples, n_components)
            The non-negative codes.
        """
        self.fit(X, y, mask=mask, weights=weights)
        if self.variant in ("graph", "orthogonal", "constrained", "symmetric"):
            return self.embedding_
        return self.transform(X, mask=mask, weights=weights)

    @documented
    def transform(self, X: Data, *, mask: Mask = None, weights: Data | None = None) -> np.ndarray:
        """Give each row its codes, from its own observed entries alone.

        Parameters
        ----------
        $X
        $mask_and_weights

        Returns
        -------
        array of shape (n_samples, n_components)
            The non-negative codes.
        """
        check_is_fitted(self)
        return self._codes_of(self._weighted(self._read(X, ensure_all_finite=False), mask, weights))

    @available_if(lambda self: self.variant == "plain" and self.beta_loss in ("frobenius", 2))
    @documented
    def partial_fit(
        self, X: Data, y: object = None, *, mask: Mask = None, weights: Data | None = None
    ) -> Self:
        """Learn from one more batch of rows, in memory that does not grow. Old batches fade.

        Only the plain variant with the Frobenius loss has this method.

        Parameters
        ----------
        $X
        $unused_y
        $mask_and_weights

        Returns
        -------
        self
            The fitted estimator.
        """
        if self.__sklearn_is_fitted__():
            self._read(X, ensure_all_finite=False)
        # Blank batches leave components of zeros, from which nothing can be learned.
        if not self.__sklearn_is_fitted__() or not self.components_.any():
            self.fit(X, mask=mask, weights=weights)
        data = self._weighted(self._read(X, ensure_all_finite=False), mask, weights)
        atoms, sums = self.components_, getattr(self, "sums_", None)
        if self._by_default:
            self._recent, self._calibration = online.with_batch(self._recent, data), None
            codes, self.shrinkage_ = online.shrunk_codes(atoms, self._recent, self.shrinkage)
            self._prior = fit_prior(self._recent.observed(), codes, atoms) or self._prior
            codes, ridges = codes[-len(data.values) :], self.shrinkage_ * codes.var(axis=0)
        else:
            codes, ridges = self._codes_of(data), 0.0
        penalties = self._alpha_H or 0.0, self.l1_ratio, ridges
        self.components_, self.sums_ = online.update_atoms(atoms, sums, data, codes, *penalties)
        self.n_iter_ += 1
        return self

    @property
    def _alpha_H(self) -> float | None:
        return self.alpha_W if isinstance(self.alpha_H, str) else self.alpha_H

    @property
    def _by_default(self) -> bool:
        """Whether the user has left the penalty on rows with holes to the estimator."""
        return self.alpha_W is None and self._alpha_H is None

    def _weighted(self, X: Data, mask: Mask, weights: Data | None) -> Weighted:
        return read_weighted(X, mask, weights, read_beta(self.beta_loss), self.variant in SIGNED)

    def _code(self, rows: Observed) -> np.ndarray:
        return self._codes_of(self._weighted(*rows, None))

    def _estimate(self, rows: Observed) -> np.ndarray:
        fit = super()._estimate(rows)
        if self._calibration is None:
            return fit
        intercepts, slopes = self._calibration
        return (intercepts + slopes * fit).clip(min=-np.inf if self.variant in SIGNED else 0)

    def _codes_of(self, data: Weighted) -> np.ndarray:
        if self._prior is not None and data.weights is not None:
            data = self._prior.filled(data, self.variant in SIGNED)
        if self.variant == "projective" and data.weights is None:
            return np.asarray(data.values) @ self.components_.T
        beta, alpha = read_beta(self.beta_loss), self.alpha_W or 0.0
        return nonnegative_codes(self.components_, data, beta, alpha, self.l1_ratio)
