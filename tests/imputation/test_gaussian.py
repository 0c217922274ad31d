"""The Gaussian conditional mean, against direct solves."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jisrc.core.observed import observe
from jisrc.imputation import gaussian
from jisrc.imputation.filling import by_gaussian
from jisrc.kernels.coder import Limits
from tests.reference import make_table

EXACT = Limits(tol=1e-18)


def conditional_mean(rows, sample, taper, noise, together=1):
    covariance, spreads, seen = np.cov(rows.T, bias=True), rows.std(axis=0), ~np.isnan(sample)
    covariance *= 1 - taper + taper * together * np.corrcoef(rows.T) ** 4
    noisy = covariance + np.diag(noise * spreads * np.sqrt(np.mean(spreads**2)))
    return covariance[:, seen] @ np.linalg.solve(noisy[np.ix_(seen, seen)], sample[seen])


@given(st.integers(0, 999), st.floats(0, 0.9), st.floats(-5, 1))
def test_the_conditional_mean_matches_the_formula(seed, taper, log_noise):
    table = make_table(seed=seed)
    samples = table.holed[:8] - table.rows.mean(axis=0)
    fit, _ = gaussian.Gaussian(table.rows).expect(observe(samples), taper, 10**log_noise, EXACT)
    direct = [conditional_mean(table.rows, sample, taper, 10**log_noise) for sample in samples]
    np.testing.assert_allclose(fit, direct, atol=1e-6)


def test_blocks_find_shuffled_groups_of_related_features(monkeypatch):
    monkeypatch.setattr(gaussian, "MOST_ENTRIES", 1)
    monkeypatch.setattr(gaussian, "LEAST_BLOCK", 40)
    generator = np.random.default_rng(0)
    groups = generator.permutation(np.arange(70) % 2)
    rows = generator.normal(size=(61, 2))[:, groups] + 0.3 * generator.normal(size=(61, 70))
    sample = np.where(generator.random(70) < 0.5, rows[0], np.nan)
    fit, gap = gaussian.Gaussian(rows[1:]).expect(observe(sample[None]), 0.5, 0.01, EXACT)
    direct = conditional_mean(rows[1:], sample, 0.5, 0.01, groups == groups[:, None])
    np.testing.assert_allclose(fit[0], direct, atol=1e-6)
    assert gap <= EXACT.tol


def test_training_rows_are_filled_far_better_than_by_means():
    table = make_table(noise=0.05)
    filled, hidden = by_gaussian(observe(table.holed)).rows, np.isnan(table.holed)
    np.testing.assert_array_equal(filled[~hidden], table.truth[~hidden])
    misses = [(guess - table.truth)[hidden].std() for guess in (filled, table.truth.mean(axis=0))]
    assert misses[0] < 0.45 * misses[1]
