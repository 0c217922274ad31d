"""What a user of scikit-learn would do with incomplete rows. NaN is missing throughout.

Each alternative chooses its preprocessing and its settings on `Split`s of the training rows, whose
held-out rows have holes like those that it will meet.
"""

import functools
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.metrics.pairwise import euclidean_distances, nan_euclidean_distances
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC


class Split(NamedTuple):
    """Complete training rows, and held-out rows with holes, which were `truth` before."""

    rows: np.ndarray
    labels: np.ndarray
    held: np.ndarray
    answers: np.ndarray
    truth: np.ndarray


def unit_rows(rows):
    return rows / np.sqrt(np.nanmean(rows**2, axis=1, keepdims=True)).clip(1e-300)


PREPROCESSING = {
    "none": FunctionTransformer,
    "standardised": StandardScaler,
    "unit rows": lambda: FunctionTransformer(unit_rows),
    "both": lambda: make_pipeline(FunctionTransformer(unit_rows), StandardScaler()),
}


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
        self.mean, fraction = filled.mean(axis=0), ledoit_wolf_shrinkage(filled)
        self.noise = fraction * filled.var(axis=0).mean()
        self.factor = (filled - self.mean) * np.sqrt((1 - fraction) / len(rows))
        self.covariance = self.factor.T @ self.factor if rows.shape[1] < 2 * len(rows) else None
        return self

    def transform(self, rows):
        filled = rows - self.mean
        for row in filled:
            if (seen := ~np.isnan(row)).all():
                continue
            if self.covariance is None:
                fit = ridge_fit(self.factor[:, seen], row[seen], self.noise) @ self.factor
            else:
                known = self.covariance[seen]
                block = known[:, seen] + self.noise * np.eye(len(known))
                fit = linalg.cho_solve(linalg.cho_factor(block), row[seen]) @ known
            row[~seen] = fit[~seen]
        return filled + self.mean


class NeighbourImputer(KNeighborsRegressor):
    """What `KNNImputer` gives for complete training rows, without its slow loop over columns."""

    def fit(self, rows):
        self.rows, self.metric = rows, "precomputed"
        return super().fit(np.zeros((len(rows), len(rows))), rows)

    def transform(self, rows):
        fit = self.predict(nan_euclidean_distances(rows, self.rows))
        return np.where(np.isnan(rows), fit, rows)


IMPUTERS = {
    "KNN": [functools.partial(NeighbourImputer, count, weights="distance") for count in (2, 5, 15)],
    "Gaussian": [GaussianImputer],
}


def fit_imputer(kind, standardised, rows):
    """Returns the function that fills rows, in their own units."""
    scaler = StandardScaler(with_mean=standardised, with_std=standardised).fit(rows)
    imputer = kind().fit(scaler.transform(rows))
    return lambda holed: scaler.inverse_transform(imputer.transform(scaler.transform(holed)))


def tuned_imputer(name, split):
    """The function from training rows to an imputer, with the settings that fill `split` best."""

    def error(option):
        return np.nansum((option(split.rows)(split.held[:60]) - split.truth[:60]) ** 2)

    options = itertools.product(IMPUTERS[name], (False, True))
    return min((functools.partial(fit_imputer, *option) for option in options), key=error)


# A family of classifiers is a function of training rows, their labels and samples. It yields each
# of its settings, or just the one that is asked for, with the labels that it gives the samples.


def svc(rows, labels, samples, only=None):
    """An RBF machine, by its width and C."""
    own, others = (euclidean_distances(part, rows, squared=True) for part in (rows, samples))
    for gamma in only[:1] if only else (0.03, 0.1, 0.3, 1, 3):
        kernels = [np.exp(-gamma / rows.var(axis=0).sum() * part) for part in (own, others)]
        for cost in only[1:] if only else (1, 10, 100, 1000):
            machine = SVC(kernel="precomputed", C=cost).fit(kernels[0], labels)
            yield (gamma, cost), machine.predict(kernels[1])


