"""The two classifiers with which the paper compares ISRC."""

import functools
from typing import Any

import numpy as np

from jisrc.core.arrays import Array, namespace
from jisrc.core.batching import map_samples
from jisrc.core.compilation import compiled
from jisrc.core.observed import Observed
from jisrc.core.settings import default_settings
from jisrc.lasso.dictionary import prepare
from jisrc.lasso.solve import DEFAULT_TAU, observe_for
from jisrc.recognition.classes import read_labels
from jisrc.recognition.classify import Classification, classify


@default_settings()
def nearest_neighbour(dictionary: Any, labels: Any, samples: Any, mask: Any = None) -> Array:
    """The label of the atom that is nearest to each sample on the sample's observed entries.

    A sample with nothing observed gets the class with the most atoms. So does a traced sample with
    an observed infinity, which cannot be refused.
    """
    dictionary = prepare(dictionary)
    classes = read_labels(labels, dictionary.atoms)
    observed = observe_for(dictionary, samples, mask)
    dtype = np.result_type(dictionary.atoms.dtype, observed.values.dtype)
    atoms = dictionary.on_device(dtype, observed)
    nearest = map_samples(
        functools.partial(nearest_atoms, atoms), observed, max(atoms.shape), dtype
    )
    xp = namespace(nearest)
    usable = observed.mask.any(axis=-1) & xp.isfinite(observed.values).all(axis=-1)
    index = xp.where(usable, xp.asarray(classes.of_atom)[nearest], classes.sizes.argmax())
    return classes.name(index)


def nearest_on_host(atoms: Array, samples: Observed) -> Array:
    """For each sample, the atom that minimises ‖mask ⊙ (sample − atom)‖. It compiles nothing."""
    # Centring changes no distance, and keeps a common offset from cancelling their digits.
    centre = atoms.mean(axis=0)
    atoms, values = atoms - centre, samples.restrict(samples.values - centre)
    return (samples.mask.astype(atoms.dtype) @ (atoms * atoms).T - 2 * values @ atoms.T).argmin(1)


nearest_atoms = compiled(nearest_on_host)


@default_settings()
def zero_filled_src(
    dictionary: Any,
    labels: Any,
    samples: Any,
    mask: Any = None,
    tau: Any = DEFAULT_TAU,
    **options: Any,
) -> Classification:
    """SRC as the paper runs it: hidden entries become zeros, which are then taken as observed."""
    dictionary = prepare(dictionary)
    return classify(
        dictionary, labels, observe_for(dictionary, samples, mask).values, None, tau, **options
    )
