"""The parameters that the recovery methods share: their types, their checks and their text."""

from typing import Any, NamedTuple

import numpy as np

from jisrc.core.arrays import Array, check_count, check_shape
from jisrc.core.docstrings import SharedText
from jisrc.core.observed import Observed
from jisrc.lasso import parameters
from jisrc.lasso.dictionary import Dictionary, prepare

# A whole number, which a caller may trace.
Count = int | Array

DEFAULT_TOL = 1e-6


class Inputs(NamedTuple):
    """The first three arguments of every method, checked."""

    dictionary: Dictionary
    observed: Observed

    def read_groups(self, groups: Any) -> np.ndarray:
        """Each atom's group as a number from 0, from a label for each atom or the groups' size."""
        n_atoms = len(self.dictionary.atoms)
        if np.ndim(groups) == 0:
            check_count("groups", groups)
            return np.arange(n_atoms, dtype=np.int32) // int(groups)
        check_shape("groups", np.asarray(groups), [(n_atoms,)], f"there are {n_atoms} atoms")
        return np.unique(groups, return_inverse=True)[1].astype(np.int32)


def read(atoms: Any, samples: Any, mask: Any) -> Inputs:
    dictionary = prepare(atoms)
    return Inputs(dictionary, dictionary.observe(samples, mask))


documented = SharedText(
    parameters.documented,
    atoms="""
    atoms : array of shape (n_atoms, n_features), or Dictionary
        The atoms as rows, or what `jisrc.prepare` made of them. They must be complete, and need no
        unit norm.
    """,
    feature_mask="""
    mask : boolean array of shape (n_features,), default=None
        True for the features that are observed. By default all are.
    """,
    seed="""
    seed : int or numpy.random.Generator, default=0
        The seed of the random draws.
    """,
    alpha="""
    alpha : float, default=None
        The weight of the penalty. By default each sample gets a hundredth of the smallest weight
        that would make its code zero.
    """,
    weights="""
    weights : array of shape (n_atoms,), default=None
        A positive factor on each atom's part of the penalty. By default all are 1.
    """,
    positive="""
    positive : bool, default=False
        Whether the codes must not be negative.
    """,
    groups="""
    groups : int or array of shape (n_atoms,), default=2
        A group label for each atom, or the number of consecutive atoms in each group.
    """,
    noise_bound="""
    noise : float, default=0.0
        The largest norm that a sample's residual may have on its observed entries.
    """,
    n_nonzero_coefs="""
    n_nonzero_coefs : int, default=None
        The most atoms in a code. A sample never gets more atoms than it has observed entries. The
        default is a tenth of the features, but at most an eighth of the sample's observed entries,
        rounded up.
    """,
    noise_stop="""
    noise : float, default=None
        Stop when the norm of the residual is at most this. If it is given, `n_nonzero_coefs` has no
        default limit.
    """,
    gap_tol="""
    tol : float, default=1e-6
        The relative duality gap at which a sample has converged.
    """,
    change_tol="""
    tol : float, default=1e-6
        A sample has converged when a step changes its fit by at most this fraction of its norm.
    """,
    greedy_limits="""
    tol : float, default=0.0
        Stop when no normalised atom has a correlation with the residual above this fraction of the
        sample's norm.
    max_steps : int, default=None
        The most steps for one sample, each of which adds one atom. A sample that needs more has not
        converged. By default there is no limit.
    """,
    homotopy_steps="""
    max_steps : int, default=None
        The most changes of the support for one sample. The default is
        10 min(n_atoms, n_features) + n_atoms + 100.
    """,
    gradient_steps="""
    max_steps : int, default=None
        The most steps for one sample. By default `lars` solves the samples that have not converged
        in 5,000 steps, as this method is very slow on atoms that are much alike.
    """,
    steps_100="""
    max_steps : int, default=100
        The most steps for one sample.
    """,
    steps_20_000="""
    max_steps : int, default=20_000
        The most steps for one sample.
    """,
    returns_certified="""
    Recovery
        `codes` has shape (n_samples, n_atoms). The criterion is "duality gap", so `gap` is a proven
        bound on the objective's relative excess over its minimum.
    """,
    returns_settled="""
    Recovery
        `codes` has shape (n_samples, n_atoms). The criterion is "relative change", so `converged`
        says that the method has settled, and not that the code is the sparsest.
    """,
    returns_stopped="""
    Recovery
        `codes` has shape (n_samples, n_atoms). The criterion is "stopping rule": `gap` is 0 where
        the pursuit ended by `n_nonzero_coefs`, `noise` or `tol`, and infinite where it ran out of
        steps or no code meets `noise`.
    """,
    problem="""
    A sample is made of four of 96 atoms, and a fifth of its entries are missing.

    >>> atoms = np.random.default_rng(0).normal(size=(96, 64))
    >>> sample = [2, -1, 1, 3] @ atoms[[4, 5, 10, 11]]
    >>> sample[::5] = np.nan
    """,
    recovered="""
    >>> np.flatnonzero(codes), codes[codes != 0].round(1)
    (array([ 4,  5, 10, 11]), array([ 2., -1.,  1.,  3.]))
    """,
)
