"""What every estimator promises about holes, units and batches."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer
from tests.reference import make_table

TABLE = make_table()


class ByColumn(ISRCClassifierCV):
    """It takes the column kernel whatever the table's shape."""

    def _suits_columns(self, *_):
        return True


ESTIMATORS = {
    "paper": ISRCClassifier(scale=False),
    "scaled": ISRCClassifier(),
    "absolute": ISRCClassifier(loss="absolute", tau=30),
    "huber": ISRCClassifier(loss="huber", refits=0),
    "ridge": ISRCClassifier(penalty="l2"),
    "kernel": ISRCClassifier(metric="whitened", kernel="rbf"),
    "tuned": ISRCClassifierCV(n_steps=3, cv=3),
    "columns": ByColumn(n_steps=2, cv=2),
    "imputer": ISRCImputer(),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
every_classifier = pytest.mark.parametrize("name", list(ESTIMATORS)[:-1])


def fit(name, rows=TABLE.rows, labels=TABLE.labels, **parameters):
    return clone(ESTIMATORS[name]).set_params(**parameters).fit(rows, labels)


fitted = functools.cache(fit)


def complete(estimator, rows):
    return (
        estimator.transform(rows)
        if isinstance(estimator, ISRCImputer)
        else estimator.complete(rows)
    )


def answers(estimator, rows):
    """All that an estimator says about the rows."""
    parts = [estimator.predict_proba(rows)] if hasattr(estimator, "classes_") else []
    return np.hstack([*parts, complete(estimator, rows)])


@every_estimator
def test_completions_keep_the_observed_entries_and_beat_the_means(name):
    filled, hidden = complete(fitted(name), TABLE.holed), np.isnan(TABLE.holed)
    np.testing.assert_array_equal(filled[~hidden], TABLE.truth[~hidden])
    misses = [(guess - TABLE.truth)[hidden].std() for guess in (filled, TABLE.rows.mean(axis=0))]
    assert misses[0] < 0.7 * misses[1]


@every_classifier
def test_holes_in_the_training_rows_cost_little_and_drop_no_row(name):
    model = fit(name, TABLE.holed, TABLE.answers)
    assert len(model.model_.rows) == len(TABLE.holed)
    assert model.score(np.where(np.isnan(TABLE.holed), np.nan, TABLE.rows), TABLE.labels) > 0.85


@every_estimator
def test_a_row_gets_the_same_answer_alone_or_among_others(name):
    model = fitted(name)
    rows = np.vstack([TABLE.holed[:6], np.where(np.isnan(TABLE.holed[0]), np.nan, TABLE.truth[:9])])
    alone = np.vstack([answers(model, row[None]) for row in rows])
    np.testing.assert_allclose(answers(model, rows), alone, atol=2e-3)


@every_estimator
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_common_unit_changes_nothing(name, unit):
    plain, scaled = fitted(name), fit(name, unit * TABLE.rows)
    np.testing.assert_allclose(
        complete(scaled, unit * TABLE.holed) / unit, complete(plain, TABLE.holed), atol=0.01
    )
    if name != "imputer":
        np.testing.assert_array_equal(
            scaled.predict(unit * TABLE.holed), plain.predict(TABLE.holed)
        )


@pytest.mark.parametrize("name", ["scaled", "tuned", "columns", "imputer"])
def test_each_columns_own_unit_and_origin_change_nothing(name):
    units = 10 ** np.random.default_rng(0).uniform(-3, 3, 20)
    origins = 1e3 * units * np.arange(-10, 10)
    found = answers(fit(name, TABLE.rows * units + origins), TABLE.holed * units + origins)
    found[:, -20:] = (found[:, -20:] - origins) / units
    np.testing.assert_allclose(found, answers(fitted(name), TABLE.holed), atol=0.01)


@every_estimator
@pytest.mark.filterwarnings("ignore:Far ")
def test_nearly_blank_atoms_and_samples_give_bounded_completions(name):
    rows, samples = TABLE.rows.copy(), TABLE.holed[:8].copy()
    rows[0], rows[1, :10], rows[2] = 0, 1e-9, 1e-12 * rows[2]
    samples[0], samples[1], samples[2, 10:] = 0 * samples[0], 1e-9 * samples[1], np.nan
    samples[3] = np.where(np.arange(20) == 4, 1e-9, np.nan)
    assert np.abs(answers(fit(name, rows), samples)).max() < 1.5 * rows.max()


@every_estimator
def test_an_empty_column_is_kept_and_says_nothing(name):
    rows, samples = TABLE.rows[:40].copy(), TABLE.holed[:8].copy()
    rows[:, 3], samples[:, 3] = np.nan, np.nan
    model = fit(name, rows, TABLE.labels[:40])
    without = answers(model, samples)
    samples[:, 3] = 1e9
    expected = without.copy()
    expected[:, -17] = 1e9
    np.testing.assert_array_equal(answers(model, samples), expected)
    assert not without[:, -17].any()


@pytest.mark.parametrize("name", ["paper", "tuned", "imputer"])
def test_every_kind_of_array_gives_the_same_answer(name):
    whole, hidden = (10 * TABLE.truth[:8]).clip(0).round(), np.isnan(TABLE.holed[:8])
    model, rows = fit(name, 10 * TABLE.rows), np.where(hidden, np.nan, whole)
    frozen = rows.copy()
    frozen.flags.writeable = False
    kinds = [np.asfortranarray(rows), rows.repeat(2, axis=1)[:, ::2], frozen, rows.tolist()]
    kinds += [np.ma.array(np.where(hidden, junk, whole), mask=hidden) for junk in (0, 1e9, np.inf)]
    kinds += [pd.DataFrame(rows).astype("Int64"), pd.DataFrame(rows).astype("Int64").astype(object)]
    for kind in kinds:
        np.testing.assert_array_equal(answers(model, kind).astype(float), answers(model, rows))
    np.testing.assert_array_equal(answers(model, whole.astype(np.uint8)), answers(model, whole))


@pytest.mark.parametrize("name", ["paper", "tuned", "imputer"])
def test_values_under_a_mask_do_not_reach_a_fit(name):
    hidden = np.isnan(TABLE.holed)
    masked = np.ma.array(np.where(hidden, 1e9, TABLE.truth), mask=hidden)
    first, second = (answers(fit(name, rows), TABLE.holed[:8]) for rows in (masked, TABLE.holed))
    np.testing.assert_array_equal(first, second)


@every_classifier
def test_an_empty_row_gets_the_priors_and_is_named(name):
    labels, rows = np.minimum(TABLE.labels, 1), TABLE.holed[:8].copy()
    rows[5] = np.nan
    model = fit(name, labels=labels)
    with pytest.warns(UserWarning, match=r"Rows \[5\] have no usable entry"):
        np.testing.assert_allclose(model.predict_proba(rows)[5], [1 / 3, 2 / 3])
    assert model.explain(rows).empty.tolist() == [index == 5 for index in range(8)]
    np.testing.assert_allclose(model.complete(rows)[5], TABLE.rows.mean(axis=0))


@pytest.mark.parametrize("name", ["paper", "absolute", "kernel"])
def test_a_step_limit_gives_one_warning_with_the_count_and_the_worst_gap(name):
    model = fit(name, max_iter=1)
    with pytest.warns(ConvergenceWarning, match=r"8 of 8 samples .* gap is \d.* 1e-05") as caught:
        model.predict(TABLE.holed[:8])
    assert len(caught) == 1


@pytest.mark.parametrize("name", ["paper", "tuned", "columns"])
def test_batches_of_1_to_40_rows_compile_a_handful_of_times(name, compilations):
    model = fitted(name)
    compilations.clear()
    for count in range(1, 41):
        model.predict(TABLE.holed[count : 2 * count])
    assert len(compilations) <= 6


@every_estimator
def test_fit_copies_its_rows(name):
    rows = TABLE.rows.copy()
    model = fit(name, rows)
    rows[:] = 0
    np.testing.assert_array_equal(answers(model, TABLE.holed), answers(fitted(name), TABLE.holed))
