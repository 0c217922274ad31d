"""A ridge fit in a column kernel that can also predict a row as if it had not seen it.

With W the training rows' features in coordinates in which the system is the identity, leaving out
some rows G changes the solution by −W_Gᵀ (I − W_G W_Gᵀ)⁻¹ r_G, where r are the residuals. So one
factorisation serves every row (Rasmussen and Williams, 2006, section 5.4.2).
"""

import numpy as np
from scipy import linalg

from jisrc.kernels.columns.evidence import Examples
from jisrc.kernels.columns.features import Features
from jisrc.kernels.columns.kernel import ColumnKernel, Expansion
from jisrc.kernels.columns.ridge import Basis, System

# In float32, one less a row's leverage cannot be told from anything smaller than this.
LEAST_FREEDOM = 1e-3


class HeldOutRidge:
    """The rows that share a number in `groups` are held out together.

    Attributes:
        errors: Each training row's targets less their held-out prediction.
    """

    def __init__(
        self, kernel: ColumnKernel, examples: Examples, landmarks: np.ndarray, groups: np.ndarray
    ) -> None:
        self.basis, self.groups = (
            Basis(kernel, examples.features.take(landmarks), landmarks),
            groups,
        )
        _, blocks, roots = zip(*self.basis.weighted(examples), strict=True)
        features, self.roots = np.vstack(blocks), np.vstack(roots)
        factor = System(features.T @ features, np.zeros(0)).factor().astype(np.float32)
        self.mapping = linalg.lapack.strtri(factor, lower=True)[0].T
        self.whitened = features @ self.mapping
        self.solution = self.whitened.T @ (self.roots * examples.targets)
        residuals = self.roots * examples.targets - self.whitened @ self.solution
        leverages = np.vecdot(self.whitened, self.whitened)[:, None]
        errors = residuals / np.maximum(1 - leverages, LEAST_FREEDOM)
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if len(rows) > 1:
                errors[rows] = _without(self.whitened[rows].astype(float), residuals[rows])
        self.errors = errors / self.roots

    def expansion(self) -> Expansion:
        """The fitted function."""
        return self.basis.expansion(self.mapping @ self.solution)

    def held_out(self, features: Features, rows: np.ndarray) -> np.ndarray:
        """Predict from new `features` of the training `rows`, each without its own group."""
        whitened = self.basis.features(features)[0] @ self.mapping
        near = np.flatnonzero(np.isin(self.groups, self.groups[rows]))
        codes = whitened @ self.whitened[near].T * (self.groups[rows, None] == self.groups[near])
        return whitened @ self.solution - codes @ (self.roots * self.errors)[near]


def _without(whitened: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(I − W Wᵀ)⁻¹ residuals, by a system on the shorter side of W."""
    identity = (1 + LEAST_FREEDOM) * np.eye(min(whitened.shape))
    if len(whitened) == len(identity):
        return np.linalg.solve(identity - whitened @ whitened.T, residuals)
    inner = np.linalg.solve(identity - whitened.T @ whitened, whitened.T @ residuals)
    return residuals + whitened @ inner
