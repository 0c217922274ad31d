"""Matrices to factors: completion, robust PCA, subspace clustering, NMF and sketches."""

from jisrc.lowrank.choosing import Completion, complete
from jisrc.lowrank.clustering import low_rank_representation, sparse_representation
from jisrc.lowrank.completion.factorisation import als, scaled_gd
from jisrc.lowrank.completion.singular_values import (
    incoherence,
    nuclear_norm,
    one_bit,
    recover_matrix,
    soft_impute,
    soft_impute_path,
    svp,
    svt,
    truncated_nuclear_norm,
)
from jisrc.lowrank.nonnegative.fitting import nmf
from jisrc.lowrank.results import Factorisation, LowRank, Separation
from jisrc.lowrank.robust.decomposition import godec, pcp
from jisrc.lowrank.sketching.cur import Columns, Skeleton, cur, cx
from jisrc.lowrank.sketching.nystroem import Landmarks, nystroem, rbf
from jisrc.lowrank.sketching.svd import randomized_svd, truncated_svd

__all__ = [
    "Columns",
    "Completion",
    "Factorisation",
    "Landmarks",
    "LowRank",
    "Separation",
    "Skeleton",
    "als",
    "complete",
    "cur",
    "cx",
    "godec",
    "incoherence",
    "low_rank_representation",
    "nmf",
    "nuclear_norm",
    "nystroem",
    "one_bit",
    "pcp",
    "randomized_svd",
    "rbf",
    "recover_matrix",
    "scaled_gd",
    "soft_impute",
    "soft_impute_path",
    "sparse_representation",
    "svp",
    "svt",
    "truncated_nuclear_norm",
    "truncated_svd",
]
