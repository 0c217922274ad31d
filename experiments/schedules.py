"""Distance to the optimum against steps and time, for fixed, balanced and learned schedules.

Schedules are learned on one half of the test rows, and all are measured on the other half.
"""

import time

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jisrc
from experiments.benchmarks.problems import Cell, Judge
from experiments.command import progress_bar, read_options, save, show, split_set
from jisrc import tuning
from jisrc.core.compilation import compiled
from jisrc.lasso.schedule import read_schedule
from jisrc.lasso.solve import on_device, pose
from jisrc.tuning import Schedule

GOAL, MOST_STEPS = 1e-3, 12
CONSTANTS = np.geomspace(0.01, 3, 20)


@compiled
def first_states(engine, atoms, derived, problems):
    shared = engine.prepare_batch(atoms, derived, problems)
    return jax.vmap(lambda problem: engine.start(shared, problem, 0 * atoms[:, 0]))(problems)


@compiled
def next_states(engine, *arguments):
    return engine.scheduled_step(*arguments)


class Tracer:
    """Takes a solver's steps one at a time on a cell, and measures each."""

    def __init__(self, cell, judge, solver):
        dictionary, self.judge = jisrc.prepare(cell.atoms), judge
        problems = pose(dictionary, dictionary.observe(*cell[1:3]), cell.tau, 0, 1)
        atoms, problems = on_device(dictionary, problems)
        engine = solver.unrolled(*atoms.shape)
        self.arguments = engine, atoms, dictionary.derived(engine.derive, atoms.dtype), problems

    def run(self, steps, settings_for):
        """`settings_for(step, states)` gives each step's settings."""
        states, rows = first_states(*self.arguments), []
        jax.block_until_ready(next_states(*self.arguments, states, settings_for(0, states)))
        codes, seconds = [], 0
        for step in range(steps):
            settings, start = settings_for(step, states), time.perf_counter()
            states = jax.block_until_ready(next_states(*self.arguments, states, settings))
            seconds += time.perf_counter() - start
            codes.append(states.w if hasattr(states, "w") else states.estimate.codes)
            rows.append({"step": step + 1, "seconds": seconds, "rho": float(settings["rho"])})
        for row, excess in zip(rows, map(self.judge.excess, codes), strict=True):
            row |= {"median": np.median(excess), "worst": excess.max()}
        return pd.DataFrame(rows)

    def follow(self, schedule):
        settings = read_schedule(schedule)
        return self.run(schedule.steps, lambda step, _: {k: v[step] for k, v in settings.items()})

    def balance(self, rho, steps):
        """Boyd et al.'s rule: double or halve ρ when one residual is ten times the other.

        The residuals of a step are how far the scaled multiplier and the codes moved in it.
        """
        last = None

        def settings_for(step, states):
            nonlocal rho, last
            if step:
                primal = np.linalg.norm(states.subgradient - last.subgradient) / rho
                dual = rho * np.linalg.norm(states.codes - last.codes)
                rho *= 2 if primal > 10 * dual else 0.5 if dual > 10 * primal else 1
            last = states
            return {"rho": np.float64(rho)}

        return self.run(steps, settings_for)


def learn(title, cell, steps, options, **settings):
    start = time.perf_counter()
    with progress_bar(title) as progress:
        settings |= {"seed": options.seed, "iterations": options.iterations, "progress": progress}
        schedule = tuning.learn_schedule(*cell, steps=steps, **settings)
    print(f"{title}: {steps} steps, learned in {time.perf_counter() - start:.1f} s")
    return schedule


def compare(seen, unseen, options):
    """Each method's curve on `unseen`."""
    judge, paper = Judge(unseen), jisrc.PaperADMM()
    admm, published = Tracer(unseen, judge, jisrc.ADMM()), Tracer(unseen, judge, paper)
    constants = [admm.follow(Schedule.constant(rho, MOST_STEPS)) for rho in CONSTANTS]
    medians = np.array([curve["median"] for curve in constants])
    steps = next((k + 1 for k in range(MOST_STEPS) if medians[:, k].min() <= GOAL), MOST_STEPS)
    best = medians[:, steps - 1].argmin()
    length = int(np.median(jisrc.solve(*unseen, solver=paper).steps))
    return steps, {
        "best constant ρ": constants[best],
        "residual balancing": admm.balance(CONSTANTS[best], MOST_STEPS),
        "learned ρ": admm.follow(learn("ρ alone", seen, steps, options, parameters="rho")),
        "learned schedule": admm.follow(learn("All settings", seen, steps, options)),
        "Algorithm 1": published.follow(Schedule(paper.rho * paper.growth ** np.arange(length))),
        "Algorithm 1, learned ρ": published.follow(
            learn("Algorithm 1", seen, length // 10, options, solver=paper)
        ),
    }


def draw(curves, title):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    by_step, by_time, by_rho = figure.subplots(1, 3)
    for method, curve in curves.items():
        style = {"marker": "o" if len(curve) <= MOST_STEPS else None, "markersize": 3}
        by_step.loglog(curve["step"], curve["median"].clip(1e-9), label=method, **style)
        by_time.loglog(curve["seconds"], curve["median"].clip(1e-9), **style)
        by_rho.loglog(curve["step"], curve["rho"], **style)
    by_step.set(xlabel="step", ylabel="median excess over the optimum", title=title)
    by_time.set(xlabel="seconds")
    by_rho.set(xlabel="step", ylabel="ρ, in each solver's units", ylim=(1e-3, 1e5))
    figure.legend(loc="outside right center")
    return figure


def main():
    options = read_options(__doc__, p=[0.1, 0.3], tau=1e3, count=100, iterations=100)
    name, (atoms, _), (samples, _), generator = split_set(options)
    halves = np.array_split(generator.permutation(samples), 2)
    halves = [np.resize(half, (options.count, half.shape[1])) for half in halves]
    for p in options.p:
        cells = [
            Cell(atoms, rows, generator.random(rows.shape) < p, options.tau) for rows in halves
        ]
        steps, curves = compare(*cells, options)
        table = (
            pd.concat(curves, names=["method", None]).reset_index(level=0).reset_index(drop=True)
        )
        at_goal = table[(table["step"] == steps) & ~table["method"].str.startswith("Algorithm")]
        ends = table[table["method"].str.startswith("Algorithm")].groupby("method").tail(1)
        print(f"{name}, p = {p}")
        show(pd.concat([at_goal, ends]))
        save(options, f"schedules_{name}_p{p}", table, draw(curves, f"{name}, p = {p}"))


if __name__ == "__main__":
    main()
