"""The column kernel's parts, against dense formulas, autodiff and scikit-learn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LogisticRegression

from jisrc.kernels.columns import evidence
from jisrc.kernels.columns.evidence import Examples
from jisrc.kernels.columns.features import Features, Hierarchy
from jisrc.kernels.columns.holes import fit_conditional
from jisrc.kernels.columns.kernel import ColumnKernel
from jisrc.kernels.columns.ridge import Basis

GENERATOR = np.random.default_rng(0)
ROWS = GENERATOR.normal(size=(60, 4)).astype(np.float32)
FEATURES, TARGETS = Features(ROWS, 0 * ROWS), np.sin(ROWS[:, :1]) * ROWS[:, 1:2]
KERNEL = ColumnKernel(*GENERATOR.uniform(0.05, 0.3, (2, 4)).astype(np.float32), 0.8, 0.2)
WEIGHTS = GENERATOR.uniform(0.5, 2, 60).astype(np.float32)


def gram(kernel, rows):
    """From scikit-learn's Matérn kernel, whose distance is √3 over its length."""
    local = Matern(np.sqrt(3 / (4 * np.asarray(kernel.near, float))), nu=1.5)(rows)
    return kernel.height * local + (rows * kernel.additive) @ rows.T + 1


def test_with_all_rows_as_landmarks_it_is_weighted_kernel_ridge_regression():
    examples, full = Examples(FEATURES, TARGETS, WEIGHTS).take(slice(40)), gram(KERNEL, ROWS)
    basis, left_out = Basis(KERNEL, examples.features, np.arange(40)), np.arange(40) >= 30
    systems = basis.systems(examples, [left_out])
    for system, count in zip(systems, (40, 30), strict=True):
        noise = np.diag(KERNEL.noise / WEIGHTS[:count])
        codes = np.linalg.solve(full[:count, :count] + noise, full[:count, 40:]).T
        found = basis.expansion(system.solve()).on_device()(FEATURES.take(slice(40, None)))
        np.testing.assert_allclose(found[:, :1], codes @ TARGETS[:count], atol=5e-3)
        if count == 40:
            own = basis.codes(examples, FEATURES.take(slice(40, None)), system.factor())
            np.testing.assert_allclose(own, codes, atol=5e-3)


def test_the_logistic_fit_is_scikit_learns_on_the_same_features():
    labels = (np.argsort(np.argsort(TARGETS[:, 0])) >= 30)[:, None].astype(float)
    examples, basis = Examples(FEATURES, TARGETS, WEIGHTS), Basis(KERNEL, FEATURES, np.arange(60))
    [found] = basis.logistic(examples, labels, [], basis.systems(examples, [])[0], 2.0)
    features = basis.features(FEATURES)[0]
    # Four times the weights is a prior variance of 4, in every version of scikit-learn.
    peer = LogisticRegression(fit_intercept=False, tol=1e-8)
    peer.fit(features, labels[:, 0], 4 * WEIGHTS)
    np.testing.assert_allclose(features @ found[:, 0], peer.decision_function(features), atol=0.05)


def test_the_gradient_is_that_of_the_marginal_likelihood(x64):
    layout = evidence.Layout(Hierarchy(*np.tile(np.arange(4), (3, 1))), np.ones(4, bool), 4.0, 1.0)
    logs, widths = 0.3 * GENERATOR.normal(size=(10, 4)), np.full((10, 1), 1e6)
    rows, targets = ROWS.astype(float), TARGETS.astype(float)

    def likelihood(logs):
        kernel = evidence.kernel_of(logs, layout)
        matrix = gram(kernel, rows) + np.diag(kernel.noise / WEIGHTS)
        return (
            np.linalg.slogdet(matrix)[1] + np.vdot(targets, np.linalg.solve(matrix, targets))
        ) / 2

    job = (
        widths,
        1.0,
        jax.tree.map(jnp.asarray, Examples(Features(rows, 0 * rows), targets, WEIGHTS)),
    )
    found = jax.jit(jax.grad(lambda logs: evidence._objective(layout, logs, job)[0]))(logs)
    direction = GENERATOR.normal(size=logs.shape)
    expected = (likelihood(logs + 1e-5 * direction) - likelihood(logs - 1e-5 * direction)) / 2e-5
    assert np.vdot(found, direction) == pytest.approx(expected, rel=1e-2)


@given(st.integers(0, 999))
def test_a_hole_gets_the_conditional_mean_of_its_gaussian(seed):
    generator, columns = np.random.default_rng(seed), np.array([0, 0, 1, 2, 2, 2, 3, 4])
    rows = (generator.normal(size=(200, 8)) @ generator.normal(size=(8, 8)) / 3).astype(np.float32)
    holes = (generator.random((200, 5)) < 0.3)[:, columns]
    gaussian = fit_conditional(rows * ~holes, holes, columns, generator)
    covariance = np.linalg.inv(gaussian.root @ gaussian.precision.astype(float) @ gaussian.root.T)
    for row, hole, found in zip(
        rows[:9], holes, gaussian.expect(rows * ~holes, holes), strict=False
    ):
        seen = np.linalg.solve(covariance[np.ix_(~hole, ~hole)], row[~hole])
        np.testing.assert_allclose(found, covariance[:, ~hole] @ seen, atol=2e-3)
