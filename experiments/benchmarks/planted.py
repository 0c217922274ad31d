"""Planted data for timing: sparse samples and rows of low rank, with noise and 30% missing."""

import numpy as np

FEATURES, ATOMS, RANK = 128, 256, 10


class Data:
    def __init__(self, count):
        generator = np.random.default_rng(0)

        def damaged(rows):
            noise = 0.02 * rows.std() * generator.normal(size=rows.shape)
            return np.where(generator.random(rows.shape) < 0.7, rows + noise, np.nan)

        self.atoms = generator.normal(size=(ATOMS, FEATURES)) / FEATURES**0.5
        used = generator.random((count, ATOMS)).argsort() < RANK
        self.samples = damaged(used * generator.normal(size=used.shape) @ self.atoms)
        codes = generator.exponential(size=(count, RANK))
        self.whole = 0.3 + codes @ generator.exponential(size=(RANK, FEATURES)) / RANK
        self.rows, self.labels = np.abs(damaged(self.whole)), codes.argmax(axis=1) % 4
