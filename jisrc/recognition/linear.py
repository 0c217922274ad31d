"""The paper's form: code a sample's observed entries on all training rows."""

import functools
import warnings
from typing import Any

import numpy as np

from jisrc.core.compilation import place
from jisrc.core.linalg import principal_factors
from jisrc.core.observed import Observed
from jisrc.core.padding import padded, room_for
from jisrc.features.scaling import estimated_norms
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.robust import default_delta
from jisrc.lasso.solve import solve
from jisrc.recognition.classes import Classes
from jisrc.recognition.classify import weigh_classes
from jisrc.recognition.decision import Coded, Limits
from jisrc.recognition.ridge import Covariance, condition
from jisrc.recovery import by_name

# Of the squared loss on the entries that a robust fit trusts.
REFIT_TAU = 100.0


class LinearCoder:
    """Complete training rows as atoms. With `normalize`, atoms and samples get unit norm."""

    def __init__(self, rows: np.ndarray, classes: Classes, normalize: bool) -> None:
        self.classes, self.normalize = classes, normalize
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        common = np.sqrt(np.mean(norms**2)) or 1.0
        self.common, self.atoms = (
            common,
            rows / (np.where(norms > 0, norms, 1) if normalize else common),
        )
        small = len(rows) <= 128 and rows.shape[1] <= 32
        shape = (room_for(len(rows)), 32) if small else rows.shape
        self.dictionary = prepare(padded(self.atoms, *shape))

    @functools.cached_property
    def factors(self) -> np.ndarray:
        atoms = self.dictionary.atoms
        return principal_factors(atoms, len(atoms)) if min(atoms.shape) <= 2048 else atoms

    def sizes(self, samples: Observed) -> np.ndarray:
        """By what each sample is divided before it is coded."""
        return estimated_norms(samples) if self.normalize else np.full((1, 1), self.common)

    def code(
        self,
        samples: Observed,
        tau: float | None,
        limits: Limits,
        sparse: bool = True,
        loss: str = "squared",
        delta: float | None = None,
    ) -> Coded:
        """Minimise ‖w‖₁, or ‖w‖² if not `sparse`, plus τ times the loss."""
        unit = self.scaled(samples)
        if sparse:
            options: dict[str, Any] = limits._asdict() | {"loss": loss}
            corner = (delta or default_delta(self.atoms.shape[1])) if loss == "huber" else None
            solution = solve(self.dictionary, *unit, tau, delta=corner, **options)
            codes, gap = solution.codes, solution.gap
            if loss != "squared":
                # The classes are to rebuild the sample without its gross errors.
                errors = solution.noise - np.clip(solution.noise, -(corner or 0), corner or 0)
                unit = unit._replace(values=unit.values - errors)
        else:
            assert tau is not None
            covariance = place(
                Covariance(self.factors, None, np.full(unit.mask.shape[1], 1 / tau)), float
            )
            weights, _, gap = condition(covariance, unit, limits)
            codes = weights @ self.dictionary.atoms.T
        return self.present(unit, codes, gap)

    def recover(self, samples: Observed, method: str, settings: dict[str, Any]) -> Coded:
        """Code by a method of `recovery`. Its own `tol` decides whether a sample has a gap left."""
        unit = self.scaled(samples)
        own = (part[:, : self.atoms.shape[1]] for part in unit)
        found = by_name(method, settings)(self.atoms, *own)
        if count := np.sum(~found.feasible):
            warnings.warn(
                f"No code fits {count} samples, which get their best fit; allow more noise.",
                stacklevel=2,
            )
        codes = padded(found.codes, len(unit.mask), len(self.dictionary.atoms))
        return self.present(unit, codes, np.where(found.converged | ~found.feasible, 0, np.inf))

    def scaled(self, samples: Observed) -> Observed:
        shape = len(samples.mask), self.dictionary.atoms.shape[1]
        unit = samples.values / self.sizes(samples), samples.mask
        return Observed(*(padded(part, *shape) for part in unit))

    def present(self, unit: Observed, codes: np.ndarray, gap: np.ndarray) -> Coded:
        def residuals() -> np.ndarray:
            found = weigh_classes(self.dictionary, self.classes, unit, codes.astype(np.float32))[0]
            norms = np.sqrt(np.einsum("ij,ij->i", unit.values, unit.values))[:, None]
            return found / np.where(norms > 0, norms, 1)

        return Coded(codes[:, : len(self.atoms)], gap, residuals)

    def rebuild(self, samples: Observed, codes: np.ndarray) -> np.ndarray:
        """The fit of `codes` at all entries, in the samples' units."""
        return codes @ self.atoms * self.sizes(samples)

    def trim(self, samples: Observed, codes: np.ndarray, rounds: int, limits: Limits) -> Observed:
        """Hide the entries that `codes` miss most; in later rounds, those that a refit misses most.

        As in least trimmed squares (Rousseeuw, 1984), half of the entries that the codes could not
        fit anyway are hidden, and one that is hidden may come back in the next round.
        """
        trusted = samples
        for done in range(rounds):
            codes = self.code(trusted, REFIT_TAU, limits).codes if done else codes
            misses = np.abs(samples.values - self.rebuild(trusted, codes))
            misses[~samples.mask] = np.inf
            kept = (samples.mask.sum(axis=1) + np.count_nonzero(codes, axis=1)) // 2
            kept = kept.clip(max=misses.shape[1] - 1)[:, None]
            mask = samples.mask & (misses <= np.take_along_axis(np.sort(misses), kept, axis=1))
            trusted = Observed(samples.values * mask, mask)
        return trusted
