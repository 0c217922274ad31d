"""Find a sample's grossly wrong entries, so that it can be coded without them."""

from typing import NamedTuple

import numpy as np

from jisrc.core.observed import Observed
from jisrc.kernels.coder import Atoms, Limits
from jisrc.kernels.linear import LassoCoder

# The τ of the squared loss on the entries that a robust fit trusts. It is a rule of thumb.
REFIT_TAU = 100.0


class Robustness(NamedTuple):
    """How a model meets gross errors. The fields are the parameters of `ISRCClassifier`.

    The loss may also be "auto", which tries the absolute loss on samples that look corrupted.
    """

    loss: str = "squared"
    delta: float | None = None
    refits: int = 2


def trim(
    coder: LassoCoder,
    atoms: Atoms,
    samples: Observed,
    codes: np.ndarray,
    rounds: int,
    limits: Limits,
) -> Observed:
    """Hide the entries that `codes` miss most, and in later rounds those that `coder` misses most.

    As in least trimmed squares (Rousseeuw, 1984), half of the entries that the codes could not fit
    anyway are hidden, and one that is hidden may come back in the next round.
    """
    trusted = samples
    for done in range(rounds):
        codes = coder.encode(atoms, trusted, limits).codes if done else codes
        misses = np.abs(samples.values - coder.rebuild(atoms, trusted, codes))
        misses[~samples.mask] = np.inf
        kept = (samples.mask.sum(axis=1) + np.count_nonzero(codes, axis=1)) // 2
        kept = kept.clip(max=misses.shape[1] - 1)[:, None]
        trusted = samples.keep(misses <= np.take_along_axis(np.sort(misses), kept, axis=1))
    return trusted
