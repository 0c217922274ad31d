"""Which labels are quantities."""

import numpy as np
import pytest

from jisrc.features.spelling.base import Conventions
from jisrc.features.targets import are_quantities

NOISE = np.random.default_rng(0).normal(size=400)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (NOISE.round(2), True),
        ((45 + 12 * NOISE).round(), True),
        (np.exp(1.5 + NOISE).round(), True),
        ([f"${value:,.0f}" for value in 2e4 * np.exp(NOISE)], True),
        (np.arange(400) % 40 + 1, False),
        (np.arange(400) % 25 * 7 + 101, False),
        (np.arange(400) % 4 / 2, False),
        ([f"{value:03}" for value in range(400)], False),
    ],
    ids=["fractions", "ages", "counts", "prices", "faces", "subjects", "grades", "codes"],
)
def test_labels_are_quantities_or_classes(labels, expected):
    assert are_quantities([*map(str, labels), "NA"], Conventions()) == expected
