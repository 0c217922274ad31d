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

# Completion
__all__ = ["Completion", "LowRank", "als", "complete", "incoherence", "recover_matrix", "scaled_gd"]
__all__ += ["nuclear_norm", "one_bit", "soft_impute", "soft_impute_path", "svp", "svt"]
__all__ += ["truncated_nuclear_norm"]
# Robust PCA, subspace clustering and NMF
__all__ += ["Separation", "godec", "pcp"]
__all__ += ["low_rank_representation", "sparse_representation"]
__all__ += ["Factorisation", "nmf"]
# Sketches
__all__ += ["randomized_svd", "truncated_svd"]
__all__ += ["Columns", "Skeleton", "cur", "cx"]
__all__ += ["Landmarks", "nystroem", "rbf"]
