import numpy as np
import pytest

import jisrc
from jisrc.tuning import sweep
from jisrc.validation.splits import split_by_class

GENERATOR = np.random.default_rng(0)
LABELS = np.repeat(np.arange(4), 8)
ROWS = GENERATOR.random((4, 50))[LABELS] + 0.55 * GENERATOR.normal(size=(32, 50))


@pytest.mark.slow
def test_a_sweep_is_tidy_compiles_once_and_agrees_with_classify(compilations):
    calls = []
    table = sweep(ROWS, LABELS, [0.3, 1.0], repeats=3, tau=20, progress=lambda *c: calls.append(c))
    assert len(compilations) == 1
    assert sorted(calls) == [(1, 3), (2, 3), (3, 3)]
    assert table.columns.tolist() == [
        "method",
        "p",
        "repeat",
        "accuracy",
        "completion_error",
        "converged",
    ]
    scores = table.set_index(["method", "p", "repeat"]).sort_index()
    assert len(scores) == 18
    assert (scores.loc["ISRC", "converged"] == 1).all()
    assert (
        scores.loc[("ISRC", 0.3), "completion_error"].mean()
        != scores.loc[("SRC", 0.3), "completion_error"].mean()
    )

    rows, generator = ROWS / np.linalg.norm(ROWS, axis=1, keepdims=True), np.random.default_rng(0)
    for repeat in range(3):
        train, test = split_by_class(LABELS, 0.5, generator)
        task = rows[train], LABELS[train], rows[test]
        coded = np.mean(jisrc.classify(*task, tau=20).labels == LABELS[test])
        nearest = np.mean(jisrc.nearest_neighbour(*task) == LABELS[test])
        assert scores["accuracy"].xs((1.0, repeat), level=(1, 2)).tolist() == [
            coded,
            nearest,
            coded,
        ]

    compilations.clear()
    again = sweep(1e3 * ROWS, np.array(list("abcd"))[LABELS], [1.0, 0.3], repeats=3, tau=20)
    assert not compilations
    np.testing.assert_allclose(
        again.set_index(["method", "p", "repeat"]).sort_index(), scores, 1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": [0, 0.5]}, "p must be"),
        ({"methods": ["SVM"]}, "methods must be"),
        ({"solver": jisrc.TwoBlockADMM()}, "needs complete"),
        ({"repeats": 2.5}, "repeats must be"),
        ({"train_share": 1}, "train_share"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sweep(ROWS, LABELS, **options)
