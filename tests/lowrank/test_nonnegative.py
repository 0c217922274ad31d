from functools import partial

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF

from jisrc.core.compilation import as_floats
from jisrc.lowrank import nmf
from jisrc.lowrank.nonnegative.problem import build_model
from tests.lowrank.planted import SMALL, plant, relative

PENALTIES = {"alpha_W": 0.01, "alpha_H": 0.02, "l1_ratio": 0.5}
SHRUNK = [
    *({"solver": solver} for solver in ("hals", "anls")),
    {"beta_loss": 1},
    {"variant": "orthogonal"},
    {"variant": "symmetric", "weighted": True},
]
MASKED = [
    *({"solver": solver} | PENALTIES for solver in ("hals", "anls", "mu")),
    *({"beta_loss": beta} for beta in ("kullback-leibler", "itakura-saito", 0.5, 3)),
    {"beta_loss": 1} | PENALTIES,
    *({"shrinkage": 0.1} | more for more in SHRUNK),
    {"weights": np.linspace(0, 3, SMALL[1])},
    *({"variant": name} for name in ("semi", "robust", "graph", "orthogonal", "symmetric")),
    {"variant": "orthogonal", "beta_loss": 1},
    {"variant": "symmetric", "weighted": True},
    {"variant": "constrained", "labels": np.arange(SMALL[0]) % 4 - 1},
]
UNMASKED = [{"variant": name} for name in ("projective", "concept", "convex")]


@pytest.mark.parametrize("settings", MASKED + UNMASKED, ids=lambda case: str(case)[:50])
def test_a_step_never_raises_the_objective(settings, x64):
    (matrix, mask), variant = plant(rank=5, positive=True), settings.get("variant")
    matrix = matrix - 3 * (variant in ("semi", "convex"))
    if variant == "symmetric":
        matrix, mask = matrix.T @ matrix, mask[: SMALL[1]]
    mask = None if variant in ("projective", "concept", "convex") else mask
    model, start = as_floats(
        build_model(matrix, mask, rank=3, init="random", **settings)[:2], float
    )

    def step(now, _):
        return model.advance(now)[0], model.objective(now)

    objectives = np.asarray(jax.lax.scan(step, start, length=200)[1])
    assert (np.diff(objectives) <= 1e-12 * objectives[0]).all()
    assert objectives[-1] < 0.8 * objectives[0]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({}, {}), ({"solver": "anls"}, {}), (PENALTIES, PENALTIES), ({"beta_loss": 1},) * 2],
    ids=["hals", "anls", "sparse", "kullback-leibler"],
)
def test_complete_data_reaches_scikit_learns_objective(ours, theirs):
    rows, beta = load_digits().data[:300], ours.get("beta_loss", 2)
    peer = NMF(6, solver="cd" if beta == 2 else "mu", max_iter=5000, random_state=0, **theirs)

    def objective(codes, atoms):
        fit, penalty = codes @ atoms, 0
        if ours is PENALTIES:
            sizes = [np.sum(factor / 2 + factor**2 / 4) for factor in (codes, atoms)]
            penalty = 0.01 * 64 * sizes[0] + 0.02 * 300 * sizes[1]
        logs = np.log(np.maximum(rows, 1e-9) / np.maximum(fit, 1e-9))
        return penalty + np.sum((rows - fit) ** 2 / 2 if beta == 2 else rows * logs - rows + fit)

    known = objective(peer.fit_transform(rows), peer.components_)
    assert objective(*nmf(rows, rank=6, **ours)[:2]) ** 0.5 < 1.01 * known**0.5


@pytest.mark.parametrize("solver", ["hals", "anls", "mu"])
def test_four_holes_in_a_matrix_of_rank_one(solver):
    matrix = np.outer(np.arange(1.0, 7), np.arange(2.0, 7))
    holed = matrix.copy()
    holed[[0, 2, 3, 5], [1, 4, 0, 4]] = np.nan
    found = nmf(holed, rank=1, solver=solver)
    np.testing.assert_allclose(found.codes @ found.atoms, matrix, atol=1e-3)


def test_robust_nmf_ignores_an_outlying_row_that_the_plain_one_follows():
    matrix = plant((60, SMALL[1]), positive=True)[0]
    matrix[0] = 30 * np.eye(SMALL[1])[0]
    robust, plain = (nmf(matrix, rank=2, variant=name) for name in ("robust", "plain"))
    errors = [relative((each.codes @ each.atoms)[1:], matrix[1:]) for each in (robust, plain)]
    assert errors[0] < errors[1] / 5


