"""The model file."""

import dataclasses
import inspect
import json
import pickle
import re
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from jisrc import estimators
from jisrc.cli.inputs import load_model
from jisrc.estimators import (
    CUR,
    NMF,
    DictionaryLearning,
    ISRCClassifier,
    ISRCClassifierCV,
    ISRCImputer,
    LowRankClustering,
    MatrixCompletion,
    Nystroem,
    RobustPCA,
    SparseCoder,
    TruncatedSVD,
    load,
    save,
)
from jisrc.estimators.records import COMMON_FIELDS, RECORDS, attributes, record_class
from tests.reference import make_table

TABLE = make_table(count=12, features=4)
FRAME, HOLED = (pd.DataFrame(rows, columns=list("abcd")) for rows in (TABLE.rows, TABLE.holed))
LABELS = np.array(["007", "NA", "é"], object)[TABLE.labels]
RELEASED = Path(__file__).parent / "version_1"
FITS = {
    "classifier": lambda: ISRCClassifier(np.float64(30), scale=True).fit(FRAME, LABELS),
    "tuned": lambda: ISRCClassifierCV(n_steps=2, cv=2, p=np.array([0.5, 1])).fit(FRAME, LABELS),
    "imputer": lambda: ISRCImputer(cv=2).set_output(transform="pandas").fit(FRAME, LABELS),
    "completion": lambda: MatrixCompletion("ppca", alpha=0.1, offsets=True).fit(HOLED),
    "cur": lambda: CUR(2).fit(FRAME),
    "svd": lambda: TruncatedSVD(2, algorithm="exact").fit(HOLED),
    "nystroem": lambda: Nystroem("poly", kernel_params={"degree": 2}, n_components=3).fit(FRAME),
    "nmf": lambda: NMF(2).fit(FRAME),
    "online nmf": lambda: NMF(2).partial_fit(FRAME),
    "dictionary": lambda: DictionaryLearning(2, n_nonzero_coefs=1).partial_fit(FRAME),
    "robust": lambda: RobustPCA(noise=0).fit(FRAME),
    "coder": lambda: SparseCoder(TABLE.rows[:2], n_nonzero_coefs=1).fit(FRAME),
    "clusters": lambda: LowRankClustering(2).fit(FRAME),
}


def state(value):
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else vars(value)


def assert_same(found, expected):
    """Types and values agree, down to the last array."""
    if hasattr(expected, "dtype"):
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found, expected, strict=True)
        return
    assert type(found) is type(expected)
    if type(expected).__module__.startswith("jisrc"):
        for name, item in state(expected).items():
            assert_same(getattr(found, name), item)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(found, expected)


def reloaded(model, folder):
    save(model, folder / "model")
    return load(folder / "model")


@pytest.mark.parametrize("kind", FITS)
def test_a_loaded_estimator_is_the_one_that_was_saved(tmp_path, kind):
    loaded = reloaded(model := FITS[kind](), tmp_path)
    assert set(vars(model)) <= set(attributes(type(model).__name__).values()), "Update RECORDS."
    assert_same(loaded, model)
    # Only a `model_` has caches, which are not stored and could change the answers.
    if hasattr(model, "model_"):
        method = "predict_proba" if hasattr(model, "classes_") else "transform"
        found, expected = (getattr(each, method)(HOLED) for each in (loaded, model))
        assert type(found) is type(expected)
        np.testing.assert_array_equal(found, expected)
    # Strict JSON has no NaN or Infinity.
    with zipfile.ZipFile(tmp_path / "model") as archive:
        json.loads(archive.read("model.json"), parse_constant=pytest.fail)


def test_every_estimator_has_a_record():
    public = [getattr(estimators, name) for name in estimators.__all__]
    assert {kind.__name__ for kind in public if hasattr(kind, "fit")} <= set(RECORDS)


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_lists_the_fields_of_its_class(name):
    kind, listed = record_class(name), set(attributes(name).values())
    arguments = set(inspect.signature(kind).parameters)
    assert arguments <= listed if issubclass(kind, BaseEstimator) else arguments == listed


def test_the_specification_lists_the_same_records_and_fields():
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \|(.*)", page.partition("### Records")[2], re.MULTILINE)
    common = {field.partition("=")[0] for field in COMMON_FIELDS.split()}
    specified = {name: set(re.findall(r"`(\w+)`", row)) - common for name, row in rows}
    assert specified == {name: set(attributes(name)) - common for name in RECORDS}


