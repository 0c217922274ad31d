"""The coders on all training rows, against peers and formulas."""

import numpy as np
from sklearn.linear_model import Ridge

from jisrc.core.observed import observe
from jisrc.kernels.coder import Atoms, Limits
from jisrc.kernels.landmarks import LandmarkCoder
from jisrc.kernels.linear import RidgeCoder
from tests.reference import make_table

EXACT = Limits(tol=1e-18)
TABLE = make_table()


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_ridge_codes_match_scikit_learn():
    samples = observe(TABLE.holed[:8])
    coded = RidgeCoder(100.0).encode(Atoms(TABLE.rows), samples, EXACT)
    for values, seen, codes in zip(samples.values, samples.mask, coded.codes, strict=True):
        target = values[seen] / np.linalg.norm(values) * seen.mean() ** 0.5
        peer = Ridge(1 / 100, fit_intercept=False).fit(unit(TABLE.rows)[:, seen].T, target)
        np.testing.assert_allclose(codes, peer.coef_, atol=1e-8)


def test_with_every_row_a_landmark_a_training_row_gets_the_codes_of_kernel_ridge_regression():
    rows = TABLE.rows[:30]
    directions = unit(rows - rows.mean(axis=0))
    kernel = np.exp(2 * (directions @ directions.T - 1))
    coded = LandmarkCoder(30, 10.0, gamma=2.0).encode(Atoms(rows), observe(rows[:8]), EXACT)
    expected = np.linalg.solve(kernel + np.eye(30) / 10, kernel[:, :8]).T
    np.testing.assert_allclose(coded.codes, expected, atol=1e-6)
