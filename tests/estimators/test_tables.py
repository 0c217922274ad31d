"""The classifiers and the imputer on frames with text, dates, identifiers and bad cells."""

import datetime
from statistics import NormalDist

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.datasets import load_wine

from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, load, save
from tests.reference import make_mixed_table

TRUTH, LABELS = make_mixed_table()
HIDDEN = np.random.default_rng(1).random(TRUTH.shape) < 0.15
HOLED = TRUTH.mask(HIDDEN)


@pytest.fixture(scope="module")
def imputer():
    return ISRCImputer().fit(HOLED[:90])


@pytest.fixture(scope="module")
def classifier():
    return ISRCClassifierCV(n_steps=3).fit(HOLED[:90], LABELS[:90])


def test_only_holes_change_and_every_kind_beats_its_commonest_value(imputer):
    given = HOLED.copy()
    filled = imputer.transform(given)
    pd.testing.assert_frame_equal(given, HOLED)
    pd.testing.assert_frame_equal(filled.mask(HIDDEN), HOLED)
    for (name, truth), holes in zip(TRUTH[90:].items(), HIDDEN[90:].T, strict=True):
        own, truth = filled[name][90:][holes], truth[holes]
        if truth.dtype.kind in "fiMm":
            assert abs(own - truth).mean() < abs(TRUTH[name].median() - truth).mean(), name
        else:
            assert (own == truth).mean() > (TRUTH[name].mode()[0] == truth).mean(), name


def test_polars_gives_the_same_fills_in_its_own_types(imputer):
    frame = pl.from_pandas(HOLED)
    filled = imputer.transform(frame)
    assert filled.equals(pl.from_pandas(imputer.transform(HOLED)))
    assert filled.schema == frame.schema


def test_a_frame_read_from_text_gives_the_same_answers(classifier, tmp_path):
    HOLED.to_csv(tmp_path / "a.csv", index=False)
    save(classifier, tmp_path / "model")
    found = load(tmp_path / "model").predict_proba(pd.read_csv(tmp_path / "a.csv"))
    np.testing.assert_allclose(found, classifier.predict_proba(HOLED), atol=1e-6)


def test_far_values_and_unseen_levels_count_as_missing_and_are_kept(classifier):
    spoiled, emptied = HOLED[90:].astype({"colour": object}), HOLED[90:].copy()
    spoiled.loc[100, "weight"], spoiled.loc[101, "colour"] = -999, "mauve"
    emptied.loc[100, "weight"], emptied.loc[101, "colour"] = np.nan, None
    with pytest.warns(UserWarning, match="'colour' has 'mauve'|1 value in 'weight'") as caught:
        found = classifier.predict_proba(spoiled), classifier.complete(spoiled)
    assert len(caught) == 4
    np.testing.assert_array_equal(found[0], classifier.predict_proba(emptied))
    assert (found[1].loc[100, "weight"], found[1].loc[101, "colour"]) == (-999, "mauve")
    flags = classifier.ignored(spoiled).stack()
    assert flags[flags].index.tolist() == [(100, "weight"), (101, "colour")]


def test_fills_do_not_rest_on_a_code_and_a_declared_one_is_filled():
    rows, draws = load_wine().data[::2], np.random.default_rng(0).random((89, 13))
    holed, coded = np.where(draws < 0.2, np.nan, rows), np.where(draws < 0.1, -999, rows)
    coded[(draws >= 0.1) & (draws < 0.2)] = np.nan
    expected = ISRCImputer().fit_transform(holed)
    with pytest.warns(UserWarning, match="-999 is in .* likely a code|Far outside"):
        found = ISRCImputer().fit_transform(coded)
    np.testing.assert_array_equal(found, np.where(coded == -999, -999, expected))
    np.testing.assert_array_equal(ISRCImputer(missing_values=-999).fit_transform(coded), expected)


