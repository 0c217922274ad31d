"""Matrices of low rank. Tests keep to these two shapes, since compiling takes the longest."""

import numpy as np

# CVXPY solves the first in a moment. The second is wide enough for a partial SVD.
SMALL, LARGE = (14, 10), (90, 120)


def plant(shape=SMALL, rank=2, fraction=0.8, seed=0, positive=False):
    generator = np.random.default_rng(seed)
    left, right = (generator.normal(size=(size, rank)) for size in shape)
    matrix = np.abs(left) @ np.abs(right).T if positive else left @ right.T
    return matrix, generator.random(shape) < fraction


def errors(shape, fraction=0.05, seed=1):
    generator = np.random.default_rng(seed)
    return generator.choice([-8.0, 8.0], shape) * (generator.random(shape) < fraction)


def relative(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)
