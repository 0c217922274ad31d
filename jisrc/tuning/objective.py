"""A validation loss as a function of τ, the temperature and a schedule's settings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_shape
from jisrc.core.compilation import compiled
from jisrc.core.descent import Parameters
from jisrc.core.sharding import current_mesh, over_rows, replicated
from jisrc.lasso.derivative import as_optimum
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.solve import choose_solver, observe_for, on_device, pose, solve
from jisrc.lasso.solver import Solver
from jisrc.prediction.labels import read_labels
from jisrc.tuning import losses
from jisrc.tuning.holdout import Validation
from jisrc.tuning.losses import Batch, Loss, Model
from jisrc.tuning.unrolling import unrolled


class Objective:
    """The mean loss over validation folds.

    Parameters are "tau", "temperature" and, if the steps are unrolled, a schedule's settings.
    """

    def __init__(
        self,
        validation: Validation | Sequence[Validation],
        loss: Loss,
        solver: Solver | None,
        tau: float,
    ) -> None:
        parts = [validation] if isinstance(validation, Validation) else validation
        if not parts or not all(isinstance(part, Validation) for part in parts):
            raise TypeError("validation must be a Validation or a list of them, as hold_out gives")
        self.loss, self.folds = loss, [Fold(part, loss, solver, tau) for part in parts]

    def least_tau(self) -> float:
        """Twice the τ below which a typical code is zero, and so has no gradient."""
        fold = self.folds[0]
        largest = np.abs(fold.observed.values @ fold.dictionary.atoms.T).max(axis=1)
        return 1 / np.median(largest[largest > 0]) if largest.any() else 0.0

    def at_best_temperature(self, tau: float) -> tuple[Parameters, float]:
        """τ with the best of a range of temperatures for the converged codes, and their loss."""
        start = {"tau": np.float64(tau), "temperature": np.float64(1)}
        if self.loss is not losses.classification:
            return start, float(self.converged({}, start))
        temperatures = np.geomspace(1e-3, 3, 50)
        entropies = _mean([fold.entropies(tau, temperatures) for fold in self.folds])
        return start | {"temperature": temperatures[entropies.argmin()]}, entropies.min()

    def converged(self, learned: Parameters, fixed: Parameters, gradient: bool = False) -> Any:
        """The loss of the optimal codes, and its gradient by implicit differentiation if asked."""
        return _mean([fold.converged(learned, fixed, gradient) for fold in self.folds])

    def unrolled(self, learned: Parameters, fixed: Parameters) -> Array:
        """The loss after a schedule's steps."""
        return _mean(
            [fold.unrolled(learned, fixed, np.arange(fold.count), False) for fold in self.folds]
        )

    def minibatch(self, size: int, generator: np.random.Generator) -> Callable[..., Any]:
        """`unrolled` on `size` random samples of one fold, with its gradient through the steps."""
        fold = self.folds[generator.integers(len(self.folds))]
        chosen = generator.permutation(fold.count)[:size]
        return functools.partial(fold.unrolled, chosen=chosen, gradient=True)


def _mean(trees: list) -> Any:
    return jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *jax.device_get(trees))


