"""A benchmark's problem, a judge of answers that trusts no solver, and a stopwatch."""

import time
from typing import NamedTuple

import numpy as np

import jisrc
from experiments import data

ACCURACY = 1e-5


class Cell(NamedTuple):
    """The arguments of `jisrc.solve`."""

    atoms: np.ndarray
    samples: np.ndarray
    mask: np.ndarray
    tau: float

    def first(self, count):
        return self._replace(samples=self.samples[:count], mask=self.mask[:count])


def make_cell(path, masks, tau, count=200):
    """`masks` is an observed fraction, "block" or "mixed". SPAMS needs the atoms distinct."""
    name, rows, labels, shape = data.load(path)
    generator = np.random.default_rng(0)
    train, test = data.split(name, labels, generator)
    samples = rows[generator.choice(test, count)]
    if masks == "block":
        mask = data.block_masks(count, shape or rows.shape[1:], generator)
    else:
        fraction = generator.choice([0.1, 0.3, 0.7, 1], (count, 1)) if masks == "mixed" else masks
        mask = data.counted_masks(samples.shape, fraction, generator)
    return Cell(np.unique(rows[train], axis=0), samples * mask, mask, tau)


class Judge:
    """Measures answers against a lower bound on the optimum, proven here in NumPy and float64."""

    def __init__(self, cell, codes=None):
        """Any dual point gives a bound, so the `codes` that it comes from cannot favour a solver.

        Those that are not given, or are too far from the optimum, are found in float64.
        """
        self.cell = atoms, samples, mask, tau = cell
        codes = np.zeros((len(samples), len(atoms))) if codes is None else codes.copy()
        self.bound = self.bound_from(codes)
        if (loose := ~(self.excess(codes) <= 1e-7)).any():
            codes[loose] = jisrc.solve(atoms, samples[loose], mask[loose], tau, tol=1e-11).codes
            self.bound = self.bound_from(codes)
        if self.excess(codes).max() > 1e-7:
            raise SystemExit("the optimum could not be certified")

    def bound_from(self, codes):
        atoms, samples, mask, tau = self.cell
        point = mask * (samples - codes @ atoms)
        point /= np.maximum(1, 2 * tau * np.abs(point @ atoms.T).max(axis=1, keepdims=True))
        return tau * (point * (2 * samples - point)).sum(axis=1)

    def excess(self, codes):
        """How far each objective is above the bound, as a fraction of it."""
        (atoms, samples, mask, tau), count = self.cell, len(codes)
        codes, bound = np.asarray(codes, float), self.bound[:count]
        misfit = ((mask[:count] * (samples[:count] - codes @ atoms)) ** 2).sum(axis=1)
        return (np.abs(codes).sum(axis=1) + tau * misfit - bound) / np.where(bound > 0, bound, 1)

    def require(self, codes):
        """The worst excess of an answer by jisrc. One that is too large ends the benchmark."""
        worst = self.excess(codes).max()
        if not worst <= ACCURACY:
            raise SystemExit(f"FAILED: an objective is {worst:.1e} above the optimum")
        return worst


def race(*runs, repeats=5):
    """The least seconds and the result of each call. They take turns, after one call to warm up."""
    results, seconds = [run() for run in runs], np.full(len(runs), np.inf)
    for _ in range(repeats):
        for index, run in enumerate(runs):
            time.sleep(0.15)  # BLAS and OpenMP threads spin for a while after their last job
            start = time.perf_counter()
            run()
            seconds[index] = min(seconds[index], time.perf_counter() - start)
    return list(zip(seconds, results, strict=True))
