"""The L1 problems that are solved exactly, by `jisrc.solve` or by the homotopy."""

from typing import Any

from jisrc.core.arrays import Scalar, check_count, check_number, namespace
from jisrc.core.linalg import product
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import Dictionary
from jisrc.lasso.solve import solve
from jisrc.recovery.homotopy import Bounded, Homotopy, Reweighted, SquareRoot
from jisrc.recovery.method import Recovery, recover
from jisrc.recovery.parameters import DEFAULT_TOL, Count, documented
from jisrc.recovery.penalties import ALPHA_FRACTION, read_penalised

# The default ridge of `elastic_net` is this fraction of the atoms' mean squared norm: a rule of
# thumb.
RIDGE_FRACTION = 0.01


@documented
@default_settings()
def lasso(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by the Lasso on its observed entries.

    It minimises ½ ‖mask ⊙ (sample − codes @ atoms)‖² + alpha Σ weights · |codes|, with
    `jisrc.solve` at τ = 1 / (2 alpha), or with `lars` if `positive`. The codes have a derivative
    in the atoms, the samples, `alpha` and `weights`.

    Parameters
    ----------
    $atoms
    $samples
    $alpha
    $weights
    $positive
    $gap_tol
    max_steps : int, default=None
        The most steps for one sample. By default the solver sets it.

    Returns
    -------
    $returns_certified

    References
    ----------
    Tibshirani (1996).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import lasso
    >>> codes = lasso(atoms, sample, alpha=0.1).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, weights, positive)
    if positive:
        return recover(Homotopy.of(inputs, penalty, tol, max_steps), *inputs)
    (dictionary, observed), weights = inputs, penalty.weights
    if weights is not None:
        dictionary = Dictionary(
            (dictionary.atoms / weights[:, None]).astype(dictionary.atoms.dtype)
        )
    if alpha is None:
        xp = namespace(dictionary, observed)
        largest = xp.abs(product(observed.values, dictionary.atoms.T)).max(axis=-1)
        alpha = xp.where(largest > 0, ALPHA_FRACTION * largest, 1)
    found = solve(dictionary, *observed, 0.5 / alpha, tol=tol, max_steps=max_steps)
    codes = found.codes if weights is None else found.codes / weights
    arrays = codes, found.gap, found.steps, found.converged, found.converged | True
    return Recovery.tree_unflatten("duality gap", arrays)


@documented
def lars(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Solve the Lasso on each sample's observed entries by least angle regression.

    The objective is that of `lasso`. The method follows the minimiser from the zero code down to
    `alpha`, with one step for each change of the support, so it suits small supports.

    Parameters
    ----------
    $atoms
    $samples
    $alpha
    $weights
    $positive
    $gap_tol
    $homotopy_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Osborne, Presnell and Turlach (2000); Efron, Hastie, Johnstone and Tibshirani (2004).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import lars
    >>> codes = lars(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, weights, positive)
    return recover(Homotopy.of(inputs, penalty, tol, max_steps), *inputs)


@documented
def elastic_net(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    ridge: Scalar | None = None,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by the elastic net on its observed entries.

    The objective is that of `lasso` plus ½ ridge ‖codes‖². Atoms that are much alike then get
    similar codes, where the Lasso would pick one of them.

    Parameters
    ----------
    $atoms
    $samples
    $alpha
    ridge : float, default=None
        The weight of the squared penalty. By default it is a hundredth of the atoms' mean squared
        norm.
    $weights
    $positive
    $gap_tol
    $homotopy_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Zou and Hastie (2005).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import elastic_net
    >>> atoms[0] = atoms[4]  # two copies of an atom get half of its code each
    >>> elastic_net(atoms, sample).codes[[0, 4]].round(1)
    array([1., 1.])
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, weights, positive)
    if ridge is None:
        ridge = RIDGE_FRACTION * (inputs.dictionary.atoms**2).sum(axis=1).mean()
    check_number("ridge", ridge, or_zero=True)
    return recover(Homotopy.of(inputs, penalty, tol, max_steps, ridge=ridge * 1.0), *inputs)


@documented
def sqrt_lasso(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    alpha: Scalar | None = None,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by the square-root Lasso on its observed entries.

    It minimises ‖mask ⊙ (sample − codes @ atoms)‖ + alpha Σ weights · |codes|. Unlike the Lasso's,
    a good `alpha` does not depend on the size of the noise.

    Parameters
    ----------
    $atoms
    $samples
    alpha : float, default=None
        The weight of the penalty. By default it is √(log(2 n_atoms) / observed entries) times the
        largest norm of an atom on those entries.
    $weights
    $positive
    $gap_tol
    $homotopy_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Belloni, Chernozhukov and Wang (2011).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import sqrt_lasso
    >>> codes = sqrt_lasso(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, alpha, weights, positive)
    return recover(SquareRoot.of(inputs, penalty, tol, max_steps), *inputs)


@documented
def basis_pursuit(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    noise: Scalar = 0.0,
    weights: Any = None,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Find the code of least L1 norm that fits each sample's observed entries.

    It minimises Σ weights · |codes| subject to ‖mask ⊙ (sample − codes @ atoms)‖ ≤ noise. The bound
    is met to within `tol` times the sample's norm. Where no code meets it, `feasible` is false and
    the codes are a least-squares fit.

    Parameters
    ----------
    $atoms
    $samples
    $noise_bound
    $weights
    $positive
    $gap_tol
    $homotopy_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Chen, Donoho and Saunders (1998).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import basis_pursuit
    >>> codes = basis_pursuit(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, None, weights, positive)
    check_number("noise", noise, or_zero=True)
    return recover(Bounded.of(inputs, penalty, tol, max_steps, noise=noise * 1.0), *inputs)


@documented
def reweighted_l1(
    atoms: Any,
    samples: Any,
    mask: Any = None,
    *,
    noise: Scalar = 0.0,
    rounds: Count = 4,
    positive: bool = False,
    tol: Scalar = DEFAULT_TOL,
    max_steps: Count | None = None,
) -> Recovery:
    """Code each sample by reweighted L1 minimisation on its observed entries.

    After `basis_pursuit`, each round solves that problem again with smaller weights on the large
    codes. That recovers codes with more non-zeros. `max_steps` holds for each round, and `gap` is
    that of the last round's problem.

    Parameters
    ----------
    $atoms
    $samples
    $noise_bound
    rounds : int, default=4
        The number of rounds after the first solution.
    $positive
    $gap_tol
    $homotopy_steps

    Returns
    -------
    $returns_certified

    References
    ----------
    Candès, Wakin and Boyd (2008).

    Examples
    --------
    $problem
    >>> from jisrc.recovery import reweighted_l1
    >>> codes = reweighted_l1(atoms, sample).codes
    $recovered
    """
    inputs, penalty = read_penalised(atoms, samples, mask, None, None, positive)
    check_number("noise", noise, or_zero=True)
    check_count("rounds", rounds)
    method = Reweighted.of(inputs, penalty, tol, max_steps, noise=noise * 1.0, rounds=rounds)
    return recover(method, *inputs)
