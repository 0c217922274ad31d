"""The model file."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, load, save
from tests.reference import make_table

TABLE = make_table(count=12, features=4)
FRAME, HOLED = (pd.DataFrame(rows, columns=list("abcd")) for rows in (TABLE.rows, TABLE.holed))
NAMES = np.array(["007", "NA", "é"], object)
KINDS = {
    "classifier": ISRCClassifier(tau=np.float64(30), scale=True),
    "tuned": ISRCClassifierCV(n_steps=2, cv=KFold(2), p=np.array([0.5, 1])),
    "imputer": ISRCImputer(cv=2),
}
RELEASED = Path(__file__).parent / "version_1"


def answers(model):
    if hasattr(model, "transform"):
        return model.transform(HOLED)
    return np.hstack([model.predict_proba(HOLED), model.complete(HOLED)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_answers_as_before(tmp_path, kind):
    save(model := KINDS[kind].fit(FRAME, NAMES[TABLE.labels]), tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(answers(loaded), answers(model))
    assert vars(loaded).keys() == vars(model).keys()


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_still_open_whole(kind):
    """Never write these files anew: users have files like them."""
    model = load(RELEASED / f"{kind}.jisrc")
    np.testing.assert_allclose(model.model_.rows, TABLE.rows)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert kind == "imputer" or model.classes_.tolist() == NAMES.tolist()
    expected = json.loads((RELEASED / "answers.json").read_text())[kind]
    np.testing.assert_allclose(answers(model), expected, atol=5e-3)


def rewritten(path, change):
    with zipfile.ZipFile(RELEASED / "classifier.jisrc") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


def test_a_newer_version_is_named(tmp_path):
    path = rewritten(tmp_path / "a", lambda _, raw: raw.replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(ValueError, match="format version 2, and needs a newer jisrc"):
        load(path)


@pytest.mark.parametrize(
    ("name", "items", "message"),
    [
        ("classes_", ["007", "NA"], "must list 3 distinct classes"),
        ("classes_", ["007", "NA", "é", "x"], "must list 3 distinct classes"),
        ("classes_", ["007", "NA", "NA"], "must list 3 distinct classes"),
        ("feature_names_in_", ["a"], "names 1 features, but has 4"),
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
    raw[raw.index(load(RELEASED / "classifier.jisrc").model_.rows[0, 0].tobytes())] ^= 1
    (tmp_path / "a").write_bytes(raw)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "a")
