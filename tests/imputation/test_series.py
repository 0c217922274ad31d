"""Forecasts along time, against a dense Gaussian process, interpolation and simulated truths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, signal

from jisrc.imputation.series import kriging
from jisrc.imputation.series.kernel import ROUGH, Kernel, bases, fit_kernel
from jisrc.imputation.series.model import SeriesModel, Timeline, Track, fit_series
from jisrc.imputation.series.periods import find_periods
from jisrc.imputation.series.timeline import TICKS_PER_STEP, lay_out, real_gaps, simulate_gaps


def rng(seed=0):
    return np.random.default_rng(seed)


def evenly(count):
    return Timeline(np.arange(count, dtype=float), np.zeros(count, int))


def autoregression(count, memory, seed=0):
    """A stationary series of unit variance."""
    noise = rng(seed).standard_normal(count + 200) * (1 - memory**2) ** 0.5
    return signal.lfilter([1], [1, -memory], noise)[200:]


def runs(count, length, every):
    return (np.arange(count) + every // 2) % every < length


def track_of(truth, holes, opinions=None, known=0.0):
    values = np.where(holes[:, None], np.nan, truth.reshape(len(truth), -1))
    opinions = np.nanmean(values, axis=0) if opinions is None else opinions[:, None]
    return Track(values, opinions + np.zeros(values.shape), known + np.zeros(len(truth)))


def fill(timeline, track):
    model, held_out = fit_series(timeline, track, rng())
    return *model.forecast(timeline, track), held_out


def rmse(first, second):
    return np.sqrt(np.mean((np.ravel(first) - np.ravel(second)) ** 2))


def line(truth, holes):
    return np.interp(np.flatnonzero(holes), np.flatnonzero(~holes), truth[~holes])


def exponential(scale, nugget):
    weights = 0 * Kernel.white().weights
    weights[[0, 2 + ROUGH.index(scale)]] = nugget, 1
    return Kernel(np.zeros(0), weights)


def dense_posterior(timeline, values, holes, scale, nugget):
    times, groups = timeline
    prior = np.exp(-np.abs(times[:, None] - times) / scale) * (groups[:, None] == groups)
    prior += nugget * np.eye(len(times))
    weights = np.linalg.solve(prior[~holes][:, ~holes], prior[~holes][:, holes]).T
    return weights @ values[~holes], prior[holes][:, holes] - weights @ prior[~holes][:, holes]


@pytest.mark.parametrize(("n_groups", "tolerance"), [(40, 1e-10), (1, 1e-4)])
def test_kriging_matches_a_dense_gaussian_process(n_groups, tolerance):
    generator = rng()
    timeline = Timeline(generator.integers(1600, size=300) / 4, np.arange(300) % n_groups)
    holes = (generator.random(300) < 0.3) | (np.abs(timeline.times - 200) < 30)
    values = generator.standard_normal((300, 2))
    layout = lay_out(timeline, ~holes, 1.0)
    found = kriging.krige(exponential(16, 0.1), layout, real_gaps(layout), values[layout.order])
    means, covariance = dense_posterior(timeline, values, holes, 16, 0.1)
    back = np.argsort(layout.order[layout.holes])
    np.testing.assert_allclose(found[0][back], means, atol=tolerance)
    np.testing.assert_allclose(found[1][back], np.diag(covariance), atol=tolerance)


def test_shocks_have_the_posterior_correlation_along_a_long_gap():
    times = rng().permutation(160).astype(float)
    timeline, holes = Timeline(times, np.zeros(160, int)), (np.abs(times - 80) < 55) | (times == 3)
    track = track_of(np.sin(times), holes)
    model = fit_series(timeline, track, rng())[0]
    model = model._replace(periods=np.zeros(0), kernel_weights=exponential(64, 1e-6).weights)
    covariance = dense_posterior(timeline, track.values, holes, 64, 1e-6)[1]
    spreads = np.diag(covariance) ** 0.5
    shocks = model.shocks(timeline, track, 20_000, rng())
    np.testing.assert_allclose(np.cov(shocks.T), covariance / np.outer(spreads, spreads), atol=0.04)


def test_lines_match_interp():
    truth, holes = autoregression(200, 0.9), rng().random(200) < 0.5
    holes[[0, -1]] = True
    layout = lay_out(evenly(200), ~holes, 1.0)
    lines = kriging.interpolate(layout, real_gaps(layout), truth[:, None])
    np.testing.assert_allclose(lines[:, 0], line(truth, holes))


def test_the_kernel_is_about_as_likely_as_a_general_optimiser_makes_it():
    values = (autoregression(600, 0.9) + 0.3 * rng(1).standard_normal(600)).reshape(30, 20)
    steps = np.arange(20)
    table = bases(np.abs(steps[:, None] - steps).ravel(), np.zeros(0)).reshape(-1, 20, 20)
    table = np.concatenate([np.eye(20)[None], table])

    def loss(weights):
        covariance = np.tensordot(weights, table, 1)
        fit = np.sum(values.T * np.linalg.solve(covariance, values.T))
        return (fit + 30 * np.linalg.slogdet(covariance)[1]) / 2

    best = optimize.minimize(loss, np.full(len(table), 0.1), bounds=[(1e-6, None)] * len(table))
    ticks = np.tile(steps * TICKS_PER_STEP, (30, 1))
    kernel = fit_kernel(ticks, values[:, :, None], np.ones((30, 20), bool), np.zeros(0))
    assert loss(kernel.weights) < best.fun + 1


def test_a_day_and_a_week_are_found_under_a_trend_and_a_stronger_harmonic():
    phase = 2 * np.pi * np.arange(3000)
    truth = np.sin(phase / 24) + 2 * np.sin(phase / 12) + np.sin(phase / 168) + phase / 500
    truth += autoregression(3000, 0.8)
    layout = lay_out(evenly(3000), ~runs(3000, 5, 61), 1.0)
    np.testing.assert_allclose(find_periods(layout, truth[:, None]), [24, 168], rtol=0.02)


def test_simulated_gaps_copy_the_real_lengths_sides_and_outages():
    holes = runs(1000, 7, 100) | (np.arange(1000) >= 997)
    layout = lay_out(evenly(1000), ~holes, 1.0)
    gaps, blank = simulate_gaps(layout, runs(1000, 7, 100), rng())
    assert set(gaps.lengths) == {3, 7}
    assert not holes[gaps.cells].any()
    np.testing.assert_array_equal(gaps.right == gaps.high, gaps.lengths == 3)
    np.testing.assert_array_equal(blank, np.repeat(gaps.lengths == 7, gaps.lengths))


def test_outages_in_a_cycle_beat_lines_and_held_out_errors_are_like_the_real_ones():
    truth = 2 * np.sin(np.arange(3000) * np.pi / 12) + autoregression(3000, 0.9) + 1000
    holes = runs(3000, 11, 47)
    # The opinions are nearly exact, but an outage has none, so held-out cells must not use them.
    opinions = np.where(holes, 1000, truth + 0.01 * rng(1).standard_normal(3000))
    centres, scales, held_out = fill(evenly(3000), track_of(truth, holes, opinions, ~holes))
    assert rmse(centres, truth[holes]) < 0.6 * rmse(line(truth, holes), truth[holes])
    errors = held_out.centres[:, 0] - truth[held_out.rows]
    assert rmse(errors, 0) == pytest.approx(rmse(centres, truth[holes]), rel=0.15)
    limit = np.quantile(np.abs(errors) / held_out.scales, 0.9)
    assert np.mean(np.abs(centres[:, 0] - truth[holes]) < limit * scales) == pytest.approx(
        0.9, 0.05
    )
    assert (scales[5::11] > 1.3 * scales[::11]).all()


@pytest.mark.parametrize("known", [0.3, 1.0])
def test_time_that_tells_nothing_leaves_the_opinions(known):
    opinions, noise = rng().standard_normal((2, 1000))
    truth, holes = opinions + 0.3 * noise, rng(1).random(1000) < 0.2
    centres = fill(evenly(1000), track_of(truth, holes, opinions, known))[0]
    assert rmse(centres, truth[holes]) < 1.02 * rmse(opinions[holes], truth[holes])


def test_rows_and_time_together_beat_either_and_rows_that_lost_their_cells_do_no_harm():
    opinions = 3 * autoregression(2000, 0.95)
    truth, holes = opinions + autoregression(2000, 0.99, seed=1), runs(2000, 3, 20)
    error_of_lines = rmse(line(truth, holes), truth[holes])
    centres = fill(evenly(2000), track_of(truth, holes, opinions, 1.0))[0]
    assert rmse(centres, truth[holes]) < 0.25 * error_of_lines
    lost = track_of(truth, holes, np.where(holes, 0, opinions), np.where(holes, 0.8, 1))
    centres, scales, _ = fill(evenly(2000), lost)
    assert rmse(centres, truth[holes]) < 1.05 * error_of_lines
    assert 0.6 < rmse((centres[:, 0] - truth[holes]) / scales, 0) < 1.6


def test_subjects_with_few_visits_borrow_only_from_themselves():
    generator = rng()
    groups = generator.permutation(np.repeat(np.arange(400), 5))
    levels = 10 * generator.standard_normal(400)[groups]
    truth, times = levels + generator.standard_normal(2000), 1e9 + 1e7 * generator.random(2000)
    holes = (generator.random(2000) < 0.1) | (groups == 0)
    times[np.flatnonzero(holes)[0]] = np.nan
    alone = ((groups == 0) | np.isnan(times))[holes]
    opinions = generator.standard_normal(2000)
    centres, scales, _ = fill(Timeline(times, groups), track_of(truth, holes, opinions, 1.0))
    assert rmse(centres[~alone], truth[holes][~alone]) < 1.3
    np.testing.assert_allclose(centres[alone, 0], opinions[holes][alone])
    assert scales[alone].min() > 2 * scales[~alone].max()


def test_a_category_follows_its_spells_and_its_shares_sum_to_one():
    levels, holes = np.repeat(rng().integers(3, size=40), 20), runs(800, 2, 13)
    centres = fill(evenly(800), track_of(np.eye(3)[levels], holes))[0]
    np.testing.assert_allclose(centres.sum(axis=1), 1)
    assert np.mean(centres.argmax(axis=1) == levels[holes]) > 0.9


def test_a_trend_and_a_constant_are_continued():
    holes, trend = runs(300, 5, 40), 3.0 * np.arange(300)
    assert rmse(fill(evenly(300), track_of(trend, holes))[0], trend[holes]) < 0.01
    centres, scales, _ = fill(evenly(300), track_of(np.full(300, 0.1), holes))
    np.testing.assert_allclose(centres, 0.1)
    assert (scales < 1e-6).all()


def test_a_lone_spike_spoils_no_other_hole_and_a_high_spell_is_kept():
    truth, holes = autoregression(2000, 0.95), runs(2000, 3, 20)
    spiked = truth.copy()
    spiked[500] = 1e4
    centres = fill(evenly(2000), track_of(spiked, holes))[0]
    assert rmse(centres, truth[holes]) < 1.15 * rmse(line(truth, holes), truth[holes])
    groups = np.arange(2000) // 5
    truth = rng().standard_normal(400)[groups] + 1000 * (groups == 2)
    centres = fill(Timeline(np.arange(2000.0), groups), track_of(truth, holes))[0]
    assert rmse(centres, truth[holes]) < 0.01


def test_rain_beats_lines_and_has_wider_scales_in_wet_spells():
    wetness, holes = np.maximum(autoregression(3000, 0.95) - 1, 0), runs(3000, 3, 15)
    truth = wetness * rng(1).exponential(size=3000)
    centres, scales, _ = fill(evenly(3000), track_of(truth, holes))
    assert rmse(centres, truth[holes]) < rmse(line(truth, holes), truth[holes])
    wet = wetness[holes] > 0
    assert np.median(scales[wet]) > 2 * np.median(scales[~wet])


def test_units_and_the_order_of_rows_change_nothing_and_the_model_is_plain():
    truth, holes, order = autoregression(300, 0.9), runs(300, 3, 25), rng().permutation(300)
    centres, scales, _ = fill(evenly(300), track_of(truth, holes))
    timeline = Timeline(1.7e9 + 3600.0 * order, np.full(300, -4))
    track = track_of(1e6 * truth[order], holes[order])
    model = fit_series(timeline, track, rng())[0]
    found = SeriesModel(*(np.array(part) for part in model)).forecast(timeline, track)
    back = np.argsort(order[holes[order]])
    np.testing.assert_allclose(found[0][back], 1e6 * centres, rtol=1e-5)
    np.testing.assert_allclose(found[1][back], 1e6 * scales, rtol=1e-3)


ROWS = st.tuples(
    st.sampled_from([np.nan, 0.0, 1e-9, 1.0, 2.0, 2.5, 1e12]),
    st.integers(0, 2),
    st.sampled_from([np.nan, np.nan, 0.0, 0.0, 1.0, -3.0, 1e9]),
    st.sampled_from([0.0, 0.5, 1.0]),
)


@settings(max_examples=60, deadline=None)
@given(st.lists(ROWS, min_size=1, max_size=30), st.lists(ROWS, max_size=10))
def test_any_table_gets_finite_forecasts_and_positive_scales(training, other):
    def unpack(rows):
        times, groups, values, known = np.reshape(rows, (-1, 4)).T
        return Timeline(times, groups.astype(int)), Track(values[:, None], known[:, None], known)

    timeline, track = unpack(training)
    model, held_out = fit_series(timeline, track, rng())
    assert track.observed[held_out.rows].all()
    assert (np.diff(held_out.rows) > 0).all()
    answers = [(len(held_out.rows), *held_out[1:])]
    for table in unpack(training), unpack(other):
        count, shocks = np.sum(~table[1].observed), model.shocks(*table, 2, rng())
        assert shocks.shape == (2, count)
        assert np.isfinite(shocks).all()
        answers.append((count, *model.forecast(*table)))
    for count, centres, scales in answers:
        assert (centres.shape, scales.shape) == ((count, 1), (count,))
        assert np.isfinite(centres).all()
        assert (np.isfinite(scales) & (scales > 0)).all()
