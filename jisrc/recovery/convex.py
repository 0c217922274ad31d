"""The L1 problems that are solved exactly. Each residual is mask ⊙ (sample − codes @ atoms)."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.coding.dictionary import Dictionary
from jisrc.coding.solve import solve
from jisrc.core.arrays import Array, check_count, check_number, is_traced, namespace
from jisrc.core.batching import map_samples
from jisrc.core.compilation import as_floats, compiled
from jisrc.core.linalg import product
from jisrc.core.loops import select
from jisrc.core.observed import Observed
from jisrc.recovery.homotopy import Bounded, Homotopy, Knot, Reweighted, SquareRoot
from jisrc.recovery.method import DEFAULT_TOL, Atoms, Recovery, read, recover
from jisrc.recovery.penalties import ALPHA_SHARE, Penalty, read_penalty


def _limits(
    dictionary: Dictionary, observed: Observed, tol: Any, max_steps: Any
) -> tuple[Any, Any, float]:
    rounding = max(np.finfo(part.dtype).eps for part in (dictionary.atoms, observed.values))
    steps = 10 * min(dictionary.atoms.shape) + len(dictionary.atoms) + 100
    return tol, steps if max_steps is None else max_steps, float(rounding)


def lasso(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """Minimise ½ ‖residual‖² + alpha Σ weights · |codes|, with `jisrc.solve` at τ = 1 / (2 alpha).

    Args:
        atoms: Rows, or what `jisrc.prepare` made of them.
        samples: (samples, features), or one sample. NaN is missing.
        mask: True where an entry is observed, for each sample or one row for all.
        alpha: By default, for each sample, a hundredth of the least that gives it a zero code.
        weights: One positive number for each atom.
        positive: Whether the codes must not be negative. Then `lars` solves the problem.
        tol: The relative duality gap at which a sample has converged.
        max_steps: The most steps for one sample.

    >>> lasso(np.eye(3), [1.0, -1.0, np.nan], alpha=0.1, positive=True).codes
    array([0.9, 0. , 0. ])
    """
    if positive:
        settings = {"alpha": alpha, "weights": weights, "tol": tol, "max_steps": max_steps}
        return lars(atoms, samples, mask, positive=positive, **settings)
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha, weights, positive)
    if weights is not None:
        scaled = dictionary.atoms / penalty.weights[:, None]
        dictionary = Dictionary(scaled.astype(dictionary.atoms.dtype))
    if alpha is None:
        largest = abs(product(observed.values, dictionary.atoms.T)).max(axis=-1)
        alpha = namespace(largest).where(largest > 0, ALPHA_SHARE * largest, 1)
    found = solve(dictionary, *observed, 0.5 / alpha, tol=tol, max_steps=max_steps)
    codes = found.codes if weights is None else found.codes / penalty.weights
    return Recovery(codes, found.gap, found.steps, found.converged, found.converged | True)


def lars(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """The `lasso` by least angle regression: a step for each change of the support."""
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha, weights, positive)
    method = Homotopy(penalty, *_limits(dictionary, observed, tol, max_steps))
    return recover(method, dictionary, observed)


def elastic_net(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    ridge: Any = None,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """The `lasso` plus ½ ridge ‖codes‖² (Zou and Hastie, 2005), which lets like atoms share a code.

    By default `ridge` is a hundredth of the atoms' mean squared norm.
    """
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha, weights, positive)
    ridge = 0.01 * (dictionary.atoms**2).sum(axis=1).mean() if ridge is None else ridge
    check_number("ridge", ridge, or_zero=True)
    method = Homotopy(penalty, *_limits(dictionary, observed, tol, max_steps), ridge * 1.0)
    return recover(method, dictionary, observed)


def sqrt_lasso(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = None,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """Minimise ‖residual‖ + alpha Σ weights · |codes| (Belloni, Chernozhukov and Wang, 2011).

    A good `alpha` does not depend on the noise. By default it is √(log(2 atoms) / observed entries)
    times the atoms' largest norm on those entries.
    """
    dictionary, observed = read(atoms, samples, mask)
    penalty = read_penalty(len(dictionary.atoms), alpha, weights, positive)
    method = SquareRoot(penalty, *_limits(dictionary, observed, tol, max_steps))
    return recover(method, dictionary, observed)


def basis_pursuit(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    noise: Any = 0.0,
    weights: Any = None,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """Minimise Σ weights · |codes| where ‖residual‖ ≤ noise: the survey's (9) and (4).

    The bound is met to `tol` times the sample's norm. Where it cannot be, `feasible` is false and
    the codes are a least-squares fit.

    >>> basis_pursuit([[1.0, 1.0]], [[2.0, 2.0], [1.0, 0.0], [1.0, np.nan]]).feasible
    array([ True, False,  True])
    """
    dictionary, observed = read(atoms, samples, mask)
    check_number("noise", noise, or_zero=True)
    penalty = read_penalty(len(dictionary.atoms), None, weights, positive)
    method = Bounded(penalty, *_limits(dictionary, observed, tol, max_steps), noise=noise * 1.0)
    return recover(method, dictionary, observed)


def reweighted_l1(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    noise: Any = 0.0,
    rounds: Any = 4,
    positive: bool = False,
    tol: Any = DEFAULT_TOL,
    max_steps: Any = None,
) -> Recovery:
    """`basis_pursuit`, then `rounds` more that spare the large codes (Candès, Wakin, Boyd, 2008).

    `max_steps` holds for each round, and `gap` is that of the last.
    """
    dictionary, observed = read(atoms, samples, mask)
    check_number("noise", noise, or_zero=True)
    check_count("rounds", rounds)
    limits = _limits(dictionary, observed, tol, max_steps)
    penalty = read_penalty(len(dictionary.atoms), None, None, positive)
    method = Reweighted(penalty, *limits, noise=noise * 1.0, rounds=rounds)
    return recover(method, dictionary, observed)


class Path(NamedTuple):
    """The Lasso's minimiser is linear between these knots. A short path repeats its last one.

    Attributes:
        alphas: (samples, knots), falling.
        codes: (samples, knots, atoms).
        converged: Whether the path reached its end within the steps.
    """

    alphas: Array
    codes: Array
    converged: Array


def lasso_path(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Any = 0.0,
    weights: Any = None,
    positive: bool = False,
    max_steps: int | None = None,
) -> Path:
    """Every minimiser of the `lasso`, from the zero code down to `alpha`.

    `max_steps` sets the memory, and is by default three times the smaller side of `atoms`.
    """
    dictionary, observed = read(atoms, samples, mask)
    count, most = len(dictionary.atoms), min(dictionary.atoms.shape)
    max_steps = 3 * most + 1 if max_steps is None else max_steps
    check_count("max_steps", max_steps)
    check_number("alpha", alpha, or_zero=True)
    rest = read_penalty(count, None, weights, positive)
    penalty = Penalty(alpha * 1.0, rest.weights, None, positive)
    method = Homotopy(penalty, *_limits(dictionary, observed, 0.0, max_steps), slots=most)
    dtype: Any = np.dtype(float)
    if traced := is_traced(dictionary, observed, method):
        dtype = jnp.result_type(dictionary.atoms.dtype, observed.values.dtype)
        observed = lax.optimization_barrier(as_floats(observed, dtype))
    shared = method.share(dictionary, observed, dtype)
    trace = functools.partial(_trace, method, shared, np.zeros(max_steps, bool))
    alphas, codes, steps, converged = map_samples(trace, observed, max_steps * count, dtype)
    knots = None if traced else max(steps.max(initial=0), 1)
    return Path(alphas[..., :knots], codes[..., :knots, :], converged)


@compiled
def _trace(method: Homotopy, atoms: Atoms, steps: Array, samples: Observed) -> tuple:
    method = as_floats(method, samples.values.dtype)

    def one(sample: Observed) -> tuple:
        task = method.pose(atoms, sample)

        def step(knot: Knot, _: Array) -> tuple[Knot, tuple]:
            new = select(knot.going, method.step(atoms, task, knot), knot)
            return new, (new.level, task.scale * new.codes, knot.going)

        end, (alphas, codes, going) = lax.scan(step, method.start(atoms, task), steps)
        return alphas, codes, going.sum(), ~end.going & ~end.crowded

    return jax.vmap(one)(samples)
