"""Sparse recovery: find a code with few non-zeros for each sample, from its observed entries.

Each method takes `(atoms, samples, mask)` and its settings by name, and returns a `Recovery`.
"""

import functools
from collections.abc import Callable
from typing import Any

from jisrc.core.arrays import check_settings
from jisrc.recovery.convex import (
    basis_pursuit,
    elastic_net,
    lars,
    lasso,
    reweighted_l1,
    sqrt_lasso,
)
from jisrc.recovery.cosamp import cosamp, htp, subspace_pursuit
from jisrc.recovery.diagnostics import (
    effective_noise_penalty,
    exact_recovery_coefficient,
    guaranteed_sparsity,
    mutual_coherence,
    restricted_isometry_bound,
)
from jisrc.recovery.irls import irls
from jisrc.recovery.method import Recovery
from jisrc.recovery.path import Path, lasso_path
from jisrc.recovery.proximal_gradient import amp, fista, group_lasso, ista
from jisrc.recovery.pursuits import block_omp, gomp, mp, ols, omp
from jisrc.recovery.thresholding import biht, half_thresholding, iht, niht

# What the estimators accept as a method's name.
METHODS: dict[str, Callable[..., Recovery]] = {
    method.__name__: method
    for family in [
        (lasso, lars, fista, ista, amp, elastic_net, group_lasso, sqrt_lasso, basis_pursuit),
        (reweighted_l1, irls, half_thresholding),
        (mp, omp, ols, gomp, block_omp, cosamp, subspace_pursuit),
        (iht, niht, htp, biht),
    ]
    for method in family
}


def by_name(name: str, settings: dict[str, Any]) -> Callable[..., Recovery]:
    """The method called `name`, with those `settings` bound that are not None.

    Raises `ValueError` if the method does not take one of them.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    check_settings(name, METHODS[name], settings)
    return functools.partial(METHODS[name], **settings)


__all__ = [
    "METHODS",
    "Path",
    "Recovery",
    "effective_noise_penalty",
    "exact_recovery_coefficient",
    "guaranteed_sparsity",
    "lasso_path",
    "mutual_coherence",
    "restricted_isometry_bound",
    *METHODS,
]
