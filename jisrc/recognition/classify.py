"""ISRC: code a sample, then choose the class that rebuilds its observed entries best."""

import functools
from typing import Any

from jisrc.core.arrays import Array
from jisrc.core.batching import map_samples
from jisrc.core.compilation import pytree
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import Dictionary, prepare
from jisrc.lasso.solution import Solution
from jisrc.lasso.solve import observe_for, solve
from jisrc.recognition.classes import Classes, read_labels
from jisrc.recognition.decision import class_evidence, concentration_index


@pytree
class Classification:
    """The decision for each sample.

    Attributes:
        labels: The class with the smallest residual. A zero code ties all classes, and gets the
            one with the most atoms.
        classes: The distinct labels, sorted.
        residuals: (samples, classes): ‖mask ⊙ (sample − the class's part of the fit)‖.
        concentration: The sparsity concentration index, from 0 to 1. A low value suggests that the
            sample is of no known class.
        empty: Whether the sample had no observed entry.
        solution: The codes, completions and certificates.
    """

    labels: Array
    classes: Array
    residuals: Array
    concentration: Array
    empty: Array
    solution: Solution


@default_settings()
def classify(
    dictionary: Any,
    labels: Any,
    samples: Any,
    mask: Any = None,
    tau: Any = None,
    **options: Any,
) -> Classification:
    """Label samples by the rule of Shi, Zheng and Yang (2015), section 3.3.

    `labels` has one number or string for each atom. The other arguments are those of `solve`.

    >>> classify(np.eye(3), ["a", "b", "b"], [np.nan, 0.0, 2.0]).labels
    np.str_('b')
    """
    dictionary = prepare(dictionary)
    classes = read_labels(labels, dictionary.atoms)
    observed = observe_for(dictionary, samples, mask)
    solution = solve(dictionary, *observed, tau, **options)
    residuals, masses = weigh_classes(dictionary, classes, observed, solution.codes)
    return Classification(
        classes.lowest(residuals),
        classes.names,
        residuals,
        concentration_index(masses),
        ~observed.mask.any(axis=-1),
        solution,
    )


def _evidence(atoms: Array, blocks: Array, ends: Array, rows: tuple) -> tuple[Array, Array]:
    return class_evidence(atoms, blocks, ends, *rows)


def weigh_classes(
    dictionary: Dictionary, classes: Classes, observed: Observed, codes: Array
) -> tuple[Array, Array]:
    """`class_evidence` for any number of samples."""
    atoms = dictionary.on_device(codes.dtype, observed, codes)
    blocks = classes.blocks()
    return map_samples(
        functools.partial(_evidence, atoms, *blocks),
        (observed, codes),
        max(atoms.shape),
        codes.dtype,
    )
