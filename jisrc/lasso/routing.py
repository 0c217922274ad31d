"""The default solver, which gives each sample to the engine that suits it.

Pivoting is fastest while the support is small, and its cost grows as the cube of the support.
ADMM costs the same for any support, and gets near the optimum sooner than it proves it. So a few
slots are tried first, then ADMM, then enough slots for what ADMM found, and last float64.
"""

from typing import Any

import numpy as np

from jisrc.core.batching import chunk_size
from jisrc.core.compilation import pytree
from jisrc.core.hardware import CPU, hardware
from jisrc.lasso.admm import ADMM, few_atoms
from jisrc.lasso.engine import Stage, SteppedEngine
from jisrc.lasso.engines.active_set import SPARE_CAPACITY, ActiveSet
from jisrc.lasso.engines.gram_admm import GramADMM
from jisrc.lasso.engines.graph_admm import GraphADMM
from jisrc.lasso.forecast import likely_support
from jisrc.lasso.runs import HostRun
from jisrc.lasso.solver import Solver

# So many samples show whether a batch's codes fit in few slots.
SCOUTS = 8
# A float64 Gram matrix of this many atoms takes 134 MB.
MOST_GRAM_ATOMS = 4096


@pytree
class Automatic(Solver):
    """Right on every shape of problem. A step is a pivot or a round of ADMM."""

    def default_max_steps(self, atoms: int, features: int) -> int:
        return 5000 + 200 * min(atoms, features)

    def stages(self, atoms: int, features: int) -> list[Stage]:
        most = most_slots(atoms, features)
        last = Stage(ActiveSet(most))
        if few_atoms(atoms, features):
            return [admm_stage(atoms, features, CPU.lanes), last]
        if most <= 128:
            return [last]
        middle = [Stage(ActiveSet(256))] if most > 384 else []
        return [Stage(ActiveSet(96)), admm_stage(atoms, features, CPU.lanes), *middle, last]

    def unrolled(self, atoms: int, features: int) -> SteppedEngine:
        return ADMM().unrolled(atoms, features)

    def solve_on_host(self, run: HostRun) -> None:
        atoms, features = run.dictionary.atoms.shape
        rows, dtype = run.pending(), self.precision(run)
        # The Gram matrix must be small, and there must be samples enough to pay for it.
        worth_gram = atoms <= min(MOST_GRAM_ATOMS, 32 * len(rows)) and len(rows) >= SCOUTS
        complete = worth_gram and run.make_complete()
        width = None if complete else run.gather_width()
        pivoting, tall = Pivoting(run, width, complete), few_atoms(atoms, features)

        # On few atoms ADMM beats even a few slots, if its model has many entries to go by.
        crowded = tall and len(rows) >= SCOUTS and (complete or (width or features) > 768)
        if not crowded:
            slots = 48 if likely_support(run.dictionary.atoms, run.problems) <= 25 else 96
            crowded = not pivoting.try_few_slots(slots, rows, dtype)
        if crowded:
            gram = tall and complete and dtype == np.float32
            stage = admm_stage(atoms, features, len(rows), gram)
            run.apply(stage, run.pending(), np.float64 if gram else dtype)
        pivoting.finish(dtype)

    def carry_out(self, run: HostRun, first: Stage) -> None:
        super().carry_out(run, first)
        Pivoting(run, run.gather_width(), False).finish(self.precision(run))


class Pivoting:
    """The active-set engine on one run, with the number of slots left open."""

    def __init__(self, run: HostRun, width: int | None, complete: bool) -> None:
        atoms, features = run.dictionary.atoms.shape
        self.run, self.width, self.complete = run, width, complete
        self.most = most_slots(atoms, width or features)

    def apply(self, slots: int, rows: np.ndarray, dtype: Any) -> None:
        slots = min(slots, self.most)
        # A Gram row is as long as the dictionary, so it pays only with many features a slot.
        gram = self.complete and self.run.dictionary.atoms.shape[1] >= 6 * slots
        engine = ActiveSet(slots, self.width, gram)
        # Padded rows cost little here, so one size of chunk serves all batches of two or more.
        most = 1 if len(self.run.problems.tol) == 1 else 32
        size = (
            chunk_size(2**30, max(self.run.dictionary.atoms.shape), most)
            if hardware().sequential
            else None
        )
        self.run.apply(Stage(engine), rows, np.float64 if gram else dtype, size)

    def try_few_slots(self, slots: int, rows: np.ndarray, dtype: Any) -> bool:
        """Solve some of `rows`, and the rest too if most of those fitted. Says whether they did."""
        scouts = rows[:: max(1, len(rows) // SCOUTS)][:SCOUTS] if slots < self.most else rows
        self.apply(slots, scouts, dtype)
        if slots < self.most and len(self.run.pending(scouts)) > len(scouts) / 2:
            return False
        self.apply(slots, np.setdiff1d(rows, scouts, assume_unique=True), dtype)
        return True

    def finish(self, dtype: Any) -> None:
        """Solve what is pending with ever more slots, in `dtype` and then in float64."""
        support = self.run.progress.best.support
        for precision in dict.fromkeys([dtype, np.float64]):
            rows, slots = self.run.pending(), 0
            while len(rows) and slots < self.most:
                slots = next_slots(max(slots + 1, 1.3 * np.median(support[rows]) + 16))
                self.apply(slots, rows, precision)
                rows = self.run.pending(rows)
                # The others were stopped by rounding. In the last precision, make sure of that.
                full = slots // 2 if precision == np.float64 else slots - SPARE_CAPACITY
                rows = rows[support[rows] > full]


def most_slots(atoms: int, entries: int) -> int:
    """Slots enough for any problem, since no optimum needs more atoms than observed entries."""
    return min(atoms, entries + 16)


def next_slots(least: float) -> int:
    """The first of 96, 192, 288, 384, 576, 864, … that reaches `least`. Each compiles anew."""
    slots = 96
    while slots < least:
        slots += 96 if slots < 384 else slots // 2
    return slots


def admm_stage(atoms: int, features: int, count: int, complete: bool = False) -> Stage:
    """ADMM on `count` samples, which hands each over when pivoting would finish it sooner."""
    idle = max(1, CPU.lanes / 2 / count)
    if few_atoms(atoms, features):
        return Stage(GramADMM(complete=complete), np.full(atoms + 1, 20 / idle, np.float32))
    # Costs in floating-point operations at the GEMM rate. Pivots run at a tenth of it.
    engine, slots = GraphADMM(), 1.3 * np.minimum(np.arange(atoms + 1), features) + 16
    step = 2 * engine.inner_steps * features * (2 * atoms + features)
    pivoting = 2e7 + 6 * slots**3 + 2 * slots**2 * features
    return Stage(engine, np.minimum(pivoting / (step * idle), 1e3).astype(np.float32))