class Fold:
    """One `Validation`, checked and on the device."""

    def __init__(
        self, validation: Validation, loss: Loss, solver: Solver | None, tau: float
    ) -> None:
        self.dictionary, self.loss = prepare(validation.atoms), loss
        self.observed = observe_for(self.dictionary, validation.samples, validation.mask)
        values, mask = self.observed
        check_shape("samples", values, [(None, None)], "learning needs one sample in each row")
        self.count = len(values)
        if not values.any():
            raise ValueError("samples has no observed entry other than zero to learn from")
        hidden = observe_for(self.dictionary, validation.samples, ~mask)
        if loss is losses.completion and not hidden.mask.any():
            raise ValueError("the completion loss needs known entries that mask hides")

        solver, problems = choose_solver(solver), pose(self.dictionary, self.observed, tau, 0, 1)
        solver.check(problems)
        self.engine = solver.unrolled(*self.dictionary.atoms.shape)
        self.atoms, problems = on_device(self.dictionary, problems)
        self.blocks, labels = self._read_classes(validation)
        minimum = None
        if loss is losses.optimum:
            best = solve(self.dictionary, *self.observed, tau, tol=1e-8)
            minimum = np.abs(best.codes).sum(axis=1) + tau * (best.noise**2).sum(axis=1)
        self.rows = jax.device_put((problems, Batch(problems.sample, hidden, labels, minimum)))

    def _read_classes(self, validation: Validation) -> tuple[tuple | None, np.ndarray | None]:
        if validation.labels is None or validation.atom_labels is None:
            if self.loss is losses.classification:
                raise ValueError(
                    "the classification loss needs labels for the atoms and the samples"
                )
            return None, None
        classes = read_labels(validation.atom_labels, self.atoms)
        labels = np.asarray(validation.labels)
        check_shape("labels", labels, [self.observed.mask.shape[:1]], "each sample needs one")
        if not np.isin(labels, classes.names).all():
            raise ValueError("labels has a class that no atom has")
        return classes.strata.blocks(), np.searchsorted(classes.names, labels)

    def optimal_codes(self, tau: float) -> Array:
        return solve(self.dictionary, *self.observed, tau).codes

    def entropies(self, tau: float, temperatures: Array) -> Array:
        model = Model(self.atoms, self.blocks, tau, 1.0)
        return _entropies(self.optimal_codes(tau), self.rows[1], model, temperatures)

    def converged(self, learned: Parameters, fixed: Parameters, gradient: bool) -> Any:
        codes = self.optimal_codes(float((fixed | learned)["tau"]))
        function = _compile(_converged_loss, self.loss, gradient, current_mesh())
        return function(learned, fixed, self.atoms, self.blocks, self.rows[1], codes)

    def unrolled(
        self, learned: Parameters, fixed: Parameters, chosen: np.ndarray, gradient: bool
    ) -> Any:
        derived = self.dictionary.derived(self.engine.derive, self.atoms.dtype)
        function = _compile(_unrolled_loss, self.loss, gradient, current_mesh())
        return function(
            learned, fixed, self.atoms, self.blocks, self.rows, chosen, self.engine, derived
        )


@functools.lru_cache(maxsize=16)
def _compile(function: Any, loss: Loss, gradient: bool, mesh: Any) -> Any:
    bound = functools.partial(function, loss, mesh)
    program = compiled(jax.value_and_grad(bound) if gradient else bound)
    return lambda *arguments: jax.device_get(program(*replicated(mesh, arguments)))


def _converged_loss(
    loss: Loss,
    mesh: Any,
    learned: Parameters,
    fixed: Parameters,
    atoms: Array,
    blocks: Any,
    batch: Batch,
    codes: Array,
) -> Array:
    settings = fixed | learned
    model = Model(atoms, blocks, settings["tau"], settings["temperature"])
    penalty = jnp.full(len(codes), 0.5 / model.tau, atoms.dtype)

    def optimum(atoms: Array, rows: tuple) -> Array:
        return as_optimum(rows[0], atoms, rows[1], rows[2], None)

    rows = codes.astype(atoms.dtype), batch.observed, penalty
    return loss(over_rows(mesh, optimum, (atoms,), rows), batch, model)


def _unrolled_loss(
    loss: Loss,
    mesh: Any,
    learned: Parameters,
    fixed: Parameters,
    atoms: Array,
    blocks: Any,
    rows: Any,
    chosen: Array,
    engine: Any,
    derived: Any,
) -> Array:
    settings = fixed | learned
    model = Model(atoms, blocks, settings.pop("tau"), settings.pop("temperature"))
    problems, batch = jax.tree.map(lambda leaf: leaf[chosen], rows)
    problems = problems._replace(penalty=jnp.full_like(problems.penalty, 0.5 / model.tau))
    found = over_rows(mesh, unrolled, (engine, atoms, derived, settings), problems)
    return loss(found.codes, batch, model)


@compiled
def _entropies(codes: Array, batch: Batch, model: Model, temperatures: Array) -> Array:
    residuals = losses.class_residuals(codes, batch, model)
    return jax.vmap(losses.cross_entropy, (None, None, 0))(residuals, batch.labels, temperatures)
