"""A validation loss as a function of τ, the temperature and a schedule's settings."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jisrc.core.arrays import Array, check_shape
from jisrc.core.compilation import compiled
from jisrc.core.descent import Parameters
from jisrc.core.sharding import current_mesh, over_rows, replicated
from jisrc.lasso.derivative import as_optimum
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.solve import choose_solver, on_device, pose, solve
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

    def __init__(self, folds: Any, loss: Loss, solver: Solver | None, tau: float) -> None:
        folds = [folds] if isinstance(folds, Validation) else folds
        if not folds or not all(isinstance(fold, Validation) for fold in folds):
            raise TypeError("validation must be a Validation or a list of them, as hold_out gives")
        self.loss, self.folds = loss, [Fold(fold, loss, solver, tau) for fold in folds]

    def least_tau(self) -> float:
        """Twice the τ below which a typical code is zero, and so has no gradient."""
        fold = self.folds[0]
        largest = np.abs(fold.observed.values @ fold.dictionary.atoms.T).max(axis=1)
        return 1 / np.median(largest[largest > 0]) if largest.any() else 0.0

    def at_best_temperature(self, tau: float) -> tuple[Parameters, float]:
        """τ with the best of a range of temperatures for the converged codes, and their loss."""
        start: Parameters = {"tau": np.array(tau, float), "temperature": np.ones(())}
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
        return _mean([fold.unrolled(learned, fixed, np.arange(fold.count)) for fold in self.folds])

    def minibatch(self, size: int, generator: np.random.Generator) -> Callable[..., Any]:
        """`unrolled` on `size` random samples of one fold, with its gradient through the steps."""
        fold = self.folds[generator.integers(len(self.folds))]
        chosen = generator.permutation(fold.count)[:size]
        return functools.partial(fold.unrolled, chosen=chosen, gradient=True)


def _mean(trees: list) -> Any:
    return jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *jax.device_get(trees))


class Fold:
    """One `Validation`, checked and on the device."""

    def __init__(self, fold: Validation, loss: Loss, solver: Solver | None, tau: float) -> None:
        self.dictionary, self.loss = prepare(fold.atoms), loss
        self.observed = self.dictionary.observe(fold.samples, fold.mask)
        values, mask = self.observed
        check_shape("samples", values, [(None, None)], "learning needs one sample in each row")
        self.count = len(values)
        if not values.any():
            raise ValueError("samples has no observed entry other than zero to learn from")
        hidden = self.dictionary.observe(fold.samples, ~mask)
        if loss is losses.completion and not hidden.mask.any():
            raise ValueError("the completion loss needs known entries that mask hides")

        solver, problems = choose_solver(solver), pose(self.dictionary, self.observed, tau, 0, 1)
        solver.check(problems)
        self.engine = solver.unrolled(*self.dictionary.atoms.shape)
        self.atoms, problems = on_device(self.dictionary, problems)
        self.blocks, labels = self._read_classes(fold)
        if labels is None and loss is losses.classification:
            raise ValueError("the classification loss needs labels for the atoms and the samples")
        minimum = None
        if loss is losses.optimum:
            best = solve(self.dictionary, *self.observed, tau, tol=1e-8)
            minimum = np.abs(best.codes).sum(axis=1) + tau * (best.noise**2).sum(axis=1)
        batch = Batch(problems.sample, hidden, labels, minimum)
        self.problems, self.batch = jax.device_put((problems, batch))

    def _read_classes(self, fold: Validation) -> tuple[tuple | None, np.ndarray | None]:
        """The layout of the atoms' classes, and each sample's place among those classes."""
        if fold.labels is None or fold.atom_labels is None:
            return None, None
        classes, labels = read_labels(fold.atom_labels, self.atoms), np.asarray(fold.labels)
        check_shape("labels", labels, [(self.count,)], "each sample needs one")
        if not np.isin(labels, classes.names).all():
            raise ValueError("labels has a class that no atom has")
        return classes.strata.blocks(), np.searchsorted(classes.names, labels)

    def entropies(self, tau: float, temperatures: Array) -> Array:
        codes = solve(self.dictionary, *self.observed, tau).codes
        return _entropies(codes, self.batch, Model(self.atoms, self.blocks, tau, 1.0), temperatures)

    def converged(self, learned: Parameters, fixed: Parameters, gradient: bool) -> Any:
        codes = solve(self.dictionary, *self.observed, float((fixed | learned)["tau"])).codes
        function = _compile(_optimal_codes, self.loss, gradient, current_mesh())
        return function(learned, fixed, self.atoms, self.blocks, self.batch, codes)

    def unrolled(
        self, learned: Parameters, fixed: Parameters, chosen: np.ndarray, gradient: bool = False
    ) -> Any:
        derived = self.dictionary.derived(self.engine.derive, self.atoms.dtype)
        function = _compile(_unrolled_codes, self.loss, gradient, current_mesh())
        inputs = self.problems, chosen, self.engine, derived
        return function(learned, fixed, self.atoms, self.blocks, self.batch, inputs)


@functools.lru_cache(maxsize=16)
def _compile(code: Callable, loss: Loss, gradient: bool, mesh: Mesh | None) -> Callable:
    """The `loss` of what one of the two functions below gives, and its gradient if asked."""

    def value(learned: Parameters, fixed: Parameters, atoms: Array, blocks: Any, *rest: Any) -> Any:
        settings = fixed | learned
        model = Model(atoms, blocks, settings.pop("tau"), settings.pop("temperature"))
        codes, batch = code(mesh, model, settings, *rest)
        return loss(codes, batch, model)

    program = compiled(jax.value_and_grad(value) if gradient else value)
    return lambda *arguments: jax.device_get(program(*replicated(mesh, arguments)))


def _optimal_codes(
    mesh: Mesh | None, model: Model, schedule: Parameters, batch: Batch, codes: Array
) -> tuple[Array, Batch]:
    """The converged `codes` again, with the derivative in τ that the optimum has."""

    def optimum(atoms: Array, rows: tuple) -> Array:
        return as_optimum(rows[0], atoms, rows[1], rows[2], None)

    dtype = model.atoms.dtype
    rows = codes.astype(dtype), batch.observed, jnp.full(len(codes), 0.5 / model.tau, dtype)
    return over_rows(mesh, optimum, (model.atoms,), rows), batch


def _unrolled_codes(
    mesh: Mesh | None, model: Model, schedule: Parameters, batch: Batch, inputs: tuple
) -> tuple[Array, Batch]:
    """The codes of the chosen samples after the steps of the `schedule`, and those samples."""
    problems, chosen, engine, derived = inputs
    problems, batch = jax.tree.map(lambda leaf: leaf[chosen], (problems, batch))
    problems = problems._replace(penalty=jnp.full_like(problems.penalty, 0.5 / model.tau))
    found = over_rows(mesh, unrolled, (engine, model.atoms, derived, schedule), problems)
    return found.codes, batch


@compiled
def _entropies(codes: Array, batch: Batch, model: Model, temperatures: Array) -> Array:
    """The classification loss at each temperature. `vmap` computes the residuals only once."""

    def loss(temperature: Array) -> Array:
        return losses.classification(codes, batch, model._replace(temperature=temperature))

    return jax.vmap(loss)(temperatures)
