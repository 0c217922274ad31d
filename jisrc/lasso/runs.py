"""Run engines over a batch: in threads from the host, or inside the caller's trace."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jisrc.core.arrays import Array
from jisrc.core.batching import absorbing_vmap, chunk_size, for_each_chunk, map_chunks, most_rows
from jisrc.core.compilation import compiled
from jisrc.core.gathering import EIGHTHS, gather_width
from jisrc.core.hardware import hardware
from jisrc.core.observed import Observed
from jisrc.core.settings import varying
from jisrc.lasso.dictionary import Dictionary
from jisrc.lasso.engine import Progress, Stage, improve, pending
from jisrc.lasso.problem import Estimate, Problem, unsolved

_improve = compiled(improve)


class HostRun:
    """Concrete problems, and the progress on them that each engine adds to in place.

    `dtype` is the precision in which work begins. If it is float64 so are the codes, since rounding
    them could cost more than the tolerance.
    """

    def __init__(self, dictionary: Dictionary, problems: Problem, dtype: Any) -> None:
        if dtype == np.float64:
            problems = problems._replace(rounding=np.full(len(problems.tol), np.finfo(float).eps))
        self.dictionary, self.problems, self.dtype = dictionary, problems, dtype
        count, kind = len(problems.tol), np.result_type(problems.sample.values, dtype)
        codes, zeros = np.zeros((count, len(dictionary.atoms)), kind), np.zeros(count, np.int32)
        best = Estimate(codes, zeros + np.inf, zeros + np.inf, zeros.copy())
        self.progress = Progress(best, zeros)

    def pending(self, among: np.ndarray | None = None) -> np.ndarray:
        """The rows that still need work."""
        flags = pending(self.problems, self.progress)
        return np.flatnonzero(flags) if among is None else among[flags[among]]

    def make_complete(self) -> bool:
        """Say whether all masks are equal, and if so blank those features of the atoms instead."""
        values, mask = self.problems.sample
        if (mask[-1] != mask[0]).any() or (mask != mask[0]).any():
            return False
        if not mask[0].all():
            self.dictionary = Dictionary(self.dictionary.atoms * mask[0])
            self.problems = self.problems._replace(
                sample=Observed(values, np.broadcast_to(True, mask.shape))
            )
        return True

    def gather_width(self, eighths: Sequence[int] = EIGHTHS) -> int | None:
        """How many entries hold any sample's observed ones; None if gathering would not pay."""
        large = self.dictionary.atoms.size >= hardware().gather_numbers
        return gather_width(self.problems.sample.mask, eighths) if large else None

    def apply(self, stage: Stage, rows: np.ndarray, dtype: Any, chunk: int | None = None) -> None:
        """Let a stage work on `rows` in `dtype`. A CPU takes `chunk` rows at a time, if given."""
        if not len(rows):
            return
        atoms = self.dictionary.on_device(dtype)
        derived = self.dictionary.derived(stage.engine.derive, dtype)
        size = chunk_size(len(rows), max(atoms.shape))
        if chunk and hardware().sequential:
            size = most_rows(max(atoms.shape), chunk)

        def store(part: np.ndarray, improved: Progress) -> None:
            for whole, new in zip(*map(jax.tree.leaves, (self.progress, improved)), strict=True):
                whole[part] = new

        function = functools.partial(_improve, stage, atoms, derived)
        for_each_chunk(function, (self.problems, self.progress), rows, size, dtype, store)


@compiled
def run_traced(stages: Sequence[Stage], atoms: Array, problems: Problem) -> Progress:
    """Let each stage in turn work on what those before it left pending."""
    # The barrier keeps XLA from factorising constant atoms in its slow interpreter.
    shared = stages, lax.optimization_barrier(atoms)
    values, penalty = problems.sample.values, problems.penalty
    valid = jnp.isfinite(values).all(axis=1) & (penalty > 0) & (penalty < jnp.inf)
    valid &= problems.robust is None or problems.robust.slope > 0
    problems = problems._replace(max_steps=jnp.where(valid, problems.max_steps, 0))
    return absorbing_vmap(_in_turn)(shared, problems)


def _in_turn(shared: tuple[Sequence[Stage], Array], problems: Problem) -> Progress:
    stages, atoms = shared
    count = len(problems.penalty)
    progress = Progress(
        unsolved(jnp.zeros((count, len(atoms)), atoms.dtype)), jnp.zeros(count, jnp.int32)
    )
    progress = varying(progress)
    for stage in stages:

        def apply(progress: Progress, stage: Stage = stage) -> Progress:
            derived = stage.engine.derive(atoms)
            return map_chunks(
                functools.partial(improve, stage, atoms, derived),
                (problems, progress),
                max(atoms.shape),
                atoms.dtype,
            )

        progress = lax.cond(pending(problems, progress).any(), apply, lambda same: same, progress)
    return progress
