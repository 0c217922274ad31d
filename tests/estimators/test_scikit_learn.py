"""The estimators keep scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from jisrc import estimators
from jisrc.estimators import ISRCClassifier, ISRCClassifierCV, ISRCImputer, SparseCoder
from tests.reference import make_table


class MatchingCoder(SparseCoder):
    """The checks use data of many widths, so the dictionary is made to match each."""

    def _matching(self, features):
        atoms = np.random.default_rng(0).normal(size=(4, features))
        return SparseCoder(**self.get_params() | {"dictionary": atoms})

    def _recover(self, rows):
        return self._matching(rows.mask.shape[1])._recover(rows)

    @property
    def components_(self):
        return self._matching(self.n_features_in_).components_


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        ISRCClassifier(tol=1e-10),
        ISRCClassifierCV(tol=1e-10, n_steps=1, cv=2),
        estimators.ISRCRegressor(n_steps=4, cv=2),
        ISRCImputer(tol=1e-10, cv=2),
        estimators.CellCleaner(),
        estimators.MatrixCompletion(),
        estimators.RobustPCA(),
        estimators.LowRankClustering(),
        estimators.NMF(2),
        estimators.Nystroem(),
        estimators.CUR(),
        estimators.TruncatedSVD(),
        estimators.DictionaryLearning(3, max_iter=20, n_nonzero_coefs=2),
        MatchingCoder(((1.0,),), n_nonzero_coefs=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_check_estimator(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.slow
def test_a_pipeline_is_searched_in_two_processes_after_a_fit_in_this_one():
    table = make_table(count=60)
    columns, names = [f"sensor {index}" for index in range(20)], np.array(["ant", "bee", "cat"])
    rows, holed = (pd.DataFrame(part, columns=columns) for part in (table.rows, table.holed))
    pipeline = make_pipeline(
        ISRCImputer(cv=2), ISRCClassifier(kernel="rbf", penalty="l2", scale=False)
    )
    pipeline.set_output(transform="pandas").fit(rows, names[table.labels])
    assert pipeline[0].transform(holed).columns.tolist() == columns

    search = GridSearchCV(pipeline, {"isrcclassifier__tau": [1e-9, 100]}, cv=2, n_jobs=2)
    found = search.fit(rows, names[table.labels]).predict(holed)
    assert search.best_params_ == {"isrcclassifier__tau": 100}
    assert np.mean(found == names[table.answers]) > 0.85
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(holed), found)