def test_a_running_number_does_not_decide_later_rows():
    order = np.argsort(LABELS[:90], kind="stable")
    train, test = (
        HOLED.iloc[order].assign(run=np.arange(90)),
        HOLED[90:].assign(run=np.arange(90, 180)),
    )
    with pytest.warns(UserWarning, match=r"'run' \(it names the rows\)"):
        model = ISRCClassifier(penalty="l2").fit(train, LABELS[order])
    plain = ISRCClassifier(penalty="l2").fit(HOLED.iloc[order], LABELS[order])
    np.testing.assert_array_equal(model.predict_proba(test), plain.predict_proba(HOLED[90:]))


def test_equal_numbers_are_one_class_and_rows_with_no_label_are_left_out():
    labels = pd.Series(["1", "1.0", "2", None, "007", "7"] * 15)
    with pytest.warns(UserWarning, match="want of a label: 15 rows of 90"):
        model = ISRCClassifier(penalty="l2").fit(TRUTH[:90], labels)
    assert model.classes_.tolist() == ["007", "1", "2", "7"]
    assert not (model.explain(TRUTH[:90]).rows % 6 == 3).any()
    assert model.score(TRUTH[:90], labels) == np.mean(
        (model.predict(TRUTH[:90]) == labels.replace("1.0", "1"))[labels.notna()]
    )


def test_each_line_of_the_validation_has_every_row_once(classifier):
    table = pd.DataFrame(classifier.validation_).set_index("p")
    assert table["Largest class"].tolist() == [pd.Series(LABELS[:90]).value_counts().max() / 90] * 6
    assert table.loc[1, "Balanced"] == pytest.approx(classifier.recall_.mean())
    # The new rows are a sample too, so it is their interval that must meet the validation's.
    new = binomtest(np.sum(classifier.predict(HOLED[90:]) == LABELS[90:]), 90).proportion_ci()
    assert max(new.low, table.loc[1, "low"]) < min(new.high, table.loc[1, "high"])
    # One column is left, which is a hole in 15% of the rows. Those are right a third of the time.
    assert table.loc[0.1, "ISRC"] < 0.9


def test_balanced_weights_find_a_rare_class():
    generator, labels = np.random.default_rng(0), (np.arange(2400) % 16 == 0).astype(int)
    rows = generator.normal(size=(2400, 4)) + 0.75 * labels[:, None]
    scores = []
    for weight in None, "balanced":
        model = ISRCClassifierCV(n_steps=3, p=1.0, class_weight=weight).fit(
            rows[:400], labels[:400]
        )
        right = model.predict(rows[400:]) == labels[400:]
        scores.append(pd.Series(right).groupby(labels[400:]).mean().mean())
    # The classes lie 1.5 apart. Weights must close half of the way to the best possible rule.
    assert scores[1] > (scores[0] + NormalDist().cdf(0.75)) / 2


STEPS = pd.Series(np.arange(60) % 3)
COLUMNS = {
    "words": STEPS.map({0: "No", 1: "Yes", 2: "Yes"}),
    "money": STEPS.map("${}.50".format),
    "text dates": STEPS.map("2{}/02/2020".format),
    "days": STEPS.map(lambda step: datetime.date(2020, 1, step + 1)),
    "zoned": pd.Timestamp("2020-01-01", tz="Europe/Berlin") + pd.to_timedelta(STEPS, "D"),
    "quarters": STEPS.map(lambda step: pd.Period("2020Q1") + step),
    "bedtimes": STEPS.map(lambda step: datetime.time((23 + step) % 24)),
    "intervals": pd.cut(STEPS, 3),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_single_new_row_is_filled_as_the_training_column_is_written(name):
    table = pd.DataFrame({"step": STEPS, "again": -STEPS, name: COLUMNS[name]})
    row = table[1:2].copy()
    row[name] = row[name].mask([True])
    assert ISRCImputer().fit(table).transform(row)[name].tolist() == [table[name][1]]
