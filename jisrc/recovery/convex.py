"""The L1 problems that are solved exactly. Each residual is mask ⊙ (sample − codes @ atoms)."""

from typing import Any

import numpy as np

from jisrc.core.arrays import check_count, check_number, namespace
from jisrc.core.linalg import product
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import Dictionary
from jisrc.lasso.solve import solve
from jisrc.recovery.homotopy import Bounded, Homotopy, Reweighted, SquareRoot
from jisrc.recovery.method import DEFAULT_TOL, Recovery, read, recover
from jisrc.recovery.penalties import ALPHA_SHARE, read_penalty


def homotopy_limits(
    dictionary: Dictionary, observed: Observed, tol: Any, max_steps: Any
) -> tuple[Any, Any, float]:
    rounding = max(np.finfo(part.dtype).eps for part in (dictionary.atoms, observed.values))
    steps = 10 * min(dictionary.atoms.shape) + len(dictionary.atoms) + 100
    return tol, steps if max_steps is None else max_steps, float(rounding)


@default_settings()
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
    method = Homotopy(penalty, *homotopy_limits(dictionary, observed, tol, max_steps))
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
    method = Homotopy(penalty, *homotopy_limits(dictionary, observed, tol, max_steps), ridge * 1.0)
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
    method = SquareRoot(penalty, *homotopy_limits(dictionary, observed, tol, max_steps))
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
    method = Bounded(
        penalty, *homotopy_limits(dictionary, observed, tol, max_steps), noise=noise * 1.0
    )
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
    limits = homotopy_limits(dictionary, observed, tol, max_steps)
    penalty = read_penalty(len(dictionary.atoms), None, None, positive)
    method = Reweighted(penalty, *limits, noise=noise * 1.0, rounds=rounds)
    return recover(method, dictionary, observed)
