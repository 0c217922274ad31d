"""Rubin's rules, beside the imputer whose draws they pool. Lazy imports reach only submodules."""

from jisrc.imputation.pooling import Pooled, pool

__all__ = ["Pooled", "pool"]
