"""Any completion method by name, with its offsets, rank and penalty chosen on held-out entries."""

import dataclasses
import inspect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import check_settings
from jisrc.core.derivatives import require_concrete
from jisrc.core.observed import observe_matrix
from jisrc.lowrank.entries import is_sparse, listed, zero_filled
from jisrc.lowrank.fits import Fit
from jisrc.lowrank.models import FACTOR_METHODS, Model
from jisrc.lowrank.models import METHODS as METHODS
from jisrc.lowrank.spectral import LowRank
from jisrc.lowrank.trials import HeldOut, Trial, search

# A trial is solved only so far. One that must tell whether a fit can be exact is solved further.
ROUGH, FINE = {"tol": 2e-3, "max_steps": 60}, {"tol": 1e-4, "max_steps": 400}
# By default, a table with at most this many columns, and as many rows or more, goes to "ppca".
NARROW = 32
# The penalties that are tried, as powers of a half of the largest. Noisy data has a sharp optimum.
HALVINGS = np.r_[0.5:3:0.5, 3:25]


class Completion(NamedTuple):
    """What `complete` finds.

    Attributes:
        low: The whole fit. Offsets for the rows and for the columns each add one to its rank.
        settings: Those that were given, and those that were chosen.
        error: The held-out entries' root mean square error, or NaN if nothing was chosen.
    """

    low: LowRank
    settings: dict[str, Any]
    error: float


class Choice(NamedTuple):
    """`baseline` is the held-out error of the columns' offsets alone."""

    fit: Fit
    settings: dict[str, Any]
    error: float = np.nan
    baseline: float = np.nan


