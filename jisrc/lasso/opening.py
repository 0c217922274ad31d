"""Any solver, with a schedule as its opening steps."""

from typing import Any

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree
from jisrc.core.hardware import CPU
from jisrc.lasso.engine import Stage
from jisrc.lasso.problem import Problem
from jisrc.lasso.routing import Automatic, admm_stage
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver


@pytree
class Opened(Solver):
    """Follow a schedule's `settings`, then carry on from that state as `solver` would."""

    solver: Solver
    settings: dict[str, Array]

    def stages(self, atoms: int, features: int) -> list[Stage]:
        first, *rest = self.solver.stages(atoms, features)
        if isinstance(self.solver, Automatic) and first.patience is None:
            first, rest = admm_stage(atoms, features, CPU.lanes), rest[1:] or [first]
        return [first._replace(opening=self.settings), *rest]

    def default_max_steps(self, atoms: int, features: int) -> int:
        return self.solver.default_max_steps(atoms, features) + len(self.settings["rho"])

    def check(self, problems: Problem) -> None:
        self.solver.check(problems)

    def precision(self, run: HostRun) -> Any:
        return self.solver.precision(run)

    def solve_on_host(self, run: HostRun) -> None:
        self.solver.carry_out(run, self.stages(*run.dictionary.atoms.shape)[0])
