"""What `solve` asks of a solver."""

from typing import Any

from jisrc.lasso.engine import Stage, SteppedEngine
from jisrc.lasso.forecast import working_precision
from jisrc.lasso.problem import Problem
from jisrc.lasso.runs import HostRun


class Solver:
    """A user's choice of method, which names the engines to run. A solver is a `pytree`."""

    def stages(self, atoms: int, features: int) -> list[Stage]:
        """The engines to run in turn, chosen from the dictionary's shape alone."""
        raise NotImplementedError

    def unrolled(self, atoms: int, features: int) -> SteppedEngine:
        """The engine whose steps a schedule sets."""
        engine = self.stages(atoms, features)[0].engine
        assert isinstance(engine, SteppedEngine)
        return engine

    def default_max_steps(self, atoms: int, features: int) -> int:
        """The step limit when the caller gives none."""
        return 2000

    def check(self, problems: Problem) -> None:
        """Raise if the settings are wrong, or do not suit `problems`."""

    def precision(self, run: HostRun) -> Any:
        """The type in which to work on concrete data."""
        return working_precision(run.dictionary.atoms, run.problems)

    def solve_on_host(self, run: HostRun) -> None:
        """Solve concrete problems, whose masks and progress may be looked at."""
        self.carry_out(run, self.stages(*run.dictionary.atoms.shape)[0])

    def carry_out(self, run: HostRun, first: Stage) -> None:
        """Run the stage `first` on concrete problems, and whatever must follow it."""
        run.apply(first, run.pending(), self.precision(run))