class Tuner:
    """Tries a model on every fold of the held-out entries."""

    def __init__(self, model: Model, held: HeldOut) -> None:
        self.model, self.held = model, held
        # Both factor methods have one objective, and ALS gets near its minimum in fewer steps.
        method = "als" if model.method in FACTOR_METHODS else model.method
        self.folds = [dataclasses.replace(model, method=method, matrix=f.rest) for f in held.folds]
        self.baseline = held.trial([fold.baseline() for fold in self.folds], {})
        self.exact = 1e-5 * self.baseline.error

    def but(self, **changes: Any) -> "Tuner":
        return Tuner(dataclasses.replace(self.model, **changes), self.held)

    def gains_on(self, other: "Tuner") -> bool:
        """Whether these offsets alone do better than the other's."""
        return self.baseline.error < 0.995 * other.baseline.error

    def trial(self, settings: dict[str, Any], limits: dict[str, Any] = ROUGH) -> Trial:
        return self.held.trial([fold.fit(**settings, **limits) for fold in self.folds], settings)

    def best_alpha(self, settings: dict[str, Any]) -> Trial:
        """Lower the penalty while that helps, then interpolate around the best one."""
        largest = self.folds[0].largest_alpha()
        alphas, limits = largest * 0.5**HALVINGS, settings | ROUGH
        paths = zip(*(fold.path(alphas, **limits) for fold in self.folds), strict=True)
        best, errors = search((self.held.trial(fits, settings) for fits in paths), self.exact)
        halvings = HALVINGS[at := errors.index(best.error)]
        if 0 < at < len(errors) - 1:
            near = HALVINGS[at - 1 : at + 2]
            bend, slope, _ = np.polyfit(near, errors[at - 1 : at + 2], 2)
            halvings = np.clip(-slope / (2 * bend), *near[::2]) if bend > 0 else halvings
        return best._replace(settings=settings | {"alpha": float(largest * 0.5**halvings)})

    def best_rank(self, settings: dict[str, Any]) -> Trial:
        side = min(self.model.matrix.shape)
        ladder = itertools.accumulate(range(side), lambda rank, _: rank + 1 + rank // 12, initial=1)
        ranks = itertools.takewhile(lambda rank: rank <= side, ladder)
        return search((self.trial(settings | {"rank": rank}) for rank in ranks), self.exact)[0]

    def best_width(self, settings: dict[str, Any]) -> Trial:
        """The penalty sets the rank, and the factors need only be wide enough for it."""
        side = min(self.model.matrix.shape)

        def widths() -> Iterator[Trial]:
            for rank in (min(12 * 2**power, side) for power in itertools.count()):
                wide = settings | {"rank": rank}
                yield (found := self.trial(wide) if "alpha" in wide else self.best_alpha(wide))
                if rank == side or found.fits[0].sizeable_rank < rank:
                    return

        best = search(widths(), self.exact, patience=1)[0]
        return best._replace(settings=best.settings | {"rank": self.held.useful_rank(best)})

    def tune(self, settings: dict[str, Any]) -> Trial:
        """The best trial that has the given settings."""
        lacking = lacking_settings(self.model.method, settings)
        if "rank" in lacking:
            factors = self.model.method in FACTOR_METHODS
            return self.best_width(settings) if factors else self.best_rank(settings)
        return self.best_alpha(settings) if lacking else self.trial(settings, FINE)


def lacking_settings(method: str, settings: dict[str, Any]) -> set[str]:
    return {"rank", "alpha"} & set(inspect.signature(METHODS[method]).parameters) - set(settings)


def default_method(matrix: Any, settings: dict[str, Any], offsets: bool | None) -> str:
    if is_sparse(matrix) or {"rank", "side"} & set(settings):
        return "als"
    if "noise" in settings:
        return "nuclear_norm"
    narrow = matrix.shape[1] <= min(NARROW, len(matrix))
    return "ppca" if narrow and "alpha" not in settings and offsets is not False else "soft_impute"


def choose(
    matrix: Any,
    method: str,
    settings: dict[str, Any],
    offsets: bool | None,
    pooled: bool,
    seed: Any,
) -> Choice:
    """`complete` for a dense float matrix with NaN, or for CSR. See `Model` for `pooled`."""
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
    lacking, factors = lacking_settings(method, settings), method in FACTOR_METHODS
    matrix = np.where(matrix > 0, 1.0, 0 * matrix - 1) if method == "one_bit" else matrix
    centred, weighted = offsets is not False, factors and "side" not in settings
    model = Model(method, matrix, centred, centred and factors, pooled, weighted)
    if offsets is not None and not lacking:
        return Choice(model.fit(**settings, **limits).with_priors(matrix, np.nan, False), settings)

    tuner = Tuner(model, HeldOut(matrix, np.random.default_rng(seed), method == "one_bit"))
    by_columns, best = tuner.but(row_offsets=False) if factors else tuner, None
    if offsets is None:
        tuner = tuner if tuner.gains_on(by_columns) else by_columns
        tuner, best = _with_or_without_offsets(tuner, settings)
    # The offsets have lost although they explain something, so the factors hold the means.
    towards_means, baseline = best is not None and not tuner.model.centred, by_columns.baseline
    if lacking:
        best = best or tuner.tune(settings)
        if "rank" not in settings and not best.beats(tuner.baseline):
            return Choice(tuner.model.baseline(), settings, tuner.baseline.error, baseline.error)
        # Nothing is gained by solving more finely than the held-out entries can be foreseen.
        tol = float(np.clip(1e-3 * best.error / (baseline.error or 1), 1e-5, 1e-3))
        settings, limits = best.settings, limits if method == "ppca" else {"tol": tol} | limits
    error, fit = best.error if best else np.nan, tuner.model.fit(**settings, **limits)
    return Choice(fit.with_priors(matrix, error, towards_means), settings, error, baseline.error)


def _with_or_without_offsets(tuner: Tuner, settings: dict[str, Any]) -> tuple[Tuner, Trial | None]:
    """The tuner that validates, and its best trial if that had to be found."""
    model = tuner.model
    free_rank = lacking_settings(model.method, settings) and "rank" not in settings
    if model.method == "ppca" or not len(tuner.held.values) or (free_rank and not model.pooled):
        return tuner, None
    plain = tuner.but(centred=False, row_offsets=False)
    if not tuner.gains_on(plain):
        return plain, None
    if free_rank:
        return tuner, None
    if model.method in FACTOR_METHODS:
        # These refit their offsets, so the offsets can only harm a matrix that is exact without.
        seen = zero_filled(model.matrix)[1]
        if min(seen.sum(axis=axis).min() for axis in (0, 1)) < settings["rank"]:
            return tuner, None
        without = plain.tune(settings)
        return (plain, without) if without.error < 0.01 * tuner.baseline.error else (tuner, None)
    with_offsets, without = tuner.tune(settings), plain.tune(settings)
    return (plain, without) if without.beats(with_offsets) else (tuner, with_offsets)


def complete(
    matrix: Any,
    mask: Any = None,
    *,
    method: str = "auto",
    offsets: bool | None = None,
    seed: Any = 0,
    **settings: Any,
) -> Completion:
    """Complete a concrete matrix. A `rank` or `alpha` that the method needs and lacks is chosen.

    Args:
        matrix: Dense with NaN for missing, or a SciPy sparse matrix of the observed entries.
        mask: For a dense matrix, true where an entry is observed.
        method: A name from `METHODS`. "auto" is "als" for a sparse matrix or if `rank` or `side` is
            given, "nuclear_norm" if `noise` is, "ppca" for a table of up to 32 columns with no
            settings, and else "soft_impute".
        offsets: Whether each column gets an offset, and with "als" and "scaled_gd" each row too. By
            default they do if that lowers the held-out error.
        seed: For the entries that are held out.
        settings: Those of the method. None counts as not given.
    """
    require_concrete("complete", matrix, mask, settings)
    if is_sparse(matrix) and mask is not None:
        raise ValueError("a sparse matrix stores just its observed entries, and takes no mask")
    if is_sparse(matrix):
        matrix = listed(matrix)
    else:
        matrix = observe_matrix(matrix, mask, "matrix").fill(np.nan).astype(float, copy=False)
    fit, settings, error, _ = choose(matrix, method, settings, offsets, True, seed)
    codes, atoms, *_ = fit.factors()
    (left, first), (right, second) = np.linalg.qr(codes), np.linalg.qr(atoms.T)
    turn, values, other_turn = np.linalg.svd(first @ second.T, full_matrices=False)
    low = LowRank(left @ turn, values, other_turn @ right.T, fit.gap, fit.steps, fit.converged)
    return Completion(low.trimmed(), settings, error)
