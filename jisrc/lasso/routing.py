"""The default solver, which gives each sample to the engine that suits it.

Pivoting is fastest while the support is small, and its cost grows as the cube of the support.
ADMM costs the same for any support, and gets near the optimum sooner than it proves it. So a small
working set is tried first, then ADMM, then a working set that holds what ADMM found, and last
float64.
"""

from typing import Any

import numpy as np

from jisrc.core.arrays import Array
from jisrc.core.compilation import pytree
from jisrc.core.hardware import CPU, hardware
from jisrc.lasso.admm import few_atoms
from jisrc.lasso.engine import Stage
from jisrc.lasso.engines.active_set import SPARE_CAPACITY, ActiveSet
from jisrc.lasso.engines.gram_admm import GramADMM
from jisrc.lasso.engines.graph_admm import GraphADMM
from jisrc.lasso.forecast import likely_support
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver

# This many pilot samples show whether a batch's codes fit in a small working set.
PILOTS = 8
# The capacities of the small working sets. The lesser is for codes that are forecast to have at
# most SMALL_SUPPORT atoms.
SMALL, USUAL, SMALL_SUPPORT = 48, 96, 25
# A working set should hold its support times GROWTH, and MARGIN atoms more.
GROWTH, MARGIN = 1.3, 16
# A Gram matrix is made for at most this many atoms, which take 134 MB in float64, and only if there
# is a sample for every ATOMS_PER_SAMPLE of them.
MOST_GRAM_ATOMS, ATOMS_PER_SAMPLE = 4096, 32


@pytree
class Automatic(Solver):
    """A solver for every shape of problem. A step is a pivot or a round of ADMM."""

    def default_max_steps(self, atoms: int, features: int) -> int:
        return 5000 + 200 * min(atoms, features)

    def stages(self, atoms: int, features: int) -> list[Stage]:
        most = full_capacity(atoms, features)
        last, admm = Stage(ActiveSet(most)), admm_stage(atoms, features, CPU.lanes)
        if few_atoms(atoms, features):
            return [admm, last]
        # A stage is left out if the last one, whose capacity is `most`, would cost little more.
        if most <= 128:
            return [last]
        middle = [Stage(ActiveSet(256))] if most > 384 else []
        return [Stage(ActiveSet(USUAL)), admm, *middle, last]

    def scheduled_stages(
        self, atoms: int, features: int, settings: dict[str, Array]
    ) -> list[Stage]:
        stages = self.stages(atoms, features)
        admm = admm_stage(atoms, features, CPU.lanes)._replace(opening=settings)
        # The schedule comes first, in place of all stages up to ADMM's.
        return [admm, *(stages[2:] or stages[-1:])]

    def solve_on_host(self, run: HostRun, stages: list[Stage]) -> None:
        if stages[0].opening is not None:
            run.apply(stages[0], run.pending(), run.dtype)
            return Pivoting(run, run.gather_width(), False).finish()
        atoms, features = run.dictionary.atoms.shape
        rows, dtype = run.pending(), run.dtype
        many, tall = len(rows) >= PILOTS, few_atoms(atoms, features)
        worth_gram = many and atoms <= min(MOST_GRAM_ATOMS, ATOMS_PER_SAMPLE * len(rows))
        complete = worth_gram and run.make_complete()
        width = None if complete else run.gather_width()
        pivoting = Pivoting(run, width, complete)

        admm_first = tall and many and (complete or (width or features) > hardware().admm_entries)
        if admm_first or not pivoting.try_small_working_set(rows):
            gram = tall and complete and dtype == np.float32
            stage = admm_stage(atoms, features, len(rows), gram)
            run.apply(stage, run.pending(), np.float64 if gram else dtype)
        pivoting.finish()


class Pivoting:
    """The active-set engine on one run, with the capacity of its working set left open."""

    def __init__(self, run: HostRun, width: int | None, complete: bool) -> None:
        self.shape = atoms, features = run.dictionary.atoms.shape
        self.run, self.width, self.complete = run, width, complete
        self.most = full_capacity(atoms, width or features)

    def apply(self, capacity: int, rows: np.ndarray, dtype: Any) -> None:
        capacity = min(capacity, self.most)
        gram = self.complete and self.shape[1] >= hardware().gram_features * capacity
        # Padded rows cost little here, so one size of chunk serves all batches of two or more.
        chunk = 1 if len(self.run.problems.tol) == 1 else 32
        stage = Stage(ActiveSet(capacity, self.width, gram))
        self.run.apply(stage, rows, np.float64 if gram else dtype, chunk)

    def try_small_working_set(self, rows: np.ndarray) -> bool:
        """Solve some pilot samples, and all `rows` if most of those fit. Says whether they did."""
        support = likely_support(self.run.dictionary.atoms, self.run.problems)
        capacity = SMALL if support <= SMALL_SUPPORT else USUAL
        pilots = rows[:: max(1, len(rows) // PILOTS)][:PILOTS] if capacity < self.most else rows
        self.apply(capacity, pilots, self.run.dtype)
        if capacity < self.most and len(self.run.pending(pilots)) > len(pilots) / 2:
            return False
        self.apply(capacity, np.setdiff1d(rows, pilots, assume_unique=True), self.run.dtype)
        return True

    def finish(self) -> None:
        """Solve what is pending in ever larger working sets, and then in float64."""
        support = self.run.progress.best.support
        for precision in dict.fromkeys([self.run.dtype, np.float64]):
            rows, capacity = self.run.pending(), 0
            while len(rows) and capacity < self.most:
                needed = GROWTH * np.median(support[rows]) + MARGIN
                capacity = next_capacity(max(capacity + 1, needed))
                self.apply(capacity, rows, precision)
                rows = self.run.pending(rows)
                # Rows that left room were stopped by rounding. In float64, make sure of that.
                full = capacity // 2 if precision == np.float64 else capacity - SPARE_CAPACITY
                rows = rows[support[rows] > full]


def full_capacity(atoms: int, entries: int) -> int:
    """A capacity that holds any optimum, since none needs more atoms than observed entries."""
    return min(atoms, entries + MARGIN)


def next_capacity(least: float) -> int:
    """The first of 96, 192, 288, 384, 576, 864, … that reaches `least`. Each compiles anew."""
    capacity = USUAL
    while capacity < least:
        capacity += USUAL if capacity < 4 * USUAL else capacity // 2
    return capacity


def admm_stage(atoms: int, features: int, count: int, complete: bool = False) -> Stage:
    """ADMM on `count` samples, which hands each over when pivoting would finish it sooner."""
    # A step costs more for each sample if there are too few to fill the lanes.
    costs, idle = hardware(), max(1, CPU.lanes / 2 / count)
    if few_atoms(atoms, features):
        patience = np.full(atoms + 1, costs.pivoting_steps / idle, np.float32)
        return Stage(GramADMM(complete=complete), patience)
    engine, capacity = GraphADMM(), GROWTH * np.minimum(np.arange(atoms + 1), features) + MARGIN
    step = 2 * engine.inner_steps * features * (2 * atoms + features)
    pivoting = costs.pivoting_overhead + costs.pivoting_factor * capacity**3
    pivoting += 2 * capacity**2 * features
    return Stage(engine, np.minimum(pivoting / (step * idle), 1e3).astype(np.float32))
