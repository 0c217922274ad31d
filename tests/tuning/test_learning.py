import numpy as np
import optax
import pytest

import jisrc
from jisrc import tuning
from tests.reference import TALL, excess, make_problem

ATOMS, SAMPLES, MASK = make_problem(TALL, count=64, fraction=0.4)
SEEN, UNSEEN = (ATOMS, SAMPLES[:32], MASK[:32]), (ATOMS, SAMPLES[32:], MASK[32:])


def noisy_classes(noise=0.9):
    generator, labels = np.random.default_rng(0), np.arange(50) % 5
    rows = generator.normal(size=(5, 20))[labels] + noise * generator.normal(size=(50, 20))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), labels


@pytest.mark.parametrize(
    ("solver", "steps", "rhos"),
    [(jisrc.PaperADMM(), 20, np.geomspace(1, 300, 7)), (None, 2, np.geomspace(0.03, 3, 7))],
    ids=["paper", "ADMM"],
)
@pytest.mark.slow
def test_a_learned_schedule_beats_constant_ones_on_unseen_samples(solver, steps, rhos):
    def typical_excess(schedule):
        codes = tuning.unroll(*UNSEEN, 50.0, schedule=schedule, solver=solver).codes
        return np.median(excess(*UNSEEN, 50.0, codes))

    schedule = tuning.learn_schedule(*SEEN, tau=50.0, steps=steps, solver=solver, iterations=40)
    constants = [tuning.Schedule.constant(rho, steps) for rho in rhos]
    assert typical_excess(schedule) < min(map(typical_excess, constants))
    history = schedule.history
    assert history.iteration.tolist() == [0, 10, 20, 30, 40]
    np.testing.assert_array_equal(history.parameters["rho"][history.loss.argmin()], schedule.rho)


@pytest.mark.parametrize("start", [1e-3, 1e4])
def test_tau_reaches_the_least_completion_error_from_either_side(start):
    (validation,) = tuning.hold_out(noisy_classes()[0], p=0.6, folds=1, count=40)
    atoms, samples, mask = validation[:3]

    def error(tau):
        completed = jisrc.solve(atoms, samples, mask, tau).completed
        return ((completed - samples) ** 2).sum() / (samples[~mask] ** 2).sum()

    learned = tuning.learn(validation, "completion", tau=start)
    assert learned.loss == pytest.approx(error(learned.tau), rel=1e-4)
    assert learned.loss <= 1.01 * min(map(error, np.geomspace(1, 1e4, 20))) < error(start)


def test_the_classification_loss_is_the_cross_entropy_at_the_learned_temperature():
    rows, labels = noisy_classes()
    learned = tuning.learn_tau(rows, np.array(list("abcde"))[labels], 0.6, iterations=6)
    entropies = []
    for atoms, samples, mask, atom_labels, truth in tuning.hold_out(rows, labels, 0.6):
        residuals = jisrc.classify(atoms, atom_labels, samples, mask, learned.tau).residuals
        relative = residuals / np.linalg.norm(samples * mask, axis=1, keepdims=True)
        odds = np.exp(-relative / learned.temperature)
        entropies.append(-np.log(odds[range(40), truth] / odds.sum(1)))
    assert learned.loss == pytest.approx(np.mean(entropies), 1e-4)
    assert learned.loss < learned.history.loss[0]


def test_tau_and_rho_together_with_the_users_loss_and_optimizer():
    def half_a_unit(codes, batch, model):
        return ((abs(codes).sum(axis=1) - 0.5) ** 2).mean()

    learned = tuning.learn(
        tuning.Validation(*SEEN),
        half_a_unit,
        tau=20.0,
        schedule=tuning.Schedule.constant(1.0, 2),
        parameters=["tau", "rho"],
        optimizer=optax.rmsprop(0.1),
        iterations=30,
    )
    assert set(learned.history.parameters) == {"tau", "rho"}
    assert learned.loss < learned.history.loss[0] / 3
    converged = jisrc.solve(*SEEN, learned.tau).codes
    assert learned.converged_loss == pytest.approx(half_a_unit(converged, None, None), 1e-4)


def test_held_out_rows_are_not_atoms_and_every_class_keeps_one():
    rows, labels = noisy_classes()
    labels[:3] = 7, 8, 8
    folds = tuning.hold_out(rows, labels, [0.2, 0.8], count=400)
    for fold in folds:
        assert (fold.samples @ fold.atoms.T).max() < 0.999
        assert set(fold.atom_labels) == set(fold.labels) | {7} == set(labels)
        assert fold.mask.mean() == pytest.approx(0.5, abs=0.05)
    assert len(np.unique(np.vstack([fold.samples for fold in folds]), axis=0)) == 49


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "loss must be"),
        ({"loss": "classification"}, "needs labels"),
        ({"loss": "optimum"}, "fixed τ"),
        ({"loss": "completion", "parameters": ["rho"]}, "parameters must be some of tau"),
        ({"loss": "completion", "tau": -1}, "tau must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tuning.learn(tuning.Validation(*SEEN), **options)


SEARCHING = {
    "lbfgs": optax.lbfgs(),
    "backtracking": optax.chain(optax.sgd(10.0), optax.scale_by_backtracking_linesearch(8)),
    "sam": optax.contrib.sam(optax.adam(0.5), optax.sgd(0.01), opaque_mode=True),
}


@pytest.mark.parametrize("name", SEARCHING)
def test_optimizers_that_call_the_loss_reach_the_least_completion_error(name):
    (validation,) = tuning.hold_out(noisy_classes()[0], p=0.6, folds=1, count=40)
    atoms, samples, mask = validation[:3]

    def error(tau):
        completed = jisrc.solve(atoms, samples, mask, tau).completed
        return ((completed - samples) ** 2).sum() / (samples[~mask] ** 2).sum()

    learned = tuning.learn(
        validation, "completion", tau=1.0, optimizer=SEARCHING[name], iterations=6
    )
    assert (
        learned.loss <= 1.01 * min(map(error, np.geomspace(1, 1e4, 20))) < learned.history.loss[0]
    )


def test_a_line_search_lowers_the_loss_of_a_schedule():
    schedule = tuning.learn_schedule(*SEEN, 50.0, 2, optimizer=optax.lbfgs(), iterations=3)
    assert schedule.history.loss[-1] < schedule.history.loss[0]


def test_an_optimizer_that_needs_second_derivatives_is_told_so():
    with pytest.raises(ValueError, match="second derivative"):
        tuning.learn_schedule(*SEEN, 50.0, 2, optimizer=optax.contrib.sophia(0.1))
