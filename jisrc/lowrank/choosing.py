"""Any completion method by name, with its rank or penalty chosen on held-out entries."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from jisrc.core.arrays import check_settings
from jisrc.core.observed import Observed, observe_matrix
from jisrc.lowrank import completion, factoring
from jisrc.lowrank.entries import is_sparse, listed
from jisrc.lowrank.spectral import LowRank

METHODS: dict[str, Callable[..., LowRank]] = {
    "soft_impute": completion.soft_impute,
    "nuclear_norm": completion.nuclear_norm,
    "svt": completion.svt,
    "svp": completion.svp,
    "truncated_nuclear_norm": completion.truncated_nuclear_norm,
    "one_bit": completion.one_bit,
    "als": factoring.als,
    "scaled_gd": factoring.scaled_gd,
}
# The methods that take a sparse matrix.
FACTOR_METHODS = ("als", "scaled_gd")
# A trial is solved only so far.
ROUGH = {"tol": 2e-3, "max_steps": 60}
MOST_HELD = 100_000


class Completion(NamedTuple):
    """`error` is the held-out entries' root mean square error, or NaN if nothing was chosen."""

    low: LowRank
    settings: dict[str, Any]
    error: float


class Trial(NamedTuple):
    error: float
    settings: dict[str, Any]
    low: LowRank


class HeldOut:
    """A tenth of the observed entries, hidden from a copy of the matrix."""

    def __init__(self, matrix: Any, generator: np.random.Generator, signs: bool) -> None:
        seen = np.arange(matrix.nnz) if is_sparse(matrix) else np.flatnonzero(matrix == matrix)
        held = generator.choice(seen, min(-(-len(seen) // 10), MOST_HELD), replace=False)
        self.rest, self.signs = matrix.copy(), signs
        flat = self.rest.data if is_sparse(matrix) else self.rest.reshape(-1)
        self.values, flat[held] = flat[held], np.nan
        if is_sparse(matrix):
            self.places = np.searchsorted(matrix.indptr, held, "right") - 1, matrix.indices[held]
        else:
            self.places = np.divmod(held, matrix.shape[1])
        self.size = np.linalg.norm(self.values) / max(len(held), 1) ** 0.5 or 1.0
        zeroed = (
            matrix if is_sparse(matrix) else np.nan_to_num(np.sign(matrix) if signs else matrix)
        )
        operator, vector = aslinearoperator(zeroed), generator.normal(size=matrix.shape[1])
        for _ in range(10):
            vector = operator.T @ (operator @ (vector / (np.linalg.norm(vector) or 1)))
        # The penalty from which on the answer is zero.
        self.top = np.linalg.norm(vector) ** 0.5 or 1.0

    def error(self, low: LowRank) -> float:
        fit = low.at(*self.places)
        misses = (self.values > 0) - (1 + np.tanh(fit / 2)) / 2 if self.signs else self.values - fit
        return float(np.linalg.norm(misses) / max(len(misses), 1) ** 0.5)

    def useful_rank(self, low: LowRank) -> int:
        """The fewest leading components whose error is within a thousandth of the least."""
        parts = low.left[self.places[0]] * low.values * low.right.T[self.places[1]]
        errors = np.linalg.norm(self.values[:, None] - parts.cumsum(axis=1), axis=0)
        return 1 + int(np.argmax(errors <= 1.001 * errors.min())) if len(errors) else 1

    def best(self, trials: Iterable[Trial], patience: int = 2) -> Trial:
        """Stop when so many in a row gain under a thousandth, or the fit is as good as exact."""
        best, stalls = None, 0
        for trial in trials:
            stalls = 0 if best is None or trial.error < 0.999 * best.error else stalls + 1
            best = best if stalls else trial
            if stalls == patience or trial.error <= 1e-5 * self.size:
                break
        assert best is not None
        return best

    def along(self, path: Callable[..., Iterator[LowRank]], settings: dict[str, Any]) -> Trial:
        """The best penalty."""
        alphas = self.top * 0.5 ** np.arange(1, 25)
        fits = zip(alphas, path(self.rest, alphas=alphas, **settings, **ROUGH), strict=True)
        return self.best(Trial(self.error(low), settings | {"alpha": a}, low) for a, low in fits)


def choose(name: str, held: HeldOut, settings: dict[str, Any]) -> Trial:
    """The settings that are lacking, added."""
    side = min(held.rest.shape)

    def trial(rank: int) -> Trial:
        low = METHODS[name](held.rest, **settings, rank=rank, **ROUGH)
        return Trial(held.error(low), settings | {"rank": rank}, low)

    if name in ("soft_impute", "one_bit"):
        return held.along(getattr(completion, f"{name}_path"), settings)
    if name not in FACTOR_METHODS:
        ranks = itertools.accumulate(range(side), lambda rank, _: rank + 1 + rank // 12, initial=1)
        return held.best(map(trial, itertools.takewhile(lambda rank: rank <= side, ranks)))
    # Both factor methods have one objective, and ALS gets near its minimum in fewer steps.
    name, path = "als", factoring.factor_path
    if "rank" in settings:
        return held.along(path, settings)

    def widths() -> Iterator[Trial]:
        """The penalty sets the rank, and the factors need only be wide enough for it."""
        for rank in (min(12 * 2**power, side) for power in itertools.count()):
            found = (
                trial(rank) if "alpha" in settings else held.along(path, settings | {"rank": rank})
            )
            yield found
            if (
                rank == side
                or np.sum(found.low.values > 0.02 * found.low.values[:2].min(initial=np.inf)) < rank
            ):
                return

    best = held.best(widths(), patience=1)
    return best._replace(settings=best.settings | {"rank": held.useful_rank(best.low)})


def complete(
    matrix: Any, mask: Any = None, *, method: str = "auto", seed: Any = 0, **settings: Any
) -> Completion:
    """Complete a concrete matrix. A `rank` or `alpha` that the method needs and lacks is chosen.

    Args:
        matrix: Dense with NaN for missing, or a SciPy sparse matrix of the observed entries.
        mask: For a dense matrix, true where an entry is observed.
        method: A name from `METHODS`. "auto" is "als" for a sparse matrix or if `rank` or `side` is
            given, "nuclear_norm" if `noise` is, and else "soft_impute".
        seed: For the entries that are held out.
        settings: Those of the method. None counts as not given.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    if method == "auto":
        factors = is_sparse(matrix) or {"rank", "side"} & set(settings)
        method = "als" if factors else "nuclear_norm" if "noise" in settings else "soft_impute"
    if method not in METHODS:
        raise ValueError(f"method must be auto or one of {', '.join(METHODS)}, got {method!r}")
    check_settings(method, METHODS[method], settings)
    if not is_sparse(matrix):
        data: Observed = observe_matrix(matrix, mask, "matrix")
        matrix = data.fill(np.nan).astype(float, copy=False)
    elif method in FACTOR_METHODS and mask is None:
        matrix = listed(matrix)
    else:
        raise ValueError("a sparse matrix takes no mask, and the method als or scaled_gd")
    limits = {key: settings.pop(key) for key in ROUGH if key in settings}
    needed, error = {"rank", "alpha"} & set(inspect.signature(METHODS[method]).parameters), np.nan
    if needed - set(settings):
        held = HeldOut(matrix, np.random.default_rng(seed), method == "one_bit")
        error, settings, _ = choose(method, held, settings)
        # Nothing is gained by solving more finely than the held-out entries can be foreseen.
        limits = {"tol": float(np.clip(1e-3 * error / held.size, 1e-5, 1e-3))} | limits
    return Completion(METHODS[method](matrix, **settings, **limits), settings, error)
