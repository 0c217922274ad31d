"""What a recovery method is, and the driver that runs any of them over a batch."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jisrc.core.arrays import Array, check_count, check_number, is_traced, namespace
from jisrc.core.batching import map_chunks
from jisrc.core.compilation import as_floats, compiled
from jisrc.core.derivatives import refuse_derivative
from jisrc.core.hardware import hardware
from jisrc.core.linalg import matvec, safe_ratio, safe_sqrt
from jisrc.core.loops import iterate, iterate_batch
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import Dictionary, prepare
from jisrc.lasso.solve import observe_for
from jisrc.recovery.derivative import NO_DERIVATIVE, Condition

DEFAULT_TOL = 1e-6
# A sample keeps its lane for so many steps.
BLOCK = 16
# By default a pursuit takes an atom for so many observed entries at the most. With fewer it fits
# their noise, and what it makes of the hidden ones is worse than zero.
ENTRIES_PER_ATOM = 8


class Recovery(NamedTuple):
    """The answer for each sample: NumPy arrays from a concrete call, JAX arrays from a traced one.

    Attributes:
        codes: (samples, atoms), with exact zeros.
        gap: For a convex method, a proven bound on (objective − minimum) / minimum. For any other,
            the relative size of its last move. Infinite if the method failed.
        steps: The method's steps on this sample.
        converged: Whether the problem is feasible and `gap <= tol`.
        feasible: False where the method showed that no code meets its constraint.
    """

    codes: Array
    gap: Array
    steps: Array
    converged: Array
    feasible: Array


class Outcome(NamedTuple):
    """What a method finds for one sample. `crowded` asks for another run with more slots."""

    codes: Array
    gap: Array
    feasible: Array = True
    crowded: Array = False


class Atoms(NamedTuple):
    """The atoms as rows and as columns, so that both products keep them on the left."""

    rows: Array
    columns: Array

    def norms(self, mask: Array) -> Array:
        """Each atom's norm on the observed entries."""
        return safe_sqrt(matvec(self.rows**2, mask.astype(self.rows.dtype)))


class Task(NamedTuple):
    """One sample's problem, in which atom j counts as scale[j] · mask ⊙ atom."""

    sample: Observed
    scale: Array
    alpha: Array = None

    def correlate(self, atoms: Atoms, vector: Array) -> Array:
        return self.scale * matvec(atoms.rows, vector)

    def combine(self, atoms: Atoms, codes: Array) -> Array:
        return self.sample.restrict(matvec(atoms.columns, self.scale * codes))

    def residual(self, atoms: Atoms, codes: Array) -> Array:
        return self.sample.values - self.combine(atoms, codes)

    def take(self, atoms: Atoms, index: Array) -> Array:
        return self.sample.restrict(atoms.rows[index] * self.scale[index, None])


