"""What the classifiers decide, and what tuning gains."""

import dataclasses

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.impute import KNNImputer

import jisrc
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer
from jisrc.features.fences import Fences
from tests.reference import make_table

TABLE = make_table()


def test_without_scaling_it_is_the_papers_model():
    model = ISRCClassifier(tau=30, tol=1e-10, scale=False).fit(*TABLE[:2])
    seen = ~np.isnan(TABLE.holed)
    norms = np.sqrt(np.nansum(TABLE.holed**2, axis=1) / seen.mean(axis=1))[:, None]
    atoms = TABLE.rows / np.linalg.norm(TABLE.rows, axis=1, keepdims=True)
    atoms, samples = (np.pad(part, [(0, 0), (0, 12)]) for part in (atoms, TABLE.holed / norms))
    samples[:, 20:] = np.nan
    paper = jisrc.classify(atoms, TABLE.labels, samples, tau=30, tol=1e-10)
    np.testing.assert_array_equal(model.predict(TABLE.holed), paper.labels)
    completed = norms * paper.solution.completed[:, :20]
    np.testing.assert_allclose(model.complete(TABLE.holed), completed, atol=1e-4)


def test_images_are_not_scaled_unless_their_columns_have_other_units():
    rows, labels = load_digits(return_X_y=True)
    rows, labels, new = rows[:90], labels[:90], rows[90:122]
    found = ISRCClassifier().fit(rows, labels).predict_proba(new)
    paper = ISRCClassifier(scale=False).fit(rows, labels)
    np.testing.assert_array_equal(found, paper.predict_proba(new))
    for units in np.random.default_rng(0).lognormal(0, 2, 64), np.where(np.arange(64) == 9, 99, 1):
        assert ISRCClassifier().fit(rows * units, labels).model_.scale


def test_a_tables_units_change_nothing_and_a_later_timestamp_does_not_decide():
    rows, labels = load_wine(return_X_y=True)
    plain = ISRCClassifier().fit(rows[::2], labels[::2])
    moved = rows * np.geomspace(1e4, 1e-4, 13) + 273
    found = ISRCClassifier().fit(moved[::2], labels[::2]).predict_proba(moved[1::2])
    np.testing.assert_allclose(found, plain.predict_proba(rows[1::2]), atol=1e-2)
    stamps = 1.7e9 + np.random.default_rng(0).uniform(0, 6e5, 178) + 3.2e7 * (np.arange(178) % 2)
    timed = np.c_[rows, stamps]
    with pytest.warns(UserWarning, match=r"13 \(it only dates the rows\)"):
        found = ISRCClassifier().fit(timed[::2], labels[::2]).predict_proba(timed[1::2])
    np.testing.assert_array_equal(found, plain.predict_proba(rows[1::2]))


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}])
@pytest.mark.parametrize("decision", ["residual", "sum", "ratio"])
def test_a_training_row_explains_itself_under_every_rule(options, decision):
    model = ISRCClassifier(decision=decision, **options).fit(*TABLE[:2])
    found = model.explain(np.where(np.isnan(TABLE.holed), np.nan, TABLE.rows), count=100)
    np.testing.assert_array_equal(found.labels, TABLE.labels)
    np.testing.assert_array_equal(found.rows[:, 0], np.arange(90))
    assert (np.diff(found.weights) <= 0).all()
    np.testing.assert_array_equal(found.rows < 0, found.weights == 0)


def test_uncertain_rows_are_rejected():
    names = np.array(["ant", "bee", "cat"])
    model = ISRCClassifier(kernel="rbf", scale=False, reject_below=0.9, reject_label="unknown")
    between = [TABLE.rows[0], (TABLE.rows[TABLE.labels < 2]).mean(axis=0)]
    assert model.fit(TABLE.rows, names[TABLE.labels]).predict(between).tolist() == [
        "ant",
        "unknown",
    ]
    model.set_params(reject_label=-1)
    assert model.score(between, ["ant", "ant"]) == 0.5
    assert model.score(between, ["ant", "bee"], sample_weight=[3, 1]) == 0.75
    with pytest.raises(ValueError, match="reject_label 'ant' is a class"):
        model.set_params(reject_label="ant").predict(between)


def unfenced(model):
    """The model with no value counted as far, so that its loss meets them all."""
    fences = Fences.none(model.n_features_in_)
    model.encoder_ = dataclasses.replace(model.encoder_, fences=fences)
    return model


@pytest.fixture(scope="module")
def corrupted():
    table = make_table(count=30, features=480, classes=10, noise=0.1)
    generator = np.random.default_rng(0)
    wrong = generator.random(table.holed.shape) < 0.35
    return table, table.holed + wrong * generator.uniform(20, 60, wrong.shape), wrong


@pytest.mark.parametrize(
    "model",
    [ISRCClassifier(loss="absolute"), ISRCClassifier(loss="huber"), ISRCClassifierCV(n_steps=2)],
    ids=["absolute", "huber", "chosen for each row"],
)
@pytest.mark.slow
def test_a_robust_loss_survives_and_finds_gross_errors(corrupted, model):
    table, samples, wrong = corrupted
    assert unfenced(model.fit(*table[:2])).score(samples, table.answers) > 0.9
    np.testing.assert_array_equal(model.noise(samples) > 10, wrong & ~np.isnan(samples))