def lda(rows, labels, samples, only=None):
    """scikit-learn's shrunk LDA in the span of the rows, factorised once for all settings."""
    classes, of_row, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(rows) < rows.shape[1]:
        basis = np.linalg.qr(rows.T)[0]
        rows, samples = rows @ basis, samples @ basis
    means = np.stack([rows[labels == name].mean(axis=0) for name in classes])
    variances, axes = np.linalg.eigh(np.cov(rows - means[of_row], rowvar=False, bias=True))
    means, samples = means @ axes, samples @ axes
    for shrinkage in [only] if only else (0.0003, 0.003, 0.03, 0.2, 0.6):
        weights = means / ((1 - shrinkage) * variances + shrinkage * variances.mean())
        scores = samples @ weights.T - np.sum(means * weights, axis=1) / 2 + np.log(sizes)
        yield shrinkage, classes[scores.argmax(axis=1)]


def nearest_neighbour(rows, labels, samples, only=None):
    yield None, labels[nan_euclidean_distances(samples, rows).argmin(axis=1)]


def ridge_coding(rows, labels, samples, only=None):
    """CRC (Zhang, Yang and Feng, 2011) on each sample's observed entries, by its penalty."""
    atoms, classes = rows / np.linalg.norm(rows, axis=1, keepdims=True), np.unique(labels)
    members = labels == classes[:, None]

    def label(sample, penalty):
        known = atoms[:, seen := ~np.isnan(sample)]
        parts = members * ridge_fit(known, sample[seen], penalty)
        residuals = np.linalg.norm(sample[seen] - parts @ known, axis=1)
        return np.argmax(np.linalg.norm(parts, axis=1) / residuals.clip(1e-300))

    for penalty in [only] if only else (1e-3, 1e-1):
        yield penalty, classes[[label(sample, penalty) for sample in samples]]


def masked_mlp(rows, labels, samples, only=None):
    """256 hidden units, trained on batches that each hide from 0% to 95% of a row afresh.

    As in dropout, a hole is zero and the other entries are scaled up. Validation trains briefly.
    """
    generator, scaler = np.random.default_rng(0), StandardScaler(with_std=False).fit(rows)
    size = scaler.transform(rows).std()
    rows, samples = ((scaler.transform(part) / size).astype("f") for part in (rows, samples))

    def inputs(values, seen):
        return np.where(seen, values, 0) / seen.mean(axis=1, keepdims=True, dtype="f").clip(1e-3)

    network, classes = (
        MLPClassifier([256], alpha=1e-2, batch_size=100, random_state=0),
        np.unique(labels),
    )
    for _ in range(100 if only else 15):
        batch = generator.integers(len(rows), size=800)
        draws = generator.random((len(batch), rows.shape[1]), "f")
        seen = draws < generator.uniform(0.05, 1, (len(batch), 1))
        network.partial_fit(inputs(rows[batch], seen), labels[batch], classes=classes)
    yield "long", network.predict(inputs(samples, ~np.isnan(samples)))


def tuned(family, splits, views, preprocessing=PREPROCESSING):
    """For each view of the splits' held-out rows, the best preprocessing and setting.

    A view has those rows as one imputer fills them, or with their holes, for each split.
    """
    right = [Counter() for _ in views]
    for (index, split), name in itertools.product(enumerate(splits), preprocessing):
        scaler = PREPROCESSING[name]()
        rows, held = scaler.fit_transform(split.rows), np.vstack([view[index] for view in views])
        for setting, found in family(rows, split.labels, scaler.transform(held)):
            for counts, part in zip(right, np.split(found, len(views)), strict=True):
                counts[name, setting] += np.sum(part == split.answers)
    return [counts.most_common(1)[0][0] for counts in right]


def classify(family, choice, rows, labels, samples):
    scaler = PREPROCESSING[choice[0]]()
    return next(family(scaler.fit_transform(rows), labels, scaler.transform(samples), choice[1]))[1]
