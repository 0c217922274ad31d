"""Beside the grid: other masks, batch sizes, ways of calling, and peers.

python -m experiments.benchmarks.variations DATA_FOLDER [--parts masks single] [--count 2000]
"""

import argparse
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jisrc
from experiments.benchmarks import peers
from experiments.benchmarks.grid import SETS, against_spams
from experiments.benchmarks.problems import Judge, make_cell, race
from jisrc.core.compilation import compiled
from jisrc.lasso.engines.gram_admm import GramADMM

TAU = 1e3


def masks(path, count):
    for kind in "block", "mixed":
        yield {"case": f"{kind} masks"} | against_spams(
            make_cell(path, kind, TAU, count), repeats=3
        )


def inside_jit(path, count):
    solve = jax.jit(lambda *cell: jisrc.solve(*cell).codes)
    for fraction in 0.1, 0.3, 0.7:
        cell = make_cell(path, fraction, TAU, count)
        result = against_spams(cell, lambda cell=cell: np.asarray(solve(*cell)), repeats=3)
        yield {"case": f"inside jit, p = {fraction}"} | result


def single(path, count):
    """Ten samples, each in a call of its own, against a prepared dictionary."""
    for fraction in 0.1, 0.3, 0.7, 1.0:
        cell = make_cell(path, fraction, TAU, 10)
        dictionary, rows = (
            jisrc.prepare(cell.atoms),
            list(zip(cell.samples, cell.mask, strict=True)),
        )
        calls = [peers.spams_lasso(cell._replace(samples=y[None], mask=m[None])) for y, m in rows]
        (own, codes), (peer, _) = race(
            lambda d=dictionary, rows=rows: [jisrc.solve(d, *row, TAU).codes for row in rows],
            lambda calls=calls: [call() for call in calls],
            repeats=3,
        )
        yield {
            "case": f"one sample, p = {fraction}",
            "SPAMS ms": 100 * peer,
            "jisrc ms": 100 * own,
            "speed-up": peer / own,
            "jisrc excess": Judge(cell).require(codes),
        }


def large(path, count):
    yield {"case": "10,000 samples"} | against_spams(make_cell(path, 0.3, TAU, 10_000), repeats=1)


def other_peers(path, count):
    """One cell. The loops over samples run on a tenth of them, and their time is scaled up."""
    from skglm import Lasso as SkglmLasso
    from sklearn.linear_model import Lasso, LassoLars

    cell = make_cell(path, 0.3, TAU, count)
    judge, few, plain = Judge(cell), cell.first(count // 10), {"fit_intercept": False}
    estimators = {
        "scikit-learn LassoLars": lambda alpha: LassoLars(alpha, **plain),
        "scikit-learn Lasso": lambda alpha: Lasso(
            alpha, precompute=True, tol=1e-7, max_iter=10**5, **plain
        ),
        "skglm Lasso": lambda alpha: SkglmLasso(alpha, tol=1e-3 * alpha, **plain),
    }
    runs = {
        "jisrc": lambda: jisrc.solve(*cell).codes,
        "SPAMS": peers.spams_lasso(cell),
        "FISTA under vmap": peers.fista(cell, judge),
        "the paper's Algorithm 1": lambda: jisrc.solve(*cell, solver=jisrc.PaperADMM()).codes,
    } | {
        name: peers.estimator_loop(few, make, 1e4 if "Lars" in name else 1)
        for name, make in estimators.items()
    }
    with warnings.catch_warnings(action="ignore"):
        results = race(*runs.values(), repeats=2)
    for name, (seconds, codes) in zip(runs, results, strict=True):
        yield {
            "case": name,
            "ms": 1e3 * seconds * count / len(codes),
            "excess": judge.excess(codes).max(),
        }


def gemm_fraction(path, count):
    """The flops in `ADMM`'s products over its whole time, beside XLA's rate on large matrices."""
    cell, square = make_cell(path, 0.3, TAU, count), jax.numpy.ones((2048, 2048))
    multiply, (atoms, features) = compiled(jax.numpy.matmul), cell.atoms.shape
    (gemm, _), (seconds, solution) = race(
        lambda: multiply(square, square).block_until_ready(),
        lambda: jisrc.solve(*cell, solver=jisrc.ADMM()),
    )
    engine = jisrc.ADMM().unrolled(atoms, features)
    inner = atoms**2 if isinstance(engine, GramADMM) else features * (2 * atoms + features)
    flops = (
        solution.steps.sum(dtype=float) * 2 * (engine.inner_steps * inner + 2 * atoms * features)
    )
    rate, peak = flops / seconds / 1e9, 2 * 2048**3 / gemm / 1e9
    yield {"case": "ADMM", "GFLOP/s": rate, "GEMM GFLOP/s": peak, "fraction": rate / peak}


# Each part, and how many of the sets it runs on.
PARTS = {
    "masks": (masks, None),
    "jit": (inside_jit, None),
    "single": (single, None),
    "large": (large, 1),
    "peers": (other_peers, 1),
    "gemm": (gemm_fraction, None),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds SET.npz, with X and y")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--count", type=int, default=200, help="samples in a batch")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        measure, most = PARTS[part]
        table = pd.DataFrame(
            {"set": name} | row
            for name in options.sets[:most]
            for row in measure(options.folder / f"{name}.npz", options.count)
        )
        table.to_csv(options.out / f"{part}.csv", index=False)
        print(table.to_string(index=False, float_format="{:.4g}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
