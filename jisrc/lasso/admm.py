"""ADMM that shares its heavy work across masks and stops on the duality gap."""

import numpy as np

from jisrc.core.arrays import Array, check_number, is_traced
from jisrc.core.compilation import pytree
from jisrc.lasso.engine import Stage
from jisrc.lasso.engines.gram_admm import GramADMM
from jisrc.lasso.engines.graph_admm import GraphADMM
from jisrc.lasso.problem import Problem
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver

FLOAT32_STEPS = 200


def few_atoms(atoms: int, features: int) -> bool:
    """Whether a dictionary has the paper's shape, for which `GramADMM` is the faster form."""
    return features >= 2 * atoms


@pytree
class ADMM(Solver):
    """ADMM with one matrix inverse for all masks. It stops when the duality gap is under `tol`.

    With at least twice as many features as atoms it works on the atoms' Gram matrix, and otherwise
    in graph form. A step is a round of 24 or 10 iterations and one certificate. Both forms slow
    down when a code uses nearly as many atoms as there are observed entries; the default solver
    then finishes by pivoting.

    Attributes:
        rho: The penalty parameter, for atoms of unit norm and the objective divided by 2τ.
            By default it is chosen from the data.
        relaxation: Between 0 and 2. Plain ADMM has 1.
    """

    rho: Array = None
    relaxation: Array = 1.8

    def stages(self, atoms: int, features: int) -> list[Stage]:
        form = GramADMM if few_atoms(atoms, features) else GraphADMM
        return [Stage(form(self.rho, self.relaxation))]

    def default_max_steps(self, atoms: int, features: int) -> int:
        return 1000

    def check(self, problems: Problem) -> None:
        check_number("relaxation", self.relaxation)
        if not is_traced(self.relaxation) and self.relaxation >= 2:
            raise ValueError(f"relaxation must be below 2, got {self.relaxation}")
        if self.rho is not None:
            check_number("rho", self.rho)

    def carry_out(self, run: HostRun, first: Stage) -> None:
        """Start again in float64 where float32 could not close the gap in good time."""
        if self.precision(run) == np.float32:
            patience = np.full(len(run.dictionary.atoms) + 1, FLOAT32_STEPS, np.float32)
            run.apply(first._replace(patience=patience), run.pending(), np.float32)
        run.apply(first, run.pending(), np.float64)
