"""`jisrc.solve` against SPAMS on a grid of sets, observed fractions and τ, with a chart.

python -m experiments.benchmarks.grid [DATA_FOLDER] [--sets orl_64 usps] [--count 2000] [--jit]

With no folder it runs on ORL alone.
"""

import argparse
import itertools
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jisrc
from experiments.benchmarks.peers import spams_lasso
from experiments.benchmarks.problems import Judge, make_cell, race

SETS = ["orl_64", "yale_64", "yaleb_32", "usps", "isolet"]


@jax.jit
def traced_codes(atoms, samples, mask, tau):
    return jisrc.solve(atoms, samples, mask, tau).codes


def under_jit(cell):
    """The call to time: `solve` inside `jit`, from float32 arrays on the device to codes there."""
    arrays = jax.device_put(cell._replace(tau=np.float32(cell.tau)))
    return lambda: traced_codes(*arrays).block_until_ready()


def against_spams(cell, run=None, repeats=5):
    """One row of results. By default jisrc is timed from NumPy arrays to NumPy codes."""
    run = run or (lambda: jisrc.solve(*cell).codes)
    (own, codes), (peer, peer_codes) = race(run, spams_lasso(cell), repeats=repeats)
    judge = Judge(cell, peer_codes)
    return {
        "support": np.count_nonzero(codes, axis=1).mean(),
        "SPAMS ms": 1e3 * peer,
        "jisrc ms": 1e3 * own,
        "speed-up": peer / own,
        "jisrc excess": judge.require(codes),
        "SPAMS excess": judge.excess(peer_codes).max(),
    }


def chart(table):
    sets = table["set"].unique()
    figure = Figure(figsize=(2.1 * len(sets) + 1.2, 3.2), layout="constrained")
    axes = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for axis, name in zip(axes, sets, strict=True):
        for tau, part in table[table["set"] == name].groupby("tau"):
            axis.plot(part["p"], part["speed-up"], "o-", label=f"τ = {tau:g}")
        axis.axhline(1, color="grey", linewidth=1)
        axis.set(title=name, xlabel="observed fraction p", yscale="log", xticks=table["p"].unique())
        axis.set_yticks([0.5, 1, 2, 4, 8, 16], ["0.5×", "1×", "2×", "4×", "8×", "16×"])
        axis.minorticks_off()
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("speed-up over SPAMS")
    axes[-1].legend()
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="holds SET.npz, with X and y")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--p", nargs="+", type=float, default=[0.1, 0.3, 0.7, 1.0])
    parser.add_argument("--taus", nargs="+", type=float, default=[100, 1000])
    parser.add_argument("--count", type=int, default=200, help="samples in a batch")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--jit", action="store_true", help="time solve inside jax.jit")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args(arguments)

    rows, sets = [], options.sets if options.folder else SETS[:1]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    for name, fraction, tau in itertools.product(sets, options.p, options.taus):
        path = options.folder and options.folder / f"{name}.npz"
        cell = make_cell(path, fraction, tau, options.count)
        result = against_spams(cell, under_jit(cell) if options.jit else None, options.repeats)
        rows.append({"set": name, "p": fraction, "tau": tau} | result)
        print(f"{name} p={fraction} τ={tau:g}: {result['speed-up']:.2f}×", flush=True)

    table = pd.DataFrame(rows)
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "grid.csv", index=False)
    chart(table).savefig(options.out / "grid.png", dpi=100)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    for title, part in [("all", table), ("ORL and Yale", table[table["set"].isin(SETS[:2])])]:
        if len(ratios := part["speed-up"]):
            mean = np.exp(np.log(ratios).mean())
            print(f"{title}: geometric mean {mean:.2f}×, least {ratios.min():.2f}×")


if __name__ == "__main__":
    main()
