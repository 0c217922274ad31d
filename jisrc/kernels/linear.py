"""The paper's form: code a sample's observed entries on all training rows, with no kernel."""

import dataclasses
import functools
import warnings
from typing import Any

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import place
from jisrc.core.linalg import principal_factors
from jisrc.core.observed import Observed
from jisrc.core.padding import padded, room_for
from jisrc.features.scaling import estimated_norms
from jisrc.kernels.coder import Atoms, Coded, Limits
from jisrc.kernels.residuals import stratum_residuals
from jisrc.kernels.ridge import Covariance, condition
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.robust import default_delta
from jisrc.lasso.solve import solve
from jisrc.recovery import by_name


class UnitAtoms:
    """The atoms with unit norm: each one's if `normalize`, and else their root mean square's."""

    def __init__(self, atoms: Atoms, normalize: bool) -> None:
        rows, self.strata, self.normalize = atoms.rows, atoms.strata, normalize
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        self.common_norm = np.sqrt(np.mean(norms**2)) or 1.0
        self.rows = rows / (np.where(norms > 0, norms, 1) if normalize else self.common_norm)
        # Small tables are padded to shapes that they share, and so share their compiled programs.
        small = len(rows) <= 128 and rows.shape[1] <= 32
        self.padded = padded(self.rows, room_for(len(rows)), 32) if small else self.rows
        self.dictionary = prepare(self.padded)

    @functools.cached_property
    def factors(self) -> np.ndarray:
        """Rows with the Gram matrix of the atoms' features, largest first if that is affordable."""
        rows = self.padded
        return principal_factors(rows, len(rows)) if min(rows.shape) <= 2048 else rows

    def norms(self, samples: Observed) -> Array:
        """By what each sample is divided before it is coded, as a column."""
        return estimated_norms(samples) if self.normalize else np.full((1, 1), self.common_norm)

    def scaled(self, samples: Observed) -> Observed:
        """The samples over their norms, padded as the atoms are."""
        shape = len(samples.mask), self.padded.shape[1]
        parts = samples.values / self.norms(samples), samples.mask
        return Observed(*(padded(np.asarray(part), *shape) for part in parts))

    def coded(self, scaled: Observed, codes: Array, gap: Array) -> Coded:
        """The result for `codes` of the `scaled` samples, with or without their padding."""

        def residuals() -> np.ndarray:
            whole = padded(np.asarray(codes, np.float32), len(codes), len(self.padded))
            found = stratum_residuals(self.dictionary, self.strata, scaled, whole)[0]
            norms = np.sqrt(np.einsum("ij,ij->i", scaled.values, scaled.values))[:, None]
            return np.asarray(found) / np.where(norms > 0, norms, 1)

        return Coded(np.asarray(codes)[:, : len(self.rows)], np.asarray(gap), residuals)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearCoder:
    """What the coders of this form share. With `normalize`, atoms and samples get unit norm."""

    normalize: bool = True

    def rebuild(self, atoms: Atoms, samples: Observed, codes: np.ndarray) -> np.ndarray:
        """The fit of `codes` at all entries, in the samples' units."""
        unit = atoms.derived(UnitAtoms, self.normalize)
        return codes @ unit.rows * np.asarray(unit.norms(samples))


@dataclasses.dataclass(frozen=True)
class LassoCoder(LinearCoder):
    """Minimise ‖w‖₁ plus τ times the loss. The hyperparameters are those of `solve`."""

    tau: float | None
    loss: str = "squared"
    delta: float | None = None

    def encode(self, atoms: Atoms, samples: Observed, limits: Limits) -> Coded:
        unit = atoms.derived(UnitAtoms, self.normalize)
        scaled = unit.scaled(samples)
        delta = (self.delta or default_delta(unit.rows.shape[1])) if self.loss == "huber" else None
        options: dict[str, Any] = limits._asdict() | {"loss": self.loss, "delta": delta}
        solution = solve(unit.dictionary, *scaled, self.tau, **options)
        if self.loss != "squared":
            # The strata are to rebuild the sample without its gross errors.
            errors = solution.noise - np.clip(solution.noise, -(delta or 0), delta or 0)
            scaled = scaled._replace(values=scaled.values - errors)
        return unit.coded(scaled, solution.codes, solution.gap)


@dataclasses.dataclass(frozen=True)
class RidgeCoder(LinearCoder):
    """Minimise ‖w‖² plus τ times the squared residual (Zhang, Yang and Feng, 2011)."""

    tau: float

    def encode(self, atoms: Atoms, samples: Observed, limits: Limits) -> Coded:
        unit = atoms.derived(UnitAtoms, self.normalize)
        scaled, noise = unit.scaled(samples), np.full(unit.padded.shape[1], 1 / self.tau)
        found = condition(place(Covariance(unit.factors, None, noise), float), scaled, limits)
        return unit.coded(scaled, found.weights @ unit.padded.T, found.gap)


@dataclasses.dataclass(frozen=True)
class RecoveryCoder(LinearCoder):
    """Code by a `method` of `recovery`, which gets the `options` as its keyword arguments."""

    method: str
    options: dict[str, Any]

    def encode(self, atoms: Atoms, samples: Observed, limits: Limits) -> Coded:
        """The method keeps its own limits. The gap is 0 if it has converged, and else infinite."""
        unit = atoms.derived(UnitAtoms, self.normalize)
        scaled = unit.scaled(samples)
        unpadded = (part[:, : unit.rows.shape[1]] for part in scaled)
        found = by_name(self.method, self.options)(unit.rows, *unpadded)
        if count := np.sum(~found.feasible):
            warnings.warn(
                f"No code fits {count} samples, which get their best fit; allow more noise.",
                stacklevel=2,
            )
        gap = np.where(found.converged | ~found.feasible, 0, np.inf)
        return unit.coded(scaled, found.codes, gap)
