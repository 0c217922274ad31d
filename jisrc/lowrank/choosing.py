"""Any completion method by name, with its offsets, rank and penalty chosen on held-out entries."""

import inspect
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import check_settings
from jisrc.core.derivatives import require_concrete
from jisrc.core.observed import observe_matrix
from jisrc.lowrank.completion.cross_validation import HeldOut, Trial, search
from jisrc.lowrank.completion.entries import Matrix, is_sparse, pattern, to_csr
from jisrc.lowrank.completion.factorisation import svd_of_product
from jisrc.lowrank.completion.fits import Fit
from jisrc.lowrank.completion.models import FACTOR_METHODS, METHODS, Model
from jisrc.lowrank.parameters import Data, Mask, Seed, public
from jisrc.lowrank.results import LowRank

Settings = dict[str, Any]

# All of these are rules of thumb. A trial is solved only roughly, unless it must tell whether a fit
# can be exact.
ROUGH, FINE = {"tol": 2e-3, "max_steps": 60}, {"tol": 1e-4, "max_steps": 400}
# The final fit has a tolerance between these, in proportion to its held-out error.
TIGHTEST, LOOSEST = 1e-5, 1e-3
# By default, a table with at most this many columns, and as many rows or more, goes to "ppca".
NARROW = 32
# The penalties that are tried, as powers of a half of the largest. Noisy data has a sharp optimum.
HALVINGS = np.r_[0.5:3:0.5, 3:25]
# The factors' width starts at this, and doubles while the penalty leaves all of it in use.
FIRST_WIDTH = 12
# These are fractions of the offsets' held-out error. More offsets must bring it under the first.
# A fit under the second needs no offsets, and one under the third ends the search.
WORTHWHILE, NEARLY_EXACT, EXACT = 0.995, 0.01, 1e-5


class Completion(NamedTuple):
    """A completed matrix, and the settings with which it was fitted.

    Attributes
    ----------
    low : LowRank
        The whole fit. Offsets for the rows and for the columns each add one to its rank.
    settings : dict
        The method's settings: those that were given, and those that were chosen.
    error : float
        The root mean square error on the held-out entries, or NaN if nothing was chosen.
    """

    low: LowRank
    settings: Settings
    error: float


class Choice(NamedTuple):
    """`error` is the fit's held-out error, and `baseline` is that of the columns' offsets alone."""

    fit: Fit
    settings: Settings
    error: float = np.nan
    baseline: float = np.nan


