"""ADMM that shares its heavy work across masks and stops on the duality gap."""

import numpy as np

from jisrc.core.arrays import Scalar, check_number, is_traced
from jisrc.core.compilation import pytree
from jisrc.lasso.engine import Stage
from jisrc.lasso.engines.gram_admm import GramADMM
from jisrc.lasso.engines.graph_admm import GraphADMM
from jisrc.lasso.problem import Problem
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver

# As a rule of thumb, rounding holds up a gap that float32 cannot close in this many more steps.
FLOAT32_STEPS = 200


def few_atoms(atoms: int, features: int) -> bool:
    """Whether a dictionary has the paper's shape, for which `GramADMM` is the faster form."""
    return features >= 2 * atoms


@pytree
class ADMM(Solver):
    """ADMM with one matrix inverse for all masks. It stops when the duality gap is under `tol`.

    With at least twice as many features as atoms it works on the atoms' Gram matrix, and otherwise
    in graph form. A step is 24 or 10 iterations, and one computation of the gap. Both forms slow
    down when a code uses nearly as many atoms as there are observed entries. The default solver
    finishes such samples by pivoting.

    Parameters
    ----------
    rho : float, default=None
        The penalty parameter ρ, for atoms of unit norm and the objective divided by 2τ. By default
        it is chosen from the data.
    relaxation : float, default=1.8
        The over-relaxation, between 0 and 2. Plain ADMM has 1.

    References
    ----------
    Boyd, Parikh, Chu, Peleato and Eckstein (2011). The graph form is by Parikh and Boyd (2014).

    Examples
    --------
    >>> import jisrc
    >>> solver = jisrc.ADMM(relaxation=1.5)
    >>> jisrc.solve(np.eye(3), [1.0, 1.0, np.nan], tau=5.0, solver=solver).codes.round(2)
    array([0.9, 0.9, 0. ])
    """

    rho: Scalar | None = None
    relaxation: Scalar = 1.8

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

    def solve_on_host(self, run: HostRun, stages: list[Stage]) -> None:
        """Start again in float64 where float32 could not close the gap in good time."""
        if run.dtype == np.float32:
            patience = np.full(len(run.dictionary.atoms) + 1, FLOAT32_STEPS, np.float32)
            run.apply(stages[0]._replace(patience=patience), run.pending(), np.float32)
        run.apply(stages[0], run.pending(), np.float64)
