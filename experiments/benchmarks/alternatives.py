"""What a user of scikit-learn would do with incomplete rows. NaN is missing throughout."""

import numpy as np
from scipy import linalg
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import nan_euclidean_distances, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC


def ridge_fit(atoms, sample, penalty):
    """The codes that minimise ‖sample − codes @ atoms‖² + penalty ‖codes‖²."""
    wide = len(atoms) > len(sample)
    gram = atoms.T @ atoms if wide else atoms @ atoms.T
    gram.flat[:: len(gram) + 1] += penalty
    factor = linalg.cho_factor(gram, check_finite=False)
    if wide:
        return atoms @ linalg.cho_solve(factor, sample)
    return linalg.cho_solve(factor, atoms @ sample)


class GaussianImputer:
    """The conditional mean under a Ledoit-Wolf covariance, which is refitted to its own filling."""

    def fit(self, rows):
        filled = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
        for _ in range(5 if np.isnan(rows).any() else 0):
            filled = self.fit(filled).transform(rows)
        self.mean, share = filled.mean(axis=0), ledoit_wolf_shrinkage(filled)
        self.noise = share * filled.var(axis=0).mean()
        self.factor = (filled - self.mean) * np.sqrt((1 - share) / len(rows))
        self.covariance = self.factor.T @ self.factor if rows.shape[1] < 2048 else None
        return self

    def transform(self, rows):
        filled = rows - self.mean
        for row in filled:
            seen = ~np.isnan(row)
            if self.covariance is None:
                fit = ridge_fit(self.factor[:, seen], row[seen], self.noise) @ self.factor
            else:
                known = self.covariance[seen]
                block = known[:, seen] + self.noise * np.eye(len(known))
                fit = linalg.cho_solve(linalg.cho_factor(block), row[seen]) @ known
            row[~seen] = fit[~seen]
        return filled + self.mean


def tuned_svc(rows, labels, folds):
    """An RBF machine whose C and width are cross-validated. Returns its `predict`."""

    def search(gamma):
        grid = GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 10, 100, 1000]}, cv=folds)
        return grid.fit(rbf_kernel(rows, gamma=gamma), labels), gamma

    gammas = np.array([0.03, 0.1, 0.3, 1, 3]) / rows.var(axis=0).sum()
    best, gamma = max(map(search, gammas), key=lambda pair: pair[0].best_score_)
    return lambda samples: best.predict(rbf_kernel(samples, rows, gamma=gamma))


def tuned_lda(rows, labels, folds):
    """LDA whose shrinkage is cross-validated, in the span of the rows. Returns its `predict`."""
    basis = np.linalg.qr(rows.T)[0]
    options = {"shrinkage": [0.003, 0.03, 0.2, 0.6]}
    grid = GridSearchCV(LinearDiscriminantAnalysis(solver="lsqr"), options, cv=folds)
    grid.fit(rows @ basis, labels)
    return lambda samples: grid.predict(samples @ basis)


def nearest_neighbour(rows, labels, samples):
    return labels[nan_euclidean_distances(samples, rows).argmin(axis=1)]


def ridge_coding(rows, labels, samples, penalty=1e-3):
    """CRC (Zhang, Yang and Feng, 2011) on each sample's observed entries."""
    atoms, classes = rows / np.linalg.norm(rows, axis=1, keepdims=True), np.unique(labels)
    members, found = labels == classes[:, None], []
    for sample in samples:
        seen = ~np.isnan(sample)
        parts = members * ridge_fit(atoms[:, seen], sample[seen], penalty)
        residuals = np.linalg.norm(sample[seen] - parts @ atoms[:, seen], axis=1)
        found.append(np.argmax(np.linalg.norm(parts, axis=1) / residuals.clip(1e-300)))
    return classes[found]