def test_the_clustering_variants_find_planted_clusters():
    labels = np.arange(SMALL[0]) % 2
    matrix = np.kron(np.eye(2), np.ones(5))[labels] + 0.3 * np.random.default_rng(0).random(SMALL)
    for variant in "orthogonal", "graph", "concept", "convex", "symmetric":
        codes = nmf(
            matrix @ matrix.T if variant == "symmetric" else matrix, rank=2, variant=variant
        )[0]
        found = (codes / codes.max(axis=0)).argmax(axis=1)
        assert (found == labels).all() or (found != labels).all(), variant
    tied = nmf(matrix, rank=2, variant="constrained", labels=np.r_[labels[:6], [-1] * 8]).codes
    assert len(np.unique(tied, axis=0)) == 2 + 8


@pytest.mark.parametrize("variant", ["symmetric", "projective", "concept", "convex"])
def test_a_variant_without_penalties_can_be_traced_and_refuses_one_that_is_given(variant):
    matrix = plant(positive=True)[0]
    fit = partial(nmf, rank=2, variant=variant, init="random")
    assert jax.eval_shape(fit, matrix @ matrix.T).codes.shape == (SMALL[0], 2)
    with pytest.raises(ValueError, match="takes no alpha_W"):
        jax.eval_shape(partial(fit, alpha_W=0.1), matrix @ matrix.T)


@pytest.mark.parametrize(("variant", "fault"), [("symmetric", 1.0), ("projective", np.nan)])
def test_traced_data_that_a_variant_would_refuse_does_not_converge(variant, fault):
    matrix = plant(positive=True)[0]
    matrices = np.stack([matrix @ matrix.T] * 2)
    matrices[1, 0, 1] += fault
    fit = partial(nmf, rank=2, variant=variant, init="random", tol=1e-3, max_steps=500)
    assert jax.jit(jax.vmap(fit))(matrices).converged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (-1, {}, "variant='semi'"),
        (np.nan, {"variant": "concept"}, "builds its fit from the rows themselves"),
        (0, {"beta_loss": "itakura-saito"}, "a zero has an infinite loss"),
        (1, {"variant": "symmetric"}, "square"),
        (1, {"variant": "semi", "solver": "mu"}, "no setting solver"),
        (1, {"beta_loss": 1, "solver": "hals"}, "Frobenius"),
    ],
)
def test_what_a_variant_cannot_do_is_refused(change, settings, message):
    matrix = plant(positive=True)[0]
    matrix[0, 0] = change
    with pytest.raises(ValueError, match=message):
        nmf(matrix, rank=2, **settings)


def hidden_error(fit, rows, mask):
    """The error on the hidden entries, over that of the column means."""
    means = np.sum(rows * mask, axis=0) / mask.sum(axis=0)
    return np.linalg.norm((fit - rows)[~mask]) / np.linalg.norm((means - rows)[~mask])


@pytest.mark.parametrize("settings", [{}, {"beta_loss": 1}], ids=str)
def test_the_holes_of_digits_are_filled_better_than_by_the_means_and_within_range(settings):
    rows = load_digits().data[:150] / 16
    mask = np.random.default_rng(0).random(rows.shape) < 0.4
    chosen, none = (nmf(rows, mask, rank=10, **settings | more) for more in ({}, {"alpha_W": 0}))
    assert chosen.converged
    assert hidden_error(chosen.codes @ chosen.atoms, rows, mask) < 1
    assert (chosen.codes @ chosen.atoms).max() < 2
    assert hidden_error(none.codes @ none.atoms, rows, mask) > 1


def test_strong_shrinkage_leaves_the_column_means():
    matrix, mask = plant(positive=True)
    found = nmf(matrix, mask, rank=2, shrinkage=1e3, tol=1e-9)
    means = np.sum(matrix * mask, axis=0) / mask.sum(axis=0)
    np.testing.assert_allclose(found.codes @ found.atoms, np.tile(means, (SMALL[0], 1)), rtol=0.02)


@pytest.mark.parametrize("settings", [{}, {"beta_loss": 1}], ids=str)
def test_a_planted_matrix_is_recovered_although_a_penalty_is_chosen(settings):
    matrix, mask = plant(positive=True)
    found = nmf(matrix, mask, rank=2, **settings)
    np.testing.assert_allclose(found.codes @ found.atoms, matrix, atol=1e-3)


def test_complete_data_gets_no_penalty():
    matrix = plant(rank=5, positive=True)[0]
    np.testing.assert_array_equal(nmf(matrix, rank=2).atoms, nmf(matrix, rank=2, alpha_W=0).atoms)


@pytest.mark.parametrize("name", ["matrix", "weights", "alpha_W", "shrinkage", "strength"])
def test_a_derivative_is_refused(name):
    matrix = plant(positive=True)[0]
    given = {"matrix": matrix, "weights": matrix, "alpha_W": 0.1, "shrinkage": 0.1, "strength": 1.0}

    def total(value):
        return nmf(**given | {name: value}, rank=2, variant="orthogonal").codes.sum()

    for derivative in jax.grad(total), lambda value: jax.jvp(total, (value,), (value,)):
        with pytest.raises(NotImplementedError, match="nmf has no derivative"):
            derivative(given[name])
