"""Pickles and checkpoints that 0.2.0 wrote. Never write them anew: users have files like them."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from jisrc.estimators import ISRCClassifier, sweep
from tests.reference import make_table

RELEASED = Path(__file__).parent / "version_1"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_estimators_answer_as_they_did():
    stored = pickle.loads((RELEASED / "estimators.pickle").read_bytes())
    assert len(stored) == 11
    for name, (model, rows, answers) in stored.items():
        assert clone(model).get_params().keys() == model.get_params().keys()
        for method, expected in answers.items():
            found = getattr(model, method)(rows)
            np.testing.assert_allclose(found, expected, atol=5e-3, err_msg=f"{name}: {method}")


def test_a_sweep_goes_on_from_a_checkpoint_of_the_unscaled_default(tmp_path):
    table, fitted = make_table(count=24, features=6, noise=0.1), []
    file = shutil.copy(RELEASED / "sweep.npz", tmp_path)
    options = {"p": [0.5, 1.0], "repeats": 2, "progress": lambda *done: fitted.append(done)}
    # Rounded, the rows have the same bytes, and so the same digest, with any BLAS.
    found = sweep(ISRCClassifier(), table.rows.round(3), table.labels, checkpoint=file, **options)
    with np.load(RELEASED / "sweep.npz") as stored:
        np.testing.assert_array_equal(found["accuracy"], stored["results"].ravel())
    assert not fitted
