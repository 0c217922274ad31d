"""What a recovery method is and returns, and the driver that runs any of them over a batch."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, Scalar, check_count, check_number, is_traced
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import as_floats, compiled, pytree
from jisrc.core.derivatives import defined_where, refuse_derivative
from jisrc.core.hardware import hardware
from jisrc.core.linalg import safe_ratio
from jisrc.core.loops import iterate, iterate_batch
from jisrc.core.observed import Observed
from jisrc.core.results import WithCriterion
from jisrc.core.settings import default_settings
from jisrc.lasso.derivative import as_optimum
from jisrc.lasso.dictionary import Dictionary
from jisrc.lasso.views import Atoms, BothLayouts, MaskedView
from jisrc.recovery.parameters import DEFAULT_TOL, Count

# A sample takes this many steps before the driver chooses again which to step: a rule of thumb.
BLOCK = 16


class _Arrays(NamedTuple):
    codes: Array
    gap: Array
    steps: Array
    converged: Array
    feasible: Array


class Recovery(WithCriterion, _Arrays):
    """The codes that a recovery method found, and how each sample fared.

    A call on concrete data gives NumPy arrays, and a traced one gives JAX arrays. A single sample
    gets no axis for the samples. It unpacks as `codes, gap, steps, converged, feasible`.

    Attributes
    ----------
    codes : array of shape (n_samples, n_atoms)
        The sparse codes. An atom that is not used has exactly zero.
    gap : array of shape (n_samples,)
        The final value of `criterion`. It is infinite where the method failed.
    steps : integer array of shape (n_samples,)
        The number of steps that each sample took.
    converged : boolean array of shape (n_samples,)
        Whether the problem is feasible and `gap <= tol`.
    feasible : boolean array of shape (n_samples,)
        False where the method showed that no code meets its bound on the residual.
    criterion : str
        What `gap` measures. It is static under `jit` and `vmap`, and is one of these:

        - "duality gap": a proven bound on (objective − minimum) / minimum.
        - "relative change": the relative size of the last step, which proves nothing.
        - "stopping rule": 0 if a greedy pursuit has met its rule, and else infinity.
        - "sign errors": the fraction of a sample's signs that its code gets wrong.
    """


class Outcome(NamedTuple):
    """What a method finds for one sample. `overflow` asks for a run with a larger working set."""

    codes: Array
    gap: Array
    feasible: Array | bool = True
    overflow: Array | bool = False


class Task(NamedTuple):
    """What differs among the samples of a batch: the fields of a `TaskView` besides the atoms."""

    sample: Observed
    scale: Array
    alpha: Any = None


@pytree
class TaskView(MaskedView):
    """One sample's problem, in which atom j counts as scale[j] · mask ⊙ atom.

    `alpha` is the weight of the penalty, or None for a method that has none.
    """

    scale: Array
    alpha: Any = None

    def matvec(self, codes: Array) -> Array:
        return super().matvec(self.scale * codes)

    def rmatvec(self, vector: Array) -> Array:
        return self.scale * super().rmatvec(vector)

    def take(self, index: Array) -> Array:
        return self.sample.restrict(self.atoms.take(index)) * self.scale[index, None]

    def residual_of(self, codes: Array) -> Array:
        return self.target - self.matvec(codes)

    def largest_norm(self) -> Array:
        """The largest norm of any atom, as it counts here."""
        return jnp.max(self.scale * self.atoms.norms(self.sample.mask))


def on_tasks(function: Callable, atoms: Atoms) -> Callable:
    """Make a `function` of a view into one of a `Task`, so that `vmap` does not copy the atoms."""
    return lambda task, *rest: function(TaskView(atoms, *task), *rest)


class Condition(NamedTuple):
    """The optimality condition on the support, which is differentiated implicitly.

    Each atom in a code has the correlation alpha · weight · sign(code) with the residual. A
    least-squares fit on a few atoms is such a code too, with an alpha of zero.
    """

    alpha: Array  # for each sample
    weights: Array | None = None

    def attach(self, codes: Array, gap: Array, atoms: Array, samples: Observed) -> Array:
        """The same `codes`, with the derivative that keeps the condition true.

        It is NaN for a sample whose Lasso has an uncertain support: its `gap` is above both the
        default tolerance and the square root of the precision.
        """
        if self.weights is None:
            codes = as_optimum(codes, atoms, samples, self.alpha, None)
        else:
            scaled = codes * self.weights, atoms / self.weights[:, None]
            codes = as_optimum(*scaled, samples, self.alpha, None) / self.weights
        near = gap <= max(DEFAULT_TOL, jnp.finfo(gap.dtype).eps ** 0.5)
        return _defined_only(codes, near | ((self.alpha == 0) & (gap < jnp.inf)))


@jax.custom_jvp
def _defined_only(codes: Array, defined: Array) -> Array:
    return codes


@_defined_only.defjvp
def _defined_only_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _defined_only(*primals), defined_where(primals[1], tangents[0])


@pytree
class Method:
    """A pure `start`, `step` and `finish` for one sample.

    Its state is any tree. The defaults here expect it to have `codes` and a `gap`.
    """

    tol: Scalar
    max_steps: Count
    # What the gap measures, as `Recovery` lists it.
    criterion: ClassVar[str] = "relative change"
    # Whether concrete float32 data is worked on in float64.
    needs_float64: ClassVar[bool] = False
    # The most rows in a chunk on a CPU.
    chunk: ClassVar[int] = 128
    # The error's message if a method with no `condition` is differentiated.
    no_derivative: ClassVar[str] = (
        "This method of jisrc.recovery has no derivative. lasso, lars, fista, ista and amp have "
        "one, and so have omp, ols, gomp, block_omp, cosamp, subspace_pursuit and htp."
    )

    def attempts(self, n_atoms: int, n_features: int) -> list[Self]:
        """The method with each size of working set to try. A traced call takes only the last."""
        return [self]

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        """The size of the largest array that one sample needs."""
        return max(n_atoms, n_features)

    def lanes(self, n_atoms: int) -> int:
        """How many samples step together."""
        return hardware().lanes

    def operator(self, rows: Array) -> Atoms:
        """Traced atoms as the operator that `run` takes."""
        return BothLayouts(rows, rows.T)

    def cached_operator(self, dictionary: Dictionary, mask: Array, dtype: np.dtype) -> Atoms:
        """`operator` for concrete atoms, which keep it for later calls. `mask` is the samples'."""
        return BothLayouts(dictionary.on_device(dtype), dictionary.derived(jnp.transpose, dtype))

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        """By default each atom has unit norm where the sample is observed, or is zero."""
        return Task(sample, safe_ratio(1, atoms.norms(sample.mask)))

    def start(self, view: TaskView) -> Any:
        raise NotImplementedError

    def step(self, view: TaskView, state: Any) -> Any:
        raise NotImplementedError

    def unfinished(self, state: Any) -> Array:
        return state.gap > self.tol

    def finish(self, view: TaskView, state: Any) -> Outcome:
        return Outcome(view.scale * state.codes, state.gap)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        """The optimality condition that gives the codes' derivative, or None if they have none."""
        return None

    def report(self, atoms: Atoms, samples: Observed) -> tuple[tuple, Array | bool | None]:
        """The caller's result for a chunk of samples, and which overflowed the working set."""
        (codes, gap, feasible, overflow), steps = self.run(atoms, samples)
        finite = jnp.isfinite(codes).all(axis=1) & jnp.isfinite(samples.values).all(axis=1)
        gap = jnp.where(finite & (gap >= 0) & feasible, gap, jnp.inf)
        codes = jnp.where(finite[:, None], codes, 0)
        arrays = codes, gap, steps, gap <= self.tol, feasible | ~finite
        return Recovery.tree_unflatten(self.criterion, arrays), overflow

    def run(self, atoms: Atoms, samples: Observed) -> tuple[Outcome, Array]:
        """Each sample's outcome and number of steps."""
        return self.drive(atoms, jax.vmap(self.pose, (None, 0))(atoms, samples))

    def drive(self, atoms: Atoms, tasks: Task) -> tuple[Outcome, Array]:
        """`run` for tasks that are already posed."""

        def block(view: TaskView, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            step, left = functools.partial(self.step, view), self.max_steps - carry[1]
            state, taken = iterate(step, carry[0], self.unfinished, jnp.minimum(BLOCK, left))
            return state, carry[1] + taken

        states = jax.vmap(on_tasks(self.start, atoms))(tasks)
        (states, steps), _ = iterate_batch(
            on_tasks(block, atoms),
            tasks,
            (states, jnp.zeros(len(tasks.scale), jnp.int32)),
            lambda _, carry, __: self.unfinished(carry[0]) & (carry[1] < self.max_steps),
            self.lanes(atoms.n_atoms),
        )
        return jax.vmap(on_tasks(self.finish, atoms))(tasks, states), steps


def capacities(first: int, most: int) -> list[int]:
    """Sizes of working set that grow fourfold from `first` to `most`, with none just under that."""
    return [*(first * 4**power for power in range(8) if 2 * first * 4**power <= most), most]


def recover(method: Method, dictionary: Dictionary, observed: Observed) -> Recovery:
    """Check the limits of `method`, and run it on the samples."""
    check_number("tol", method.tol, or_zero=True)
    check_count("max_steps", method.max_steps)
    return dispatch(method, dictionary, observed)


@default_settings()
def dispatch(method: Method, dictionary: Dictionary, observed: Observed) -> Any:
    """The result that `method` reports, for samples with any number of batch axes, or none.

    This is where a call goes either to the host or into the caller's trace.
    """
    shape, batch = dictionary.atoms.shape, observed.mask.shape[:-1]
    samples = Observed(*(part.reshape(-1, shape[1]) for part in observed))
    dtype = np.result_type(dictionary.atoms.dtype, samples.values.dtype)
    run = _recover_traced if is_traced(dictionary, samples, method) else _recover_on_host
    found = run(method.attempts(*shape), dictionary, samples, dtype)
    return jax.tree.map(lambda part: part.reshape(batch + part.shape[1:]), found)


def _recover_on_host(
    attempts: list[Method], dictionary: Dictionary, samples: Observed, dtype: np.dtype
) -> tuple:
    """Each attempt after the first takes the samples that overflowed the last working set."""
    dtype = np.dtype(float) if attempts[0].needs_float64 else dtype

    def run(method: Method, some: Observed) -> tuple[tuple, np.ndarray]:
        atoms = method.cached_operator(dictionary, some.mask, dtype)
        return _run_in_chunks(method, atoms, some, dtype)

    found, overflow = run(attempts[0], samples)
    for method in attempts[1:]:
        if len(rows := np.flatnonzero(overflow)):
            better, overflow[rows] = run(method, samples.take(rows))
            for whole, part in zip(found, better, strict=True):
                whole[rows] = part
    return found


def _recover_traced(
    attempts: list[Method], dictionary: Dictionary, samples: Observed, dtype: np.dtype
) -> tuple:
    """The steps are not differentiated. The derivative comes from the method's `condition`."""
    inputs = attempts[-1], dictionary.atoms, samples
    method, rows, samples = inputs = as_floats(inputs, jax.dtypes.canonicalize_dtype(dtype))
    if (condition := _condition(*inputs)) is None:
        return _run_traced(*refuse_derivative(method.no_derivative, inputs))
    found = _run_traced(*jax.lax.stop_gradient(inputs))
    return found._replace(codes=condition.attach(found.codes, found.gap, rows, samples))


@jax.jit
def _run_traced(method: Method, rows: Array, samples: Observed) -> tuple:
    """Inside this `jit` all arguments are traced, even if only a setting was before."""
    return _run_in_chunks(method, method.operator(rows), samples, rows.dtype)[0]


@compiled
def _condition(method: Method, rows: Array, samples: Observed) -> Condition | None:
    return method.condition(BothLayouts(rows, rows.T), samples)


def _run_in_chunks(method: Method, atoms: Atoms, samples: Observed, dtype: np.dtype) -> tuple:
    numbers = method.row_numbers(atoms.n_atoms, samples.mask.shape[1])
    return map_chunks(functools.partial(_run, method, atoms), samples, numbers, dtype, method.chunk)


@compiled
def _run(method: Method, atoms: Atoms, samples: Observed) -> tuple[tuple, Array | bool | None]:
    return as_floats(method, samples.values.dtype).report(atoms, samples)
