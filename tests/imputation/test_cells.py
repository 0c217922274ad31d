"""The parts of a table's model, against closed forms and plain refits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression

from jisrc.core.observed import observe
from jisrc.features.outliers import rounded_inwards
from jisrc.features.warping import Warp
from jisrc.imputation.cells.gaussians import fit_plain
from jisrc.imputation.cells.tilt import fit_tilt
from jisrc.imputation.cleaning.odds import student
from jisrc.imputation.distributions import Classes, Errors, Levels, Numbers
from jisrc.kernels.columns.evidence import Examples
from jisrc.kernels.columns.features import Features
from jisrc.kernels.columns.held_out import HeldOutRidge
from jisrc.kernels.columns.kernel import ColumnKernel
from jisrc.kernels.columns.ridge import Basis


@pytest.mark.parametrize("size", [1, 5, 60])
def test_a_held_out_prediction_is_that_of_a_refit_without_the_group(size):
    generator = np.random.default_rng(0)
    means, moved = generator.normal(size=(2, 120, 4)).astype(np.float32)
    targets, groups = np.sin(means[:, :1]) + means[:, 1:2], np.arange(120) // size
    kernel = ColumnKernel(*np.full((2, 4), 0.1, np.float32), 0.5, 0.2)
    examples = Examples(Features(means, 0 * means), targets, np.ones(120, np.float32))
    ridge, new = HeldOutRidge(kernel, examples, np.arange(30), groups), Features(moved, 0 * moved)

    own, (features, rest) = np.flatnonzero(groups == 1), ridge.basis.features(examples.features)
    weighted = features.T.astype(float) * (groups != 1) / (kernel.noise + rest)
    refit = np.linalg.solve(weighted @ features + np.eye(len(weighted)), weighted @ targets)
    # The fit adds a thousandth to a diagonal that is near one over the system's condition.
    np.testing.assert_allclose((targets - ridge.errors)[own], features[own] @ refit, atol=0.05)
    expected = ridge.basis.features(new.take(own))[0] @ refit
    np.testing.assert_allclose(ridge.held_out(new.take(own), own), expected, atol=0.05)


def test_em_finds_the_moments_that_complete_cases_miss():
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    rows[rows[:, 0] > 0.3, 1] = np.nan
    plain = fit_plain(observe(rows), Warp(), np.arange(2), 0)
    assert np.nanmean(rows[:, 1]) < -0.4
    expected = plain.undo(plain.expect(plain.standard(observe([[1.0, np.nan]])))[0])
    # The standard error of this extrapolation is 0.03.
    assert expected[0, 1] == pytest.approx(0.8, abs=0.1)


def test_a_tilt_of_even_odds_is_a_logistic_regression():
    generator = np.random.default_rng(0)
    rest = generator.normal(size=(2000, 2))
    truths = 1.0 * (generator.logistic(size=2000) < rest @ [1, -0.5])
    classes = Classes(np.arange(2.0), np.array([1, 0]), np.ones(2))
    tilt = fit_tilt(Levels(np.full((2000, 2), 0.5), classes), truths, rest)
    peer = LogisticRegression(tol=1e-8).fit(inputs := rest[:, tilt.chosen], truths)
    np.testing.assert_allclose(tilt.mean[0], [*peer.intercept_, *peer.coef_[0]], atol=0.005)
    design, chances = np.c_[np.ones(2000), inputs], peer.predict_proba(inputs).prod(axis=1)
    covariance = np.linalg.inv(design.T * chances @ design + np.eye(3))
    np.testing.assert_allclose(tilt.root @ tilt.root.T, covariance, rtol=0.02, atol=1e-5)


def test_a_tilt_gives_back_the_slope_that_shrinkage_took():
    generator = np.random.default_rng(0)
    rest = generator.normal(size=(4000, 1))
    truths, centres = 0.5 * rest[:, 0] + generator.normal(size=4000), 0.3 * rest[:, 0]
    forecast = Numbers(centres, np.ones(4000), Errors(0 * centres, np.ones(4000), truths - centres))
    tilt = fit_tilt(forecast, truths, rest)
    drawn = tilt.quantiles(forecast, rest, generator.random(4000), np.array([-np.inf, np.inf]))
    slopes = np.polyfit(rest[:, 0], np.c_[truths, drawn], 1)[0]
    assert slopes[1] == pytest.approx(slopes[0], abs=3 / 4000**0.5)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.integers(1, 8), st.integers(0, 99))
def test_levels_are_drawn_with_their_probabilities(values, most, seed):
    classes = Classes.of(np.array(values, float), most)
    chances = np.random.default_rng(seed).dirichlet(np.ones(classes.of_level.max() + 1))
    levels = Levels(np.tile(chances, (2000, 1)), classes)
    drawn, expected = levels.draw((np.arange(2000) + 0.5) / 2000), levels.by_level()[0]
    np.testing.assert_allclose(np.mean(drawn[:, None] == classes.levels, 0), expected, atol=1e-3)
    assert levels.of(levels.point())[0] == pytest.approx(expected.max())


@given(st.floats(-1e3, 1e3), st.floats(1, 1e3), st.integers(0, 4))
def test_rounding_never_takes_a_value_past_its_bounds(low, width, decimals):
    inner = rounded_inwards(np.array(low), np.array(low + width), decimals)
    assert low <= round(inner[0], decimals) <= round(inner[1], decimals) <= low + width
    assert inner[0] - low <= 10.0**-decimals


def test_the_density_is_that_of_scipy():
    scores = np.array([0, 0.5, -3, 1e8])
    np.testing.assert_allclose(student(scores, 3), stats.t.pdf(scores, 3))


def test_equal_rows_under_large_weights_do_not_break_the_fit():
    means = np.repeat(np.random.default_rng(0).normal(size=(5, 64)), 20, axis=0).astype(np.float32)
    kernel = ColumnKernel(np.full(64, 300, np.float32), np.ones(64, np.float32), 1.0, 0.1)
    basis = Basis(kernel, Features(means, 0 * means), np.arange(100))
    assert np.isfinite(basis.landmarks.mapping).all()
