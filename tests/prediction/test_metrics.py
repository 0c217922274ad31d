"""The interval of an accuracy, against SciPy's and by how often it holds the truth."""

import numpy as np
import pytest
from scipy.stats import binomtest

from jisrc.prediction.metrics import accuracy_interval


@pytest.mark.parametrize("count", [0, 31, 40])
def test_independent_rows_get_wilsons_interval(count):
    expected = binomtest(count, 40).proportion_ci(method="wilson")
    found = accuracy_interval(np.arange(40) < count, np.arange(40))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_interval_allows_for_groups():
    generator, groups = np.random.default_rng(0), np.arange(600) // 10
    chances = generator.beta(0.8, 0.2, (400, 60))[:, groups]
    ends = np.array(
        [accuracy_interval(right, groups) for right in generator.random(chances.shape) < chances]
    )
    # Three standard errors of 400 trials under 95%.
    assert np.mean((ends[:, 0] < 0.8) & (ends[:, 1] > 0.8)) > 0.917
