"""The metric and the kernel form, against their formulas in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jisrc.core.batching import equal_rows
from jisrc.core.observed import observe
from jisrc.kernels.coder import Atoms, Limits
from jisrc.kernels.kernel import KernelCoder
from jisrc.kernels.strata import Strata
from tests.reference import make_table

SETTINGS = {"tau": 50.0, "gamma": 2.0, "shrinkage": 0.7, "offset": 1e-6}
EXACT = Limits(tol=1e-10)


def kernel_by_formula(rows, labels, sample):
    """Between the atoms, and between them and the sample, which is last."""
    deviations = rows - np.array([rows[labels == label].mean(axis=0) for label in labels])
    within, seen = deviations.T @ deviations / len(rows), ~np.isnan(sample)
    shifted = within + SETTINGS["shrinkage"] * np.diag(within).mean() * np.eye(len(within))
    centred = (np.vstack([rows, sample]) - rows.mean(axis=0))[:, seen]
    products = centred @ np.linalg.solve(shifted[np.ix_(seen, seen)], centred.T)
    norms = np.sqrt(np.diag(products))
    kernel = np.exp(SETTINGS["gamma"] * (products / norms / norms[:, None] - 1))
    return kernel[:-1, :-1], kernel[-1, :-1]


def code(table, samples, **options):
    atoms = Atoms(table.rows, Strata.of(table.labels))
    return KernelCoder(**SETTINGS, **options).encode(atoms, observe(samples), EXACT)


@given(st.integers(0, 999))
def test_ridge_codes_and_class_residuals_match_the_formula(seed):
    table = make_table(seed=seed)
    coded = code(table, table.holed[:1])
    gram, products = kernel_by_formula(table.rows, table.labels, table.holed[0])
    codes = np.linalg.solve(gram + np.eye(len(gram)) / SETTINGS["tau"], products)
    np.testing.assert_allclose(coded.codes[0], codes, atol=1e-8)
    parts = codes * (table.labels == np.arange(3)[:, None])
    squares = 1 - 2 * parts @ products + np.sum(parts @ gram * parts, axis=1)
    np.testing.assert_allclose(coded.residuals()[0] ** 2, squares, atol=1e-8)


def test_sparse_codes_meet_the_optimality_condition():
    table = make_table()
    coded = code(table, table.holed[:4], sparse=True)
    assert (coded.gap <= EXACT.tol).all()
    for sample, codes in zip(table.holed, coded.codes, strict=False):
        gram, products = kernel_by_formula(table.rows, table.labels, sample)
        gradient = 2 * SETTINGS["tau"] * (products - gram @ codes)
        assert 0 < np.count_nonzero(codes) < len(codes)
        np.testing.assert_allclose(gradient[codes != 0], np.sign(codes[codes != 0]), atol=1e-6)
        assert np.abs(gradient).max() <= 1 + 1e-6


def test_many_gathered_atoms_are_coded_on_the_nearest_shared_or_not():
    table = make_table(count=600, features=256)
    samples = np.where(np.arange(256) % 3 == 0, table.truth[:8], np.nan)
    shared, alone = code(table, samples).codes, code(table, samples[:1]).codes
    np.testing.assert_allclose(shared[:1], alone, atol=1e-9)
    assert (np.count_nonzero(shared, axis=1) == 128).all()
    assert (table.labels[np.nonzero(alone)[1]] == table.answers[0]).all()


def test_working_on_the_observed_entries_alone_changes_no_code():
    """A complete row in the batch keeps the others from being gathered."""
    table = make_table(count=12, features=2048)
    samples = np.where(np.random.default_rng(0).random((3, 2048)) < 0.3, table.truth[:3], np.nan)
    among = code(table, np.vstack([samples, table.truth[:1]])).codes
    np.testing.assert_allclose(code(table, samples).codes, among[:3], atol=1e-9)


def test_tied_atoms_are_drawn_from_all_classes():
    """Sorted labels must not decide which of 600 equally near atoms are used."""
    table = make_table(count=600, features=256)
    table.rows[:, 0], table.labels[:] = np.arange(600) > 0, np.sort(table.labels)
    codes = code(table, np.where(np.arange(256) == 0, 1.0, np.nan)[None].repeat(8, 0)).codes[0]
    assert np.bincount(table.labels, codes) == pytest.approx([1 / 3] * 3, abs=0.1)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=200))
def test_groups_of_equal_masks_cover_every_row_once(kinds):
    flags = np.array(kinds)[:, None] == np.arange(11)
    groups = [group for matrix in equal_rows(flags, 16) for group in matrix]
    assert sorted(np.concatenate([np.unique(group) for group in groups])) == [*range(len(kinds))]
    assert all((flags[group] == flags[group[0]]).all() for group in groups)
    assert len(groups) <= len(kinds) // 16 + 3 * len(set(kinds))
