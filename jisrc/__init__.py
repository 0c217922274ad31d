"""Classify, complete and clean data with missing entries by sparse representation.

Names are imported on first use, so that the command's `--help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jisrc.coding.admm import ADMM
    from jisrc.coding.dictionary import Dictionary, prepare
    from jisrc.coding.paper_admm import PaperADMM, TwoBlockADMM
    from jisrc.coding.solution import Solution
    from jisrc.coding.solve import solve
    from jisrc.recognition.baselines import nearest_neighbour, zero_filled_src
    from jisrc.recognition.classify import Classification, classify

_HOMES = {
    "ADMM": "coding.admm",
    "Classification": "recognition.classify",
    "Dictionary": "coding.dictionary",
    "PaperADMM": "coding.paper_admm",
    "Solution": "coding.solution",
    "TwoBlockADMM": "coding.paper_admm",
    "classify": "recognition.classify",
    "nearest_neighbour": "recognition.baselines",
    "prepare": "coding.dictionary",
    "solve": "coding.solve",
    "zero_filled_src": "recognition.baselines",
}

__all__ = [
    "ADMM",
    "Classification",
    "Dictionary",
    "PaperADMM",
    "Solution",
    "TwoBlockADMM",
    "classify",
    "nearest_neighbour",
    "prepare",
    "solve",
    "zero_filled_src",
]


def __getattr__(name: str) -> Any:
    if name in ("estimators", "tuning"):
        return import_module(f"jisrc.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jisrc' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"jisrc.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
