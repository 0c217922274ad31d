"""Learn atoms from rows that may have missing entries."""

from jisrc.dictionary.ksvd import ksvd
from jisrc.dictionary.online import Learner, online_learning
from jisrc.dictionary.spca import sparse_pca

__all__ = ["Learner", "ksvd", "online_learning", "sparse_pca"]
