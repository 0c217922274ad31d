"""The files that 0.2.0 wrote. Never write them anew: users have files like them."""

import functools
import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jisrc
from jisrc.estimators import ISRCClassifier, load, migrate, save, sweep
from tests.reference import make_table

RELEASED = Path(__file__).parent / "version_1"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@functools.cache
def pickled(file):
    """For each name an estimator, some rows, and what each of its methods made of those rows."""
    return migrate(RELEASED / file)


def assert_answers(model, rows, answers):
    for method, expected in answers.items():
        found, message = getattr(model, method)(rows), f"{model}: {method}"
        if method == "predict":
            np.testing.assert_array_equal(found, expected, err_msg=message)
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=5e-3, err_msg=message)


@pytest.mark.parametrize("kind", ["classifier", "tuned", "imputer"])
def test_model_files_open_whole(kind):
    model, table = load(RELEASED / f"{kind}.jisrc"), make_table(count=12, features=4)
    assert model.feature_names_in_.tolist() == list("abcd")
    holed = pd.DataFrame(table.holed, columns=list("abcd"))
    if kind == "imputer":
        found = model.transform(holed)
    else:
        assert model.classes_.tolist() == ["007", "NA", "é"]
        found = np.hstack([model.predict_proba(holed), model.complete(holed)])
    expected = json.loads((RELEASED / "answers.json").read_text())[kind]
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize(
    "kind", ["warped", "kernel", "landmarks", "huber", "omp", "atoms", "tuned", "imputer"]
)
def test_each_kind_of_isrc_model_answers_as_it_did(kind):
    """Half of these have a log-scaled column, holes in the training rows and labels of text.

    "atoms" also has `repair` and ridge codes. All were pickled after use.
    """
    model, rows, answers = pickled("models.pickle")[kind]
    assert_answers(model, rows, answers)
    assert_answers(load(RELEASED / f"models/{kind}.jisrc"), rows, answers)


def test_a_pipeline_answers_as_it_did():
    assert_answers(*pickled("models.pickle")["pipeline"])


def test_pickled_estimators_answer_as_they_did_once_they_are_saved(tmp_path):
    stored = pickled("estimators.pickle")
    assert len(stored) == 11
    for model, rows, answers in stored.values():
        assert clone(model).get_params().keys() == model.get_params().keys()
        save(model, tmp_path / "model")
        for method, expected in answers.items():
            found = getattr(load(tmp_path / "model"), method)(rows)
            np.testing.assert_allclose(found, expected, atol=5e-3, err_msg=f"{model}: {method}")


def test_migrate_returns_whatever_joblib_dumped():
    stored, rows = pickled("others.joblib"), make_table(count=30, features=6, noise=0.1).rows
    assert isinstance(stored["dictionary"], jisrc.Dictionary)
    np.testing.assert_allclose(stored["dictionary"].atoms, rows)
    assert stored["solution"].completed.shape == stored["solution"].noise.shape == (6, 6)
    assert isinstance(stored["solver"], jisrc.ADMM)
    assert isinstance(stored["schedule"], jisrc.tuning.Schedule)
    assert (stored["class"], stored["function"]) == (ISRCClassifier, jisrc.recovery.omp)
    assert stored["shared"] is stored["unfitted"][0]
    for model in stored["unfitted"]:
        assert vars(model).keys() == model.get_params().keys()
    assert stored["unfitted"][1].scale is False
    nmf, dictionary = stored["online"]
    assert nmf.partial_fit(rows).sums_.batches == 2
    assert dictionary.partial_fit(rows).n_iter_ == 2


@pytest.mark.parametrize("method", ["zlib", "gzip", "bz2", "lzma", "xz"])
def test_migrate_expands_what_joblib_compressed(tmp_path, method):
    joblib.dump({"rows": np.eye(3)}, tmp_path / "stored", compress=(method, 3))
    np.testing.assert_array_equal(migrate(tmp_path / "stored")["rows"], np.eye(3))


def test_pursuits_keep_their_number_of_atoms_on_rows_with_many_holes():
    rows, coder, codes, classifier, probabilities = migrate(RELEASED / "pursuits.pickle")
    np.testing.assert_allclose(coder.transform(rows), codes, atol=1e-4)
    np.testing.assert_allclose(classifier.predict_proba(rows), probabilities, atol=1e-4)


def test_plain_unpickling_refuses_an_old_estimator_whose_class_has_not_moved():
    with pytest.raises(ValueError, match="migrate"):
        joblib.load(RELEASED / "pursuits.pickle")


def test_migrate_leaves_a_new_pickle_as_it_is_and_names_a_damaged_one(tmp_path):
    rows, *_, classifier, probabilities = migrate(RELEASED / "pursuits.pickle")
    joblib.dump(classifier, path := tmp_path / "new.pickle")
    np.testing.assert_allclose(migrate(path).predict_proba(rows), probabilities, atol=1e-4)
    for content in path.read_bytes()[:200], b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"new\.pickle is not a pickle"):
            migrate(path)


def test_migrate_sends_a_model_file_to_load():
    with pytest.raises(ValueError, match=r"estimators\.load"):
        migrate(RELEASED / "imputer.jisrc")


def test_a_sweep_goes_on_from_a_checkpoint_of_the_unscaled_default(tmp_path):
    table, fitted = make_table(count=24, features=6, noise=0.1), []
    file = shutil.copy(RELEASED / "sweep.npz", tmp_path)
    options = {"p": [0.5, 1.0], "repeats": 2, "progress": lambda *done: fitted.append(done)}
    # Rounded, the rows have the same bytes, and so the same digest, with any BLAS.
    found = sweep(ISRCClassifier(), table.rows.round(3), table.labels, checkpoint=file, **options)
    with np.load(RELEASED / "sweep.npz") as stored:
        np.testing.assert_array_equal(found["accuracy"], stored["results"].ravel())
    assert not fitted
    with pytest.raises(ValueError, match="other data or settings"):
        sweep(ISRCClassifier(5), table.rows.round(3), table.labels, checkpoint=file, **options)
