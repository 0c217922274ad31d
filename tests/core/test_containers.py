"""Holes are read from every container, and times and sparse samples are refused."""

import datetime
import decimal

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from jax.experimental import sparse as jax_sparse
from scipy import sparse

import jisrc
from jisrc.core.arrays import real_array
from jisrc.core.observed import observe
from tests.core.containers import FORMS, HOLES, TIMES, WITH_NAN


@pytest.mark.parametrize("form", FORMS)
def test_holes_become_nan(form):
    np.testing.assert_array_equal(real_array("samples", FORMS[form]()), WITH_NAN)


@pytest.mark.parametrize(
    "row",
    [
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="int64[pyarrow]"),
        pd.Series([1, np.nan, 0], dtype=pd.SparseDtype(float)),
        pd.Series([1, None, 0], dtype="category"),
        pa.array([1, None, 0]),
        [decimal.Decimal(1), pd.NaT, 0],
        np.ma.array(["1", "gone", 0], object, mask=[0, 1, 0]),
    ],
)
def test_holes_in_one_row(row):
    np.testing.assert_array_equal(real_array("samples", row), [1, np.nan, 0])


def test_float32_stays_float32():
    rows = np.ma.array(WITH_NAN, np.float32, mask=HOLES)
    for form in rows, list(rows), pd.DataFrame(rows):
        assert real_array("samples", form).dtype == np.float32


def test_a_hole_in_the_mask_hides_its_entry():
    ones = np.ones(HOLES.shape)
    masked = np.ma.array(ones > 0, mask=HOLES)
    for mask in masked, list(masked), pd.DataFrame(WITH_NAN).astype("Int64") >= 0:
        np.testing.assert_array_equal(observe(ones, mask).mask, ~HOLES)


@pytest.mark.parametrize("form", TIMES)
def test_times_are_refused_by_column(form):
    with pytest.raises(ValueError, match=r"samples .* column 'when' holds dates or durations"):
        jisrc.solve(np.eye(2), TIMES[form]())


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.array([[1, "NaT"]], "m8[s]"), "it holds dates"),
        ([[1.0, datetime.date(2020, 1, 1)]], "column 1 holds dates"),
        ([[1.0, np.timedelta64(3, "ns")]], "holds dates"),
        (pd.DataFrame({"size": [1.0], "town": ["Leeds"]}), "column 'town' is not numeric"),
    ],
)
def test_other_things_that_are_not_numbers(samples, message):
    with pytest.raises(ValueError, match=message):
        jisrc.solve(np.eye(2), samples)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, jax_sparse.BCOO.fromdense])
def test_sparse_atoms_and_masks_are_taken_and_sparse_samples_refused(kind):
    dense = np.eye(128, dtype=np.float32)
    given = kind(dense)
    np.testing.assert_array_equal(jisrc.prepare(given).atoms, dense)
    np.testing.assert_array_equal(observe(dense + 1, given).mask, dense > 0)
    with pytest.raises(ValueError, match=r"samples .* sparse, .* zero or missing"):
        jisrc.solve(dense, given)


def test_traced_sparse_arrays():
    given = jax_sparse.BCOO.fromdense(np.eye(128, dtype=np.float32))
    np.testing.assert_array_equal(jax.jit(jisrc.prepare)(given).atoms, np.eye(128))
    with pytest.raises(ValueError, match="zero or missing"):
        jax.jit(observe)(given)
