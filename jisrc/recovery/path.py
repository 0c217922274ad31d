"""The Lasso's minimisers for all penalties at once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
from jax import lax

from jisrc.core.arrays import Array, Scalar, check_count, check_number, is_traced
from jisrc.core.compilation import pytree, static
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.lasso.views import Atoms
from jisrc.recovery.homotopy import Homotopy, Knot
from jisrc.recovery.method import Task, dispatch, on_tasks
from jisrc.recovery.parameters import documented
from jisrc.recovery.penalties import read_penalised


class Path(NamedTuple):
    """The knots of each sample's Lasso path. Between two knots the minimiser is linear in alpha.

    A sample whose path is shorter than the others repeats its last knot. Under `jit` there are
    always `max_steps` knots.

    Attributes
    ----------
    alphas : array of shape (n_samples, n_knots)
        The weight of the penalty at each knot, from the largest to the smallest.
    codes : array of shape (n_samples, n_knots, n_atoms)
        The minimiser at each knot. The first is zero.
    converged : boolean array of shape (n_samples,)
        Whether the path reached its end within `max_steps`.
    """

    alphas: Array
    codes: Array
    converged: Array


@pytree
class Recorded(Homotopy):
    """Keeps each point of the path, in arrays with room for that many `knots`."""

    knots: int = static(0)

    is_lasso, no_derivative = False, "lasso_path has no derivative."

    def attempts(self, n_atoms: int, n_features: int) -> list[Self]:
        return super().attempts(n_atoms, n_features)[-1:]

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return self.knots * n_atoms

    def report(self, atoms: Atoms, samples: Observed) -> tuple[tuple[Path, Array], None]:
        """The paths with the number of knots on each. The one working set cannot be enlarged."""
        tasks = jax.vmap(self.pose, (None, 0))(atoms, samples)
        start, step = on_tasks(self.start, atoms), on_tasks(self.step, atoms)

        def step_if_running(task: Task, knot: Knot) -> Knot:
            return select(knot.running, step(task, knot), knot)

        if self.lanes(atoms.n_atoms) == 1:
            return lax.map(functools.partial(self.walk, start, step), tasks), None
        return self.walk(jax.vmap(start), jax.vmap(step_if_running), tasks), None

    def walk(self, start: Callable, step: Callable, task: Task) -> tuple[Path, Array]:
        """Follow one sample's path, or those of a batch if `start` and `step` take one."""

        def record(knot: Knot, _: None) -> tuple[Knot, tuple]:
            new = lax.cond(knot.running.any(), step, lambda _, same: same, task, knot)
            return new, (new.alpha, task.scale * new.codes, knot.running)

        end, (alphas, codes, running) = lax.scan(record, start(task), length=self.knots)
        converged = ~end.running & ~end.overflow
        return Path(alphas.T, codes.swapaxes(0, -2), converged), running.sum(axis=0)


@documented
def lasso_path(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar = 0.0,
    weights: Any = None,
    positive: bool = False,
    max_steps: int | None = None,
) -> Path:
    """Find each sample's minimisers of the `lasso` for all penalties down to `alpha`.

    Parameters
    ----------
    $atoms
    $samples
    alpha : float, default=0.0
        The weight of the penalty at which the path ends.
    $weights
    $positive
    max_steps : int, default=None
        The most knots on a path, which also sets the memory that is needed. The default is
        3 min(n_atoms, n_features) + 1.

    Returns
    -------
    Path
        `alphas` has shape (n_samples, n_knots), and `codes` has a code for each of those.

    References
    ----------
    Osborne, Presnell and Turlach (2000); Efron, Hastie, Johnstone and Tibshirani (2004).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import lasso_path
    >>> path = lasso_path(atoms, sample)
    >>> np.count_nonzero(path.codes.round(6), axis=1)  # one atom joins at each knot
    array([0, 1, 2, 3, 4])
    >>> codes = path.codes[-1]
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, None, weights, positive)
    max_steps = 3 * min(inputs.dictionary.atoms.shape) + 1 if max_steps is None else max_steps
    check_count("max_steps", max_steps)
    check_number("alpha", alpha, or_zero=True)
    penalty = dataclasses.replace(penalty, alpha=alpha * 1.0)
    method = Recorded.of(inputs, penalty, 0.0, max_steps, knots=int(max_steps))
    path, taken = dispatch(method, *inputs)
    if is_traced(path):
        return path
    knots = max(taken.max(initial=0), 1)
    return Path(path.alphas[..., :knots], path.codes[..., :knots, :], path.converged)
