"""Classify, complete and clean data with missing entries by sparse representation.

Names are imported on first use, so that the command's `--help` does not wait for JAX.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jisrc.core.sharding import sharded as sharded
    from jisrc.core.streaming import stream as stream
    from jisrc.lasso.admm import ADMM as ADMM
    from jisrc.lasso.dictionary import Dictionary as Dictionary
    from jisrc.lasso.dictionary import prepare as prepare
    from jisrc.lasso.paper_admm import PaperADMM as PaperADMM
    from jisrc.lasso.paper_admm import TwoBlockADMM as TwoBlockADMM
    from jisrc.lasso.solution import Solution as Solution
    from jisrc.lasso.solve import solve as solve
    from jisrc.prediction.baselines import nearest_neighbour as nearest_neighbour
    from jisrc.prediction.baselines import zero_filled_src as zero_filled_src
    from jisrc.prediction.classify import Classification as Classification
    from jisrc.prediction.classify import classify as classify


def _lazily(package: str, modules: dict[str, str]) -> tuple[list[str], Callable, Callable]:
    """A package's `__all__`, `__getattr__` and `__dir__`, from the names in each of its modules.

    A module with no names stands for itself.
    """
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def get(name: str) -> Any:
        if modules.get(name) == "":
            return import_module(f"{package}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), get, lambda: sorted(homes)


__all__, __getattr__, __dir__ = _lazily(
    __name__,
    {
        "lasso.admm": "ADMM",
        "lasso.dictionary": "Dictionary prepare",
        "lasso.paper_admm": "PaperADMM TwoBlockADMM",
        "lasso.solution": "Solution",
        "lasso.solve": "solve",
        "core.sharding": "sharded",
        "core.streaming": "stream",
        "prediction.baselines": "nearest_neighbour zero_filled_src",
        "prediction.classify": "Classification classify",
        **dict.fromkeys(["dictionary", "estimators", "lowrank", "recovery", "tuning"], ""),
    },
)