def test_a_field_keeps_its_stored_name_when_its_attribute_is_renamed(tmp_path, monkeypatch):
    save(SparseCoder(TABLE.rows).fit(TABLE.rows), tmp_path / "model")
    path, fields = RECORDS["SparseCoder"]
    monkeypatch.setitem(RECORDS, "SparseCoder", (path, fields.replace("n_iter_", "n_iter_=steps_")))
    renamed = load(tmp_path / "model")
    assert renamed.steps_ == 1
    save(renamed, tmp_path / "model")
    monkeypatch.undo()
    assert load(tmp_path / "model").n_iter_ == 1


def test_parameters_of_other_containers_keep_their_values(tmp_path):
    settings = {"affinity": sparse.eye_array(3), "weights": pd.Series([1.0, 2.0]), "p": range(2)}
    loaded = reloaded(SparseCoder(FRAME, method_params=settings), tmp_path)
    np.testing.assert_array_equal(loaded.dictionary, TABLE.rows)
    np.testing.assert_array_equal(loaded.method_params["affinity"].toarray(), np.eye(3))
    assert loaded.method_params["weights"].tolist() == [1, 2]
    assert loaded.method_params["p"] == [0, 1]


def test_a_splitter_and_a_generator_are_stored_as_none(tmp_path):
    model = load(RELEASED / "imputer.jisrc")
    loaded = reloaded(model.set_params(cv=KFold(2), random_state=np.random.RandomState()), tmp_path)
    assert loaded.cv is loaded.random_state is None


def test_what_cannot_be_saved_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "model").write_text("earlier")
    with pytest.raises(TypeError, match="the kernel of this Nystroem cannot be saved"):
        save(Nystroem(np.dot, n_components=2).fit(FRAME), path)
    with pytest.raises(TypeError, match="only the classes of jisrc"):
        save(KFold(), path)
    with pytest.raises(NotFittedError):
        save(NMF(), path)
    with pytest.raises(ValueError, match="'tol' parameter"):
        save(SparseCoder(TABLE.rows, tol=-1), path)
    assert path.read_text() == "earlier"


def test_a_command_refuses_an_estimator_that_it_cannot_use(tmp_path):
    save(SparseCoder(TABLE.rows), tmp_path / "model")
    with pytest.raises(ValueError, match="kind SparseCoder, but the commands take an ISRC"):
        load_model(tmp_path / "model")


def rewritten(path, change):
    with zipfile.ZipFile(RELEASED / "classifier.jisrc") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


def test_a_newer_version_is_named(tmp_path):
    path = rewritten(tmp_path / "a", lambda _, raw: raw.replace(b'"version": 1', b'"version": 3'))
    with pytest.raises(ValueError, match="format version 3, and needs a newer jisrc"):
        load(path)


@pytest.mark.parametrize(
    ("name", "items", "message"),
    [
        ("classes_", ["007", "NA"], "must list 3 distinct classes"),
        ("classes_", ["007", "NA", "é", "x"], "must list 3 distinct classes"),
        ("classes_", ["007", "NA", "NA"], "must list 3 distinct classes"),
        ("feature_names_in_", ["a"], "names 1 features, but has 4"),
        ("predict", ["a"], "has no field 'predict'"),
    ],
)
def test_an_edited_list_is_named(tmp_path, name, items, message):
    def change(member, raw):
        if member != "model.json":
            return raw
        (header := json.loads(raw))["fitted"]["dict"][name] = {"objects": items}
        return json.dumps(header)

    with pytest.raises(ValueError, match=message):
        load(rewritten(tmp_path / "a", change))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_inside_is_not_run(tmp_path):
    np.save(tmp_path / "trap.npy", np.array([Trap(tmp_path / "sprung")]))
    trap = (tmp_path / "trap.npy").read_bytes()
    with pytest.raises(ValueError, match="not a jisrc model"):
        load(rewritten(tmp_path / "a", lambda name, raw: trap if name.endswith("npy") else raw))
    assert not (tmp_path / "sprung").exists()


def test_a_flipped_bit_in_the_rows_is_noticed(tmp_path):
    raw = bytearray((RELEASED / "classifier.jisrc").read_bytes())
    raw[raw.index(b"NUMPY") + 128] ^= 1  # past the first array's header
    (tmp_path / "a").write_bytes(raw)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "a")


def test_a_pickle_is_not_run_and_the_error_names_migrate(tmp_path):
    (tmp_path / "plain").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    joblib.dump(Trap(tmp_path / "sprung"), tmp_path / "compressed", compress=3)
    for name in "plain", "compressed":
        with pytest.raises(ValueError, match=r"estimators\.migrate"):
            load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()
