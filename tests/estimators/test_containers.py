"""The estimators read containers as the functions do, and keep the names of columns."""

from dataclasses import dataclass

import numpy as np
import pytest
from jax.experimental.sparse import BCOO

from jisrc.estimators import NMF, ISRCImputer, MatrixCompletion
from jisrc.estimators.base import RowReader
from tests.core.containers import FORMS, TIMES, WITH_NAN


@dataclass(eq=False, repr=False)
class Reader(RowReader):
    def fit(self, X):
        self.rows_ = self._read(X, fitting=True)
        return self


@pytest.mark.parametrize("form", FORMS)
def test_holes_become_nan_and_names_are_kept(form):
    reader = Reader().fit(FORMS[form]())
    np.testing.assert_array_equal(reader.rows_, WITH_NAN)
    named = form.endswith(("frame", "table"))
    assert "".join(getattr(reader, "feature_names_in_", "")) == ("abcdef" if named else "")


@pytest.mark.parametrize("form", TIMES)
@pytest.mark.parametrize("kind", [MatrixCompletion, NMF])
def test_times_are_refused_by_column(kind, form):
    with pytest.raises(ValueError, match=r"X .* column 'when' holds dates or durations"):
        kind().fit(TIMES[form](), [0, 1, 0])


def test_a_sparse_array_of_jax_is_refused_with_the_cause():
    with pytest.raises(ValueError, match="sparse"):
        ISRCImputer().fit(BCOO.fromdense(np.eye(128, dtype=np.float32)))