def test_the_squared_loss_survives_them_only_because_they_are_far(corrupted):
    table, samples, _ = corrupted
    model = ISRCClassifierCV(n_steps=2, loss="squared").fit(*table[:2])
    with pytest.warns(UserWarning, match="Far outside the training values"):
        assert model.score(samples, table.answers) > 0.9
    assert unfenced(model).score(samples, table.answers) < 0.7


@pytest.mark.slow
def test_learning_finds_the_few_features_that_matter_and_calibrates():
    results = []
    for generator in map(np.random.default_rng, range(3)):
        labels = generator.integers(2, size=2120)
        rows = generator.normal(size=(2120, 32))
        rows[:, :2] += 1.6 * labels[:, None]
        models = ISRCClassifierCV(p=1.0), ISRCClassifier(kernel="rbf", penalty="l2")
        found = [model.fit(rows[:120], labels[:120]).explain(rows[120:]) for model in models]
        scores = [np.mean(one.labels == labels[120:]) for one in found]
        results.append([*scores, found[0].probabilities.max(axis=1).mean()])
    tuned, plain, confidence = np.mean(results, axis=0)
    # No rule can score above Φ(1.6 / √2) = 87%. Learning must close two fifths of the way there.
    assert tuned > max(0.83, plain + 0.4 * (0.871 - plain))
    assert confidence == pytest.approx(tuned, abs=0.06)


def test_groups_keep_copies_from_flattering_the_validation():
    generator, groups = np.random.default_rng(0), np.arange(120) // 3
    rows, labels = generator.normal(size=(40, 20))[groups], groups % 2
    assert ISRCClassifierCV(n_steps=1, p=1.0).fit(rows, labels).best_score_ < 0.7
    rows += 0.01 * generator.normal(size=rows.shape)
    leaky, honest = (
        ISRCClassifierCV(n_steps=1, p=1.0).fit(rows, labels, g) for g in (None, groups)
    )
    assert leaky.best_score_ > 0.9
    assert honest.best_score_ < 0.7


def test_validation_takes_its_masks_from_rows_that_the_user_gives():
    rows = TABLE.rows.copy()
    rows[:, 10:] = np.random.default_rng(0).normal(size=(90, 10))
    useful = np.where(np.arange(20) < 10, 0.0, np.nan)[None]
    scores = [
        ISRCClassifierCV(n_steps=1).fit(rows, TABLE.labels, like=like).best_score_
        for like in (useful, useful[:, ::-1])
    ]
    assert scores[0] > 0.9 > 0.55 > scores[1]


def test_the_imputer_beats_nearest_neighbours_on_real_digits():
    rows = load_digits().data[:428, 16:48]
    truth, hidden = rows[128:], np.random.default_rng(0).random((300, 32)) < 0.4
    own, peer = (
        (imputer.fit(rows[:128]).transform(np.where(hidden, np.nan, truth)) - truth)[hidden].std()
        for imputer in (ISRCImputer(), KNNImputer())
    )
    assert own < 0.9 * peer


def test_the_imputer_is_not_fooled_by_its_own_fillings():
    generator = np.random.default_rng(0)
    truth, hidden = generator.normal(size=(80, 30)), generator.random((80, 30)) < 0.5
    holed = np.where(hidden, np.nan, truth)
    imputer = ISRCImputer(cv=2).fit(holed[:40])
    assert imputer.error_ > 0.95
    assert (imputer.transform(holed) - truth)[40:][hidden[40:]].std() < 1.1


def test_one_wild_value_does_not_hide_a_feature():
    labels, rows = np.arange(240) % 2, np.random.default_rng(0).normal(size=(240, 5))
    rows[:, 0] += 5 * labels
    rows[7, 0], rows[9, 0] = 99999, -9999
    with pytest.warns(UserWarning, match=r"2 values, in column 0 \(-9999\), column 0 \(99999\)"):
        model = ISRCClassifierCV(n_steps=2).fit(rows[:120], labels[:120])
    assert model.score(rows[120:], labels[120:]) > 0.96


def test_the_imputer_recovers_an_exact_relation_beyond_the_training_range():
    rows = np.random.default_rng(0).normal(size=(20, 2)) @ [[1, 0, 1, 2], [0, 1, 1, -1]]
    filled = ISRCImputer().fit(rows).transform([[5, 4, np.nan, 6]])
    assert filled[0, 2] == pytest.approx(9, rel=0.02)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (ISRCClassifier(), (TABLE.rows, [0] * 90), "one class"),
        (ISRCClassifier(), (TABLE.rows, [None] * 90), "no label"),
        (ISRCClassifier(kinds={"x": "date"}), TABLE[:2], "kinds names 'x'"),
        (ISRCClassifier(kinds={0: "categorical"}), TABLE[:2], "no kind .* 'category'"),
        (ISRCClassifier(), (TABLE.rows * np.nan, TABLE.labels), "no observed entry"),
        (ISRCClassifier(), (TABLE.rows * np.inf, TABLE.labels), "infinity"),
        (ISRCClassifier(delta=1.0), TABLE[:2], "delta belongs"),
        (ISRCClassifier(tau=0), TABLE[:2], "'tau' parameter"),
        (ISRCImputer(), (TABLE.rows * 0,), "no feature with two different values"),
        (ISRCClassifierCV(p=1.5), TABLE[:2], "p must be"),
        (ISRCClassifierCV(), (*TABLE[:2], [1] * 90), "one group"),
        (ISRCClassifierCV(), (*TABLE[:2], TABLE.labels), "no class is in two"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
