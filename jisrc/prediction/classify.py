"""ISRC: code a sample, then choose the class that rebuilds its observed entries best."""

from typing import Any

from jisrc.core.arrays import Array, namespace
from jisrc.core.compilation import pytree
from jisrc.core.settings import default_settings
from jisrc.kernels.residuals import stratum_residuals
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.solution import Solution
from jisrc.lasso.solve import observe_for, solve
from jisrc.prediction.labels import read_labels
from jisrc.prediction.parameters import documented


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
    observed = observe_for(dictionary, samples, mask)
    solution = solve(dictionary, *observed, tau, **options)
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
