"""What `solve` asks of a solver."""

from typing import Any

from jisrc.core.arrays import Array
from jisrc.lasso.engine import Engine, Stage, SteppedEngine
from jisrc.lasso.forecast import working_precision
from jisrc.lasso.problem import Problem
from jisrc.lasso.runs import HostRun


class Solver:
    """A user's choice of method, which names the engines to run. A solver is a `pytree`.

    A class that is both an `Engine` and a `Solver` need override nothing here.
    """

    def stages(self, atoms: int, features: int) -> list[Stage]:
        """The engines to run in turn, chosen from the dictionary's shape alone."""
        assert isinstance(self, Engine)
        return [Stage(self)]

    def scheduled_stages(
        self, atoms: int, features: int, settings: dict[str, Array]
    ) -> list[Stage]:
        """Stages of which the first opens with the `settings` of a schedule."""
        first, *rest = self.stages(atoms, features)
        return [first._replace(opening=settings), *rest]

    def unrolled(self, atoms: int, features: int) -> SteppedEngine:
        """The engine whose steps a schedule sets."""
        engine = self.scheduled_stages(atoms, features, {})[0].engine
        assert isinstance(engine, SteppedEngine)
        return engine

    def default_max_steps(self, atoms: int, features: int) -> int:
        """The step limit when the caller gives none."""
        return 2000

    def check(self, problems: Problem) -> None:
        """Raise if the settings are wrong, or do not suit `problems`."""

    def precision(self, atoms: Array, problems: Problem) -> Any:
        """The type in which to work on concrete data."""
        return working_precision(atoms, problems)

    def solve_on_host(self, run: HostRun, stages: list[Stage]) -> None:
        """Solve concrete problems. A solver that looks at their masks may pick other `stages`."""
        for stage in stages:
            run.apply(stage, run.pending(), run.dtype)