class Sparsity(NamedTuple):
    """A pursuit takes up to `count` atoms, and at most one for so many observed `entries`."""

    count: Any
    entries: Any = 1

    def budget(self, task: Task) -> Array:
        """The most atoms for this sample."""
        return jnp.minimum(self.count, -(-task.sample.mask.sum() // self.entries))


class Method:
    """A pure `start`, `step` and `finish` for one sample. A method is a `pytree`."""

    tol: Any
    max_steps: Any
    # Whether concrete float32 data is worked on in float64.
    needs_float64: ClassVar[bool] = False
    # The most rows in a chunk on a CPU.
    chunk: ClassVar[int] = 128

    def ladder(self, atoms: int, features: int) -> Iterator[Self]:
        """The method with ever more slots. A traced call takes the last."""
        yield self

    def numbers(self, atoms: int, features: int) -> int:
        """The size of the largest array that one sample needs."""
        return max(atoms, features)

    def lanes(self, atoms: int) -> int:
        """How many samples step together."""
        return hardware().lanes

    def share(self, dictionary: Dictionary, samples: Observed, dtype: Any) -> Any:
        """What all samples have in common."""
        rows = dictionary.on_device(dtype, samples)
        columns = rows.T if is_traced(rows, samples) else dictionary.derived(jnp.transpose, dtype)
        return Atoms(rows, columns)

    def pose(self, atoms: Atoms, sample: Observed) -> Task:
        """By default each atom has unit norm where the sample is observed, or is zero."""
        return Task(sample, safe_ratio(1, atoms.norms(sample.mask)))

    def start(self, atoms: Atoms, task: Task) -> Any:
        raise NotImplementedError

    def step(self, atoms: Atoms, task: Task, state: Any) -> Any:
        raise NotImplementedError

    def unfinished(self, state: Any) -> Array:
        return state.gap > self.tol

    def finish(self, atoms: Atoms, task: Task, state: Any) -> Outcome:
        return Outcome(task.scale * state.codes, state.gap)

    def condition(self, atoms: Atoms, samples: Observed) -> Condition | None:
        """What the final codes satisfy, which gives their derivative; None if they have none."""
        return None

    def run(self, atoms: Atoms, samples: Observed) -> tuple[Outcome, Array]:
        """Each sample's outcome and steps."""
        return self.drive(atoms, jax.vmap(self.pose, (None, 0))(atoms, samples))

    def drive(self, atoms: Atoms, tasks: Task) -> tuple[Outcome, Array]:
        def block(task: Task, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            step, left = functools.partial(self.step, atoms, task), self.max_steps - carry[1]
            state, taken = iterate(step, carry[0], self.unfinished, jnp.minimum(BLOCK, left))
            return state, carry[1] + taken

        states = jax.vmap(self.start, (None, 0))(atoms, tasks)
        (states, steps), _ = iterate_batch(
            block,
            tasks,
            (states, jnp.zeros(len(tasks.scale), jnp.int32)),
            lambda _, carry, __: self.unfinished(carry[0]) & (carry[1] < self.max_steps),
            self.lanes(tasks.scale.shape[1]),
        )
        return jax.vmap(self.finish, (None, 0, 0))(atoms, tasks, states), steps


def read(atoms: Any, samples: Any, mask: Any) -> tuple[Dictionary, Observed]:
    """The first three arguments of every method, checked."""
    dictionary = prepare(atoms)
    return dictionary, observe_for(dictionary, samples, mask)


@default_settings()
def recover(method: Method, dictionary: Dictionary, observed: Observed) -> Recovery:
    """Run `method` on samples with any number of batch axes, or none."""
    check_number("tol", method.tol, or_zero=True)
    check_count("max_steps", method.max_steps)
    shape, batch = dictionary.atoms.shape, observed.mask.shape[:-1]
    samples = Observed(*(part.reshape(-1, shape[1]) for part in observed))
    dtype = np.result_type(dictionary.atoms.dtype, samples.values.dtype)
    rungs = list(method.ladder(*shape))
    if is_traced(dictionary, samples, method):
        found = _recover_traced(rungs[-1], dictionary, samples)
    else:
        dtype = np.dtype(float) if method.needs_float64 else dtype
        found, crowded = _run_in_chunks(rungs[0], dictionary, samples, dtype)
        for rung in rungs[1:]:
            if len(rows := np.flatnonzero(crowded)):
                better, crowded[rows] = _run_in_chunks(rung, dictionary, samples.take(rows), dtype)
                for whole, part in zip(found, better, strict=True):
                    whole[rows] = part
    return Recovery(*(part.reshape(batch + part.shape[1:]) for part in found))


def _recover_traced(method: Method, dictionary: Dictionary, samples: Observed) -> Recovery:
    dtype = jax.dtypes.canonicalize_dtype(
        np.result_type(dictionary.atoms.dtype, samples.values.dtype)
    )
    method, dictionary, samples = inputs = as_floats((method, dictionary, samples), dtype)
    condition = _condition(method, dictionary.atoms, samples)
    if condition is None:
        return _run_traced(*refuse_derivative(NO_DERIVATIVE, inputs))
    found = _run_traced(*jax.lax.stop_gradient(inputs))
    return found._replace(codes=condition.attach(found.codes, found.gap, dictionary.atoms, samples))


@jax.jit
def _run_traced(method: Method, dictionary: Dictionary, samples: Observed) -> Recovery:
    """Inside this `jit` all arguments are traced, even if only a setting was before."""
    return _run_in_chunks(method, dictionary, samples, samples.values.dtype)[0]


@compiled
def _condition(method: Method, atoms: Array, samples: Observed) -> Condition | None:
    return method.condition(Atoms(atoms, atoms.T), samples)


def _run_in_chunks(
    method: Method, dictionary: Dictionary, samples: Observed, dtype: Any
) -> tuple[Recovery, Array]:
    function = functools.partial(_run, method, method.share(dictionary, samples, dtype))
    numbers = method.numbers(*dictionary.atoms.shape)
    return map_chunks(function, samples, numbers, dtype, method.chunk)


@compiled
def _run(method: Method, atoms: Any, samples: Observed) -> tuple[Recovery, Array]:
    method = as_floats(method, samples.values.dtype)
    (codes, gap, feasible, crowded), steps = method.run(atoms, samples)
    sound = jnp.isfinite(codes).all(axis=1) & jnp.isfinite(samples.values).all(axis=1)
    gap = jnp.where(sound & (gap >= 0) & feasible, gap, jnp.inf)
    codes = jnp.where(sound[:, None], codes, 0)
    return Recovery(codes, gap, steps, gap <= method.tol, feasible | ~sound), crowded


def pursue(kind: Callable, arguments: tuple, count: Any, tol: Any, max_steps: Any) -> Recovery:
    """`recover` for a method that keeps `count` atoms. `arguments` are those of `read`."""
    dictionary, observed = read(*arguments)
    sparsity, slots = read_sparsity(count, dictionary)
    return recover(kind(sparsity, tol, max_steps, slots), dictionary, observed)


def slot_counts(first: int, most: int) -> list[int]:
    """A ladder of slots from `first` to `most`, with no rung that is nearly the last."""
    return [*(first * 4**rung for rung in range(8) if 2 * first * 4**rung <= most), most]


def read_groups(groups: Any, atoms: int) -> np.ndarray:
    """Each atom's group as a number from 0, from a label for each atom or the size of runs."""
    if np.ndim(groups) == 0:
        check_count("groups", groups)
        return np.arange(atoms, dtype=np.int32) // int(groups)
    if np.shape(groups) != (atoms,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but there are {atoms} atoms")
    return np.unique(groups, return_inverse=True)[1].astype(np.int32)


def default_count(features: int) -> int:
    """How many atoms a pursuit takes by default for a complete sample."""
    return max(features // 10, 1)


def read_sparsity(count: Any, dictionary: Dictionary) -> tuple[Sparsity, int]:
    """`n_nonzero_coefs`, by default a tenth of the features, and the slots that hold so many."""
    most, entries = min(dictionary.atoms.shape), ENTRIES_PER_ATOM if count is None else 1
    count = default_count(dictionary.atoms.shape[1]) if count is None else count
    check_count("n_nonzero_coefs", count)
    if namespace(count).ndim(count):
        raise ValueError(f"n_nonzero_coefs must be one number, got the shape {np.shape(count)}")
    slots = most if is_traced(count) else min(int(count), most)
    return Sparsity(count if is_traced(count) else slots, entries), slots
