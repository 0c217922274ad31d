"""The matching pursuits. All rank atoms by their cosine with the residual where it is observed."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp

from jisrc.core.arrays import Array, Scalar, check_count
from jisrc.core.compilation import pytree
from jisrc.core.linalg import argmax, row_norms, safe_ratio
from jisrc.recovery import supports
from jisrc.recovery.greedy import Blocks, Generalised, Greedy, LeastSquares
from jisrc.recovery.method import Outcome, Recovery, TaskView
from jisrc.recovery.parameters import DEFAULT_TOL, Count, documented, read
from jisrc.recovery.supports import Pursuit, pursue

# After this many steps `mp` is refitted by least squares now and then: a rule of thumb.
REFIT_AFTER = 1000


@documented
def omp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    noise: Scalar | None = None,
    tol: Scalar = 0.0,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by orthogonal matching pursuit on its observed entries.

    Each step adds the atom that correlates most with the residual, then refits all chosen atoms by
    least squares. The atoms' norms change no support. The derivative is that of the final fit.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $noise_stop
    $greedy_limits

    Returns
    -------
    $returns_stopped

    References
    ----------
    Pati, Rezaiifar and Krishnaprasad (1993); Rubinstein, Zibulevsky and Elad (2008).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import omp
    >>> codes = omp(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(Greedy, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps, noise)


@documented
def ols(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    noise: Scalar | None = None,
    tol: Scalar = 0.0,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by orthogonal least squares on its observed entries.

    Each step adds the atom that lowers the residual most once all chosen atoms are refitted. That
    costs more than `omp`, and does better on atoms that are much alike.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $noise_stop
    $greedy_limits

    Returns
    -------
    $returns_stopped

    References
    ----------
    Chen, Billings and Luo (1989).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import ols
    >>> codes = ols(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(LeastSquares, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps, noise)


@documented
def gomp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    width: Count = 2,
    tol: Scalar = 0.0,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by generalised orthogonal matching pursuit on its observed entries.

    Each of `n_nonzero_coefs` rounds adds the `width` atoms that correlate most with the residual.
    In the end the `n_nonzero_coefs` atoms with the largest codes are kept and refitted.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    width : int, default=2
        The number of atoms that each round adds.
    $greedy_limits

    Returns
    -------
    $returns_stopped

    References
    ----------
    Wang, Kwon and Shim (2012).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import gomp
    >>> codes = gomp(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    inputs = read(atoms, samples, mask)
    check_count("width", width)
    return pursue(Generalised, inputs, n_nonzero_coefs, tol, max_steps, width=width)


@documented
def block_omp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    groups: Any = 2,
    n_nonzero_coefs: Count | None = None,
    noise: Scalar | None = None,
    tol: Scalar = 0.0,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by block orthogonal matching pursuit, which takes whole groups of atoms.

    Each round adds the group whose correlations with the residual have the largest norm.
    `n_nonzero_coefs` counts atoms, so the last group may be taken in part.

    Parameters
    ----------
    $atoms
    $samples
    $groups
    $n_nonzero_coefs
    $noise_stop
    $greedy_limits

    Returns
    -------
    $returns_stopped

    References
    ----------
    Eldar, Kuppinger and Bölcskei (2010).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import block_omp
    >>> codes = block_omp(atoms, sample, groups=2, n_nonzero_coefs=4).codes
    $recovered
    """
    inputs = read(atoms, samples, mask)
    groups = inputs.read_groups(groups)
    return pursue(Blocks, inputs, n_nonzero_coefs, tol, max_steps, noise, groups=groups)


class State(NamedTuple):
    codes: Array
    residual: Array
    gap: Array
    steps: Array


@pytree
class Matching(Pursuit):
    """Matching pursuit, in which a step changes only the code of the most correlated atom."""

    def row_numbers(self, n_atoms: int, n_features: int) -> int:
        return max(n_atoms, n_features * (1 if self.sparsity is None else self.capacity))

    def start(self, view: TaskView) -> State:
        norm = row_norms(view.target)
        gap = jnp.sign(norm) * (norm > self.noise)
        return State(0 * view.scale, view.target, gap, jnp.int32(0))

    def full(self, view: TaskView, codes: Array) -> Array:
        return jnp.count_nonzero(codes) >= self.budget(view)

    def refit(self, view: TaskView, state: State) -> State:
        """Go where more steps among the same atoms would lead: to their least-squares fit."""
        support = supports.largest(state.codes, self.capacity, self.capacity)
        codes = supports.drop_negligible(supports.least_squares(view, support))
        return state._replace(codes=codes, residual=view.residual_of(codes))

    def step(self, view: TaskView, state: State) -> State:
        if self.sparsity is not None:
            state = supports.refit_if_due(functools.partial(self.refit, view), state, REFIT_AFTER)
        allowed = (state.codes != 0) | ~self.full(view, state.codes)
        correlations = jnp.where(allowed, view.rmatvec(state.residual), 0)
        index = argmax(jnp.abs(correlations))
        code = correlations[index]
        residual = state.residual - code * view.take(index)
        change = safe_ratio(jnp.abs(code), row_norms(view.target))
        codes = state.codes + jnp.where(jnp.arange(len(correlations)) == index, code, 0)
        done = self.full(view, codes) & (self.sparsity is not None)
        gap = change * (~done & (row_norms(residual) > self.noise))
        return State(codes, residual, gap, state.steps + 1)

    def finish(self, view: TaskView, state: State) -> Outcome:
        codes = state.codes
        if self.sparsity is not None:
            unfitted = self.full(view, codes) & (row_norms(state.residual) > self.noise)
            codes = jnp.where(unfitted, self.refit(view, state).codes, codes)
        return Outcome(view.scale * codes, state.gap)


@documented
def mp(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    n_nonzero_coefs: Count | None = None,
    noise: Scalar | None = None,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = 20_000,
) -> Recovery:
    """Code each sample by matching pursuit on its observed entries.

    Each step changes only the code of the atom that correlates most with the residual. Once the
    pursuit has taken `n_nonzero_coefs` atoms, it ends with their least-squares fit. `gap` is 0 for
    a sample that ends so, or by `noise`.

    Parameters
    ----------
    $atoms
    $samples
    $n_nonzero_coefs
    $noise_stop
    $change_tol
    $steps_20_000

    Returns
    -------
    $returns_settled

    References
    ----------
    Mallat and Zhang (1993).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import mp
    >>> codes = mp(atoms, sample, n_nonzero_coefs=4).codes
    $recovered
    """
    return pursue(Matching, read(atoms, samples, mask), n_nonzero_coefs, tol, max_steps, noise)
