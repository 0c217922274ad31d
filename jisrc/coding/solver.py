"""What `solve` asks of a solver."""

from typing import Any

import numpy as np

from jisrc.coding.engine import Stage
from jisrc.coding.lasso import Problem
from jisrc.coding.runs import HostRun


class Solver:
    """A user's choice of method, which names the engines to run. A solver is a `pytree`."""

    def stages(self, atoms: int, features: int) -> list[Stage]:
        """The engines to run in turn, chosen from the dictionary's shape alone."""
        raise NotImplementedError

    def default_max_steps(self, atoms: int, features: int) -> int:
        """The step limit when the caller gives none."""
        return 2000

    def check(self, problems: Problem) -> None:
        """Raise if the settings are wrong, or do not suit `problems`."""

    def precision(self, run: HostRun) -> Any:
        """The type in which to work on concrete data: float32, unless it is too coarse."""
        problems, atoms = run.problems, run.dictionary.atoms
        step = -(-len(problems.tol) // 8)
        with np.errstate(all="ignore"):
            sizes = _typical(np.linalg.norm(atoms[:: -(-len(atoms) // 8)], axis=1))
            sizes *= np.linalg.norm(problems.sample.values[::step], axis=1)
            # The correlations must be known to a small share of the penalty.
            coarse = _typical(sizes / problems.penalty[::step]) > 1e5
            # The engines multiply such sizes with each other.
            coarse |= not (1e-8 < _typical(sizes) < 1e8 or _typical(sizes) == 0)
        return np.float64 if coarse or problems.tol.min() < 3e-6 else np.float32

    def solve_on_host(self, run: HostRun) -> None:
        """Solve concrete problems, whose masks and progress may be looked at."""
        for stage in self.stages(*run.dictionary.atoms.shape):
            run.apply(stage, run.pending(), self.precision(run))


def _typical(values: np.ndarray) -> Any:
    return np.sort(values)[len(values) // 2]
