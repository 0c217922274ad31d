"""Ridge codes in a column kernel, through Nyström's features on some of the training rows.

With Φ the features of the training rows and Λ their noise, a row with features φ has the codes
Λ⁻¹ Φ (I + Φᵀ Λ⁻¹ Φ)⁻¹ φ. One system serves all rows, and a prediction is the codes times the
targets, so it needs only that system's solution. What the landmarks miss of a row counts as its
noise (Snelson and Ghahramani, 2006). If all rows are landmarks, this is kernel ridge regression.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit

from jisrc.kernels.columns.evidence import Examples
from jisrc.kernels.columns.features import Features
from jisrc.kernels.columns.kernel import ColumnKernel, Expansion
from jisrc.lowrank.sketching.nystroem import Landmarks

# These fractions of the diagonals cover the rounding of float32 in the two Gram matrices.
LANDMARK_JITTER, JITTER = 3e-4, 2e-5
BLOCK_ROWS = 4096
# A logistic fit takes so many steps, on at most so many rows. Both are rules of thumb.
LOGISTIC_STEPS, LOGISTIC_ROWS = 30, 16384


class System(NamedTuple):
    """Φᵀ Λ⁻¹ Φ and Φᵀ Λ⁻¹ targets."""

    gram: np.ndarray
    cross: np.ndarray

    def factor(self) -> np.ndarray:
        """The lower Cholesky factor of I + `gram`."""
        matrix = self.gram.astype(float)
        np.fill_diagonal(matrix, 1 + np.diag(matrix) * (1 + JITTER))
        return np.linalg.cholesky(matrix)

    def solve(self) -> np.ndarray:
        return linalg.cho_solve((self.factor().T, False), self.cross, check_finite=False)


class Basis:
    """Features whose inner products are nearly the kernel's values.

    They are those of the `landmarks`, then the weighted features of the rows, and a constant.
    """

    def __init__(self, kernel: ColumnKernel, landmarks: Features, positions: np.ndarray) -> None:
        self.kernel, self.real = kernel, np.flatnonzero(kernel.additive)
        # In float32, the distances of equal rows under large weights can be far from zero.
        exact = Features(*(np.asarray(part, float) for part in landmarks))
        gram = np.asarray(kernel.local(exact, exact))
        np.fill_diagonal(gram, np.diag(gram) + LANDMARK_JITTER * kernel.height)
        factor = np.linalg.cholesky(gram).astype(np.float32)
        mapping = linalg.lapack.strtri(factor, lower=True)[0].T
        self.landmarks = Landmarks(positions, np.hstack(landmarks), mapping)

    def features(self, rows: Features) -> tuple[np.ndarray, np.ndarray]:
        """Φ, and the variance of each row's target that Φ leaves out."""
        kernel = self.kernel

        def local(*pair: np.ndarray) -> np.ndarray:
            return np.asarray(kernel.local(*(Features(*np.hsplit(side, 2)) for side in pair)))

        near = self.landmarks.features(local, np.hstack(rows))
        rest = (
            np.maximum(kernel.height - np.vecdot(near, near), 0) + rows.variances @ kernel.additive
        )
        own = rows.means[:, self.real] * np.sqrt(kernel.additive[self.real])
        return np.hstack([near, own, np.ones((len(near), 1), np.float32)]), np.asarray(rest)

    def weighted(self, examples: Examples) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield blocks of rows with their Λ^−½ Φ and Λ^−½."""
        noise = self.kernel.noise / examples.weights
        for start in range(0, len(noise), BLOCK_ROWS):
            features, rest = self.features(
                examples.features.take(rows := slice(start, start + BLOCK_ROWS))
            )
            roots = (1 / np.sqrt(noise[rows] + rest)).astype(np.float32)[:, None]
            features *= roots
            yield rows, features, roots

    def systems(self, examples: Examples, left_out: Sequence[np.ndarray]) -> list[System]:
        """That of all rows, and then one without each set of rows that `left_out` flags."""
        sums: list[System] = []
        for rows, features, roots in self.weighted(examples):
            targets = roots * examples.targets[rows]
            subsets: list[Any] = [slice(None), *(flags[rows] for flags in left_out)]
            for at, own in enumerate(subsets):
                part = features[own]
                new = System(part.T @ part, part.T @ targets[own])
                sums[at : at + 1] = [System(*map(np.add, sums[at], new)) if at < len(sums) else new]
        return [sums[0], *(System(*map(np.subtract, sums[0], part)) for part in sums[1:])]

    def expansion(self, coefficients: np.ndarray) -> Expansion:
        """The function Φ @ `coefficients`, in the form that is quickest to evaluate."""
        kernel, (_, rows, mapping) = self.kernel, self.landmarks
        linear = np.zeros((len(kernel.additive), coefficients.shape[1]), np.float32)
        linear[self.real] = (
            np.sqrt(kernel.additive[self.real])[:, None] * coefficients[len(rows) : -1]
        )
        local = mapping @ coefficients[: len(rows)].astype(np.float32)
        return Expansion(kernel, Features(*np.hsplit(rows, 2)), local, linear, coefficients[-1])

    def codes(self, examples: Examples, samples: Features, factor: np.ndarray) -> np.ndarray:
        """The ridge codes of `samples` on the training rows, whose system has the `factor`."""
        solved = linalg.cho_solve((factor, True), self.features(samples)[0].T).astype(np.float32)
        return np.vstack([roots * (own @ solved) for _, own, roots in self.weighted(examples)]).T

    def logistic(
        self,
        examples: Examples,
        labels: np.ndarray,
        left_out: Sequence[np.ndarray],
        system: System,
        scale: float,
    ) -> list[np.ndarray]:
        """The coefficients of each class's log odds, on all rows and then without each set.

        `labels` has a 0/1 column for each class, and the prior's standard deviation is `scale`. All
        fits are one problem for L-BFGS, in coordinates in which the ridge `system` is the identity.
        """
        rows = slice(None, None, -(-len(labels) // LOGISTIC_ROWS))
        mapping = linalg.lapack.strtri(system.factor().astype(np.float32), lower=True)[0].T
        features, labels = self.features(examples.features.take(rows))[0] @ mapping, labels[rows]
        kept = np.stack([np.ones(len(labels)), *(~flags[rows] for flags in left_out)], axis=1)
        weights = (
            (kept * examples.weights[rows, None]).repeat(labels.shape[1], axis=1).astype(np.float32)
        )
        odds = np.log((labels.sum(axis=0) + 1) / ((1 - labels).sum(axis=0) + 1))
        signs, offsets = np.tile(2 * labels - 1, kept.shape[1]), np.tile(odds, kept.shape[1])
        precision = mapping.T @ mapping

        def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            point = flat.reshape(len(mapping), -1).astype(np.float32)
            margins, shrunk = signs * (scale * (features @ point) + offsets), precision @ point
            pulls = (weights * signs * expit(-margins)).astype(np.float32)
            value = np.vdot(weights, np.logaddexp(0, -margins)) + np.vdot(point, shrunk) / 2
            return float(value), (shrunk - scale * (features.T @ pulls)).ravel().astype(float)

        start, options = (
            np.zeros(len(mapping) * weights.shape[1]),
            {"maxiter": LOGISTIC_STEPS, "ftol": 1e-5},
        )
        best = optimize.minimize(
            value_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
        coefficients = scale * mapping @ best.x.reshape(len(mapping), -1)
        coefficients[-1] += offsets
        return np.hsplit(coefficients, kept.shape[1])