class Tuner:
    """Tries a model on every fold of the held-out entries."""

    def __init__(self, model: Model, held_out: HeldOut) -> None:
        self.model, self.held_out = model, held_out
        # Both factor methods have one objective, and ALS gets near its minimum in fewer steps.
        model = replace(model, method="als") if model.method in FACTOR_METHODS else model
        self.folds = [replace(model, matrix=fold.training) for fold in held_out.folds]
        self.baseline = held_out.trial([fold.baseline() for fold in self.folds], {})
        self.exact = EXACT * self.baseline.error

    def replace(self, **changes: Any) -> "Tuner":
        return Tuner(replace(self.model, **changes), self.held_out)

    def has_better_offsets(self, other: "Tuner") -> bool:
        return self.baseline.error < WORTHWHILE * other.baseline.error

    def trial(self, settings: Settings, limits: Settings = ROUGH) -> Trial:
        fits = [fold.fit(**settings, **limits) for fold in self.folds]
        return self.held_out.trial(fits, settings)

    def best_alpha(self, settings: Settings) -> Trial:
        """Lower the penalty while that helps, then interpolate around the best one."""
        largest = self.folds[0].largest_alpha()
        alphas, limits = largest * 0.5**HALVINGS, settings | ROUGH
        paths = zip(*(fold.path(alphas, **limits) for fold in self.folds), strict=True)
        best, errors = search((self.held_out.trial(fits, settings) for fits in paths), self.exact)
        halvings = HALVINGS[at := errors.index(best.error)]
        if 0 < at < len(errors) - 1:
            near = HALVINGS[at - 1 : at + 2]
            bend, slope, _ = np.polyfit(near, errors[at - 1 : at + 2], 2)
            halvings = np.clip(-slope / (2 * bend), *near[::2]) if bend > 0 else halvings
        return best._replace(settings=settings | {"alpha": float(largest * 0.5**halvings)})

    def best_rank(self, settings: Settings) -> Trial:
        """Try every rank up to 12, and from there on ranks about a twelfth apart."""
        side = min(self.model.matrix.shape)
        ranks = itertools.accumulate(range(side), lambda rank, _: rank + 1 + rank // 12, initial=1)
        trials = (self.trial(settings | {"rank": rank}) for rank in ranks if rank <= side)
        return search(trials, self.exact)[0]

    def best_width(self, settings: Settings) -> Trial:
        """The penalty sets the rank, and the factors need only be wide enough for it."""
        side = min(self.model.matrix.shape)

        def trials() -> Iterator[Trial]:
            for rank in (min(FIRST_WIDTH * 2**power, side) for power in itertools.count()):
                wide = settings | {"rank": rank}
                yield (found := self.trial(wide) if "alpha" in wide else self.best_alpha(wide))
                if rank == side or found.fits[0].sizeable_rank < rank:
                    return

        best = search(trials(), self.exact, patience=1)[0]
        return best._replace(settings=best.settings | {"rank": self.held_out.useful_rank(best)})

    def tune(self, settings: Settings) -> Trial:
        """The best trial that has the given settings."""
        unset = unset_settings(self.model.method, settings)
        if "rank" in unset:
            factors = self.model.method in FACTOR_METHODS
            return self.best_width(settings) if factors else self.best_rank(settings)
        return self.best_alpha(settings) if unset else self.trial(settings, FINE)

    def with_or_without_offsets(self, settings: Settings) -> tuple["Tuner", Trial | None]:
        """This tuner or one with no offsets, and its best trial if that had to be found."""
        model, untested = self.model, not len(self.held_out.values)
        free_rank = unset_settings(model.method, settings) and "rank" not in settings
        if model.method == "ppca" or untested or (free_rank and not model.pooled):
            return self, None
        plain = self.replace(centred=False, row_offsets=False)
        if not self.has_better_offsets(plain):
            return plain, None
        if free_rank:
            return self, None
        if model.method in FACTOR_METHODS:
            # These refit their offsets, which can thus only harm a matrix that is exact without.
            seen = pattern(model.matrix)
            if min(seen.sum(axis=axis).min() for axis in (0, 1)) < settings["rank"]:
                return self, None
            without = plain.tune(settings)
            exact = without.error < NEARLY_EXACT * self.baseline.error
            return (plain, without) if exact else (self, None)
        with_offsets, without = self.tune(settings), plain.tune(settings)
        return (plain, without) if without.beats(with_offsets) else (self, with_offsets)


def unset_settings(method: str, settings: Settings) -> set[str]:
    """Those of `rank` and `alpha` that the method takes and `settings` does not give."""
    return {"rank", "alpha"} & set(inspect.signature(METHODS[method]).parameters) - set(settings)


def default_method(matrix: Matrix, settings: Settings, offsets: bool | None) -> str:
    if is_sparse(matrix) or {"rank", "side"} & set(settings):
        return "als"
    if "noise" in settings:
        return "nuclear_norm"
    narrow = matrix.shape[1] <= min(NARROW, len(matrix))
    return "ppca" if narrow and "alpha" not in settings and offsets is not False else "soft_impute"


def choose(
    matrix: Matrix, method: str, settings: Settings, offsets: bool | None, pooled: bool, seed: Seed
) -> Choice:
    """Do the work of `complete` on a checked matrix. `pooled` columns share a unit."""
    settings = {key: value for key, value in settings.items() if value is not None}
    method = default_method(matrix, settings, offsets) if method == "auto" else method
    if method not in METHODS:
        raise ValueError(f"method must be auto or one of {', '.join(METHODS)}, got {method!r}")
    check_settings(method, METHODS[method], settings)
    if is_sparse(matrix) and method not in FACTOR_METHODS:
        raise ValueError(f"a sparse matrix needs the method als or scaled_gd, got {method!r}")
    if method == "ppca" and offsets is False:
        raise ValueError("ppca always fits the columns' means, so offsets cannot be False")
    limits = {key: settings.pop(key) for key in ROUGH if key in settings}
    unset, factors = unset_settings(method, settings), method in FACTOR_METHODS
    matrix = np.where(matrix > 0, 1.0, 0 * matrix - 1) if method == "one_bit" else matrix
    centred, weighted = offsets is not False, factors and "side" not in settings
    model = Model(method, matrix, centred, centred and factors, pooled, weighted)
    if offsets is not None and not unset:
        return Choice(model.fit(**settings, **limits).with_priors(matrix, np.nan, False), settings)

    tuner = Tuner(model, HeldOut(matrix, np.random.default_rng(seed), method == "one_bit"))
    by_columns, best = tuner.replace(row_offsets=False) if factors else tuner, None
    if offsets is None:
        tuner = tuner if tuner.has_better_offsets(by_columns) else by_columns
        tuner, best = tuner.with_or_without_offsets(settings)
    # If the offsets have lost although they explain something, the factors hold the means.
    towards_means, baseline = best is not None and not tuner.model.centred, by_columns.baseline
    if unset:
        best = best or tuner.tune(settings)
        if "rank" not in settings and not best.beats(tuner.baseline):
            return Choice(tuner.model.baseline(), settings, tuner.baseline.error, baseline.error)
        # Nothing is gained by solving more finely than the held-out entries can be predicted.
        tol = float(np.clip(LOOSEST * best.error / (baseline.error or 1), TIGHTEST, LOOSEST))
        settings, limits = best.settings, limits if method == "ppca" else {"tol": tol} | limits
    error, fit = best.error if best else np.nan, tuner.model.fit(**settings, **limits)
    return Choice(fit.with_priors(matrix, error, towards_means), settings, error, baseline.error)


@public
def complete(
    matrix: Data,
    mask: Mask = None,
    *,
    method: str = "auto",
    offsets: bool | None = None,
    seed: Seed = 0,
    **settings: Any,
) -> Completion:
    """Complete a matrix, and choose the method's rank or penalty on held-out entries.

    A `rank` or `alpha` that the method takes is chosen unless it is given. The data must be
    concrete, so call this outside `jit` and `vmap`. The columns are not scaled: for a table in
    mixed units, use `jisrc.estimators.MatrixCompletion`.

    Parameters
    ----------
    $dense_or_sparse
    $mask
    method : str, default="auto"
        "soft_impute", "nuclear_norm", "svt", "svp", "truncated_nuclear_norm", "one_bit", "als" or
        "scaled_gd" for the function of that name, or "ppca" for probabilistic PCA. "auto" takes
        "als" for a sparse matrix or if `rank` or `side` is given, and "nuclear_norm" if `noise` is.
        Without `alpha` it takes "ppca" for up to 32 columns and at least as many rows. Otherwise it
        takes "soft_impute".
    offsets : bool, default=None
        Whether each column gets an offset, and with "als" and "scaled_gd" each row too. By default
        they do if that lowers the error on the held-out entries.
    $seed
    **settings : dict
        The method's own keywords, such as `rank`, `alpha` or `tol`. None counts as not given.

    Returns
    -------
    Completion
        `low.matrix` is the fit at all entries, and `settings` holds what was chosen.

    References
    ----------
    Mazumder, Hastie and Tibshirani (2010); for "ppca", Tipping and Bishop (1999); for the offsets,
    Koren, Bell and Volinsky (2009).

    Examples
    --------
    $planted
    >>> from jisrc.lowrank import complete
    >>> noisy = matrix + rng.normal(scale=0.1, size=matrix.shape)
    >>> found = complete(noisy)
    >>> list(found.settings), round(found.error, 1)
    (['alpha'], 0.1)
    >>> bool(np.std(found.low.matrix - truth) < 0.06)
    True
    """
    require_concrete("complete", matrix, mask, settings)
    if is_sparse(matrix):
        checked = to_csr(matrix, mask)
    else:
        checked = observe_matrix(matrix, mask, "matrix").fill(np.nan).astype(float, copy=False)
    fit, settings, error, _ = choose(checked, method, settings, offsets, True, seed)
    codes, atoms, *_ = fit.factors()
    left, values, right = svd_of_product(codes, atoms.T)
    return Completion(LowRank.of(left, values, right.T, fit.status).trimmed(), settings, error)
