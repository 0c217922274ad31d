"""ISRC as a function, and the two classifiers with which the paper compares it."""

import functools
from typing import Any

import numpy as np

from jisrc.core.arrays import Array, namespace
from jisrc.core.batching import map_samples
from jisrc.core.compilation import compiled, pytree
from jisrc.core.docstrings import SharedText
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.kernels.residuals import stratum_residuals
from jisrc.lasso import parameters
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.solution import Solution
from jisrc.lasso.solve import DEFAULT_TAU, solve
from jisrc.prediction.labels import read_labels

documented = SharedText(
    parameters.documented,
    labels="""
    labels : array of shape (n_atoms,)
        The label of each atom, all numbers or all text. Under a JAX transformation they must be
        numbers, and must not be traced.
    """,
    solve_options="""
    **options : dict
        Further keyword arguments of `solve`, such as `loss` and `tol`.
    """,
)


@pytree
class Classification:
    """What `classify` decides for each sample, and why.

    For a single sample, the shapes have no axis `n_samples`.

    Attributes
    ----------
    labels : array of shape (n_samples,)
        The class with the smallest residual. A zero code ties all classes, and gets the one with
        the most atoms.
    classes : array of shape (n_classes,)
        The distinct labels, sorted.
    residuals : array of shape (n_samples, n_classes)
        The norm of what each class's part of the code leaves of the observed entries.
    concentration : array of shape (n_samples,)
        The sparsity concentration index of Wright et al. (2009). It is 1 if one class has all of
        the code, and 0 if all have equal parts. A low value suggests a sample of no known class.
    empty : boolean array of shape (n_samples,)
        Whether the sample had no observed entry.
    solution : Solution
        The codes, the completed samples and the duality gaps.
    """

    labels: Array
    classes: Array
    residuals: Array
    concentration: Array
    empty: Array
    solution: Solution


@documented
@default_settings()
def classify(
    dictionary: Any,
    labels: Any,
    samples: Any,
    mask: Any = None,
    tau: Any = None,
    **options: Any,
) -> Classification:
    """Label samples that have missing entries, by sparse representation (ISRC).

    `solve` codes each sample's observed entries on all atoms. The class whose atoms alone rebuild
    those entries best is the label. Nothing is rescaled. It works under `jax.jit` and `jax.vmap`.

    Parameters
    ----------
    $dictionary
    $labels
    $samples
    tau : float or array of shape (n_samples,), default=None
        The weight of the misfit against the code's L1 norm. The default suits rows of unit norm:
        1000, or 1 for the absolute loss.
    $solve_options

    Returns
    -------
    Classification
        `labels` has shape (n_samples,), and `residuals` has shape (n_samples, n_classes).

    References
    ----------
    Shi, Zheng and Yang (2015), section 3.3.

    Examples
    --------
    >>> import jisrc
    >>> found = jisrc.classify(np.eye(3), ["a", "b", "b"], [np.nan, 0.0, 2.0])
    >>> print(found.labels, found.residuals.round(2))
    b [2. 0.]
    """
    dictionary = prepare(dictionary)
    classes = read_labels(labels, dictionary.atoms)
    observed = dictionary.observe(samples, mask)
    solution = solve(dictionary, observed.values, observed.mask, tau, **options)
    residuals, masses = stratum_residuals(dictionary, classes.strata, observed, solution.codes)
    return Classification(
        classes.lowest(residuals),
        classes.names,
        residuals,
        concentration_index(masses),
        namespace(observed).logical_not(observed.mask.any(axis=-1)),
        solution,
    )


def concentration_index(masses: Array) -> Array:
    """`Classification.concentration`, from each class's part of ‖codes‖₁."""
    xp, count, total = namespace(masses), masses.shape[-1], masses.sum(axis=-1)
    largest = masses.max(axis=-1) / xp.where(total > 0, total, 1)
    return largest if count == 1 else xp.clip((count * largest - 1) / (count - 1), 0, 1)


@documented
@default_settings()
def nearest_neighbour(dictionary: Any, labels: Any, samples: Any, mask: Any = None) -> Array:
    """Give each sample the label of the atom that is nearest to it on its observed entries.

    A sample with nothing observed gets the class with the most atoms. So does a traced sample with
    an observed infinity, which cannot be refused.

    Parameters
    ----------
    $dictionary
    $labels
    $samples

    Returns
    -------
    array of shape (n_samples,)
        The labels, or one label for a single sample.

    References
    ----------
    Cover and Hart (1967). Shi, Zheng and Yang (2015) use it as a baseline.

    Examples
    --------
    >>> import jisrc
    >>> print(jisrc.nearest_neighbour(np.eye(3), ["a", "b", "c"], [np.nan, 0.1, 0.8]))
    c
    """
    dictionary = prepare(dictionary)
    classes = read_labels(labels, dictionary.atoms)
    observed, (of_atom, sizes) = dictionary.observe(samples, mask), classes.strata
    dtype = np.result_type(dictionary.atoms.dtype, observed.values.dtype)
    atoms = dictionary.on_device(dtype, observed)
    find = functools.partial(nearest_atoms, atoms)
    xp = namespace(nearest := map_samples(find, observed, max(atoms.shape), dtype))
    usable = observed.mask.any(axis=-1) & xp.isfinite(observed.values).all(axis=-1)
    return classes.name(xp.where(usable, xp.asarray(of_atom)[nearest], sizes.argmax()))


def nearest_on_host(atoms: Array, samples: Observed) -> Array:
    """For each sample, the atom that minimises ‖mask ⊙ (sample − atom)‖. It compiles nothing."""
    # Centring changes no distance, and keeps a common offset from cancelling their digits.
    centre = atoms.mean(axis=0)
    atoms, values = atoms - centre, samples.restrict(samples.values - centre)
    return (samples.mask.astype(atoms.dtype) @ (atoms * atoms).T - 2 * values @ atoms.T).argmin(1)


nearest_atoms = compiled(nearest_on_host)


@documented
@default_settings()
def zero_filled_src(
    dictionary: Any,
    labels: Any,
    samples: Any,
    mask: Any = None,
    tau: Any = DEFAULT_TAU,
    **options: Any,
) -> Classification:
    """Classify by plain SRC, after the missing entries have been set to zero.

    The zeros are taken for data, so this shows how much `classify` gains by leaving them out.

    Parameters
    ----------
    $dictionary
    $labels
    $samples
    tau : float or array of shape (n_samples,), default=1000.0
        The weight of the misfit against the code's L1 norm. The default suits rows of unit norm.
    $solve_options

    Returns
    -------
    Classification
        As from `classify`, for samples in which every entry counts as observed.

    References
    ----------
    Wright, Yang, Ganesh, Sastry and Ma (2009). Shi, Zheng and Yang (2015) use it as a baseline.

    Examples
    --------
    The sample is the first atom with a hole, but a zero in that hole makes it like the second.

    >>> import jisrc
    >>> atoms = np.array([[1.0, 1.0, 0.0], [0.0, 0.9, 0.1], [0.0, 0.0, 1.0]])
    >>> task = atoms, ["a", "b", "b"], [np.nan, 1.0, 0.0]
    >>> print(jisrc.zero_filled_src(*task).labels, jisrc.classify(*task).labels)
    b a
    """
    dictionary = prepare(dictionary)
    zero_filled = dictionary.observe(samples, mask).values
    return classify(dictionary, labels, zero_filled, None, tau, **options)
